import { useMemo, useState } from "preact/hooks";
import type { Item, Library } from "../../api/types";
import { kinds } from "../../events";
import { link, type Route } from "../../route";
import { api } from "../../session";
import { Segments } from "../../ui/forms";
import { useLoad } from "../../ui/load";
import { Await, Badge, Empty, PageHead } from "../../ui/parts";
import { Row, Rows } from "../../ui/Rows";
import { count, words } from "../../ui/text";
import { ImportPane } from "./ImportPane";
import { NewItem } from "./ItemForm";
import { ItemPane } from "./ItemPane";
import { MasterButton } from "./Master";

const LIBRARIES = [
  ["", "All"],
  ["agent", "Agent"],
  ["user", "User"],
] as const;

const byTitle = new Intl.Collator(undefined, { numeric: true }).compare;

/** Adds to each item the text to search, made of the same members that `anima vault search` looks at. */
async function loadItems(): Promise<(Item & { text: string })[]> {
  const items = (await api.all("vault/list")).sort((one, other) => byTitle(one.title, other.title));
  return items.map((item) => {
    const { title, url, uris, username, tags, fields } = item;
    return { ...item, text: [title, url, ...uris, username, ...tags, ...fields].join("\n").toLowerCase() };
  });
}

export function Vault({ route: { id, part } }: { route: Route }) {
  const items = useLoad("", loadItems, { on: kinds(/^(item\.(?!revealed)|items\.imported|master\.forgotten)/) });
  const [search, setSearch] = useState("");
  const [library, setLibrary] = useState<Library | "">("");
  const found = useMemo(() => {
    const wanted = search.toLowerCase().split(/\s+/);
    const fits = (item: Item & { text: string }) => wanted.every((word) => item.text.includes(word));
    return (items.value ?? []).filter((item) => (!library || item.library === library) && fits(item));
  }, [items.value, search, library]);
  const back = link("vault");
  return (
    <div class={`browser ${id !== undefined || part === "new" || part === "import" ? "has-pane" : ""}`}>
      <PageHead title="Vault">
        <MasterButton />
        <a class="button" href={link("vault", "import")}>
          Import
        </a>
        <a class="button primary" href={link("vault", "new")}>
          New item
        </a>
      </PageHead>
      <search class="row filters">
        <input
          type="search"
          aria-label="Search"
          placeholder="Search"
          spellcheck={false}
          value={search}
          onInput={(event) => setSearch(event.currentTarget.value)}
        />
        <Segments label="Library" value={library} options={LIBRARIES} onChange={setLibrary} />
        <small role="status">{items.value && count(found.length, "item")}</small>
      </search>
      <div class="list card">
        <Await loaded={items}>
          {(all) =>
            found.length > 0 ? (
              <Rows
                key={search + library}
                label="Items"
                rows={found}
                selected={id}
                href={({ id }) => link("vault", id)}
              >
                {(item) => <ItemRow item={item} />}
              </Rows>
            ) : all.length > 0 ? (
              <Empty title="No item fits" />
            ) : (
              <Empty
                icon="locked"
                title="The vault is empty"
                text="The Agent library is for the tokens that agents need all day. The User library is for your own passwords, under a master password."
              />
            )
          }
        </Await>
      </div>
      {id !== undefined && <ItemPane key={id} id={id} back={back} onChanged={items.reload} />}
      {part === "new" && <NewItem library={library || "agent"} back={back} onAdded={items.reload} />}
      {part === "import" && <ImportPane existing={items.value} back={back} onImported={items.reload} />}
    </div>
  );
}

function ItemRow({ item }: { item: Item }) {
  const { title, username, url, hosts, tags, item_type, delivery, library } = item;
  const below = [username, url?.replace(/^https:\/\//, "") ?? hosts.join(", "), ...tags];
  return (
    <Row title={title} below={below.some(Boolean) ? below : [words(item_type)]}>
      {delivery !== "injected" && <Badge tone="good">{delivery === "ssh_agent" ? "ssh key" : "brokered"}</Badge>}
      <Badge tone={library === "user" ? "busy" : "plain"}>{library}</Badge>
    </Row>
  );
}
