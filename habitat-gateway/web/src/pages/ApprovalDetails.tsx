// What a request for approval is about, while it waits and in the audit afterwards.

import type { Approval, ApprovalRequest } from "../api/types";
import { link } from "../route";
import { Facts } from "../ui/parts";
import { commandLine, escapeNonAscii, withoutDefaults } from "../ui/text";
import { ChangedTools } from "./ChangedTools";
import { Lines, Part } from "./Lines";
import { DELIVERIES } from "./names";
import { isExternalTool } from "./outcome";

const TEXTS = {
  command: "Command",
  argv: "Command",
  code: "Code",
  prompt: "Prompt",
  stdin: "Its input",
  reason: "Reason",
};

function requester({ token_name, principal }: ApprovalRequest): string {
  if (token_name !== null) return `The token “${escapeNonAscii(token_name)}”`;
  if (principal === "worker") return "A job's agent";
  return principal === "owner" ? "Your own command" : "An MCP agent";
}

export function headline({ kind, request, change, workspace }: Approval): string {
  const path = change?.path.startsWith(`${workspace}/`) ? change.path.slice(workspace.length + 1) : change?.path;
  if (!request) return `A change to ${escapeNonAscii(path ?? "")} was held back`;
  if (kind === "tools")
    return `The tools of the server “${escapeNonAscii(String(request.arguments.server))}” have changed`;
  if (kind === "permission") return `${requester(request)} asks for permission`;
  if (request.host) return `${requester(request)} asks to connect to ${request.host}`;
  if (request.push) {
    const { host, repository, branch, new: commit } = request.push;
    const what = escapeNonAscii(`${branch} of ${host}${repository}`);
    return `${requester(request)} asks to ${commit ? "overwrite" : "delete"} ${what}`;
  }
  if (kind === "secret")
    return `${requester(request)} asks for a new secret, “${escapeNonAscii(String(request.arguments.title))}”`;
  return `${requester(request)} asks to use ${request.items.map(({ title }) => `“${escapeNonAscii(title)}”`).join(", ")}`;
}

export function ApprovalDetails({ approval }: { approval: Approval }) {
  const { kind, request, change, call_id } = approval;
  return (
    <>
      {request &&
        (kind === "tools" ? <ChangedTools {...request.arguments} /> : <Arguments request={request} kind={kind} />)}
      {change && <Lines text={change.diff.trimEnd()} isDiff />}
      <Facts
        facts={[
          ["Why", change?.reason],
          [
            request?.host || request?.push ? "It has" : "Items",
            request?.items.map((item) => <RequestedItem key={item.id} item={item} />),
          ],
          ["Commits", request?.push && `From ${request.push.old} to ${request.push.new ?? "none"}`],
          ["Workspace", <code key="path">{escapeNonAscii(approval.workspace)}</code>],
          [
            "Asked by",
            request && `${request.principal}, with ${request.tool}, in the profile ${escapeNonAscii(request.profile)}`,
          ],
          ["Call", call_id && <a href={link("activity", call_id)}>{`Call ${call_id}`}</a>],
        ]}
      />
    </>
  );
}

function Arguments({ request, kind }: { request: ApprovalRequest; kind: Approval["kind"] }) {
  const said = isExternalTool(request.tool) ? request.arguments : withoutDefaults(request.arguments);
  const titles: Record<string, string> =
    kind === "permission" ? { title: "What it says it will do" } : isExternalTool(request.tool) ? {} : TEXTS;
  const texts = Object.entries(titles).filter(([name]) => name in said);
  const rest = Object.entries(said).filter(([name]) => !Object.hasOwn(titles, name));
  return (
    <>
      {texts.map(([name, title]) => (
        <Part key={name} title={title}>
          <Lines text={commandLine(said[name])} isProse={name === "reason"} />
        </Part>
      ))}
      {kind !== "secret" && rest.length > 0 && (
        <Part title="Arguments">
          <Lines text={JSON.stringify(Object.fromEntries(rest))} />
        </Part>
      )}
    </>
  );
}

function RequestedItem({ item }: { item: ApprovalRequest["items"][number] }) {
  return (
    <p>
      <a href={link("vault", item.id)}>{escapeNonAscii(item.title)}</a> · {DELIVERIES[item.delivery]}
      {item.hosts.length > 0 && ` · opens ${item.hosts.join(", ")}`}
    </p>
  );
}
