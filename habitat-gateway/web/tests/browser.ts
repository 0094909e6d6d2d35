// Chromium, and a console in it.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { join } from "node:path";
import axe from "axe-core";
import { type Browser, type BrowserContextOptions, chromium, type Locator, type Page } from "playwright-core";
import { type Cleanup, HANG_MS, MASTER_PASSWORD, type Owner } from "./owner";

export const DESKTOP = { width: 1280, height: 800 };
export const NARROW = { width: 390, height: 780 };

export function launchOptions(...more: string[]) {
  const paths = (process.env.PATH ?? "")
    .split(":")
    .flatMap((folder) => ["chromium", "chromium-browser"].map((name) => join(folder, name)));
  const executablePath = process.env.CHROMIUM ?? paths.find((path) => existsSync(path));
  assert.ok(executablePath, "the tests need chromium on PATH, or its path in CHROMIUM");
  const offline = "--host-resolver-rules=MAP *.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1";
  return { executablePath, args: ["--disable-gpu", "--disable-quic", "--no-proxy-server", offline, ...more] };
}

let browser: Promise<Browser> | undefined;
export const closeBrowser = async () => (await browser)?.close();

/** The test fails if the page throws, violates its content policy, contacts another origin, or puts a token in a URL. */
export async function newPage(test: Cleanup, origin: string, options: BrowserContextOptions = {}): Promise<Page> {
  browser ??= chromium.launch(launchOptions());
  const permissions = ["clipboard-read", "clipboard-write"];
  const context = await (await browser).newContext({ viewport: DESKTOP, permissions, ...options });
  context.setDefaultTimeout(HANG_MS);
  const [page, faults] = [await context.newPage(), [] as string[]];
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
