// The review queue: one photo at a time, answered by keys or taps.
import { standing } from "./audit.js";
import { control, onKeys, scrollPage } from "./controls.js";
import { changes, hold, reviewer } from "./following.js";
import { decide, rejection } from "./labels.js";
import { address, button, count, empty, examples, fill, get, h, number, percent, photoAddress, photoCount, picture, survey } from "./parts.js";
import { pickClass } from "./picker.js";
import { eventViewer } from "./viewer.js";

const TABS = {
  unknown: "Unknown", label: "Doubtful labels", uncertain: "New photos", duplicate: "Duplicates", empty: "No box", audit: "Sample", accepted: "Accepted",
};
const ONLY_IF_ANY = ["empty", "audit", "accepted"];
const QUESTIONS = {
  unknown: "Is this one of the classes?",
  label: "Where does this belong?",
  uncertain: "What is this?",
  duplicate: "Is this a copy?",
  empty: "Is this event empty?",
  audit: "What is this?",
  accepted: "What is this?",
};
const NOTHING = {
  unknown: "Every new photo fits a class",
  label: "No label looks wrong",
  uncertain: "No new photos are waiting",
  duplicate: "There are no duplicates",
  empty: "Every event without a box has been looked at",
  audit: "The sample is answered. Publish to see what it shows",
  accepted: "No answer is accepted",
};

const inWords = (text) => text.replaceAll("photo", survey.question());

/** A frame of a question, with only the boxes that are asked about. */
function asked({ subjects }, id) {
  const own = subjects.filter((each) => each.id === id);
  return { id, key: own[0]?.key, box: own.flatMap((each) => each.box ?? []) };
}

/** A question's pictures: their `element`, the leading `photo`, words on the `others` of its event, and an answer's `needs` and `subjects`. */
function stage(question, signal) {
  if (question.stills.length) return eventStage(question, signal);
  const isCopy = question.reason === "duplicate";
  const [photo, twin] = [question.id, isCopy && question.duplicate_of].map((id) => id && picture(asked(question, id), { size: "large" }));
  const figure = (frame, caption) => frame && h("figure", frame, h("figcaption", caption));
  return {
    element: h(".stage", figure(photo, isCopy ? `Copy: ${question.id}` : question.id), figure(twin, `Stays: ${question.duplicate_of}`)),
    photo: () => photo,
    needs: () => ({ inView: [photo], seen: twin ? [twin] : [] }),
    subjects: () => question.subjects,
  };
}

function eventStage({ stills, subjects, others, event }, signal) {
  const viewer = eventViewer(stills, { asked: subjects, signal }), boxes = subjects.filter((each) => each.box !== null);
  const what = [boxes.length > 0 && count(boxes.length, "box", "boxes"), count(others.length + 1, "frame")].filter(Boolean).join(" in ");
  const link = event && h("a", { href: address("#sightings", { event }) }, "Correct one box, the count or a missed animal");
  return {
    ...viewer,
    others: h("p.note.event", `Your answer holds for ${what}. `, link),
    needs: () => viewer.needs(subjects),
    subjects: () => subjects.filter(viewer.isReadable),
  };
}

