// Bitwarden's unencrypted JSON export. Nearly every member may be absent or null.

import type { ItemType } from "../api/types";
import { Draft } from "./draft";

type Loose<T> = { [Member in keyof T]?: T[Member] | null };
type Folder = Loose<{ id: string; name: string }>;
type Group = "card" | "identity" | "sshKey" | "bankAccount" | "driversLicense" | "passport";

type Cipher = Loose<
  Record<Group, Record<string, unknown>> & {
    type: number;
    name: string;
    notes: string;
    folderId: string;
    collectionIds: string[];
    fields: Loose<{ name: string; value: unknown; linkedId: number }>[];
    login: Loose<{
      uris: Loose<{ uri: string }>[];
      username: string;
      password: string;
      totp: string;
      fido2Credentials: unknown[];
    }>;
    attachments: unknown[];
    passwordHistory: unknown[];
    archivedDate: string;
    deletedDate: string;
  }
>;

export type BitwardenExport = Loose<{ encrypted: boolean; folders: Folder[]; collections: Folder[]; items: Cipher[] }>;

/** By Bitwarden's number, from 1. */
const TYPES: ItemType[] = ["login", "secure_note", "card", "identity", "custom", "custom", "custom", "custom"];

const text = (value: unknown) => (typeof value === "string" ? value : (JSON.stringify(value ?? undefined) ?? ""));

export function readBitwarden({ encrypted, folders, collections, items }: BitwardenExport): Draft[] {
  if (encrypted) throw new Error('this Bitwarden export is encrypted; export again, and choose ".json"');
  if (!Array.isArray(items)) throw new Error("this JSON file is not Bitwarden's export");
  const names = new Map([...(folders ?? []), ...(collections ?? [])].map(({ id, name }) => [id, name]));
  return items.map((cipher, index) => {
    const draft = draftOf(cipher, `item ${index + 1}`);
    draft.tags.push(...[cipher.folderId, ...(cipher.collectionIds ?? [])].map((id) => text(id && names.get(id))));
    return draft;
  });
}

function draftOf(cipher: Cipher, place: string): Draft {
  const draft = new Draft(place);
  const [login, fields, type] = [cipher.login ?? {}, cipher.fields ?? [], TYPES[(cipher.type ?? 0) - 1]];
  draft.title = text(cipher.name);
  draft.type = type ?? "custom";
  draft.username = text(login.username);
  draft.addresses = (login.uris ?? []).map(({ uri }) => text(uri));
  draft.own.set("password", text(login.password)).set("totp", text(login.totp)).set("notes", text(cipher.notes));
  if (cipher.archivedDate) draft.tags.push("archived");
  if (cipher.deletedDate) draft.skip = "it is in the trash";
  if (!type) draft.skip = "its type is one that Habitat does not know";

  const isGrouped = type === "card" || type === "identity";
  const others = type === "custom" && (cipher.sshKey ?? cipher.bankAccount ?? cipher.driversLicense ?? cipher.passport);
  for (const [name, value] of Object.entries((isGrouped ? cipher[type] : others) || {})) {
    const snakeCase = name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
    // A call gets `password` when it names no field.
    if (name === "privateKey" && !draft.own.get("password")) draft.own.set("password", text(value));
    else draft.custom.push([isGrouped ? `${type}.${snakeCase}` : snakeCase, text(value)]);
  }
  for (const { name, value } of fields) draft.custom.push([text(name), text(value)]);

  const leftBehind = {
    passkeys: login.fido2Credentials,
    attachments: cipher.attachments,
    "earlier passwords": cipher.passwordHistory,
    "linked fields": fields.filter(({ linkedId }) => typeof linkedId === "number"),
  };
  for (const [what, list] of Object.entries(leftBehind))
    if (list?.length) draft.remarks.push(`its ${what} cannot come along`);
  return draft;
}
