// A virtualised list, which renders only the visible rows. It is one tab stop, and the arrow keys move within it.

import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { Button } from "./forms";

const ROW_HEIGHT = 56;
/** Extra rows rendered beyond each edge, so that the keyboard always has a next row to focus. */
const OVERSCAN_ROWS = 8;
const NEAR_END_ROWS = 60;

interface Props<T> {
  label: string;
  rows: T[];
  selected: number | undefined;
  href(row: T): string;
  onScroll?(place: { isAtTop: boolean; isNearEnd: boolean }): void;
  /** Shows a button that scrolls back to the top. */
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
  const visibleRows = Math.ceil(height / ROW_HEIGHT);
  const scrolled = () => {
    const pixels = box.current?.scrollTop ?? 0;
    const row = Math.floor(pixels / ROW_HEIGHT);
    setTop(row);
    onScroll?.({ isAtTop: pixels === 0, isNearEnd: row + visibleRows + NEAR_END_ROWS > rows.length });
  };
  const first = Math.max(0, Math.min(top, rows.length - visibleRows) - OVERSCAN_ROWS);
  return (
    <div class="rows-frame">
      <div ref={box} class="rows" onScroll={scrolled}>
        <ul aria-label={label} style={{ height: `${rows.length * ROW_HEIGHT}px` }}>
          {rows.slice(first, first + visibleRows + 2 * OVERSCAN_ROWS).map((row, index) => (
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

/** A row with a title, a second line, and `children` on the right. */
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
