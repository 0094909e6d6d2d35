// Data that keeps itself current.

import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { messageOf } from "../api/client";
import type { AuditEvent } from "../api/types";
import { connection, events } from "../events";
import { sleep } from "../store";

/** The least time between two loads, however many events there are. */
const REST_MS = 300;
const LONGEST_REST_MS = 3000;

export interface Loaded<T> {
  /** The last that was loaded, even if a later load has failed. */
  value?: T;
  problem?: string;
  reload(): void;
}

interface Triggers {
  on?: (event: AuditEvent) => boolean;
  /** Only while the tab is in sight. */
  everyMs?: number;
}

/** Starts afresh whenever `key` changes. One load runs at a time, and gets what the last one gave. */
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
          // What is costly to load must not keep the service from its calls.
          await sleep(Math.max(REST_MS, Math.min(performance.now() - start, LONGEST_REST_MS)));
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
