// Loads data, and loads it again on events or a timer.

import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { messageOf } from "../api/client";
import type { Event as AuditEvent } from "../api/types";
import { connection, events } from "../events";
import { sleep } from "../store";

/** The least time between two loads, however many events there are. */
const MIN_PAUSE_MS = 300;
const MAX_PAUSE_MS = 3000;

export interface Loaded<T> {
  /** The result of the last successful load. */
  value?: T;
  problem?: string;
  reload(): void;
}

interface Triggers {
  on?: (event: AuditEvent) => boolean;
  /** Polls at this interval while the tab is visible. */
  everyMs?: number;
}

/** Starts afresh whenever `key` changes. One load runs at a time, and is passed the previous result. */
export function useLoad<T>(key: string, load: (last?: T) => Promise<T>, triggers: Triggers = {}): Loaded<T> {
  const latest = useRef({ load, triggers });
  latest.current = { load, triggers };
  const [, redraw] = useState({});
  const loader = useMemo(() => {
    let isRunning = false;
    let isDue = false;
    const self: Loaded<T> & { key: string; isOver?: true } = {
      key,
      async reload() {
        isDue = true;
        if (isRunning) return;
        isRunning = true;
        while (isDue && !self.isOver) {
          isDue = false;
          const start = performance.now();
          await latest.current.load(self.value).then(
            (value) => Object.assign(self, { value, problem: undefined }),
            (error) => Object.assign(self, { problem: messageOf(error) }),
          );
          redraw({});
          // Pause for as long as the load took, so that slow queries leave the service time for calls.
          await sleep(Math.max(MIN_PAUSE_MS, Math.min(performance.now() - start, MAX_PAUSE_MS)));
        }
        isRunning = false;
      },
    };
    return self;
  }, [key]);

  useLayoutEffect(() => {
    loader.reload();
    const stops = [
      events.listen((event) => latest.current.triggers.on?.(event) && loader.reload()),
      connection.listen((state) => state === "live" && latest.current.triggers.on && loader.reload()),
    ];
    return () => {
      loader.isOver = true;
      for (const stop of stops) stop();
    };
  }, [loader]);

  const { everyMs } = triggers;
  useLayoutEffect(() => {
    const timer = everyMs && setInterval(() => document.hidden || loader.reload(), everyMs);
    return () => clearInterval(timer);
  }, [loader, everyMs]);

  return { value: loader.value, problem: loader.problem, reload: loader.reload };
}
