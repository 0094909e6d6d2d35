import { type ComponentChildren, Fragment } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { Store, useStore } from "../store";
import { Button, Problem, Prose } from "./forms";
import { Icon, type IconName } from "./Icon";
import type { Loaded } from "./load";
import { useNow } from "./now";
import { formatDuration, words } from "./text";

type Children = { children?: ComponentChildren };
export type Tone = "good" | "warn" | "bad" | "busy" | "plain";

export function PageHead({ title, children }: { title: string } & Children) {
  return (
    <header class="page-head">
      <h1>{title}</h1>
      <div class="row">{children}</div>
    </header>
  );
}

export function Card({ title, tools, children }: { title: string; tools?: ComponentChildren } & Children) {
  return (
    <section class="card stack" aria-label={title}>
      <header class="row spread">
        <h2>{title}</h2>
        {tools}
      </header>
      {children}
    </section>
  );
}

export function Section({ title, children }: { title: string } & Children) {
  return (
    <section class="stack tight" aria-label={title}>
      <h3>{title}</h3>
      {children}
    </section>
  );
}

/** The pane beside a list. It takes the list's place on a narrow screen, and Escape closes it. */
export function Pane({
  title,
  back,
  badge,
  children,
}: { title: string; back: string; badge?: ComponentChildren } & Children) {
  const pane = useRef<HTMLElement>(null);
  useLayoutEffect(() => {
    // On a narrow screen the row that opened the pane is now hidden, so the focus moves here.
    if (!document.activeElement?.checkVisibility({ visibilityProperty: true })) pane.current?.focus();
  }, []);
  return (
    <section ref={pane} tabIndex={-1} class="pane card stack" aria-label={title}>
      <header class="row">
        <h2>{title}</h2>
        {badge}
        <a class="button quiet close" href={back} aria-label="Close">
          <Icon name="close" />
        </a>
      </header>
      {children}
    </section>
  );
}

export function Empty({ icon, title, text }: { icon?: IconName; title: string; text?: string }) {
  return (
    <div class="empty">
      {icon && <Icon name={icon} />}
      <strong>{title}</strong>
      {text && (
        <p>
          <Prose text={text} />
        </p>
      )}
    </div>
  );
}

/** Renders the loaded value, a loading notice, or the error with a retry button. */
export function Await<T>({ loaded, children }: { loaded: Loaded<T>; children(value: T): ComponentChildren }) {
  return (
    <>
      <Problem text={loaded.problem}>
        <Button onClick={loaded.reload}>Try again</Button>
      </Problem>
      {loaded.value !== undefined
        ? children(loaded.value)
        : !loaded.problem && (
            <p class="loading" role="status">
              Loading…
            </p>
          )}
    </>
  );
}

export function Warnings({ texts }: { texts: string[] }) {
  return texts.map((text) => (
    <p key={text} class="note warn" role="status">
      <span>
        <Prose text={text} />
      </span>
    </p>
  ));
}

export function Badge({ tone = "plain", children }: { tone?: Tone } & Children) {
  return <span class={`badge ${tone}`}>{children}</span>;
}

const TONES: Record<string, Tone> = {
  succeeded: "good",
  running: "busy",
  failed: "bad",
  timed_out: "bad",
  refused: "warn",
  pending: "warn",
  awaiting_approval: "warn",
  denied: "warn",
  interrupted: "warn",
};

export function StatusBadge({ status }: { status: string }) {
  return <Badge tone={TONES[status]}>{words(status)}</Badge>;
}

/** A list of names and values. Those with an empty value are left out. */
export function Facts({ facts }: { facts: [string, ComponentChildren][] }) {
  const given = facts.filter(([, value]) => (Array.isArray(value) ? value.length > 0 : value));
  return (
    <dl class="facts">
      {given.map(([name, value]) => (
        <Fragment key={name}>
          <dt>{name}</dt>
          <dd>{value}</dd>
        </Fragment>
      ))}
    </dl>
  );
}

export const chips = (texts: (string | number)[]) =>
  texts.map((text) => (
    <code key={text} class="chip">
      {text}
    </code>
  ));

export function Relative({ time }: { time: string }) {
  const passed = useNow(10_000) - Date.parse(time);
  const text =
    Math.abs(passed) < 60_000
      ? "just now"
      : passed > 0
        ? `${formatDuration(passed)} ago`
        : `in ${formatDuration(-passed)}`;
  return (
    <time dateTime={time} title={new Date(time).toLocaleString()}>
      {passed < -5000 && passed > -60_000 ? "within a minute" : text}
    </time>
  );
}

const TOAST_MS = 5000;
const toast = new Store("");
let toastTimer: ReturnType<typeof setTimeout>;

/** Shows a short confirmation message. */
export function announce(text: string) {
  toast.set(text);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => toast.set(""), TOAST_MS);
}

export function Toast() {
  const text = useStore(toast);
  return (
    <div class="toast" role="status">
      {text && <p>{text}</p>}
    </div>
  );
}
