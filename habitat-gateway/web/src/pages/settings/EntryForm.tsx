import { useState } from "preact/hooks";
import type { Entry } from "../../api/json";
import { api } from "../../session";
import { Check, Dialog, Field, Form, Segments, Select } from "../../ui/forms";
import { useLoad } from "../../ui/load";
import { objectOf, type Pair, Pairs, Texts } from "./lists";
import { mergePatch, REFERENCE_HINT, withEntered } from "./sections";

const TRANSPORTS = [
  ["program", "A program"],
  ["remote", "An address"],
] as const;

interface Props {
  title: string;
  isServer: boolean;
  /** Empty for a new entry. */
  name: string;
  entry: Entry;
  onSave(name: string, patch: object): Promise<void>;
  onClose(): void;
}

/** The editor of an MCP server or an ACP agent. */
export function EntryForm({ title, isServer, name: oldName, entry, onSave, onClose }: Props) {
  const [name, setName] = useState(oldName);
  const [draft, setDraft] = useState(entry);
  const [isRemote, setRemote] = useState(entry.url !== undefined);
  const [variables, setVariables, oldEnv] = usePairs(entry.env);
  const [headers, setHeaders, oldHeaders] = usePairs(entry.headers);
  const [timeout, setTimeoutText] = useState(String(entry.timeout ?? ""));
  const set = (change: Entry) => setDraft({ ...draft, ...change });
  const text = (key: "command" | "cwd" | "url") => ({
    value: draft[key] ?? "",
    onInput: (value: string) => set({ [key]: value || undefined }),
    isCode: true,
  });
  const isApart = draft.workspace === false;
  const save = () => {
    const { command, args, env, cwd, workspace, url, headers: _, ...common } = draft;
    if (timeout && !(Number(timeout) > 0)) throw new Error("the time limit must be a number of seconds");
    const own = isRemote
      ? { url, headers: objectOf(headers) }
      : { command, args, env: objectOf(variables), cwd: isApart ? undefined : cwd, workspace };
    const before = { ...entry, env: oldEnv, headers: oldHeaders };
    return onSave(name, mergePatch(before, { ...common, ...own, timeout: Number(timeout) || undefined }));
  };
  return (
    <Dialog title={title} onClose={onClose} isLarge>
      <Form submit="Save" onSubmit={save} onCancel={onClose}>
        {!oldName && (
          <Field label="Name" hint="Letters, digits, `_` and `-`." value={name} onInput={setName} isRequired hasFocus />
        )}
        {isServer && (
          <Segments
            label="Kind"
            value={isRemote ? "remote" : "program"}
            options={TRANSPORTS}
            onChange={(kind) => setRemote(kind === "remote")}
          />
        )}
        {isRemote ? (
          <>
            <Field label="Address" placeholder="https://" {...text("url")} isRequired />
            <Pairs noun="Header" hint={REFERENCE_HINT} members={headers} onChange={setHeaders} />
          </>
        ) : (
          <>
            <Field label="Command" hint="The program alone. No shell reads it." {...text("command")} isRequired />
            <Texts
              noun="Argument"
              members={draft.args ?? []}
              onChange={(args) => set({ args: args.length > 0 ? args : undefined })}
            />
            <Pairs noun="Variable" hint={REFERENCE_HINT} members={variables} onChange={setVariables} />
            {isServer && (
              <Check
                label="It works in the caller's workspace"
                isOn={!isApart}
                onChange={(isOn) => set({ workspace: isOn ? undefined : false })}
              />
            )}
            {!isApart && <Field label="Working folder" placeholder="The workspace" {...text("cwd")} />}
          </>
        )}
        {isServer && (
          <div class="columns">
            <ProfileChoice value={draft.profile ?? ""} onChange={(name) => set({ profile: name || undefined })} />
            <Field label="Seconds for a call" placeholder="180" value={timeout} onInput={setTimeoutText} />
          </div>
        )}
      </Form>
    </Dialog>
  );
}

/** Returns the pairs, their setter, and a baseline for the patch in which a retyped value counts as changed. */
function usePairs(stored: Record<string, string> | undefined) {
  const [pairs, setPairs] = useState(Object.entries(stored ?? {}));
  const [entered, setEntered] = useState<string[]>([]);
  const set = (changed: Pair[]) => {
    const typed = changed.filter(([name, value]) => stored?.[name] === value && !pairs.some(isPair(name, value)));
    setEntered([...entered, ...typed.map(([name]) => name)]);
    setPairs(changed);
  };
  return [pairs, set, stored && withEntered(stored, entered)] as const;
}

const isPair = (name: string, value: string) => (pair: Pair) => pair[0] === name && pair[1] === value;

function ProfileChoice({ value, onChange }: { value: string; onChange(name: string): void }) {
  const profiles = useLoad("", () => api.get("profiles/list")).value?.items ?? [];
  const names = new Set(["", ...profiles.map(({ name }) => name), value]);
  const options = [...names].map((name) => [name, name || "The caller's"] as const);
  return <Select label="Profile" value={value} options={options} onChange={onChange} />;
}
