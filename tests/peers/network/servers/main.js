// main.js SECRET API_PORT
//
// Starts every server that is written in JavaScript, and then makes the file `serve.ready`.

import { createHash } from "node:crypto";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import http from "node:http";
import http2 from "node:http2";
import https from "node:https";
import net from "node:net";
import tls from "node:tls";
import { note } from "./log.js";
import { nameServer } from "./names.js";
import { httpProxy, relay, socksProxy } from "./proxies.js";
import { answer, upgrade } from "./web.js";

const identity = (name) => ({ key: readFileSync("tls/server.key"), cert: readFileSync(`tls/${name}.pem`) });
const secure = {
  ...identity("server"),
  SNICallback(name, done) {
    const flaw = name.match(/^(expired|misnamed|untrusted)\./)?.[1];
    done(null, flaw && tls.createSecureContext(identity(flaw)));
  },
};

const web = (server) =>
  Object.assign(server.on("request", answer).on("upgrade", upgrade), { keepAliveTimeout: 0 });

// With libcurl 7.88, a large `git push` can hang if it runs out of HTTP/2 window near its end.
function bothProtocols() {
  const window = 16 << 20;
  // In MB. A hundred streams of a MiB each may wait on one connection.
  const options = { ...secure, allowHTTP1: true, maxSessionMemory: 200, settings: { initialWindowSize: window } };
  return http2.createSecureServer(options).on("session", (session) => session.setLocalWindowSize(window));
}

// Speaks first, and answers only once the client has closed its half.
function digest(socket) {
  const hash = createHash("sha256");
  socket.write("hello\n");
  socket.on("data", (data) => hash.update(data)).on("end", () => socket.end(`${hash.digest("hex")}\n`));
}

const servers = {
  80: web(http.createServer()),
  443: web(bothProtocols()),
  1080: socksProxy(),
  3128: httpProxy(),
  4431: web(https.createServer(secure)),
  7000: net.createServer({ allowHalfOpen: true }, digest),
  8080: web(http.createServer()),
  8443: web(bothProtocols()),
};
for (const [port, server] of Object.entries(servers)) {
  server.prependListener("connection", (socket) => {
    note("connection", { address: socket.localAddress?.replace("::ffff:", ""), port: Number(port) });
    socket.on("error", () => {});
  });
  await once(server.listen(port), "listening");
}
await once(nameServer().bind(53, "203.0.113.53"), "listening");

// This socket was made outside the namespace, and is the test's way to the service's HTTP API.
net.createServer({ allowHalfOpen: true }, (client) => relay(client, "127.0.0.1", process.argv[3])).listen({ fd: 0 });

writeFileSync("serve.ready", "");
