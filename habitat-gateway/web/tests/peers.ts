// Test doubles for what Habitat hosts or talks to: an MCP server, an ACP agent and a model.

import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer, type RequestListener } from "node:http";
import { createServer as createSecureServer, type ServerOptions } from "node:https";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { buildSync } from "esbuild";
import { type Cleanup, type Owner, REPOSITORY } from "./owner";

/** Writes an MCP server to the workspace as `server.mjs`. The file `description` there changes one of its tools. */
export function writeMcpServer(owner: Owner) {
  owner.write("server.mjs", readFileSync(join(REPOSITORY, "tests/peers/unruly-server.js"), "utf8"));
}

/** Writes an ACP agent to the workspace as `agent.mjs`, with the SDK that `tests/peers/install` has fetched. */
export function writeAcpAgent(owner: Owner) {
  const entryPoints = [join(REPOSITORY, "target/peers/acp-agent.js")];
  const { outputFiles } = buildSync({ entryPoints, bundle: true, platform: "node", format: "esm", write: false });
  owner.write("agent.mjs", outputFiles[0]?.text ?? "");
}

interface Turn {
  /** The arguments of a `terminal_run` that comes first. */
  run?: object;
  say: string;
  /** The response's stream is never closed. */
  hangs?: boolean;
}

/** A model behind OpenAI's chat completions, with a turn for each message. `heard` has each request's messages. */
export async function scriptedModel(test: Cleanup, script: Record<string, Turn>, tls?: ServerOptions) {
  const heard: { role: string; content: string }[][] = [];
  const authorizations: (string | undefined)[] = [];
  const answer: RequestListener = async (request, response) => {
    authorizations.push(request.headers.authorization);
    const { messages } = (await json(request)) as { messages: (typeof heard)[number] };
    heard.push(messages);
    // An unanswered message is sent again, before the next one.
    const prompt = messages
      .findLast(({ role }) => role === "user")
      ?.content.split("\n")
      .at(-1);
    const { run, say, hangs } = script[prompt ?? ""] ?? { say: "?" };
    const send = (delta: object, finish_reason: string | null) =>
      response.write(`data: ${JSON.stringify({ choices: [{ index: 0, delta, finish_reason }] })}\n\n`);
    response.writeHead(200, { "content-type": "text/event-stream" });
    if (run && messages.at(-1)?.role === "user") {
      const call = { name: "terminal_run", arguments: JSON.stringify(run) };
      send({ tool_calls: [{ index: 0, id: `call_${heard.length}`, type: "function", function: call }] }, "tool_calls");
    } else {
      send({ content: say }, hangs ? null : "stop");
      if (hangs) return;
    }
    response.end("data: [DONE]\n\n");
  };
  const server = tls ? createSecureServer(tls, answer) : createServer(answer);
  await once(server.listen(0, "127.0.0.1"), "listening");
  test.after(() => server.close().closeAllConnections());
  const { port } = server.address() as AddressInfo;
  return { url: `http://127.0.0.1:${port}/v1`, port, heard, authorizations };
}

/** Makes a certificate for `host`, from an authority whose own is `authority.pem` in the owner's home. */
export function certify(owner: Owner, host: string): ServerOptions {
  const make = (name: string, ...more: string[]) => {
    const key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", `${name}.key`];
    const words = ["req", "-x509", ...key, "-subj", `/CN=${name}`, "-out", `${name}.pem`, ...more];
    execFileSync("openssl", words, { cwd: owner.home, stdio: "ignore" });
  };
  make("authority");
  const extensions = [`subjectAltName=DNS:${host}`, "basicConstraints=CA:FALSE"].flatMap((one) => ["-addext", one]);
  make(host, "-CA", "authority.pem", "-CAkey", "authority.key", ...extensions);
  return { key: readFileSync(join(owner.home, `${host}.key`)), cert: readFileSync(join(owner.home, `${host}.pem`)) };
}
