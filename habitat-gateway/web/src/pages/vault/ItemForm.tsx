import { useState } from "preact/hooks";
import { Fault } from "../../api/client";
import type { Delivery, Item, ItemType, Library } from "../../api/types";
import { go } from "../../route";
import { api } from "../../session";
import { useStore } from "../../store";
import { Check, Field, Form, Segments, Select } from "../../ui/forms";
import { useIdempotent } from "../../ui/idempotency";
import { useLoad } from "../../ui/load";
import { Await, announce, Pane } from "../../ui/parts";
import { splitList } from "../../ui/text";
import type { Fields } from "../../vault/fields";
import { canonicalHosts, recognize, withPort } from "../../vault/hosts";
import { addItem, changeItem, type Details, openItem } from "../../vault/items";
import { DELIVERIES } from "../names";
import { type Edited, FieldsEditor } from "./FieldsEditor";
import { Locked } from "./Master";
import { usePlacement } from "./PlacementFields";
import { masterKey, unlocked } from "./unlocked";

export const LIBRARIES = [
  ["agent", "Agent library"],
  ["user", "User library"],
] as const;
const ABOUT: Record<Library, string> = {
  agent: "Always open. Agents in its workspaces may use it unless their profile says otherwise.",
  user: "Under your master password. Agents may use it while it is unlocked, if their profile names it or you approve.",
};
const TYPES: Record<ItemType, [string, string[]]> = {
  login: ["Login or token", ["password", "totp", "notes"]],
  secure_note: ["Note", ["notes"]],
  card: ["Card", ["card.cardholder_name", "card.number", "card.exp_month", "card.exp_year", "card.code"]],
  identity: ["Identity", ["identity.first_name", "identity.last_name", "identity.email", "identity.phone"]],
  custom: ["Custom", []],
};

export function NewItem({ library: first, back, onAdded }: { library: Library; back: string; onAdded(): void }) {
  const [library, setLibrary] = useState(first);
  const isLocked = useStore(unlocked) === null && library === "user";
  const once = useIdempotent();
  const add = async (details: Details, fields: Fields) => {
    const { id } = await once([library, details, [...fields]], (key) =>
      addItem(api, library, details, fields, masterKey, key),
    );
    announce("The item is added");
    onAdded();
    go("vault", id);
  };
  return (
    <Pane title="New item" back={back}>
      <div class="stack tight">
        <Segments label="Put it in" value={library} options={LIBRARIES} onChange={setLibrary} />
        <small>{ABOUT[library]}</small>
      </div>
      {isLocked && <Locked />}
      <ItemForm library={library} old={new Map()} onSave={add} onCancel={() => go("vault")} />
    </Pane>
  );
}

export function EditItem({ item, onDone }: { item: Item; onDone(): void }) {
  const withoutValues = (error: unknown) => {
    if (error instanceof Fault && error.code === "loopback_only") return { item, fields: new Map<string, string>() };
    throw error;
  };
  const opened = useLoad("", () => openItem(api, item.id, masterKey).catch(withoutValues));
  return (
    <Await loaded={opened}>
      {(old) => (
        <ItemForm
          library={item.library}
          item={old.item}
          old={new Map(old.item.fields.map((name) => [name, old.fields.get(name) ?? null]))}
          onCancel={onDone}
          onSave={async (details, changes) => {
            await changeItem(api, old, details, changes, masterKey);
            announce("The item is saved");
            onDone();
          }}
        />
      )}
    </Await>
  );
}

interface Props {
  library: Library;
  item?: Item;
  old: Edited;
  /** `changes` has only the values that differ from `old`. */
  onSave(details: Details, changes: Fields): Promise<void>;
  onCancel(): void;
}

function textsOf(item: Item | undefined) {
  return {
    title: item?.title ?? "",
    username: item?.username ?? "",
    addresses: [item?.url ?? [], item?.uris ?? []].flat().join("\n"),
    tags: item?.tags.join(", ") ?? "",
    hosts: item?.hosts.map((host) => (item.delivery === "ssh_agent" ? withPort(host) : host)).join(", ") ?? "",
    header: item?.header ?? "",
    query: item?.query ?? "",
    bodyField: item?.body_field ?? "",
    variable: item?.env_name ?? "",
  };
}

