import { useState } from "preact/hooks";
import type { Entry, Model } from "../../api/json";
import type { Job, ResolvedProfile } from "../../api/types";
import { kinds } from "../../events";
import { link } from "../../route";
import { api } from "../../session";
import { Field, Form, Problem, Prose } from "../../ui/forms";
import { useLoad } from "../../ui/load";
import { Await, announce, Badge, Card, Warnings } from "../../ui/parts";
import { words } from "../../ui/text";
import { Entries } from "./Entries";
import { mergePatch, patchSection, REFERENCE_HINT, useSections, withEntered } from "./sections";

/** An ACP agent runs only as part of a job, so its state is derived from the jobs. */
interface Uses {
  profiles: ResolvedProfile[];
  running: Job[];
  newest: Job[];
}

async function loadUses(): Promise<Uses> {
  const [profiles, running, newest] = await Promise.all([
    api.get("profiles/list"),
    api.get("jobs/list", { status: "running", limit: 1000 }),
    api.get("jobs/list", { newest_first: true, limit: 1000 }),
  ]);
  return { profiles: profiles.items, running: running.items, newest: newest.items };
}

export function Agents() {
  const sections = useSections();
  const uses = useLoad("", loadUses, { on: kinds(/^job\./), everyMs: 10_000 });
  const stateOf = (name: string, { enabled }: Entry) => {
    if (!uses.value) return undefined;
    const worker = `acp:${name}`;
    const isRunning = uses.value.running.some((job) => job.worker === worker);
    return {
      badge: isRunning ? <Badge tone="busy">running</Badge> : <Badge>{enabled === false ? "disabled" : "idle"}</Badge>,
      details: <Use worker={worker} uses={uses.value} />,
    };
  };
  return (
    <>
      <Problem text={sections.problem ? undefined : uses.problem} />
      <Entries
        sections={sections}
        section="acp_agents"
        title="ACP agents"
        noun="agent"
        purpose="An agent that speaks the Agent Client Protocol works on jobs, in a jail."
        stateOf={stateOf}
      />
      <Card title="The chat's model" tools={<a href={link("jobs", "chat")}>New chat</a>}>
        <Await loaded={sections}>{({ llm }) => <ModelForm model={llm} onSaved={sections.reload} />}</Await>
      </Card>
    </>
  );
}

function Use({ worker, uses }: { worker: string; uses: Uses }) {
  const profiles = uses.profiles.filter((profile) => profile.worker === worker).map(({ name }) => name);
  const last = uses.newest.find((job) => job.worker === worker);
  return (
    <small>
      {profiles.length > 0 ? (
        `The worker of ${profiles.join(", ")}`
      ) : (
        <Prose text={`No profile has \`worker: ${worker}\``} />
      )}
      {last && (
        <>
          {" · "}
          <a href={link("jobs", last.id)}>Job {last.id}</a>, its latest: {words(last.status)}
        </>
      )}
    </small>
  );
}

function ModelForm({ model, onSaved }: { model: Model; onSaved(): void }) {
  const [typed, setTyped] = useState<Model>({});
  const [warnings, setWarnings] = useState<string[]>([]);
  const shown = { ...model, ...typed };
  const text = (key: keyof Model) => ({
    value: shown[key] ?? "",
    onInput: (value: string) => setTyped({ ...typed, [key]: value || undefined }),
    isCode: true,
  });
  const save = async () => {
    setWarnings(await patchSection("llm", mergePatch(withEntered(model, Object.keys(typed)), shown)));
    setTyped({});
    onSaved();
    announce("Saved the model");
  };
  return (
    <Form submit="Save the model" onSubmit={save}>
      <div class="columns">
        <Field label="Base URL" hint="Of an OpenAI-compatible API." placeholder="https://…/v1" {...text("base_url")} />
        <Field label="Model" {...text("model")} />
      </div>
      <Field label="API key" hint={REFERENCE_HINT} {...text("api_key")} />
      <Warnings texts={warnings} />
    </Form>
  );
}
