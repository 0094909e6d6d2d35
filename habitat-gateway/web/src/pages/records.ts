// Whole audit records, whose output comes in pages.

import type { Query } from "../api/client";
import type { AuditDetail } from "../api/types";
import { api } from "../session";

/** Merges two pages by `number`. The later page's entry replaces the earlier one. */
const merged = <T extends { number: number }>(earlier: T[], later: T[]) => [
  ...new Map([...earlier, ...later].map((one) => [one.number, one])).values(),
];

export async function withAllPages(first: AuditDetail): Promise<AuditDetail> {
  const whole = { ...first };
  while (whole.next_after !== null) {
    const page = await api.get(`audit/get/${whole.record.id}`, { after: whole.next_after });
    for (const stream of ["stdin", "stdout", "stderr"] as const) whole[stream] += page[stream];
    whole.network = merged(whole.network, page.network);
    whole.tool_calls = merged(whole.tool_calls, page.tool_calls);
    whole.next_after = page.next_after;
  }
  return whole;
}

/** Downloads the matching records as JSON Lines. `onProgress` gets the count so far, and returns false to cancel. */
export async function exportRecords(filters: Query, onProgress: (count: number) => boolean) {
  const parts: Blob[] = [];
  let count = 0;
  for (let after: number | undefined; ; ) {
    const { items } = await api.get("audit/export", { ...filters, after, limit: 1000 });
    if (items.length === 0) break;
    const lines = [];
    for (const item of items) lines.push(`${JSON.stringify(await withAllPages(item))}\n`);
    parts.push(new Blob(lines));
    count += items.length;
    after = items.at(-1)?.record.id;
    if (!onProgress(count)) return;
  }
  const href = URL.createObjectURL(new Blob(parts, { type: "application/jsonl" }));
  Object.assign(document.createElement("a"), { href, download: "habitat-audit.jsonl" }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
