import type { CallCount } from "../api/types";
import { go } from "../route";
import { count, formatTime, number } from "../ui/text";

/** Rounds up to 4, 10, 20, 40, 100…, so that the middle of the axis is a whole number. */
function ceiling(most: number): number {
  const power = 10 ** Math.floor(Math.log10(Math.max(most, 4)));
  return [2, 4, 10].map((step) => step * power).find((top) => top >= Math.max(most, 4)) ?? most;
}

export function Chart({ counts, stepSeconds, range }: { counts: CallCount[]; stepSeconds: number; range: string }) {
  const top = ceiling(Math.max(...counts.map(({ calls }) => calls)));
  const height = (calls: number) => ({ height: calls > 0 ? `max(2px, ${(100 * calls) / top}%)` : "0" });
  const show = (event: MouseEvent) => {
    const since = (event.target as HTMLElement).closest<HTMLElement>("[data-at]")?.dataset.at;
    if (since)
      go("activity", undefined, {
        calls: true,
        since,
        until: new Date(Date.parse(since) + stepSeconds * 1000).toISOString(),
      });
  };
  const busiest = counts.reduce((one, other) => (other.calls > one.calls ? other : one));
  const summary = busiest.calls
    ? `The most were ${number(busiest.calls)}, at ${formatTime(busiest.at)}`
    : "There were none";
  return (
    <figure class="chart">
      <div class="scale" aria-hidden="true">
        <span>{number(top)}</span>
        <span>{number(top / 2)}</span>
        <span>0</span>
      </div>
      {/* biome-ignore lint/a11y/useKeyWithClickEvents: the Activity page has a filter by time */}
      <div class="bars" role="img" aria-label={`Calls in the last ${range}. ${summary}.`} onClick={show}>
        {counts.map(({ at, calls, denied }) => (
          <div key={at} data-at={at} title={`${formatTime(at)}: ${count(calls, "call")}, ${number(denied)} denied`}>
            <span class="denied" style={height(denied)} />
            <span class="allowed" style={height(calls - denied)} />
          </div>
        ))}
      </div>
      <figcaption>
        <span>{counts[0] && formatTime(counts[0].at)}</span>
        <span class="legend">
          <span class="allowed" /> allowed <span class="denied" /> denied something
        </span>
        <span>now</span>
      </figcaption>
    </figure>
  );
}
