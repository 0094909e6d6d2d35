// Formats text. Much of it comes from commands and agents, so it must not be able to hide or reorder other text.

import { options } from "preact";

const MISLEADING =
  /(?![\n\t])[\p{Cc}\u00ad\u061c\u180e\u200b-\u200f\u2028-\u202e\u2060-\u206f\ufeff\ufff9-\ufffb\u{e0000}-\u{e007f}]/gu;

const escapeCharacter = (character: string) =>
  character === "\r" ? "\\r" : `\\u{${character.codePointAt(0)?.toString(16)}}`;

/** Installs a Preact hook that escapes control and invisible characters in all rendered text, as the CLI does. */
export function escapeMisleadingText() {
  const next = options.vnode;
  options.vnode = (node) => {
    const text = node as { props: unknown };
    if (typeof text.props === "string") text.props = text.props.replace(MISLEADING, escapeCharacter);
    next?.(node);
  };
}

/** Escapes everything outside ASCII, so that look-alike letters cannot disguise what the owner approves. */
export const escapeNonAscii = (text: string) =>
  text.replace(/[^ -~\n]/gu, (one) => (one === "\t" ? "\\t" : escapeCharacter(one)));

/** Capitalises a message from the service and ends it with a full stop. */
export const sentence = (text: string) =>
  text.replace(/^[a-z](?=[a-z']* )/, (first) => first.toUpperCase()).replace(/(?<![.?!])$/, ".");

export const words = (name: string) => name.replace(/[._]/g, " ");
export const number = (value: number) => value.toLocaleString("en");
export const count = (value: number, noun: string, plural = `${noun}s`) =>
  `${number(value)} ${value === 1 ? noun : plural}`;
export const baseName = (path: string) => path.slice(path.lastIndexOf("/") + 1);
export const splitList = (text: string) => text.split(/[,\n]/).flatMap((part) => part.trim() || []);

export function size(bytes: number): string {
  if (bytes < 1024) return `${bytes} B`;
  return bytes < 1024 ** 2 ? `${(bytes / 1024).toFixed(1)} KiB` : `${(bytes / 1024 ** 2).toFixed(1)} MiB`;
}

export function formatDuration(milliseconds: number): string {
  const seconds = Math.floor(milliseconds / 1000);
  if (seconds < 1) return `${Math.max(0, Math.round(milliseconds))} ms`;
  if (seconds < 60) return `${seconds} s`;
  if (seconds < 3600) return `${Math.round(seconds / 60)} min`;
  return seconds < 48 * 3600 ? `${Math.round(seconds / 3600)} h` : `${Math.round(seconds / 86_400)} days`;
}

const TIME = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });
const DAY_AND_TIME = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short", hourCycle: "h23" });

/** In local time, with the day unless it is today. */
export function formatTime(time: string): string {
  const date = new Date(time);
  return (date.toDateString() === new Date().toDateString() ? TIME : DAY_AND_TIME).format(date);
}

/** Formats a command. A string stays as it is, and a list of arguments is quoted for a shell. */
export function commandLine(command: unknown): string {
  const quote = (word: string) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);
  return Array.isArray(command) ? command.map((word) => quote(String(word))).join(" ") : String(command);
}

/** Removes members that are null, false or an empty list, at any depth. */
export function withoutDefaults(object: object): Record<string, unknown> {
  const tidy = (value: unknown): unknown => {
    if (Array.isArray(value)) return value.map(tidy);
    return value !== null && typeof value === "object" ? withoutDefaults(value) : value;
  };
  const isSet = (value: unknown) =>
    value !== null && value !== undefined && value !== false && !(Array.isArray(value) && value.length === 0);
  return Object.fromEntries(
    Object.entries(object).flatMap(([name, value]) => (isSet(value) ? [[name, tidy(value)]] : [])),
  );
}
