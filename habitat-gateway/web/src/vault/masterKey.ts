// The User library's master key. Neither it nor the password ever leaves the browser.

import type { Envelope, Item, MasterLock, Opening } from "../api/types";
import type { Fields } from "./fields";
import { afterLoad, call, callForBytes, type Input, unixTime, utf8 } from "./wasm";

export const UNLOCK_MINUTES = 15;
export const SHORTEST_PASSWORD = 8;

/** The members of an item to which its envelope is bound. */
export type Brokering = Pick<Item, "hosts" | "delivery" | "header" | "query" | "in_path" | "body_field">;
/** The id only appears in error messages. */
type BoundTo = Brokering & { id?: number };

export function brokeringOf({ hosts, delivery, header, query, in_path, body_field }: Brokering): Brokering {
  return { hosts, delivery, header, query, in_path, body_field };
}

const bindingOf = (item: BoundTo) => ({ library: "user", item_id: item.id ?? 0, ...brokeringOf(item) }) as const;

async function derive<Name extends "create_key" | "unlock_key">(name: Name, input: Input<Name>, password: string) {
  await afterLoad();
  // Deriving blocks the page, so give it a moment to show that it is busy.
  await new Promise((done) => setTimeout(done, 30));
  return callForBytes(name, input, utf8(password));
}

export class MasterKey {
  constructor(
    readonly bytes: Uint8Array,
    /** In Base64. */
    readonly salt: string,
  ) {}

  /** Derives a key with a fresh salt. The service stores only the returned lock. */
  static async create(password: string): Promise<{ master: MasterKey; lock: MasterLock }> {
    if ([...password].length < SHORTEST_PASSWORD) {
      throw new Error(`the master password needs ${SHORTEST_PASSWORD} characters or more`);
    }
    const { value: lock, bytes } = await derive("create_key", null, password);
    return { master: new MasterKey(bytes, lock.salt), lock };
  }

  static async unlock(password: string, lock: MasterLock): Promise<MasterKey> {
    return new MasterKey((await derive("unlock_key", lock, password)).bytes, lock.salt);
  }

  /** Returns an envelope for each item. Fails if any of the fields break the vault's rules. */
  seal(items: [BoundTo, Fields][]): Envelope[] {
    const input: Input<"seal"> = items.map(([item, fields]) => [bindingOf(item), [...fields]]);
    return call("seal", input, this.key());
  }

  open(item: BoundTo, envelope: Envelope): Fields {
    return new Map(call("open", { binding: bindingOf(item), envelope }, this.key()));
  }

  /** Opens the field that a call needs, and encrypts it to the vault-keeper. */
  handOver(opening: Opening): string {
    return call("hand_over", [opening, unixTime()], this.key());
  }

  /** Unwraps item keys with this master key, and wraps them with `next`. */
  rewrap(wrappedKeys: string[], next: MasterKey): string[] {
    const both = Uint8Array.of(...this.key(), ...next.key());
    try {
      return call("rewrap", wrappedKeys, both);
    } finally {
      both.fill(0);
    }
  }

  wipe() {
    this.bytes.fill(0);
  }

  /** Fails after `wipe`, so that work which began before a lock cannot seal under a key of zeros. */
  private key(): Uint8Array {
    if (this.bytes.every((byte) => byte === 0)) throw new Error("the User library has been locked");
    return this.bytes;
  }
}
