import { useState } from "preact/hooks";
import type { HostedServer } from "../../api/types";
import { kinds } from "../../events";
import { link } from "../../route";
import { api } from "../../session";
import { useAction } from "../../ui/action";
import { Button, Problem } from "../../ui/forms";
import { useLoad } from "../../ui/load";
import { Output } from "../../ui/Output";
import { announce, StatusBadge } from "../../ui/parts";
import { baseName, count } from "../../ui/text";
import { Entries } from "./Entries";
import { useSections } from "./sections";

export function Servers() {
  const sections = useSections();
  const states = useLoad("", () => api.get("mcpServers/list"), {
    on: kinds(/^(config|server|approval)\./),
    everyMs: 2000,
  });
  const stateOf = (name: string) => {
    const server = states.value?.items.find((one) => one.name === name);
    return (
      server && {
        badge: <StatusBadge status={server.status} />,
        buttons: server.status !== "disabled" && <CheckButton name={name} onChecked={states.reload} />,
        details: <Details server={server} />,
      }
    );
  };
  return (
    <>
      <Problem text={sections.problem ? undefined : states.problem} />
      <Entries
        sections={sections}
        section="mcp_servers"
        title="MCP servers"
        noun="server"
        purpose="A server runs in a jail of its own, and agents get its tools. `anima mcp import FILE` takes over those that you have."
        stateOf={stateOf}
      />
    </>
  );
}

function CheckButton({ name, onChecked }: { name: string; onChecked(): void }) {
  const action = useAction();
  const check = async () => {
    const { status } = await api.post("mcpServers/check", { name });
    if (status === "idle" || status === "running") announce(`“${name}” works`);
    onChecked();
  };
  return (
    <>
      <Button label={`Check ${name}`} isInert={action.isBusy} onClick={() => action.run(check)}>
        {action.isBusy ? "Checking…" : "Check"}
      </Button>
      <Problem text={action.problem} />
    </>
  );
}

function Details({ server: { status, tools, processes, error } }: { server: HostedServer }) {
  const [isOpen, setOpen] = useState(false);
  return (
    <>
      {status === "awaiting_approval" && (
        <p class="note warn">
          <span>
            Its tools have changed, and wait for <a href={link("approvals")}>your approval</a>.
          </span>
        </p>
      )}
      {status === "denied" && <p class="note warn">You have refused its changed tools. Check it to be asked again.</p>}
      {error && <Output text={error} isLog />}
      {processes.map(({ call_id, workspace }) => (
        <small key={call_id}>
          <a href={link("activity", call_id)}>Call {call_id}</a> runs it in {baseName(workspace)}
        </small>
      ))}
      {tools ? (
        <details onToggle={(event) => setOpen(event.currentTarget.open)}>
          <summary>{count(tools.length, "tool")}</summary>
          <ul class="stack tight">
            {isOpen &&
              tools.map(({ name, description }) => (
                <li key={name} class="lines wraps">
                  <code>{name}</code>
                  <small>{description}</small>
                </li>
              ))}
          </ul>
        </details>
      ) : (
        !error && <small>It has not been started yet.</small>
      )}
    </>
  );
}
