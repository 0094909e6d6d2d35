// What a call, a conversation or a job has changed in its workspace, and its undo.

import { useState } from "preact/hooks";
import type { Event as AuditEvent, FileChange, Restored } from "../api/types";
import { api } from "../session";
import { useAction } from "../ui/action";
import { Button, Check, Confirm, Problem } from "../ui/forms";
import { useLoad } from "../ui/load";
import { Await, Badge, Section, type Tone, Warnings } from "../ui/parts";
import { count, escapeNonAscii, sentence } from "../ui/text";
import { Lines } from "./Lines";

export type Choice = { call: number } | { job: number } | { conversation_id: string };

const FILES_AT_FIRST = 50;
const OPEN_AT_FIRST = 5;
const TONES: Record<FileChange["change"], Tone> = { added: "good", modified: "plain", deleted: "bad" };

interface Props {
  choice: Choice;
  /** The events after which there may be more. */
  on(event: AuditEvent): boolean;
  /** Says so if nothing has changed, instead of showing nothing. */
  isAlone?: boolean;
}

export function Changes({ choice, on, isAlone }: Props) {
  const loaded = useLoad(JSON.stringify(choice), () => api.get("changes/get", choice), { on });
  const [chosen, setChosen] = useState<string[]>([]);
  const [shown, setShown] = useState(FILES_AT_FIRST);
  const [restored, setRestored] = useState<Restored>();
  const redo = useAction();
  const { items = [], summary, workspace, to, next_offset } = loaded.value ?? {};
  if (items.length === 0) {
    if (isAlone) return <Await loaded={loaded}>{() => <p>It has changed nothing in its workspace.</p>}</Await>;
    return loaded.problem ? <small>Its changes cannot be shown: {loaded.problem}.</small> : null;
  }

  const undo = async (paths: string[], force = false) => {
    setRestored(await api.post("changes/undo", { ...choice, paths, force }));
    setChosen([]);
    loaded.reload();
  };
  const takeBack = async () => {
    const redone = await api.post("changes/redo", { workspace });
    setRestored(
      redone.left.length + redone.warnings.length > 0
        ? { ...redone, changes: { ...redone.changes, items: [] } }
        : undefined,
    );
    loaded.reload();
  };
  const choose = (path: string, isOn: boolean) =>
    setChosen(isOn ? [...chosen, path] : chosen.filter((one) => one !== path));
  const conflicts = restored?.left.filter(({ conflict }) => conflict).map(({ path }) => path) ?? [];
  return (
    <Section title="Changes">
      <small>
        {summary}, in <code>{workspace}</code>
      </small>
      {items.slice(0, shown).map((item, place) => (
        <div key={item.path} class="change">
          <Check
            label={`Choose ${item.path}`}
            isBare
            isOn={chosen.includes(item.path)}
            onChange={(isOn) => choose(item.path, isOn)}
          />
          <File choice={choice} item={item} version={`${to}`} isOpenAtFirst={place < OPEN_AT_FIRST} />
        </div>
      ))}
      {items.length > shown ? (
        <Button onClick={() => setShown(shown * 10)}>Show more of {count(items.length, "file")}</Button>
      ) : (
        next_offset && (
          <small>
            There are more. <code>anima changes</code> lists them all.
          </small>
        )
      )}
      <div class="row">
        {items.some(({ undone }) => !undone) && (
          <Confirm verb="Undo all" question="Put all of these back?" onConfirm={() => undo([])} isDanger>
            <p>
              It restores what is listed, also any edit that you made meanwhile. A file that has changed again since is
              left alone.
            </p>
          </Confirm>
        )}
        {chosen.length > 0 && (
          <Confirm
            verb="Undo chosen"
            question={`Put ${count(chosen.length, "file")} back?`}
            onConfirm={() => undo(chosen)}
            isDanger
          >
            <Lines text={chosen.join("\n")} />
          </Confirm>
        )}
        {conflicts.length > 0 && (
          <Confirm
            verb="Restore those too"
            question="Replace the later changes?"
            onConfirm={() => undo(conflicts, true)}
            isDanger
          >
            <Lines text={conflicts.join("\n")} />
          </Confirm>
        )}
        {!!restored?.changes.items.length && (
          <Button isInert={redo.isBusy} onClick={() => redo.run(takeBack)}>
            Redo
          </Button>
        )}
      </div>
      <Problem text={redo.problem} />
      {restored && (
        <Warnings
          texts={[
            ...restored.left.map(({ path, reason }) => `Left alone: ${escapeNonAscii(path)}, since ${reason}.`),
            ...restored.warnings.map(sentence),
          ]}
        />
      )}
    </Section>
  );
}

interface FileProps {
  choice: Choice;
  item: FileChange;
  /** Differs once the changes do. */
  version: string;
  isOpenAtFirst: boolean;
}

function File({ choice, item, version, isOpenAtFirst }: FileProps) {
  const [isOpen, setOpen] = useState(isOpenAtFirst);
  return (
    <details open={isOpen} onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary>
        <code>{item.path}</code> <Badge tone={TONES[item.change]}>{item.change}</Badge>{" "}
        {item.runs_later && <Badge tone="warn">{item.runs_later}</Badge>}{" "}
        {!item.covered && <Badge tone="warn">not covered</Badge>} {item.undone && <Badge>undone</Badge>}
      </summary>
      {item.detail && <small>{sentence(item.detail)}</small>}
      {isOpen && <Diff choice={choice} path={item.path} version={version} />}
    </details>
  );
}

function Diff({ choice, path, version }: { choice: Choice; path: string; version: string }) {
  const loaded = useLoad(version, () => api.get("changes/get", { ...choice, path, patch: true }));
  return (
    <Await loaded={loaded}>
      {({ items }) => {
        const diff = items.find((item) => item.path === path)?.diff;
        return diff && <Lines text={diff.trimEnd()} isDiff />;
      }}
    </Await>
  );
}
