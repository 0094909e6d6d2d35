import { useEffect, useState } from "preact/hooks";

/** The current time. The component renders again after each interval. */
export function useNow(intervalMs: number): number {
  const [, redraw] = useState({});
  useEffect(() => {
    const timer = setInterval(() => redraw({}), intervalMs);
    return () => clearInterval(timer);
  }, [intervalMs]);
  return Date.now();
}
