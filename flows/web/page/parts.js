// What all screens share. Names reach the page as text nodes and attributes alone, never as markup.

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

async function request(url, options) {
  const reply = await fetch(url, options).catch(() => {
    throw new Error("zsl does not answer. Is it still running?");
  });
  const content = await reply.json().catch(() => ({}));
  if (reply.ok) return content;
  throw new Error(typeof content.detail === "string" ? content.detail : `zsl could not do that (${reply.status}).`);
}

export const get = (path, parameters) => request(address(path, parameters));

export function post(path, content = {}) {
  if (content instanceof FormData) return request(path, { method: "POST", body: content });
  return request(path, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(content) });
}

let noticeTimer;
export function notify(text, kind = "good") {
  const notice = fill(document.getElementById("notice"), h(`p.${kind}`, text));
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => fill(notice), kind === "good" ? 4000 : 12000);
}

export const number = (n) => n.toLocaleString("en");
export const count = (n, one, many = `${one}s`) => `${number(n)} ${n === 1 ? one : many}`;
export const percent = (share) => (share > 0.99 ? ">99%" : share < 0.01 ? "<1%" : `${Math.round(100 * share)}%`);
export const photoAddress = (id, size, box) => address("/photo", { id, size, box });
export const classAddress = (name) => address("#browse", { class: name });
export const photoCount = (n) => (n ? h("span.note", count(n, "photo")) : h("span.tag.warm", "No photos yet"));
export const waiting = (text) => h(".waiting", h(".spinner"), text);
export const empty = (name, title, ...more) => h(".empty", icon(name), h("h2", title), more);

/** A picture in a frame that keeps its place while it loads, and shows a symbol if there is none. */
export function frame(src, alt = "", otherwise = () => icon("picture")) {
  const image = h("img", { src, alt, loading: "lazy", onerror: async () => fill(box, await otherwise()) });
  const box = h("span.frame", image);
  return box;
}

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

/** A dialog that leaves the page when it is closed. */
export function openDialog(name, label, ...children) {
  const dialog = h(`dialog.${name}`, { "aria-label": label, onclose: () => dialog.remove() }, h("", children));
  dialog.addEventListener("click", (event) => event.target === dialog && dialog.close());
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/** Resolves to whether the answer is yes. */
export function ask(question, words, yes) {
  const button = (kind, text, answer) => h(`button.button${kind}`, { onclick: () => dialog.close(answer), autofocus: !!answer }, text);
  const dialog = openDialog("question-box", question, h("h2", question), h("p", words), h(".actions", button("", "Cancel", ""), button(".primary", yes, "yes")));
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes")));
}

export const keyButton = (kind, text, key, onclick) => h(`button.button${kind}`, { onclick: () => onclick() }, text, !!key && h("kbd", key));

/** actions: by key. Dialogs and fields keep their keys, and a button that the keyboard has reached keeps Enter. */
export function onKeys(signal, actions) {
  const listener = (event) => {
    const key = event.key.toLowerCase();
    const isShortcut = event.altKey || ((event.ctrlKey || event.metaKey) && key !== "z");
    const isForControl = event.target.closest("dialog, textarea, select, input:not([type=checkbox])") || (key === "enter" && event.target.matches("button, a:not([aria-current])"));
    if (!Object.hasOwn(actions, key) || (event.repeat && !key.startsWith("arrow")) || isShortcut || isForControl) return;
    event.preventDefault();
    actions[key]();
  };
  addEventListener("keydown", listener, { signal });
}

/**
 * Gives a function that wraps actions, so that one runs at a time. One that comes while another runs was meant for what is
 * no longer shown, and is dropped. One that `waits` does not depend on what is shown.
 */
export function inTurns(view) {
  let running;
  return (action, { waits = false } = {}) => async (...given) => {
    while (running && waits) await running.catch(() => {});
    if (running) return;
    view.ariaBusy = "true";
    await (running = Promise.resolve(action(...given)).finally(() => (running = view.ariaBusy = null)));
  };
}
