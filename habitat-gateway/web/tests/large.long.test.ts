// Asserts how many rows long lists render and fetch. Times are only reported.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { closeBrowser, follow, openConsole, pane, press, see, type, unlock, visit } from "./browser";
import { MASTER_PASSWORD, Owner, waitFor } from "./owner";

after(closeBrowser);

const [ITEMS, CALLS, CALLERS] = [10_000, 100_000, 20];
const MOST_ROWS_DRAWN = 40;

test("lists stay small in the page with 10,000 items and 100,000 calls", async (t) => {
  const owner = await Owner.serving(t, "profiles:\n  default:\n    limits: {calls_per_minute: 1000000}\n");
  await owner.anima(["vault", "passwd"], MASTER_PASSWORD);
  const agent = await owner.caller("busy");
  const work = async () => {
    for (let done = 0; done < CALLS / CALLERS; done++) await agent.call("vault_search", { query: `word ${done}` });
  };
  await Promise.all(Array.from({ length: CALLERS }, work));
  // The first filter after many calls brings an index up to date.
  await owner.anima(["audit", "list", "--denied"]);

  const page = await openConsole(t, owner, "Settings");
  const rows = page.locator(".rows li");
  const timed = async (what: string, step: () => Promise<unknown>) => {
    const start = performance.now();
    await step();
    t.diagnostic(`${what}: ${Math.round(performance.now() - start)} ms`);
    assert.ok((await rows.count()) <= MOST_ROWS_DRAWN, what);
  };
  const scrollToEnd = () => page.locator(".rows").evaluate((box) => box.scrollTo(0, box.scrollHeight));
  const length = async () => Number(await rows.first().getAttribute("aria-setsize"));

  await timed("open Overview", () => visit(page, "Overview").then(() => see(page, "100,000")));
  await timed("open Activity", () => visit(page, "Activity").then(() => see(page, "vault_search")));
  assert.equal(await length(), 100);
  await waitFor("older pages", () => scrollToEnd().then(async () => (await length()) >= 1000));
  await timed("open a record", () =>
    rows
      .nth(12)
      .click()
      .then(() => see(pane(page), "Arguments")),
  );
  await timed("filter Activity", () => press(page, "Denied").then(() => see(page, "No record fits")));

  await visit(page, "Vault");
  await timed("unlock", () => unlock(page));
  const lines = Array.from(
    { length: ITEMS },
    (_, n) => `site ${n},https://s${n}.example.test,user${n},password-${n}\n`,
  );
  const file = {
    name: "chrome.csv",
    mimeType: "text/csv",
    buffer: Buffer.from(`name,url,username,password\n${lines.join("")}`),
  };
  await follow(page, "Import");
  await page.getByLabel("Exported file").setInputFiles(file);
  await timed("import", () => press(page, "Import 10,000 items").then(() => see(page, /^10,000 items$/)));
  await visit(page, "Settings");
  await timed("open Vault", () => visit(page, "Vault").then(() => see(page, /^10,000 items$/)));
  await timed("scroll to the last item", () => scrollToEnd().then(() => see(page, "site 9999")));
  await timed("search", () => type(page, "Search", "user7342").then(() => see(page, /^1 item$/)));
  await follow(page, /site 7342/);
  await press(page, "Show password");
  await see(page, "password-7342");
});
