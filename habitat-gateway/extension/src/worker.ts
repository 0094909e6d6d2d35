import { messageOf } from "../../web/src/api/client";
import { loadWasm } from "../../web/src/vault/wasm";
import { type Actions, actions } from "./actions";
import { forgetKey } from "./storage";

const loaded = loadWasm(fetch("vault.wasm"));

chrome.alarms.onAlarm.addListener(forgetKey);
// Keep the token from the script that is injected to fill a page, which could otherwise read this storage.
// Firefox has no such setting.
chrome.storage.local.setAccessLevel?.({ accessLevel: "TRUSTED_CONTEXTS" }).catch(console.warn);

chrome.runtime.onMessage.addListener(({ name, given }: { name: keyof Actions; given: unknown[] }, sender, reply) => {
  if (sender.origin !== location.origin) return false;
  const action = actions[name] as (...given: unknown[]) => Promise<unknown>;
  loaded
    .then(() => action(...given))
    .then(
      (value) => reply({ value }),
      (error) => reply({ problem: messageOf(error) }),
    );
  return true;
});
