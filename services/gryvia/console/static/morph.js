// Makes an element's content equal to new HTML with as few changes as it can, so that focus,
// selected text and open menus survive. Elements with an id are matched by it, others by position.
// An element with `data-keep` is left as it is.

export function morph(element, html) {
  const template = document.createElement("template");
  template.innerHTML = html;
  const focused = document.activeElement;
  morphChildren(element, template.content);
  if (focused?.isConnected && focused !== document.activeElement) focused.focus({ preventScroll: true });
}

function morphChildren(parent, wanted) {
  const fresh = [...wanted.childNodes];
  const ids = new Set(fresh.map((node) => node.id));
  const named = new Map();
  for (const child of [...parent.children].filter((child) => child.id)) {
    if (ids.has(child.id)) named.set(child.id, child);
    else child.remove();
  }
  let next = parent.firstChild;
  for (const node of fresh) {
    while (node.id && next && !next.id && named.has(node.id)) next = drop(next);
    const old = node.id ? named.get(node.id) : next?.id ? null : next;
    if (old?.nodeName !== node.nodeName) {
      parent.insertBefore(node, next);
      continue;
    }
    if (old === next) next = next.nextSibling;
    else parent.insertBefore(old, next);
    morphNode(old, node);
  }
  while (next) next = drop(next);
}

function drop(node) {
  const next = node.nextSibling;
  node.remove();
  return next;
}

function morphNode(old, node) {
  if (old.isEqualNode(node)) return;
  if (old.nodeType !== Node.ELEMENT_NODE) {
    old.nodeValue = node.nodeValue;
    return;
  }
  if (old.hasAttribute("data-keep") && node.hasAttribute("data-keep")) return;
  for (const name of new Set([...old.getAttributeNames(), ...node.getAttributeNames()])) {
    if (name === "open" || name === "style") continue; // the viewer's doing, never the server's
    const value = node.getAttribute(name);
    if (value === null) old.removeAttribute(name);
    else if (value !== old.getAttribute(name)) old.setAttribute(name, value);
  }
  morphChildren(old, node);
}
