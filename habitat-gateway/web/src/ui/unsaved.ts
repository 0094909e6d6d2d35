// Knows which forms hold typed text that has not been saved, so that nothing drops it without asking.

const edited = new Set<HTMLFormElement>();

export const markEdited = (form: HTMLFormElement) => void edited.add(form);
export const markSaved = (form: HTMLFormElement | null) => void (form && edited.delete(form));

function unsavedIn(place: Node | null): HTMLFormElement[] {
  const hasText = (form: HTMLFormElement) =>
    [...form.querySelectorAll<HTMLInputElement>("textarea, [type=text], [type=password]")].some(({ value }) => value);
  return [...edited].filter((form) => place?.contains(form) && hasText(form));
}

export const hasUnsaved = (place: Node | null = document) => unsavedIn(place).length > 0;

/** Asks first if a form within `place` would lose text. */
export function mayDiscard(place: Node | null = document): boolean {
  const forms = unsavedIn(place);
  if (forms.length > 0 && !confirm("Discard what you have typed?")) return false;
  forms.forEach(markSaved);
  return true;
}
