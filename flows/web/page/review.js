// The review queue: one photo at a time, answered by keys or taps.
import {
  count, empty, examples, fill, frame, get, h, icon, notify, number, openDialog, percent, photoAddress, photoCount, post,
} from "./parts.js";

const TABS = { unknown: "Unknown", label: "Doubtful labels", uncertain: "New photos", duplicate: "Duplicates" };
const QUESTIONS = {
  unknown: "Is this one of the classes?",
  label: "Where does this belong?",
  uncertain: "What is this?",
  duplicate: "Is this a copy?",
};
const NOTHING = {
  unknown: "Every new photo fits a class",
  label: "No label looks wrong",
  uncertain: "No new photos are waiting",
  duplicate: "There are no duplicates",
};

export async function review(view, { signal, showOverview }) {
  let queue, isPublishing = false, turn = Promise.resolve();

  // Actions take turns, so that a quick second key is meant for the next photo.
  const inTurn = (action) => (...given) => {
    if (!isPublishing) turn = turn.then(() => action(...given)).catch((error) => notify(error.message, "bad"));
  };
  const load = async (parameters) => {
    queue = await get("/review", { reason: queue?.reason, offset: queue?.offset, ...parameters });
    draw();
    if (queue.questions[1]) new Image().src = photoAddress(queue.questions[1].id, "large");
  };
  const decide = inTurn(async (labelOf) => {
    const [question] = queue.questions;
    const label = question && (await labelOf(question));
    if (!label) return;
    await post("/review/decide", { id: question.id, key: question.key, others: question.others, label });
    await load();
  });
  const accept = () => decide((question) => question.suggested);
  const keep = () => decide((question) => question.label);
  const reject = () => decide(() => queue.rejection);
  const choose = (place) => decide((question) => question.reason !== "duplicate" && question.choices[place]?.class_name);
  const chooseOther = () => decide(pickClass);
  const open = inTurn((reason) => load({ reason, offset: 0 }));
  const move = inTurn((step) => load({ offset: Math.max(0, queue.offset + step) }));
  const undo = inTurn(async () => queue.last && load({ at: (await post("/review/undo")).id }));
  const publish = inTurn(async () => {
    isPublishing = true;
    draw();
    try {
      const done = await post("/review/publish");
      await Promise.all([load({ offset: 0 }), showOverview()]);
      const dropped = done.n_dropped ? ` ${count(done.n_dropped, "photo")} had been given a newer label.` : "";
      notify(`Published. The model now uses your ${count(done.n_published, "decision")}.${dropped}`);
    } finally {
      isPublishing = false;
      draw();
    }
  });

  const keys = {
    enter: accept, a: accept, k: keep, c: chooseOther, r: reject, u: undo, z: undo,
    s: () => move(1), arrowright: () => move(1), arrowleft: () => move(-1),
    1: () => choose(0), 2: () => choose(1), 3: () => choose(2), 4: () => choose(3),
  };
  function onKey(event) {
    const key = event.key.toLowerCase();
    const isShortcut = event.altKey || ((event.ctrlKey || event.metaKey) && key !== "z");
    const isForControl = event.target.closest("dialog") || (key === "enter" && event.target.matches("button, a:not([aria-current])"));
    if (!Object.hasOwn(keys, key) || event.repeat || isShortcut || isForControl) return;
    event.preventDefault();
    keys[key]();
  }

  const button = (kind, text, key, onclick, disabled) =>
    h(`button.button${kind}`, { onclick: () => onclick(), disabled }, text, !!key && h("kbd", key));

  function draw() {
    const [question] = queue.questions;
    const tabs = Object.entries(TABS).map(([reason, title]) =>
      h("button", { "aria-pressed": String(reason === queue.reason), onclick: () => open(reason) },
        title, h("span.count", number(queue.counts[reason]))));
    const nothing = () => {
      const next = Object.keys(TABS).find((reason) => queue.counts[reason]);
      const onward = next && button(".primary", `Go on to ${TABS[next].toLowerCase()}`, "", () => open(next));
      return h(".card", empty("check", NOTHING[queue.reason], onward ?? h("p", "There is nothing else to look at.")));
    };
    fill(view, h(".tabs", tabs), question ? asking(question) : nothing(), pendingBar());
  }

  function asking(question) {
    const isCopy = question.reason === "duplicate";
    const photo = (id, caption) => h("figure", frame(photoAddress(id, "large"), id), h("figcaption", caption));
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
          examples(question.others, Infinity),
        ),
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

  function pendingBar() {
    const { last, n_pending: n } = queue;
    const latest = last && (last.label === queue.rejection ? `Rejected ${last.id}` : `${last.label} for ${last.id}`);
    return h(
      ".card.pending",
      h("", h("b", n ? `${count(n, "decision")} to publish` : "Nothing to publish yet"),
        h("p.note", latest ?? "Decisions are saved as you go.")),
      button("", "Undo", "U", undo, !n || isPublishing),
      button(".primary", isPublishing ? "Publishing…" : "Publish", "", publish, !n || isPublishing),
    );
  }

  await load();
  addEventListener("keydown", onKey, { signal });
}

function explanation({ reason, label, suggested, duplicate_of: twin, alike }) {
  if (reason === "unknown") {
    return `It fits none of the classes. Such photos come in groups that look alike, and this is group ${alike}. A large one may be a class that the sheet lacks.`;
  }
  if (reason === "uncertain") return "It is from the inbox. Those that would teach the model most come first.";
  if (reason === "duplicate") return "These two are nearly the same, so one is enough.";
  const repeats = twin ? ` It nearly repeats ${twin}.` : "";
  return ["It is filed under ", h("b", label), ", but looks more like ", h("b", suggested), `.${repeats}`];
}

/** Resolves to the name of the class that is picked, or to "". */
function pickClass() {
  let names = [], place = 0, search;
  const list = h(".options", { role: "listbox", id: "options" });
  const mark = (next) => {
    place = Math.max(0, Math.min(next, names.length - 1));
    [...list.children].forEach((option, each) => (option.ariaSelected = String(each === place)));
    list.children[place]?.scrollIntoView({ block: "nearest" });
  };
  const option = (each) =>
    h(".choice", { role: "option", onclick: () => dialog.close(each.class_name) },
      h("span.about", h("b.name", each.class_name), photoCount(each.n_photos)), examples(each.examples, 3));
  const oninput = () => {
    const mine = (search = get("/classes", { text: input.value, limit: 30 }).then(({ classes }) => {
      if (mine !== search) return;
      names = classes.map((each) => each.class_name);
      fill(list, classes.length ? classes.map(option) : h("p.note", "No class has such a name."));
      mark(0);
    }));
  };
  const onkeydown = async (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1, Enter: 0 }[event.key];
    if (step === undefined) return;
    event.preventDefault();
    await search;
    if (step) mark(place + step);
    else if (names.length) dialog.close(names[place]);
  };
  const input = h("input", { placeholder: "Type a class's name", "aria-label": "Class", "aria-controls": "options", oninput, onkeydown });
  const cancel = h("button.button", { onclick: () => dialog.close() }, "Cancel");
  const dialog = openDialog("picker", "Choose a class", h(".line", h("label.search", icon("search"), input), cancel), list);
  oninput();
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(dialog.returnValue)));
}
