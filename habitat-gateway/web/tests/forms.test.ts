// No form loses what was typed without asking, and each refusal speaks of the page.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { answerDiscard, closeBrowser, follow, openConsole, pane, press, see, type, unlock, visit } from "./browser";
import { MASTER_PASSWORD, Owner, waitFor } from "./owner";

after(closeBrowser);

test("a half-filled item survives locking, switching library and a digit, and leaving asks", async (t) => {
  const owner = await Owner.serving(t);
  await owner.anima(["vault", "passwd"], MASTER_PASSWORD);
  const page = await openConsole(t, owner, "Vault");
  await follow(page, "New item");
  await type(page, "Title", "forge");
  await type(page, "Password or token", "typed-once");
  await press(pane(page), "User library");
  await see(page, "locked in this tab");
  await unlock(page);
  await press(page, "Show password");
  await page.keyboard.press("3");
  await press(page, "Lock");
  await answerDiscard(page, false, () => page.keyboard.press("2"));
  await answerDiscard(page, false, () => visit(page, "Jobs"));
  await answerDiscard(page, false, () => press(page, "Cancel"));
  await unlock(page);
  await press(page, "Save");

  await press(page, "Edit");
  await type(page, "Notes", "typed later");
  await press(page, "Lock");
  await page.getByLabel("Notes").waitFor({ state: "hidden" });
  await unlock(page);
  await press(page, "Save");
  await see(page, "The item is saved");
  await owner.anima(["vault", "unlock"], MASTER_PASSWORD);
  const values = [await owner.anima(["vault", "get", "forge"]), await owner.anima(["vault", "get", "forge", "notes"])];
  assert.deepEqual(values, ["typed-once", "typed later"]);

  await press(page, "Lock");
  await waitFor("the lock", async () => !(await owner.json(["vault", "status"])).unlocked);
  await waitFor("the key-holder to end", async () => !(await owner.tries(["vault", "get", "forge"])).ok);
});

test("typing over a value of several lines keeps every character", async (t) => {
  const owner = await Owner.serving(t);
  await owner.anima(["vault", "add", "pem"], "first\nsecond");
  const page = await openConsole(t, owner, "Vault");
  await follow(page, /pem/);
  await press(page, "Edit");
  await page.getByLabel("Password or token").selectText();
  await page.keyboard.type("replaced 123");
  await press(page, "Save");
  await see(page, "The item is saved");
  assert.equal(await owner.anima(["vault", "get", "pem"]), "replaced 123");
});

test("Cancel cancels a change of the master password that has begun", async (t) => {
  const owner = await Owner.serving(t);
  await owner.anima(["vault", "passwd"], MASTER_PASSWORD);
  const relay = await owner.relay(t);
  const page = await openConsole(t, owner, "Vault", relay.url);
  await press(page, "Unlock");
  await press(page, "Change the password");
  await type(page, "Master password", MASTER_PASSWORD);
  for (const label of ["New master password", "The same again"]) await type(page, label, "the second password");
  // Both clicks in one go, so that the change cannot end between them.
  await page.getByRole("dialog").evaluate((dialog) => {
    for (const text of ["Change it", "Cancel"]) {
      [...dialog.querySelectorAll("button")].find((button) => button.textContent === text)?.click();
    }
  });
  await waitFor("the change to go on", () => relay.sent().includes("include_keys"));
  await unlock(page);
  assert.ok(!relay.sent().includes("vault/crypto/change"));
});

test("a key with a passphrase is refused, and an error names the page's control", async (t) => {
  const owner = await Owner.serving(t);
  const key = (passphrase: string) => {
    const file = join(owner.top, `key${passphrase}`);
    execFileSync("ssh-keygen", ["-q", "-t", "ed25519", "-N", passphrase, "-f", file]);
    return readFileSync(file, "utf8");
  };
  await owner.anima(["vault", "add", "deploy"], "two\nlines");
  const page = await openConsole(t, owner, "Vault");
  await follow(page, /deploy/);
  await press(page, "Edit");
  await type(page, "Hosts", "forge.example.test");
  await press(page, "Save");
  await see(page, "choose “Injected” under “In a call”");
  await page.getByLabel("In a call").selectOption("ssh_agent");
  await type(page, "Password or token", key("passphrase"));
  await press(page, "Save");
  await see(page, "The key has a passphrase");
  await type(page, "Password or token", key(""));
  await press(page, "Save");
  await see(page, "The item is saved");
});
