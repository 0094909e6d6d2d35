import { useMemo, useState } from "preact/hooks";
import type { CreateSealed, Item, Library } from "../../api/types";
import { go } from "../../route";
import { api } from "../../session";
import { sleep, useStore } from "../../store";
import { useAction } from "../../ui/action";
import { Check, Form, Problem, Segments } from "../../ui/forms";
import { announce, Facts, Output, Pane, Section } from "../../ui/parts";
import { count, size } from "../../ui/text";
import { type Entry, type Export, findRepeats, readExport } from "../../vault/import";
import { type Details, plainBody, sealedBodies } from "../../vault/items";
import { brokeringOf } from "../../vault/masterKey";
import type { Remark } from "../../vault/wasm";
import { LIBRARIES } from "./ItemForm";
import { Locked } from "./Master";
import { usePlacement } from "./PlacementFields";
import { masterKey, unlocked } from "./unlocked";

/** The limit of one request, which has to hold the whole import. */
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

/** The route takes no timestamps. */
function detailsOf({ item }: Entry): Details {
  const { item_type, title, url, uris, username, tags, env_name, plain } = item;
  return { item_type, title, url, uris, username, tags, env_name, plain, ...brokeringOf(item) };
}

/** Seals in batches, so that the page stays responsive. */
async function sealEntries(entries: Entry[]): Promise<CreateSealed[]> {
  const bodies: CreateSealed[] = [];
  while (bodies.length < entries.length) {
    const batch = entries.slice(bodies.length, bodies.length + SEALED_AT_ONCE);
    bodies.push(
      ...sealedBodies(
        batch.map((entry) => [detailsOf(entry), new Map(entry.fields)]),
        masterKey(),
      ),
    );
    await sleep(0);
  }
  return bodies;
}

interface KindsProps {
  plain: string[];
  secret: string[];
}

/** Shows which variables of a `.env` file the service has classified as secrets, and which as plain settings. */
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
  const isEnv = read.source === ".env";
  const [library, setLibrary] = useState<Library>(read.entries[0]?.item.library ?? "user");
  const [takesRepeats, setTakesRepeats] = useState(false);
  const isLocked = useStore(unlocked) === null && library === "user";
  const where = usePlacement();
  const [kinds, setKinds] = useState<KindsProps>();
  const repeats = useMemo(
    () => findRepeats(read.entries, existing ?? [], library, where.workspaces),
    [read, existing, library, where.workspaces.join("\n")],
  );
  const wanted = read.entries.filter((entry) => takesRepeats || !repeats.has(entry));
  const wantedPlaces = new Set(wanted.map(({ place }) => place));
  const submit = async () => {
    const placement = library === "agent" && where.placement();
    const bodies = placement
      ? { agent: wanted.map((entry) => plainBody({ ...detailsOf(entry), ...placement }, new Map(entry.fields))) }
      : { user: await sealEntries(wanted), salt: masterKey().salt };
    const { items, plain } = await api.post("vault/import", { ...bodies, detect_plain: isEnv });
    announce(`Imported ${count(items.length, "item")}. The file holds them in the clear, so delete it.`);
    onImported();
    if (!isEnv) return go("vault");
    const titles = wanted.map(({ item }) => item.title);
    setKinds({ plain, secret: titles.filter((title) => !plain.includes(title)) });
  };
  if (kinds) return <Kinds {...kinds} />;
  return (
    <>
      <p role="status">
        <strong>{read.source}</strong> with {count(read.entries.length + read.skipped.length, "entry", "entries")}.
      </p>
      <Remarks title="Skipped" remarks={read.skipped} />
      <Remarks title="Adjusted" remarks={read.adjusted.filter(({ place }) => wantedPlaces.has(place))} />
      <Segments label="Put them in" value={library} options={LIBRARIES} onChange={setLibrary} />
      {library === "agent" && (
        <>
          {where.fields}
          <small>
            Database URLs, AWS keys and well-known tokens are brokered. A command gets any other value itself.
          </small>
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

function Remarks({ title, remarks }: { title: string; remarks: Remark[] }) {
  const lines = remarks.map(({ place, title, reason }) => `${place}${title ? `, ${title}` : ""}: ${reason}`);
  return (
    lines.length > 0 && (
      <Section title={title}>
        <Output text={lines.join("\n")} />
      </Section>
    )
  );
}
