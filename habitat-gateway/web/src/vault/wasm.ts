// Calls the Rust code in web/wasm: the importers, item rules and cryptography that the CLI also uses.

import type { Binding, Bound, Delivery, Envelope, Item, MasterLock, Opening, Secrets } from "../api/types";

export type TextFields = [name: string, value: string][];

/** Where an import is to go, and what is there under its titles. */
export interface Destination extends Pick<Item, "library" | "workspaces" | "everywhere"> {
  items: [Item, TextFields][];
  revisions: [Item, TextFields][];
}

export interface Remark {
  place: string;
  title: string | null;
  reason: string;
}

/** The operations of `respond` in web/wasm/src/lib.rs. Times are whole seconds since 1970. */
interface Operations {
  read_export(file: { name: string; folder?: string; destination?: Destination }): {
    source: string;
    entries: { place: string; item: Item; fields: TextFields }[];
    skipped: Remark[];
    adjusted: Remark[];
    repeats: number;
  };
  canonical_hosts(given: [hosts: string[], Delivery]): string[];
  recognize(given: [username: string | null, TextFields]): Item | null;
  flatten_secrets(secrets: Secrets): TextFields;
  one_time_code(given: [seed: string, now: number]): { code: string; period: number };
  field_value(given: [TextFields, name: string, now: number]): string;
  create_key(nothing: null): MasterLock;
  unlock_key(lock: MasterLock): null;
  seal(items: [Binding, TextFields][]): Envelope[];
  open(item: Bound): TextFields;
  rewrap(wrappedKeys: string[]): string[];
  hand_over(given: [Opening, now: number]): string;
}

export type Input<Name extends keyof Operations> = Parameters<Operations[Name]>[0];
export type Output<Name extends keyof Operations> = ReturnType<Operations[Name]>;

/** The Rust code ran and refused its input. Any other error means that it could not run. */
export class Refusal extends Error {}

let module: WebAssembly.Module | undefined;
let loadFailure = "it is not loaded";
let loading: Promise<unknown> = Promise.resolve();

/** A failure is reported only by `call`, so that the other pages also work in a browser without WebAssembly. */
export function loadWasm(response: Response | Promise<Response>) {
  const compile = async () => {
    module = await WebAssembly.compile(await (await response).arrayBuffer());
  };
  loading = compile().catch((error) => {
    loadFailure = String(error);
  });
  return loading;
}

/** Resolves when `loadWasm` has finished, also if it failed. */
export const afterLoad = () => loading.then(() => true);

export const utf8 = (text: string) => new TextEncoder().encode(text);
export const unixTime = () => Math.floor(Date.now() / 1000);

/** `bytes` is the file, password or key that the operation needs. */
export function call<Name extends keyof Operations>(name: Name, input: Input<Name>, bytes?: Uint8Array): Output<Name> {
  const result = callForBytes(name, input, bytes);
  result.bytes.fill(0);
  return result.value;
}

/**
 * Also returns `bytes` as the operation has left them, which is how a derived key comes back.
 * Each call has a new instance, whose memory is wiped afterwards, so no secret stays in the module.
 */
export function callForBytes<Name extends keyof Operations>(
  name: Name,
  input: Input<Name>,
  bytes: Uint8Array = new Uint8Array(),
): { value: Output<Name>; bytes: Uint8Array } {
  if (!module) throw new Error(`the vault needs WebAssembly (${loadFailure}); allow it, and reload`);
  const inputs = [utf8(name), utf8(JSON.stringify(input)), bytes];
  const outputs: Uint8Array[] = [];
  // WebAssembly passes addresses as signed integers.
  const view = (at: number, length: number) => new Uint8Array(memory.buffer, at >>> 0, length);
  const host = {
    read_input: (at: number, length: number) => view(at, length).set(inputs.shift() ?? []),
    write_output: (at: number, length: number) => void outputs.push(view(at, length).slice()),
    fill_random: (at: number, length: number) => void crypto.getRandomValues(view(at, length)),
  };
  const { memory, habitat_run } = new WebAssembly.Instance(module, { host }).exports as {
    memory: WebAssembly.Memory;
    habitat_run(...lengths: number[]): void;
  };
  try {
    habitat_run(...inputs.map(({ length }) => length));
  } finally {
    new Uint8Array(memory.buffer).fill(0);
  }
  const [response, returned] = outputs as [Uint8Array, Uint8Array];
  const { value, error } = JSON.parse(new TextDecoder().decode(response));
  if (error === undefined) return { value, bytes: returned };
  returned.fill(0);
  throw new Refusal(error);
}
