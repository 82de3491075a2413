// Shows the screen that the address names. Only the user's own step opens or redraws one.
import "./bar.js";
import { browse } from "./browse.js";
import { scrollPage } from "./controls.js";
import { changes, follow, hold, server } from "./following.js";
import { grid } from "./grid.js";
import { history } from "./history.js";
import { identify, identifyFiles } from "./identify.js";
import { count, empty, fill, get, h, notify, survey, waiting } from "./parts.js";
import { review } from "./review.js";
import { sightings } from "./sightings.js";
import { receiveAtStart, setUp } from "./start.js";

const screens = { identify, review, grid, sightings, browse, history };
const main = document.querySelector("main");
// Browse's lists stay as they were left, until another screen is opened or the run changes.
const left = new Map();
let leaving = new AbortController(), current;

async function showOverview() {
  const overview = await get("/overview");
  const nPhotos = Object.values(overview.n_photos).reduce((sum, n) => sum + n, 0);
  document.title = `${overview.title} · zsl`;
  fill(document.getElementById("title"), overview.title);
  survey.isOn = overview.n_events !== null;
  const size = survey.isOn ? count(overview.n_events, "event") : count(nPhotos, "photo");
  fill(document.getElementById("summary"), `${count(overview.n_classes, "class", "classes")} · ${size}`);
  return overview;
}

async function show() {
  leaving.abort();
  const { signal } = (leaving = new AbortController());
  if (current) current.place = scrollY;
  const [given, query] = location.hash.slice(1).split("?");
  const name = Object.hasOwn(screens, given) ? given : "identify", released = hold([]);
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === `#${name}` ? "page" : null;
  for (const dialog of document.querySelectorAll("dialog:not(.outcome)")) dialog.close();
  document.body.classList.toggle("starting", !server.runId);
  if (name !== "browse") left.clear();
  if ((current = left.get(location.hash))) {
    fill(main, current.view);
    current.view.dispatchEvent(new Event("return"));
    return scrollPage(current.place);
  }
  // Each screen has an element of its own, so that a late reply cannot draw over the next one.
  const view = h(`section.${name}-screen`, waiting("Reading the photos…"));
  if (name === "browse") left.set(location.hash, (current = { view }));
  fill(main, view);
  scrollPage(0);
  if (!server.runId) return setUp(view, signal);
  const parameters = Object.fromEntries(new URLSearchParams(query));
  try {
    await released;
    await screens[name](view, { parameters, signal, overview: showOverview() });
  } catch (error) {
    left.delete(location.hash);
    fill(view, empty("text", "This cannot be shown", h("p", error.message)));
  }
}

function onPublished({ detail: { isFirst, isOwn, isAwaited } }) {
  left.clear();
  if (isFirst || (isAwaited && location.hash.startsWith("#browse"))) return show();
  showOverview();
  if (!isOwn) notify("A new model has been published. It answers from your next step on.");
}

function receive(event, transfer) {
  if (!transfer.files.length) return;
  event.preventDefault();
  if (!server.runId) return receiveAtStart(transfer);
  identifyFiles(transfer.files);
  location.hash = "#identify";
}

window.history.scrollRestoration = "manual";
changes.addEventListener("published", onPublished);
changes.addEventListener("state", () => {
  if (server.runId === undefined && server.problem) fill(main, empty("text", "This cannot be shown", h("p", server.problem)));
});
addEventListener("hashchange", () => server.runId !== undefined && show());
addEventListener("unhandledrejection", (event) => {
  notify(event.reason.message, "bad");
  if (event.reason.constructor === Error) event.preventDefault(); // Any other is a fault, which the console should have.
});
addEventListener("paste", (event) => receive(event, event.clipboardData));
addEventListener("dragover", (event) => {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  document.body.classList.add("dragging");
});
addEventListener("dragleave", () => document.body.classList.remove("dragging"));
addEventListener("drop", (event) => {
  document.body.classList.remove("dragging");
  receive(event, event.dataTransfer);
});
follow();
