import type { JsonObject } from "../api/types";
import { exact } from "../ui/text";
import { Lines, Part } from "./Lines";

interface Changes {
  changes?: { before: JsonObject | null; after: JsonObject }[];
  removed?: string[];
}

const marked = (mark: string, value: unknown) => {
  if (value === undefined || value === null) return [];
  const text = typeof value === "string" ? value : JSON.stringify(value, null, 2);
  return exact(text)
    .split("\n")
    .map((line) => mark + line);
};

/** Each member that differs, whole: any of them is read by a model. */
function diff(before: JsonObject, after: JsonObject): string {
  const keys = [...new Set([...Object.keys(after), ...Object.keys(before)])].filter(
    (key) => key !== "name" && JSON.stringify(before[key] ?? null) !== JSON.stringify(after[key] ?? null),
  );
  return keys.flatMap((key) => [`@ ${key}`, ...marked("-", before[key]), ...marked("+", after[key])]).join("\n");
}

/** What a hosted server offers now, against what was approved. */
export function ChangedTools({ changes = [], removed = [] }: Changes) {
  return (
    <>
      {changes.map(({ before, after }, index) => (
        <Part key={index} title={`${before ? "Changed" : "New"}: ${exact(String(after.name))}`}>
          <Lines text={diff(before ?? {}, after)} isDiff />
        </Part>
      ))}
      {removed.length > 0 && <p>Removed: {exact(removed.join(", "))}</p>}
    </>
  );
}
