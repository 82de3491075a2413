// The photos that the model gives to one class, confirmed a screenful at a time.
import { changes, decide, rejection } from "./labels.js";
import { address, count, empty, examples, fill, frame, get, h, inTurns, keyButton, onKeys, photoAddress, photoCount } from "./parts.js";
import { pickClass } from "./picker.js";

export async function grid(view, { parameters, signal }) {
  const { alike } = parameters, passed = new Set(), inTurn = inTurns();
  let page, boxes = [], wasShown = {};

  async function load(name) {
    page = await get("/review/grid", { class: name, alike });
    draw();
  }
  /** The next class that has not been looked at. What was unticked waits until the model has learnt more. */
  async function onward() {
    if (alike) return load();
    passed.add(page.shown.class_name);
    const next = page.classes.find((each) => !passed.has(each.class_name));
    if (next) return load(next.class_name);
    page = { ...page, shown: null, photos: [] };
    draw();
  }
  const ticked = () => page.photos.filter((_, place) => boxes[place].checked);
  const give = (choiceOf) => inTurn(async () => {
    const photos = ticked(), name = page.shown?.class_name, choice = photos.length && (await choiceOf());
    if (!choice) return;
    wasShown[photos[0].id] = name;
    await decide(photos, choice).catch((error) => load(name).then(() => Promise.reject(error)));
    const isDone = photos.length === page.total || (choice.label === name && page.total === page.photos.length);
    await (isDone ? onward() : load(name));
  });
  const confirm = give(() => (page.shown ? { label: page.shown.class_name } : pickClass()));
  const giveOther = give(() => pickClass({ rejection: rejection() }));
  const skip = inTurn(() => page.shown && onward());
  const tick = (isTicked) => {
    boxes.forEach((box, place) => (box.checked = isTicked(box, place)));
    showCount();
  };
  const toggleAll = () => tick(((all) => () => !all)(boxes.every((box) => box.checked)));
  const cutAt = (first) => first >= 0 && tick((box, place) => box.checked && place < first);
  const focused = () => boxes.indexOf(document.activeElement);
  const move = (step) => boxes[focused() < 0 ? 0 : focused() + step]?.focus();
  const perRow = () => boxes.filter((box) => box.closest(".tile").offsetTop === boxes[0].closest(".tile").offsetTop).length;

  const confirming = keyButton(".primary", h("span"), "Enter", confirm);
  function showCount() {
    const n = ticked().length;
    fill(confirming.firstChild, page.shown ? `Confirm ${n}` : `Name ${n}`);
    confirming.disabled = !n;
  }

  function draw() {
    boxes = page.photos.map(({ id }) => h("input", { type: "checkbox", checked: true, "aria-label": id, onchange: showCount }));
    const tile = ({ id }, place) =>
      h(".card.tile.tick", { "data-id": id },
        h("label", { title: id }, frame(photoAddress(id)), boxes[place]),
        place > 0 && h("button.cut", { onclick: () => cutAt(place), tabindex: -1 }, "Untick from here"));
    const onchange = ({ target }) => {
      target.blur();
      inTurn(load)(target.value);
    };
    const options = page.classes.map(({ class_name: name, n_photos: n }) => h("option", { value: name, selected: name === page.shown?.class_name }, `${name} (${n})`));
    const choice = !alike && options.length > 0 && h("select", { onchange, "aria-label": "Class" }, !page.shown && h("option", "Choose a class"), options);
    if (!page.photos.length) {
      const words = passed.size && page.classes.length
        ? ["You have been through every class", "Publish, and the model sorts the other photos again."]
        : ["No photos are waiting here", h("a", { href: address("#review") }, "See what else there is to review.")];
      return fill(view, h(".card", empty("check", words[0], h("p", words[1]), choice)));
    }
    const about = page.shown
      ? [h("", h("h1.name", page.shown.class_name), photoCount(page.shown.n_photos)), examples(page.shown.examples, 6)]
      : h("h1", "Unknown photos that look alike");
    fill(
      view,
      h(".card.heading", about),
      h(".line", h("p.lead", `Untick the odd ones. ${page.total > boxes.length ? `These are ${boxes.length} of ` : ""}${count(page.total, "photo")}, the most typical first.`), choice),
      h(".grid", page.photos.map(tile)),
      h(".card.actions.under", confirming, !!page.shown && keyButton("", "Other class", "C", giveOther), keyButton("", "All or none", "N", toggleAll), !!page.shown && keyButton("", "Skip", "S", skip)),
    );
    showCount();
    scrollTo(0, 0);
  }

  await load(parameters.class);
  changes.addEventListener("undone", inTurn(({ detail }) => load(wasShown[detail] ?? page.shown?.class_name)), { signal });
  onKeys(signal, {
    enter: confirm, c: giveOther, n: toggleAll, s: skip, x: () => cutAt(focused()),
    arrowright: () => move(1), arrowleft: () => move(-1), arrowdown: () => move(perRow()), arrowup: () => move(-perRow()),
  });
}
