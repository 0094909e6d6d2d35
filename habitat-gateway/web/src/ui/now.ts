import { useEffect, useState } from "preact/hooks";

/** The time, for a component that is drawn anew after each interval. */
export function useNow(intervalMs: number): number {
  const [, redraw] = useState({});
  useEffect(() => {
    const timer = setInterval(() => redraw({}), intervalMs);
    return () => clearInterval(timer);
  }, [intervalMs]);
  return Date.now();
}
