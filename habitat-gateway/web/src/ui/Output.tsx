import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { Button } from "./forms";
import { count } from "./text";

const SHOWN_AT_ONCE = 100_000;
/** With more lines than this, the box scrolls. */
const LINES_IN_SIGHT = 20;
/** Colours, erasing within a line, and showing or hiding the cursor. Every other escape stays, and is spelled out. */
// biome-ignore lint/suspicious/noControlCharactersInRegex: it is about escapes
const DECORATION = /\x1b(\[[\d;:]*[mK]|\[\?25[hl]|\(B)/g;
// biome-ignore lint/suspicious/noControlCharactersInRegex: it is about escapes
const TO_LINE_START = /\r|\x1b\[[01]?G/;

/** A log without its colours, and with only the last state of a line that was drawn again and again. */
export function plainLog(text: string): string {
  const lines = text.replace(DECORATION, "").split("\n");
  return lines.map((line) => line.split(TO_LINE_START).findLast(Boolean) ?? "").join("\n");
}

interface Props {
  text: string;
  /** It is what a command has printed for a terminal. */
  isLog?: boolean;
  /** Keeps scrolling to the end, unless the user has scrolled up. */
  follows?: boolean;
  /** Given if the text goes on beyond what is loaded. */
  loadRest?(): void;
}

export function Output({ text: given, isLog, follows, loadRest }: Props) {
  const [shown, setShown] = useState(SHOWN_AT_ONCE);
  const [isRaw, setRaw] = useState(false);
  const [showsEnd, setShowsEnd] = useState(!!follows);
  const [box, isAtEnd] = [useRef<HTMLPreElement>(null), useRef(true)];
  const raw = useMemo(() => given.replaceAll("\r\n", "\n"), [given]);
  const plain = useMemo(() => (isLog ? plainLog(raw) : raw), [raw, isLog]);
  const text = isRaw ? raw : plain;
  useLayoutEffect(() => {
    if (showsEnd && isAtEnd.current) box.current?.scrollTo(0, box.current.scrollHeight);
  });
  const onScroll = ({ currentTarget: box }: { currentTarget: HTMLElement }) => {
    isAtEnd.current = box.scrollHeight - box.scrollTop - box.clientHeight < 24;
  };
  const jump = () => {
    isAtEnd.current = true;
    setShowsEnd(!showsEnd);
    if (showsEnd) box.current?.scrollTo(0, 0);
    else loadRest?.();
  };
  const hidden = text.length - shown;
  const canJump = !follows && (hidden > 0 || text.split("\n", LINES_IN_SIGHT + 1).length > LINES_IN_SIGHT);
  return (
    <>
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls, also by keyboard */}
      <pre ref={box} class="output" tabIndex={0} onScroll={onScroll}>
        {showsEnd ? text.slice(-shown) : text.slice(0, shown)}
      </pre>
      {(canJump || hidden > 0 || plain !== raw) && (
        <div class="row">
          {canJump && <Button onClick={jump}>{showsEnd ? "Go to the start" : "Go to the end"}</Button>}
          {hidden > 0 && <Button onClick={() => setShown(shown * 3)}>Show more of {count(hidden, "character")}</Button>}
          {plain !== raw && (
            <Button look="quiet" onClick={() => setRaw(!isRaw)}>
              {isRaw ? "Hide colour codes and redrawn text" : "Show colour codes and redrawn text"}
            </Button>
          )}
        </div>
      )}
    </>
  );
}
