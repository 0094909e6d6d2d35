import { isMasterPassword } from "./vault/unlocked";

/** Throws if the text is a slash command or the master password, which must not be sent to a model. */
export async function checkPrompt(worker: string, text: string) {
  // After `/unlock`, the next message would be the master password.
  if (worker === "chat" && /^\s*\/[a-z]+(\s|$)/i.test(text)) {
    throw new Error("slash commands are for `anima chat`, so this was not sent; the Vault page unlocks and locks");
  }
  if (await isMasterPassword(text)) {
    throw new Error("that is the master password, and was not sent; the Vault page unlocks and locks");
  }
}
