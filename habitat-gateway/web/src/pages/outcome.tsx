// Shows a call's input and result, for both audit records and jobs.

import type { CallResult, JsonObject } from "../api/json";
import type { WorkerToolCall } from "../api/types";
import { link } from "../route";
import { Prose } from "../ui/forms";
import { Output } from "../ui/Output";
import { Facts, Section, StatusBadge } from "../ui/parts";
import { commandLine, sentence, withoutDefaults } from "../ui/text";
import { inPageWords } from "../ui/wording";

export const ACTIVE_STATUSES = ["queued", "running", "paused"];
const TEXTS = { command: "Command", argv: "Command", prompt: "Prompt", code: "Code", content: "Content" };

const shown = (value: unknown) => (typeof value === "string" ? value : JSON.stringify(value, null, 2));

/** Whether another program defines the tool's arguments. A `false` or an empty list may then matter, and is shown. */
export const isExternalTool = (tool = "") => tool === "permission" || tool.startsWith("mcp_");

interface MembersProps {
  title: string;
  object: JsonObject | null;
  except: string[];
  /** Also shows members that are empty or false. */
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

/** The arguments that get their own section. A hosted tool may use these names for other types, which do not. */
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
  return <Members title={title} object={input} except={shownAbove} isWhole={isExternalTool(tool)} />;
}

/** What was refused, denied or held back. */
export function ResultProblems({ result }: { result: CallResult | null }) {
  return (
    <>
      {typeof result?.error === "string" && (
        <p class="note bad">
          <span>
            <Prose text={sentence(inPageWords(result.error))} />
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
