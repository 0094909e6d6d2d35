import { useContext, useRef, useState } from "preact/hooks";
import type { ResolvedProfile, TokenInfo } from "../api/types";
import { go, link } from "../route";
import { api, isOwnToken } from "../session";
import { Check, Field, Form, Select } from "../ui/forms";
import { useIdempotent } from "../ui/idempotency";
import { useLoad } from "../ui/load";
import { Await, Pane } from "../ui/parts";
import { splitList } from "../ui/text";
import { Tokens } from "./names";
import { checkPrompt } from "./prompt";
import { useSections } from "./settings/sections";

const OWNER_SUBJECT = 1;

export function NewJob({ back, isChat }: { back: string; isChat: boolean }) {
  const profiles = useLoad("", () => api.get("profiles/list"));
  // The form stays while the tab signs in again.
  const known = useRef<TokenInfo>(undefined);
  known.current = useContext(Tokens).find(isOwnToken) ?? known.current;
  const token = known.current;
  return (
    <Pane title={isChat ? "New chat" : "New job"} back={back}>
      {isChat && <ChatModel />}
      <Await loaded={profiles}>
        {({ items }) => token && <JobForm profiles={items} token={token} isChat={isChat} />}
      </Await>
    </Pane>
  );
}

function ChatModel() {
  const llm = useSections().value?.llm;
  const settings = link("settings", "agents");
  if (!llm) return null;
  return llm.base_url ? (
    <p class="muted">
      The model at <a href={settings}>{llm.base_url}</a> gets the profile's tools, and reads all that they return.
    </p>
  ) : (
    <p class="note warn">
      <span>
        No model is set. <a href={settings}>Set one</a>, or choose a profile that has a <code>model_url</code>.
      </span>
    </p>
  );
}

/** The profile that names the workspace or its nearest parent folder, or else `default`. */
function profileOfWorkspace(profiles: ResolvedProfile[], workspace: string): string {
  const places = profiles.flatMap(({ name, workspaces }) => workspaces.map((folder) => ({ name, folder })));
  const around = places.filter(({ folder }) => `${workspace}/`.startsWith(`${folder}/`));
  return around.sort((one, other) => other.folder.length - one.folder.length)[0]?.name ?? "default";
}

function JobForm({ profiles, token, isChat }: { profiles: ResolvedProfile[]; token: TokenInfo; isChat: boolean }) {
  const names = token.profiles.length > 0 ? token.profiles : [profileOfWorkspace(profiles, token.workspace ?? "")];
  const [profile, setProfile] = useState(names[0] ?? "");
  const [text, setText] = useState("");
  const [shell, setShell] = useState(true);
  const [secrets, setSecrets] = useState("");
  const once = useIdempotent();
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
  const isCommand = !isChat && workerOf(profile) === "command";
  const submit = async () => {
    if (!isCommand) await checkPrompt(isChat ? "chat" : workerOf(profile), text);
    const work = isCommand ? { command: text, shell } : { prompt: text, chat: isChat || undefined };
    const body = { ...work, profile, secrets: splitList(secrets).map((id) => ({ id })) };
    const route =
      token.subject_id === OWNER_SUBJECT && token.scopes.includes("full") ? "jobs/submitAsOwner" : "jobs/submit";
    const job = await once(body, (idempotencyKey) => api.post(route, body, { idempotencyKey }));
    go("jobs", job.id);
  };
  const options = names.map(
    (name) => [name, isChat || workerOf(name) === "command" ? name : `${name} (${workerOf(name)})`] as const,
  );
  return (
    <Form submit={isChat ? "Send" : "Submit"} busy="Sending…" onSubmit={submit}>
      <Select label="Profile" value={profile} options={options} onChange={setProfile} />
      <Field
        label={isCommand ? "Command" : isChat ? "Message" : "Prompt"}
        hint={`It runs in ${token.workspace}.`}
        value={text}
        onInput={setText}
        lines={4}
        isCode={isCommand}
        isRequired
        hasFocus
      />
      {isCommand && <Check label="Run it in a shell" isOn={shell} onChange={setShell} />}
      {!isChat && (
        <Field
          label="Vault items"
          hint="Titles or ids, with commas between them."
          value={secrets}
          onInput={setSecrets}
        />
      )}
    </Form>
  );
}
