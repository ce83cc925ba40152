// Shortcuts. A control names its own with `data-key`: a field gets the focus, anything else a click.
// `j` and `k` go through the elements `data-row`, and a key in the focused row comes first.

let prefix = "";

function step(by) {
  const rows = [...document.querySelectorAll("[data-row]")];
  const at = rows.indexOf(document.activeElement.closest("[data-row]"));
  rows[at < 0 ? 0 : at + by]?.querySelector("a, button").focus();
}

function control(keys) {
  const selector = `[data-key="${CSS.escape(keys)}"]`;
  const inRow = document.activeElement.closest("[data-row]")?.querySelector(selector);
  return inRow ?? document.querySelector(`${selector}:not([data-row] *)`);
}

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.key === "Shift") return;
  if (document.querySelector("dialog[open], :popover-open")) return;
  if (event.target.matches("input:not([type=checkbox]), textarea, select")) {
    if (event.key === "Escape") event.target.blur();
    return;
  }
  const keys = prefix + event.key;
  prefix = keys === "g" ? "g " : "";
  if (keys === "j" || keys === "k") return step(keys === "j" ? 1 : -1);
  const target = control(keys);
  if (!target) return;
  event.preventDefault();
  if (target.matches("input:not([type=checkbox]), textarea, select")) target.focus();
  else target.click();
});

document.getElementById("help").addEventListener("click", () => document.getElementById("keys").showModal());
