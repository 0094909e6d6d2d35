import type { AuditRecord } from "../api/types";
import { link } from "../route";
import { useNow } from "../ui/now";
import { Badge, StatusBadge } from "../ui/parts";
import { Row } from "../ui/Rows";
import { baseName, count, formatDuration, formatTime, words } from "../ui/text";
import { useCallerNames } from "./names";

const SUBJECTS = ["item", "job", "token", "approval"];

/** The title of a record that is not a call, such as `Item 4 added`. */
export function changeTitle({ kind, facts }: AuditRecord): string {
  const [subject = "", ...rest] = kind.split(".");
  const id = SUBJECTS.includes(subject) ? facts?.[subject] : undefined;
  const text = words([subject, id, ...rest].filter((part) => part !== undefined).join(" "));
  return text.charAt(0).toUpperCase() + text.slice(1);
}

export function RecordRow({ record }: { record: AuditRecord }) {
  const { at, status, facts, command, workspace, duration_ms, denials } = record;
  const below = [
    formatTime(at),
    useCallerNames()(record.principal),
    workspace && baseName(workspace),
    facts?.tool !== "terminal_run" && command && facts?.tool,
    !!duration_ms && formatDuration(duration_ms),
  ];
  return (
    <Row
      title={status ? command || facts?.tool || "call" : changeTitle(record)}
      look={status ? "code" : "muted"}
      below={below}
    >
      {status === "running" && <Elapsed since={at} />}
      {denials > 0 && <Badge tone="warn">{count(denials, "denial")}</Badge>}
      {status && <StatusBadge status={status} />}
    </Row>
  );
}

function Elapsed({ since }: { since: string }) {
  return <small>{formatDuration(Math.max(1000, useNow(1000) - Date.parse(since)))}</small>;
}

/** A few records, each of which leads to the Activity page. */
export function RecordList({ records }: { records: AuditRecord[] }) {
  return (
    <ul class="links">
      {records.map((record) => (
        <li key={record.id}>
          <a href={link("activity", record.id)}>
            <RecordRow record={record} />
          </a>
        </li>
      ))}
    </ul>
  );
}
