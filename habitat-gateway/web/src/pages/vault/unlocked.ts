// Holds the master key while this tab is unlocked, and meanwhile decrypts the fields that calls need.

import { Fault, hasStatus, messageOf } from "../../api/client";
import type { Opening, OpeningAnswer } from "../../api/types";
import { api, session } from "../../session";
import { Store, sleep } from "../../store";
import { MasterKey, SHORTEST_PASSWORD, UNLOCK_MINUTES } from "../../vault/masterKey";
import { Refusal } from "../../vault/wasm";

interface Unlocked {
  master: MasterKey;
  until: number;
  controller: AbortController;
}

const RETRY_MS = 1000;
const CLICKS_MS = 50;

export const unlocked = new Store<Unlocked | null>(null);

export function lock() {
  unlocked.value?.master.wipe();
  unlocked.value?.controller.abort();
  unlocked.set(null);
}

/** Also ends an unlock at the command line, and in other tabs. */
export async function lockEverywhere() {
  lock();
  await api.post("vault/lock");
}

session.listen(lock);
// The browser may keep a page in memory after it is left, for the Back button.
addEventListener("pagehide", lock);

/** Compares with the clock, since timers stop while the machine sleeps. */
function lockIfDue() {
  if (unlocked.value && Date.now() >= unlocked.value.until) lock();
}

export function masterKey(): MasterKey {
  lockIfDue();
  if (!unlocked.value) throw new Error("the User library is locked; unlock it first");
  return unlocked.value.master;
}

async function keepUnlocked(master: MasterKey) {
  const { lease } = await api.post("vault/openings/offer", { salt: master.salt });
  lock();
  const now = { master, until: Date.now() + UNLOCK_MINUTES * 60_000, controller: new AbortController() };
  const timer = setInterval(lockIfDue, 1000);
  now.controller.signal.addEventListener("abort", () => clearInterval(timer));
  unlocked.set(now);
  answerCalls(now, lease);
}

function answer(opening: Opening): OpeningAnswer {
  try {
    return { ticket: opening.ticket, sealed: masterKey().handOver(opening) };
  } catch (error) {
    return { ticket: opening.ticket, problem: messageOf(error) };
  }
}

async function answerCalls({ master, controller: { signal } }: Unlocked, firstLease: string) {
  let lease: string | undefined = firstLease;
  let answers: OpeningAnswer[] = [];
  while (!signal.aborted) {
    try {
      lease ??= (await api.post("vault/openings/offer", { salt: master.salt }, { signal })).lease;
      const { items } = await api.post("vault/openings/answer", { lease, answers }, { signal });
      answers = items.map(answer);
    } catch (error) {
      if (signal.aborted) return;
      if (error instanceof Fault && [401, 403, 409].includes(error.status)) return lock();
      if (hasStatus(error, 404)) [lease, answers] = [undefined, []];
      await sleep(RETRY_MS);
    }
  }
}

/** Deriving a key blocks the page. A click on Cancel meanwhile is handled only now, and must still count. */
async function wipeIfCanceled(master: MasterKey, canceled: AbortSignal) {
  await sleep(CLICKS_MS);
  if (canceled.aborted) master.wipe();
  canceled.throwIfAborted();
}

export async function setPassword(password: string, canceled: AbortSignal) {
  const { master, lock } = await MasterKey.create(password);
  await wipeIfCanceled(master, canceled);
  await api.post("vault/crypto/init", lock);
  await keepUnlocked(master);
}

async function keyOf(password: string): Promise<MasterKey> {
  const { config } = await api.post("vault/crypto/get");
  if (!config) throw new Error("no master password is set");
  return MasterKey.unlock(password, config);
}

export async function unlock(password: string, canceled: AbortSignal) {
  const master = await keyOf(password);
  await wipeIfCanceled(master, canceled);
  await keepUnlocked(master);
}

/** Each check costs a key derivation, so only one-line texts are checked. It is false without the `vault` scope. */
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
    // If the check cannot run, that must not count as a different password.
    const master = await MasterKey.unlock(password, state.config).catch((error) =>
      error instanceof Refusal ? null : Promise.reject(error),
    );
    master?.wipe();
    if (master) return true;
  }
  return false;
}

/** Wraps the key of every item and revision under the new master key, in one request. */
export async function changePassword(oldPassword: string, newPassword: string, canceled: AbortSignal) {
  const old = await keyOf(oldPassword);
  try {
    const { master, lock: fresh } = await MasterKey.create(newPassword);
    const { keys } = await api.post("vault/crypto/get", { include_keys: true });
    const wrapped = old.rewrap(
      keys.map((key) => key.dek_wrapped),
      master,
    );
    const rewrapped = keys.map((key, index) => ({ ...key, dek_wrapped: wrapped[index] as string }));
    master.wipe();
    await wipeIfCanceled(old, canceled);
    await api.post("vault/crypto/change", { ...fresh, old_salt: old.salt, rewrapped });
    lock();
  } finally {
    old.wipe();
  }
}
