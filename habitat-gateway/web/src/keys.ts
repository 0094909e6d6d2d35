// Keyboard shortcuts. They only navigate: no single key decides or changes anything.

import { go } from "./route";

const find = (selector: string) => document.querySelector<HTMLElement>(selector);

export function onShortcut(event: KeyboardEvent, pages: string[]) {
  const target = event.target as HTMLElement;
  if (event.ctrlKey || event.metaKey || event.altKey || target.closest("input, textarea, select, form, dialog")) return;
  const row = target.closest(".rows li");
  const page = pages[Number(event.key) - 1];
  if (page) {
    go(page);
  } else if (event.key === "/") {
    find("main input[type=search]")?.focus();
  } else if (event.key === "Escape") {
    find(".pane .close")?.click();
  } else if (event.key === "j" || (row && event.key === "ArrowDown")) {
    (row ? row.nextElementSibling?.querySelector("a") : (find(".rows [aria-current]") ?? find(".rows a")))?.focus();
  } else if (event.key === "k" || (row && event.key === "ArrowUp")) {
    row?.previousElementSibling?.querySelector("a")?.focus();
  } else {
    return;
  }
  event.preventDefault();
}
