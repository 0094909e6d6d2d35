import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import {
  closeBrowser,
  confirm,
  downloadedLines,
  follow,
  newPage,
  openConsole,
  pane,
  press,
  see,
  type,
  visit,
} from "./browser";
import { Caller, LONG, Owner, waitFor } from "./owner";

after(closeBrowser);

const ASKS_FOR_NPM = "profiles:\n  default:\n    secrets: {ask: [npm]}\n";
const WITH_NPM = { secrets: [{ id: "npm" }] };

test("a link signs in one tab, leaves the address, and signing out revokes its token", async (t) => {
  const owner = await Owner.serving(t);
  const [page, other] = [await newPage(t, owner.url), await newPage(t, owner.url)];
  const link = await owner.anima(["console", "--no-open"]);
  const headers = (await page.goto(link))?.headers();
  assert.match(headers?.["content-security-policy"] ?? "", /default-src 'none'.*frame-ancestors 'none'/);
  assert.match(headers?.["content-security-policy"] ?? "", /script-src 'self' 'wasm-unsafe-eval';/);
  await see(page.getByRole("row", { name: /vault-keeper/ }), "seccomp");
  assert.equal(page.url(), `${owner.url}/web/`);
  await page.goto(`${owner.url}/vault`);
  await see(page, "The vault is empty");

  await other.goto(link);
  await see(other, "has been used or has expired");
  await other.getByText("Use a token instead").click();
  await type(other, "Token", "fa_at_000000000000_unknown");
  await press(other, "Sign in");
  await see(other, "This token is unknown");
  await type(other, "Token", await owner.token("mine", "--subject-id", "1"));
  await press(other, "Sign in");
  await see(other, "Nothing is running");

  await confirm(page, "Sign out");
  await see(page, "Sign in to Habitat");
  await waitFor("the token to be revoked", async () => (await owner.json(["token", "list"]))[0].revoked_at);
});

test("a waiting call runs once it is allowed, and not if it is denied", async (t) => {
  const owner = await Owner.serving(t, ASKS_FOR_NPM);
  await owner.anima(["vault", "add", "npm"], "a-made-up-token");
  const [agent, page] = [await owner.caller("ci"), await openConsole(t, owner, "Approvals")];
  await see(page, "Nothing waits for you");

  const allowed = agent.shell("touch allowed; echo $NPM", WITH_NPM);
  await see(page, "touch allowed; echo $NPM");
  await waitFor("the title to count it", async () => (await page.title()).startsWith("(1) "));
  assert.ok(!existsSync(join(owner.workspace, "allowed")));
  await press(page, "Allow once");
  assert.equal((await allowed).text, "***\n");
  assert.ok(existsSync(join(owner.workspace, "allowed")));

  const denied = agent.shell("touch denied", WITH_NPM);
  await press(page.getByRole("article").filter({ hasText: "touch denied" }), "Deny");
  assert.ok((await denied).is_error && !existsSync(join(owner.workspace, "denied")));

  const timed = agent.shell("echo timed", WITH_NPM);
  await press(page.getByRole("article").filter({ hasText: "echo timed" }), "Allow for 15 minutes");
  assert.deepEqual([(await timed).text, (await agent.shell("echo again", WITH_NPM)).text], ["timed\n", "again\n"]);
  await press(page, "Take back");
  await waitFor("the answer to go", async () => (await owner.json(["approvals", "list", "--allowed"])).length === 0);
});

test("a held-back change shows as a diff, and a requested secret is typed in", LONG, async (t) => {
  const owner = await Owner.serving(t);
  const [agent, page] = [await owner.caller("ci"), await openConsole(t, owner, "Approvals")];
  await agent.shell("echo 'use nix' > .envrc");
  assert.equal(await page.locator(".added").last().innerText(), "+use nix\n");
  assert.ok(!existsSync(join(owner.workspace, ".envrc")));
  await press(page, "Accept the change");
  await see(page, "Nothing waits for you");
  assert.equal(readFileSync(join(owner.workspace, ".envrc"), "utf8"), "use nix\n");

  const asked = agent.call("secret_request", { title: "npm", reason: "to publish", hosts: ["packages.example.test"] });
  await type(page, "Value", "typed-by-the-owner");
  await press(page, "Save to the Agent library");
  await see(page, "Name the hosts");
  await press(page, "Use the proposal");
  await press(page, "Save to the Agent library");
  assert.ok(!(await asked).is_error);
  assert.equal(await owner.anima(["vault", "get", "npm"]), "typed-by-the-owner");
  assert.deepEqual((await owner.json(["vault", "show", "npm"])).hosts, ["packages.example.test"]);
});

