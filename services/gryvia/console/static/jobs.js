// The filters change the page's address, and the live updates do the rest.
import { connect } from "./live.js";

const TYPING_MS = 150;
const form = document.getElementById("filters");
let timer;

function go(query) {
  history.replaceState(null, "", `?${query}`);
  document.cookie = `gryvia_namespace=${query.get("namespace")}; path=/; samesite=strict`;
}

function apply() {
  clearTimeout(timer);
  if (!form.reportValidity()) return;
  go(new URLSearchParams([...new FormData(form)].filter(([, value]) => value)));
  connect();
}

form.addEventListener("input", (event) => {
  if (event.target.type !== "search") return;
  clearTimeout(timer);
  timer = setTimeout(apply, TYPING_MS);
});
form.addEventListener("change", (event) => event.target.type === "search" || apply());
form.addEventListener("submit", (event) => event.preventDefault());

// With the namespace in its address, this tab stays as it is when another chooses a different one.
const query = new URLSearchParams(location.search);
query.set("namespace", form.elements.namespace.value);
go(query);
