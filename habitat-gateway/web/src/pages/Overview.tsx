import { useState } from "preact/hooks";
import type { Approval, CallCount, Status } from "../api/types";
import { kinds } from "../events";
import { link } from "../route";
import { api } from "../session";
import { Prose, Segments } from "../ui/forms";
import { type Loaded, useLoad } from "../ui/load";
import { Await, Card, Empty, PageHead, Relative } from "../ui/parts";
import { number } from "../ui/text";
import { Chart } from "./Chart";
import { withCommands } from "./names";
import { ProcessTree } from "./ProcessTree";
import { RecordList } from "./RecordRow";

const RANGES = {
  "5 minutes": { step_seconds: 5, steps: 60 },
  hour: { step_seconds: 60, steps: 60 },
  day: { step_seconds: 1800, steps: 48 },
  week: { step_seconds: 10_800, steps: 56 },
};
const CHOICES = [
  ["5 minutes", "5 min"],
  ["hour", "Hour"],
  ["day", "Day"],
  ["week", "Week"],
] as const;

const onCalls = kinds(/^call(\.finished)?$/);

export function Overview({ approvals }: { approvals: Loaded<Approval[]> }) {
  const [range, setRange] = useState<keyof typeof RANGES>("hour");
  const status = useLoad("", () => api.get("status/get"), { on: () => false });
  const counts = useLoad(range, () => api.get("audit/counts", RANGES[range]), {
    // Counting a long range is too slow to repeat after every call.
    on: RANGES[range].step_seconds <= 60 ? onCalls : undefined,
    everyMs: Math.min(RANGES[range].step_seconds, 30) * 1000,
  });
  const running = useLoad("", () => api.get("audit/running").then(withCommands), { on: onCalls });
  const denied = useLoad(
    "",
    () => api.get("audit/list", { denied: true, calls: true, newest_first: true, limit: 3 }).then(withCommands),
    {
      on: onCalls,
    },
  );
  const processes = useLoad("", () => api.get("processes/list"), { on: onCalls, everyMs: 2000 });
  const total = (key: keyof Omit<CallCount, "at">) => counts.value?.items.reduce((sum, step) => sum + step[key], 0);
  const since = counts.value?.items[0]?.at;
  const waiting = approvals.value?.length;
  return (
    <>
      <PageHead title="Overview">{status.value && <About status={status.value} />}</PageHead>
      {status.value && status.value.jail !== "full" && (
        <p class="note warn">
          <span>
            {status.value.jail ? "The jail is reduced: it is weaker, and has no network. " : "No command can run. "}
            <Prose text="`anima doctor` says why." />
          </span>
        </p>
      )}
      <div class="figures">
        <Figure label="Waiting for you" value={waiting} href={link("approvals")} isUrgent={!!waiting} />
        <Figure label="Running now" value={running.value?.length} href={link("activity")} />
        <Figure
          label={`Calls, last ${range}`}
          value={total("calls")}
          href={link("activity", undefined, { since, calls: true })}
        />
        <Figure
          label={`Denied, last ${range}`}
          value={total("denied")}
          href={link("activity", undefined, { since, calls: true, denied: true })}
        />
      </div>
      <Card title="Calls" tools={<Segments label="Range" value={range} options={CHOICES} onChange={setRange} />}>
        <Await loaded={counts}>
          {({ items }) => <Chart counts={items} stepSeconds={RANGES[range].step_seconds} range={range} />}
        </Await>
      </Card>
      <div class="columns">
        <Card title="Running">
          <Await loaded={running}>
            {(records) => (records.length ? <RecordList records={records} /> : <Empty title="Nothing is running" />)}
          </Await>
        </Card>
        <Card title="Last denied">
          <Await loaded={denied}>
            {(records) => (records.length ? <RecordList records={records} /> : <Empty title="Nothing was denied" />)}
          </Await>
        </Card>
      </div>
      <Card title="Processes">
        <Await loaded={processes}>{({ items }) => <ProcessTree processes={items} />}</Await>
      </Card>
    </>
  );
}

function About({ status }: { status: Status }) {
  return (
    <small>
      Version {status.version} · started <Relative time={status.started_at} />
      {status.jail && ` · ${status.jail} jail`}
    </small>
  );
}

function Figure({ label, value, href, isUrgent }: { label: string; value?: number; href: string; isUrgent?: boolean }) {
  return (
    <a class={`card figure ${isUrgent ? "urgent" : ""}`} href={href}>
      <span>{label}</span>
      <strong>{value === undefined ? "–" : number(value)}</strong>
    </a>
  );
}
