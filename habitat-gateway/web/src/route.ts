// The current page, taken from the address: `#/PAGE/PART?QUERY`.

import { type Query, queryString } from "./api/client";
import { Store } from "./store";

export interface Route {
  page: string;
  part: string | undefined;
  /** The part, if it is a number. */
  id: number | undefined;
  query: Record<string, string>;
}

export function currentRoute(): Route {
  const [, page, part, query] = location.hash.match(/^#\/(\w*)(?:\/(\w+))?(?:\?(.*))?$/) ?? [];
  return {
    page: page || (location.pathname === "/vault" ? "vault" : "overview"),
    part,
    id: part && /^\d+$/.test(part) ? Number(part) : undefined,
    query: Object.fromEntries(new URLSearchParams(query)),
  };
}

export const route = new Store(currentRoute());

export function link(page: string, part?: string | number, query: Query = {}): string {
  return `#/${page}${part === undefined ? "" : `/${part}`}${queryString(query)}`;
}

export function go(...to: Parameters<typeof link>) {
  location.hash = link(...to);
}
