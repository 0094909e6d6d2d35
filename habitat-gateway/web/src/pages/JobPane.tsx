import { useState } from "preact/hooks";
import type { Approval, JobWithJobContent as JobDetail } from "../api/types";
import { link } from "../route";
import { api } from "../session";
import { useAction } from "../ui/action";
import { Button, Confirm, Field, Problem, Select } from "../ui/forms";
import { type Loaded, useLoad } from "../ui/load";
import { Output } from "../ui/Output";
import { Await, Facts, Pane, Section, StatusBadge } from "../ui/parts";
import { formatTime, size, words } from "../ui/text";
import { Changes } from "./Changes";
import { Conversation } from "./Conversation";
import { useCallerNames } from "./names";
import { ACTIVE_STATUSES, Input, OtherArguments, ResultProblems } from "./outcome";

const OUTCOMES = [
  ["failed", "It failed"],
  ["succeeded", "It succeeded"],
] as const;

export function JobPane({ id, back, approvals }: { id: number; back: string; approvals: Loaded<Approval[]> }) {
  const [attempt, setAttempt] = useState("");
  const [isOver, setOver] = useState(true);
  const load = async () => {
    const job = await api.get(`jobs/get/${id}`, { attempt });
    setOver(!ACTIVE_STATUSES.includes(job.status));
    return job;
  };
  const job = useLoad(attempt, load, { on: ({ facts }) => facts?.job === id, everyMs: isOver ? undefined : 500 });
  const numbers = job.value?.attempts.slice(0, -1).map(({ number }) => [`${number}`, `Attempt ${number}`] as const);
  return (
    <Pane title={`Job ${id}`} back={back} badge={job.value && <StatusBadge status={job.value.status} />}>
      <Await loaded={job}>
        {(detail) => (
          <>
            <Controls job={detail} onChanged={job.reload} />
            {detail.waiting_for && <p class="note warn">It waits: {detail.waiting_for}</p>}
            {detail.worker !== "command" ? (
              <Conversation job={detail} approvals={approvals} onChanged={job.reload} />
            ) : (
              <>
                <Input input={detail.input} />
                {!!numbers?.length && (
                  <Select
                    label="Show"
                    value={attempt}
                    options={[["", "The newest attempt"], ...numbers]}
                    onChange={setAttempt}
                  />
                )}
                <Progress job={detail} attempt={attempt} />
              </>
            )}
            {detail.attempts.length > 0 && <Changes choice={{ job: id }} on={({ facts }) => facts?.job === id} />}
            <About job={detail} />
          </>
        )}
      </Await>
    </Pane>
  );
}

function Controls({ job: { id, status }, onChanged }: { job: JobDetail; onChanged(): void }) {
  const action = useAction();
  const [outcome, setOutcome] = useState<"failed" | "succeeded">("failed");
  const [note, setNote] = useState("");
  const control = (verb: "pause" | "resume" | "cancel" | "retry" | "reconcile", more: object = {}) =>
    api.post(`jobs/${verb}`, { id, ...more }).then(onChanged);
  if (status === "succeeded") return null;
  return (
    <>
      {status === "interrupted" && (
        <p class="note warn">It was cut off, and may have done none, some or all of its work.</p>
      )}
      <div class="row">
        {ACTIVE_STATUSES.includes(status) ? (
          <>
            <Button
              isInert={action.isBusy}
              onClick={() => action.run(() => control(status === "paused" ? "resume" : "pause"))}
            >
              {status === "paused" ? "Resume" : "Pause"}
            </Button>
            <Confirm
              key="cancel"
              verb="Cancel job"
              question={`Cancel job ${id}?`}
              onConfirm={() => control("cancel")}
              isDanger
            >
              <p>Its processes are ended. What they have done stays done.</p>
            </Confirm>
          </>
        ) : (
          <Confirm key="retry" verb="Retry" question={`Run job ${id} again?`} onConfirm={() => control("retry")}>
            <p>Its effects may repeat.</p>
          </Confirm>
        )}
        {status === "interrupted" && (
          <Confirm
            verb="Reconcile"
            question="What did it come to?"
            onConfirm={() => control("reconcile", { outcome, note: note || undefined })}
          >
            <Select label="Outcome" value={outcome} options={OUTCOMES} onChange={setOutcome} />
            <Field label="How you know" value={note} onInput={setNote} />
          </Confirm>
        )}
      </div>
      <Problem text={action.problem} />
    </>
  );
}

function Progress({ job, attempt }: { job: JobDetail; attempt: string }) {
  const call = (attempt ? job.attempts[Number(attempt) - 1] : job.attempts.at(-1))?.call_id;

  return (
    <>
      <ResultProblems result={job.result} />

      {call !== undefined && (
        <Section title="Output">
          {job.offset > 0 && (
            <small>
              The first {size(job.offset)} are in <a href={link("activity", call)}>its record</a>.
            </small>
          )}
          {job.output ? <Output text={job.output} isLog follows /> : <small>It has printed nothing.</small>}
        </Section>
      )}
    </>
  );
}

function About({ job }: { job: JobDetail }) {
  const attempts = job.attempts.map(({ number, status, call_id, started_at, exit_code, failure, finding }) => (
    <p key={number}>
      <a href={link("activity", call_id)}>{formatTime(started_at)}</a> · {words(status)}
      {!!exit_code && `, exit code ${exit_code}`}
      {failure && `, ${words(failure)}`}
      {finding && `, found to have ${finding.outcome}`}
    </p>
  ));
  return (
    <>
      <Facts
        facts={[
          ["Submitted", `${formatTime(job.created_at)}, by ${useCallerNames()(job.principal)}`],
          ["Workspace", job.workspace],
          ["Profile", job.profile],
          ["Worker", job.worker],
          ["Attempts", attempts],
          [
            "Audit",
            <a key="all" href={link("activity", undefined, { job: job.id })}>
              All its records
            </a>,
          ],
        ]}
      />
      <OtherArguments title="Arguments" input={job.input} />
    </>
  );
}
