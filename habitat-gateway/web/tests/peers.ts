import { readFileSync } from "node:fs";
import { join } from "node:path";
import { type Owner, REPOSITORY } from "./owner";

/** Puts it in the workspace as `server.mjs`. The file `description` there changes one of its tools. */
export function lendServer(owner: Owner) {
  owner.write("server.mjs", readFileSync(join(REPOSITORY, "tests/peers/unruly-server.js"), "utf8"));
}
