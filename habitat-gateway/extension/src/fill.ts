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
  const wordsOf = (element: Element | null) =>
    ["id", "name", "class", "action", "placeholder", "aria-label", "role"]
      .map((name) => element?.getAttribute(name))
      .join(" ");
  const isForAnotherPurpose = (input: HTMLInputElement) =>
    /^(q|s|query)$/i.test(input.name) ||
    /(?<!re)search|newsletter|subscribe(?!r)|captcha|coupon|one-time-code/i.test(
      `${wordsOf(input)} ${input.autocomplete}`,
    ) ||
    /\bsearch\b|newsletter|subscribe(?!r)/i.test(wordsOf(input.form)) ||
    !!input.closest("search, [role=search]");
  const isText = (input: HTMLInputElement) =>
    ["text", "email", "tel"].includes(input.type) &&
    (input.autocomplete.includes("username") || !isForAnotherPurpose(input));
  /** 2 if the page says that it takes a user name, 1 if it looks so. */
  const likeness = (input: HTMLInputElement) =>
    input.autocomplete.includes("username")
      ? 2
      : Number(
          input.type === "email" ||
            /user|login|e-?mail|account|identifier/i.test(`${wordsOf(input)} ${input.autocomplete}`),
        );
  const best = <T>(all: T[], score: (one: T) => number) => all.toSorted((one, other) => score(other) - score(one))[0];

  const inputs = documents(window)
    .flatMap((page) => [...page.querySelectorAll("input")])
    .filter((input) => !input.disabled && !input.readOnly && isVisible(input));
  /** Its form or, without one, the nearest element around it that has a text field or a button too. */
  const formOf = (input: HTMLInputElement): Element => {
    let around: Element = input;
    const isWhole = () =>
      around.querySelector("button[type=submit]") ||
      inputs.some((other) => other !== input && isText(other) && !other.form && around.contains(other));
    while (!input.form && around.parentElement && !isWhole()) around = around.parentElement;
    return input.form ?? around;
  };
  const loginOf = (field: HTMLInputElement) => {
    const form = formOf(field);
    const own = inputs.filter((input) => input.form === field.form && (field.form || form.contains(input)));
    const passwords = own.filter((input) => input.type === "password");
    const secret = field.type === "password" ? field : undefined;
    const name = secret ? best(own.slice(0, own.indexOf(secret)).filter(isText).reverse(), likeness) : field;
    const buttons = [...form.querySelectorAll<HTMLInputElement>("button, [type=submit]")];
    const said = `${wordsOf(form)} ${buttons[0]?.textContent} ${buttons[0]?.value}`;
    const isSignUp =
      field.autocomplete.includes("new-password") || passwords.length > 1 || /sign.?up|regist|create|join/i.test(said);
    const isCurrent = field.autocomplete.includes("current-password");
    const signs = [
      isCurrent || !isSignUp,
      own.some(
        (input) => input === input.ownerDocument.activeElement && input.ownerDocument === document && !input.autofocus,
      ),
      isCurrent,
      !!secret,
      /log.?in|sign.?in/i.test(said),
    ];
    // Each sign outweighs all that follow it.
    const score = signs.reduce((sum, sign) => sum * 2 + Number(sign), 0) * 3 + (name ? likeness(name) : 0);
    return { name, secret, score, isWhole: !!secret || (passwords.length === 0 && !!username) };
  };
  // Some sites ask for the name first, and for the password on the next page.
  const fields = inputs.filter((input) => input.type === "password" || (isText(input) && likeness(input) > 0));
  const hasPassword = fields.some((input) => input.type === "password");
  const candidates = fields.filter((input) => input.type === "password" || !hasPassword || likeness(input) === 2);
  const login = best(
    candidates.map(loginOf).filter(({ isWhole }) => isWhole),
    ({ score }) => score,
  );
  if (login?.name && username) type(login.name, username);
  if (login?.secret) type(login.secret, password);
  return !!login;
}
