// Shows an agent's job as a conversation: each message, followed by the agent's reply.

import { useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Approval, Attempt, JobWithJobContent as JobDetail } from "../api/types";
import { link } from "../route";
import { api } from "../session";
import { useAction } from "../ui/action";
import { Button, Field, Form, Problem } from "../ui/forms";
import { useIdempotent } from "../ui/idempotency";
import { type Loaded, useLoad } from "../ui/load";
import { Output, plainLog } from "../ui/Output";
import { Await, StatusBadge } from "../ui/parts";
import { count, words } from "../ui/text";
import { PendingApproval } from "./Approvals";
import { ACTIVE_STATUSES, ResultProblems, ToolCalls } from "./outcome";
import { checkPrompt } from "./prompt";
import { BackgroundProcesses } from "./StopCall";

const TURNS_AT_ONCE = 20;

/** A tool call's approval names no job, so this also matches other agents with the same caller, workspace and profile. */
function isFor(job: JobDetail, { call_id, workspace, request }: Approval): boolean {
  if (call_id === job.attempts.at(-1)?.call_id) return true;
  const principal = job.principal === "owner" ? "worker" : job.principal;
  const isAlike = workspace === job.workspace && request?.profile === job.profile && request.principal === principal;
  // Only the chat worker always reports a tool call before making it.
  const mayWait = job.worker !== "chat" || job.tool_calls.some(({ status }) => status === "running");
  return job.status === "running" && isAlike && mayWait;
}

interface Props {
  job: JobDetail;
  approvals: Loaded<Approval[]>;
  onChanged(): void;
}

export function Conversation({ job, approvals, onChanged }: Props) {
  const said = [String(job.input?.prompt ?? ""), ...job.messages];
  const [first, setFirst] = useState(Math.max(0, said.length - TURNS_AT_ONCE));
  const newest = job.attempts.at(-1);
  const turn = (text: string, message: number) => {
    const attempt = job.attempts.findLast((one) => one.message === message);
    const isSkipped = message < (newest?.message ?? 0);
    return (
      <li key={message} class="stack tight">
        <p class="said">{text}</p>
        {!attempt ? (
          <small>{isSkipped ? "It was passed over." : "It has not been taken up yet."}</small>
        ) : attempt === newest ? (
          <Reply attempt={attempt} detail={job} />
        ) : (
          <EarlierReply id={job.id} attempt={attempt} />
        )}
      </li>
    );
  };
  return (
    <>
      {first > 0 && <Button onClick={() => setFirst(Math.max(0, first - TURNS_AT_ONCE))}>Show earlier messages</Button>}
      <ul class="stack" aria-label="Conversation">
        {said.map((text, message) => message >= first && turn(text, message))}
        {approvals.value
          ?.filter((one) => isFor(job, one))
          .map((approval, place) => (
            <li key={`approval ${approval.id}`}>
              <PendingApproval approval={approval} place={place} onDecided={approvals.reload} />
            </li>
          ))}
      </ul>
      <Composer job={job} onChanged={onChanged} />
      <BackgroundProcesses job={job} />
    </>
  );
}

function EarlierReply({ id, attempt }: { id: number; attempt: Attempt }) {
  const detail = useLoad(`${attempt.number}`, () => api.get(`jobs/get/${id}`, { attempt: attempt.number }));
  return <Await loaded={detail}>{(detail) => <Reply attempt={attempt} detail={detail} />}</Await>;
}

function Reply({ attempt: { status, failure, call_id }, detail }: { attempt: Attempt; detail: JobDetail }) {
  const { result, output, tool_calls } = detail;
  const answer = typeof result?.answer === "string" ? result.answer : "";
  const hasMoreThanItsAnswer = tool_calls.length > 0 || output.trim() !== answer.trim();
  return (
    <>
      {answer && hasMoreThanItsAnswer && (
        <details>
          <summary>{tool_calls.length > 0 ? count(tool_calls.length, "tool call") : "Its log"}</summary>
          <div class="stack tight">
            <Output text={output} isLog />
            <ToolCalls calls={tool_calls} />
            <a href={link("activity", call_id)}>Its whole record</a>
          </div>
        </details>
      )}
      {(answer || output) && <p class="reply">{(answer || plainLog(output)).trimEnd()}</p>}
      <ResultProblems result={result} />
      {status !== "succeeded" && (
        <p class="row tight">
          <StatusBadge status={status} />
          {failure && <small>{words(failure)}</small>}
        </p>
      )}
    </>
  );
}

/** The message box. It stays in view as the conversation grows, unless the user has scrolled away. */
function Composer({ job, onChanged }: Omit<Props, "approvals">) {
  const action = useAction();
  const [message, setMessage] = useState("");
  const once = useIdempotent();
  const box = useRef<HTMLDivElement>(null);
  const isVisible = useRef(true);
  useLayoutEffect(() => {
    const [own, pane] = [box.current, box.current?.closest(".pane")];
    if (!own || !pane) return;
    const look = () => {
      const end = pane.querySelector(".waiting") ?? own;
      isVisible.current = end.getBoundingClientRect().top < pane.getBoundingClientRect().bottom;
    };
    const growth = new ResizeObserver(() => {
      if (!isVisible.current) return;
      // Scroll to the top of an approval, so that its buttons are never visible without its command.
      const request = pane.querySelector(".waiting");
      (request ?? own).scrollIntoView({ block: request ? "start" : "nearest" });
    });
    growth.observe(own.previousElementSibling ?? own);
    pane.addEventListener("scroll", look);
    return () => {
      growth.disconnect();
      pane.removeEventListener("scroll", look);
    };
  }, []);
  const send = async () => {
    await checkPrompt(job.worker, message);
    await once(message, (idempotencyKey) => api.post("jobs/message", { id: job.id, message }, { idempotencyKey }));
    setMessage((now) => (now === message ? "" : now));
    onChanged();
  };
  const stop = () => action.run(() => api.post("jobs/cancel", { id: job.id }).then(onChanged));
  const buttons = ACTIVE_STATUSES.includes(job.status) ? (
    <Button onClick={stop}>Stop</Button>
  ) : (
    <small>or Ctrl+Enter</small>
  );
  return (
    <div ref={box} class="composer">
      <Form submit="Send" busy="Sending…" onSubmit={send} buttons={buttons}>
        <Field label="Message" value={message} onInput={setMessage} lines={2} isRequired />
      </Form>
      <Problem text={action.problem} />
    </div>
  );
}
