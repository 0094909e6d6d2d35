// Fits what another program exported to the vault's rules, as `anima vault import` does. A value is kept exactly, or
// its entry is skipped. No remark quotes one.

import { messageOf } from "../api/client";
import type { Details, ItemType } from "../api/types";
import { byteLength, checkFields, type Fields, LABEL_CHARACTERS } from "../vault/fields";
import { codeAt } from "../vault/totp";

const RESERVED = ["password", "notes", "totp", "username"];
const MOST_TAGS = 64;
const MOST_ADDRESSES = 65;
const ADDRESS_BYTES = 2048;

/** An entry as its source has it. Empty text stands for none. */
export class Draft {
  /** Absent if the format has no titles. */
  title?: string;
  type: ItemType = "login";
  username = "";
  addresses: string[] = [];
  tags: string[] = [];
  variable: string | null = null;
  /** Values under names that the importer chose. */
  own: Fields = new Map();
  /** Values under names from the source. */
  custom: [string, string][] = [];
  remarks: string[] = [];
  /** Why it is left out. */
  skip?: string;

  constructor(readonly place: string) {}
}

export interface Entry {
  place: string;
  details: Details;
  fields: Fields;
  remarks: string[];
  skip: string | undefined;
}

const oneLine = (text: string, most = LABEL_CHARACTERS) =>
  [...text.trim().replace(/\p{Cc}/gu, " ")].slice(0, most).join("").trim();

/** If the address may hold a password or a token before an `@`: the part that is safe to show, which can be empty. */
function withoutCredentials(address: string): string | undefined {
  const [, before, after] = address.match(/^(.*)@(.*)$/s) ?? [];
  if (before === undefined) return undefined;
  const scheme = before.match(/^.*?:\/\//s)?.[0] ?? "";
  const [start = "", ...path] = before.slice(scheme.length).split(/[/\\?#]/);
  if (path.length > 0) return start.includes(":") ? "" : undefined;
  return start.includes(":") || /^http/i.test(scheme) ? scheme + after : undefined;
}

function setAside(draft: Draft, name: string, value: string, what: string) {
  draft.remarks.push(`the field \`${name}\` keeps ${what}`);
  draft.custom.push([name, value]);
}

function fitAddresses(draft: Draft): string[] {
  return draft.addresses.flatMap((given) => {
    const safe = withoutCredentials(given.trim());
    if (safe !== undefined) setAside(draft, "address", given.trim(), "an address that may hold credentials");
    return (safe ?? given.trim()) || [];
  });
}

function fitTitle(draft: Draft, fallback: string): string {
  const given = (draft.title ?? fallback).trim();
  const safe = given.includes("://") ? withoutCredentials(given) : undefined;
  const line = (safe === undefined ? oneLine(given) || oneLine(fallback) : oneLine(safe)) || "Untitled";
  const title = /^(\d+$|tag:)/.test(line) ? oneLine(`Item ${line}`) : line;
  if (title !== given) draft.remarks.push("its title was missing, or was none that the vault accepts");
  return title;
}

function fitFields(draft: Draft): Fields {
  const fields = new Map([...draft.own].filter(([, value]) => value !== ""));
  const seed = fields.get("totp");
  try {
    if (seed) codeAt(seed);
  } catch {
    fields.delete("totp");
    setAside(draft, "unusable totp", seed ?? "", "a TOTP value that gives no code");
  }
  const lastNumbers = new Map<string, number>();
  for (const [given, value] of draft.custom.filter(([, value]) => value !== "")) {
    const stem = oneLine(given, LABEL_CHARACTERS - 10) || "field";
    let name = stem;
    while (RESERVED.includes(name) || fields.has(name)) {
      lastNumbers.set(stem, (lastNumbers.get(stem) ?? 1) + 1);
      name = `${stem} ${lastNumbers.get(stem)}`;
    }
    if (name !== given) draft.remarks.push(`a custom field is now called \`${name}\``);
    fields.set(name, value);
  }
  return fields;
}

function obstacle({ url, uris, username, tags }: Details, fields: Fields): string | undefined {
  if (fields.size === 0 && !url && !username) return "it is empty";
  const isTooLong = [url, username, ...uris].some(
    (text) => text && (byteLength(text) > ADDRESS_BYTES || text.includes("\0")),
  );
  if (isTooLong || uris.length >= MOST_ADDRESSES || tags.length > MOST_TAGS) {
    return "its addresses, user name or tags are over a limit; `anima vault import` can fit them";
  }
  try {
    checkFields(fields, "injected");
  } catch (error) {
    return messageOf(error);
  }
}

export function fit(draft: Draft): Entry {
  const [url = null, ...uris] = fitAddresses(draft);
  const host = url && URL.canParse(url) && new URL(url).hostname;
  const details: Details = {
    item_type: draft.type,
    title: fitTitle(draft, host || url || draft.username),
    url,
    uris,
    username: draft.username || null,
    tags: [...new Set(draft.tags.flatMap((tag) => oneLine(tag) || []))].sort(),
    env_name: draft.variable,
    plain: false,
    hosts: [],
    delivery: "injected",
    header: null,
  };
  const fields = fitFields(draft);
  return { place: draft.place, details, fields, remarks: draft.remarks, skip: draft.skip ?? obstacle(details, fields) };
}
