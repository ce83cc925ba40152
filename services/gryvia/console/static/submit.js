// Checks the draft as it is typed, marks what is wrong where it stands, and submits it.
import { post, UNREACHABLE } from "./actions.js";
import { morph } from "./morph.js";

const TYPING_MS = 500;
const DRAFT = "draft";

const form = document.getElementById("draft");
const verdict = document.getElementById("verdict");
const lines = document.getElementById("lines");
const editor = form.elements.yaml;
const make = (tag, properties) => Object.assign(document.createElement(tag), properties);
const newNonce = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

let nonce = newNonce();
let timer;
let asked = 0;

// Behind the text lies an unseen copy of it, which has the lines' numbers and what is wrong with them.
function drawLines(problems) {
  const objections = Map.groupBy(problems, (problem) => problem.line);
  const drawn = editor.value.split("\n").map((textContent, index) => {
    const line = make("div");
    const objection = objections.get(index + 1)?.[0];
    line.append(make("span", { textContent }));
    if (objection) line.append(make("mark", { textContent: objection.message }));
    return line;
  });
  lines.replaceChildren(...drawn);
  lines.scrollTo(editor.scrollLeft, editor.scrollTop);
}

function markFields(problems) {
  for (const field of form.querySelectorAll("[name^='value.']")) {
    const objection = problems.find((problem) => `value.${problem.field}` === field.name);
    field.ariaInvalid = objection ? "true" : null;
    field.parentElement.querySelector("[data-objection]").textContent = objection?.message ?? "";
  }
}

async function ask(url, silence) {
  const number = ++asked;
  const body = new URLSearchParams([...new FormData(form), ["nonce", nonce]]);
  clearTimeout(timer);
  verdict.ariaBusy = "true";
  const answer = await post(url, body).then((response) => response.json()).catch(() => ({ message: silence }));
  if (answer.next || number !== asked) return answer;
  verdict.ariaBusy = null;
  if (answer.html) morph(verdict, answer.html);
  else verdict.replaceChildren(make("p", { className: "notice bad", textContent: answer.message }));
  (editor ? drawLines : markFields)(answer.problems ?? []);
  return answer;
}

const check = () => ask("/submit/check", UNREACHABLE);

function edited() {
  asked++;
  verdict.ariaBusy = "true";
  clearTimeout(timer);
  timer = setTimeout(check, TYPING_MS);
  if (!editor) return;
  drawLines([]);
  sessionStorage.setItem(DRAFT, editor.value);
}

async function submit(event) {
  event.preventDefault();
  if (form.ariaBusy) return;
  form.ariaBusy = "true";
  const answer = await ask("/submit", `${UNREACHABLE} Submit again: the job will not be stored twice.`);
  form.ariaBusy = null;
  if (answer.next) {
    nonce = newNonce();
    location.assign(answer.next);
  } else {
    (form.querySelector("[aria-invalid]") ?? verdict.querySelector("[data-line]"))?.focus();
  }
}

function goToLine(event) {
  const number = Number(event.target.dataset.line);
  if (!number) return;
  event.preventDefault();
  const end = editor.value.split("\n", number).join("\n").length;
  editor.focus();
  editor.setSelectionRange(end, end);
  editor.scrollTop = (lines.children[number - 1]?.offsetTop ?? 0) - editor.clientHeight / 2;
}

async function takeFile(event) {
  const [file] = event.dataTransfer.files;
  if (!file) return;
  event.preventDefault();
  editor.value = await file.slice(0, 2 ** 19).text(); // more than the server takes, so it will say so
  edited();
}

if (editor) {
  editor.value = sessionStorage.getItem(DRAFT) || editor.value;
  editor.addEventListener("scroll", () => lines.scrollTo(editor.scrollLeft, editor.scrollTop));
  editor.addEventListener("drop", takeFile);
  verdict.addEventListener("click", goToLine);
  drawLines([]);
}
if (verdict) {
  form.addEventListener("input", edited);
  form.addEventListener("submit", submit);
  form.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
  });
  check();
}
