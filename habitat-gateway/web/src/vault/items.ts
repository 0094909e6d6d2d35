// Reading and writing an item's values, in either library.

import type { Client } from "../api/client";
import type { Details, Item, Library } from "../api/types";
import { checkFields, type Fields, fromSecrets, toSecrets } from "./fields";
import { withPort } from "./hosts";
import type { MasterKey } from "./sealing";

/** Fails while the User library is locked. */
export type KeySource = () => MasterKey;

/** Each reading is in the audit. */
export async function openItem(api: Client, id: number, key: KeySource): Promise<{ item: Item; fields: Fields }> {
  const { secrets, secrets_enc = "", dek_wrapped = "", ...item } = await api.post(`vault/get/${id}`);
  const fields = item.library === "agent" ? fromSecrets(secrets ?? {}) : key().open(item, { secrets_enc, dek_wrapped });
  return { item, fields };
}

/** In a request, empty text removes a value, and null leaves it. */
function spelled({ url, username, env_name, header, hosts, ...rest }: Details) {
  const texts = { url: url ?? "", username: username ?? "", env_name: env_name ?? "", header: header ?? "" };
  return { ...rest, ...texts, hosts: hosts.map(withPort) };
}

/** The body of a request that gives an item all of these values. */
export function bodyOf(library: Library, details: Details, fields: Fields, key: KeySource): object {
  if (library === "agent") return { ...spelled(details), secrets: toSecrets(fields) };
  checkFields(fields, details.delivery);
  return { ...spelled(details), ...key().seal(details, fields), fields: [...fields.keys()], salt: key().salt };
}

export function addItem(
  api: Client,
  library: Library,
  details: Details,
  fields: Fields,
  key: KeySource,
): Promise<Item> {
  return api.post(library === "agent" ? "vault/createPlain" : "vault/create", bodyOf(library, details, fields, key));
}

/** In `changes`, an empty value removes its field. `old` has the values only if they could be read. */
export function changeItem(
  api: Client,
  old: { item: Item; fields: Fields },
  details: Details,
  changes: Fields,
  key: KeySource,
): Promise<Item> {
  const { id, version, library, hosts, delivery, header } = old.item;
  // Sending a title or tags makes them the owner's, which a profile's rules then match.
  const same = { title: old.item.title === details.title, tags: `${old.item.tags}` === `${details.tags}` };
  const untouched = { version, ...(same.title && { title: undefined }), ...(same.tags && { tags: undefined }) };
  if (library === "agent") {
    return api.post("vault/patchPlain", { ...bodyOf(library, details, changes, key), ...untouched, id });
  }
  const isBoundAlike = `${hosts}` === `${details.hosts}` && delivery === details.delivery && header === details.header;
  if (isBoundAlike && changes.size === 0) return api.post(`vault/patch/${id}`, { ...spelled(details), ...untouched });
  const fields = new Map([...new Map([...old.fields, ...changes])].filter(([, value]) => value !== ""));
  const body = { ...bodyOf(library, details, fields, key), ...untouched, changed_fields: [...changes.keys()] };
  return api.post(`vault/patch/${id}`, body);
}
