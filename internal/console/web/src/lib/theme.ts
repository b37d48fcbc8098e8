import { Store } from "./store";

type Theme = "light" | "dark";

const storageKey = "leveret.theme";
const systemIsDark = matchMedia("(prefers-color-scheme: dark)");

export const theme = new Store<Theme>("light");

function apply(): void {
  const chosen = localStorage.getItem(storageKey);
  const value = (chosen ? chosen === "dark" : systemIsDark.matches) ? "dark" : "light";
  document.documentElement.dataset.theme = value;
  theme.set(value);
}

apply();
systemIsDark.addEventListener("change", apply);

export function toggleTheme(): void {
  localStorage.setItem(storageKey, theme.value === "dark" ? "light" : "dark");
  apply();
}
