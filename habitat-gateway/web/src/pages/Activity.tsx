import { useContext, useEffect, useRef, useState } from "preact/hooks";
import type { Query } from "../api/client";
import { kinds } from "../events";
import { go, link, type Route } from "../route";
import { api } from "../session";
import { FEED_PAGE, useFeed } from "../ui/feed";
import { Button, Dialog, Form, Segments, Select } from "../ui/forms";
import { Icon } from "../ui/Icon";
import { useLoad } from "../ui/load";
import { Await, Empty, PageHead } from "../ui/parts";
import { Rows } from "../ui/Rows";
import { count, formatTime } from "../ui/text";
import { Changes } from "./Changes";
import { Tokens, withCommands } from "./names";
import { RecordPane } from "./RecordPane";
import { RecordRow } from "./RecordRow";
import { exportRecords } from "./records";

/** Filters that only a link can set. Active ones are shown so that they can be removed. */
const LINKED: Record<string, (value: string) => string> = {
  workspace: (path) => `in ${path}`,
  conversation_id: (id) => `conversation ${id}`,
  calls: () => "only calls",
  job: (id) => `job ${id}`,
  item: (id) => `item ${id}`,
  since: (time) => `since ${Date.parse(time) ? formatTime(time) : time}`,
  until: (time) => `until ${Date.parse(time) ? formatTime(time) : time}`,
};
const SEARCH_PAUSE_MS = 300;
const SPANS = [
  ["", "Since…"],
  ["1", "An hour ago"],
  ["24", "A day ago"],
  ["168", "A week ago"],
  ["720", "30 days ago"],
] as const;
const KINDS = [
  ["", "Everything"],
  ["true", "Denied"],
] as const;

export function Activity({ route: { id, query } }: { route: Route }) {
  const [dialog, setDialog] = useState<"changes" | "export" | "verify">();
  const key = JSON.stringify(query);
  const feed = useFeed(
    key,
    (after) => api.get("audit/list", { ...query, after, newest_first: true, limit: FEED_PAGE }).then(withCommands),
    kinds(/^(?!call\.(output|network))/),
  );
  const close = () => setDialog(undefined);
  return (
    <div class={`browser ${id === undefined ? "" : "has-pane"}`}>
      <PageHead title="Activity">
        {query.conversation_id && <Button onClick={() => setDialog("changes")}>Changes</Button>}
        <Button onClick={() => setDialog("verify")}>Verify</Button>
        <Button onClick={() => setDialog("export")}>Export</Button>
      </PageHead>
      <Filters query={query} />
      <div class="list card">
        <Await loaded={feed}>
          {({ rows }) =>
            rows.length > 0 ? (
              <Rows
                key={key}
                label="Records"
                rows={rows}
                selected={id}
                href={(record) => link("activity", record.id, query)}
                onScroll={feed.onScroll}
                isPaused={feed.isPaused}
              >
                {(record) => <RecordRow record={record} />}
              </Rows>
            ) : (
              <Empty icon="activity" title="No record fits these filters" />
            )
          }
        </Await>
      </div>
      {id !== undefined && <RecordPane key={id} id={id} back={link("activity", undefined, query)} />}
      {dialog === "changes" && query.conversation_id && (
        <Dialog title="This conversation" onClose={close} isLarge>
          <Changes choice={{ conversation_id: query.conversation_id }} on={kinds(/^call\.finished/)} isAlone />
          <Button onClick={close}>Close</Button>
        </Dialog>
      )}
      {dialog === "export" && <Export filters={query} onClose={close} />}
      {dialog === "verify" && <Verify onClose={close} />}
    </div>
  );
}

function Filters({ query }: { query: Route["query"] }) {
  const tokens = useContext(Tokens).map(({ id, name }) => [String(id), `${name} (token ${id})`] as const);
  const set = (changes: Query) => go("activity", undefined, { ...query, ...changes });
  return (
    <search class="row filters">
      <CommandSearch text={query.command ?? ""} onSearch={(command) => set({ command })} />
      <Segments label="Show" value={query.denied ?? ""} options={KINDS} onChange={(denied) => set({ denied })} />
      <Select
        label="Caller"
        value={query.token_id ?? ""}
        options={[["", "Any caller"], ...tokens]}
        onChange={(token_id) => set({ token_id })}
        isBare
      />
      {!query.since && (
        <Select
          label="Since"
          value=""
          options={SPANS}
          onChange={(hours) => set({ since: new Date(Date.now() - Number(hours) * 3_600_000).toISOString() })}
          isBare
        />
      )}
      {Object.entries(LINKED).map(([name, describe]) => {
        const text = query[name] && describe(query[name]);
        return (
          text && (
            <a key={name} class="button filter" href={link("activity", undefined, { ...query, [name]: "" })}>
              <span class="unseen">Remove the filter </span>
              <span>{text}</span>
              <Icon name="close" />
            </a>
          )
        );
      })}
    </search>
  );
}

/** Searches after a pause in typing, since the service has to open every command. */
function CommandSearch({ text, onSearch }: { text: string; onSearch(text: string): void }) {
  const [typed, setTyped] = useState<string>();
  useEffect(() => {
    if (typed === undefined) return;
    if (typed === text) return setTyped(undefined);
    const timer = setTimeout(() => onSearch(typed), SEARCH_PAUSE_MS);
    return () => clearTimeout(timer);
  }, [typed, text]);
  return (
    <input
      type="search"
      aria-label="Search commands"
      placeholder="Search commands"
      spellcheck={false}
      value={typed ?? text}
      onInput={(event) => setTyped(event.currentTarget.value)}
    />
  );
}

function Export({ filters, onClose }: { filters: Query; onClose(): void }) {
  const [done, setDone] = useState(0);
  const isOpen = useRef(true);
  useEffect(
    () => () => {
      isOpen.current = false;
    },
    [],
  );
  const save = async () => {
    await exportRecords(filters, (records) => {
      setDone(records);
      return isOpen.current;
    });
    if (isOpen.current) onClose();
  };
  return (
    <Dialog title="Export these records" onClose={onClose}>
      <Form
        submit="Save as JSON Lines"
        busy={`${count(done, "record")}…`}
        onSubmit={save}
        buttons={<Button onClick={onClose}>Cancel</Button>}
      >
        <p>
          The file has the whole input and output of every record that fits the filters. They are masked but no longer
          sealed, and your browser decides who can read the file. <code>anima audit export</code> makes it private.
        </p>
      </Form>
    </Dialog>
  );
}

function Verify({ onClose }: { onClose(): void }) {
  const verdict = useLoad("", () => api.post("audit/verify"));
  return (
    <Dialog title="The audit's chain" onClose={onClose}>
      <Await loaded={verdict}>
        {({ entries, bad }) =>
          bad.length === 0 ? (
            <p class="note good" role="status">
              All {count(entries, "entry", "entries")} are sound. None was edited, removed or cut from the end.
            </p>
          ) : (
            <div class="note bad stack tight" role="alert">
              <strong>The audit has been changed.</strong>
              {bad.map(({ id, problem }) => (
                <p key={id}>
                  Entry {id}: {problem}
                </p>
              ))}
            </div>
          )
        }
      </Await>
      <Button onClick={onClose}>Close</Button>
    </Dialog>
  );
}
