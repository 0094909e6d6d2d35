// A job whose worker is an agent: each message, and what the worker made of it.

import { useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Approval, Attempt, JobDetail } from "../api/types";
import { link } from "../route";
import { api } from "../session";
import { useAction } from "../ui/action";
import { Button, Field, Form, Problem } from "../ui/forms";
import { type Loaded, useLoad } from "../ui/load";
import { Await, Output, StatusBadge } from "../ui/parts";
import { count, words } from "../ui/text";
import { Waiting } from "./Approvals";
import { Obstacles, ToolCalls, UNENDED } from "./outcome";
import { checkPrompt } from "./prompt";

const TURNS_AT_ONCE = 20;

/** A tool call's request names no job, so that of a like agent of the same caller can be taken for this one's. */
function isFor(job: JobDetail, { call_id, workspace, request }: Approval): boolean {
  if (call_id === job.attempts.at(-1)?.call_id) return true;
  const principal = job.principal === "owner" ? "worker" : job.principal;
  const isAlike = workspace === job.workspace && request?.profile === job.profile && request.principal === principal;
  // Only the chat worker is sure to tell of a call before it makes it.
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
    const isPassedOver = message < (newest?.message ?? 0);
    return (
      <li key={message} class="stack tight">
        <p class="said">{text}</p>
        {!attempt ? (
          <small>{isPassedOver ? "It was passed over." : "It has not been taken up yet."}</small>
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
              <Waiting approval={approval} place={place} onDecided={approvals.reload} />
            </li>
          ))}
      </ul>
      <Composer job={job} onChanged={onChanged} />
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
            <Output text={output} />
            <ToolCalls calls={tool_calls} />
            <a href={link("activity", call_id)}>Its whole record</a>
          </div>
        </details>
      )}
      {(answer || output) && <p class="reply">{(answer || output).trimEnd()}</p>}
      <Obstacles result={result} />
      {status !== "succeeded" && (
        <p class="row tight">
          <StatusBadge status={status} />
          {failure && <small>{words(failure)}</small>}
        </p>
      )}
    </>
  );
}

/** It stays in sight as the conversation grows, unless the reader has scrolled away from it. */
function Composer({ job, onChanged }: Omit<Props, "approvals">) {
  const action = useAction();
  const [message, setMessage] = useState("");
  const box = useRef<HTMLDivElement>(null);
  const isInSight = useRef(true);
  useLayoutEffect(() => {
    const [own, pane] = [box.current, box.current?.closest(".pane")];
    if (!own || !pane) return;
    const look = () => {
      const end = pane.querySelector(".waiting") ?? own;
      isInSight.current = end.getBoundingClientRect().top < pane.getBoundingClientRect().bottom;
    };
    const growth = new ResizeObserver(() => {
      if (!isInSight.current) return;
      // A request is shown from its start, or its buttons could be in sight without its command.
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
    await api.post("jobs/message", { id: job.id, message });
    setMessage((now) => (now === message ? "" : now));
    onChanged();
  };
  const stop = () => action.run(() => api.post("jobs/cancel", { id: job.id }).then(onChanged));
  const buttons = UNENDED.includes(job.status) ? <Button onClick={stop}>Stop</Button> : <small>or Ctrl+Enter</small>;
  return (
    <div ref={box} class="composer">
      <Form submit="Send" busy="Sending…" onSubmit={send} buttons={buttons}>
        <Field label="Message" value={message} onInput={setMessage} lines={2} isRequired />
      </Form>
      <Problem text={action.problem} />
    </div>
  );
}
