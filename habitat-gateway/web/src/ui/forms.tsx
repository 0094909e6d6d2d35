import type { ComponentChildren } from "preact";
import { useId, useLayoutEffect, useRef, useState } from "preact/hooks";
import { type Action, useAction } from "./action";
import { sentence } from "./text";
import { hasUnsaved, markEdited, markSaved, mayDiscard } from "./unsaved";
import { inPageWords } from "./wording";

/** Renders a message, with text between backquotes as code. */
export function Prose({ text }: { text: string }) {
  return text.split("`").map((part, index) => (index % 2 ? <code key={index}>{part}</code> : part));
}

export function Problem({ text, children }: { text: string | undefined; children?: ComponentChildren }) {
  if (!text) return null;
  return (
    <p class="note bad" role="alert">
      <span>
        <Prose text={sentence(inPageWords(text))} />
      </span>
      {children}
    </p>
  );
}

interface ButtonProps {
  onClick(): unknown;
  look?: "primary" | "danger" | "quiet";
  /** Ignores clicks. Unlike a disabled button, it keeps the focus. */
  isInert?: boolean;
  label?: string;
  children: ComponentChildren;
}

export function Button({ onClick, look, isInert, label, children }: ButtonProps) {
  return (
    <button type="button" class={look} aria-disabled={isInert} aria-label={label} onClick={() => isInert || onClick()}>
      {children}
    </button>
  );
}

interface CopyProps {
  text(): string | Promise<string>;
  label: string;
  verb?: string;
}

export function CopyButton({ text, label, verb = "Copy" }: CopyProps) {
  const action = useAction();
  const [isCopied, setCopied] = useState(false);
  const copy = async () => {
    if (!navigator.clipboard) throw new Error("a page can copy only over HTTPS or loopback");
    await navigator.clipboard.writeText(await text());
    setCopied(true);
    setTimeout(() => setCopied(false), 1500);
  };
  return (
    <>
      <Button label={label} onClick={() => action.run(copy)}>
        <span aria-live="polite">{isCopied ? "Copied" : verb}</span>
      </Button>
      <Problem text={action.problem} />
    </>
  );
}

interface FormProps {
  submit: string;
  busy?: string;
  onSubmit(): unknown;
  /** Lets buttons outside the form share its busy and error state. */
  action?: Action;
  isDanger?: boolean;
  /** It asks only for a password or a token, which is no work to lose. */
  isPrompt?: boolean;
  /** Adds a Cancel button. */
  onCancel?(): void;
  buttons?: ComponentChildren;
  children?: ComponentChildren;
}

/** No control has a `name`, so a native submit could never send their values. */
export function Form({
  submit,
  busy,
  onSubmit,
  action: shared,
  isDanger,
  isPrompt,
  onCancel,
  buttons,
  children,
}: FormProps) {
  const own = useAction();
  const action = shared ?? own;
  const [form, edits] = [useRef<HTMLFormElement>(null), useRef(0)];
  useLayoutEffect(() => {
    const shown = form.current;
    return () => markSaved(shown);
  }, []);
  const onEdit = ({ currentTarget }: { currentTarget: HTMLFormElement }) => {
    edits.current += 1;
    if (!isPrompt) markEdited(currentTarget);
  };
  const run = (event: Event) => {
    event.preventDefault();
    action.run(async () => {
      const submitted = edits.current;
      await onSubmit();
      if (edits.current === submitted) markSaved(form.current);
    });
  };
  const onKeyDown = (event: KeyboardEvent) => {
    if (event.key === "Enter" && event.ctrlKey && event.target instanceof HTMLTextAreaElement)
      event.target.form?.requestSubmit();
  };
  return (
    <form
      ref={form}
      class="stack"
      onSubmit={run}
      onInput={onEdit}
      onPaste={onEdit}
      onKeyDown={onKeyDown}
      autocomplete="off"
    >
      {children}
      <Problem text={action.problem} />
      <div class="row">
        <button type="submit" class={isDanger ? "danger" : "primary"} aria-disabled={action.isBusy}>
          {(action.isBusy && busy) || submit}
        </button>
        {onCancel && <Button onClick={() => mayDiscard(form.current) && onCancel()}>Cancel</Button>}
        {buttons}
      </div>
    </form>
  );
}

interface FieldProps {
  label: string;
  value: string;
  onInput(value: string): void;
  hint?: string;
  placeholder?: string;
  isSecret?: boolean;
  isRequired?: boolean;
  isCode?: boolean;
  hasFocus?: boolean;
  /** Shows the label only to screen readers. */
  isBare?: boolean;
  /** Makes it a text area. */
  lines?: number;
  /** Keeps the line breaks of pasted text, which a one-line input would remove. */
  keepsLineEnds?: boolean;
  children?: ComponentChildren;
}

