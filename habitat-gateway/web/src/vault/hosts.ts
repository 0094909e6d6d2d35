import type { Delivery } from "../api/types";
import { call } from "./wasm";

/** The hosts in the service's spelling and order, for which a User item must be sealed. */
export const canonicalHosts = (hosts: string[], delivery: Delivery) => call("canonical_hosts", [hosts, delivery]);

/** The canonical spelling omits port 443. This puts it back, because an ssh key's host without a port means port 22. */
export const withPort = (host: string) => (/:\d+$/.test(host) ? host : `${host}:443`);

/** The item as the command line would broker it, if its value is of a known kind. */
export const recognize = (username: string, password: string | null | undefined) =>
  password ? call("recognize", [username || null, [["password", password]]]) : null;
