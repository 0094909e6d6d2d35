// A list with the newest first, which grows at its top as things happen and at its end as it is scrolled.

import { useMemo, useState } from "preact/hooks";
import type { Event as AuditEvent } from "../api/types";
import { type Loaded, useLoad } from "./load";

export const FEED_PAGE = 100;

export interface Feed<T> extends Loaded<{ rows: T[]; hasOlder: boolean }> {
  /** True while the list is scrolled down. New rows are then held back, so that the visible ones do not move. */
  isPaused: boolean;
  onScroll(place: { isAtTop: boolean; isNearEnd: boolean }): void;
}

export function useFeed<T extends { id: number }>(
  key: string,
  page: (after?: number) => Promise<T[]>,
  on: (event: AuditEvent) => boolean,
): Feed<T> {
  const place = useMemo(() => ({ key, isAtTop: true, isNearEnd: false }), [key]);
  const [, redraw] = useState({});
  const loaded = useLoad<{ rows: T[]; hasOlder: boolean }>(
    key,
    async (last) => {
      if (last && !place.isAtTop && !(place.isNearEnd && last.hasOlder)) return last;
      const kept = last && !place.isAtTop ? last.rows : [];
      const rows = await page(kept.at(-1)?.id);
      return { rows: kept.concat(rows), hasOlder: rows.length === FEED_PAGE };
    },
    { on: (event) => place.isAtTop && on(event) },
  );
  return {
    ...loaded,
    isPaused: !place.isAtTop,
    onScroll({ isAtTop, isNearEnd }) {
      const hasChanged = isAtTop !== place.isAtTop;
      Object.assign(place, { isAtTop, isNearEnd });
      if (hasChanged) redraw({});
      if (isAtTop ? hasChanged : isNearEnd && loaded.value?.hasOlder) loaded.reload();
    },
  };
}
