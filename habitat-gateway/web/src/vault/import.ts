// Reads another program's export in the page, so that a User item's values reach the service only sealed.

import type { Item, Library } from "../api/types";
import { call, type Output } from "./wasm";

export type Export = Output<"read_export">;
export type Entry = Export["entries"][number];

export const readExport = (name: string, content: Uint8Array): Export => call("read_export", name, content);

/** The entries whose metadata matches an existing item, if they were imported into this library and these workspaces. */
export function findRepeats(entries: Entry[], existing: Item[], library: Library, workspaces: string[]): Set<Entry> {
  const imported = entries.map(({ item }) => ({ ...item, library, workspaces }));
  const isRepeat = call("find_repeats", { existing, imported });
  return new Set(entries.filter((_, index) => isRepeat[index]));
}
