// Reads another program's export in the page, so that a User item's values reach the service only sealed.

import type { Library } from "../api/types";
import { type BitwardenExport, readBitwarden } from "./bitwarden";
import { type Entry, fit } from "./draft";
import { readEnv } from "./env";
import { findHeader, readTable } from "./table";

export interface Export {
  source: string;
  /** Where its entries go unless the owner chooses otherwise. */
  library: Library;
  entries: Entry[];
}

/** To guess at a code page would be to guess at passwords. */
function decode(bytes: Uint8Array): string {
  const encoding = { "255,254": "utf-16le", "254,255": "utf-16be" }[`${bytes.slice(0, 2)}`] ?? "utf-8";
  try {
    const text = new TextDecoder(encoding, { fatal: true }).decode(bytes);
    if (!text.includes("\0")) return text;
  } catch {}
  throw new Error("it is not text in UTF-8; export it as CSV or JSON");
}

/** The parser's own error would quote the file. */
function parse(text: string): BitwardenExport & { format?: unknown } {
  try {
    return JSON.parse(text);
  } catch {
    throw new Error("it is not whole JSON; export it again");
  }
}

export function readExport(name: string, bytes: Uint8Array): Export {
  const text = decode(bytes);
  if (text.trimStart().startsWith("{")) {
    const json = parse(text);
    if (json.format === "habitat-vault")
      throw new Error("this is Habitat's own export, which `anima vault import` reads");
    return { source: "Bitwarden JSON", library: "user", entries: readBitwarden(json).map(fit) };
  }
  if (/\.[ct]sv$/i.test(name) || (!/^\.env|\.env$/i.test(name) && findHeader(text))) {
    const { source, drafts } = readTable(text);
    return { source, library: "user", entries: drafts.map(fit) };
  }
  return { source: ".env", library: "agent", entries: readEnv(text).map(fit) };
}
