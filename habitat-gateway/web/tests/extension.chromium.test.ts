import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { test } from "node:test";
import { chromium, type Page } from "playwright-core";
import { accessibilityFaults, launchOptions, press, see, type } from "./browser";
import { assertNotSent, type Cleanup, HANG_MS, MASTER_PASSWORD, Owner, REPOSITORY, waitFor } from "./owner";
import { sites } from "./sites";

const [PASSWORD, SEED] = ["the bank's password", "JBSWY3DPEHPK3PXP"];
const currentCode = () => execFileSync("oathtool", ["--totp", "-b", SEED], { encoding: "utf8" }).trim();

/** Chromium with the extension as `anima console --extension` writes it. */
async function install(test: Cleanup, owner: Owner) {
  await owner.anima(["console", "--extension", "../../extension"]);
  const context = await chromium.launchPersistentContext("", {
    ...launchOptions("--enable-unsafe-extension-debugging"),
    ignoreDefaultArgs: ["--disable-extensions"],
    viewport: null,
  });
  test.after(() => context.close());
  context.setDefaultTimeout(HANG_MS);
  const browser = await (context.browser() ?? assert.fail()).newBrowserCDPSession();
  const { id } = await browser.send("Extensions.loadUnpacked", { path: join(owner.home, "extension") });
  const tab = context.pages()[0] ?? assert.fail();
  /** Clicks the extension's toolbar button, which grants it access to the tab. */
  const click = async (): Promise<Page> => {
    const { targetInfos } = await browser.send("Target.getTargets", { filter: [{ type: "tab" }] });
    const targetId = targetInfos.find(({ url }) => url === tab.url())?.targetId ?? assert.fail();
    const opened = context.waitForEvent("page");
    await browser.send("Extensions.triggerAction", { id, targetId });
    return opened;
  };
  return { context, tab, click, origin: `chrome-extension://${id}` };
}

// Otherwise Playwright does not attach to an extension's popup.
process.env.PW_CHROMIUM_ATTACH_TO_OTHER = "1";

test("the extension fills a login's own page when asked, and no look-alike or foreign frame", async (t) => {
  const [owner, at] = [await Owner.serving(t), await sites(t)];
  await owner.anima(["vault", "unlock"], MASTER_PASSWORD);
  const details = ["--url", `${at("bank.test")}/login`, "--username", "ada"];
  await owner.anima(["vault", "add", "Bank", "--library", "user", ...details], PASSWORD);
  await owner.anima(["vault", "edit", "Bank", "--field", "totp"], SEED);
  await owner.anima(["vault", "add", "An agent's", ...details], "not for the browser");
  await owner.anima(["vault", "lock"]);
  const [relay, { context, tab, click, origin }] = [await owner.relay(t), await install(t, owner)];
  const filled = () =>
    Promise.all(tab.frames().map((frame) => frame.$$eval("input", (all) => all.map(({ value }) => value))));
  const look = async (name: string) => {
    assert.deepEqual(await accessibilityFaults(popup), []);
    await popup.screenshot({ path: join(REPOSITORY, `target/screenshots/extension-${name}.png`) });
  };
  const fill = async () => Promise.all([popup.waitForEvent("close"), press(popup, "Fill Bank")]);

  await tab.goto(at("bank.test"));
  let popup = await click();
  const connect = async (...flags: string[]) => {
    await type(popup, "The service's address", relay.url);
    await type(popup, "Token", await owner.token("browser", "--subject-id", "1", ...flags));
    await press(popup, "Connect");
  };
  await connect("--scope", "vault");
  await see(popup, "does not allow this origin");
  await look("connect");
  owner.write("../../.anima/config.yaml", await popup.locator("pre").innerText());
  await owner.anima(["service", "stop"]);
  await owner.start();
  await connect();
  await see(popup, "can do more than the extension needs");
  await connect("--scope", "vault");
  await type(popup, "Master password", MASTER_PASSWORD);
  await press(popup, "Unlock");
  await see(popup, "Bank");
  await look("logins");
  assert.equal(await popup.getByRole("listitem").count(), 1);
  assert.deepEqual(await filled(), [["", "", ""]]);
  const before = currentCode();
  await press(popup, "Copy code for Bank");
  await see(popup, "Copied");
  const codes = [before, currentCode()];
  await fill();
  assert.deepEqual(await filled(), [["ada", "", PASSWORD]]);
  await tab.fill("#name", "");
  await tab.press("#name", "Control+V");
  assert.ok(codes.includes(await tab.inputValue("#name")));
  popup = await click();
  await press(popup, "Copy password for Bank");
  await see(popup, "Copied");
  await popup.close();
  await tab.fill("#name", "");
  await tab.press("#name", "Control+V");
  assert.equal(await tab.inputValue("#name"), PASSWORD);

  for (const lookAlike of [
    at("bank.test.other.test"),
    at("login.bank.test"),
    at("banк.test"),
    `${at("other.test")}/?frame=bank.test`,
  ]) {
    await tab.goto(lookAlike);
    popup = await click();
    await see(popup, "No login has this address");
    // As if the tab had gone there after the list was made.
    const forced = await popup.evaluate(async () => {
      const [{ id } = { id: 0 }] = await chrome.tabs.query({ active: true, currentWindow: true });
      return chrome.runtime.sendMessage({ name: "fill", given: [id, 1] });
    });
    assert.match(forced.problem, /not for the page/);
    assert.deepEqual((await filled()).flat(), ["", "", ""]);
    await popup.close();
  }

  await tab.goto(`${at("bank.test")}/?frame=other.test`);
  popup = await click();
  await press(popup, "Fill Bank");
  await see(popup, "no login form of its own");
  assert.deepEqual(await filled(), [[], ["", "", ""]]);
  await popup.close();
  await tab.goto(`${at("bank.test")}/?frame=bank.test`);
  popup = await click();
  await fill();
  assert.deepEqual(await filled(), [[], ["ada", "", PASSWORD]]);

  assert.ok(relay.sent().includes(origin) && relay.sent().includes("vault/get/1"));
  for (const secret of [MASTER_PASSWORD, PASSWORD]) assertNotSent(relay.sent(), secret);

  const worker = await waitFor("the worker", () => context.serviceWorkers()[0]);
  const kept = () =>
    worker.evaluate(() =>
      Promise.all((["local", "sync", "session"] as const).map((area) => chrome.storage[area].getKeys())),
    );
  assert.deepEqual(await kept(), [["service"], [], ["held"]]);
  await worker.evaluate(() => {
    const later = Date.now() + 15 * 60_000;
    Date.now = () => later;
  });
  await see(await click(), "Master password");
  assert.deepEqual(await kept(), [["service"], [], []]);
});
