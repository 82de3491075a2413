// The photos that the model gives to each class, confirmed a screenful at a time.
import { changes, decideEach, rejection } from "./labels.js";
import { count, empty, examples, fill, frame, get, h, inTurns, keyButton, notify, onKeys, photoAddress, photoCount } from "./parts.js";
import { pickClass } from "./picker.js";

export async function grid(view, { parameters, signal }) {
  const { alike } = parameters, inTurn = inTurns(view);
  // What is unticked in a class that has been passed waits until the model has learnt more.
  const passed = new Set(), earlier = new Map();
  let page, parts = [];

  async function load(names) {
    page = await get("/review/grid", { class: names, alike });
    parts = page.groups.filter((group) => group.photos.length).map(partOf);
    draw();
  }
  const shownNames = () => page.groups.flatMap((group) => group.suggested?.class_name ?? []);

  /** As many of the classes that have not been passed as fill a screen. */
  async function onward() {
    const names = [];
    let n = 0;
    for (const { class_name: name, n_photos: more } of page.classes.filter((each) => !passed.has(each.class_name))) {
      if (names.length && (n + more > page.limit || names.length === page.most_classes)) break;
      names.push(name);
      n += more;
    }
    if (names.length || alike) return load(names);
    parts = [];
    draw();
  }

  const confirm = inTurn(async () => {
    const ready = parts.filter((part) => part.ticked().length), names = shownNames();
    for (const part of ready) if (!part.choice && !(await part.pick())) return;
    if (!ready.length) return;
    earlier.set(ready[0].ticked()[0].id, names);
    try {
      await decideEach(ready.map((part) => [part.ticked(), part.choice]));
    } catch (error) {
      notify(error.message, "bad");
      return load(names);
    }
    for (const { group } of parts) if (group.total === group.photos.length) passed.add(group.suggested?.class_name);
    await onward();
  });
  const skip = inTurn(() => {
    for (const name of shownNames()) passed.add(name);
    return onward();
  });

  const allBoxes = () => parts.flatMap((part) => part.boxes);
  const focusedPart = () => parts.find((part) => part.element.contains(document.activeElement)) ?? parts[0];
  const move = (step) => allBoxes()[allBoxes().indexOf(document.activeElement) + step]?.focus();
  const movePart = (step) => parts[parts.findIndex((part) => part.element.contains(document.activeElement)) + step]?.boxes[0].focus();
  const confirming = keyButton(".primary", h("span"), "Enter", confirm);
  function showCount() {
    const n = allBoxes().filter((box) => box.checked).length;
    fill(confirming.firstChild, `Confirm ${count(n, "photo")}`);
    confirming.disabled = !n;
  }

  /** One class's photos, and the label that the ticked ones will get. */
  function partOf(group) {
    const { photos, suggested, total } = group, heading = h(".heading"), choices = h(".actions.own");
    const boxes = photos.map(({ id }) => h("input", { type: "checkbox", checked: true, "aria-label": id, onchange: showCount }));
    const tick = (isTicked) => showCount(boxes.forEach((box, place) => (box.checked = isTicked(box, place))));
    const cards = [suggested, ...group.rivals].filter(Boolean);
    const part = {
      group,
      boxes,
      ticked: () => photos.filter((_, place) => boxes[place].checked),
      cutAt: (first) => first >= 0 && tick((box, place) => box.checked && place < first),
      toggle: () => tick(((isAny) => () => !isAny)(boxes.some((box) => box.checked))),
      choose: (place) => cards[place] && take({ label: cards[place].class_name }),
      pick: async () => take(await pickClass({ rejection: rejection() })),
    };
    function take(choice) {
      if (choice) part.choice = choice;
      const label = part.choice?.label, card = cards.find((each) => each.class_name === label);
      const size = total > photos.length ? `${photos.length} of ${count(total, "photo")}` : count(total, "photo");
      const title = label === rejection() ? "Rejected" : label ?? "Unknown photos that look alike";
      fill(heading, h("", h("h2.name", title), h("span.note", `${size} here. `), !!card && (card.n_photos ? h("span.note", `It has ${card.n_photos} already.`) : photoCount(0))), examples(card?.examples ?? [], 5));
      const others = cards.map((each, place) => each !== card && keyButton(".rival", h("span", each.class_name), String(place + 1), () => part.choose(place)));
      fill(choices, h("span.note", "Or are they"), others, keyButton(".other", "Another class", "C", part.pick), keyButton(".none", "All or none", "N", part.toggle));
      return choice;
    }
    take(suggested && { label: suggested.class_name });
    const tile = ({ id, box }, place) =>
      h(".card.tile.tick", { "data-id": id },
        h("label", { title: id }, frame(photoAddress(id, "small", box)), boxes[place]),
        place > 0 && h("button.cut", { onclick: () => part.cutAt(place), tabindex: -1 }, "Untick from here"));
    part.element = h("article.card.part", heading, h(".grid", photos.map(tile)), choices);
    return part;
  }

  function draw() {
    const onchange = ({ target }) => inTurn(load, { waits: true })([target.value]);
    const options = page.classes.map(({ class_name: name, n_photos: n }) => h("option", { value: name }, `${name} (${n})`));
    const choice = !alike && options.length > 0 && h("select", { onchange, "aria-label": "Class" }, h("option", "Go to a class"), options);
    if (!parts.length) {
      const [title, words] = passed.size && !alike
        ? ["You have been through every class", "Publish, and the model sorts the other photos again."]
        : ["No photos are waiting here", h("a", { href: "#review" }, "See what else there is to review.")];
      return fill(view, h(".card", empty("check", title, h("p", words), choice)));
    }
    fill(
      view,
      h(".line", h("p.lead", "Untick the odd ones, and confirm the rest. The most typical come first.", h("span.keys", " Arrows move, Space ticks, and X unticks from there on. Enter scrolls on, and at the end confirms.")), choice),
      parts.map((part) => part.element),
      h(".card.actions.under", confirming, !alike && keyButton("", "Skip", "S", skip)),
    );
    showCount();
    scrollTo(0, 0);
  }

  await load(parameters.class);
  changes.addEventListener("undone", ({ detail }) => {
    const names = earlier.get(detail) ?? shownNames();
    for (const name of names) passed.delete(name);
    load(names);
  }, { signal });
  onKeys(signal, {
    // Nothing is confirmed unseen: until the button is in view, Enter turns the page.
    enter: () => (confirming.getBoundingClientRect().top > innerHeight - 60 ? scrollBy(0, innerHeight - 140) : confirm()),
    s: skip, c: () => focusedPart()?.pick(), n: () => focusedPart()?.toggle(),
    x: () => focusedPart()?.cutAt(focusedPart().boxes.indexOf(document.activeElement)),
    ...Object.fromEntries([0, 1, 2, 3].map((place) => [place + 1, () => focusedPart()?.choose(place)])),
    arrowright: () => move(1), arrowleft: () => move(-1), arrowdown: () => movePart(1), arrowup: () => movePart(-1),
  });
}
