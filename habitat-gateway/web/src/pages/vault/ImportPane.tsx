import { useMemo, useState } from "preact/hooks";
import type { Details, Item } from "../../api/types";
import type { Entry } from "../../import/draft";
import { type Export, readExport } from "../../import/read";
import { go } from "../../route";
import { api } from "../../session";
import { sleep, useStore } from "../../store";
import { useAction } from "../../ui/action";
import { Check, Form, Problem, Segments } from "../../ui/forms";
import { announce, Facts, Output, Pane, Section } from "../../ui/parts";
import { count, size } from "../../ui/text";
import { bodyOf } from "../../vault/items";
import { LIBRARIES } from "./ItemForm";
import { Locked } from "./Master";
import { usePlacement } from "./PlacementFields";
import { masterKey, unlocked } from "./unlocked";

/** An import is one request. */
const MOST_BYTES = 16 << 20;
const SEALED_AT_ONCE = 200;

interface Props {
  existing: Item[] | undefined;
  onImported(): void;
}

export function ImportPane({ back, ...props }: Props & { back: string }) {
  const [read, setRead] = useState<Export>();
  const action = useAction();
  const choose = async (file: File | undefined) => {
    setRead(undefined);
    if (!file) return;
    if (file.size > MOST_BYTES) throw new Error(`it is over ${size(MOST_BYTES)}; use \`anima vault import\``);
    setRead(readExport(file.name, new Uint8Array(await file.arrayBuffer())));
  };
  return (
    <Pane title="Import" back={back}>
      <p>
        A JSON export of Bitwarden, a CSV export of KeePassXC, 1Password, Bitwarden, Chrome or Firefox, or a{" "}
        <code>.env</code> file. It is read in this page. For <code>pass</code>, use <code>anima vault import</code>.
      </p>
      <input
        type="file"
        aria-label="Exported file"
        onChange={({ currentTarget }) => action.run(() => choose(currentTarget.files?.[0]))}
      />
      <Problem text={action.problem} />
      {read && <Preview read={read} {...props} />}
    </Pane>
  );
}

const likeness = ({ item_type, title, url, uris, username }: Details, names: string[]) =>
  JSON.stringify([item_type, title, url, uris, username, names.toSorted()]);

interface KindsProps {
  plain: string[];
  secret: string[];
}

/** What the service has taken each variable of a `.env` file for. */
function Kinds({ plain, secret }: KindsProps) {
  return (
    <>
      <Facts
        facts={[
          ["Secrets, masked in output", secret.join(", ") || "None"],
          ["Plain settings, not masked", plain.join(", ") || "None"],
        ]}
      />
      <small>To correct one, edit its item.</small>
    </>
  );
}

function Preview({ read, existing, onImported }: Props & { read: Export }) {
  const [library, setLibrary] = useState(read.library);
  const [takesRepeats, setTakesRepeats] = useState(false);
  const isLocked = useStore(unlocked) === null && library === "user";
  const [where, isEnv] = [usePlacement(), read.source === ".env"];
  const [kinds, setKinds] = useState<KindsProps>();
  const { sound, repeats } = useMemo(() => {
    // Agents here would not get another project's item.
    const servesHere = ({ workspaces }: Item) =>
      workspaces.length === 0 || where.workspaces.every((folder) => workspaces.includes(folder));
    const known = new Set(
      existing
        ?.filter((item) => item.library === library && servesHere(item))
        .map((item) => likeness(item, item.fields)),
    );
    const sound = read.entries.filter(({ skip }) => !skip);
    return {
      sound,
      repeats: new Set(sound.filter(({ details, fields }) => known.has(likeness(details, [...fields.keys()])))),
    };
  }, [read, existing, library, where.workspaces.join("\n")]);
  const wanted = sound.filter((entry) => takesRepeats || !repeats.has(entry));
  const submit = async () => {
    const [bodies, placement] = [[] as object[], library === "agent" && where.placement()];
    for (const { details, fields } of wanted) {
      if (bodies.push(bodyOf(library, { ...details, ...placement }, fields, masterKey)) % SEALED_AT_ONCE === 0)
        await sleep(0);
    }
    const { items, plain } = await api.post("vault/import", {
      [library]: bodies,
      salt: library === "user" ? masterKey().salt : undefined,
      detect_plain: isEnv,
    });
    announce(`Imported ${count(items.length, "item")}. The file holds them in the clear, so delete it.`);
    onImported();
    if (!isEnv) return go("vault");
    const titles = wanted.map(({ details }) => details.title);
    setKinds({ plain, secret: titles.filter((title) => !plain.includes(title)) });
  };
  if (kinds) return <Kinds {...kinds} />;
  return (
    <>
      <p role="status">
        <strong>{read.source}</strong> with {count(read.entries.length, "entry", "entries")}.
      </p>
      <Remarks title="Skipped" entries={read.entries} remarks={({ skip }) => (skip ? [skip] : [])} />
      <Remarks title="Adjusted" entries={wanted} remarks={({ remarks }) => remarks} />
      <Segments label="Put them in" value={library} options={LIBRARIES} onChange={setLibrary} />
      {library === "agent" && (
        <>
          {where.fields}
          <small>A command that uses one of these gets the value itself.</small>
        </>
      )}
      {repeats.size > 0 && (
        <Check
          label={`Also add ${count(repeats.size, "entry", "entries")} with the title, user name and addresses of an item that is there. Values are not compared.`}
          isOn={takesRepeats}
          onChange={setTakesRepeats}
        />
      )}
      {wanted.length === 0 ? (
        <p class="note">There is nothing new to import.</p>
      ) : isLocked ? (
        <Locked />
      ) : (
        existing && <Form submit={`Import ${count(wanted.length, "item")}`} busy="Importing…" onSubmit={submit} />
      )}
    </>
  );
}

function Remarks({ title, entries, remarks }: { title: string; entries: Entry[]; remarks(entry: Entry): string[] }) {
  const lines = entries.flatMap((entry) =>
    remarks(entry).map((text) => `${entry.place}, ${entry.details.title}: ${text}`),
  );
  return (
    lines.length > 0 && (
      <Section title={title}>
        <Output text={lines.join("\n")} />
      </Section>
    )
  );
}
