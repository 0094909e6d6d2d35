// A list of any length, of which only the rows in sight are drawn. Tab stops at one of them, and the arrows go on.

import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { Button } from "./forms";

const ROW_HEIGHT = 56;
/** Drawn beyond each edge, so that the keyboard always has a next row to go to. */
const SPARE_ROWS = 8;
const NEAR_END_ROWS = 60;

interface Props<T> {
  label: string;
  rows: T[];
  selected: number | undefined;
  href(row: T): string;
  onScroll?(place: { isAtTop: boolean; isNearEnd: boolean }): void;
  /** Offers the way back to the top. */
  isPaused?: boolean;
  children(row: T): ComponentChildren;
}

export function Rows<T extends { id: number }>({
  label,
  rows,
  selected,
  href,
  onScroll,
  isPaused,
  children,
}: Props<T>) {
  const box = useRef<HTMLDivElement>(null);
  const [top, setTop] = useState(0);
  const [height, setHeight] = useState(innerHeight);
  useLayoutEffect(() => {
    const measure = () => setHeight(innerHeight);
    addEventListener("resize", measure);
    return () => removeEventListener("resize", measure);
  }, []);
  const inSight = Math.ceil(height / ROW_HEIGHT);
  const scrolled = () => {
    const pixels = box.current?.scrollTop ?? 0;
    const row = Math.floor(pixels / ROW_HEIGHT);
    setTop(row);
    onScroll?.({ isAtTop: pixels === 0, isNearEnd: row + inSight + NEAR_END_ROWS > rows.length });
  };
  const first = Math.max(0, Math.min(top, rows.length - inSight) - SPARE_ROWS);
  return (
    <div class="rows-frame">
      <div ref={box} class="rows" onScroll={scrolled}>
        <ul aria-label={label} style={{ height: `${rows.length * ROW_HEIGHT}px` }}>
          {rows.slice(first, first + inSight + 2 * SPARE_ROWS).map((row, index) => (
            <li
              key={row.id}
              aria-posinset={first + index + 1}
              aria-setsize={rows.length}
              style={{ top: `${(first + index) * ROW_HEIGHT}px`, height: `${ROW_HEIGHT}px` }}
            >
              <a
                href={href(row)}
                aria-current={row.id === selected || undefined}
                tabIndex={first + index === Math.min(top, rows.length - 1) ? 0 : -1}
              >
                {children(row)}
              </a>
            </li>
          ))}
        </ul>
      </div>
      {isPaused && <Button onClick={() => box.current?.scrollTo(0, 0)}>Back to the newest</Button>}
    </div>
  );
}

interface RowProps {
  title: string;
  look?: "code" | "muted";
  below: (string | null | undefined | false)[];
  children?: ComponentChildren;
}

/** Two lines, and what stands at their right. */
export function Row({ title, look, below, children }: RowProps) {
  return (
    <>
      <span class="lines">
        <span class={look}>{title}</span>
        <small>{below.filter(Boolean).join(" · ")}</small>
      </span>
      {children}
    </>
  );
}
