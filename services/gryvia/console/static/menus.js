// The macro `menu` is a popover, which the browser opens and closes. This places it and adds arrows.

const GAP = 4;
const openerOf = (menu) => document.querySelector(`[popovertarget="${CSS.escape(menu.id)}"]`);
const itemsOf = (menu) => [...menu.querySelectorAll("[role=menuitem]")];
const openMenu = () => document.querySelector(".menu:popover-open");

function place(menu) {
  if (!menu) return;
  const opener = openerOf(menu).getBoundingClientRect();
  const { clientWidth, clientHeight } = document.documentElement;
  const fitsBelow = opener.bottom + GAP + menu.offsetHeight <= clientHeight;
  menu.style.top = `${fitsBelow ? opener.bottom + GAP : Math.max(opener.top - GAP - menu.offsetHeight, GAP)}px`;
  menu.style.right = `${Math.max(Math.min(clientWidth - opener.right, clientWidth - menu.offsetWidth), GAP)}px`;
}

// At once, and not on the later `toggle` event, so that the next key already finds the menu.
document.addEventListener("click", (event) => {
  const menu = event.target.closest("[popovertarget]")?.popoverTargetElement;
  if (menu?.matches(".menu:not(:popover-open)")) {
    event.preventDefault();
    menu.showPopover();
    place(menu);
    itemsOf(menu)[0].focus();
  } else if (event.target.closest("[role=menuitem]")) {
    openMenu()?.hidePopover();
  }
});

document.addEventListener("keydown", (event) => {
  const menu = openMenu();
  if (!menu) return;
  if (event.key === "Tab") return menu.hidePopover();
  const items = itemsOf(menu);
  const at = items.indexOf(document.activeElement);
  const target = { ArrowDown: (at + 1) % items.length, ArrowUp: Math.max(at, 0) - 1, Home: 0, End: -1 }[event.key];
  if (target === undefined) return;
  event.preventDefault();
  items.at(target).focus();
});

for (const name of ["scroll", "updated"]) document.addEventListener(name, () => place(openMenu()), true);
