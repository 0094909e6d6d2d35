import type { ComponentChildren } from "preact";
import { count, escapeNonAscii } from "../ui/text";

const MOST_NUMBERED_LINES = 2000;
const DIFF_CLASSES: Record<string, string> = { "+": "added", "-": "removed", "@": "hunk" };

/** Shows a caller's text in full. It wraps, and is never cut or scrolled, so that no part can be hidden. */
export function Lines({ text, isDiff, isProse }: { text: string; isDiff?: boolean; isProse?: boolean }) {
  const lines = (isProse || isDiff ? text : escapeNonAscii(text)).split("\n");
  const isLong = lines.length > 10 || text.length > 800;
  return (
    <>
      <pre class={`quoted ${isDiff ? "" : "numbered"}`}>
        {lines.length > MOST_NUMBERED_LINES
          ? lines.join("\n")
          : lines.map((line, index) => (
              <span key={index} class={isDiff ? DIFF_CLASSES[line.charAt(0)] : undefined}>
                {`${line}\n`}
              </span>
            ))}
      </pre>
      {isLong && !isDiff && (
        <small>
          It has {count(lines.length, "line")} and {count(text.length, "character")}. Read it from its start.
        </small>
      )}
    </>
  );
}

/** A titled part of an approval request. It is no ARIA landmark, because the titles repeat on the page. */
export function Part({ title, children }: { title: string; children: ComponentChildren }) {
  return (
    <div class="stack tight">
      <h3>{title}</h3>
      {children}
    </div>
  );
}
