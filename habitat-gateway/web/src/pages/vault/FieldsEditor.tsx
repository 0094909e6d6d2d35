import { useState } from "preact/hooks";
import { Button, Field } from "../../ui/forms";
import { generatePassword } from "../../vault/generate";

/** By name. Null is a value that could not be read, and is left unchanged. */
export type Edited = Map<string, string | null>;

const LABELS = new Map([
  ["password", "Password or token"],
  ["totp", "TOTP seed"],
  ["notes", "Notes"],
]);

interface Props {
  /** The fields that are shown even if the item does not have them. */
  usual: string[];
  values: Edited;
  onChange(values: Edited): void;
}

export function FieldsEditor({ usual, values, onChange }: Props) {
  const [shown, setShown] = useState<string[]>([]);
  const [newName, setNewName] = useState("");
  const set = (name: string, value: string) => onChange(new Map(values).set(name, value));
  const generate = (name: string) => {
    set(name, generatePassword());
    setShown([...shown, name]);
  };
  const add = () => {
    if (newName.trim() && !values.has(newName.trim())) set(newName.trim(), "");
    setNewName("");
  };
  return (
    <>
      {[...new Set([...usual, ...values.keys()])].map((name) => {
        const [value, label, isShown] = [values.get(name), LABELS.get(name) ?? name, shown.includes(name)];
        const toggle = () => setShown(isShown ? shown.filter((other) => other !== name) : [...shown, name]);
        return (
          <Field
            key={name}
            label={label}
            value={value ?? ""}
            placeholder={value === null ? "Unchanged" : undefined}
            hint={name === "totp" ? "The site's Base32 key, or its otpauth:// address." : undefined}
            onInput={(value) => set(name, value)}
            lines={name === "notes" ? 3 : undefined}
            isSecret={!isShown}
            isCode={name !== "notes"}
            keepsLineEnds
          >
            {name !== "notes" && !value?.includes("\n") && (
              <Button label={`${isShown ? "Hide" : "Show"} ${name}`} onClick={toggle}>
                {isShown ? "Hide" : "Show"}
              </Button>
            )}
            {name === "password" && <Button onClick={() => generate(name)}>Generate</Button>}
            {value === null && <Button onClick={() => set(name, "")}>Remove</Button>}
          </Field>
        );
      })}
      <Field
        label="Another field's name"
        hint="A field that is left empty is removed."
        value={newName}
        onInput={setNewName}
      >
        <Button onClick={add}>Add the field</Button>
      </Field>
    </>
  );
}
