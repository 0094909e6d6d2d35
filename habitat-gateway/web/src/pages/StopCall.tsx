// Ending calls that still run, such as a server that a chat has started.

import type { Job } from "../api/types";
import { kinds } from "../events";
import { link } from "../route";
import { api } from "../session";
import { Confirm } from "../ui/forms";
import { useLoad } from "../ui/load";
import { Section } from "../ui/parts";
import { ACTIVE_STATUSES } from "./outcome";

export function StopCall({ id }: { id: number }) {
  const stop = () => api.post("processes/stop", { id });
  return (
    <Confirm verb="Stop it" label={`Stop call ${id}`} question={`Stop call ${id}?`} onConfirm={stop} isDanger>
      <p>Its processes are ended. What they have done stays done.</p>
    </Confirm>
  );
}

/** The calls of a job's agent that go on after its answer. */
export function BackgroundProcesses({ job }: { job: Job }) {
  const running = useLoad("", () => api.get("audit/running"), { on: kinds(/^call(\.finished)?$/) }).value?.items;
  const calls = running?.filter(({ conversation_id, facts }) => conversation_id === `job_${job.id}` && !facts?.job);
  if (!calls?.length || ACTIVE_STATUSES.includes(job.status)) return null;
  return (
    <Section title="Still running">
      {calls.map(({ id, command, facts }) => (
        <div key={id} class="row spread">
          <a class="lines wraps" href={link("activity", id)}>
            <code>{command ?? facts?.tool}</code>
          </a>
          <StopCall id={id} />
        </div>
      ))}
    </Section>
  );
}
