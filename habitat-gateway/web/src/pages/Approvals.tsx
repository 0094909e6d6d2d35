import { useEffect, useState } from "preact/hooks";
import type { Approval, ApprovalRequest, Routes } from "../api/types";
import { kinds } from "../events";
import { link } from "../route";
import { api } from "../session";
import { useAction } from "../ui/action";
import { Button, Confirm, Problem, Prose } from "../ui/forms";
import { type Loaded, useLoad } from "../ui/load";
import { Await, announce, Card, Empty, Facts, PageHead, Relative } from "../ui/parts";
import { commandLine, escapeNonAscii, withoutDefaults } from "../ui/text";
import { ChangedTools } from "./ChangedTools";
import { Lines, Part } from "./Lines";
import { DELIVERIES } from "./names";
import { isExternalTool } from "./outcome";
import { SecretForm } from "./SecretForm";

/** How long a request ignores clicks after it appears or moves, since such a click was meant for another one. */
const CLICK_DELAY_MS = 800;
const TEXTS = {
  command: "Command",
  argv: "Command",
  code: "Code",
  prompt: "Prompt",
  stdin: "Its input",
  reason: "Reason",
};

type Answer = Omit<Routes["post"]["approvals/decide"]["request"], "id">;

export function Approvals({ approvals }: { approvals: Loaded<Approval[]> }) {
  const allowed = useLoad("", () => api.all("approvals/list", { allowed: true }), {
    on: kinds(/^(approval|token)\./),
    everyMs: 30_000,
  });
  return (
    <div class="stack reading">
      <PageHead title="Approvals" />
      <Await loaded={approvals}>
        {(all) =>
          all.length === 0 ? (
            <div class="card">
              <Empty
                icon="check"
                title="Nothing waits for you"
                text="Requests for an item, a host, a push or a new secret appear here, and so do changes to files that your own tools would run."
              />
            </div>
          ) : (
            all.map((approval, place) => (
              <PendingApproval key={approval.id} approval={approval} place={place} onDecided={approvals.reload} />
            ))
          )
        }
      </Await>
      <Problem text={approvals.problem ? undefined : allowed.problem} />
      {!!allowed.value?.length && (
        <Card title="Answers that still hold">
          {allowed.value.map((approval) => (
            <ActiveAllowance key={approval.id} approval={approval} />
          ))}
        </Card>
      )}
    </div>
  );
}

function requester({ token_name, principal }: ApprovalRequest): string {
  if (token_name !== null) return `The token “${escapeNonAscii(token_name)}”`;
  if (principal === "worker") return "A job's agent";
  return principal === "owner" ? "Your own command" : "An MCP agent";
}

function headline({ kind, request, change, workspace }: Approval): string {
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

export function PendingApproval({
  approval,
  place,
  onDecided,
}: {
  approval: Approval;
  place: number;
  onDecided(): void;
}) {
  const { id, kind, request, change, call_id } = approval;
  const action = useAction();
  const [stablePosition, setStablePosition] = useState<number>();
  useEffect(() => {
    const timer = setTimeout(() => setStablePosition(place), CLICK_DELAY_MS);
    return () => clearTimeout(timer);
  }, [place]);
  const send = async (outcome: string, answer: Answer) => {
    await api.post("approvals/decide", { id, ...answer });
    announce(outcome);
    onDecided();
  };
  const isChange = kind === "held_back" || kind === "tools";
  const canRemember = kind === "item" || kind === "host";
  const isInert = action.isBusy || stablePosition !== place;
  const button = (text: string, outcome: string, answer: Answer, look?: "primary") => (
    <Button look={look} isInert={isInert} onClick={() => action.run(() => send(outcome, answer))}>
      {text}
    </Button>
  );
  const deny = button(change ? "Drop the change" : "Deny", change ? "Dropped" : "Denied", { decision: "deny" });
  return (
    <article class="card stack waiting" aria-label={headline(approval)}>
      <header class="row spread">
        <h2>{headline(approval)}</h2>
        <small>
          <Relative time={approval.created_at} />
        </small>
      </header>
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
      {request && (
        <p class="note">
          <span>
            {request.arguments.background === true &&
              "It runs in the background, where the caller can send it input that you will not see. "}
            <Prose text={request.warning} />
          </span>
        </p>
      )}
      {request && kind === "secret" ? (
        <SecretForm id={id} request={request} action={action} deny={deny} onGiven={onDecided} />
      ) : (
        <>
          <Problem text={action.problem} />
          <div class="row">
            {isChange
              ? button("Accept the change", "Accepted", { decision: "allow" }, "primary")
              : button("Allow once", "Allowed once", { decision: "allow" }, "primary")}
            {canRemember && button("Allow for 15 minutes", "Allowed for 15 minutes", { decision: "allow", for: "15m" })}
            {canRemember && (
              <Confirm
                verb="Always allow"
                question="Allow this from now on?"
                onConfirm={() => send("Allowed from now on", { decision: "allow", always: true })}
              >
                <p>{headline(approval)}.</p>
                <p>
                  Any command of any caller in <code>{escapeNonAscii(approval.workspace)}</code> will have it, until you
                  take that back with <code>anima allow --remove</code>.
                </p>
              </Confirm>
            )}
            {deny}
          </div>
        </>
      )}
    </article>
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

function ActiveAllowance({ approval }: { approval: Approval }) {
  const action = useAction();
  const { id, request } = approval;
  return (
    <div class="row spread">
      <span class="lines">
        <span>{headline(approval)}</span>
        <small>
          {request?.allowed === "once" ? "Allowed once" : "Allowed for any command"}, lapses{" "}
          {request && <Relative time={request.expires_at} />}
        </small>
      </span>
      <Button onClick={() => action.run(() => api.post("approvals/decide", { id, decision: "deny" }))}>
        Take back
      </Button>
      <Problem text={action.problem} />
    </div>
  );
}
