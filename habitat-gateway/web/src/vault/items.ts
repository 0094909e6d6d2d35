// Reads and writes an item's values, in either library.

import type { Client } from "../api/client";
import type { CreatePlain, CreateSealed, Envelope, Item, Library, WholeItem } from "../api/types";
import { type Fields, fromSecrets, toSecrets } from "./fields";
import { withPort } from "./hosts";
import { type Brokering, brokeringOf, type MasterKey } from "./masterKey";

/** Where agents may use an Agent item without asking. */
export type Placement = Pick<Item, "workspaces" | "everywhere">;

/** The members of an item that the owner sets. */
export type Details = Partial<Placement> &
  Pick<Item, "item_type" | "title" | "url" | "uris" | "username" | "tags" | "env_name" | "plain"> &
  Brokering;

/** Throws while the User library is locked. */
export type KeySource = () => MasterKey;

/** The service records each use of this in the audit. */
export async function openItem(api: Client, id: number, key: KeySource): Promise<{ item: Item; fields: Fields }> {
  return fieldsOf(await api.post(`vault/get/${id}`), key);
}

export function fieldsOf(whole: WholeItem, key: KeySource): { item: Item; fields: Fields } {
  const { secrets, secrets_enc = "", dek_wrapped = "", ...item } = whole;
  const fields = item.library === "agent" ? fromSecrets(secrets ?? {}) : key().open(item, { secrets_enc, dek_wrapped });
  return { item, fields };
}

/** In a request, empty text removes a value, while null leaves it unchanged. */
function metadataOf({ url, username, env_name, header, query, body_field, hosts, ...rest }: Details) {
  const texts = { url: url ?? "", username: username ?? "", env_name: env_name ?? "", header: header ?? "" };
  return { ...rest, ...texts, query: query ?? "", body_field: body_field ?? "", hosts: hosts.map(withPort) };
}

/** The request body for an Agent item. */
export function plainBody(details: Details, fields: Fields): CreatePlain {
  return { ...metadataOf(details), secrets: toSecrets(fields) };
}

/** The request bodies for User items, with their values sealed. */
export function sealedBodies(items: [Details, Fields][], master: MasterKey): CreateSealed[] {
  const envelopes = master.seal(items);
  return items.map(([details, fields], index) => ({
    ...metadataOf(details),
    ...(envelopes[index] as Envelope),
    fields: [...fields.keys()],
    salt: master.salt,
  }));
}

const sealedBody = (details: Details, fields: Fields, master: MasterKey) =>
  sealedBodies([[details, fields]], master)[0] as CreateSealed;

export function addItem(
  api: Client,
  library: Library,
  details: Details,
  fields: Fields,
  key: KeySource,
  idempotencyKey: string,
): Promise<Item> {
  if (library === "agent") return api.post("vault/createPlain", plainBody(details, fields), { idempotencyKey });
  return api.post("vault/create", sealedBody(details, fields, key()), { idempotencyKey });
}

/** In `changes`, an empty value removes its field. `old.fields` is empty if the values could not be read. */
export function changeItem(
  api: Client,
  old: { item: Item; fields: Fields },
  details: Details,
  changes: Fields,
  key: KeySource,
): Promise<Item> {
  const { id, version, library } = old.item;
  // An unchanged title or tags are not sent. Sending them would mark them as the owner's, and profile rules would match.
  const same = { title: old.item.title === details.title, tags: `${old.item.tags}` === `${details.tags}` };
  const untouched = { version, ...(same.title && { title: undefined }), ...(same.tags && { tags: undefined }) };
  if (library === "agent") return api.post("vault/patchPlain", { ...plainBody(details, changes), ...untouched, id });
  const hasSameBinding = JSON.stringify(brokeringOf(old.item)) === JSON.stringify(brokeringOf(details));
  if (hasSameBinding && changes.size === 0) {
    return api.post(`vault/patch/${id}`, { ...metadataOf(details), ...untouched });
  }
  const fields = new Map([...new Map([...old.fields, ...changes])].filter(([, value]) => value !== ""));
  const body = { ...sealedBody(details, fields, key()), ...untouched, changed_fields: [...changes.keys()] };
  return api.post(`vault/patch/${id}`, body);
}
