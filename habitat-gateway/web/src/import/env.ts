// `.env` files. The libraries for them expand `$`, which would alter passwords.

import { Draft } from "./draft";

const COMMENT = /[^\S\n]*(#[^\n]*)?(\n|$)/y;
const NAME = /[^\S\n]*(?:export[ \t]+)?([\p{L}\p{N}_.-]+)[^\S\n]*=/uy;
const QUOTED = /[ \t]*(?:'([^']*)'|"((?:[^"\\]|\\.)*)")/sy;
const UNQUOTED = /(?![ \t]*['"])([^\n]*)\n?/y;
const ESCAPES: Record<string, string> = { n: "\n", r: "\r", t: "\t" };

/** The names that the service refuses for a secret's variable. */
const NO_VARIABLE =
  /\W|^\d|.{257}|^(LD_|BASH_FUNC_|FREEANIMA_)|^(HOME|PATH|PWD|TMPDIR|GCONV_PATH|GLIBC_TUNABLES|HOSTALIASES|LOCPATH|NLSPATH|BASHOPTS|BASH_ENV|IFS|PROMPT_COMMAND|PS4|SHELL|SHELLOPTS)$/;

export function readEnv(file: string): Draft[] {
  const text = file.replaceAll("\r\n", "\n");
  if (text.includes("\r")) throw new Error("it has a lone carriage return; save it with LF or CRLF line ends");
  let [at, line] = [0, 1];
  const take = (pattern: RegExp) => {
    pattern.lastIndex = at;
    const found = pattern.exec(text);
    at += found?.[0].length ?? 0;
    line += (found?.[0].split("\n").length ?? 1) - 1;
    return found;
  };
  const [drafts, lastByName] = [[] as Draft[], new Map<string, Draft>()];
  while (at < text.length) {
    if (take(COMMENT)) continue;
    const draft = new Draft(`line ${line}`);
    const name = take(NAME)?.[1];
    if (!name)
      throw new Error(`${draft.place}: expected NAME=value or a # comment; a value of several lines needs quotes`);
    const quoted = take(QUOTED);
    const rest = take(quoted ? COMMENT : UNQUOTED);
    if (!rest) throw new Error(`${draft.place}: a quote is never closed, or text follows it`);
    const escaped = quoted?.[2]?.replace(/\\([nrt"\\$])/g, (_, letter) => ESCAPES[letter] ?? letter);
    const unquoted = () => (rest[1] ?? "").replace(/[ \t]#.*/s, "").replace(/^[ \t]+|[ \t]+$/g, "");
    draft.own.set("password", quoted?.[1] ?? escaped ?? unquoted());
    if (escaped !== quoted?.[2]) draft.remarks.push("a backslash between double quotes was read as an escape");
    if (NO_VARIABLE.test(name)) draft.remarks.push("a call must name a variable for it");
    else draft.variable = name;
    draft.title = name;
    Object.assign(lastByName.get(name) ?? {}, { skip: "a later line sets it again" });
    lastByName.set(name, draft);
    drafts.push(draft);
  }
  return drafts;
}
