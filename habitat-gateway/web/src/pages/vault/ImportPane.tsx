import { useRef, useState } from "preact/hooks";
import type { Item, Library } from "../../api/types";
import { link } from "../../route";
import { api } from "../../session";
import { sleep, useStore } from "../../store";
import { useAction } from "../../ui/action";
import { Button, Field, Form, Problem, Segments } from "../../ui/forms";
import { useLoad } from "../../ui/load";
import { Output } from "../../ui/Output";
import { Await, Facts, Pane, Section } from "../../ui/parts";
import { count, size } from "../../ui/text";
import { inPageWords } from "../../ui/wording";
import { compare, type Entry, type Export, isUpdate, readExport, store, type Upload } from "../../vault/import";
import type { Remark } from "../../vault/wasm";
import { LIBRARIES } from "./ItemForm";
import { Locked } from "./Master";
import { usePlacement } from "./PlacementFields";
import { masterKey, unlocked } from "./unlocked";

/** The limit of one request, which has to hold the whole import. */
const MOST_BYTES = 16 << 20;
const TYPING_PAUSE_MS = 300;

const isEnv = ({ source }: Export) => source === ".env";

export function ImportPane({ back, existing, onImported }: { back: string; existing?: Item[]; onImported(): void }) {
  const [chosen, setChosen] = useState<{ upload: Upload; read: Export }>();
  const [done, setDone] = useState<Export>();
  const action = useAction();
  const choose = async (input: HTMLInputElement) => {
    const file = input.files?.[0];
    if (!file) return;
    setChosen(undefined);
    setDone(undefined);
    // Otherwise choosing the same file again, after it has changed, would do nothing.
    input.value = "";
    if (file.size > MOST_BYTES) throw new Error(`it is over ${size(MOST_BYTES)}; use \`anima vault import\``);
    const upload = { name: file.name, content: new Uint8Array(await file.arrayBuffer()) };
    setChosen({ upload, read: readExport(upload) });
  };
  const finish = (imported: Export) => {
    setChosen(undefined);
    setDone(imported);
    onImported();
  };
  return (
    <Pane title="Import" back={back}>
      <p>
        Bitwarden's JSON, 1Password's 1PUX, a password manager's or a browser's CSV, or a <code>.env</code> file. It is
        read in this page. For a KeePass database or <code>pass</code>, use <code>anima vault import</code>.
      </p>
      <input
        type="file"
        aria-label="Exported file"
        onChange={({ currentTarget }) => action.run(() => choose(currentTarget))}
      />
      <Problem text={action.problem} />
      {chosen && existing && <Preview {...chosen} existing={existing} onDone={finish} />}
      {done && <Done imported={done} />}
    </Pane>
  );
}

interface PreviewProps {
  upload: Upload;
  read: Export;
  existing: Item[];
  onDone(imported: Export): void;
}

function Preview({ upload, read, existing, onDone }: PreviewProps) {
  const [library, setLibrary] = useState<Library>(read.entries[0]?.item.library ?? "user");
  const isLocked = useStore(unlocked) === null && library === "user";
  const where = usePlacement();
  const [typedFolder, setFolder] = useState("");
  const folder = typedFolder.trim() || undefined;
  const destination = { library, workspaces: where.workspaces, everywhere: where.everywhere };
  const compareWith = (items: Item[]) => compare(api, { ...upload, folder }, destination, items, masterKey);
  const key = JSON.stringify([destination, folder, isLocked]);
  const latest = useRef(key);
  latest.current = key;
  // Each comparison reads values and is recorded, so it waits for a pause in typing.
  const plan = useLoad(key, async () => {
    await sleep(TYPING_PAUSE_MS);
    return isLocked || latest.current !== key ? null : compareWith(existing);
  });
  const submit = async () => {
    if (library === "agent") where.placement();
    if (isEnv(read) && !folder?.startsWith("/")) throw new Error("give the folder's whole path, from /");
    // The vault may have changed since the preview, as by this very import if its reply was lost.
    const compared = await compareWith(await api.all("vault/list", { library }));
    await store(api, compared.entries, masterKey);
    onDone(compared);
  };
  return (
    <>
      <p role="status">
        <strong>{upload.name}</strong>: {read.source} with{" "}
        {count(read.entries.length + read.skipped.length, "entry", "entries")}.
      </p>
      <Segments label="Put them in" value={library} options={LIBRARIES} onChange={setLibrary} />
      {isLocked && <Locked />}
      <Form
        submit={plan.value ? `Import ${count(plan.value.entries.length, "item")}` : "Import"}
        busy="Importing…"
        onSubmit={submit}
      >
        {library === "agent" && where.fields}
        {isEnv(read) && (
          <Field
            label="The file's folder"
            hint="Its whole path, which a browser does not tell. A later import of the same file updates these items."
            value={typedFolder}
            onInput={setFolder}
            isRequired
          >
            {where.own && <Button onClick={() => setFolder(where.own ?? "")}>This tab's workspace</Button>}
          </Field>
        )}
        {library === "agent" && (
          <small>
            Database URLs, AWS keys and well-known tokens are brokered. A command gets any other value itself.
          </small>
        )}
        <Await loaded={plan}>
          {(compared) => (
            <>
              {compared?.entries.length === 0 && <p class="note">There is nothing new to import.</p>}
              <Outcome imported={compared ?? read} />
            </>
          )}
        </Await>
      </Form>
    </>
  );
}

function Done({ imported }: { imported: Export }) {
  const { entries, skipped, adjusted, repeats } = imported;
  const updated = entries.filter(isUpdate).length;
  const isWhole = skipped.length === repeats && adjusted.length === 0;
  return (
    <>
      <p class="note good" role="status">
        Added {count(entries.length - updated, "item")}, and updated {updated}.{" "}
        {!isEnv(imported) &&
          (isWhole
            ? "The file holds them in the clear, so delete it."
            : "The file holds them in the clear, but keep it until you have checked the entries below.")}
      </p>
      <Outcome imported={imported} />
      <a href={link("vault")}>Back to the vault</a>
    </>
  );
}

function Outcome({ imported }: { imported: Export }) {
  const titles = (wanted: (entry: Entry) => boolean) =>
    imported.entries.flatMap((entry) => (wanted(entry) ? entry.item.title : [])).join(", ");
  return (
    <>
      {isEnv(imported) && (
        <Facts
          facts={[
            ["Secrets, masked in output", titles(({ item }) => !item.plain)],
            ["Plain settings, not masked", titles(({ item }) => item.plain)],
            ["Changed, with the old value in their history", titles(isUpdate)],
          ]}
        />
      )}
      <Remarks title="Skipped" remarks={imported.skipped} />
      <Remarks title="Adjusted" remarks={imported.adjusted} />
    </>
  );
}

function Remarks({ title, remarks }: { title: string; remarks: Remark[] }) {
  const lines = remarks.map(
    ({ place, title, reason }) => `${place}${title ? `, ${title}` : ""}: ${inPageWords(reason)}`,
  );
  return (
    lines.length > 0 && (
      <Section title={title}>
        <Output text={lines.join("\n")} />
      </Section>
    )
  );
}
