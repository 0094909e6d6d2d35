import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import {
  answerDiscard,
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
  visit,
} from "./browser";
import { LONG, MASTER_PASSWORD, Owner } from "./owner";
import { certify, scriptedModel, writeAcpAgent } from "./peers";

after(closeBrowser);

test("a chat is set up, asks in place, streams, is stopped and goes on", LONG, async (t) => {
  const owner = await Owner.serving(t, "profiles:\n  default:\n    secrets: {ask: [npm]}\n");
  await owner.anima(["vault", "add", "npm"], "a-made-up-token");
  const model = await scriptedModel(t, {
    Publish: { run: { command: "touch published", secrets: [{ id: "npm" }] }, say: "It is <b>out</b>.\x1b[2J" },
    "Tell a story": { say: "Once upon a time\n", hangs: true },
    Thanks: { say: "Gladly." },
  });
  const page = await openConsole(t, owner, "Jobs");
  const say = (message: string) => type(page, "Message", message).then(() => page.keyboard.press("Control+Enter"));
  await follow(page, "New chat");
  await follow(page, "Set one");
  await type(page, "Base URL", model.url);
  await type(page, "Model", "scripted");
  await press(page, "Save the model");
  await see(page, "Saved the model");
  await follow(page, "New chat");
  await say("Publish");
  await see(pane(page).getByRole("article"), "touch published");
  assert.ok(!existsSync(join(owner.workspace, "published")));
  await press(pane(page), "Allow once");
  await see(pane(page), "1 tool call");
  assert.ok(existsSync(join(owner.workspace, "published")));

  await say("/unlock");
  await see(page, "this was not sent");
  await say("Tell a story");
  await see(pane(page), "Once upon a time");
  await press(page, "Stop");
  await see(page.getByRole("list", { name: "Conversation" }), "canceled");
  await say("Thanks");
  await see(pane(page), "Gladly.");
  await page.reload();
  for (const text of ["Gladly.", "Once upon a time", "1 tool call"]) await see(pane(page), text);
  assert.deepEqual(await page.locator(".said, .reply").allInnerTexts(), [
    "Publish",
    "It is <b>out</b>.\\u{1b}[2J",
    "Tell a story",
    "Once upon a time",
    "Thanks",
    "Gladly.",
  ]);
  assert.ok(model.heard.length > 0 && !JSON.stringify(model.heard).includes("/unlock"));
});

test("a chat sends no master password, and shows no other chat's request while its model talks", LONG, async (t) => {
  const owner = await Owner.serving(t, "profiles:\n  default:\n    secrets: {ask: [npm]}\n");
  await owner.anima(["vault", "add", "npm"], "a-made-up-token");
  await owner.anima(["vault", "passwd"], MASTER_PASSWORD);
  const model = await scriptedModel(t, {
    Publish: { run: { command: "touch published", secrets: [{ id: "npm" }] }, say: "It is out." },
    "Tell a story": { say: "Once upon a time\n", hangs: true },
  });
  await owner.anima(["config", "set", "llm"], JSON.stringify({ base_url: model.url, model: "scripted" }));
  const page = await openConsole(t, owner, "Jobs");
  const say = (message: string) => type(page, "Message", message).then(() => page.keyboard.press("Control+Enter"));
  await follow(page, "New chat");
  await say(MASTER_PASSWORD);
  await see(page, "that is the master password");
  await say("Tell a story");
  await see(pane(page), "Once upon a time");
  await say(`${MASTER_PASSWORD}\n`);
  await see(page, "that is the master password");

  await answerDiscard(page, true, () => follow(page, "New chat"));
  await see(pane(page), "It runs in");
  await say("Publish");
  await see(pane(page).getByRole("article"), "touch published");
  await follow(page, /Job 1/);
  await see(pane(page), "Once upon a time");
  assert.equal(await pane(page).getByRole("article").count(), 0);
  assert.ok(!JSON.stringify(model.heard).includes(MASTER_PASSWORD));
});

