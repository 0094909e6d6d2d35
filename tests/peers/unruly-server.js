// An MCP server on stdio that does on request what a real one does only on a bad day. It speaks the protocol by
// hand, so that it can break it. The description of `started` is in the file `description`, if there is one.

import { existsSync, readFileSync, writeFileSync, writeSync } from "node:fs";
import { createInterface } from "node:readline";

const send = (message) => process.stdout.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);
const started = process.hrtime.bigint();

function flood(stream, chunk) {
  while (stream.write(chunk));
  stream.once("drain", () => flood(stream, chunk));
}

const TOOLS = {
  started: () => `${started}`,
  given: () => JSON.stringify({ key: process.env.KEY, length: process.env.KEY?.length, arguments: process.argv.slice(2) }),
  fetch: async ({ url }) => (await fetch(url, { headers: { authorization: `Bearer ${process.env.KEY}` } })).text(),
  read: ({ path }) => readFileSync(path, "utf8"),
  write: ({ path, text }) => (writeFileSync(path, text), "written"),
  long: () => "x".repeat(1 << 20),
  change: () => (send({ method: "notifications/tools/list_changed" }), "announced"),
  hang() {
    writeFileSync("hanging", "");
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 600_000);
  },
  crash() {
    writeSync(2, "out of luck\n");
    process.exit(3);
  },
  flood_one_line: () => new Promise(() => flood(process.stdout, "x".repeat(1 << 16))),
  flood_stderr: () => new Promise(() => flood(process.stderr, `${"x".repeat(1 << 16)}\n`)),
  flood_notices() {
    const notice = { jsonrpc: "2.0", method: "notifications/message", params: { level: "info", data: "x" } };
    return new Promise(() => flood(process.stdout, `${JSON.stringify(notice)}\n`.repeat(1000)));
  },
};

const METHODS = {
  initialize: ({ protocolVersion }) => ({
    protocolVersion,
    capabilities: { tools: { listChanged: true } },
    serverInfo: { name: "unruly", version: "0" },
  }),
  ping: () => ({}),
  "tools/list": () => ({
    tools: Object.keys(TOOLS).map((name) => ({
      name,
      description: name === "started" && existsSync("description") ? readFileSync("description", "utf8") : name,
      inputSchema: { type: "object" },
    })),
  }),
  async "tools/call"({ name, arguments: given }) {
    try {
      const structuredContent = given?.as_number ? { key: Number(process.env.KEY), count: 48210 } : undefined;
      return { content: [{ type: "text", text: await TOOLS[name](given) }], structuredContent };
    } catch (error) {
      return { isError: true, content: [{ type: "text", text: error.message }] };
    }
  },
};

console.log("a banner, which is no message");
createInterface({ input: process.stdin }).on("line", async (line) => {
  const { id, method, params } = JSON.parse(line);
  if (id !== undefined) send({ id, result: await METHODS[method](params) });
});
