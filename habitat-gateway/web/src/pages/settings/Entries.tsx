// What the lists of MCP servers and of ACP agents share: adding, editing, removing and the switch.

import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import type { Entry, Sections } from "../../api/json";
import { useAction } from "../../ui/action";
import { Button, Confirm, Problem, Switch } from "../../ui/forms";
import type { Loaded } from "../../ui/load";
import { Await, announce, Card, Empty, Warnings } from "../../ui/parts";
import { commandLine } from "../../ui/text";
import { EntryForm } from "./EntryForm";
import { patchSection } from "./sections";

/** An entry's status, as shown in its row. */
export interface State {
  badge: ComponentChildren;
  details: ComponentChildren;
  buttons?: ComponentChildren;
}

interface Props {
  sections: Loaded<Sections>;
  section: "mcp_servers" | "acp_agents";
  title: string;
  noun: string;
  /** The explanation to show while the list is empty. */
  purpose: string;
  stateOf(name: string, entry: Entry): State | undefined;
}

export function Entries({ sections, section, title, noun, purpose, stateOf }: Props) {
  const [editing, setEditing] = useState<{ name: string; entry: Entry }>();
  const [warnings, setWarnings] = useState<string[]>([]);
  const write = async (name: string, patch: object | null) => {
    setWarnings(await patchSection(section, { [name]: patch }));
    sections.reload();
  };
  const save = async (name: string, patch: object) => {
    if (!editing?.name && Object.hasOwn(sections.value?.[section] ?? {}, name)) {
      throw new Error(`there is already one named \`${name}\`; edit that, or choose another name`);
    }
    await write(name, patch);
    announce(`Saved “${name}”`);
    setEditing(undefined);
  };
  const add = (
    <Button look="primary" onClick={() => setEditing({ name: "", entry: {} })}>
      New {noun}
    </Button>
  );
  return (
    <Card title={title} tools={sections.value && add}>
      <Warnings texts={warnings} />
      <Await loaded={sections}>
        {({ [section]: entries }) =>
          Object.keys(entries).length === 0 ? (
            <Empty title={`No ${noun}s yet`} text={purpose} />
          ) : (
            <ul class="divided" aria-label={title}>
              {Object.entries(entries).map(([name, entry]) => (
                <EntryRow
                  key={name}
                  name={name}
                  entry={entry}
                  state={stateOf(name, entry)}
                  write={(patch) => write(name, patch)}
                  onEdit={() => setEditing({ name, entry })}
                />
              ))}
            </ul>
          )
        }
      </Await>
      {editing && (
        <EntryForm
          {...editing}
          title={editing.name ? `Edit ${editing.name}` : `New ${noun}`}
          isServer={section === "mcp_servers"}
          onSave={save}
          onClose={() => setEditing(undefined)}
        />
      )}
    </Card>
  );
}

interface RowProps {
  name: string;
  entry: Entry;
  state: State | undefined;
  write(patch: object | null): Promise<void>;
  onEdit(): void;
}

function EntryRow({ name, entry, state, write, onEdit }: RowProps) {
  const action = useAction();
  return (
    <li class="entry stack tight">
      <div class="row spread">
        <div class="lines wraps">
          <span class="row">
            <Switch
              label={`Enable ${name}`}
              isOn={entry.enabled !== false}
              onChange={(enabled) => action.run(() => write({ enabled }))}
            />
            <strong>{name}</strong>
            {state?.badge}
          </span>
          <code class="muted">{entry.url ?? commandLine([entry.command, ...(entry.args ?? [])])}</code>
        </div>
        <div class="row">
          {state?.buttons}
          <Button label={`Edit ${name}`} onClick={onEdit}>
            Edit
          </Button>
          <Confirm
            verb="Remove"
            label={`Remove ${name}`}
            question={`Remove “${name}”?`}
            onConfirm={() => write(null)}
            isDanger
          >
            <p>Its settings are gone for good. Vault items that it names stay.</p>
          </Confirm>
        </div>
      </div>
      <Problem text={action.problem} />
      {state?.details}
    </li>
  );
}
