// An item's secret values, by name.

import type { Secrets } from "../api/types";
import { call, unixTime } from "./wasm";

export type Fields = Map<string, string>;

/** The value to use for a field. For `totp` that is the current code, never the seed. */
export const valueOfField = (fields: Fields, name: string) => call("field_value", [[...fields], name, unixTime()]);

export function codeAt(seed: string, seconds = unixTime()) {
  const now = Math.floor(seconds);
  const { code, period } = call("one_time_code", [seed, now]);
  return { code, period, secondsLeft: period - (now % period) };
}

export const fromSecrets = (secrets: Secrets): Fields => new Map(call("flatten_secrets", secrets));

/** The routes accept any field as a custom one, under its flat name. */
export function toSecrets(fields: Fields): Secrets {
  return { custom_fields: [...fields].map(([name, value]) => ({ name, value })) };
}
