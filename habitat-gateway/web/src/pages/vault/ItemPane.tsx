import { useState } from "preact/hooks";
import type { Item } from "../../api/types";
import { go, link } from "../../route";
import { api } from "../../session";
import { useStore } from "../../store";
import { Button, Confirm } from "../../ui/forms";
import { useLoad } from "../../ui/load";
import { Await, announce, Badge, chips, Facts, Pane, Relative, Section } from "../../ui/parts";
import { formatTime, words } from "../../ui/text";
import { hasUnsaved } from "../../ui/unsaved";
import { DELIVERIES, useCallerNames, withCommands } from "../names";
import { RecordList } from "../RecordRow";
import { EditItem } from "./ItemForm";
import { Locked } from "./Master";
import { describePlacement } from "./PlacementFields";
import { unlocked } from "./unlocked";
import { Values } from "./Values";

const RECORDS_SEARCHED = 100;
const USES_SHOWN = 5;

export function ItemPane({ id, back, onChanged }: { id: number; back: string; onChanged(): void }) {
  const loaded = useLoad("", () => api.post(`vault/get/${id}`, { include_secrets: false }), {
    on: ({ kind, facts }) => kind !== "item.revealed" && facts?.item === id,
  });
  const [isEditing, setEditing] = useState(false);
  const isLocked = useStore(unlocked) === null && loaded.value?.library === "user";
  const changed = () => {
    setEditing(false);
    loaded.reload();
    onChanged();
  };
  const remove = async () => {
    await api.post(`vault/delete/${id}`);
    announce("The item is deleted");
    onChanged();
    go("vault");
  };
  const badge = loaded.value && (
    <Badge tone={loaded.value.library === "user" ? "busy" : "plain"}>{loaded.value.library}</Badge>
  );
  return (
    <Pane title={loaded.value?.title ?? `Item ${id}`} back={back} badge={badge}>
      <Await loaded={loaded}>
        {(item) =>
          isEditing && (!isLocked || hasUnsaved()) ? (
            <>
              {isLocked && <Locked />}
              <div hidden={isLocked}>
                <EditItem item={item} onDone={changed} />
              </div>
            </>
          ) : (
            <>
              {isLocked ? <Locked /> : <Values key={item.version} item={item} />}
              <About item={item} />
              <div class="row">
                {!isLocked && <Button onClick={() => setEditing(true)}>Edit</Button>}
                <Confirm verb="Delete" question={`Delete “${item.title}”?`} onConfirm={remove} isDanger>
                  <p>Its history goes with it. This cannot be undone.</p>
                </Confirm>
              </div>
              <Uses id={id} />
              <History item={item} onRestored={changed} />
            </>
          )
        }
      </Await>
    </Pane>
  );
}

function About({ item }: { item: Item }) {
  const nameOf = useCallerNames();
  return (
    <Facts
      facts={[
        ["User name", item.username],
        ["Address", [item.url, ...item.uris].flatMap((url) => (url ? <p key={url}>{url}</p> : []))],
        ["In a call", `${DELIVERIES[item.delivery]}${item.plain ? ", and it is not masked" : ""}`],
        ["Hosts", chips(item.hosts)],
        ["Used unasked in", item.library === "agent" ? describePlacement(item) : null],
        ["Header", item.header],
        ["Query parameter", item.query],
        ["In the path", item.in_path && "Yes"],
        ["Body field", item.body_field],
        ["Variable", item.env_name],
        ["Tags", chips(item.tags)],
        ["Made by", item.made_by && nameOf(item.made_by)],
        ["Item", `${item.id}, ${words(item.item_type)}`],
        ["Changed", <Relative key="time" time={item.updated_at} />],
      ]}
    />
  );
}

function Uses({ id }: { id: number }) {
  const load = async () => {
    const { items } = await api.get("audit/list", { item: id, newest_first: true, limit: RECORDS_SEARCHED });
    const calls = await withCommands({ items: items.filter(({ kind }) => kind === "call").slice(0, USES_SHOWN) });
    return { calls, isAll: items.length < RECORDS_SEARCHED };
  };
  const uses = useLoad("", load, { on: ({ kind }) => kind === "call" || kind === "call.finished" });
  return (
    <Section title="Where it was used">
      <Await loaded={uses}>
        {({ calls, isAll }) => (
          <>
            <RecordList records={calls} />
            <small>
              {calls.length === 0 && (isAll ? "No call has had it. " : "No call has had it lately. ")}
              <a href={link("activity", undefined, { item: id })}>All its uses, readings and changes</a>
            </small>
          </>
        )}
      </Await>
    </Section>
  );
}

function History({ item: { id, version }, onRestored }: { item: Item; onRestored(): void }) {
  const revisions = useLoad(`${version}`, () => api.get("vault/history/list", { id }));
  /** A revision's index shifts with each edit, so it is looked up again just before restoring. */
  const restore = async (wanted: number) => {
    const found = (await api.get("vault/history/list", { id })).items.find(({ item }) => item.version === wanted);
    if (!found) throw new Error("this version is no longer kept");
    await api.post("vault/history/restore", { id, revision_index: found.revision_index });
    announce(`Version ${wanted} is restored`);
    onRestored();
  };
  return (
    <Section title="History">
      <Await loaded={revisions}>
        {({ items }) =>
          items.length === 0 ? (
            <small>It has not been changed.</small>
          ) : (
            items.map(({ captured_at, changed_fields, item: { version, hosts, delivery } }) => (
              <div key={version} class="row spread">
                <span class="lines wraps">
                  <span>Version {version}</span>
                  <small>
                    Until {formatTime(captured_at)}, when {changed_fields.join(", ")} changed
                  </small>
                </span>
                <Confirm
                  verb="Restore"
                  label={`Restore version ${version}`}
                  question={`Restore version ${version}?`}
                  onConfirm={() => restore(version)}
                >
                  <p>It comes back whole, as a new change that can be undone.</p>
                  <Facts
                    facts={[
                      ["In a call", DELIVERIES[delivery]],
                      ["Hosts", chips(hosts)],
                    ]}
                  />
                </Confirm>
              </div>
            ))
          )
        }
      </Await>
    </Section>
  );
}
