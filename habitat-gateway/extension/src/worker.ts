import { messageOf } from "../../web/src/api/client";
import { type Actions, actions } from "./actions";
import { forgetKey } from "./kept";

chrome.alarms.onAlarm.addListener(forgetKey);
// The script that fills a page is the extension's too, and has no need of the token.
chrome.storage.local.setAccessLevel({ accessLevel: "TRUSTED_CONTEXTS" }).catch(console.warn);

chrome.runtime.onMessage.addListener(({ name, given }: { name: keyof Actions; given: unknown[] }, sender, reply) => {
  if (sender.origin !== location.origin) return false;
  const action = actions[name] as (...given: unknown[]) => Promise<unknown>;
  action(...given).then(
    (value) => reply({ value }),
    (error) => reply({ problem: messageOf(error) }),
  );
  return true;
});
