// A pip index and an npm registry, with what make-packages.sh made. Both clients check the hash of the download.

import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";

const [WHEEL, TARBALL] = ["greeting-1.0-py3-none-any.whl", "greeting-1.0.0.tgz"];
const read = (file) => readFileSync(`packages/${file}`);
const hash = (file, algorithm, form) => createHash(algorithm).update(read(file)).digest(form);

export function pip(request, response) {
  if (request.url === `/files/${WHEEL}`) return response.end(read(WHEEL));
  if (request.url !== "/simple/greeting/") return response.writeHead(404).end();
  const link = `<a href="/files/${WHEEL}#sha256=${hash(WHEEL, "sha256", "hex")}">${WHEEL}</a>`;
  response.writeHead(200, { "content-type": "text/html" }).end(`<!DOCTYPE html>${link}`);
}

export function npm(request, response, url) {
  const [name, version, download] = ["@acme/greeting", "1.0.0", `/@acme/greeting/-/${TARBALL}`];
  if (request.url === download) return response.end(read(TARBALL));
  if (request.url !== "/@acme%2fgreeting") return response.writeHead(404).end();
  const origin = `${request.socket.encrypted ? "https" : "http"}://${url.host}`;
  const dist = { tarball: origin + download, integrity: `sha512-${hash(TARBALL, "sha512", "base64")}` };
  response.writeHead(200, { "content-type": "application/json" });
  response.end(JSON.stringify({ name, "dist-tags": { latest: version }, versions: { [version]: { name, version, dist } } }));
}
