// CSV exports, whose columns are found by their header.

import Papa from "papaparse";
import { Draft } from "./draft";

type Column = (draft: Draft, cell: string) => void;
/** By name, in lower case and without spaces or punctuation. */
type Columns = Record<string, Column>;

/** KeePassXC names the group in the language in which it ran, and marks it in no other way. */
const RECYCLE_BIN =
  /^(Recycle Bin|Cestino|Corbeille|Kosz|Lixeira|Papelera|Papierkorb|Prullenbak|Корзина|ゴミ箱|回收站|휴지통)(\/|$)/;
const BY_SPREADSHEET = /^(\d([.,]\d+)?E\+\d{2,}|#(NAME\?|N\/A|(VALUE|REF|DIV\/0|NUM|NULL|SPILL|ERROR)!)|Err:\d+)$/;

const title: Column = (draft, cell) => Object.assign(draft, { title: cell });
const username: Column = (draft, cell) => Object.assign(draft, { username: cell });
const notes: Column = (draft, cell) => draft.own.set("notes", cell);
const totp: Column = (draft, cell) => draft.own.set("totp", cell);
const folder: Column = (draft, cell) => draft.tags.push(cell);
const tags: Column = (draft, cell) => draft.tags.push(...cell.split(/[,;]/));
const archived: Column = (draft, cell) => /^(0|false|)$/i.test(cell) || draft.tags.push("archived");
const type: Column = (draft, cell) => /^note$/i.test(cell) && Object.assign(draft, { type: "secure_note" });
const bookkeeping: Column = () => {};

const password: Column = (draft, cell) => {
  if (BY_SPREADSHEET.test(cell)) {
    throw new Error(
      `${draft.place}: a spreadsheet has changed the password, and may have changed others; export again`,
    );
  }
  if (/\r\n|\{REF:|^="|^'=|Ã[\u0080-\u00bf]/.test(cell))
    draft.remarks.push("its password is kept as written, but check it");
  draft.own.set("password", cell);
};

const address: Column = (draft, cell) => {
  if (cell !== "chrome://FirefoxAccounts") return draft.addresses.push(cell);
  Object.assign(draft, { title: "Firefox Accounts", skip: "it is Firefox's internal row" });
};

/** Bitwarden does not escape the commas within an address. A cut through a password would hide it from later checks. */
const addresses: Column = (draft, cell) =>
  draft.addresses.push(...cell.split(cell.includes("@") ? /,(?=[^,]*:\/\/)/ : ","));

const group: Column = (draft, cell) => {
  const belowRoot = cell.split("/").slice(1).join("/");
  if (RECYCLE_BIN.test(belowRoot)) draft.skip = "it is in the recycle bin";
  draft.tags.push(belowRoot);
};

const fields: Column = (draft, cell) => {
  const pairs = (cell ? cell.replace(/\r?\n$/, "").split(/\r?\n/) : []).map((line) => line.match(/^(.*?): (.*)$/s));
  if (pairs.includes(null)) {
    draft.remarks.push("its custom fields cannot be told apart, so the field `fields` keeps them together");
    draft.custom.push(["fields", cell]);
  } else {
    for (const pair of pairs) draft.custom.push([pair?.[1] ?? "", pair?.[2] ?? ""]);
  }
};

const ignoring = (names: string): Columns => Object.fromEntries(names.split(" ").map((name) => [name, bookkeeping]));

const COMMON: Columns = {
  ...{ title, name: title, username, password, url: address, website: address, notes, note: notes },
  ...{ totp, otpauth: totp, onetimepassword: totp, tags, folder },
};

/** Each with the columns by which it is known. */
const EXPORTERS: [source: string, marks: string[], Columns][] = [
  [
    "Bitwarden CSV",
    ["loginpassword"],
    {
      ...{ loginuri: addresses, loginusername: username, loginpassword: password, logintotp: totp },
      ...{ collections: tags, type, fields, archiveddate: archived, ...ignoring("favorite reprompt") },
    },
  ],
  ["KeePassXC CSV", ["group", "title"], { group, ...ignoring("created lastmodified icon") }],
  ["1Password CSV", ["title", "archived"], { archived, ...ignoring("favorite") }],
  [
    "Firefox CSV",
    ["formactionorigin"],
    ignoring("timecreated timepasswordchanged timelastused httprealm formactionorigin guid"),
  ],
  ["Chrome CSV", ["name", "url", "username"], {}],
];

/** The first line, if it names a password and something that it belongs to. */
export function findHeader(text: string) {
  const line = text.match(/^.*/)?.[0] ?? "";
  for (const delimiter of [",", ";", "\t", "|"]) {
    const names = Papa.parse<string[]>(line, { delimiter }).data[0] ?? [];
    const keys = names.map((name) => name.toLowerCase().replace(/[\s_"-]/g, ""));
    const [source = "CSV", , own] = EXPORTERS.find(([, marks]) => marks.every((mark) => keys.includes(mark))) ?? [];
    const known = new Map(Object.entries({ ...COMMON, ...own }));
    const meanings = keys.map((key) => known.get(key));
    // A second column of one meaning is a custom field, so that neither is lost.
    const columns = meanings.map((one, at) => (one === bookkeeping || meanings.indexOf(one) === at ? one : undefined));
    if (columns.includes(password) && [title, username, address].some((one) => columns.includes(one))) {
      return { source, delimiter, names, columns };
    }
  }
}

export function readTable(text: string): { source: string; drafts: Draft[] } {
  const header = findHeader(text);
  if (!header) {
    throw new Error(
      "its first line is no header with a `password` column and one of `title`, `name`, `url` and `username`",
    );
  }
  const { source, delimiter, names, columns } = header;
  if (names.some((name) => name !== name.trim())) {
    throw new Error(
      "the header has spaces beside its separators, so those beside a password are in doubt; remove them",
    );
  }
  const newline = (text.match(/\r\n|\r|\n/)?.[0] ?? "\n") as "\r\n" | "\r" | "\n";
  const { data, errors } = Papa.parse<string[]>(text, { delimiter, newline });
  if (errors[0])
    throw new Error(`row ${(errors[0].row ?? 0) + 1}: a quote is never closed, or text follows it; export again`);
  const drafts = data.flatMap((cells, index) => {
    if (index === 0 || cells.every((cell) => cell.trim() === "")) return [];
    const draft = new Draft(`row ${index + 1}`);
    if (cells.slice(names.length).some(Boolean)) throw new Error(`${draft.place}: it has more cells than the header`);
    if (/[\r\n]$/.test(cells.at(-1) ?? "") && columns[cells.length - 1] !== notes) {
      throw new Error(`${draft.place}: it ends otherwise than the header does; use \`anima vault import\``);
    }
    for (const [at, cell] of cells.entries()) {
      const column = columns[at];
      if (column) column(draft, column === notes && newline === "\r\n" ? cell.replaceAll(newline, "\n") : cell);
      else draft.custom.push([names[at] ?? "", cell]);
    }
    if (!draft.own.has("password")) draft.skip = "it ends before the password's column";
    if (`${cells}` === `${names}`) draft.skip = "it repeats the header";
    return draft;
  });
  return { source, drafts };
}
