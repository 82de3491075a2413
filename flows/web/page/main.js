// Shows the screen that the address names, and follows the published run.
import { browse } from "./browse.js";
import { grid } from "./grid.js";
import { history } from "./history.js";
import { identify, identifyAgain, identifyFiles } from "./identify.js";
import { changes, showOutcome, showPending, showWork, undo } from "./labels.js";
import { count, empty, fill, get, h, notify, onKeys, waiting } from "./parts.js";
import { review } from "./review.js";
import { setUp } from "./start.js";

const screens = { identify, review, grid, browse, history };
const PAUSE = 1500, PAUSE_AT_WORK = 300;
// Browse's lists stay as they were left, until another screen is opened or the run changes.
const left = new Map();
let leaving = new AbortController(), current, runId, ownJob = false, timer;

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
  if (current) current.place = scrollY;
  const [given, query] = location.hash.slice(1).split("?"), main = document.querySelector("main");
  const name = Object.hasOwn(screens, given) ? given : "identify";
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === `#${name}` ? "page" : null;
  for (const dialog of document.querySelectorAll("dialog:not(.outcome)")) dialog.close();
  document.body.classList.toggle("starting", !runId);
  if (name !== "browse") left.clear();
  if ((current = left.get(location.hash))) {
    fill(main, current.view);
    return scrollTo(0, current.place);
  }
  // Each screen has an element of its own, so that a late reply cannot draw over the next one.
  const view = h(`section.${name}-screen`, waiting("Reading the photos…"));
  if (name === "browse") left.set(location.hash, (current = { view }));
  fill(main, view);
  scrollTo(0, 0);
  if (!runId) return setUp(view);
  const parameters = Object.fromEntries(new URLSearchParams(query));
  try {
    await screens[name](view, { parameters, signal: leaving.signal, overview: showOverview() });
  } catch (error) {
    left.delete(location.hash);
    fill(view, empty("text", "This cannot be shown", h("p", error.message)));
  }
}

async function follow() {
  let isAtWork = false;
  try {
    const { run_id: published, job } = await get("/state");
    isAtWork = Boolean(job && !job.is_done);
    if (job) showWork(job);
    document.body.classList.toggle("working", isAtWork);
    if (published !== runId && !(isAtWork && runId !== undefined)) {
      if (runId && !ownJob) notify("A new model has been published, and this page now shows it.");
      runId = published;
      left.clear();
      identifyAgain();
      show();
    }
    if (ownJob && job?.is_done) {
      ownJob = false;
      showOutcome(job);
    }
    if (runId && !isAtWork) await showPending();
  } catch (error) {
    if (runId === undefined) fill(document.querySelector("main"), empty("text", "This cannot be shown", h("p", error.message)));
  }
  clearTimeout(timer);
  timer = setTimeout(follow, isAtWork ? PAUSE_AT_WORK : PAUSE);
}

function receive(event, files) {
  if (!files.length || !runId) return;
  event.preventDefault();
  identifyFiles(files);
  location.hash = "#identify";
}

window.history.scrollRestoration = "manual";
changes.addEventListener("work", () => follow((ownJob = true)));
changes.addEventListener("undone", () => left.delete(location.hash) && show());
onKeys(undefined, { u: undo, z: undo });
addEventListener("hashchange", show);
addEventListener("unhandledrejection", (event) => notify(event.reason.message, "bad"));
addEventListener("paste", (event) => receive(event, event.clipboardData.files));
addEventListener("dragover", (event) => {
  if (!event.dataTransfer.types.includes("Files") || !runId) return;
  event.preventDefault();
  document.body.classList.add("dragging");
});
addEventListener("dragleave", () => document.body.classList.remove("dragging"));
addEventListener("drop", (event) => {
  document.body.classList.remove("dragging");
  receive(event, event.dataTransfer.files);
});
follow();
