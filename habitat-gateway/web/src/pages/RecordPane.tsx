import { useRef, useState } from "preact/hooks";
import type { Approval, AuditDetail, Traffic } from "../api/types";
import { link } from "../route";
import { api } from "../session";
import { Button } from "../ui/forms";
import { useLoad } from "../ui/load";
import { Output } from "../ui/Output";
import { Await, Badge, Facts, Pane, Section, StatusBadge } from "../ui/parts";
import { count, formatDuration, formatTime, size } from "../ui/text";
import { ApprovalDetails, headline } from "./ApprovalDetails";
import { Changes } from "./Changes";
import { ItemLink, useCallerNames } from "./names";
import { Input, Members, OtherArguments, ResultProblems, ToolCalls } from "./outcome";
import { changeTitle } from "./RecordRow";
import { withAllPages } from "./records";
import { StopCall } from "./StopCall";

const STREAMS = { stdin: "Input", stdout: "Output", stderr: "Error output" } as const;
/** The members of a result that are left out of its generic list. */
const SHOWN_ELSEWHERE = [
  "denials",
  "held_back",
  "changes",
  "error",
  "status",
  "exit_code",
  "duration_ms",
  "jail",
  "unrecorded_bytes",
];
const ALLOWANCES: Record<string, string> = { once: "Once", timed: "For a while", always: "From then on" };
const CONNECTIONS_AT_FIRST = 50;

export function RecordPane({ id, back }: { id: number; back: string }) {
  const isWhole = useRef(false);
  const detail = useLoad(
    "",
    () => api.get(`audit/get/${id}`).then((first) => (isWhole.current ? withAllPages(first) : first)),
    { on: ({ record }) => record === id },
  );
  const loadRest = () => {
    isWhole.current = true;
    if (detail.value?.next_after) detail.reload();
  };
  const record = detail.value?.record;
  const title = !record ? `Record ${id}` : record.status ? `Call ${id}` : changeTitle(record);
  return (
    <Pane title={title} back={back} badge={record?.status && <StatusBadge status={record.status} />}>
      <Await loaded={detail}>{(detail) => <RecordDetail detail={detail} loadRest={loadRest} />}</Await>
      {detail.value?.next_after && <Button onClick={loadRest}>Load the rest of the output</Button>}
    </Pane>
  );
}

/** The audit keeps what the owner was shown, unless that has been pruned. */
function approvalOf({ record, input }: AuditDetail): Approval | undefined {
  const isKept = record.kind.startsWith("approval.") && (input?.request || input?.change);
  return isKept ? (input as unknown as Approval) : undefined;
}

function RecordDetail({ detail, loadRest }: { detail: AuditDetail; loadRest(): void }) {
  const approval = approvalOf(detail);
  const { record, input, result, network } = detail;
  const { facts, workspace, conversation_id } = record;
  const items = facts?.items ?? (facts?.item ? [facts.item] : []);
  const filter = (name: string, value: string | null) =>
    value && <a href={link("activity", undefined, { [name]: value })}>{value}</a>;
  const unrecorded = Number(result?.unrecorded_bytes ?? 0);
  return (
    <>
      {detail.pruned && <p class="note">The audit no longer keeps all of its input and output.</p>}
      {record.status === "running" && !facts?.job && (
        <div class="row">
          <StopCall id={record.id} />
        </div>
      )}
      {approval && <p>{headline(approval)}.</p>}
      {approval ? <ApprovalDetails approval={approval} /> : <Input input={input} />}
      <ResultProblems result={result} />
      <Facts
        facts={[
          ["When", formatTime(record.at)],
          ["By", useCallerNames()(record.principal)],
          ["Allowed", ALLOWANCES[String(facts?.allowed)]],
          ["Workspace", !approval && filter("workspace", workspace)],
          ["Conversation", filter("conversation_id", conversation_id)],
          ["Tool", facts?.tool],
          ["Profile", facts?.profile],
          ["Jail", result?.jail as string],
          ["Job", facts?.job && <a href={link("jobs", facts.job)}>{`Job ${facts.job}`}</a>],
          ["Items", items.map((id) => <ItemLink key={id} id={id} />)],
          ["Exit code", record.exit_code?.toString()],
          ["Took", record.duration_ms !== null && formatDuration(record.duration_ms)],
        ]}
      />
      {record.status && !["refused", "pending"].includes(record.status) && (
        <Changes
          choice={{ call: record.id }}
          on={(event) => event.record === record.id && event.kind === "call.finished"}
        />
      )}
      {(["stdin", "stdout", "stderr"] as const).map(
        (stream) =>
          detail[stream] && (
            <Section key={stream} title={STREAMS[stream]}>
              <Output text={detail[stream]} isLog={stream !== "stdin"} loadRest={loadRest} />
            </Section>
          ),
      )}
      {unrecorded > 0 && <p class="note">A further {size(unrecorded)} of output were not recorded.</p>}
      <ToolCalls calls={detail.tool_calls} />
      {network.length > 0 && <Connections network={network} />}
      {!approval && <OtherArguments title={record.status ? "Arguments" : "Content"} input={input} tool={facts?.tool} />}
      <Members title="Result" object={result} except={SHOWN_ELSEWHERE} />
      <Members
        title="Details"
        object={facts}
        except={["tool", "profile", "items", "item", "job", "approval", "allowed", "request"]}
      />
    </>
  );
}

function Connections({ network }: { network: Traffic[] }) {
  const [most, setMost] = useState(CONNECTIONS_AT_FIRST);
  return (
    <Section title="Connections">
      {network.slice(0, most).map((one) => (
        <div key={one.number} class="row spread">
          <span class="lines wraps">
            <code>{[one.method, one.target + (one.path ?? "")].filter(Boolean).join(" ")}</code>
            <small>
              {one.kind} · {one.refused ?? `${size(one.sent)} sent, ${size(one.received)} received`}
              {one.items.length > 0 && ` · with item ${one.items.join(", ")}`}
            </small>
          </span>
          {one.refused ? <Badge tone="warn">refused</Badge> : one.status && <Badge>{one.status}</Badge>}
        </div>
      ))}
      {network.length > most && (
        <Button onClick={() => setMost(most * 10)}>Show more of {count(network.length, "connection")}</Button>
      )}
    </Section>
  );
}
