// Hosts that take a key outside the headers, and hosts that issue a token in return for one.

import { randomBytes } from "node:crypto";
import { text } from "node:stream/consumers";
import { gzipSync } from "node:zlib";
import { credential, isAuthorized, SECRET } from "./credentials.js";
import { note } from "./log.js";

const issued = new Set();

function issue() {
  const token = `issued/${randomBytes(24).toString("hex")}`;
  issued.add(token);
  note("issued", { token });
  return token;
}

async function fieldsOf(request) {
  const body = await text(request);
  return body.startsWith("{") ? JSON.parse(body) : Object.fromEntries(new URLSearchParams(body));
}

const verdict = (response, isGood) => response.writeHead(isGood ? 200 : 401).end(isGood ? "welcome\n" : "unauthorized\n");

// The key is in the query's `key`, in the path after `/keyed/bot`, or in the body's `api_key`.
export async function keyed(request, response, url) {
  const places = [url.searchParams.get("key"), url.pathname.match(/bot([^/]*)/)?.[1], (await fieldsOf(request)).api_key];
  verdict(response, places.includes(SECRET));
}

// OAuth's client credentials and refresh tokens. It escapes slashes, as PHP does, and compresses if it may.
export async function oauth(request, response) {
  const { client_secret, refresh_token } = await fieldsOf(request);
  if (!isAuthorized(request) && client_secret !== SECRET && !issued.has(refresh_token)) return verdict(response, false);
  const reply = { access_token: issue(), refresh_token: issue(), token_type: "Bearer", expires_in: 60, tenant: "acme" };
  const body = JSON.stringify(reply).replaceAll("/", "\\/");
  const isPacked = request.headers["accept-encoding"]?.includes("gzip");
  response.writeHead(200, { "content-type": "application/json", ...(isPacked && { "content-encoding": "gzip" }) });
  response.end(isPacked ? gzipSync(body) : body);
}

// A container registry's token service.
export function registryToken(request, response) {
  if (!isAuthorized(request)) return verdict(response, false);
  const token = issue();
  const body = JSON.stringify({ token, access_token: token, expires_in: 300 });
  response.writeHead(200, { "content-type": "application/json", "content-length": body.length }).end(body);
}

// Takes only an issued token, and echoes it.
export function byToken(request, response) {
  if (!issued.has(credential(request))) return verdict(response, false);
  response.end(`welcome <${credential(request)}>\n`);
}