function ItemForm({ library, item, old, onSave, onCancel }: Props) {
  const [texts, setTexts] = useState(textsOf(item));
  const [type, setType] = useState(item?.item_type ?? "login");
  const [chosen, setChosen] = useState(
    item?.hosts.length || item?.delivery === "ssh_agent" ? item.delivery : undefined,
  );
  const [plain, setPlain] = useState(item?.plain ?? false);
  const [values, setValues] = useState(old);
  const where = usePlacement(item);
  const [inPath, setInPath] = useState(item?.in_path ?? false);
  const hasHosts = texts.hosts.trim() !== "";
  const recognized = recognize(texts.username, values.get("password"));
  const isNewAndKnown = !item && !plain && recognized && (!hasHosts || recognized.delivery !== "brokered");
  const delivery = chosen ?? (isNewAndKnown ? recognized.delivery : hasHosts ? "brokered" : "injected");
  // A database's host is always the one in its URL.
  const preset = recognized?.delivery === delivery && (!hasHosts || delivery === "postgres") ? recognized : null;
  const place = (text: string) => (delivery === "brokered" && text.trim()) || null;
  const bind = (name: keyof typeof texts) => ({
    value: texts[name],
    onInput: (value: string) => setTexts((texts) => ({ ...texts, [name]: value })),
  });
  const save = () => {
    const [url = null, ...uris] = texts.addresses.split("\n").flatMap((line) => line.trim() || []);
    const details = {
      item_type: type,
      title: texts.title.trim(),
      url,
      uris,
      username: texts.username || null,
      // A tag may hold a comma.
      tags: item && texts.tags === textsOf(item).tags ? item.tags : splitList(texts.tags),
      env_name: texts.variable.trim() || null,
      plain: plain && delivery === "injected",
      hosts: preset?.hosts ?? canonicalHosts(splitList(texts.hosts), delivery),
      delivery,
      header: place(texts.header.toLowerCase()) ?? preset?.header ?? null,
      query: place(texts.query),
      in_path: inPath && delivery === "brokered",
      body_field: place(texts.bodyField),
      ...(library === "agent" && where.placement()),
    };
    const changes: Fields = new Map();
    for (const [name, value] of values) {
      if (value !== null && value !== (old.has(name) ? old.get(name) : "")) changes.set(name, value);
    }
    return onSave(details, changes);
  };
  const types = Object.entries(TYPES).map(([type, [text]]) => [type as ItemType, text] as const);
  return (
    <Form submit="Save" onSubmit={save} onCancel={onCancel}>
      <div class="columns">
        <Field label="Title" {...bind("title")} isRequired hasFocus />
        <Select label="Type" value={type} options={types} onChange={setType} />
        <Field label="User name" {...bind("username")} />
        <Field label="Tags" placeholder="work, ci" {...bind("tags")} />
      </div>
      <Field
        label="Address"
        hint="The extension fills it there. Titles, user names, tags and addresses are not encrypted."
        {...bind("addresses")}
        keepsLineEnds
      />
      <FieldsEditor usual={TYPES[type][1]} values={values} onChange={setValues} />
      <Field
        label="Hosts"
        hint="Where a command may use it, with commas between them."
        placeholder={preset?.hosts.join(", ")}
        {...bind("hosts")}
      />
      <Select
        label="In a call"
        value={delivery}
        options={Object.entries(DELIVERIES) as [Delivery, string][]}
        onChange={setChosen}
      />
      <div class="columns">
        <Field label="Variable" placeholder="From the title" {...bind("variable")} />
        {delivery === "brokered" && (
          <>
            <Field label="Header" placeholder={preset?.header ?? "Authorization"} {...bind("header")} />
            <Field label="Query parameter" {...bind("query")} />
            <Field label="Body field" {...bind("bodyField")} />
          </>
        )}
      </div>
      {delivery === "brokered" && <Check label="A URL's path carries it" isOn={inPath} onChange={setInPath} />}
      {library === "agent" && where.fields}
      {delivery === "injected" && (
        <Check label="Not secret: do not mask it in output" isOn={plain} onChange={setPlain} />
      )}
    </Form>
  );
}
