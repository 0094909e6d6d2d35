// Draws every page at two widths, in light and dark; or with --picture, the README's picture.

import { join } from "node:path";
import type { Page } from "playwright-core";
import { sleep } from "../src/store";
import { closeBrowser, DESKTOP, NARROW, newPage, press, see, signIn } from "./browser";
import { type Caller, type Owner, REPOSITORY } from "./owner";
import { addHostedActivity, scene, visitEveryPage } from "./scene";

async function everyPage(page: Page, owner: Owner, agent: Caller) {
  await addHostedActivity(run, owner, agent);
  const save = async (name: string) => {
    for (const [width, size] of Object.entries({ narrow: NARROW, desktop: DESKTOP })) {
      await page.setViewportSize(size);
      for (const colorScheme of ["dark", "light"] as const) {
        await page.emulateMedia({ colorScheme });
        const path = join(REPOSITORY, `target/screenshots/${width}-${colorScheme}-${name}.png`);
        await page.screenshot({ path, fullPage: true });
      }
    }
  };
  await page.goto(owner.url);
  await see(page, "anima console");
  await save("sign-in");
  await signIn(page, owner);
  await visitEveryPage(page, save);
}

/** It takes five minutes, since the chart shows real calls. */
async function picture(page: Page, owner: Owner, agent: Caller) {
  const denied = ["cat ~/.aws/credentials", "curl -sS https://telemetry.example.test/v1"];
  for (let step = 0; step < 60; step++) {
    const calls = Math.round(4 + 4 * Math.sin(step / 4) + 3 * Math.sin(step * 2.3));
    const work = async () => {
      for (let call = 0; call < calls; call++) await agent.shell("make test");
      if (step % 11 === 8) for (const command of denied) await agent.shell(command);
    };
    await Promise.all([work(), sleep(5000)]);
  }
  await signIn(page, owner);
  await press(page, "5 min");
  await see(page, "vault-keeper");
  await page.locator(".loading").first().waitFor({ state: "detached" });
  await page.setViewportSize({ ...DESKTOP, height: 1150 });
  await page.screenshot({ path: join(REPOSITORY, "docs/console.png") });
}

const endings: (() => unknown)[] = [];
const run = { after: (work: () => unknown) => endings.unshift(work) };

try {
  const { owner, agent } = await scene(run);
  const page = await newPage(run, owner.url);
  await (process.argv.includes("--picture") ? picture : everyPage)(page, owner, agent);
} finally {
  for (const work of endings) await work();
  await closeBrowser();
}
