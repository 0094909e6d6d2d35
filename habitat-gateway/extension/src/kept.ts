// What the worker keeps. The browser stops it when it is idle, so the key is in session storage, which is in memory only.

import { base64 } from "@scure/base";
import { MasterKey, UNLOCK_MINUTES } from "../../web/src/vault/sealing";

export interface Service {
  address: string;
  token: string;
}

interface Held {
  key: string;
  salt: string;
  until: number;
}

export async function service(): Promise<Service | undefined> {
  return (await chrome.storage.local.get<{ service?: Service }>("service")).service;
}

export async function keepService(service: Service | undefined) {
  await forgetKey();
  await (service ? chrome.storage.local.set({ service }) : chrome.storage.local.remove("service"));
}

export async function keepKey({ bytes, salt }: MasterKey) {
  const held: Held = { key: base64.encode(bytes), salt, until: Date.now() + UNLOCK_MINUTES * 60_000 };
  await chrome.alarms.create("lock", { when: held.until });
  await chrome.storage.session.set({ held });
}

export const forgetKey = () => chrome.storage.session.remove("held");

/** An alarm can be late, so the clock is asked too. */
export async function masterKey(): Promise<MasterKey | undefined> {
  const { held } = await chrome.storage.session.get<{ held?: Held }>("held");
  if (held && Date.now() < held.until) return new MasterKey(base64.decode(held.key), held.salt);
  await forgetKey();
}
