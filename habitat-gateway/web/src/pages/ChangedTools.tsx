import type { JsonObject } from "../api/json";
import { escapeNonAscii } from "../ui/text";
import { Lines, Part } from "./Lines";

interface Changes {
  changes?: { before: JsonObject | null; after: JsonObject }[];
  removed?: string[];
}

const prefixLines = (prefix: string, value: unknown) => {
  if (value === undefined || value === null) return [];
  const text = typeof value === "string" ? value : JSON.stringify(value, null, 2);
  return escapeNonAscii(text)
    .split("\n")
    .map((line) => prefix + line);
};

/** Shows each changed member in full, because a model reads all of them. */
function diff(before: JsonObject, after: JsonObject): string {
  const keys = [...new Set([...Object.keys(after), ...Object.keys(before)])].filter(
    (key) => key !== "name" && JSON.stringify(before[key] ?? null) !== JSON.stringify(after[key] ?? null),
  );
  return keys
    .flatMap((key) => [`@ ${key}`, ...prefixLines("-", before[key]), ...prefixLines("+", after[key])])
    .join("\n");
}

/** Compares a hosted server's current tools with the approved ones. */
export function ChangedTools({ changes = [], removed = [] }: Changes) {
  return (
    <>
      {changes.map(({ before, after }, index) => (
        <Part key={index} title={`${before ? "Changed" : "New"}: ${escapeNonAscii(String(after.name))}`}>
          <Lines text={diff(before ?? {}, after)} isDiff />
        </Part>
      ))}
      {removed.length > 0 && <p>Removed: {escapeNonAscii(removed.join(", "))}</p>}
    </>
  );
}
