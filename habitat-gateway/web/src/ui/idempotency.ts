import { useRef } from "preact/hooks";

const randomKey = () => crypto.getRandomValues(new BigUint64Array(2)).join("-");

/**
 * Runs `send` with an idempotency key. After a failure the same `content` gets the same key, so a request whose
 * reply was lost is not carried out twice.
 */
export function useIdempotent() {
  const unconfirmed = useRef<{ content: string; key: string }>(undefined);
  return async <T>(given: unknown, send: (key: string) => Promise<T>): Promise<T> => {
    const content = JSON.stringify(given);
    if (unconfirmed.current?.content !== content) unconfirmed.current = { content, key: randomKey() };
    const reply = await send(unconfirmed.current.key);
    unconfirmed.current = undefined;
    return reply;
  };
}
