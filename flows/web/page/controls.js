// The one gate for every tap and key: a control acts only on what the user could see.
//
// It is inert for a moment after it has appeared, moved, changed its words, been uncovered or been pressed, and until the
// pictures that it needs have been on the screen for a moment. An inert control has `aria-disabled`.

const MOMENT = 400; // milliseconds. A double tap is quicker, and nobody takes in a new picture sooner.
const GLIMPSE = 150; // milliseconds that a picture must have been in view
const NUDGE = 8; // pixels that a control may move and still be the same target
const CONTROLS = "button, a[href], label:has(input:is([type=checkbox], [type=file])), summary, [role=option], dialog";

const bound = new WeakMap(), states = new WeakMap(), inViewSince = new WeakMap(), seen = new WeakSet();
const running = new Set(), shortcuts = new Set();
let timer, pointerDown = null, nInputs = 0;

/** How many taps and keys there have been, which tells whether the user has only waited. */
export const inputsSoFar = () => nInputs;

const topLayer = () => [...document.querySelectorAll("dialog[open]")].at(-1) ?? document.body;
const layerOf = (element) => element.closest("dialog") ?? document.body;

/** Whether the middle of an element is on the screen, with no bar or dialog over it. */
export function isInView(element) {
  const { left, top, width, height } = element.getBoundingClientRect();
  if (document.hidden || !width || top > innerHeight || top + height < 0) return false;
  return [0.3, 0.7].every((share) => element.contains(document.elementFromPoint(left + width / 2, top + share * height)));
}

export const wasSeen = (frame) => seen.has(frame) || inViewSince.has(frame);

/** The first picture that keeps a control from acting at this time, if any does. */
function lacking(element, time) {
  const needs = bound.get(element)?.needs?.() ?? {};
  const isShown = (frame) => time - inViewSince.get(frame) >= GLIMPSE;
  return needs.inView?.find((frame) => !isShown(frame)) ?? needs.seen?.find((frame) => !seen.has(frame) && !isShown(frame));
}

/** A key does not aim at a place, so it does not matter to it where its control is. */
function isSettled(element, time, isByKey) {
  const state = states.get(element);
  if (!state || layerOf(element) !== topLayer() || (bound.has(element) && running.has(layerOf(element)))) return false;
  return time - (isByKey ? state.changed : Math.max(state.changed, state.moved)) >= MOMENT;
}

function lookAtPictures(now) {
  let isPending = false;
  for (const frame of document.querySelectorAll(".frame[data-state]")) {
    if (frame.dataset.state === "loading" || !isInView(frame)) inViewSince.delete(frame);
    else if (frame.dataset.state === "missing" && !frame.matches(".optional")) inViewSince.delete(frame);
    else if (!inViewSince.has(frame)) inViewSince.set(frame, now);
    if (now - inViewSince.get(frame) >= GLIMPSE) seen.add(frame);
    else isPending ||= inViewSince.has(frame);
  }
  return isPending;
}

function lookAtControl(element, now, layer) {
  const { left, top } = element.getBoundingClientRect(), state = states.get(element) ?? {};
  const meaning = [element.matches("dialog") || element.textContent, element.disabled, layerOf(element) === layer].join();
  const isFar = (one, other) => !(Math.abs(one - other) <= NUDGE);
  if (meaning !== state.meaning) state.changed = now;
  // What the user scrolls keeps its place on the page, and a bar keeps its place on the screen.
  if (isFar(left, state.left) || (isFar(top, state.top) && isFar(top + scrollY, state.onPage))) state.moved = now;
  states.set(element, Object.assign(state, { meaning, left, top, onPage: top + scrollY }));
}

/** Note what has changed on the screen, and mark the controls that are inert. It repeats until all has settled. */
function look() {
  const now = performance.now(), layer = topLayer(), controls = [...document.querySelectorAll(CONTROLS)];
  let isPending = lookAtPictures(now);
  for (const element of controls) lookAtControl(element, now, layer);
  for (const element of controls.filter((each) => !each.matches("dialog"))) {
    const isNew = !isSettled(element, now), frame = lacking(element, now);
    // A control whose picture only needs scrolling to is not marked, as pressing it does that.
    const isWaiting = Boolean(frame) && (frame.dataset.state !== "shown" ? isInView(frame) : inViewSince.has(frame));
    const mark = isNew || isWaiting ? "true" : null;
    if (element.getAttribute("aria-disabled") !== mark) element.ariaDisabled = mark;
    element.toggleAttribute("data-lacks-picture", Boolean(frame));
    isPending ||= isNew && layerOf(element) === layer;
  }
  clearTimeout(timer);
  if (isPending) timer = setTimeout(look, 40);
}

