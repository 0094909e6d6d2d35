// The User library's cryptography, as docs/formats.md gives it. The password and the key never leave this page.

import { xchacha20poly1305 } from "@noble/ciphers/chacha.js";
import { managedNonce, randomBytes } from "@noble/ciphers/utils.js";
import { argon2idAsync } from "@noble/hashes/argon2.js";
import { base64 } from "@scure/base";
import type { Base64, Binding, Envelope, MasterLock } from "../api/types";
import type { Fields } from "./fields";

export const UNLOCK_MINUTES = 15;
export const SHORTEST_PASSWORD = 8;

const VERIFIER = "habitat master key 1";
const ITEM_KEY = "habitat item key 1";
const KDF = { memory_kib: 64 << 10, iterations: 3, parallelism: 4 };

export const utf8 = (text: string) => new TextEncoder().encode(text);
const cipher = (key: Uint8Array, context: string) => managedNonce(xchacha20poly1305)(key, utf8(context));
const seal = (key: Uint8Array, context: string, plain: Uint8Array) =>
  base64.encode(cipher(key, context).encrypt(plain));

function open(key: Uint8Array, context: string, sealed: Base64, problem: string): Uint8Array {
  try {
    return cipher(key, context).decrypt(base64.decode(sealed));
  } catch {
    throw new Error(problem);
  }
}

const contextOf = ({ hosts, delivery, header }: Binding) =>
  JSON.stringify(["habitat item 1", null, hosts, delivery, header]);

/** The service names the costs, so they are checked: cheap ones would make the password easy to guess. */
function derive(password: string, salt: Base64, kdf: MasterLock["kdf"]): Promise<Uint8Array> {
  const { memory_kib: m, iterations: t, parallelism: p } = kdf;
  const bytes = base64.decode(salt);
  if (!(m >= 19 << 10 && m <= 2 << 20 && t >= 2 && t <= 16 && p >= 1 && p <= 16 && bytes.length >= 16)) {
    throw new Error("the master password's settings were changed to ones that are too weak or too costly");
  }
  return argon2idAsync(utf8(password.normalize("NFC")), bytes, { m, t, p, dkLen: 32, maxmem: 2 ** 31, asyncTick: 50 });
}

export class MasterKey {
  constructor(
    readonly bytes: Uint8Array,
    readonly salt: Base64,
  ) {}

  /** With a fresh salt. The lock is what the service keeps. */
  static async create(password: string): Promise<{ master: MasterKey; lock: MasterLock }> {
    if ([...password].length < SHORTEST_PASSWORD) {
      throw new Error(`the master password needs ${SHORTEST_PASSWORD} characters or more`);
    }
    const salt = base64.encode(randomBytes(16));
    const master = new MasterKey(await derive(password, salt, KDF), salt);
    return { master, lock: { salt, verifier: seal(master.bytes, VERIFIER, utf8(VERIFIER)), kdf: KDF } };
  }

  static async unlock(password: string, { salt, verifier, kdf }: MasterLock): Promise<MasterKey> {
    const master = new MasterKey(await derive(password, salt, kdf), salt);
    open(master.bytes, VERIFIER, verifier, "the master password is wrong");
    return master;
  }

  seal(binding: Binding, fields: Fields): Envelope {
    const itemKey = randomBytes(32);
    const secrets_enc = seal(itemKey, contextOf(binding), utf8(JSON.stringify(Object.fromEntries(fields))));
    return { secrets_enc, dek_wrapped: this.wrap(itemKey) };
  }

  open(binding: Binding, { secrets_enc, dek_wrapped }: Envelope): Fields {
    const plain = open(
      this.unwrap(dek_wrapped),
      contextOf(binding),
      secrets_enc,
      "the item does not open: it was changed",
    );
    return new Map(Object.entries(JSON.parse(new TextDecoder().decode(plain))));
  }

  wrap(itemKey: Uint8Array): Base64 {
    return seal(this.key(), ITEM_KEY, itemKey);
  }

  unwrap(wrapped: Base64): Uint8Array {
    return open(this.key(), ITEM_KEY, wrapped, "the item does not open with this master key; lock, and unlock again");
  }

  wipe() {
    this.bytes.fill(0);
  }

  /** Work that began before a lock must not go on to seal under zeros. */
  private key(): Uint8Array {
    if (this.bytes.every((byte) => byte === 0)) throw new Error("the User library has been locked");
    return this.bytes;
  }
}
