// Reads another program's export in the page, so that a User item's values reach the service only sealed.

import type { Client } from "../api/client";
import type { CreateSealed, Item } from "../api/types";
import { sleep } from "../store";
import { type Details, fieldsOf, type KeySource, plainBody, sealedBodies } from "./items";
import { brokeringOf } from "./masterKey";
import { call, type Destination, type Output, type TextFields } from "./wasm";

export type Export = Output<"read_export">;
export type Entry = Export["entries"][number];

export interface Upload {
  name: string;
  content: Uint8Array;
  /** The whole path of a `.env` file's folder. A browser does not tell it. */
  folder?: string;
}

/** The service's limit for one page, and what is sealed without a pause for the page to respond. */
const AT_ONCE = 200;

export const readExport = ({ content, ...file }: Upload): Export => call("read_export", file, content);
export const isUpdate = ({ item }: Entry) => item.id !== 0;

/** Leaves the entries that are new or change an item. It opens those of `existing` that share a title with one. */
export async function compare(
  api: Client,
  upload: Upload,
  place: Omit<Destination, "items" | "revisions">,
  existing: Item[],
  key: KeySource,
): Promise<Export> {
  const { library } = place;
  const imported = new Set(readExport(upload).entries.map(({ item }) => item.title));
  const shared = existing.filter((item) => item.library === library && imported.has(item.title));
  const titles = [...new Set(shared.map(({ title }) => title))];
  const open = async (revisions: boolean) => {
    const found: [Item, TextFields][] = [];
    for (let start = 0; start < titles.length; start += AT_ONCE) {
      const page = { library, revisions, titles: titles.slice(start, start + AT_ONCE) };
      for (let after: [number, number] = [0, 0], isOver = false; !isOver; ) {
        const { items } = await api.post("vault/reveal", { ...page, after });
        for (const { item, fields } of items.map((whole) => fieldsOf(whole, key))) {
          found.push([item, [...fields]]);
          after = [item.id, item.version];
        }
        isOver = items.length === 0;
      }
    }
    return found;
  };
  const destination = { ...place, items: await open(false), revisions: await open(true) };
  return call("read_export", { name: upload.name, folder: upload.folder, destination }, upload.content);
}

/** The route takes no timestamps. */
function detailsOf({ item }: Entry): Details {
  const { item_type, title, url, uris, username, tags, env_name, plain, workspaces, everywhere } = item;
  const placement = item.library === "agent" && { workspaces, everywhere };
  return { item_type, title, url, uris, username, tags, env_name, plain, ...brokeringOf(item), ...placement };
}

/** Stores all of the entries or none. They belong to one library. */
export async function store(api: Client, entries: Entry[], key: KeySource) {
  if (entries.length === 0) return;
  const replaces = entries.map((entry) =>
    isUpdate(entry) ? { id: entry.item.id, version: entry.item.version } : null,
  );
  const items = entries.map((entry) => [detailsOf(entry), new Map(entry.fields)] as Parameters<typeof plainBody>);
  if (entries[0]?.item.library === "agent") {
    return void (await api.post("vault/import", { agent: items.map((item) => plainBody(...item)), replaces }));
  }
  const user: CreateSealed[] = [];
  while (user.length < items.length) {
    user.push(...sealedBodies(items.slice(user.length, user.length + AT_ONCE), key()));
    await sleep(0);
  }
  await api.post("vault/import", { user, salt: key().salt, replaces });
}
