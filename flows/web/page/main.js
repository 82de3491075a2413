// Shows the screen that the address names.
import { browse } from "./browse.js";
import { identify, identifyFiles } from "./identify.js";
import { count, empty, fill, get, h, notify, waiting } from "./parts.js";
import { review } from "./review.js";

const screens = { identify, review, browse };
let leaving = new AbortController();

async function showOverview() {
  const overview = await get("/overview");
  const nPhotos = Object.values(overview.n_photos).reduce((sum, n) => sum + n, 0);
  document.title = `${overview.title} · zsl`;
  fill(document.getElementById("title"), overview.title);
  fill(document.getElementById("summary"), `${count(overview.n_classes, "class", "classes")} · ${count(nPhotos, "photo")}`);
  return overview;
}

async function show() {
  leaving.abort();
  leaving = new AbortController();
  const [given, query] = location.hash.slice(1).split("?");
  const name = Object.hasOwn(screens, given) ? given : "identify";
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === `#${name}` ? "page" : null;
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  // Each screen has an element of its own, so that a late reply cannot draw over the next one.
  const view = h(`section.${name}`, waiting("Reading the photos…"));
  fill(document.querySelector("main"), view);
  scrollTo(0, 0);
  const parameters = Object.fromEntries(new URLSearchParams(query));
  try {
    await screens[name](view, { parameters, signal: leaving.signal, overview: showOverview(), showOverview });
  } catch (error) {
    fill(view, empty("text", "This cannot be shown", h("p", error.message)));
  }
}

function receive(event, files) {
  if (!files.length) return;
  event.preventDefault();
  identifyFiles(files);
  location.hash = "#identify";
}

addEventListener("hashchange", show);
addEventListener("unhandledrejection", (event) => notify(event.reason.message, "bad"));
addEventListener("paste", (event) => receive(event, event.clipboardData.files));
addEventListener("dragover", (event) => {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  document.body.classList.add("dragging");
});
addEventListener("dragleave", () => document.body.classList.remove("dragging"));
addEventListener("drop", (event) => {
  document.body.classList.remove("dragging");
  receive(event, event.dataTransfer.files);
});
show();
