import assert from "node:assert/strict";
import { after, test } from "node:test";
import { accessibilityFaults, closeBrowser, DESKTOP, NARROW, newPage, see, signIn } from "./browser";
import { LONG } from "./owner";
import { addHostedActivity, scene, visitEveryPage } from "./scene";

after(closeBrowser);

const [SMALL, LARGE] = [
  [NARROW, "dark"],
  [DESKTOP, "light"],
] as const;
const LOOKS = LONG.skip ? [LARGE] : [SMALL, LARGE];

test(`axe finds no fault on any page in ${LOOKS.map(([, scheme]) => scheme).join(" or ")}, and none scrolls sideways`, async (t) => {
  const { owner, agent } = await scene(t);
  await addHostedActivity(t, owner, agent);
  const [page, faults] = [await newPage(t, owner.url), [] as string[]];
  const look = async (name: string) => {
    for (const [size, colorScheme] of LOOKS) {
      await page.setViewportSize(size);
      await page.emulateMedia({ colorScheme });
      const found = await accessibilityFaults(page);
      if ((await page.evaluate(() => document.documentElement.scrollWidth)) > size.width) found.push("it is too wide");
      faults.push(...found.map((fault) => `${name}, ${colorScheme}: ${fault}`));
    }
  };
  await page.goto(owner.url);
  await see(page, "anima console");
  await look("sign-in");
  await signIn(page, owner);
  await visitEveryPage(page, look);
  await owner.anima(["job", "cancel", "2"]);
  assert.deepEqual(faults, []);
});
