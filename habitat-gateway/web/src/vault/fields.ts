// An item's values: one flat list by name. The service cannot see a User item's, so its rules are checked here.

import type { Delivery, Secrets } from "../api/types";
import { codeAt } from "./totp";

export type Fields = Map<string, string>;

export const LABEL_CHARACTERS = 200;
const MOST_FIELDS = 256;
const FIELD_BYTES = 64 << 10;
const ITEM_BYTES = 1 << 20;

export const byteLength = (text: string) => new TextEncoder().encode(text).length;

/** What a field gives to whoever uses it: for `totp` the current code, never the seed. */
export function valueOfField(fields: Fields, name: string): string {
  const value = fields.get(name);
  if (value === undefined) throw new Error(`the item has no field "${name}"; it has ${[...fields.keys()].join(", ")}`);
  return name === "totp" ? codeAt(value).code : value;
}

export function fromSecrets({ card, identity, custom_fields, ...single }: Secrets): Fields {
  const group = (prefix: string, parts = {}) =>
    Object.entries<string>(parts).map(([name, value]) => [`${prefix}.${name}`, value] as const);
  const custom = (custom_fields ?? []).map(({ name, value }) => [name, value] as const);
  return new Map([...Object.entries(single), ...group("card", card), ...group("identity", identity), ...custom]);
}

/** The routes take any field as a custom one, under its flat name. */
export function toSecrets(fields: Fields): Secrets {
  return { custom_fields: [...fields].map(([name, value]) => ({ name, value })) };
}

/** No error quotes a value. */
export function checkFields(fields: Fields, delivery: Delivery) {
  const demand = (holds: boolean, problem: string) => {
    if (!holds) throw new Error(problem);
  };
  demand(fields.size <= MOST_FIELDS, `an item may have ${MOST_FIELDS} fields`);
  let total = 0;
  for (const [name, value] of fields) {
    const isLabel = name.trim() !== "" && [...name].length <= LABEL_CHARACTERS && !/\p{Cc}/u.test(name);
    demand(isLabel, `a field's name must be one line of 1 to ${LABEL_CHARACTERS} characters`);
    demand(name !== "username", "a user name is not secret, so no field is named `username`");
    demand(!/[\0\p{Surrogate}]/u.test(name + value), `the value of "${name}" is not text`);
    demand(byteLength(value) <= FIELD_BYTES, `the value of "${name}" is over the limit of ${FIELD_BYTES} bytes`);
    total += byteLength(value);
    if (name === "totp") codeAt(value);
  }
  demand(total <= ITEM_BYTES, `an item's values are over the limit of ${ITEM_BYTES} bytes together`);

  const usual =
    fields.get("password") ?? (fields.size === 1 && !fields.has("totp") ? [...fields.values()][0] : undefined);
  if (usual !== undefined && delivery === "ssh_agent") {
    demand(usual.startsWith("-----BEGIN OPENSSH PRIVATE KEY"), "the value is no private key in OpenSSH's format");
  } else if (usual !== undefined && delivery === "brokered") {
    demand([...usual].length >= 6, "a value under six characters cannot be masked in replies; inject it instead");
    demand(!/(?=\p{ASCII})\p{Cc}/u.test(usual), "no header can carry a value with a line end; inject it instead");
  }
}
