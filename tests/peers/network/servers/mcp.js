// Stands in front of the MCP server that `everything.sh` starts, as a company's gateway would.

import http from "node:http";

export function mcp(request, response) {
  const headers = Object.fromEntries(Object.entries(request.headers).filter(([name]) => !name.startsWith(":")));
  const onward = http.request("http://127.0.0.1:3001/mcp", { method: request.method, headers }, (reply) => {
    const { connection, "keep-alive": _, "transfer-encoding": __, ...kept } = reply.headers;
    response.writeHead(reply.statusCode, kept);
    reply.pipe(response);
  });
  response.on("close", () => onward.destroy());
  request.pipe(onward.on("error", () => response.destroy()));
}
