// Keeps the element `data-live` current, and says so when it is not. See live.py for the events.
import { morph } from "./morph.js";

const SILENCE_MS = 12_000;
const RETRY_MS = 2_000;

const region = document.querySelector("[data-live]");
const pulse = document.getElementById("pulse");
const outage = document.getElementById("outage");
let source, timer;
let currentAt = new Date();
let isOver = !region;

function show(state, reason = "") {
  document.body.dataset.connection = state;
  pulse.textContent = { live: "Live", lost: "Not live", connecting: "Connecting", over: "" }[state];
  outage.hidden = state !== "lost";
  const text = `${reason} This is how things stood at ${currentAt.toLocaleTimeString([], { hourCycle: "h23" })}. Trying again…`;
  if (outage.lastElementChild.textContent !== text) outage.lastElementChild.textContent = text;
}

function disconnect() {
  source?.close();
  clearTimeout(timer);
}

function lose(reason) {
  disconnect();
  show("lost", reason);
  timer = setTimeout(connect, RETRY_MS);
}

// A connection that has died silently raises no error.
function expectNews() {
  clearTimeout(timer);
  timer = setTimeout(lose, SILENCE_MS, "The console has fallen silent.");
}

function confirm() {
  currentAt = new Date();
  show("live");
}

const handlers = {
  page(html) {
    morph(region, html);
    confirm();
    document.dispatchEvent(new Event("updated"));
  },
  beat: confirm,
  renew: connect,
  trouble: (reason) => show("lost", reason),
  over(html) {
    disconnect();
    isOver = true;
    morph(document.querySelector("main"), html);
    show("over");
  },
};

// Also for after the page's address has changed.
export function connect() {
  disconnect();
  if (isOver) return;
  source = new EventSource(location.href);
  for (const [name, handle] of Object.entries(handlers)) {
    source.addEventListener(name, (event) => {
      expectNews();
      handle(JSON.parse(event.data));
    });
  }
  source.onerror = () => {
    const wasRefused = source.readyState === EventSource.CLOSED;
    lose(wasRefused ? "Updates are refused; reload the page to see why." : "The console does not answer.");
  };
  expectNews();
}

// A browser has six connections to a server, so tabs that are out of sight give theirs back.
function followVisibility() {
  if (isOver) return;
  if (document.body.dataset.connection !== "lost") show("connecting");
  if (document.hidden) disconnect();
  else connect();
}

document.addEventListener("visibilitychange", followVisibility);
addEventListener("offline", () => isOver || lose("This device is offline."));
followVisibility();