export function Field({ label, value, onInput, hint, lines, isSecret, hasFocus, children, ...more }: FieldProps) {
  const id = useId();
  useLayoutEffect(() => {
    if (hasFocus) document.getElementById(id)?.focus();
  }, [hasFocus, id]);
  const onPaste = (event: ClipboardEvent) => {
    const pasted = event.clipboardData?.getData("text") ?? "";
    if (!pasted.trim().includes("\n")) return;
    event.preventDefault();
    onInput(pasted);
  };
  const common = {
    id,
    value,
    class: more.isCode ? "code" : undefined,
    required: more.isRequired,
    placeholder: more.placeholder,
    autofocus: hasFocus,
    // The browser's spell checker may send the text to a remote service.
    spellcheck: false,
    "aria-describedby": hint && `${id}-hint`,
    onInput: (event: Event) => onInput((event.currentTarget as HTMLInputElement).value),
  };
  // It stays a text area, because replacing the element would take the focus from whoever types over the value.
  const hasHadLines = useRef(false);
  hasHadLines.current ||= value.includes("\n");
  const rows = lines ?? (hasHadLines.current ? 4 : 0);
  const oneLine = { ...common, onPaste: more.keepsLineEnds ? onPaste : undefined };
  const input = isSecret ? (
    <input type="password" autocomplete="off" {...oneLine} />
  ) : (
    <input type="text" {...oneLine} />
  );
  return (
    <div class="field">
      <label for={id} class={more.isBare ? "unseen" : undefined}>
        {label}
      </label>
      <div class="row">
        {rows ? <textarea rows={rows} {...common} /> : input}
        {children}
      </div>
      {hint && (
        <small id={`${id}-hint`}>
          <Prose text={hint} />
        </small>
      )}
    </div>
  );
}

interface ChoiceProps<T> {
  label: string;
  value: T;
  options: readonly (readonly [T, string])[];
  onChange(value: NoInfer<T>): void;
}

export function Select<T extends string>({
  label,
  value,
  options,
  onChange,
  isBare,
}: ChoiceProps<T> & { isBare?: true }) {
  const id = useId();
  return (
    <div class="field">
      <label for={id} class={isBare && "unseen"}>
        {label}
      </label>
      <select id={id} value={value} onChange={(event) => onChange(event.currentTarget.value as T)}>
        {options.map(([option, text]) => (
          <option key={option} value={option}>
            {text}
          </option>
        ))}
      </select>
    </div>
  );
}

export function Segments<T extends string>({ label, value, options, onChange }: ChoiceProps<T>) {
  return (
    <fieldset class="segments" aria-label={label}>
      {options.map(([option, text]) => (
        <button key={option} type="button" aria-pressed={option === value} onClick={() => onChange(option)}>
          {text}
        </button>
      ))}
    </fieldset>
  );
}

interface CheckProps {
  label: string;
  isOn: boolean;
  onChange(isOn: boolean): void;
  /** Only screen readers get the label. */
  isBare?: boolean;
}

export function Check({ label, isOn, onChange, isBare }: CheckProps) {
  return (
    <label class="check">
      <input type="checkbox" checked={isOn} onChange={(event) => onChange(event.currentTarget.checked)} />
      {isBare ? <span class="unseen">{label}</span> : label}
    </label>
  );
}

/** An on/off control that, unlike a check box, takes effect at once. */
export function Switch({ label, isOn, onChange }: { label: string; isOn: boolean; onChange(isOn: boolean): void }) {
  return (
    <button
      type="button"
      class="switch"
      role="switch"
      aria-label={label}
      aria-checked={isOn}
      onClick={() => onChange(!isOn)}
    />
  );
}

interface DialogProps {
  title: string;
  /** Without it, Escape does not close the dialog. */
  onClose?(): void;
  isLarge?: boolean;
  children: ComponentChildren;
}

export function Dialog({ title, onClose, isLarge, children }: DialogProps) {
  const dialog = useRef<HTMLDialogElement>(null);
  useLayoutEffect(() => {
    const [opener, shown] = [document.activeElement, dialog.current];
    shown?.showModal();
    return () => {
      shown?.close();
      if (opener instanceof HTMLElement) opener.focus();
    };
  }, []);
  const onKeyDown = (event: KeyboardEvent) => {
    if (event.key !== "Escape" || (onClose && !hasUnsaved(dialog.current))) return;
    event.preventDefault();
    event.stopPropagation();
    if (mayDiscard(dialog.current)) onClose?.();
  };
  return (
    <dialog
      ref={dialog}
      class={isLarge ? "large" : undefined}
      aria-label={title}
      onClose={onClose}
      onKeyDown={onKeyDown}
    >
      <div class="stack">
        <h2>{title}</h2>
        {children}
      </div>
    </dialog>
  );
}

interface ConfirmProps {
  /** The label of the button, and of the one that confirms in the dialog. */
  verb: string;
  label?: string;
  look?: ButtonProps["look"];
  question: string;
  onConfirm(): unknown;
  isDanger?: boolean;
  children: ComponentChildren;
}

/** A button that asks for confirmation in a dialog. */
export function Confirm({ verb, label, look, question, onConfirm, isDanger, children }: ConfirmProps) {
  const [isOpen, setOpen] = useState(false);
  const close = () => setOpen(false);
  const confirm = async () => {
    await onConfirm();
    close();
  };
  return (
    <>
      <Button label={label} look={look} onClick={() => setOpen(true)}>
        {verb}
      </Button>
      {isOpen && (
        <Dialog title={question} onClose={close}>
          <Form submit={verb} isDanger={isDanger} onSubmit={confirm} buttons={<Button onClick={close}>Go back</Button>}>
            {children}
          </Form>
        </Dialog>
      )}
    </>
  );
}
