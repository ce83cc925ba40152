// What every page has. Each module listens on the document, so updated content needs no wiring.
import "./actions.js";
import "./keys.js";
import "./live.js";
import "./menus.js";

const root = document.documentElement;

document.getElementById("theme").addEventListener("click", () => {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const next = (root.dataset.theme || system) === "dark" ? "light" : "dark";
  root.dataset.theme = next === system ? "" : next;
  localStorage.setItem("theme", root.dataset.theme);
});
