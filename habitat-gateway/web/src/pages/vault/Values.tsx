// Shows an item's values. They are fetched only on request, because the audit records each read.

import { useRef, useState } from "preact/hooks";
import type { Item } from "../../api/types";
import { api } from "../../session";
import { useAction } from "../../ui/action";
import { Button, CopyButton, Problem } from "../../ui/forms";
import { useNow } from "../../ui/now";
import { codeAt, type Fields, valueOfField } from "../../vault/fields";
import { openItem } from "../../vault/items";
import { masterKey } from "./unlocked";

const FIRST = ["totp", "password"];

export function Values({ item }: { item: Item }) {
  const opened = useRef<Fields | null>(null);
  const open = async () => {
    opened.current ??= (await openItem(api, item.id, masterKey)).fields;
    return opened.current;
  };
  const names = item.fields.toSorted((one, other) => FIRST.indexOf(other) - FIRST.indexOf(one));
  return (
    <ul class="divided values" aria-label="Values">
      {names.map((name) => (
        <Value key={name} name={name} open={open} />
      ))}
    </ul>
  );
}

function Value({ name, open }: { name: string; open(): Promise<Fields> }) {
  const action = useAction();
  const [shown, setShown] = useState<string>();
  const label = name === "totp" ? "one-time code" : name;
  const show = async () => {
    const fields = await open();
    // An invalid seed throws here, where the error can be shown, and not while rendering.
    valueOfField(fields, name);
    setShown(fields.get(name));
  };
  const verb = shown === undefined ? "Show" : "Hide";
  return (
    <li class="row">
      <span class="lines wraps">
        <small>{label}</small>
        {shown === undefined ? (
          <span aria-hidden="true">••••••••••</span>
        ) : name === "totp" ? (
          <OneTimeCode seed={shown} />
        ) : (
          <span class="code secret">{shown}</span>
        )}
      </span>
      <Button label={`${verb} ${label}`} onClick={() => (shown === undefined ? action.run(show) : setShown(undefined))}>
        {verb}
      </Button>
      <CopyButton label={`Copy ${label}`} text={async () => valueOfField(await open(), name)} />
      <Problem text={action.problem} />
    </li>
  );
}

function OneTimeCode({ seed }: { seed: string }) {
  const { code, secondsLeft, period } = codeAt(seed, useNow(500) / 1000);
  return (
    <span class="row">
      <strong class="code one-time">{code}</strong>
      <progress aria-label="Time left" max={period} value={secondsLeft} />
      <small>{secondsLeft} s</small>
    </span>
  );
}
