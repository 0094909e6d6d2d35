// Reading the audit: figures, search, approvals and logs.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { closeBrowser, follow, openConsole, pane, press, see, type, visit } from "./browser";
import { Owner, waitFor } from "./owner";

after(closeBrowser);

test("the Denied figure counts the list behind it, and an approval reads as it was asked", async (t) => {
  const owner = await Owner.serving(t, "profiles:\n  default:\n    secrets: {ask: [npm]}\n");
  await owner.anima(["vault", "add", "npm"], "a-made-up-token");
  const [agent, page] = [await owner.caller("ci"), await openConsole(t, owner, "Approvals")];
  const denied = agent.shell("npm publish", { secrets: [{ id: "npm" }] });
  await press(page, "Deny");
  await denied;
  await visit(page, "Overview");
  await see(page.getByRole("link", { name: /Denied, last hour/ }), /^1$/);
  await follow(page, /Denied, last hour/);
  await see(page.getByRole("list", { name: "Records" }), "npm publish");
  assert.equal(await page.locator(".rows li").count(), 1);

  await visit(page, "Activity");
  await follow(page, /Approval 1 denied/);
  await see(pane(page), "The token “ci” asks to use “npm”");
  await see(pane(page).locator(".quoted"), "npm publish");
  assert.doesNotMatch(await pane(page).innerText(), /token_name|expires_at/);
});

test("commands are found by their text, logs read as in a terminal, and the end is one click away", async (t) => {
  const owner = await Owner.serving(t);
  const [agent, page] = [await owner.caller("ci"), await openConsole(t, owner, "Activity")];
  await agent.shell(String.raw`printf '\033[1;32mok\033[0m\n10%%\r\033[K100%%\r\n'`);
  await agent.shell("seq 800000; echo the very $((1)) end");
  const output = pane(page).getByRole("region", { name: "Output" }).locator("pre");
  const open = async (text: string) => {
    await type(page, "Search commands", text);
    await waitFor("the search", () => page.url().endsWith(`command=${text}`));
    await follow(page.getByRole("list", { name: "Records" }), new RegExp(text, "i"));
    assert.equal(await page.locator(".rows li").count(), 1);
  };
  await open("PRINTF");
  assert.equal(await output.textContent(), "ok\n100%\n");
  await press(page, "Show colour codes and redrawn text");
  await see(output, "10%\\r\\u{1b}[K100%");

  await open("seq");
  await press(page, "Go to the end");
  await see(output, "the very 1 end");
  assert.ok(await output.evaluate((box) => box.scrollHeight - box.scrollTop - box.clientHeight < 24));
});
