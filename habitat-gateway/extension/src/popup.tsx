import "./popup.css";
import { render } from "preact";
import { useEffect, useState } from "preact/hooks";
import type { Item } from "../../web/src/api/types";
import { useAction } from "../../web/src/ui/action";
import { Button, CopyButton, Field, Form, Problem } from "../../web/src/ui/forms";
import { escapeMisleadingText } from "../../web/src/ui/text";
import type { Actions, View } from "./actions";

type Answer<Name extends keyof Actions> = Promise<Awaited<ReturnType<Actions[Name]>>>;

async function ask<Name extends keyof Actions>(name: Name, ...given: Parameters<Actions[Name]>): Answer<Name> {
  const { value, problem } = await chrome.runtime.sendMessage({ name, given });
  if (problem) throw new Error(problem);
  return value;
}

function Popup({ tabId }: { tabId: number }) {
  const [view, setView] = useState<View>();
  const action = useAction();
  const refresh = async () => setView(await ask("view", tabId));
  useEffect(() => void action.run(refresh), []);
  const button = (text: string, name: "lock" | "disconnect") => (
    <Button look="quiet" onClick={() => action.run(() => ask(name).then(refresh))}>
      {text}
    </Button>
  );
  return (
    <main class="stack">
      <header class="row spread">
        <h1>Habitat</h1>
        {view?.is === "unlocked" && button("Lock", "lock")}
        {(view ? view.is === "locked" : action.problem) && button("Disconnect", "disconnect")}
      </header>
      <Problem text={action.problem} />
      {view?.is === "unconnected" && <Connect onDone={refresh} />}
      {view?.is === "locked" && <Unlock onDone={refresh} />}
      {view?.is === "unlocked" && (
        <div class="stack tight">
          <small>{view.origin ?? "This is no web page."}</small>
          {view.origin && view.logins.length === 0 && <p>No login has this address.</p>}
          <ul class="divided">
            {view.logins.map((item) => (
              <Login key={item.id} item={item} tabId={tabId} />
            ))}
          </ul>
        </div>
      )}
    </main>
  );
}

function Connect({ onDone }: { onDone(): unknown }) {
  const [address, setAddress] = useState("http://127.0.0.1:2658");
  const [token, setToken] = useState("");
  return (
    <Form submit="Connect" onSubmit={() => ask("connect", address.trim(), token.trim()).then(onDone)}>
      <div class="stack tight">
        <p>
          Allow this extension in <code>config.yaml</code>, and restart the service:
        </p>
        <pre class="output">{`http:\n  cors_origins:\n    - ${location.origin}`}</pre>
      </div>
      <Field label="The service's address" value={address} onInput={setAddress} isRequired />
      <Field
        label="Token"
        hint="From `anima token create --name browser --subject-id 1 --scope vault`"
        value={token}
        onInput={setToken}
        isSecret
        isRequired
      />
    </Form>
  );
}

function Unlock({ onDone }: { onDone(): unknown }) {
  const [password, setPassword] = useState("");
  return (
    <Form submit="Unlock" busy="Deriving the key…" onSubmit={() => ask("unlock", password).then(onDone)}>
      <Field label="Master password" value={password} onInput={setPassword} isSecret isRequired hasFocus />
    </Form>
  );
}

function Login({ item: { id, title, username, fields }, tabId }: { item: Item; tabId: number }) {
  const action = useAction();
  return (
    <li class="row login">
      <span class="lines">
        <span>{title}</span>
        <small>{username}</small>
      </span>
      {fields.includes("totp") && (
        <CopyButton verb="Copy code" label={`Copy code for ${title}`} text={() => ask("value", tabId, id, "totp")} />
      )}
      {fields.includes("password") && (
        <CopyButton
          verb="Copy password"
          label={`Copy password for ${title}`}
          text={() => ask("value", tabId, id, "password")}
        />
      )}
      {fields.includes("password") && (
        <Button
          look="primary"
          label={`Fill ${title}`}
          onClick={() => action.run(() => ask("fill", tabId, id).then(close))}
        >
          Fill
        </Button>
      )}
      <Problem text={action.problem} />
    </li>
  );
}

escapeMisleadingText();
const [tab] = await chrome.tabs.query({ active: true, currentWindow: true });
render(<Popup tabId={tab?.id ?? chrome.tabs.TAB_ID_NONE} />, document.body);
