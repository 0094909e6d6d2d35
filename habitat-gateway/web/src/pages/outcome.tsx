// What a call was given and what came of it, for a record and for a job alike.

import type { CallResult, JsonObject, WorkerToolCall } from "../api/types";
import { link } from "../route";
import { Prose } from "../ui/forms";
import { Facts, Output, Section, StatusBadge } from "../ui/parts";
import { commandLine, sentence, withoutDefaults } from "../ui/text";

export const UNENDED = ["queued", "running", "paused"];
const TEXTS = { command: "Command", argv: "Command", prompt: "Prompt", code: "Code", content: "Content" };

const shown = (value: unknown) => (typeof value === "string" ? value : JSON.stringify(value, null, 2));

/** Its arguments are another program's, to which a `false` or an empty list may mean anything. */
export const isForeign = (tool = "") => tool === "permission" || tool.startsWith("mcp_");

interface MembersProps {
  title: string;
  object: JsonObject | null;
  except: string[];
  /** With those that are empty or false. */
  isWhole?: boolean;
}

export function Members({ title, object, except, isWhole }: MembersProps) {
  const members = Object.entries(isWhole ? (object ?? {}) : withoutDefaults(object ?? {})).filter(
    ([name]) => !except.includes(name),
  );
  const value = (member: unknown) => {
    const line = typeof member === "string" ? member : JSON.stringify(member);
    return line.length < 200 && !line.includes("\n") ? <code>{line}</code> : <Output text={shown(member)} />;
  };
  return (
    members.length > 0 && (
      <Section title={title}>
        <Facts facts={members.map(([name, member]) => [name, value(member)])} />
      </Section>
    )
  );
}

/** A hosted tool may give one of these names to anything, which is then among the other arguments. */
function textsOf(input: JsonObject | null) {
  const isText = (value: unknown) => [value].flat().every((word) => typeof word === "string") && `${value}` !== "";
  return Object.entries(TEXTS).filter(([name]) => isText(input?.[name]));
}

export function Input({ input }: { input: JsonObject | null }) {
  return textsOf(input).map(([name, title]) => (
    <Section key={name} title={title}>
      <Output text={commandLine(input?.[name])} />
    </Section>
  ));
}

export function OtherArguments({ title, input, tool }: { title: string; input: JsonObject | null; tool?: string }) {
  const shownAbove = textsOf(input).map(([name]) => name);
  return <Members title={title} object={input} except={shownAbove} isWhole={isForeign(tool)} />;
}

/** What was refused, denied or held back. */
export function Obstacles({ result }: { result: CallResult | null }) {
  return (
    <>
      {typeof result?.error === "string" && (
        <p class="note bad">
          <span>
            <Prose text={sentence(result.error)} />
          </span>
        </p>
      )}
      {result?.denials?.map(({ target, reason, fix }) => (
        <div key={target} class="note warn stack tight">
          <p>
            Denied <code>{target}</code>: {reason}.
          </p>
          <p>
            Fix: <Prose text={fix} />
          </p>
        </div>
      ))}
      {result?.held_back?.map(({ path, reason }) => (
        <p key={path} class="note warn">
          <span>
            Held back <code>{path}</code>: {reason}. <a href={link("approvals")}>Approvals</a>
          </span>
        </p>
      ))}
    </>
  );
}

export function ToolCalls({ calls }: { calls: WorkerToolCall[] }) {
  return (
    calls.length > 0 && (
      <Section title="The worker's tool calls">
        {calls.map(({ number, name, status, input, output }) => {
          const head = (
            <>
              <code>{name}</code> <StatusBadge status={status} />
            </>
          );
          return input === null ? (
            <p key={number}>{head}</p>
          ) : (
            <details key={number}>
              <summary>{head}</summary>
              <div class="stack tight">
                <Output text={shown(input)} />
                {output !== null && <Output text={shown(output)} />}
              </div>
            </details>
          );
        })}
      </Section>
    )
  );
}
