// Questions and large pictures, over the screen.
import { address, button, h, picture } from "./parts.js";

/** A dialog that leaves the page when it is closed. `closed` resolves to what `answer` was given, or else to null. */
export function openDialog(name, label, ...children) {
  let given = null;
  const dialog = h(`dialog.${name}`, { "aria-label": label, tabindex: -1 }, h("", children));
  dialog.answer = (value = null) => dialog.close(void (given = value));
  dialog.closed = new Promise((resolve) => dialog.addEventListener("close", () => resolve(given, dialog.remove())));
  dialog.addEventListener("click", (event) => event.target === dialog && dialog.close());
  document.body.append(dialog);
  dialog.showModal();
  // With the focus on a button, an Enter that was meant for the screen would press it.
  if (!dialog.querySelector("input")) dialog.focus();
  return dialog;
}

/** Resolves to whether the answer is yes. With `photo`, a frame, the question is about that picture and Enter does not answer. */
export async function ask(question, words, yes, { no = "Cancel", photo } = {}) {
  const agreeing = photo ? { needs: () => ({ inView: [photo] }) } : { keys: ["Enter"] };
  const actions = [button(no, () => dialog.answer()), button(yes, () => dialog.answer(true), { kind: ".primary", ...agreeing })];
  const dialog = openDialog("question-box", question, photo, h("h2", question), h("p", words), h(".actions", actions));
  return Boolean(await dialog.closed);
}

/** One photo, as large as the screen allows. `more` goes beside the button that closes it. */
export function enlarge(photo, ...more) {
  const closing = button("Close", () => dialog.answer(), { keys: ["E", "Enter"] });
  const close = photo.box != null && picture(photo, { src: address("/photo", { id: photo.id, key: photo.key, box: photo.box, size: "large", view: "crop" }) });
  const dialog = openDialog("viewer.large", photo.id, h(".pair", close, picture(photo, { size: "large" })), h("p.note", photo.id), h(".actions", more, closing));
  return dialog;
}
