// Follows a log: every second it asks for the lines after its mark. See pods/logs.py.

const PAUSE_MS = 1_000;
const PATIENCE_MS = 12_000;

const log = document.getElementById("log");
const follow = document.getElementById("follow");
const state = document.getElementById("log-state");
let timer, request;

const isAtEnd = () => log.scrollHeight - log.scrollTop - log.clientHeight < 24;
const scrollToEnd = () => (log.scrollTop = log.scrollHeight);

function say(text, tone = "quiet") {
  state.className = `push wrap toned ${tone}`;
  if (state.textContent !== text) state.textContent = text;
}

// The server has escaped the lines.
function append(html) {
  if (!html) return;
  const wasAtEnd = isAtEnd();
  log.querySelector("[data-open]")?.remove();
  log.insertAdjacentHTML("beforeend", html);
  for (let extra = log.childElementCount - log.dataset.most; extra > 0; extra--) log.firstElementChild.remove();
  const count = log.childElementCount;
  document.getElementById("extent").textContent = count > 1 ? `The last ${count.toLocaleString("en")} lines` : "1 line";
  if (wasAtEnd) scrollToEnd();
}

function finish(text) {
  document.getElementById("following")?.remove();
  say(text);
}

async function poll() {
  const isLast = !document.getElementById("growing"); // known before asking, so that no line is missed
  const own = (request = new AbortController());
  try {
    const response = await fetch(`${log.dataset.source}&${new URLSearchParams({ after: log.dataset.mark })}`, {
      headers: { Accept: "application/json" },
      signal: AbortSignal.any([own.signal, AbortSignal.timeout(PATIENCE_MS)]),
    });
    const answer = await response.json();
    if (response.ok) {
      append(answer.html);
      log.dataset.mark = answer.mark;
      say("Following", "good");
    } else if (response.status === 400) {
      say("Waiting for the container to start");
    } else {
      say(`Not following. ${answer.message}`, "bad");
    }
    if (isLast && response.status < 500) return finish(response.ok ? "The log has ended" : "The pod is gone");
  } catch {
    if (own.signal.aborted) return;
    say("Not following. The console does not answer.", "bad");
  }
  if (log.isConnected) timer = setTimeout(poll, PAUSE_MS);
}

function restart() {
  if (!follow.isConnected) return;
  clearTimeout(timer);
  request?.abort();
  if (follow.checked && !document.hidden) poll();
  else say("Paused");
}

document.addEventListener("change", (event) => event.target.matches("[data-submit]") && event.target.form.submit());
if (log) scrollToEnd();
if (follow) {
  follow.addEventListener("change", () => {
    if (follow.checked) scrollToEnd();
    restart();
  });
  document.addEventListener("visibilitychange", restart);
  restart();
}
