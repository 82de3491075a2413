// Choosing a class by its name.
import { examples, fill, get, h, icon, openDialog, photoCount } from "./parts.js";

const sameName = (one, other) => one.localeCompare(other, undefined, { sensitivity: "accent" }) === 0;

/** Resolves to `{label, is_new}`, or to null. With `rejection`, that is offered too. */
export function pickClass({ rejection, placeholder = "Type a class's name, or a new one", newTitle = "New class" } = {}) {
  let choices = [], place = 0, search, chosen = null;
  const list = h(".options", { role: "listbox", id: "options" });
  const choose = (choice) => {
    chosen = choice;
    dialog.close();
  };
  const mark = (next) => {
    place = Math.max(0, Math.min(next, choices.length - 1));
    [...list.children].forEach((option, each) => (option.ariaSelected = String(each === place)));
    list.children[place]?.scrollIntoView({ block: "nearest" });
  };
  const option = (each, number) =>
    h(".choice", { role: "option", onclick: () => choose(choices[number]) },
      h("span.about", h("b.name", each.class_name), each.is_new ? h("span.tag", newTitle) : photoCount(each.n_photos)),
      examples(each.examples ?? [], 3));
  const oninput = () => {
    const text = input.value.trim();
    const mine = (search = get("/classes", { text, limit: 30 }).then(({ classes }) => {
      if (mine !== search) return;
      if (text && !classes.some((each) => sameName(each.class_name, text))) classes.push({ class_name: text, is_new: true });
      choices = classes.map(({ class_name: label, is_new = false }) => ({ label, is_new }));
      fill(list, classes.map(option));
      // A slip of the finger must not found a class, so that takes an arrow key or a tap.
      if (choices[0]?.is_new) place = -1;
      else mark(0);
    }));
  };
  const onkeydown = async (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1, Enter: 0 }[event.key];
    if (step === undefined) return;
    event.preventDefault();
    await search;
    if (step || place < 0) mark(place + step);
    else if (choices.length && !event.repeat) choose(choices[place]);
  };
  const input = h("input", { placeholder, "aria-label": "Class", "aria-controls": "options", oninput, onkeydown });
  const dialog = openDialog(
    "picker",
    "Choose a class",
    h(".line", h("label.search", icon("search"), input), h("button.button", { onclick: () => dialog.close() }, "Cancel")),
    list,
    !!rejection && h("button.button.danger", { onclick: () => choose({ label: rejection }) }, "Reject the photo"),
  );
  oninput();
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(chosen)));
}
