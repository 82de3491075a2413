// What all screens share. Names reach the page as text nodes and attributes alone, never as markup.
import { control, unsettle } from "./controls.js";

/** An element, as in h("p.note", {title: "…"}, children). Children that are null or false are left out. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag || "div");
  element.classList.add(...classes);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value != null && value !== false) element.setAttribute(name, value);
  }
  return fill(element, children);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return element;
}

export function icon(name) {
  const [svg, use] = ["svg", "use"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  use.setAttribute("href", `#i-${name}`);
  return fill(svg, use);
}

/** A path with its parameters. A list repeats its name, and what is empty is left out. */
export function address(path, parameters = {}) {
  const pairs = Object.entries(parameters).flatMap(([name, values]) => [values].flat().map((value) => [name, value]));
  const query = new URLSearchParams(pairs.filter(([, value]) => value != null && value !== "")).toString();
  return query ? `${path}?${query}` : path;
}

const RETRY = 1000; // milliseconds
const pause = () => new Promise((resolve) => setTimeout(resolve, RETRY));

/** An error has the reply's `status`, or none if zsl did not answer. */
export async function request(url, options) {
  let reply, text;
  try {
    text = await (reply = await fetch(url, options)).text();
  } catch {
    throw new Error("zsl does not answer. Try again when it is running.");
  }
  const content = reply.headers.get("Content-Type") === "application/json" ? JSON.parse(text) : {};
  if (reply.ok) return content;
  const message = typeof content.detail === "string" ? content.detail : `zsl could not do that (${reply.status}).`;
  throw Object.assign(new Error(message), { status: reply.status });
}

/** It waits through a restart of the server. */
export async function get(path, parameters) {
  for (;;) {
    try {
      return await request(address(path, parameters));
    } catch (error) {
      if (error.status) throw error;
      await pause();
    }
  }
}

export function post(path, content = {}) {
  if (content instanceof FormData) return request(path, { method: "POST", body: content });
  return request(path, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(content) });
}

export function formOf(fields) {
  const form = new FormData();
  for (const [name, value] of Object.entries(fields)) if (value != null) form.append(name, value);
  return form;
}

/** `keys` press it, and the first is shown on it. `control` says what `needs` is. */
export function button(text, action, { kind = "", keys = [], needs, ...attributes } = {}) {
  const hint = keys.length > 0 && h("kbd", { ArrowRight: "→", ArrowLeft: "←" }[keys[0]] ?? keys[0]);
  return control(h(`button.button${kind}`, { type: "button", ...attributes }, text, hint), action, { keys, needs });
}

let noticeTimer;
function clearNotice() {
  const notice = document.getElementById("notice"), place = notice.getBoundingClientRect();
  if (notice.firstChild) unsettle(place, fill(notice));
}

/** Good news leaves by itself. A problem stays until it is closed, or the next action has worked. */
export function notify(text, kind = "good", more = false) {
  const close = h("button.close", { "aria-label": "Close the message", onclick: clearNotice }, "×");
  fill(document.getElementById("notice"), h(`.${kind}`, h("p", text), more, close));
  clearTimeout(noticeTimer);
  if (kind === "good" && !more) noticeTimer = setTimeout(clearNotice, 5000);
}

export const clearProblem = () => document.querySelector("#notice .bad") && clearNotice();

export const number = (n) => n.toLocaleString("en");
export const count = (n, one, many = `${one}s`) => `${number(n)} ${n === 1 ? one : many}`;
export const percent = (share) => (share > 0.99 ? ">99%" : share < 0.01 ? "<1%" : `${Math.round(100 * share)}%`);
/** A small picture of a frame with boxes is a close-up. */
export const photoAddress = (id, size, box, key) => address("/photo", { id, size, box, key, view: size === "large" ? null : "crop" });
/** Whether the inbox is a survey, and the words for one of its pictures and for what a question is about. */
export const survey = { isOn: false, photo: () => (survey.isOn ? "frame" : "photo"), question: () => (survey.isOn ? "event" : "photo") };
export const fileName = (id) => id.split("/").at(-1);
export const listed = (names, most = 8) => names.slice(0, most).join(", ") + (names.length > most ? ` and ${number(names.length - most)} more` : "");
export const classAddress = (name) => address("#browse", { class: name });
export const photoCount = (n) => (n ? h("span.note", count(n, survey.photo())) : h("span.tag.warm", "No photos yet"));
export const waiting = (text) => h(".waiting", h(".spinner"), text);
export const empty = (name, title, ...more) => h(".empty", icon(name), h("h2", title), more);

/** An illustration in a frame that keeps its place while it loads, and shows a symbol if there is none. */
export function frame(src) {
  const box = h("span.frame", h("img", { src, alt: "", loading: "lazy", onerror: () => fill(box, icon("picture")) }));
  return box;
}

/**
 * The frame of a photo that may be decided on. Its `data-state` is "loading", then "shown" or "missing", and it fires
 * "missing". `otherwise` may give another address for a picture that the browser cannot show.
 */
export function picture({ id, key, box }, { size = "small", src = photoAddress(id, size, box, key), otherwise } = {}) {
  async function onerror() {
    const reply = await fetch(image.src.startsWith("blob:") ? "/state" : image.src).catch(() => null);
    if (!reply) return pause().then(() => element.isConnected && (image.src = src));
    if (nTries++ === 0) return (image.src = (await otherwise?.()) ?? src);
    fill(element, icon("picture"), h("span.note", "No picture")).dataset.state = "missing";
    element.dispatchEvent(new Event("missing"));
  }
  let nTries = 0;
  const image = h("img", { src, alt: id, onerror, onload: () => (element.dataset.state = "shown") });
  const element = h("span.frame", { "data-state": "loading", "data-photo": id }, image);
  return element;
}

/** The picture of a frame once more, for a dialog that covers it. */
export const pictureAgain = (element) => picture({ id: element.dataset.photo }, { src: element.querySelector("img")?.src });

export const examples = (ids, most) => h("span.examples", ids.slice(0, most).map((id) => frame(photoAddress(id))));

export function meter(share) {
  const bar = h("span");
  bar.style.width = `${100 * share}%`;
  return h("span.meter", bar);
}

const CELLS_SHOWN = 12;
export function sheetRow({ sheet, prose }) {
  const list = (cells) => h("dl", cells.map(([title, value]) => h("", h("dt", title), h("dd", value))));
  const rest = sheet.slice(CELLS_SHOWN);
  return h(
    ".sheet",
    !!prose && h("p.prose", prose),
    sheet.length > 0 && list(sheet.slice(0, CELLS_SHOWN)),
    rest.length > 0 && h("details", h("summary", `${count(rest.length, "more column")}`), list(rest)),
  );
}
