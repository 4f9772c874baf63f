// Light or dark. It follows the system until the reader chooses.

import { button } from "./dom.js";

export function switchTheme() {
  const { dataset } = document.documentElement;
  const now =
    dataset.theme ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
  return (dataset.theme = now === "dark" ? "light" : "dark");
}

export const themeButton = (onclick) =>
  button("◐", onclick, {
    id: "theme",
    class: "quiet",
    title: "Light or dark",
    "aria-label": "Switch between light and dark",
  });
