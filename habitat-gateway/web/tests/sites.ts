// Web sites with a login form, for the extension to fill.

import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import type { Cleanup } from "./owner";

const FORM =
  '<form><input id="name"><input type="password" hidden id="unseen"><input type="password" id="secret"></form>';

/** Serves the same login page under every name. With `?frame=HOST` it has only a frame around that host's. */
export async function sites(test: Cleanup): Promise<(host: string) => string> {
  const at = (host: string) => `http://${host}:${(server.address() as AddressInfo).port}`;
  const server = createServer((request, response) => {
    const framed = request.url?.split("?frame=")[1];
    response.setHeader("content-type", "text/html").end(framed ? `<iframe src="${at(framed)}"></iframe>` : FORM);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  test.after(() => void server.close());
  return at;
}
