import { useLayoutEffect, useState } from "preact/hooks";

/** A minimal event emitter. */
export class Signal<T> {
  private readonly listeners = new Set<(value: T) => void>();

  /** Returns a function that removes the listener. */
  listen(listener: (value: T) => void): () => void {
    this.listeners.add(listener);
    return () => this.listeners.delete(listener);
  }

  emit(value: T) {
    for (const listener of [...this.listeners]) listener(value);
  }
}

/** A value that outlives the components that show it. */
export class Store<T> extends Signal<T> {
  constructor(public value: T) {
    super();
  }

  set(value: T) {
    this.value = value;
    this.emit(value);
  }
}

export function useStore<T>(store: Store<T>): T {
  const [, redraw] = useState({});
  useLayoutEffect(() => store.listen(() => redraw({})), [store]);
  return store.value;
}

export const sleep = (milliseconds: number) => new Promise((done) => setTimeout(done, milliseconds));
