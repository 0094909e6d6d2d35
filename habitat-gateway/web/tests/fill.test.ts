// Which fields the extension fills, on pages that have others too.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { fillLogin } from "../../extension/src/fill";
import { closeBrowser, newPage } from "./browser";

after(closeBrowser);

const [NAME, SECRET] = ['<input data-gets="ada">', '<input type="password" data-gets="secret">'];
const PAGES = {
  "a search box, and no forms": `<header><input name="q"></header><div><p>${NAME}</p><p>${SECRET}</p></div>`,
  "a search box before a password alone": `<input placeholder="Search"><div>${SECRET}</div>`,
  "one form around the whole page": `<form><input id="site-search">${NAME}${SECRET}</form>`,
  "a sign-up form first": `<form><input type="email"><input type="password"><button>Create account</button></form>
    <form>${NAME}${SECRET}<button>Go</button></form>`,
  "a form with two passwords first": `<form><input><input type="password"><input type="password"></form>
    <form>${NAME}${SECRET}</form>`,
  "a field between the name and the password": `<form><input name="user" data-gets="ada"><input name="branch">${SECRET}</form>`,
  "a newsletter before the first step": `<form id="newsletter"><input type="email"></form>
    <form><input type="email" data-gets="ada"></form>`,
  "a first step beside a sign-up form": `<form><input><input type="password" autocomplete="new-password"></form>
    <form><input autocomplete="username" data-gets="ada"></form>`,
  "words that only contain those": `<form action="/subscriber"><input placeholder="you@research.test" data-gets="ada">${SECRET}</form>`,
  "no login at all": '<form role="search"><input></form><form class="subscribe"><input type="email"></form>',
};

test("only the login's own fields are filled", async (t) => {
  const page = await newPage(t, "null");
  for (const [name, html] of Object.entries(PAGES)) {
    await page.setContent(html);
    const isFilled = await page.evaluate(`(${fillLogin})(window.origin, "ada", "secret")`);
    const inputs = await page.$$eval("input", (all) => all.map(({ value, dataset }) => [value, dataset.gets ?? ""]));
    assert.deepEqual(
      inputs.map(([value]) => value),
      inputs.map(([, wanted]) => wanted),
      name,
    );
    assert.equal(isFilled, html.includes("data-gets"), name);
  }
});
