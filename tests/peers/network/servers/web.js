// What every web server answers, whatever its port and protocol. Tests read the requests from the log.

import { WebSocketServer } from "ws";
import { chat } from "./chat.js";
import { credential, isAuthorized } from "./credentials.js";
import { echo } from "./echo.js";
import { git } from "./git.js";
import { github } from "./github.js";
import { note } from "./log.js";
import { mcp } from "./mcp.js";
import { npm, pip } from "./packages.js";
import { site } from "./site.js";
import * as streams from "./streams.js";
import { byToken, keyed, oauth, registryToken } from "./tokens.js";

const guarded = (route) => (request, response, url) => {
  if (isAuthorized(request)) return route(request, response, url);
  response.writeHead(401, { "www-authenticate": 'Basic realm="test"' }).end("unauthorized\n");
};

const BY_HOST = {
  "api.github.com": guarded(github),
  "npm.example.test": guarded(npm),
  "pypi.example.test": guarded(pip),
};
const BY_PATH = {
  "/private": guarded((_, response) => response.end("welcome\n")),
  "/redirect": (_, response, url) => response.writeHead(302, { location: url.searchParams.get("to") }).end(),
  "/last": (_, response) => response.writeHead(200, { connection: "close" }).end("bye\n"),
  "/cut": (request, response) => response.write("start", () => request.socket.destroy()),
  "/echo": echo,
  "/oauth/token": oauth,
  "/v2/token": registryToken,
  "/by-token": byToken,
  "/v1/chat/completions": chat,
  "/mcp": guarded(mcp),
  "/events": streams.events,
  "/upload": streams.upload,
  "/zeros": streams.zeros,
  "/gate/open": streams.openGate,
  "/gate/wait": streams.awaitGate,
};

async function ordinary(request, response) {
  const chunks = await request.toArray();
  if (chunks.length) note("body", { text: Buffer.concat(chunks).toString() });
  response.end("ok\n");
}

function noteRequest(request) {
  const { method, url: path, httpVersion: version, headers, socket } = request;
  const host = headers[":authority"] ?? headers.host;
  note("request", { host, method, path, version, headers, sni: socket.servername, peer: socket.remotePort });
  return new URL(`https://${host}${path}`);
}

function routeOf(url) {
  const { hostname, pathname } = url;
  if (pathname.includes(".git/")) return guarded(git);
  if (pathname.startsWith("/keyed")) return keyed;
  if (hostname === "localhost" && pathname.startsWith("/@acme")) return guarded(npm);
  return BY_HOST[hostname] ?? BY_PATH[pathname] ?? site(url) ?? ordinary;
}

export async function answer(request, response) {
  try {
    const url = noteRequest(request);
    await routeOf(url)(request, response, url);
  } catch (error) {
    console.error(request.url, error);
    response.destroy();
  }
}

const sockets = new WebSocketServer({ noServer: true, perMessageDeflate: { threshold: 0 } });

// Sends each message back, but answers `credential` with the one that it was opened with, and `in fragments` with
// the same in two frames.
export function upgrade(request, socket, head) {
  noteRequest(request);
  if (!isAuthorized(request)) return socket.end("HTTP/1.1 401 Unauthorized\r\ncontent-length: 0\r\n\r\n");
  sockets.handleUpgrade(request, socket, head, (peer) => {
    const seen = credential(request);
    peer.on("error", console.error).on("message", (data, binary) => {
      if (`${data}` === "credential") return peer.send(`<${seen}>`);
      if (`${data}` !== "in fragments") return peer.send(data, { binary });
      peer.send(`<${seen.slice(0, 30)}`, { fin: false });
      peer.send(`${seen.slice(30)}>`);
    });
  });
}
