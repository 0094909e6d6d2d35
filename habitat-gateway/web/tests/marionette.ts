// Firefox under Marionette, its own remote protocol, which unlike WebDriver BiDi reaches the toolbar and popups.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { connect } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { FIREFOX_OFFLINE, findBrowser } from "./browser";
import { type Cleanup, waitFor } from "./owner";

export type Command = (name: string, parameters?: object) => Promise<{ value: unknown }>;

export async function startFirefox(test: Cleanup): Promise<Command> {
  const profile = mkdtempSync(join(tmpdir(), "habitat-firefox-"));
  const settings = Object.entries({ ...FIREFOX_OFFLINE, "marionette.port": 0, "ui.popup.disable_autohide": true });
  const lines = settings.map(([name, value]) => `user_pref("${name}", ${JSON.stringify(value)});\n`);
  writeFileSync(join(profile, "user.js"), lines.join(""));
  const flags = ["--headless", "--marionette", "--remote-allow-system-access", "--no-remote", "--profile", profile];
  const env = { PATH: process.env.PATH, HOME: profile };
  const firefox = spawn(findBrowser("FIREFOX", "firefox-esr", "firefox"), flags, { env, stdio: "ignore" });
  const ended = once(firefox, "exit");
  test.after(async () => {
    firefox.kill();
    await ended;
    rmSync(profile, { recursive: true, force: true, maxRetries: 10 });
  });
  const portFile = join(profile, "MarionetteActivePort");
  const port = await waitFor("Firefox", () => existsSync(portFile) && Number(readFileSync(portFile, "utf8")));
  const socket = connect(Number(port), "127.0.0.1").on("error", () => {});
  const chunks = socket[Symbol.asyncIterator]();
  let unread = Buffer.alloc(0);
  /** A message is its length, a colon and JSON. */
  const receive = async () => {
    for (;;) {
      const start = unread.indexOf(":") + 1;
      const end = start + Number(unread.subarray(0, start - 1).toString());
      if (start > 0 && unread.length >= end) {
        const message = JSON.parse(unread.subarray(start, end).toString());
        unread = unread.subarray(end);
        return message;
      }
      unread = Buffer.concat([unread, (await chunks.next()).value]);
    }
  };
  await receive();
  const command: Command = async (name, parameters = {}) => {
    const message = JSON.stringify([0, 1, name, parameters]);
    socket.write(`${Buffer.byteLength(message)}:${message}`);
    const [, , error, result] = await receive();
    if (error) throw new Error(`${name}: ${error.message}`);
    return result;
  };
  await command("WebDriver:NewSession");
  return command;
}
