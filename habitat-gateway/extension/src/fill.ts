/**
 * Is injected into a tab's top frame, isolated from the page's scripts, so it can use no imports. It fills
 * one form, there or in a frame of the same origin, and returns whether it found one.
 */
export function fillLogin(origin: string, username: string, password: string): boolean {
  const documents = (view: Window): Document[] => {
    try {
      if (view.origin !== origin) return [];
      const frames = [...view.document.querySelectorAll("iframe")].flatMap(
        (frame) => (isVisible(frame) && frame.contentWindow) || [],
      );
      return [view.document, ...frames.flatMap(documents)];
    } catch {
      // The browser keeps a frame of another origin from being read.
      return [];
    }
  };
  const isVisible = (element: Element) => {
    const { width, height, right } = element.getBoundingClientRect();
    return (
      width > 4 &&
      height > 4 &&
      right > 0 &&
      element.checkVisibility({ opacityProperty: true, visibilityProperty: true })
    );
  };
  const type = (input: HTMLInputElement, value: string) => {
    input.focus();
    input.value = value;
    for (const name of ["input", "change"]) input.dispatchEvent(new Event(name, { bubbles: true }));
  };
  const isText = (input: HTMLInputElement) => ["text", "email", "tel"].includes(input.type);

  const pages = documents(window).map((page) =>
    [...page.querySelectorAll("input")].filter((input) => !input.disabled && !input.readOnly && isVisible(input)),
  );
  for (const inputs of pages) {
    const passwords = inputs.filter((input) => input.type === "password");
    const secret = passwords.find((input) => !input.autocomplete.includes("new-password")) ?? passwords[0];
    if (!secret) continue;
    const name = inputs
      .slice(0, inputs.indexOf(secret))
      .findLast((input) => input.form === secret.form && isText(input));
    if (name && username) type(name, username);
    type(secret, password);
    return true;
  }
  // Some sites ask for the name first, and for the password on the next page.
  const name = pages
    .flat()
    .find((input) => isText(input) && (input.type === "email" || input.autocomplete.includes("username")));
  if (name && username) type(name, username);
  return !!name && !!username;
}