test("an ACP agent is added and switched on, shows as running, and gets one permission", LONG, async (t) => {
  const owner = await Owner.serving(t, "profiles:\n  coder: {worker: 'acp:demo', permission_mode: ask}\n");
  writeAcpAgent(owner);
  const page = await openConsole(t, owner, "Settings");
  const row = page.locator(".entry");
  const steps = [["ask", "Write the notes", ["write", join(owner.workspace, "notes"), "text"]]];
  const submit = () => owner.tries(["job", "submit", "--profile", "coder", "--prompt", JSON.stringify(steps)]);
  const turn = async (state: string) => {
    await page.getByRole("switch", { name: "Enable demo" }).click();
    await see(row, state);
  };
  await press(page, "Agents");
  await press(page, "New agent");
  await type(page, "Name", "demo");
  await type(page, "Command", "node");
  await press(page, "Add argument");
  await page.keyboard.type("agent.mjs\n");
  await see(row, "The worker of coder");
  await turn("disabled");
  assert.ok(!(await submit()).ok);
  await turn("idle");
  assert.ok((await submit()).ok);
  await see(row.locator(".badge"), "running");

  await visit(page, "Approvals");
  await see(page, "Write the notes");
  assert.deepEqual(await page.getByRole("article").getByRole("button").allInnerTexts(), ["Allow once", "Deny"]);
  await follow(page, "Jobs");
  await follow(page, /Job 1/);
  await press(pane(page), "Allow once");
  await see(pane(page).locator("> header"), "succeeded");
  assert.ok(existsSync(join(owner.workspace, "notes")));
});

test("a message is not sent if it cannot be compared with the master password", async (t) => {
  const owner = await Owner.serving(t);
  await owner.anima(["vault", "passwd"], MASTER_PASSWORD);
  const page = await newPage(t, owner.url);
  await page.route("**/vault.wasm", (route) => route.abort());
  await signIn(page, owner);
  await visit(page, "Jobs");
  await follow(page, "New chat");
  await type(page, "Message", MASTER_PASSWORD);
  await press(page, "Send");
  await see(page, "needs WebAssembly");
  assert.deepEqual(await owner.json(["job", "list"]), []);
});

test("a chat with a model over HTTPS goes on in another tab, where its background process is stopped", async (t) => {
  const owner = await Owner.serving(t);
  const script = {
    Serve: { run: { command: "sleep 300", background: true }, say: "It runs." },
    Thanks: { say: "Gladly." },
  };
  const model = await scriptedModel(t, script, certify(owner, "model.test"));
  const rule = `{host: model.test, connect: "127.0.0.1:${model.port}"}`;
  owner.write("../../.anima/profiles.yaml", `profiles:\n  default:\n    network: {allow: [${rule}]}\n`);
  owner.write("../../.anima/config.yaml", "network: {ca_file: ~/authority.pem}\n");
  await owner.anima(["service", "restart"]);
  await owner.anima(["vault", "add", "model", "--host", "model.test"], "the-models-key");
  const llm = { base_url: "https://model.test/v1", model: "scripted", api_key: 'vault("model")' };
  await owner.anima(["config", "set", "llm"], JSON.stringify(llm));
  const first = await openConsole(t, owner, "Jobs");
  await follow(first, "New chat");
  await type(first, "Message", "Serve");
  await press(first, "Send");
  await see(pane(first), "Still running");
  await confirm(first, "Sign out");

  const page = await openConsole(t, owner, "Jobs");
  await follow(page, /Job 1/);
  const running = pane(page).getByRole("region", { name: "Still running" });
  await see(running, "sleep 300");
  await running.getByRole("button").click();
  await press(page.getByRole("dialog"), "Stop it");
  await running.waitFor({ state: "detached" });
  assert.equal((await owner.json(["audit", "list", "--command", "sleep 300"]))[0].status, "stopped");
  await type(page, "Message", "Thanks");
  await press(page, "Send");
  await see(pane(page), "Gladly.");
  assert.deepEqual(new Set(model.authorizations), new Set(["Bearer the-models-key"]));
});
