import { useEffect, useState } from "preact/hooks";
import type { Approval, Routes } from "../api/types";
import { kinds } from "../events";
import { api } from "../session";
import { useAction } from "../ui/action";
import { Button, Confirm, Problem, Prose } from "../ui/forms";
import { type Loaded, useLoad } from "../ui/load";
import { Await, announce, Card, Empty, PageHead, Relative } from "../ui/parts";
import { escapeNonAscii } from "../ui/text";
import { ApprovalDetails, headline } from "./ApprovalDetails";
import { SecretForm } from "./SecretForm";

/** How long a request ignores clicks after it appears or moves, since such a click was meant for another one. */
const CLICK_DELAY_MS = 800;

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

export function PendingApproval({
  approval,
  place,
  onDecided,
}: {
  approval: Approval;
  place: number;
  onDecided(): void;
}) {
  const { id, kind, request, change } = approval;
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
      <ApprovalDetails approval={approval} />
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