/** Start the moment anew for the controls in a part of the screen, by default all of it. */
export function unsettle({ top, bottom } = { top: -Infinity, bottom: Infinity }) {
  for (const element of document.querySelectorAll(CONTROLS)) {
    const state = states.get(element), place = element.getBoundingClientRect();
    if (state && place.bottom > top && place.top < bottom) state.moved = performance.now();
  }
  look();
}

/** Scrolling that the page does moves other controls under the pointer. */
export function scrollPage(top) {
  if (top === scrollY) return;
  scrollTo(0, top);
  unsettle();
}

/** Whether a control may act on an input of this time. One that lacks a picture brings that into view instead. */
function admits(element, time, isByKey) {
  look();
  if (element.disabled || !isSettled(element, time, isByKey)) return false;
  const frame = lacking(element, time);
  if (frame && !isInView(frame)) {
    frame.scrollIntoView({ block: "start" });
    unsettle();
  }
  return !frame;
}

function rest(element) {
  if (states.has(element)) states.get(element).changed = performance.now();
  look();
}

async function act(element) {
  const layer = layerOf(element);
  running.add(layer);
  rest(element);
  try {
    await bound.get(element).action();
  } finally {
    running.delete(layer);
    rest(element);
  }
}

/** Press a control on behalf of a key. */
export function press(element, event) {
  if (element && !event.repeat && admits(element, event.timeStamp, true)) return act(element);
}

/**
 * Make an element run `action` when it is tapped, or one of its `keys` is pressed. Actions run one at a time.
 * `needs` gives frames of `picture`: those that must be `inView` now, and those that must have been `seen` at some time.
 */
export function control(element, action, { keys = [], needs } = {}) {
  bound.set(element, { action, needs });
  if (keys.length) element.setAttribute("aria-keyshortcuts", keys.join(" "));
  return element;
}

/** Keys that save nothing, until the signal aborts. Each action gets the event, and may hand it to `press`. */
export function onKeys(signal, actions) {
  if (signal.aborted) return;
  shortcuts.add(actions);
  signal.addEventListener("abort", () => shortcuts.delete(actions));
}

function onClick(event) {
  const element = event.target.closest(CONTROLS), isByKey = !event.detail && pointerDown === null;
  if (!element || !event.isTrusted) return;
  // A finger aims at what is there when it comes down.
  if (!admits(element, pointerDown ?? event.timeStamp, isByKey)) {
    event.preventDefault();
    return event.stopImmediatePropagation();
  }
  if (element.matches("label") && !event.target.matches("input")) return; // The label now clicks its input.
  pointerDown = null;
  // A button that was clicked must not keep the focus, or Enter would press it again.
  if (!isByKey && element.matches("button, a")) element.blur();
  if (bound.has(element)) act(element);
  else if (!element.matches("dialog")) rest(element);
}

function onKeyDown(event) {
  const key = event.key.toLowerCase(), { target } = event;
  pointerDown = null;
  if (event.altKey || ((event.ctrlKey || event.metaKey) && key !== "z" && key !== "y")) return;
  if (target.closest("textarea, select, input:not([type=checkbox])")) return;
  if (["enter", " "].includes(key) && target.matches("button, summary, a:not([aria-current])")) return event.repeat && event.preventDefault();
  const name = key === "z" && event.shiftKey ? "y" : key;
  const hasKey = (each) => each.getAttribute("aria-keyshortcuts").toLowerCase().split(" ").includes(name);
  const element = [...topLayer().querySelectorAll("[aria-keyshortcuts]")].find(hasKey);
  const actions = topLayer() === document.body && [...shortcuts].find((each) => Object.hasOwn(each, name));
  if (!actions && !element) return;
  event.preventDefault();
  if (actions) actions[name](event);
  else press(element, event);
}

addEventListener("click", onClick, true);
addEventListener("keydown", onKeyDown, true);
addEventListener("pointerdown", (event) => (pointerDown = event.timeStamp), true);
addEventListener("pointercancel", () => (pointerDown = null), true);
for (const kind of ["pointerdown", "keydown"]) addEventListener(kind, () => nInputs++, true);
for (const kind of ["scroll", "resize", "visibilitychange"]) addEventListener(kind, look, true);
const changing = { subtree: true, childList: true, characterData: true, attributeFilter: ["open", "disabled", "data-state", "class"] };
new MutationObserver(look).observe(document.body, changing);
