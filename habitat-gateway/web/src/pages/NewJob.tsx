import { useContext, useState } from "preact/hooks";
import type { Profile, Token } from "../api/types";
import { go } from "../route";
import { api, isOwnToken } from "../session";
import { Check, Field, Form, Select } from "../ui/forms";
import { useLoad } from "../ui/load";
import { Await, Pane } from "../ui/parts";
import { listed } from "../ui/text";
import { Tokens } from "./names";

export function NewJob({ back }: { back: string }) {
  const profiles = useLoad("", () => api.get("profiles/list"));
  const token = useContext(Tokens).find(isOwnToken);
  return (
    <Pane title="New job" back={back}>
      <Await loaded={profiles}>{({ items }) => token && <JobForm profiles={items} token={token} />}</Await>
    </Pane>
  );
}

/** That of the nearest folder around the workspace that has one. */
function workspacesOwn(profiles: Profile[], workspace: string): string {
  const places = profiles.flatMap(({ name, workspaces }) => workspaces.map((folder) => ({ name, folder })));
  const around = places.filter(({ folder }) => `${workspace}/`.startsWith(`${folder}/`));
  return around.sort((one, other) => other.folder.length - one.folder.length)[0]?.name ?? "default";
}

function JobForm({ profiles, token }: { profiles: Profile[]; token: Token }) {
  const names = token.profiles.length > 0 ? token.profiles : [workspacesOwn(profiles, token.workspace ?? "")];
  const [profile, setProfile] = useState(names[0] ?? "");
  const [text, setText] = useState("");
  const [shell, setShell] = useState(true);
  const [secrets, setSecrets] = useState("");
  if (!token.workspace) {
    return (
      <p class="note">
        <span>
          This tab has no workspace for a job to run in. Run <code>anima console</code> in a project's folder.
        </span>
      </p>
    );
  }
  const workerOf = (wanted: string) => profiles.find(({ name }) => name === wanted)?.worker ?? "command";
  const isCommand = workerOf(profile) === "command";
  const submit = async () => {
    const work = isCommand ? { command: text, shell } : { prompt: text };
    const job = await api.post("jobs/submit", { ...work, profile, secrets: listed(secrets).map((id) => ({ id })) });
    go("jobs", job.id);
  };
  const options = names.map(
    (name) => [name, workerOf(name) === "command" ? name : `${name} (${workerOf(name)})`] as const,
  );
  return (
    <Form submit="Submit" onSubmit={submit}>
      <Select label="Profile" value={profile} options={options} onChange={setProfile} />
      <Field
        label={isCommand ? "Command" : "Prompt"}
        hint={`It runs in ${token.workspace}.`}
        value={text}
        onInput={setText}
        lines={4}
        isCode={isCommand}
        isRequired
        hasFocus
      />
      {isCommand && <Check label="Run it in a shell" isOn={shell} onChange={setShell} />}
      <Field label="Vault items" hint="Titles or ids, with commas between them." value={secrets} onInput={setSecrets} />
    </Form>
  );
}
