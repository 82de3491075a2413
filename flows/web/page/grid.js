// The photos that the model gives to each class, confirmed a screenful at a time.
import { control, isInView, onKeys, press, scrollPage } from "./controls.js";
import { enlarge } from "./dialogs.js";
import { changes, hold, reviewer } from "./following.js";
import { decide, rejection } from "./labels.js";
import { button, count, empty, examples, fill, get, h, icon, photoCount, picture, survey } from "./parts.js";
import { pickClass } from "./picker.js";

// The user's ticks and choices, by class and subject. They outlive a visit to another screen.
const unticked = new Set(), chosen = new Map();
const placeOf = ({ suggested }, { key }) => `${key} ${suggested?.class_name}`;

export async function grid(view, { parameters, signal, overview }) {
  const { alike } = parameters;
  // What is unticked in a class that has been passed waits until the model has learnt more.
  const passed = new Set(), earlier = new Map();
  let page, parts = [], nLoads = 0;

  /** Only the user's own step calls this. Resolves to whether there is anything to show. */
  async function load(names, { mayGoOn = false } = {}) {
    const mine = ++nLoads;
    if (signal.aborted) return true;
    const found = await get("/review/grid", { class: names, alike, reviewer });
    if (mine !== nLoads || signal.aborted) return true;
    const groups = (page = found).groups.filter((group) => group.photos.length);
    if (groups.length || !mayGoOn) draw(groups);
    return groups.length > 0;
  }
  const shownNames = () => parts.flatMap(({ group }) => group.suggested?.class_name ?? []);

  /** As many of the classes that have not been passed as fill a screen. Others may have taken them meanwhile. */
  async function onward() {
    if (alike) return load();
    for (let nTries = 0; nTries < 3; nTries++) {
      const names = [];
      let n = 0;
      for (const { class_name: name, n_photos: more } of page.classes.filter((each) => !passed.has(each.class_name))) {
        if (names.length && (n + more > page.limit || names.length === page.most_classes)) break;
        names.push(name);
        n += more;
      }
      if (!names.length) break;
      if (await load(names, { mayGoOn: true })) return;
    }
    if (!signal.aborted) draw([]);
  }

  async function confirm() {
    const ready = parts.filter((part) => part.ticked().length), names = shownNames();
    for (const part of ready) if (!part.choice && !(await part.pick())) return;
    const decisions = ready.flatMap((part) => part.ticked().map(({ photo }) => ({ ...photo, ...part.choice, undecided: true })));
    await decide(decisions);
    const screenful = { names, tiles: parts.flatMap(({ tiles, choice }) => tiles.map(({ place, box }) => ({ place, choice, isTicked: box.checked }))) };
    for (const { key } of decisions) earlier.set(key, screenful);
    await goOn();
  }
  function goOn() {
    for (const { group, tiles } of parts) {
      // In a class that has further screenfuls, the odd ones come again, and stay unticked.
      const isPassed = group.total === tiles.length;
      if (isPassed) passed.add(group.suggested?.class_name);
      for (const { place } of tiles) {
        chosen.delete(place);
        if (isPassed) unticked.delete(place);
      }
    }
    return onward();
  }
  function skip() {
    for (const name of shownNames()) passed.add(name);
    return onward();
  }

  const allTiles = () => parts.flatMap((part) => part.tiles);
  const tickedFrames = () => parts.flatMap((part) => part.ticked()).map((tile) => tile.frame);
  const amount = h("span");
  const confirming = button(amount, confirm, { kind: ".primary", keys: ["Enter"], needs: () => ({ seen: tickedFrames() }) });
  function showCount() {
    fill(amount, `Confirm ${count(tickedFrames().length, survey.question())}`);
    confirming.disabled = !tickedFrames().length;
  }

  function tileOf(photo, place, cut) {
    const frame = picture(photo), inView = () => ({ inView: [frame] });
    const box = h("input", { type: "checkbox", checked: !unticked.has(place), "aria-label": photo.id, onchange: () => tick(box.checked) });
    function tick(isTicked) {
      box.checked = isTicked && !box.disabled;
      unticked[isTicked ? "delete" : "add"](place);
      showCount();
    }
    frame.addEventListener("missing", () => tick(false, (box.disabled = true)));
    function show() {
      const dialog = enlarge(photo, !box.disabled && button(box.checked ? "Untick" : "Tick", () => dialog.answer(tick(!box.checked)), { keys: ["T"] }));
    }
    const zoom = control(h("button.zoom", { "aria-label": `Enlarge ${photo.id}`, tabindex: -1 }, icon("search")), show);
    const cutting = control(h("button.cut", { tabindex: -1 }, "Untick from here"), cut, { needs: inView });
    const element = h(".card.tile.tick", { "data-id": photo.id }, h("label", { title: photo.id }, frame, box), h(".line", cutting, zoom));
    return { photo, place, frame, box, tick, zoom, cutting, element };
  }

  /** One class's photos, and the label that the ticked ones will get. */
  function partOf(group) {
    const { photos, suggested, total } = group, heading = h(".heading"), choices = h(".actions.own");
    const cards = [suggested, ...group.rivals].filter(Boolean);
    const tiles = photos.map((photo, at) => tileOf(photo, placeOf(group, photo), () => tiles.slice(at).forEach((tile) => tile.tick(false))));
    const part = { group, tiles, ticked: () => tiles.filter((tile) => tile.box.checked), byKey: {} };
    const visible = () => tiles.find((tile) => isInView(tile.frame)) ?? tiles[0];
    const needs = () => ({ inView: [visible().frame] });
    part.pick = async () => take(await pickClass({ photo: (part.ticked()[0] ?? tiles[0]).frame, rejection: rejection() }));
    function toggle() {
      const isAny = part.ticked().length > 0;
      for (const tile of tiles) tile.tick(!isAny);
    }
    function take(choice) {
      if (!choice) return;
      for (const { place } of tiles) chosen.set(place, choice);
      return show(choice);
    }
    function show(choice) {
      const label = (part.choice = choice)?.label, card = cards.find((each) => each.class_name === label);
      const size = total > photos.length ? `${photos.length} of ${count(total, survey.question())}` : count(total, survey.question());
      const title = label === rejection() ? "Rejected" : label ?? `Unknown ${survey.question()}s that look alike`;
      const has = !!card && (card.n_photos ? h("span.note", `It has ${card.n_photos} already.`) : photoCount(0));
      fill(heading, h("", h("h2.name", title), h("span.note", `${size} here. `), has), examples(card?.examples ?? [], 5));
      const keyed = (key, text, action, kind) => (part.byKey[key.toLowerCase()] = button([text, h("kbd", key)], action, { kind, needs }));
      part.byKey = {};
      fill(
        choices,
        h("span.note", label ? `Not ${title}?` : "Are they"),
        cards.map((each, place) => each !== card && keyed(String(place + 1), h("span", each.class_name), () => take({ label: each.class_name }), ".rival")),
        keyed("C", "Another class", part.pick, ".other"),
        keyed("N", "All or none", toggle, ".none"),
      );
      return choice;
    }
    show(chosen.get(tiles.find(({ place }) => chosen.has(place))?.place) ?? (suggested && { label: suggested.class_name }));
    part.element = h("article.card.part", heading, h(".grid", tiles.map((tile) => tile.element)), choices);
    return part;
  }

  function draw(groups) {
    parts = groups.map(partOf);
    hold(allTiles().map((tile) => tile.photo.key));
    const options = page.classes.map(({ class_name: name, n_photos: n }) => h("option", { value: name }, `${name} (${n})`));
    const choice = !alike && options.length > 0
      && h("select", { onchange: ({ target }) => load([target.value]), "aria-label": "Class" }, h("option", { disabled: true, selected: true }, "Go to a class"), options);
    if (!parts.length) {
      const [title, words] = passed.size && !alike
        ? ["You have been through every class", "Publish, and the model sorts the other photos again."]
        : [page.n_held ? "Someone else is looking at the rest" : `No ${survey.question()}s are waiting here`, h("a", { href: "#review" }, "See what else there is to review.")];
      return fill(view, h(".card", empty("check", title, h("p", words), choice, button("Look again", startOver))));
    }
    const keys = h("span.keys", " Arrows move, Space ticks, E enlarges, and X unticks from there on. Enter scrolls on, and at the end confirms.");
    fill(
      view,
      h(".line", h("p.lead", "Untick the odd ones, and confirm the rest. The most typical come first.", keys), choice),
      parts.map((part) => part.element),
      h(".card.actions.under", confirming, !alike && button("Skip", skip, { keys: ["S"] })),
    );
    showCount();
    scrollPage(0);
    markActive();
  }
  function startOver() {
    passed.clear();
    return load();
  }

  // Keys go to the photo that has the focus while it is in view, and else to the first one in view.
  function activeTile() {
    const inView = allTiles().filter((tile) => isInView(tile.frame));
    return inView.find((tile) => tile.box === document.activeElement) ?? inView[0];
  }
  function activePart() {
    const tile = activeTile();
    return parts.find((part) => part.tiles.includes(tile));
  }
  function markActive() {
    const active = activePart();
    for (const part of parts) part.element.toggleAttribute("data-active", part === active);
  }
  function move(step) {
    const tiles = allTiles().filter((tile) => !tile.box.disabled), from = activeTile();
    focus(from?.box === document.activeElement ? tiles[tiles.indexOf(from) + step] : from);
  }
  function focus(tile) {
    tile?.box.focus({ preventScroll: true });
    tile?.element.scrollIntoView({ block: "nearest" });
  }
  const hasFocus = (tile) => tile?.box === document.activeElement;

  await overview;
  await load(parameters.class);
  const shows = (photos) => allTiles().some(({ photo }) => photos.some((each) => each.key === photo.key));
  changes.addEventListener("undone", ({ detail: { photos } }) => {
    const { names, tiles } = earlier.get(photos[0].key) ?? { names: shownNames(), tiles: [] };
    for (const name of names) passed.delete(name);
    for (const { place, choice, isTicked } of tiles) {
      if (choice) chosen.set(place, choice);
      if (!isTicked) unticked.add(place);
    }
    load(names, { mayGoOn: true });
  }, { signal });
  changes.addEventListener("redone", ({ detail: { photos } }) => shows(photos) && (earlier.has(photos[0].key) ? goOn() : load(shownNames())), { signal });
  changes.addEventListener("published", ({ detail }) => {
    if (detail.isAwaited && !parts.length) startOver();
    else passed.clear();
  }, { signal });
  for (const kind of ["scroll", "focusin"]) addEventListener(kind, markActive, { signal });
  onKeys(signal, {
    ...Object.fromEntries([..."1234cn"].map((key) => [key, (event) => press(activePart()?.byKey[key], event)])),
    // Confirm scrolls to the first photo that has not been seen. Once all have, Enter brings the button itself into view.
    enter: (event) => {
      if (!parts.length) return;
      if (isInView(confirming) || confirming.hasAttribute("data-lacks-picture")) press(confirming, event);
      else scrollPage(document.body.scrollHeight);
    },
    e: (event) => press(activeTile()?.zoom, event),
    x: (event) => hasFocus(activeTile()) && press(activeTile().cutting, event),
    " ": () => (hasFocus(activeTile()) ? activeTile().tick(!activeTile().box.checked) : move(0)),
    arrowright: () => move(1),
    arrowleft: () => move(-1),
    arrowdown: () => focus(parts[parts.indexOf(activePart()) + 1]?.tiles[0]),
    arrowup: () => focus(parts[parts.indexOf(activePart()) - 1]?.tiles[0]),
  });
}
