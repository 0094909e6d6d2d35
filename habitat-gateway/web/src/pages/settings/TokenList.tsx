import { useState } from "preact/hooks";
import type { Scope, TokenInfo } from "../../api/types";
import { kinds } from "../../events";
import { link } from "../../route";
import { api, isOwnToken } from "../../session";
import { Button, Check, Confirm, CopyButton, Dialog, Field, Form, Select } from "../../ui/forms";
import { useLoad } from "../../ui/load";
import { Await, announce, Badge, Card, chips, Relative } from "../../ui/parts";
import { count, splitList } from "../../ui/text";

const OWNER = 1;
const PURPOSES = {
  agent: { text: "An agent: tools and jobs", id: 2, scopes: [] },
  extension: { text: "The extension: the vault only", id: OWNER, scopes: ["vault"] as Scope[] },
  owner: { text: "Yourself: everything", id: OWNER, scopes: [] },
};
type Purpose = keyof typeof PURPOSES;
const LIFETIMES = [
  ["1d", "A day"],
  ["30d", "30 days"],
  ["365d", "A year"],
  ["", "Until it is revoked"],
] as const;

const hasEnded = ({ revoked_at, expires_at }: TokenInfo) => !!revoked_at || Date.parse(expires_at ?? "") < Date.now();

export function TokenList() {
  const tokens = useLoad("", () => api.all("tokens/listForSubject"), { on: kinds(/^token\./), everyMs: 30_000 });
  const [showsEnded, setShowsEnded] = useState(false);
  const [isMaking, setMaking] = useState(false);
  const ended = tokens.value?.filter(hasEnded).length;
  return (
    <Card
      title="Tokens"
      tools={
        <Button look="primary" onClick={() => setMaking(true)}>
          New token
        </Button>
      }
    >
      <Await loaded={tokens}>
        {(all) => (
          <ul class="divided" aria-label="Tokens">
            {all
              .filter((token) => showsEnded || !hasEnded(token))
              .map((token) => (
                <TokenRow key={token.id} token={token} onRevoked={tokens.reload} />
              ))}
          </ul>
        )}
      </Await>
      {!!ended && (
        <Check label={`Show ${count(ended, "revoked or expired token")}`} isOn={showsEnded} onChange={setShowsEnded} />
      )}
      {isMaking && <NewToken onClose={() => setMaking(false)} />}
    </Card>
  );
}

function TokenRow({ token, onRevoked }: { token: TokenInfo; onRevoked(): void }) {
  const { id, name, last_used_at, expires_at, revoked_at } = token;
  const isOurs = isOwnToken(token);
  const revoke = async () => {
    await api.post("tokens/revoke", { id });
    announce(`Revoked “${name}”`);
    onRevoked();
  };
  return (
    <li class="row spread">
      <div class="lines wraps">
        <span class="row tight">
          <a href={link("activity", undefined, { token_id: id })}>{name}</a>
          <Badge>{token.subject_id === OWNER ? "owner" : "agent"}</Badge>
          {isOurs && <Badge tone="busy">this tab</Badge>}
          {hasEnded(token) && <Badge tone="warn">{revoked_at ? "revoked" : "expired"}</Badge>}
          {chips(token.scopes)}
        </span>
        <small>
          Token {id} ·{" "}
          {last_used_at ? (
            <>
              used <Relative time={last_used_at} />
            </>
          ) : (
            "never used"
          )}
          {expires_at && !hasEnded(token) && (
            <>
              {" "}
              · expires <Relative time={expires_at} />
            </>
          )}
          {token.profiles.length > 0 && ` · profiles ${token.profiles.join(", ")}`}
          {token.workspace && ` · ${token.workspace}`}
        </small>
      </div>
      {!hasEnded(token) && (
        <Confirm verb="Revoke" label={`Revoke ${name}`} question={`Revoke “${name}”?`} onConfirm={revoke} isDanger>
          <p>It stops working at once, and its jobs are canceled.{isOurs && " This tab is signed out."}</p>
        </Confirm>
      )}
    </li>
  );
}

function NewToken({ onClose }: { onClose(): void }) {
  const [name, setName] = useState("");
  const [purpose, setPurpose] = useState<Purpose>("agent");
  const [expires, setExpires] = useState("30d");
  const [workspace, setWorkspace] = useState("");
  const [profiles, setProfiles] = useState("");
  const [plaintext, setPlaintext] = useState("");
  const create = async () => {
    const { id, scopes } = PURPOSES[purpose];
    const place = purpose === "extension" ? {} : { workspace: workspace || undefined, profiles: splitList(profiles) };
    const made = await api.post("tokens/createForSubject", {
      id,
      name,
      scopes,
      expires: expires || undefined,
      ...place,
    });
    setPlaintext(made.plaintext);
  };
  const purposes = Object.entries(PURPOSES).map(([key, { text }]) => [key as Purpose, text] as const);
  return (
    <Dialog title="New token" onClose={onClose}>
      {plaintext ? (
        <>
          <p>Copy it now. It is not shown again.</p>
          <pre class="output">{plaintext}</pre>
          <div class="row">
            <CopyButton label="Copy the token" text={() => plaintext} />
            <Button onClick={onClose}>Done</Button>
          </div>
        </>
      ) : (
        <Form submit="Make the token" onSubmit={create} onCancel={onClose}>
          <Field label="Name" value={name} onInput={setName} isRequired hasFocus />
          <Select label="For" value={purpose} options={purposes} onChange={setPurpose} />
          <Select label="Lasts" value={expires} options={LIFETIMES} onChange={setExpires} />
          {purpose !== "extension" && (
            <>
              <Field
                label="Workspace"
                hint="An absolute path. If empty, this tab's."
                value={workspace}
                onInput={setWorkspace}
              />
              <Field
                label="Profiles"
                hint="With commas between them. If empty, only its workspace's."
                value={profiles}
                onInput={setProfiles}
              />
            </>
          )}
        </Form>
      )}
    </Dialog>
  );
}