export async function review(view, { signal, overview }) {
  const tabs = h(".tabs"), card = h(""), figures = h("");
  let queue, nLoads = 0, wanted = {}, leaving = new AbortController();

  /** Only the user's own step calls this. Of two loads that overlap, the later is shown. */
  async function load(parameters) {
    const mine = ++nLoads;
    if (signal.aborted) return;
    const found = await get("/review", { ...(wanted = { ...wanted, ...parameters }), wait: false, reviewer });
    if (mine !== nLoads || signal.aborted) return;
    const [question, next] = (queue = found).questions;
    wanted = { reason: queue.reason, offset: queue.offset };
    hold(question?.subjects.map((each) => each.key) ?? []);
    drawCounts();
    leaving.abort();
    leaving = new AbortController();
    fill(card, question ? asking(question) : nothing());
    if (!card.isConnected) fill(view, tabs, card, figures);
    scrollPage(Math.min(scrollY, document.querySelector("header").offsetHeight));
    if (next) {
      const { id, box, key } = asked(next, next.id);
      new Image().src = photoAddress(id, "large", box, key);
    }
    if (!queue.is_whole) countTheRest();
  }
  const open = (reason) => load({ reason, offset: 0 });
  const move = (step) => load({ offset: Math.max(0, queue.offset + step) });

  /** Among many photos, the first question comes before all have been gone through. */
  let counting;
  const countTheRest = () => (counting ??= get("/review", { limit: 0 }).then(({ counts, n_open }) => {
    counting = null;
    Object.assign(queue, { counts, n_open, is_whole: true });
    drawCounts();
    if (queue.questions.length) fill(card.querySelector(".place"), place());
  }));
  const total = (reason) => (reason in queue.counts ? number(queue.counts[reason]) : "…");
  const place = () => `${number(queue.offset + 1)} of ${total(queue.reason)}`;

  function drawCounts() {
    fill(figures, "uncertain" in queue.counts && standing(queue, () => open("audit")));
    fill(tabs, Object.entries(TABS).filter(([reason]) => !ONLY_IF_ANY.includes(reason) || reason in queue.counts).map(([reason, title]) =>
      h("button", { "aria-pressed": String(reason === queue.reason), onclick: () => open(reason) }, inWords(title), h("span.count", total(reason)))));
  }

  function nothing() {
    const next = Object.keys(TABS).find((reason) => ![queue.reason, "accepted"].includes(reason) && queue.counts[reason]);
    const onward = next && button(`Go on to ${inWords(TABS[next]).toLowerCase()}`, () => open(next), { kind: ".primary" });
    const again = button("Look again", () => open(queue.reason));
    if (queue.counts[queue.reason]) return h(".card", empty("check", "Someone else is looking at the rest", onward, again));
    return h(".card", empty("check", inWords(NOTHING[queue.reason]), onward ?? [h("p", "There is nothing else to look at."), again]));
  }

  /** Each control belongs to this question, and leaves the page with it. */
  function asking(question) {
    const { reason, label, suggested } = question, isCopy = reason === "duplicate";
    const { element, photo, others, needs, subjects } = stage(question, AbortSignal.any([signal, leaving.signal]));
    async function answer(choice) {
      if (!choice) return;
      await decide(subjects().map((each) => ({ ...each, ...choice, was: label, undecided: true })));
      await load();
    }
    const answering = (text, given, keys, kind) => button(text, () => answer({ label: given }), { keys, kind, needs });
    const choosing = (choice, at) => control(choiceOf(question, choice, at), () => answer({ label: choice.class_name }), { keys: [at + 1], needs });
    return h(
      `article.card.question${isCopy ? ".copy" : ""}`,
      { "data-id": question.id },
      element,
      h(
        ".panel",
        h(".line", h("h1", QUESTIONS[reason]), h("span.note.place", place())),
        h("p.lead", reason === "unknown" ? inWords(explanation(question)) : explanation(question)),
        others,
        !label && !ONLY_IF_ANY.includes(reason) && h("a.more", { href: address("#grid", question.alike ? { alike: question.alike } : { class: suggested }) },
          question.alike ? "Name the whole group at once" : inWords("See all such photos in the grid")),
        !isCopy && h(".choices", question.choices.map(choosing)),
        h(
          ".actions",
          !!suggested && answering(isCopy ? "Reject the copy" : "Accept", suggested, ["Enter", "A"], ".primary"),
          !!label && answering(isCopy ? "Keep both" : "Keep label", label, ["K"]),
          button("Other class", async () => answer(await pickClass({ photo: photo() })), { keys: ["C"], needs }),
          !isCopy && answering("Reject", rejection(), ["R"], ".danger"),
          button("Skip", () => move(1), { keys: ["ArrowRight", "S"] }),
        ),
      ),
    );
  }

  await overview;
  await load();
  const shows = (photos) => queue.questions[0]?.subjects.some(({ key }) => photos.some((each) => each.key === key));
  changes.addEventListener("undone", ({ detail: { photos } }) => load({ at: photos[0].key }), { signal });
  changes.addEventListener("redone", ({ detail: { photos } }) => shows(photos) && load(), { signal });
  changes.addEventListener("published", ({ detail }) => detail.isAwaited && !queue.questions.length && load(), { signal });
  onKeys(signal, { arrowleft: () => queue.offset > 0 && move(-1) });
}

function choiceOf(question, { class_name: name, ...about }, place) {
  const isSuggested = name === question.suggested;
  const notes = [
    isSuggested && h("span.tag", "Suggested"),
    name === question.label && h("span.tag.plain", "Current label"),
    about.probability != null && h("span.note", percent(about.probability)),
    !about.n_photos && photoCount(0),
  ];
  return h(
    `button.choice${isSuggested ? ".suggested" : ""}`,
    h("kbd", String(place + 1)),
    h("span.about", h("b.name", name), h("span.notes", notes)),
    examples(about.examples.filter((id) => id !== question.id), 3),
  );
}

function explanation({ reason, label, suggested, duplicate_of: twin, alike }) {
  if (reason === "unknown") {
    return `It fits none of the classes. Such photos come in groups that look alike, and this is group ${alike}. A large one may be a class that the sheet lacks.`;
  }
  if (reason === "uncertain") return ["It looks like ", h("b", suggested), inWords(". The most instructive photos come first.")];
  if (reason === "audit") return ["It looks like ", h("b", suggested), ". It was drawn at random. Look closely, and skip none: your answers measure the model."];
  if (reason === "accepted") return ["It looks like ", h("b", suggested), ". The model vouches for such answers, so it needs no person."];
  if (reason === "empty") return "The detector found nothing in it. Accept that, or name what it missed.";
  if (reason === "duplicate") return "These two are nearly the same, so one is enough.";
  const repeats = twin ? ` It nearly repeats ${twin}.` : "";
  return ["It is filed under ", h("b", label), ", but looks more like ", h("b", suggested), `.${repeats}`];
}
