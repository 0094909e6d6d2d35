// The worker's state. The browser stops an idle worker, so the key is in session storage, which is never on disk.

import { MasterKey, UNLOCK_MINUTES } from "../../web/src/vault/masterKey";

export interface Service {
  address: string;
  token: string;
}

interface StoredKey {
  key: number[];
  salt: string;
  until: number;
}

export async function service(): Promise<Service | undefined> {
  return (await chrome.storage.local.get<{ service?: Service }>("service")).service;
}

export async function saveService(service: Service | undefined) {
  await forgetKey();
  await (service ? chrome.storage.local.set({ service }) : chrome.storage.local.remove("service"));
}

export async function saveKey({ bytes, salt }: MasterKey) {
  const held: StoredKey = { key: [...bytes], salt, until: Date.now() + UNLOCK_MINUTES * 60_000 };
  await chrome.alarms.create("lock", { when: held.until });
  await chrome.storage.session.set({ held });
}

export const forgetKey = () => chrome.storage.session.remove("held");

/** The alarm that locks can fire late, so the time is checked here too. */
export async function masterKey(): Promise<MasterKey | undefined> {
  const { held } = await chrome.storage.session.get<{ held?: StoredKey }>("held");
  if (held && Date.now() < held.until) return new MasterKey(Uint8Array.from(held.key), held.salt);
  await forgetKey();
}
