// One event of a survey: its frames, and all that a person can correct about it.
import { changes } from "./following.js";
import { decide, rejection } from "./labels.js";
import { address, button, count, fill, get, h, percent } from "./parts.js";
import { pickClass } from "./picker.js";
import { eventViewer, timeInWords } from "./viewer.js";

const NOTHING = { empty: "Nothing was found in it.", rejected: "It is rejected.", failed: "A frame has no answer, so it may not be empty." };
const MOST_COUNTED = 100000;

export const checkMark = ({ checked, probability }) => (checked ? h("span.tag", "Checked") : probability != null && h("span.note", percent(probability)));

export async function showEvent(view, { event: name, ...filter }, signal) {
  const read = () => get("/sightings/event", { name, ...filter });
  const [list, ofBox, actions] = [h(".own-sightings"), h(".own-box"), h(".actions")];
  let event = await read(), viewer;
  viewer = eventViewer(event.stills, { signal, onChoose: () => viewer && drawBox() });

  const open = (other) => (location.hash = address("#sightings", { ...filter, event: other }));
  const labelled = (subjects, choice) => subjects.filter(viewer.isReadable).map((each) => ({ ...each, ...choice }));
  // The detector's own words, such as "person", need not be classes.
  const named = (label) => ({ label, is_new: label !== rejection() });
  const isSighting = (each) => !Object.hasOwn(NOTHING, each.finding);

  async function refresh() {
    event = await read();
    if (signal.aborted) return;
    viewer.update(event.stills);
    draw();
  }
  async function save(decisions, words) {
    if (!decisions.length) throw new Error("None of these frames can be shown, so nothing was saved.");
    const kept = await decide(decisions, words);
    await refresh();
    return kept.length === decisions.length;
  }
  const saving = (text, subjects, action, more = {}) => button(text, action, { needs: () => viewer.needs(subjects), ...more });
  const picking = (text, subjects, use, more) => saving(text, subjects, async () => {
    const choice = await pickClass({ photo: viewer.photo() });
    if (choice) await use(choice);
  }, more);

  /** A count confirms its class, so that the next model cannot take the sighting away from under it. */
  function counted({ subjects, class_name: label }, number) {
    const boxes = subjects.filter((each) => !each.is_tally), tallies = subjects.filter((each) => each.is_tally);
    const own = tallies.length ? tallies : [{ ...boxes.find(viewer.isReadable), box: null, was: null }];
    const decisions = [...labelled(boxes, named(label)), ...labelled(own, { ...named(label), n_animals: number, is_missed: !boxes.length })];
    return save(decisions, `${number} × ${label} for event ${name}`);
  }
  function missed(choice) {
    const known = event.sightings.find((each) => isSighting(each) && each.finding !== "unknown" && each.class_name === choice.label);
    if (known) return counted(known, known.count + 1);
    const { id, key } = viewer.chosen().still;
    return save([{ id, key, ...choice, n_animals: 1, is_missed: true }], `A missed ${choice.label} for event ${name}`);
  }
  async function confirm() {
    const seen = event.sightings.filter(isSighting);
    const decisions = seen.length ? seen.flatMap((each) => labelled(each.subjects, named(each.class_name))) : labelled(event.subjects, named(event.empty));
    if ((await save(decisions, `Confirmed event ${name}`)) && !signal.aborted) open(event.after);
  }

  function cardOf(sighting) {
    const { class_name: label, subjects, finding, count: n } = sighting;
    if (!isSighting(sighting)) return h(".own-sighting", h(".line", h("b.name", NOTHING[finding]), sighting.checked && checkMark(sighting)));
    const input = h("input", { type: "number", min: 1, max: MOST_COUNTED, required: true, value: n, "aria-label": `Count of ${label}` });
    const keeping = saving("Save", subjects, () => input.reportValidity() && counted(sighting, input.valueAsNumber), { disabled: true });
    input.addEventListener("input", () => (keeping.disabled = input.valueAsNumber === n));
    const change = (choice) => save(labelled(subjects, choice), `${choice.label} in place of ${label} for event ${name}`);
    const remove = () => save(labelled(subjects, named(event.empty)), `No ${label} in event ${name}`);
    return h(
      ".own-sighting",
      { "data-class": label },
      h(".line", h("span.about", h("b.name", label), h("span.note", `in ${count(sighting.n_photos, "frame")}`)), checkMark(sighting)),
      h(".actions", finding !== "unknown" && [h("label.counter", "Count", input), keeping], picking("Other class", subjects, change), saving("Remove", subjects, remove)),
    );
  }

  function drawBox() {
    const { still, box } = viewer.chosen(), subjects = box ? [{ id: still.id, box: box.box, key: box.key, was: box.was }] : [];
    const give = (choice) => save(labelled(subjects, choice), `${choice.label} for a box of ${still.name}`);
    fill(ofBox, box && [
      h("p.note", still.boxes.length > 1 ? "Only the box that is shown close up. Tap another, or press B." : "Only the box that is shown close up."),
      h(".actions", picking("Class of this box", subjects, give, { keys: ["C"] }), saving("Nothing in it", subjects, () => give(named(event.empty)))),
    ]);
  }

  function draw() {
    const all = (label, words) => () => save(labelled(event.subjects, named(label)), words), [first] = event.sightings;
    const confirmed = isSighting(first) ? event.sightings.flatMap((each) => each.subjects) : event.subjects;
    const isOpen = event.sightings.some((each) => ["unknown", "rejected"].includes(each.finding));
    fill(list, event.sightings.map(cardOf));
    drawBox();
    fill(
      actions,
      saving(isSighting(first) ? "Confirm" : "It is empty", confirmed, confirm, { kind: ".primary", keys: ["Enter"], disabled: isOpen }),
      picking("Missed animal", [], missed, { keys: ["M"], needs: () => viewer.needs([viewer.chosen().still]) }),
      (isSighting(first) || isOpen) && saving("Empty", event.subjects, all(event.empty, `Event ${name} is empty`), { keys: ["E"] }),
      saving("Reject", event.subjects, all(rejection(), `Rejected event ${name}`), { kind: ".danger", keys: ["R"] }),
    );
  }

  const going = (text, side, key) => button(text, () => open(event[side]), { keys: [key], disabled: !event[side] });
  const about = [event.site, timeInWords(event.start), count(event.n_frames, "frame")].filter(Boolean).join(" · ");
  draw();
  fill(view, h(
    "article.card.one-event",
    { "data-event": name },
    viewer.element,
    h(
      ".panel",
      h(".line", h("a.more.back", { href: address("#sightings", filter) }, "Sightings"), h(".actions", going("Previous", "before", "ArrowLeft"), going("Next", "after", "ArrowRight"))),
      h("", h("h2", name), h("p.note", about)),
      list,
      ofBox,
      actions,
    ),
  ));
  for (const kind of ["undone", "redone"]) changes.addEventListener(kind, refresh, { signal });
}
