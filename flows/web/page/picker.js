// Choosing a class by its name.
import { control, press } from "./controls.js";
import { openDialog } from "./dialogs.js";
import { button, examples, fill, get, h, icon, photoCount, pictureAgain } from "./parts.js";

const plain = (name) => name.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase().replace(/[\s_\p{Pd}]+/gu, " ").trim();

/** Resolves to `{label, is_new}`, or to null. `photo` is the frame that it is for. With `rejection`, that is offered too. */
export function pickClass({ photo, rejection, placeholder = "Type a class's name, or a new one", newTitle = "New class" } = {}) {
  const list = h(".options", { role: "listbox", id: "options" }), shown = photo && pictureAgain(photo);
  const needs = () => ({ inView: shown ? [shown] : [] });
  let options = new Map(), place = -1, search, exact;

  function mark(next) {
    place = Math.min(next, options.size - 1);
    [...list.children].forEach((each, number) => (each.ariaSelected = String(number === place)));
    list.children[place]?.scrollIntoView({ block: "nearest" });
  }

  function option({ class_name: label, is_new = false, ...about }) {
    const notes = h("span.notes", is_new ? h("span.tag", newTitle) : photoCount(about.n_photos));
    const element = h(".choice", { role: "option" }, h("span.about", h("b.name", label), notes), examples(about.examples ?? [], 3));
    return control(element, () => dialog.answer({ label, is_new }), { needs });
  }

  function oninput() {
    const text = input.value.trim();
    const mine = (search = get("/classes", { text, limit: 30 }).then(({ classes }) => {
      if (mine !== search) return;
      exact = classes.find((each) => plain(each.class_name) === plain(text))?.class_name;
      if (text && !exact) classes.push({ class_name: text, is_new: true });
      // A class that stays in the list keeps its element, and so counts as seen.
      options = new Map(classes.map((each) => [each.class_name, options.get(each.class_name) ?? option(each)]));
      fill(list, [...options.values()]);
      // Only a name that begins with the typed words is preselected. Any other, or a new one, takes an arrow key or a tap.
      const [first] = classes, isMeant = text && !first.is_new && plain(text).split(" ").every((word) => ` ${plain(first.class_name)}`.includes(` ${word}`));
      mark(isMeant ? 0 : -1);
    }));
  }

  async function onkeydown(event) {
    const step = { ArrowDown: 1, ArrowUp: -1, Enter: 0 }[event.key];
    if (step === undefined) return;
    event.preventDefault();
    await search;
    if (step) return mark(Math.max(0, place + step));
    // Whoever has typed a whole name need not read it in the list.
    if (exact && list.children[place] === options.get(exact)) return event.repeat || dialog.answer({ label: exact, is_new: false });
    press(list.children[place], event);
  }

  const input = h("input", { placeholder, "aria-label": "Class", "aria-controls": "options", oninput, onkeydown });
  const dialog = openDialog(
    "picker",
    "Choose a class",
    h(".line", shown, h("label.search", icon("search"), input), button("Cancel", () => dialog.answer())),
    list,
    !!rejection && button("Reject the photo", () => dialog.answer({ label: rejection }), { kind: ".danger", needs }),
  );
  oninput();
  return dialog.closed;
}
