// Where agents may use an Agent item unasked.

import { useContext, useState } from "preact/hooks";
import { isOwnToken } from "../../session";
import { Field, Select } from "../../ui/forms";
import type { Placement } from "../../vault/items";
import { Tokens } from "../names";

const CHOICES = [
  ["some", "The workspaces below"],
  ["none", "No workspace: ask me in each"],
  ["all", "Every workspace"],
] as const;
type Choice = (typeof CHOICES)[number][0];

/** A new item starts with this tab's workspace. `placement` fails if workspaces are chosen and none is given. */
export function usePlacement(old?: Placement) {
  const own = useContext(Tokens).find(isOwnToken)?.workspace;
  const [chosen, setChosen] = useState<Choice>();
  const [typed, setTyped] = useState<string>();
  const first = old?.workspaces ?? (own ? [own] : []);
  const choice = chosen ?? (old?.everywhere ? "all" : first.length > 0 ? "some" : "none");
  const folders = typed ?? (first.join("\n") || own || "");
  const workspaces = choice === "some" ? folders.split("\n").flatMap((line) => line.trim() || []) : [];
  const placement = (): Placement => {
    if (choice === "some" && workspaces.length === 0) throw new Error("name a workspace, or choose to be asked");
    return { workspaces, everywhere: choice === "all" };
  };
  const fields = (
    <>
      <Select label="Agents may use it unasked in" value={choice} options={CHOICES} onChange={setChosen} />
      {choice === "some" && (
        <Field
          label="Workspaces"
          hint="A project's whole path on each line. Its worktrees count too. Elsewhere you are asked."
          value={folders}
          onInput={setTyped}
          keepsLineEnds
        />
      )}
    </>
  );
  return { placement, fields, workspaces, everywhere: choice === "all", own };
}

export const describePlacement = ({ workspaces, everywhere }: Placement) =>
  everywhere ? "Every workspace" : workspaces.join(", ") || "None: you are asked in each";
