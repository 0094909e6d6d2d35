// The public HTTP API, for the console and the extension alike.

import type { Routes } from "./types";

/** Turns a route such as `jobs/get/{id}` into the pattern that its paths match. */
type ByPath<Table> = {
  [Name in keyof Table as Name extends `${infer Start}{id}` ? `${Start}${number}` : Name]: Table[Name];
};
type Reads = ByPath<Routes["get"]>;
type Writes = ByPath<Routes["post"]>;

export type Query = Record<string, string | number | boolean | null | undefined>;
type Listing = "approvals/list" | "tokens/listForSubject" | "vault/list";

const PAGE_ITEMS = 1000;

/** A request that failed. Its status is 0 if there was no answer. */
export class Fault extends Error {
  constructor(
    readonly status: number,
    readonly code: string,
    message: string,
  ) {
    super(message);
  }
}

export const hasStatus = (error: unknown, status: number) => error instanceof Fault && error.status === status;
export const messageOf = (error: unknown) => (error instanceof Error ? error.message : String(error));

/** Builds `?name=value&…`, leaving out absent and empty values. */
export function queryString(query: Query): string {
  const given = Object.entries(query).filter(([, value]) => value !== undefined && value !== null && value !== "");
  return given.length > 0 ? `?${new URLSearchParams(given.map(([name, value]) => [name, String(value)]))}` : "";
}

export class Client {
  constructor(
    private readonly address: string,
    private readonly token: () => string | null,
    private readonly onUnauthorized?: () => void,
  ) {}

  async get<R extends keyof Reads>(route: R, query: Query = {}): Promise<Reads[R]["response"]> {
    return (await this.send(route + queryString(query))).json();
  }

  async post<R extends keyof Writes>(
    route: R,
    body?: Writes[R] extends { request: infer Body } ? Body : never,
    { signal, idempotencyKey }: { signal?: AbortSignal; idempotencyKey?: string } = {},
  ): Promise<Writes[R]["response"]> {
    const headers: HeadersInit = idempotencyKey ? { "idempotency-key": idempotencyKey } : {};
    return (await this.send(route, { method: "POST", body: JSON.stringify(body ?? {}), headers, signal })).json();
  }

  /** Every page of a list. */
  async all<R extends Listing>(route: R, query: Query = {}): Promise<Reads[R]["response"]["items"]> {
    const items: { id: number }[] = [];
    for (;;) {
      const page: { items: { id: number }[] } = await this.get(route, {
        ...query,
        limit: PAGE_ITEMS,
        after: items.at(-1)?.id,
      });
      items.push(...page.items);
      // Large diffs can shorten a page of approvals, so only an empty page ends that list.
      const isLast = page.items.length < (route === "approvals/list" ? 1 : PAGE_ITEMS);
      if (isLast) return items as Reads[R]["response"]["items"];
    }
  }

  async send(route: string, init: RequestInit = {}): Promise<Response> {
    const token = this.token();
    const headers = new Headers(init.headers);
    if (token) headers.set("authorization", `Bearer ${token}`);
    const options: RequestInit = { ...init, headers, credentials: "omit", redirect: "error" };
    const response = await fetch(`${this.address}/rpc/v1/${route}`, options).catch(() => {
      throw new Fault(0, "unreachable", "the service does not answer; start it with `anima service start`");
    });
    if (response.ok) return response;
    if (response.status === 401 && token && token === this.token()) this.onUnauthorized?.();
    const error = (await response.json().catch(() => null))?.error;
    throw new Fault(response.status, error?.code ?? "", error?.message ?? `the answer was HTTP ${response.status}`);
  }
}
