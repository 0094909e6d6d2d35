// Much of what is shown was written by a command or an agent. None of it may hide, or reorder what is around it.

import { options } from "preact";

const MISLEADING =
  /(?![\n\t])[\p{Cc}\u00ad\u061c\u180e\u200b-\u200f\u2028-\u202e\u2060-\u206f\ufeff\ufff9-\ufffb\u{e0000}-\u{e007f}]/gu;

const spell = (character: string) => (character === "\r" ? "\\r" : `\\u{${character.codePointAt(0)?.toString(16)}}`);

/** From now on, every text that is drawn has its control and invisible characters spelled out, as the CLI does. */
export function spellOutMisleadingText() {
  const next = options.vnode;
  options.vnode = (node) => {
    const text = node as { props: unknown };
    if (typeof text.props === "string") text.props = text.props.replace(MISLEADING, spell);
    next?.(node);
  };
}

/** Plain ASCII, so that no letter can stand in for another in what the owner approves. */
export const exact = (text: string) => text.replace(/[^ -~\n]/gu, (one) => (one === "\t" ? "\\t" : spell(one)));

/** A message of the service as a sentence. */
export const sentence = (text: string) =>
  text.replace(/^[a-z](?=[a-z']* )/, (first) => first.toUpperCase()).replace(/(?<![.?!])$/, ".");

export const words = (name: string) => name.replace(/[._]/g, " ");
export const number = (value: number) => value.toLocaleString("en");
export const count = (value: number, noun: string, plural = `${noun}s`) =>
  `${number(value)} ${value === 1 ? noun : plural}`;
export const lastName = (path: string) => path.slice(path.lastIndexOf("/") + 1);
export const listed = (text: string) => text.split(/[,\n]/).flatMap((part) => part.trim() || []);

export function size(bytes: number): string {
  if (bytes < 1024) return `${bytes} B`;
  return bytes < 1024 ** 2 ? `${(bytes / 1024).toFixed(1)} KiB` : `${(bytes / 1024 ** 2).toFixed(1)} MiB`;
}

export function span(milliseconds: number): string {
  const seconds = Math.floor(milliseconds / 1000);
  if (seconds < 1) return `${Math.max(0, Math.round(milliseconds))} ms`;
  if (seconds < 60) return `${seconds} s`;
  if (seconds < 3600) return `${Math.round(seconds / 60)} min`;
  return seconds < 48 * 3600 ? `${Math.round(seconds / 3600)} h` : `${Math.round(seconds / 86_400)} days`;
}

const TIME = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });
const DAY_AND_TIME = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short", hourCycle: "h23" });

/** In local time, with the day unless it is today. */
export function moment(time: string): string {
  const date = new Date(time);
  return (date.toDateString() === new Date().toDateString() ? TIME : DAY_AND_TIME).format(date);
}

/** A command as it was given: a line, or words, which are quoted as a shell would need them. */
export function commandLine(command: unknown): string {
  const quote = (word: string) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);
  return Array.isArray(command) ? command.map((word) => quote(String(word))).join(" ") : String(command);
}

/** Without the members that only say that nothing was asked for. */
export function withoutDefaults(object: object): Record<string, unknown> {
  const tidy = (value: unknown): unknown => {
    if (Array.isArray(value)) return value.map(tidy);
    return value !== null && typeof value === "object" ? withoutDefaults(value) : value;
  };
  const isSaid = (value: unknown) =>
    value !== null && value !== undefined && value !== false && !(Array.isArray(value) && value.length === 0);
  return Object.fromEntries(
    Object.entries(object).flatMap(([name, value]) => (isSaid(value) ? [[name, tidy(value)]] : [])),
  );
}
