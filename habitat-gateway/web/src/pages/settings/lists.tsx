// Editors of lists. Each member has a field of its own, so that no text needs quoting.

import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { Button, Field, Prose } from "../../ui/forms";
import { Icon } from "../../ui/Icon";

export type Pair = [name: string, value: string];

interface Props<T> {
  /** The label for one member of the list. */
  noun: string;
  hint?: string;
  members: T[];
  onChange(members: T[]): void;
}

interface Member<T> {
  label: string;
  value: T;
  hasFocus: boolean;
  set(value: T): void;
}

function List<T>(props: Props<T> & { blank: T; children(member: Member<T>): ComponentChildren }) {
  const { noun, hint, members, onChange } = props;
  const [added, setAdded] = useState<number>();
  const add = () => {
    setAdded(members.length);
    onChange([...members, props.blank]);
  };
  const remove = (index: number) => {
    setAdded(undefined);
    onChange(members.toSpliced(index, 1));
  };
  return (
    <fieldset class="members stack tight">
      <legend>{noun}s</legend>
      {members.map((value, index) => {
        const label = `${noun} ${index + 1}`;
        const set = (value: T) => onChange(members.with(index, value));
        return (
          <div key={index} class="row tight">
            {props.children({ label, value, set, hasFocus: index === added })}
            <Button look="quiet" label={`Remove ${label.toLowerCase()}`} onClick={() => remove(index)}>
              <Icon name="close" />
            </Button>
          </div>
        );
      })}
      {hint && members.length > 0 && (
        <small>
          <Prose text={hint} />
        </small>
      )}
      <Button onClick={add}>Add {noun.toLowerCase()}</Button>
    </fieldset>
  );
}

export function Texts(props: Props<string>) {
  return (
    <List {...props} blank="">
      {({ set, ...field }) => <Field {...field} onInput={set} isCode isBare />}
    </List>
  );
}

export function Pairs(props: Props<Pair>) {
  return (
    <List<Pair> {...props} blank={["", ""]}>
      {({ label, value: [name, value], set, hasFocus }) => (
        <>
          <Field
            label={`${label}: name`}
            placeholder="Name"
            value={name}
            onInput={(name) => set([name, value])}
            hasFocus={hasFocus}
            isRequired
            isCode
            isBare
          />
          <Field
            label={`${label}: value`}
            placeholder="Value"
            value={value}
            onInput={(value) => set([name, value])}
            keepsLineEnds
            isCode
            isBare
          />
        </>
      )}
    </List>
  );
}

/** Returns `undefined` for an empty list. */
export function objectOf(pairs: Pair[]): Record<string, string> | undefined {
  const twice = pairs.find(([name], index) => pairs.findIndex(([other]) => other === name) < index);
  if (twice) throw new Error(`\`${twice[0]}\` is given twice; remove one`);
  return pairs.length > 0 ? Object.fromEntries(pairs) : undefined;
}
