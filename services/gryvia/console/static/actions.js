// Links and forms that act without leaving the page.
//   <a data-dialog>     shows the <main> of its target in a dialog
//   <form data-action>  is posted in the background; its answer is {message}
//   [data-close]        closes the dialog that it is in

const TOAST_MS = 6_000;
export const UNREACHABLE = "The console does not answer.";

const dialog = document.getElementById("dialog");
const content = dialog.firstElementChild;

export function toast(message, tone = "good") {
  const notice = Object.assign(document.createElement("div"), { className: `notice ${tone}`, textContent: message });
  document.getElementById("toasts").append(notice);
  setTimeout(() => notice.remove(), tone === "good" ? TOAST_MS : 2 * TOAST_MS);
}

export function post(url, body, accept = "application/json") {
  const token = document.querySelector("meta[name=csrf]").content;
  return fetch(url, { method: "POST", body, headers: { Accept: accept, "X-CSRF-Token": token } });
}

async function openDialog(url) {
  let html;
  try {
    html = await (await fetch(url)).text();
  } catch {
    return toast(UNREACHABLE, "bad");
  }
  const main = new DOMParser().parseFromString(html, "text/html").querySelector("main");
  if (!main) return location.assign(url);
  content.replaceChildren(...main.childNodes);
  dialog.ariaLabel = content.querySelector("h1")?.textContent;
  dialog.showModal();
}

async function act(form) {
  form.ariaBusy = "true";
  let response;
  try {
    response = await post(form.getAttribute("action"), new URLSearchParams(new FormData(form)));
  } catch {
    return toast(`${UNREACHABLE} This may or may not have been done.`, "bad");
  } finally {
    form.ariaBusy = null;
    form.closest("dialog")?.close();
  }
  const answer = await response.json().catch(() => ({ message: "That was refused. Reload the page, and try again." }));
  if (response.ok && form.matches("main > form")) location.assign("/jobs"); // a dialog, opened as a page
  else toast(answer.message, response.ok ? "good" : "bad");
}

document.addEventListener("click", (event) => {
  const link = event.target.closest("a[data-dialog]");
  const closer = event.target.closest("dialog [data-close]");
  if (link && !(event.ctrlKey || event.metaKey || event.shiftKey)) {
    event.preventDefault();
    openDialog(link.href);
  } else if (closer) {
    event.preventDefault();
    closer.closest("dialog").close();
  }
});

document.addEventListener("submit", (event) => {
  if (!event.target.matches("[data-action]")) return;
  event.preventDefault();
  if (!event.target.ariaBusy) act(event.target);
});
