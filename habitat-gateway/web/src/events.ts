// The service's events. `EventSource` cannot send a bearer token, so the stream is read with `fetch`.

import { hasStatus } from "./api/client";
import type { Event as AuditEvent } from "./api/types";
import { api } from "./session";
import { Signal, Store, sleep } from "./store";

const RETRY_MS = 2000;

export const events = new Signal<AuditEvent>();
/** The stream's state. Events may have been missed before each change to `live`. */
export const connection = new Store<"connecting" | "live" | "lost" | "forbidden">("connecting");

export const kinds =
  (pattern: RegExp) =>
  ({ kind }: AuditEvent) =>
    pattern.test(kind);

/** Reads the event stream until the returned function is called. */
export function follow(): () => void {
  let current = new AbortController();
  const restart = () => {
    current.abort();
    current = new AbortController();
    const { signal } = current;
    // A browser allows only six connections to a host, so only one of the hidden tabs keeps a stream open.
    if (document.hidden && navigator.locks) {
      navigator.locks.request("habitat.events", { signal }, () => keepReading(signal)).catch(() => {});
    } else {
      keepReading(signal);
    }
  };
  restart();
  document.addEventListener("visibilitychange", restart);
  return () => {
    document.removeEventListener("visibilitychange", restart);
    current.abort();
  };
}

async function keepReading(signal: AbortSignal) {
  while (!signal.aborted) {
    const error = await read(signal).catch((error) => error);
    if (signal.aborted) return;
    if (hasStatus(error, 403)) return connection.set("forbidden");
    connection.set("lost");
    await sleep(RETRY_MS);
  }
}

async function read(signal: AbortSignal) {
  const reader = (await api.send("events", { signal })).body?.pipeThrough(new TextDecoderStream()).getReader();
  connection.set("live");
  let unfinished = "";
  for (let chunk = await reader?.read(); chunk && !chunk.done; chunk = await reader?.read()) {
    const lines = (unfinished + chunk.value).split("\n");
    unfinished = lines.pop() ?? "";
    for (const line of lines) if (line.startsWith("data: ")) events.emit(JSON.parse(line.slice("data: ".length)));
  }
}
