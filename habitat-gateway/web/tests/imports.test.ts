// Imports in the page, compared with the command line's.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import type { Page } from "playwright-core";
import { closeBrowser, follow, openConsole, pane, press, see, type, unlock } from "./browser";
import { assertNotSent, MASTER_PASSWORD, Owner, REPOSITORY } from "./owner";

after(closeBrowser);

const SAMPLES = join(REPOSITORY, "supervisor/cli/importers/tests/samples");

async function importFile(page: Page, path: string, prepare = async () => {}) {
  await page.getByLabel("Exported file").setInputFiles(path);
  await prepare();
  await page.getByRole("button", { name: /^Import \d/ }).click();
  return (
    await pane(page)
      .getByText(/^Added \d/)
      .innerText()
  ).trim();
}

const ownFolder = (page: Page) => () => press(page, "This tab's workspace");

async function exported(owner: Owner) {
  await owner.anima(["vault", "unlock"], MASTER_PASSWORD);
  const { items } = JSON.parse(await owner.anima(["vault", "export"]));
  return items.map(({ created_at, updated_at, workspaces, ...item }: Record<string, unknown[]>) => ({
    ...item,
    workspaces: workspaces?.length,
  }));
}

test("the page and the command line import every sample to the same items, once", async (t) => {
  const [owner, twin] = [await Owner.serving(t), await Owner.serving(t)];
  await owner.anima(["vault", "passwd"], MASTER_PASSWORD);
  await twin.anima(["vault", "unlock"], MASTER_PASSWORD);
  const relay = await owner.relay(t);
  const page = await openConsole(t, owner, "Vault", relay.url);
  await unlock(page);
  await follow(page, "Import");
  const names = readdirSync(SAMPLES).filter((name) => !/^\.|expected/.test(name));
  for (const name of names) twin.write(name, readFileSync(join(SAMPLES, name), "utf8"));
  const item = { categoryUuid: "005", overview: { title: "Router" }, details: { password: "example-1pux" } };
  twin.write("export.data", JSON.stringify({ accounts: [{ vaults: [{ items: [item] }] }] }));
  execFileSync("zip", ["-q", "a.1pux", "export.data"], { cwd: twin.workspace });
  for (const name of [...names, "a.1pux"]) {
    const { added } = await twin.json(["vault", "import", name]);
    assert.match(
      await importFile(page, join(twin.workspace, name), name.endsWith(".env") ? ownFolder(page) : undefined),
      new RegExp(`^Added ${added.length} item`),
      name,
    );
  }
  assert.match(await importFile(page, join(SAMPLES, "bitwarden.json")), /^Added 0 items/);
  assert.deepEqual(await exported(owner), await exported(twin));
  assertNotSent(relay.sent(), "4111111111111111");
});

test("a changed `.env` updates its item, and another project's gets its own", async (t) => {
  const owner = await Owner.serving(t);
  const page = await openConsole(t, owner, "Vault");
  const again = (value: string, prepare = ownFolder(page)) => {
    owner.write(".env", `API_KEY=${value}\n`);
    return importFile(page, join(owner.workspace, ".env"), prepare);
  };
  await follow(page, "Import");
  assert.equal(await again("first-value"), "Added 1 item, and updated 0.");
  assert.equal(await again("second-value"), "Added 0 items, and updated 1.");
  assert.equal((await owner.json(["vault", "import", ".env"])).skipped.length, 1);
  assert.equal(
    await again("other-value", () => type(page, "The file's folder", "/src/other/shop")),
    "Added 1 item, and updated 0.",
  );
  const values = () => Promise.all(["1", "2"].map((id) => owner.anima(["vault", "get", id])));
  assert.deepEqual(await values(), ["second-value", "other-value"]);
  await owner.anima(["vault", "restore", "1", "0"]);
  assert.deepEqual(await values(), ["first-value", "other-value"]);

  owner.write("enpass.json", '{"items": [{"category": "login"}]}');
  await page.getByLabel("Exported file").setInputFiles(join(owner.workspace, "enpass.json"));
  await see(page, "export from Enpass as CSV");
});
