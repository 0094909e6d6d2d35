import type { ComponentChildren } from "preact";
import { count, exact } from "../ui/text";

const MOST_NUMBERED_LINES = 2000;
const DIFF_MARKS: Record<string, string> = { "+": "added", "-": "removed", "@": "hunk" };

/** All of what a caller wrote, wrapped and never cut or scrolled, so that no part of it is out of sight. */
export function Lines({ text, isDiff, isProse }: { text: string; isDiff?: boolean; isProse?: boolean }) {
  const lines = (isProse || isDiff ? text : exact(text)).split("\n");
  const isLong = lines.length > 10 || text.length > 800;
  return (
    <>
      <pre class={`quoted ${isDiff ? "" : "numbered"}`}>
        {lines.length > MOST_NUMBERED_LINES
          ? lines.join("\n")
          : lines.map((line, index) => (
              <span key={index} class={isDiff ? DIFF_MARKS[line.charAt(0)] : undefined}>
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

/** Of a request. It is no landmark, since each request on the page has the same ones. */
export function Part({ title, children }: { title: string; children: ComponentChildren }) {
  return (
    <div class="stack tight">
      <h3>{title}</h3>
      {children}
    </div>
  );
}
