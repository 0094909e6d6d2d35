import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { after, test } from "node:test";
import type { Page } from "playwright-core";
import {
  clipboard,
  closeBrowser,
  confirm,
  follow,
  newPage,
  openConsole,
  pane,
  press,
  see,
  signIn,
  type,
  unlock,
  visit,
} from "./browser";
import { assertNotSent, LONG, MASTER_PASSWORD, Owner, waitFor } from "./owner";

after(closeBrowser);

const SEED = "JBSWY3DPEHPK3PXP";

/** Prints the hash of the value that a jailed command gets, since the value itself would be masked. */
const hashInJail = (owner: Owner, item: string) =>
  owner.tries(["run", "--secret", `VALUE=${item}`, "--", "sh", "-c", 'printf %s "$VALUE" | sha256sum']);
const hashOf = (value: string) => `${createHash("sha256").update(value).digest("hex")}  -\n`;
const isUnlocked = async (owner: Owner) => (await owner.json(["vault", "status"])).unlocked;

async function save(page: Page) {
  await press(page, "Save");
  await pane(page).getByRole("button", { name: "Edit" }).waitFor();
}

test("an item added under a new master password serves a jailed command, and neither secret is sent", async (t) => {
  const owner = await Owner.serving(t);
  const relay = await owner.relay(t);
  const page = await openConsole(t, owner, "Vault", relay.url);
  await press(page, "Set a master password");
  await type(page, "New master password", MASTER_PASSWORD);
  await type(page, "The same again", "another password");
  await press(page, "Set it");
  await see(page, "passwords differ");
  await type(page, "The same again", MASTER_PASSWORD);
  await press(page, "Set it");
  await see(page, "Locks in 15 min");

  await follow(page, "New item");
  await press(page, "User library");
  await type(page, "Title", "forge");
  await press(page, "Generate");
  const password = await page.getByLabel("Password or token").inputValue();
  assert.equal(password.length, 24);
  await save(page);
  assert.equal((await hashInJail(owner, "forge")).stdout, hashOf(password));

  await press(page, "Edit");
  await type(page, "Hosts", "Forge.example.test.:443, https://api.example.test/, a.example.test:8443");
  await save(page);
  const brokered = await hashInJail(owner, "forge");
  assert.ok(brokered.ok && brokered.stdout !== hashOf(password), brokered.stderr);

  await press(page, "Lock");
  await waitFor("the lock", async () => !(await isUnlocked(owner)));
  assert.match((await hashInJail(owner, "forge")).stderr, /locked/);
  await press(page, "Unlock");
  await press(page, "Change the password");
  await type(page, "Master password", MASTER_PASSWORD);
  for (const label of ["New master password", "The same again"]) await type(page, label, "the second password");
  await press(page, "Change it");
  await see(page, "password is changed");
  await owner.anima(["vault", "unlock"], "the second password");
  assert.equal(await owner.anima(["vault", "get", "forge"]), password);
  await owner.anima(["vault", "lock"]);

  assert.match(relay.sent(), /"verifier":.*"title":"forge"/s);
  for (const secret of [MASTER_PASSWORD, "the second password", password]) assertNotSent(relay.sent(), secret);
  const stored = await page.evaluate(() => [Object.keys(localStorage), Object.keys(sessionStorage)]);
  assert.deepEqual(stored, [[], ["habitat.session"]]);
});

test("the CLI's item opens in the page, which locks after 15 minutes and on `anima vault lock`", LONG, async (t) => {
  const owner = await Owner.serving(t);
  await owner.anima(["vault", "unlock"], MASTER_PASSWORD);
  await owner.anima(["vault", "add", "mail", "--library", "user"], "sealed by the CLI");
  await owner.anima(["vault", "edit", "mail", "--field", "totp"], SEED);
  await owner.anima(["vault", "lock"]);
  const page = await newPage(t, owner.url);
  await page.clock.install();
  await signIn(page, owner);
  await visit(page, "Vault");
  await follow(page, /mail/);
  await press(page, "Unlock");
  await type(page, "Master password", "not the password");
  await page.keyboard.press("Enter");
  await see(page, "password is wrong");
  await press(page, "Cancel");
  await unlock(page);
  await press(page, "Show password");
  await see(page, "sealed by the CLI");

  const start = Math.floor(Date.now() / 30_000) * 30;
  await page.clock.setFixedTime((start + 18) * 1000);
  const code = execFileSync("oathtool", ["--totp", "-b", SEED, "--now", `@${start}`], { encoding: "utf8" }).trim();
  await press(page, "Show one-time code");
  await see(pane(page), code);
  await see(pane(page), "12 s");
  await press(page, "Copy one-time code");
  await waitFor("the code to be copied", async () => (await clipboard(page)) === code);

  await owner.anima(["service", "stop"]);
  await owner.start();
  await waitFor("the page to offer again", () => isUnlocked(owner));
  await page.clock.setFixedTime(Date.now() + 13 * 60_000);
  assert.equal((await hashInJail(owner, "mail")).stdout, hashOf("sealed by the CLI"));
  await page.clock.setFixedTime(Date.now() + 15 * 60_000);
  await see(page, "locked in this tab");
  assert.equal(await page.getByText("sealed by the CLI").count(), 0);
  await waitFor("the lock", async () => !(await isUnlocked(owner)));

  await unlock(page);
  await owner.anima(["vault", "lock"]);
  await see(page, "locked in this tab");
});

test("an edit is undone by restoring a revision, and an item tells where it was used", async (t) => {
  const owner = await Owner.serving(t);
  await owner.anima(["vault", "add", "npm"], "the first value");
  await owner.anima(["vault", "edit", "npm", "--field", "notes"], "two\r\nlines");
  const page = await openConsole(t, owner, "Vault");
  await follow(page, /npm/);
  await press(page, "Edit");
  await type(page, "Password or token", "the second value");
  await save(page);
  assert.equal((await hashInJail(owner, "npm")).stdout, hashOf("the second value"));
  assert.equal((await hashInJail(owner, "npm#notes")).stdout, hashOf("two\r\nlines"));
  await see(page.getByRole("region", { name: "Where it was used" }), "sha256sum");
  await confirm(page, "Restore version 2", "Restore");
  assert.equal(await owner.anima(["vault", "get", "npm"]), "the first value");
  await confirm(page, "Delete");
  await see(page, "The vault is empty");
});

test("a new Agent item belongs where the owner says", async (t) => {
  const owner = await Owner.serving(t);
  const page = await openConsole(t, owner, "Vault");
  const placement = async () => {
    const { workspaces, everywhere } = await owner.json(["vault", "show", "forge"]);
    return { workspaces, everywhere };
  };
  await follow(page, "New item");
  await press(page, "Agent library");
  await type(page, "Title", "forge");
  await press(page, "Generate");
  const own = await page.getByLabel("Workspaces", { exact: true }).inputValue();
  await save(page);
  assert.deepEqual(await placement(), { workspaces: [own], everywhere: false });

  await press(page, "Edit");
  await type(page, "Workspaces", "relative/path");
  await press(page, "Save");
  await see(page, "whole path, from /");
  await page.getByLabel("Agents may use it unasked in").selectOption("all");
  await save(page);
  await see(page, "Every workspace");
  assert.deepEqual(await placement(), { workspaces: [], everywhere: true });
});
