// The master key while this tab has it. For that long, the tab opens the fields that calls ask for.

import { Fault, hasStatus, messageOf } from "../../api/client";
import type { Opening } from "../../api/types";
import { api, session } from "../../session";
import { Store, sleep } from "../../store";
import { handOver } from "../../vault/handover";
import { MasterKey, SHORTEST_PASSWORD, UNLOCK_MINUTES } from "../../vault/sealing";

interface Unlocked {
  master: MasterKey;
  until: number;
  ending: AbortController;
}

const RETRY_MS = 1000;

export const unlocked = new Store<Unlocked | null>(null);

export function lock() {
  unlocked.value?.master.wipe();
  unlocked.value?.ending.abort();
  unlocked.set(null);
}

session.listen(lock);
// A page that is left may be kept whole, for the Back button.
addEventListener("pagehide", lock);

/** By the clock, since timers stand still while the machine sleeps. */
function lockIfDue() {
  if (unlocked.value && Date.now() >= unlocked.value.until) lock();
}

export function masterKey(): MasterKey {
  lockIfDue();
  if (!unlocked.value) throw new Error("the User library is locked; unlock it first");
  return unlocked.value.master;
}

async function hold(master: MasterKey) {
  const { lease } = await api.post("vault/openings/offer", { salt: master.salt });
  lock();
  const now = { master, until: Date.now() + UNLOCK_MINUTES * 60_000, ending: new AbortController() };
  const timer = setInterval(lockIfDue, 1000);
  now.ending.signal.addEventListener("abort", () => clearInterval(timer));
  unlocked.set(now);
  answerCalls(now, lease);
}

async function answer(opening: Opening) {
  try {
    return { ticket: opening.ticket, sealed: await handOver(masterKey(), opening) };
  } catch (error) {
    return { ticket: opening.ticket, problem: messageOf(error) };
  }
}

async function answerCalls({ master, ending: { signal } }: Unlocked, firstLease: string) {
  let lease: string | undefined = firstLease;
  let answers: object[] = [];
  while (!signal.aborted) {
    try {
      lease ??= (await api.post("vault/openings/offer", { salt: master.salt }, signal)).lease;
      const { items } = await api.post("vault/openings/answer", { lease, answers }, signal);
      answers = await Promise.all(items.map(answer));
    } catch (error) {
      if (signal.aborted) return;
      if (error instanceof Fault && [401, 403, 409].includes(error.status)) return lock();
      if (hasStatus(error, 404)) [lease, answers] = [undefined, []];
      await sleep(RETRY_MS);
    }
  }
}

export async function setPassword(password: string) {
  const { master, lock } = await MasterKey.create(password);
  await api.post("vault/crypto/init", lock);
  await hold(master);
}

async function keyOf(password: string): Promise<MasterKey> {
  const { config } = await api.post("vault/crypto/get");
  if (!config) throw new Error("no master password is set");
  return MasterKey.unlock(password, config);
}

export async function unlock(password: string) {
  await hold(await keyOf(password));
}

/** Each try costs a derivation, so only a single line is tried. A token without the vault's scope cannot tell. */
export async function isMasterPassword(text: string): Promise<boolean> {
  const tries = [...new Set([text, text.trim()])].filter(
    (one) => one.length >= SHORTEST_PASSWORD && !one.includes("\n"),
  );
  if (tries.length === 0) return false;
  const state = await api
    .post("vault/crypto/get")
    .catch((error) => (hasStatus(error, 403) ? null : Promise.reject(error)));
  if (!state?.config) return false;
  for (const password of tries) {
    const master = await MasterKey.unlock(password, state.config).catch(() => null);
    master?.wipe();
    if (master) return true;
  }
  return false;
}

/** Wraps the key of every item and revision anew, in one request. */
export async function changePassword(oldPassword: string, newPassword: string) {
  const old = await keyOf(oldPassword);
  try {
    const { master, lock: fresh } = await MasterKey.create(newPassword);
    const { keys } = await api.post("vault/crypto/get", { include_keys: true });
    const rewrapped = keys.map((key) => ({ ...key, dek_wrapped: master.wrap(old.unwrap(key.dek_wrapped)) }));
    master.wipe();
    await api.post("vault/crypto/change", { ...fresh, old_salt: old.salt, rewrapped });
    lock();
  } finally {
    old.wipe();
  }
}
