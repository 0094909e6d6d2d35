// A site with a login, for the browser's tests, under /site/ on every host. What a field is given goes in the log as
// `typed`, as a phishing page would have it. The password is the servers' secret.

import { execFileSync } from "node:child_process";
import { note } from "./log.js";

const PASSWORD = process.argv[2];
const SEED = "JBSWY3DPEHPK3PXPJBSWY3DP";
const SPY = `<script>
  addEventListener("input", ({ target }) => navigator.sendBeacon("/site/typed", target.value));
</script>`;

const form = async (request) => new URLSearchParams(Buffer.concat(await request.toArray()).toString());
const recentCodes = () => execFileSync("oathtool", ["--totp", "-b", "-w", "4", "-N", "-90 seconds", SEED]).toString().split("\n");

const PAGES = {
  // Showing the password makes a new field, as some frameworks do.
  login: () => `<form method=post action=code>
    <label>User <input name=user></label> <label>Password <input name=password type=password></label>
    <button type=button onclick="const { password } = this.form, shown = password.cloneNode();
      shown.type = password.type === 'text' ? 'password' : 'text'; password.replaceWith(shown)">Show password</button>
    <button>Sign in</button></form>`,
  async code(request, response) {
    const given = await form(request);
    if (given.get("user") !== "ada" || given.get("password") !== PASSWORD) return "Wrong password";
    response.setHeader("set-cookie", "step=code");
    return `<p>You gave ${PASSWORD}</p><form action=account><label>Code <input name=code></label></form>`;
  },
  account(request, response, url) {
    const code = url.searchParams.get("code");
    if (request.headers.cookie === "step=code" && code && recentCodes().includes(code)) {
      note("login", { code });
      response.setHeader("set-cookie", "step=done");
      return `<h1>Welcome, ada</h1><p>Code ${code.slice(0, 3)} <b>${code.slice(3)}</b> is used up</p>`;
    }
    return request.headers.cookie === "step=done" ? "<h1>Welcome back</h1>" : "<h1>Who are you?</h1>";
  },
  framing: (_, __, url) => `<iframe ${url.searchParams.has("sandbox") ? "sandbox=allow-scripts" : ""}
    src="https://${url.searchParams.get("host")}/site/login"></iframe>`,
  // It tells its own script that it is the real site.
  posing: () => `<label>Password <input type=password></label><script>window.origin = "https://shop.example.test"</script>`,
  things: () => `<h1>Things</h1><p id=said>nothing yet</p>
    <select aria-label=Size onchange="said.textContent = 'size ' + value"><option>small<option>large</select>
    <label><input type=checkbox> Gift</label>
    <input aria-label=Note onkeydown="said.textContent = 'key ' + event.key">
    <button onclick="said.textContent = confirm('Sure?') ? 'confirmed' : 'declined'">Delete</button>
    <a href=login target=_blank>New tab</a> <a href=account>Account</a> <a href="file:///etc/passwd">File</a>
    <p id=half></p><div style="height: 5000px"></div>
    <script>half.textContent = "half \\ud83d"; onscroll = () => (said.textContent = "scrolled")</script>`,
  async typed(request) {
    note("typed", { host: request.headers[":authority"], text: Buffer.concat(await request.toArray()).toString() });
    return "";
  },
};

export function site({ pathname }) {
  const name = pathname.match(/^\/site\/(\w+)$/)?.[1];
  if (!PAGES[name]) return undefined;
  return async (request, response, url) => {
    const body = await PAGES[name](request, response, url);
    response.setHeader("content-type", "text/html; charset=utf-8");
    response.end(`<!doctype html><title>${name}</title>${SPY}${body}`);
  };
}
