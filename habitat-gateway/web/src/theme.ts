import { Store } from "./store";

const KEY = "habitat.theme";

/** A value of CSS's `color-scheme`. */
export const theme = new Store(localStorage.getItem(KEY) ?? "light dark");

export function applyTheme() {
  document.documentElement.style.colorScheme = theme.value;
  theme.listen((scheme) => {
    localStorage.setItem(KEY, scheme);
    document.documentElement.style.colorScheme = scheme;
  });
}
