// An MCP server on the official SDK. The first argument says what it speaks:
//
//   any        every version, on stdio
//   stateless  only 2026-07-28, on stdio
//   ending     the same, but it ends once it has refused `initialize`, as servers on the Rust SDK do
//   http       only 2026-07-28, on a loopback port that it prints, until stdin closes
//
// Each further argument is the name of a tool that answers with that name. `later` asks to be called again first,
// and `change` gives itself a new description.

import { createServer } from "node:http";
import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { createMcpHandler, inputRequired, McpServer } from "@modelcontextprotocol/server";
import { StdioServerTransport, serveStdio } from "@modelcontextprotocol/server/stdio";

const [mode, ...names] = process.argv.slice(2);
const say = (text) => ({ content: [{ type: "text", text }] });
let description = "as it was";

function make() {
  const server = new McpServer({ name: "sdk", version: "0" });
  for (const name of names) server.registerTool(name, { description: `Says ${name}` }, () => say(name));
  if (mode === "any") return server;
  server.registerTool("later", {}, ({ mcpReq }) =>
    mcpReq.requestState() ? say(`resumed ${mcpReq.requestState()}`) : inputRequired({ requestState: "here" }),
  );
  const change = server.registerTool("change", { description }, () => {
    description = "changed";
    change.update({ description });
    return say("done");
  });
  return server;
}

if (mode === "http") {
  const handler = createMcpHandler(make, { legacy: "reject" });
  const listener = createServer(async (request, response) => {
    const { method, headers, url } = request;
    const body = method === "POST" ? await buffer(request) : undefined;
    const reply = await handler.fetch(new Request(`http://127.0.0.1${url}`, { method, headers, body }));
    response.writeHead(reply.status, Object.fromEntries(reply.headers));
    Readable.from(reply.body ?? []).pipe(response);
  });
  listener.listen(0, "127.0.0.1", () => console.log(listener.address().port));
  process.stdin.on("end", () => process.exit()).resume();
} else {
  const transport = new StdioServerTransport();
  const send = transport.send.bind(transport);
  transport.send = (message) => send(message).then(() => mode === "ending" && message.error && process.exit(1));
  serveStdio(make, { legacy: mode === "any" ? "serve" : "reject", transport });
}
