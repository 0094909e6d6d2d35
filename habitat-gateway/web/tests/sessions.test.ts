// Work that must outlast a tab's token, a lost reply and a restart.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import type { Page } from "playwright-core";
import { closeBrowser, confirm, follow, newPage, openConsole, pane, press, see, type, visit } from "./browser";
import { Owner, waitFor } from "./owner";

after(closeBrowser);

const UNTIL_GO = "until test -e go; do sleep 0.1; done";

async function submit(page: Page, command: string) {
  await follow(page, "New job");
  await type(page, "Command", command);
  await press(page, "Submit");
  await see(pane(page).getByRole("region", { name: "Command" }), command);
}

const statusOf = (page: Page, text: string) => see(pane(page).locator("> header"), text);

test("a job outlasts signing out and a restart, and is retried from another tab", async (t) => {
  const owner = await Owner.serving(t);
  const first = await openConsole(t, owner, "Jobs");
  await submit(first, `${UNTIL_GO}; test -e again`);
  await statusOf(first, "running");
  await confirm(first, "Sign out");
  await waitFor("the token to be revoked", async () => (await owner.json(["token", "list"]))[0].revoked_at);
  const page = await openConsole(t, owner, "Jobs");
  await follow(page, /Job 1/);
  await statusOf(page, "running");
  owner.write("go", "");
  await statusOf(page, "failed");

  await owner.anima(["service", "restart"]);
  owner.write("again", "");
  await confirm(page, "Retry");
  await statusOf(page, "succeeded");
});

test("when a token expires, its queued job outlasts a restart too, and what was typed waits for a new sign-in", async (t) => {
  const owner = await Owner.serving(t);
  // They take all of the owner's slots, so that the page's job stays queued.
  for (let slot = 0; slot < 4; slot++) await owner.anima(["job", "submit", "--", "sleep", "300"]);
  const page = await newPage(t, owner.url);
  await page.goto(`${owner.url}/web/#/jobs`);
  await page.getByText("Use a token instead").click();
  await type(page, "Token", await owner.token("short", "--subject-id", "1", "--expires", "30s"));
  await press(page, "Sign in");
  await submit(page, "echo queued");
  await statusOf(page, "queued");
  await follow(page, "New job");
  await type(page, "Command", "echo half-typed");
  await see(page.getByRole("dialog"), "has expired");

  await owner.anima(["service", "restart"]);
  await waitFor("the job", async () => (await owner.json(["job", "list", "--status", "succeeded"])).length === 1);
  await type(page, "Link or token", await owner.anima(["console", "--no-open"]));
  await press(page, "Sign in");
  await page.getByText("Live", { exact: true }).waitFor();
  await press(page, "Submit");
  await see(pane(page).getByRole("region", { name: "Output" }), "half-typed");
});

test("a second link revokes the tab's first token, and leaves it on its page", async (t) => {
  const owner = await Owner.serving(t);
  const page = await openConsole(t, owner, "Jobs");
  const link = await owner.anima(["console", "--no-open"]);
  await page.evaluate((link) => location.assign(link), link);
  const revoked = async () =>
    (await owner.json(["token", "list"])).map(({ revoked_at }: { revoked_at: unknown }) => !!revoked_at);
  await waitFor("the first token to be revoked", async () => (await revoked())[0]);
  assert.deepEqual(await revoked(), [true, false]);
  await see(page, "No jobs yet");
});

test("a job and an item whose replies are lost are made once", async (t) => {
  const owner = await Owner.serving(t);
  const relay = await owner.relay(t);
  const page = await openConsole(t, owner, "Jobs", relay.url);
  const twice = async (route: string, button: string) => {
    relay.loseReplies(route);
    await press(page, button);
    await see(pane(page), "does not answer");
    relay.loseReplies();
    await press(page, button);
  };
  await follow(page, "New job");
  await type(page, "Command", "echo once");
  await twice("jobs/submit", "Submit");
  await statusOf(page, "succeeded");
  assert.equal((await owner.json(["job", "list"])).length, 1);

  await visit(page, "Vault");
  await follow(page, "New item");
  await type(page, "Title", "forge");
  await press(page, "Generate");
  await twice("vault/create", "Save");
  await see(page, "The item is added");
  assert.equal((await owner.json(["vault", "list"])).length, 1);
});
