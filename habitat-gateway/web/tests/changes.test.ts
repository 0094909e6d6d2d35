import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { accessibilityFaults, closeBrowser, confirm, follow, openConsole, pane, press, see, visit } from "./browser";
import { Owner, waitFor } from "./owner";

after(closeBrowser);

const read = (owner: Owner, name: string) => readFileSync(join(owner.workspace, name), "utf8");

test("a call shows its diff as text, and is undone for chosen files or for all", async (t) => {
  const owner = await Owner.serving(t);
  owner.write("notes.md", "a draft\n");
  const agent = await owner.caller("ci");
  await agent.shell("echo '<b>rewritten</b>' > README.md; rm notes.md; echo 'all:' > Makefile");
  const page = await openConsole(t, owner, "Activity");
  await follow(page, /rewritten/);
  const changes = pane(page).getByRole("region", { name: "Changes" });
  for (const text of ["1 added, 1 modified, 1 deleted", "-A project.", "+<b>rewritten</b>", "runs at the next build"]) {
    await see(changes, text);
  }
  assert.deepEqual(await accessibilityFaults(page), []);

  await changes.getByLabel("Choose notes.md").check();
  await confirm(page, "Undo chosen");
  await see(changes, "undone");
  assert.deepEqual([read(owner, "notes.md"), read(owner, "README.md")], ["a draft\n", "<b>rewritten</b>\n"]);

  owner.write("README.md", "the owner's own\n");
  await confirm(page, "Undo all");
  await see(changes, "Left alone: README.md");
  assert.deepEqual(
    [read(owner, "README.md"), existsSync(join(owner.workspace, "Makefile"))],
    ["the owner's own\n", false],
  );
  await confirm(page, "Restore those too");
  assert.equal(read(owner, "README.md"), "A project.\n");
  await press(changes, "Redo");
  await waitFor("the owner's edit", () => read(owner, "README.md") === "the owner's own\n");
});

test("a job and a conversation show the changes of all their calls", async (t) => {
  const owner = await Owner.serving(t);
  const id = await owner.anima(["job", "submit", "--", "sh", "-c", "echo by the job > job.txt"]);
  await owner.anima(["job", "wait", id]);
  const agent = await owner.caller("ci");
  await agent.shell("echo one > first.txt");
  await agent.shell("echo two > second.txt");

  const page = await openConsole(t, owner, "Jobs");
  await follow(page, /by the job/);
  await see(pane(page), "+by the job");
  await confirm(page, "Undo all");
  assert.ok(!existsSync(join(owner.workspace, "job.txt")));

  await visit(page, "Activity");
  await follow(page, /second\.txt/);
  await pane(page).locator('a[href*="conversation_id"]').click();
  await press(page, "Changes");
  const dialog = page.getByRole("dialog", { name: "This conversation" });
  await see(dialog, "+one");
  await see(dialog, "+two");
  await press(dialog, "Undo all");
  await press(page.getByRole("dialog", { name: "Put all of these back?" }), "Undo all");
  await see(dialog, "undone");
  assert.ok(["first.txt", "second.txt"].every((name) => !existsSync(join(owner.workspace, name))));
});
