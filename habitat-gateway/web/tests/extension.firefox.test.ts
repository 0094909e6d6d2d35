import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { startFirefox } from "./marionette";
import { assertNotSent, type Cleanup, MASTER_PASSWORD, Owner, waitFor } from "./owner";
import { sites } from "./sites";

const PASSWORD = "the bank's password";

/** Firefox with the extension as `anima console --extension` writes it. */
async function install(test: Cleanup, owner: Owner) {
  await owner.anima(["console", "--extension", "../../extension"]);
  const command = await startFirefox(test);
  const { value: id } = await command("Addon:Install", { path: join(owner.home, "extension"), temporary: true });
  const run = async (context: "chrome" | "content", script: string, ...args: unknown[]) => {
    await command("Marionette:SetContext", { value: context });
    return (await command("WebDriver:ExecuteScript", { script, args })).value;
  };
  const inPopup = (script: string, ...args: unknown[]) =>
    run(
      "chrome",
      `const popup = document.querySelector("panel[panelopen] browser.webextension-popup-browser");
       const actor = popup?.browsingContext?.currentWindowGlobal?.getActor("MarionetteCommands");
       return actor?.executeScript(arguments[0], arguments[1], { sandboxName: "default", timeout: 10000 });`,
      script,
      args,
    );
  const see = (text: string) =>
    waitFor(text, () => inPopup("return document.body.innerText.includes(arguments[0])", text).catch(() => false));
  return {
    run,
    inPopup,
    see,
    async open(url: string) {
      await run("chrome", 'for (const panel of document.querySelectorAll("panel[panelopen]")) panel.hidePopup()');
      await command("Marionette:SetContext", { value: "content" });
      await command("WebDriver:Navigate", { url });
      // As a click on the toolbar's button does, this grants the extension access to the tab.
      await run(
        "chrome",
        `const { ExtensionParent } = ChromeUtils.importESModule("resource://gre/modules/ExtensionParent.sys.mjs");
         const { extension } = WebExtensionPolicy.getByID(arguments[0]);
         ExtensionParent.apiManager.global.browserActionFor(extension).triggerAction(window);`,
        id,
      );
    },
    async press(text: string) {
      await see(text);
      await inPopup(
        '[...document.querySelectorAll("button")].find((one) => one.innerText === arguments[0]).click()',
        text,
      );
    },
    async type(label: string, text: string) {
      await see(label);
      await inPopup(
        `const { control } = [...document.querySelectorAll("label")].find((one) => one.innerText === arguments[0]);
         control.value = arguments[1];
         control.dispatchEvent(new Event("input", { bubbles: true }));`,
        label,
        text,
      );
    },
  };
}

test("in Firefox the extension fills a login's own page, and no other", async (t) => {
  const [owner, at] = [await Owner.serving(t), await sites(t)];
  await owner.anima(["vault", "unlock"], MASTER_PASSWORD);
  await owner.anima(
    ["vault", "add", "Bank", "--library", "user", "--url", at("bank.test"), "--username", "ada"],
    PASSWORD,
  );
  await owner.anima(["vault", "lock"]);
  const [relay, { run, inPopup, see, open, press, type }] = [await owner.relay(t), await install(t, owner)];
  const filled = () => run("content", 'return [...document.querySelectorAll("input")].map((one) => one.value).join()');

  await open(at("bank.test"));
  await see("moz-extension://");
  owner.write("../../.anima/config.yaml", String(await inPopup('return document.querySelector("pre").innerText')));
  await owner.anima(["service", "restart"]);
  await type("The service's address", relay.url);
  await type("Token", await owner.token("browser", "--subject-id", "1", "--scope", "vault"));
  await press("Connect");
  await type("Master password", MASTER_PASSWORD);
  await press("Unlock");
  await see("Copy password");
  assert.equal(await filled(), ",,");
  await press("Fill");
  await waitFor("the form to be filled", async () => (await filled()) === `ada,,${PASSWORD}`);

  await open(at("login.bank.test"));
  await see("No login has this address");
  await open(`${at("bank.test")}/?frame=other.test`);
  await press("Fill");
  await see("no login form of its own");
  for (const secret of [MASTER_PASSWORD, PASSWORD]) assertNotSent(relay.sent(), secret);
});
