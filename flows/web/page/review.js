// The review queue: one photo at a time, answered by keys or taps.
import { standing } from "./audit.js";
import { changes, decide, rejection } from "./labels.js";
import {
  address, count, empty, examples, fill, frame, get, h, inTurns, keyButton as button, number, onKeys, percent, photoAddress, photoCount,
} from "./parts.js";
import { pickClass } from "./picker.js";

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

/** A frame of a question, with only the boxes that are asked about. */
const asked = ({ subjects }, id, size) => photoAddress(id, size, subjects.flatMap((each) => (each.id === id && each.box !== null ? each.box : [])));

export async function review(view, { signal }) {
  const inTurn = inTurns(view);
  let queue;

  const load = async (parameters) => {
    queue = await get("/review", { reason: queue?.reason, offset: queue?.offset, wait: false, ...parameters });
    draw();
    if (queue.questions[1]) new Image().src = asked(queue.questions[1], queue.questions[1].id, "large");
  };
  const answer = inTurn(async (choiceOf) => {
    const [question] = queue.questions;
    const choice = question && (await choiceOf(question));
    if (choice?.label) await decide(question.subjects, choice, question.label).finally(load);
  });
  const accept = () => answer((question) => ({ label: question.suggested }));
  const keep = () => answer(({ label }) => ({ label }));
  const reject = () => answer(() => ({ label: rejection() }));
  const choose = (place) => answer((question) => ({ label: question.choices[place]?.class_name }));
  const chooseOther = () => answer(() => pickClass());
  const open = inTurn((reason) => load({ reason, offset: 0 }), { waits: true });
  const move = inTurn((step) => load({ offset: Math.max(0, queue.offset + step) }));

  function draw() {
    const [question] = queue.questions;
    const tabs = Object.entries(TABS).filter(([reason]) => !ONLY_IF_ANY.includes(reason) || reason in queue.counts).map(([reason, title]) =>
      h("button", { "aria-pressed": String(reason === queue.reason), onclick: () => open(reason) },
        title, h("span.count", reason in queue.counts ? number(queue.counts[reason]) : "…")));
    const nothing = () => {
      const next = Object.keys(TABS).find((reason) => reason !== "accepted" && queue.counts[reason]);
      const onward = next && button(".primary", `Go on to ${TABS[next].toLowerCase()}`, "", () => open(next));
      return h(".card", empty("check", NOTHING[queue.reason], onward ?? h("p", "There is nothing else to look at.")));
    };
    fill(view, h(".tabs", tabs), question ? asking(question) : nothing(), standing(queue, () => open("audit")));
  }

  function asking(question) {
    const isCopy = question.reason === "duplicate";
    const photo = (id, caption) => h("figure", frame(asked(question, id, "large"), id), h("figcaption", caption));
    const twin = isCopy && photo(question.duplicate_of, `Stays: ${question.duplicate_of}`);
    const actions = isCopy
      ? [button(".primary", "Reject the copy", "Enter", accept), button("", "Keep both", "K", keep)]
      : [!!question.suggested && button(".primary", "Accept", "Enter", accept), !!question.label && button("", "Keep label", "K", keep)];
    return h(
      `article.card.question${isCopy ? ".copy" : ""}`,
      { "data-id": question.id },
      h(".stage", photo(question.id, isCopy ? `Copy: ${question.id}` : question.id), twin),
      h(
        ".panel",
        h(".line", h("h1", QUESTIONS[question.reason]),
          h("span.note", `${number(queue.offset + 1)} of ${number(queue.counts[queue.reason])}`)),
        h("p.lead", explanation(question)),
        question.others.length > 0 && h(
          ".event",
          h("p.note", `Your answer also holds for ${count(question.others.length, "other frame")} of this event.`),
          h("span.examples", question.others.map((id) => frame(asked(question, id)))),
        ),
        !question.label && !ONLY_IF_ANY.includes(question.reason) && h("a.more", { href: address("#grid", question.alike ? { alike: question.alike } : { class: question.suggested }) },
          question.alike ? "Name the whole group at once" : "See all such photos in the grid"),
        !isCopy && h(".choices", question.choices.map((choice, place) => choiceButton(question, choice, place))),
        h(
          ".actions",
          actions,
          button("", "Other class", "C", chooseOther),
          !isCopy && button(".danger", "Reject", "R", reject),
          button("", "Skip", "→", () => move(1)),
        ),
      ),
    );
  }

  function choiceButton(question, { class_name: name, ...about }, place) {
    const isSuggested = name === question.suggested;
    const notes = [
      isSuggested && h("span.tag", "Suggested"),
      name === question.label && h("span.tag.plain", "Current label"),
      about.probability != null && h("span.note", percent(about.probability)),
      !about.n_photos && photoCount(0),
    ];
    return h(
      `button.choice${isSuggested ? ".suggested" : ""}`,
      { onclick: () => choose(place) },
      h("kbd", String(place + 1)),
      h("span.about", h("b.name", name), h("span.notes", notes)),
      examples(about.examples.filter((id) => id !== question.id), 3),
    );
  }

  await load();
  changes.addEventListener("undone", ({ detail }) => load({ at: detail }), { signal });
  onKeys(signal, {
    enter: accept, a: accept, k: keep, c: chooseOther, r: reject,
    s: () => move(1), arrowright: () => move(1), arrowleft: () => move(-1),
    1: () => choose(0), 2: () => choose(1), 3: () => choose(2), 4: () => choose(3),
  });
  // Among many photos, the labels take longer to go through than the inbox.
  if (!("label" in queue.counts)) get("/review", { limit: 0 }).then(({ counts }) => signal.aborted || draw((queue.counts = counts)));
}

function explanation({ reason, label, suggested, duplicate_of: twin, alike }) {
  if (reason === "unknown") {
    return `It fits none of the classes. Such photos come in groups that look alike, and this is group ${alike}. A large one may be a class that the sheet lacks.`;
  }
  if (reason === "uncertain") return "It is from the inbox. Those that would teach the model most come first.";
  if (reason === "audit") return "It was drawn at random. Look closely, and skip none: your answers measure the model.";
  if (reason === "accepted") return "The model vouches for such answers, so it needs no person.";
  if (reason === "empty") return "The detector found nothing in it. Accept that, or name what it missed.";
  if (reason === "duplicate") return "These two are nearly the same, so one is enough.";
  const repeats = twin ? ` It nearly repeats ${twin}.` : "";
  return ["It is filed under ", h("b", label), ", but looks more like ", h("b", suggested), `.${repeats}`];
}
