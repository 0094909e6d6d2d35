// The runtime settings. Only what the owner has changed is written, so the rest stays as it is stored, masked or not.

import type { JsonObject, Sections } from "../../api/json";
import { kinds } from "../../events";
import { api } from "../../session";
import { useLoad } from "../../ui/load";

export const REFERENCE_HINT =
  'For a secret, write `vault("TITLE")`. A value that reads `***` stays as it is. For another host or program, enter it again.';

export const useSections = () => useLoad("", () => api.get("config/get"), { on: kinds(/^config\./) });

/** Returns the service's warnings. */
export async function patchSection(section: keyof Sections, patch: JsonObject): Promise<string[]> {
  return (await api.post("config/patchSection", { section, patch })).warnings;
}

const isObject = (value: unknown): value is JsonObject => !!value && typeof value === "object" && !Array.isArray(value);

/** The JSON merge patch that turns `before` into `after`. */
export function mergePatch(before: object, after: object): JsonObject {
  const [old, now] = [new Map(Object.entries(before)), new Map(Object.entries(after))];
  const changed = [...new Set([...old.keys(), ...now.keys()])].filter(
    (key) => JSON.stringify(old.get(key)) !== JSON.stringify(now.get(key)),
  );
  const change = (one: unknown, other: unknown) =>
    isObject(one) && isObject(other) ? mergePatch(one, other) : (other ?? null);
  return Object.fromEntries(changed.map((key) => [key, change(old.get(key), now.get(key))]));
}

/**
 * Changes `before` so that a patch from it includes these keys even if their values are unchanged. The service
 * lets a secret go to a new host only if the same request sets that secret again.
 */
export function withEntered(before: object | undefined, keys: Iterable<string>): object {
  return { ...before, ...Object.fromEntries([...keys].map((key) => [key, null])) };
}
