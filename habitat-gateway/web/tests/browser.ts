// Chromium or Firefox, and a console in it.

import assert from "node:assert/strict";
import { existsSync, mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import axe from "axe-core";
import { type Browser, type BrowserContextOptions, chromium, firefox, type Locator, type Page } from "playwright-core";
import { type Cleanup, HANG_MS, MASTER_PASSWORD, type Owner, waitFor } from "./owner";

export const DESKTOP = { width: 1280, height: 800 };
export const NARROW = { width: 390, height: 780 };

export const IS_FIREFOX = process.env.HABITAT_BROWSER === "firefox";
/** It reaches only loopback: every other address goes to a proxy that is not there. */
export const FIREFOX_OFFLINE = {
  "network.proxy.type": 1,
  "network.proxy.socks": "127.0.0.1",
  "network.proxy.socks_port": 1,
  "network.proxy.socks_remote_dns": true,
  "network.proxy.failover_direct": false,
  "network.proxy.allow_bypass": false,
  "network.proxy.no_proxies_on": ".test",
  "network.dns.forceResolve": "127.0.0.1",
};

export function findBrowser(variable: string, ...names: string[]): string {
  const paths = (process.env.PATH ?? "").split(":").flatMap((folder) => names.map((name) => join(folder, name)));
  const found = process.env[variable] ?? paths.find((path) => existsSync(path));
  return found ?? assert.fail(`the tests need ${names[0]} on PATH, or its path in ${variable}`);
}

/** Playwright drives the stock Firefox through WebDriver BiDi. From 1.65 on it needs a command that Firefox 153 lacks. */
const launchFirefox = (downloadsPath: string) =>
  firefox.launch({
    downloadsPath,
    channel: "moz-firefox",
    executablePath: findBrowser("FIREFOX", "firefox-esr", "firefox"),
    firefoxUserPrefs: { ...FIREFOX_OFFLINE, "dom.events.testing.asyncClipboard": true },
  });

export function launchOptions(...more: string[]) {
  const executablePath = findBrowser("CHROMIUM", "chromium", "chromium-browser");
  const offline = "--host-resolver-rules=MAP *.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1";
  return { executablePath, args: ["--disable-gpu", "--disable-quic", "--no-proxy-server", offline, ...more] };
}

const expected = new WeakMap<Page, { isYes: boolean; done(): void }[]>();

let browser: Promise<Browser> | undefined;
let downloadsPath = "";

export async function closeBrowser() {
  await (await browser)?.close();
  if (downloadsPath) rmSync(downloadsPath, { recursive: true, force: true });
}

/** The lines of a file that the browser has saved. Playwright has no event for a blob that Firefox saves. */
export function downloadedLines(): Promise<string> {
  return waitFor("a download", () => {
    const name = readdirSync(downloadsPath).find((name) => !/\.(part|crdownload)$/.test(name));
    const text = name && readFileSync(join(downloadsPath, name), "utf8");
    return text?.endsWith("\n") ? text : undefined;
  });
}

/** The test fails if the page throws, violates its content policy, contacts another origin, or puts a token in a URL. */
export async function newPage(test: Cleanup, origin: string, options: BrowserContextOptions = {}): Promise<Page> {
  downloadsPath ||= mkdtempSync(join(tmpdir(), "habitat-downloads-"));
  browser ??= IS_FIREFOX ? launchFirefox(downloadsPath) : chromium.launch({ ...launchOptions(), downloadsPath });
  const own = IS_FIREFOX ? {} : { permissions: ["clipboard-read", "clipboard-write"] };
  const context = await (await browser).newContext({ viewport: DESKTOP, ...own, ...options });
  context.setDefaultTimeout(HANG_MS);
  const [page, faults] = [await context.newPage(), [] as string[]];
  page.on("dialog", (dialog) => {
    const answer = expected.get(page)?.shift();
    if (!answer) faults.push(`it asked unexpectedly: ${dialog.type()} ${dialog.message()}`);
    (answer?.isYes === false ? dialog.dismiss() : dialog.accept()).then(answer?.done, () => {});
  });
  page.on("pageerror", (error) => faults.push(`${error.stack}`));
  page.on("console", (line) => /Content Security Policy|TrustedHTML/.test(line.text()) && faults.push(line.text()));
  page.on(
    "request",
    (sent) => (new URL(sent.url()).origin !== origin || sent.url().includes("fa_at_")) && faults.push(sent.url()),
  );
  test.after(async () => {
    await context.close();
    assert.deepEqual(faults, []);
  });
  return page;
}

export async function signIn(page: Page, owner: Owner, origin = owner.url) {
  await page.goto((await owner.anima(["console", "--no-open"])).replace(owner.url, origin));
  await page.getByText("Live", { exact: true }).waitFor();
}

export async function openConsole(test: Cleanup, owner: Owner, name?: string, origin = owner.url): Promise<Page> {
  const page = await newPage(test, origin);
  await signIn(page, owner, origin);
  if (name) await visit(page, name);
  return page;
}

type Place = Page | Locator;

export const visit = (page: Page, name: string) => page.getByRole("navigation").getByRole("link", { name }).click();
export const press = (place: Place, name: string) => place.getByRole("button", { name, exact: true }).click();
export const follow = (place: Place, name: string | RegExp) => place.getByRole("link", { name }).first().click();
export const type = (place: Place, label: string, text: string) => place.getByLabel(label, { exact: true }).fill(text);
export const see = (place: Place, text: string | RegExp) => place.getByText(text).first().waitFor();
export const pane = (page: Page) => page.locator(".pane");
export const clipboard = (page: Page) => page.evaluate(() => navigator.clipboard.readText());

/** Presses a button, and confirms in its dialog. */
export async function confirm(page: Page, name: string, verb = name) {
  await press(page, name);
  await press(page.getByRole("dialog"), verb);
  await page.getByRole("dialog").waitFor({ state: "detached" });
}

/** Does something that makes the page ask whether to discard what was typed, and answers. */
export async function answerDiscard(page: Page, isYes: boolean, act: () => Promise<unknown>) {
  let isAnswered = false;
  const done = () => {
    isAnswered = true;
  };
  expected.set(page, [{ isYes, done }]);
  await act();
  await waitFor("the page to ask", () => isAnswered);
}

export async function unlock(page: Page, password = MASTER_PASSWORD) {
  await press(page, "Unlock");
  await type(page, "Master password", password);
  await page.keyboard.press("Enter");
  await see(page, "Locks in");
}

/** Every violation that axe finds, whatever its impact. */
export async function accessibilityFaults(page: Page): Promise<string[]> {
  if (!(await page.evaluate("'axe' in window"))) await page.evaluate(axe.source);
  const { violations, passes } = await page.evaluate<axe.AxeResults>("axe.run()");
  assert.ok(passes.length > 0);
  return violations.flatMap(({ id, nodes }) => nodes.map((node) => `${id}: ${node.html} ${node.failureSummary}`));
}
