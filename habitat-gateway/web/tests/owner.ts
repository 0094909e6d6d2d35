// An owner with a throw-away home, a project and a service of their own.

import assert from "node:assert/strict";
import { execFile, execFileSync } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import { type AddressInfo, connect, createServer } from "node:net";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { Client } from "../src/api/client";

export const REPOSITORY = resolve("..");
/** How long anything may take before it counts as a hang. It is no measure of speed. */
export const HANG_MS = 60_000;
/** The options for a slow test, which runs only with --long. */
export const LONG = { skip: !process.env.HABITAT_LONG && "only with --long" };
export const MASTER_PASSWORD = "correct horse 3f9a1c77";

/** When run as root, the tests use an unprivileged account, as the other end-to-end tests do. */
const account = (flag: string) => (process.getuid?.() === 0 ? Number(execFileSync("id", [flag, "games"])) : undefined);
const [uid, gid] = [account("-u"), account("-g")];

export interface Cleanup {
  after(work: () => unknown): void;
}

export async function waitFor<T>(what: string, look: () => T | Promise<T>): Promise<NonNullable<T>> {
  for (const start = Date.now(); Date.now() - start < HANG_MS; await new Promise((go) => setTimeout(go, 50))) {
    const found = await look();
    if (found) return found;
  }
  assert.fail(`gave up waiting for ${what}`);
}

async function linkOrCopy(program: string, copy: string) {
  fs.mkdirSync(dirname(copy), { recursive: true });
  await fs.promises.link(program, copy).catch(() => fs.promises.copyFile(program, copy));
}

export class Owner {
  readonly top = fs.realpathSync(fs.mkdtempSync(join(tmpdir(), "habitat-")));
  readonly home = join(this.top, "home");
  readonly workspace = join(this.home, "src/shop");
  private readonly binary = join(this.top, "anima");
  url = "";

  static async serving(test: Cleanup, profiles = ""): Promise<Owner> {
    const owner = new Owner();
    test.after(async () => {
      await owner.tries(["service", "stop"]);
      fs.rmSync(owner.top, { recursive: true, force: true });
    });
    fs.chmodSync(owner.top, 0o755);
    // The account may not be able to reach the build's folder.
    await linkOrCopy(join(REPOSITORY, "target/debug/anima"), owner.binary);
    if (!process.execPath.startsWith("/usr/")) await linkOrCopy(process.execPath, join(owner.top, "bin/node"));
    owner.write("README.md", "A project.\n");
    owner.write("../../.anima/profiles.yaml", profiles);
    await owner.start();
    return owner;
  }

  /** On the same port as before, if there was one. */
  async start() {
    await this.anima(["service", "start", "--port", this.url ? new URL(this.url).port : "0"]);
    this.url = (await this.json(["service", "status"])).url;
  }

  /** The path is from the workspace. */
  write(path: string, content: string) {
    const file = resolve(this.workspace, path);
    fs.mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
    fs.writeFileSync(file, content);
    for (let made = file; uid && gid && made !== this.top; made = dirname(made)) fs.chownSync(made, uid, gid);
  }

  tries(words: string[], input = ""): Promise<{ ok: boolean; stdout: string; stderr: string }> {
    const env = { HOME: this.home, PATH: `${this.top}/bin:/usr/local/bin:/usr/bin:/bin`, LANG: "C.UTF-8" };
    const options = { cwd: this.workspace, env, uid, gid, timeout: 5 * HANG_MS, maxBuffer: 1 << 28 };
    return new Promise((done) => {
      const child = execFile(this.binary, words, options, (error, stdout, stderr) =>
        done({ ok: !error, stdout, stderr }),
      );
      // A command need not read its input.
      child.stdin?.on("error", () => {}).end(input);
    });
  }

  async anima(words: string[], input = ""): Promise<string> {
    const { ok, stdout, stderr } = await this.tries(words, input);
    assert.ok(ok, `anima ${words.join(" ")}: ${stderr}`);
    return stdout.trimEnd();
  }

  async json(words: string[]) {
    return JSON.parse(await this.anima([...words, "--json"]));
  }

  async token(name: string, ...flags: string[]): Promise<string> {
    return (await this.anima(["token", "create", "--name", name, ...flags])).split("\n")[0] ?? "";
  }

  async caller(name: string, ...flags: string[]): Promise<Caller> {
    const token = await this.token(name, ...flags);
    return new Caller(this.url, () => token);
  }

  /**
   * Starts a TCP proxy to the service, which records every byte that clients send. `loseReplies` has it cut each
   * connection that asks for such a route, once the service answers.
   */
  async relay(test: Cleanup): Promise<{ url: string; sent(): string; loseReplies(route?: string): void }> {
    const chunks: Buffer[] = [];
    let lost: string | undefined;
    const server = createServer((client) => {
      const service = connect(Number(new URL(this.url).port), "127.0.0.1");
      let isCut = false;
      client.on("data", (chunk: Buffer) => {
        chunks.push(chunk);
        isCut ||= !!lost && chunk.includes(`POST /rpc/v1/${lost}`);
      });
      service.on("data", (chunk: Buffer) => (isCut ? client.destroy() : client.write(chunk)));
      client.pipe(service);
      client.on("error", () => {}).on("close", () => service.destroy());
      service.on("error", () => {}).on("close", () => client.end());
    });
    await once(server.listen(0, "127.0.0.1"), "listening");
    test.after(() => void server.close());
    return {
      url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
      sent: () => Buffer.concat(chunks).toString(),
      loseReplies(route) {
        lost = route;
      },
    };
  }
}

export class Caller extends Client {
  async call(name: string, given: object): Promise<{ call_id: number; is_error: boolean; text: string }> {
    return (await this.send("tools/call", { method: "POST", body: JSON.stringify({ name, arguments: given }) })).json();
  }

  shell(command: string, more: object = {}) {
    return this.call("terminal_run", { command, shell: true, ...more });
  }
}

/** Checks for the secret as plain text, URL-encoded, in hex and in Base64. */
export function assertNotSent(sent: string, secret: string) {
  const bytes = Buffer.from(secret);
  const shifted = [0, 1, 2].map((skip) => bytes.subarray(skip).toString("base64").slice(0, -4));
  for (const spelling of [
    secret,
    encodeURIComponent(secret),
    secret.replaceAll(" ", "+"),
    bytes.toString("hex"),
    ...shifted,
  ]) {
    assert.ok(!sent.includes(spelling), `${spelling} was sent`);
  }
}
