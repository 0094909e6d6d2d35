import { useEffect, useRef } from "preact/hooks";
import { connection, follow, kinds } from "./events";
import { onShortcut } from "./keys";
import { Activity } from "./pages/Activity";
import { Approvals } from "./pages/Approvals";
import { Jobs } from "./pages/Jobs";
import { Tokens } from "./pages/names";
import { Overview } from "./pages/Overview";
import { SignIn, SignInAgain } from "./pages/SignIn";
import { Settings } from "./pages/settings/Settings";
import { unlocked } from "./pages/vault/unlocked";
import { Vault } from "./pages/vault/Vault";
import { link, route } from "./route";
import { api, session, signOut } from "./session";
import { useStore } from "./store";
import { Confirm, Problem } from "./ui/forms";
import { Icon } from "./ui/Icon";
import { useLoad } from "./ui/load";
import { Await, Empty, PageHead, Toast } from "./ui/parts";
import { hasUnsaved, mayDiscard } from "./ui/unsaved";
import { afterLoad } from "./vault/wasm";

const PAGES = {
  overview: "Overview",
  approvals: "Approvals",
  activity: "Activity",
  jobs: "Jobs",
  vault: "Vault",
  settings: "Settings",
};
type Page = keyof typeof PAGES;
const NAMES = Object.keys(PAGES) as Page[];

const CONNECTION = { connecting: "Connecting", live: "Live", lost: "Not connected", forbidden: "No live updates" };

export function App() {
  const { token, problem } = useStore(session);
  // Another token starts with a fresh page, unless that would drop what has been typed.
  const shown = useRef({ token, key: token });
  if (token !== shown.current.token) shown.current = { token, key: hasUnsaved() ? shown.current.key : token };
  if (!shown.current.key) return <SignIn problem={problem} />;
  return (
    <>
      <Console key={shown.current.key} token={token} problem={problem} />
      {!token && <SignInAgain problem={problem} />}
    </>
  );
}

function Console({ token, problem }: { token: string | null; problem: string | undefined }) {
  const here = useStore(route);
  const state = useStore(connection);
  const isUnlocked = useStore(unlocked) !== null;
  const approvals = useLoad("", () => api.all("approvals/list"), {
    on: ({ kind, facts }) => /^(approval|grant|token)\./.test(kind) || !!facts?.held_back,
    everyMs: 30_000,
  });
  const tokens = useLoad("", () => api.all("tokens/listForSubject"), { on: kinds(/^token\./) });
  const wasm = useLoad("", afterLoad);
  const waiting = approvals.value?.length ?? 0;
  const title = NAMES.includes(here.page as Page) ? PAGES[here.page as Page] : "Not found";

  useEffect(() => (token ? follow() : undefined), [token]);
  useEffect(() => {
    const listener = (event: KeyboardEvent) => onShortcut(event, NAMES);
    addEventListener("keydown", listener);
    return () => removeEventListener("keydown", listener);
  }, []);
  useEffect(() => {
    document.title = `${waiting ? `(${waiting}) ` : ""}${title} · Habitat`;
    return () => {
      document.title = "Habitat";
    };
  }, [waiting, title]);

  const pages = {
    overview: <Overview approvals={approvals} />,
    approvals: <Approvals approvals={approvals} />,
    activity: <Activity route={here} />,
    jobs: <Jobs route={here} approvals={approvals} />,
    vault: <Await loaded={wasm}>{() => <Vault route={here} />}</Await>,
    settings: <Settings route={here} />,
  };
  return (
    <div class="shell">
      <header class="side">
        <span class="brand">
          <img src="/web/icon.svg" alt="" />
          Habitat
        </span>
        <nav aria-label="Pages">
          {NAMES.map((page) => (
            <a key={page} href={link(page)} aria-current={page === here.page ? "page" : undefined}>
              <Icon name={page !== "vault" ? page : isUnlocked ? "unlocked" : "locked"} />
              {PAGES[page]}
              {page === "approvals" && waiting > 0 && <span class="count">{waiting}</span>}
            </a>
          ))}
        </nav>
        <div class="row spread foot">
          <span class={`connection ${state}`}>{CONNECTION[state]}</span>
          <Confirm verb="Sign out" look="quiet" question="Sign out?" onConfirm={() => mayDiscard() && signOut()}>
            <p>
              {session.value.ownId === undefined
                ? "This tab forgets its token, which stays valid."
                : "This tab's token is revoked. Your jobs go on."}
            </p>
          </Confirm>
        </div>
      </header>
      <main key={here.page}>
        {state === "lost" && (
          <p class="note warn" role="alert">
            The service does not answer, so this page may be out of date. It keeps trying.
          </p>
        )}
        {token && <Problem text={problem} />}
        <Tokens.Provider value={tokens.value ?? []}>
          {NAMES.includes(here.page as Page) ? (
            pages[here.page as Page]
          ) : (
            <>
              <PageHead title={title} />
              <Empty title="There is no such page" />
            </>
          )}
        </Tokens.Provider>
      </main>
      <Toast />
    </div>
  );
}
