// Setting, giving and changing the master password.

import { useLayoutEffect, useState } from "preact/hooks";
import { kinds } from "../../events";
import { api } from "../../session";
import { useStore } from "../../store";
import { useAction } from "../../ui/action";
import { Button, Dialog, Field, Form, Problem } from "../../ui/forms";
import { Icon } from "../../ui/Icon";
import { useLoad } from "../../ui/load";
import { useNow } from "../../ui/now";
import { Await, announce } from "../../ui/parts";
import { SHORTEST_PASSWORD, UNLOCK_MINUTES } from "../../vault/masterKey";
import { changePassword, lockEverywhere, setPassword, unlock, unlocked } from "./unlocked";

const DERIVING = "Deriving the key…";

const useMasterState = () => useLoad("", () => api.post("vault/crypto/get"), { on: kinds(/^(master|vault)\./) });

/** Shows whether the User library is locked, with a button to lock or unlock it. */
export function MasterButton() {
  const held = useStore(unlocked);
  const state = useMasterState().value;
  const [isOpen, setOpen] = useState(false);
  const now = useNow(10_000);
  const close = () => setOpen(false);
  const action = useAction();
  const lockButton = (
    <>
      <Button onClick={() => action.run(lockEverywhere)}>
        <Icon name="unlocked" /> Lock
      </Button>
      <Problem text={action.problem} />
    </>
  );
  if (held) {
    return (
      <>
        <small>Locks in {Math.ceil((held.until - now) / 60_000)} min</small>
        {lockButton}
      </>
    );
  }
  return (
    state && (
      <>
        {state.unlocked && <small>Unlocked elsewhere</small>}
        {state.unlocked && lockButton}
        <Button onClick={() => setOpen(true)}>
          <Icon name="locked" /> {state.config ? "Unlock" : "Set a master password"}
        </Button>
        {isOpen && (
          <Dialog title="The User library" onClose={close}>
            <MasterForm onDone={close} />
          </Dialog>
        )}
      </>
    )
  );
}

/** Shown instead of anything that needs the master key while it is locked. */
export function Locked() {
  const [isOpen, setOpen] = useState(false);
  return (
    <div class="note">
      <span>The User library is locked in this tab.</span>
      <Button onClick={() => setOpen(true)}>Unlock it</Button>
      {isOpen && (
        <Dialog title="The User library" onClose={() => setOpen(false)}>
          <MasterForm onDone={() => setOpen(false)} />
        </Dialog>
      )}
    </div>
  );
}

function MasterForm({ onDone }: { onDone(): void }) {
  const state = useLoad("", () => api.post("vault/crypto/get"));
  const [isChanging, setChanging] = useState(false);
  const [old, setOld] = useState("");
  const [fresh, setFresh] = useState("");
  const [again, setAgain] = useState("");
  const isNew = state.value?.config === null;
  const [closing] = useState(() => new AbortController());
  useLayoutEffect(() => () => closing.abort(), []);
  const submit = async () => {
    if (!isNew && !isChanging) return unlock(old, closing.signal).then(onDone);
    if (fresh !== again) throw new Error("the two passwords differ");
    await (isNew ? setPassword(fresh, closing.signal) : changePassword(old, fresh, closing.signal));
    announce(isNew ? "The master password is set" : "The master password is changed, and the library is locked");
    onDone();
  };
  const buttons = !isNew && !isChanging && (
    <Button look="quiet" onClick={() => setChanging(true)}>
      Change the password
    </Button>
  );
  return (
    <Await loaded={state}>
      {() => (
        <Form
          submit={isNew ? "Set it" : isChanging ? "Change it" : "Unlock"}
          busy={DERIVING}
          onSubmit={submit}
          onCancel={onDone}
          buttons={buttons}
          isPrompt
        >
          <p>
            The password stays in this page. For {UNLOCK_MINUTES} minutes, the page opens the items that calls are
            allowed to use.
          </p>
          {!isNew && <Field label="Master password" value={old} onInput={setOld} isSecret isRequired hasFocus />}
          {(isNew || isChanging) && (
            <>
              <Field
                label="New master password"
                hint={`${SHORTEST_PASSWORD} characters or more. Nothing can recover it.`}
                value={fresh}
                onInput={setFresh}
                isSecret
                isRequired
                hasFocus={isNew}
              />
              <Field label="The same again" value={again} onInput={setAgain} isSecret isRequired />
            </>
          )}
        </Form>
      )}
    </Await>
  );
}
