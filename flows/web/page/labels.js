// Giving labels from any screen, taking them back, and publishing them.
import { ask, count, fill, get, h, notify, openDialog, post } from "./parts.js";
import { pickClass } from "./picker.js";

/** Fires "undone" with the photo's id, and "work" when the server has begun something long. */
export const changes = new EventTarget();
const SECOND_TAP = 400; // milliseconds, and pixels next
const SAME_PLACE = 40;
let pending = { n_pending: 0, last: null, rejection: "reject" }, isWorking = false, lastInput, decidedBy;

export const rejection = () => pending.rejection;

// This tab's own decisions, which outlive a reload. Null until it has made one.
const own = () => JSON.parse(sessionStorage.getItem("decisions"));
const keepOwn = (decisions) => sessionStorage.setItem("decisions", JSON.stringify(decisions.slice(-500)));
const lastOwn = () => (own() ? own().at(-1) : pending.last);

/** A tap or key that repeats the one which has just decided was meant for the same photo, and is dropped. */
function dropRepeat(event) {
  const isNear = event.key ? event.key === decidedBy?.key : event.detail && Math.hypot(event.x - decidedBy?.x, event.y - decidedBy?.y) < SAME_PLACE;
  if (isNear && (event.repeat || event.timeStamp < decidedBy.until) && !event.target.closest("input:not([type=checkbox])")) {
    event.preventDefault();
    event.stopImmediatePropagation();
  } else {
    lastInput = { key: event.key, x: event.x, y: event.y };
    // A button that was clicked must not keep the focus, or Enter would press it again.
    if (event.detail) event.target.closest("button, a")?.blur();
  }
}
for (const kind of ["click", "keydown"]) addEventListener(kind, dropRepeat, true);

async function kept(sending) {
  const input = (decidedBy = { ...lastInput, until: Infinity });
  try {
    const decided = await sending;
    keepOwn([...(own() ?? []), decided]);
    return decided;
  } finally {
    input.until = performance.now() + SECOND_TAP;
    await showPending();
  }
}

/** `choice` has `label` and perhaps `is_new`. `was` is the label that is shown for all of these photos. */
export function decide([{ id, box, key }, ...others], choice, was = null) {
  return kept(post("/review/decide", { id, box, key, others, was, ...choice }));
}

/** Pairs of unlabelled photos and a choice. They are kept, and taken back, together. */
export function decideEach(pairs) {
  const decisions = pairs.map(([[first, ...others], choice]) => ({ ...first, others, was: null, ...choice }));
  return kept(post("/review/decide-all", decisions));
}

export function keepUpload(file, { label, is_new = false }) {
  const form = new FormData();
  for (const [name, value] of Object.entries({ file, label, is_new })) form.append(name, value);
  return kept(post("/review/keep", form));
}

export async function takeBack(which) {
  try {
    const { id } = await post("/review/undo", which);
    changes.dispatchEvent(new CustomEvent("undone", { detail: id }));
  } finally {
    await showPending();
  }
}

/** A published decision is taken back by an undo that waits, as a decision does. */
export const takeBackPublished = ({ key, time }) => kept(post("/review/undo", { key, time }));

export async function undo() {
  const last = pending.n_pending && lastOwn();
  if (!last) return;
  if (own()) keepOwn(own().slice(0, -1));
  await takeBack({ batch: last.batch || undefined });
}

/** A photo's label, and a button to change it. `keep` sends a choice. */
export function labelControl(label, keep) {
  const control = h(".line.label");
  const onclick = async () => {
    const choice = await pickClass({ rejection: label && label !== rejection() && rejection() });
    if (choice) draw((await keep(choice)).label);
  };
  const draw = (shown) => {
    const words = !shown ? "It has no label." : shown === rejection() ? "It is rejected." : ["Its label is ", h("b", shown), "."];
    return fill(control, h("p", words), h("button.button", { onclick }, shown ? "Change label" : "Give a label"));
  };
  return draw(label);
}

export async function start(path, content) {
  await post(`${path}?wait=false`, content);
  isWorking = true;
  changes.dispatchEvent(new Event("work"));
}

async function publish() {
  const question = `Publish ${count(pending.n_pending, "decision")}?`;
  if (await ask(question, "The model learns from them, and answers so for everyone.", "Publish now")) await start("/review/publish");
}

export async function showPending() {
  pending = await get("/review/pending");
  if (!pending.n_pending && own()) keepOwn([]);
  if (isWorking) return;
  const n = pending.n_pending, last = n && lastOwn();
  const latest = last && (last.label === rejection() ? `Rejected ${last.id}` : `${last.label ?? "No label"} for ${last.id}`);
  const bar = document.querySelector(".pending"), state = JSON.stringify([n, latest]);
  if (bar.dataset.state === state) return; // A button that has the focus stays.
  bar.dataset.state = state;
  fill(
    bar,
    h("", h("b", n ? `${count(n, "decision")} to publish` : "Nothing to publish yet"), h("p.note", latest || "Decisions are saved as you go.")),
    h("a.more", { href: "#history" }, "History"),
    h("button.button", { onclick: undo, disabled: !last }, "Undo", h("kbd", "U")),
    h("button.button.primary", { onclick: publish, disabled: !n }, "Publish"),
  );
}

export function showWork({ title, step, share, is_done: isDone }) {
  const bar = document.querySelector(".pending");
  isWorking = !isDone;
  if (isDone) return;
  delete bar.dataset.state;
  fill(bar, h("", h("b", `${title}…`), h("p.note", step)), h("progress", { value: share, "aria-label": title }));
}

export function showOutcome({ title, problem, result }) {
  if (problem) return notify(problem, "bad");
  if (!result?.n_published && !result?.n_dropped) return notify(`${title} is done.`);
  const { n_published: n, n_dropped: dropped, gained, estimate_before: before, estimate } = result;
  const share = (each) => (each == null ? "unmeasured" : `${Math.round(100 * each)}%`);
  const classes = Object.entries(gained).sort((one, other) => other[1] - one[1]).map(([name, more]) => `${name} +${more}`);
  const dialog = openDialog(
    "outcome",
    "Published",
    h("h2", `Published ${count(n, "decision")}`),
    dropped > 0 && h("p", `${count(dropped, "photo")} had been given a newer label, which stays.`),
    h("p", classes.length ? [`${count(classes.length, "class", "classes")} gained photos: `, classes.slice(0, 20).join(", "), classes.length > 20 ? ", …" : "."] : "No class gained photos."),
    h("p", `The accuracy to expect on new photos was ${share(before)}, and is now ${share(estimate)}.`),
    h("button.button.primary", { onclick: () => dialog.close(), autofocus: true }, "Close"),
  );
}
