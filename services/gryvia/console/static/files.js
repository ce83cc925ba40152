// Sends a file as the body of a request. It takes XMLHttpRequest to learn how far that has come.

const upload = document.getElementById("upload");
const download = document.getElementById("download");

function report(text, tone) {
  Object.assign(upload.querySelector(".notice"), { hidden: !text, className: `notice ${tone}`, textContent: text });
}

function send(file) {
  const { folder, container } = upload.elements;
  const address = new URL(upload.action);
  const query = { folder: folder.value, name: file.name, container: container?.value ?? "" };
  for (const [key, value] of Object.entries(query)) address.searchParams.set(key, value);

  const progress = upload.querySelector("progress");
  const request = new XMLHttpRequest();
  request.open("PUT", address);
  request.responseType = "json";
  request.setRequestHeader("Accept", "application/json");
  request.setRequestHeader("X-CSRF-Token", document.querySelector("meta[name=csrf]").content);
  request.upload.onprogress = ({ loaded, total }) => Object.assign(progress, { max: total, value: loaded });
  request.upload.onload = () => progress.removeAttribute("value"); // the pod has yet to confirm
  request.onloadend = () => {
    upload.ariaBusy = null;
    progress.hidden = true;
    const unexplained = request.status ? `The upload was refused (HTTP ${request.status}).` : "The connection was lost.";
    report(request.response?.message ?? unexplained, request.status === 200 ? "good" : "bad");
  };
  upload.ariaBusy = "true";
  Object.assign(progress, { hidden: false, value: 0 });
  report("");
  request.send(file);
}

upload?.addEventListener("submit", (event) => {
  event.preventDefault();
  const [file] = upload.elements.file.files;
  if (upload.ariaBusy) return;
  if (file.size <= upload.dataset.most) send(file);
  else report(`${file.name} is larger than ${upload.dataset.limit}. gryvia cp has no limit.`, "bad");
});

// A download leaves the page as it is, and so with the complaint about the one before.
download?.addEventListener("submit", () => {
  download.querySelector(".notice")?.remove();
  download.elements.path.ariaInvalid = null;
});

addEventListener("beforeunload", (event) => upload?.ariaBusy && event.preventDefault());