test("activity is live, and can be filtered, read, exported and verified by keyboard and mouse", LONG, async (t) => {
  const owner = await Owner.serving(t);
  await owner.anima(["vault", "add", "npm"], "a-made-up-token");
  const [agent, page] = [await owner.caller("ci"), await openConsole(t, owner)];
  await agent.shell("curl -sS https://other.example.test");
  await see(page.getByRole("link", { name: /Denied, last hour/ }), /^1$/);
  await page.keyboard.press("3");
  await see(page.getByRole("list", { name: "Records" }), "1 denial");
  await agent.shell("echo $((6 * 7)) $NPM", WITH_NPM);
  await see(page, "echo $((6 * 7))");
  await page.keyboard.press("j");
  await page.keyboard.press("Enter");
  await see(pane(page), "42 ***");
  await pane(page).getByRole("link", { name: "npm", exact: true }).waitFor();
  await page.keyboard.press("ArrowDown");
  await page.keyboard.press("Enter");
  await see(pane(page).getByRole("region", { name: "Connections" }), "other.example.test");
  await page.keyboard.press("Escape");
  await pane(page).waitFor({ state: "detached" });

  await press(page, "Denied");
  await waitFor("one row", async () => (await page.locator(".rows li").count()) === 1);
  await press(page, "Export");
  await press(page, "Save as JSON Lines");
  const exported = await owner.anima(["audit", "export", "--denied"]);
  assert.deepEqual(JSON.parse(await downloadedLines()), JSON.parse(exported));
  await press(page, "Verify");
  await see(page, /All \d+ entries are sound/);
});

test("a job is followed live, paused, canceled and retried", async (t) => {
  const owner = await Owner.serving(t, "profiles:\n  other: {env: {WHICH: another}}\n");
  const page = await openConsole(t, owner, "Jobs");
  const status = (text: string) => see(pane(page).locator("> header"), text);
  const output = pane(page).getByRole("region", { name: "Output" });
  await follow(page, "New job");
  await page.getByLabel("Profile").selectOption("other");
  await type(
    page,
    "Command",
    "echo $WHICH; until rm go 2> /dev/null; do sleep 0.1; done; echo second; test -e last || sleep 300",
  );
  await press(page, "Submit");
  await see(output, "another");
  assert.ok(!(await output.innerText()).includes("second"));
  owner.write("go", "");
  await see(output, "second");
  await status("running");
  await press(page, "Pause");
  await status("paused");
  await press(page, "Resume");
  await confirm(page, "Cancel job");
  await status("canceled");
  for (const name of ["last", "go"]) owner.write(name, "");
  await confirm(page, "Retry");
  await status("succeeded");
  await see(page.getByRole("list", { name: "Jobs" }), "succeeded");
});

test("the page says when the service is gone, comes back with it, and reconciles what was cut off", LONG, async (t) => {
  const owner = await Owner.serving(t);
  const page = await openConsole(t, owner, "Jobs");
  await owner.anima(["job", "submit", "--", "sleep", "300"]);
  await follow(page, /sleep 300/);
  process.kill((await owner.json(["service", "status"])).pid, "SIGKILL");
  await see(page, "may be out of date");
  await owner.start();
  await see(page, "It was cut off");
  await confirm(page, "Reconcile");
  await see(pane(page), "found to have failed");
});

test("a token is made and revoked, and revoking the tab's own signs it out", async (t) => {
  const owner = await Owner.serving(t);
  const page = await openConsole(t, owner, "Settings");
  await press(page, "New token");
  await type(page, "Name", "ci");
  await press(page, "Make the token");
  const token = await page.getByText(/^fa_at_/).innerText();
  const agent = new Caller(owner.url, () => token);
  await press(page, "Done");
  assert.equal((await agent.shell("echo works")).text, "works\n");
  await page.reload();
  await see(page, "Token 2 · used just now");
  await confirm(page, "Revoke ci", "Revoke");
  await assert.rejects(agent.shell("true"), { status: 401 });
  await confirm(page, "Revoke console", "Revoke");
  await see(page, "has expired or was revoked");
});

test("markup and escapes in a command, an output or a title show as text", async (t) => {
  const markup = "<img src=x onerror=alert(1)><b>";
  const owner = await Owner.serving(t, `profiles:\n  default:\n    secrets: {ask: ["tag:ask"]}\n`);
  await owner.anima(["vault", "add", `${markup}\u202e`, "--tag", "ask", "--env", "VALUE"], "a-made-up-token");
  const [agent, page] = [await owner.caller(markup), await openConsole(t, owner, "Approvals")];
  const check = async (where: string, text: string) => {
    await see(page.locator(where), text);
    assert.equal(await page.locator("main :is(img, b)").count(), 0);
    assert.doesNotMatch((await page.locator("body").textContent()) ?? "", /(?!\n)[\p{Cc}\p{Cf}]/u);
  };
  const call = agent.shell(`echo '${markup}\x1b[2J\u202e\u0430'`, { secrets: [{ id: 1 }] });
  await check(".quoted", `${markup}\\u{1b}[2J\\u{202e}\\u{430}`);
  await press(page, "Allow once");
  await call;
  await visit(page, "Activity");
  await follow(page, /echo/);
  await check("[aria-label=Output]", `${markup}\\u{1b}[2J\\u{202e}\u0430`);
  await visit(page, "Vault");
  await check(".rows", `${markup}\\u{202e}`);
  await visit(page, "Settings");
  await check(".divided", markup);
});
