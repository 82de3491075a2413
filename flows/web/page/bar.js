// The bar above every screen: what waits, what this tab did last, Undo, Redo and Publish.
import { forgetWhatIsUndone, lastDone, lastSaid, lastUndone, redo, undo } from "./actions.js";
import { ask, openDialog } from "./dialogs.js";
import { changes, isWorking, server, start } from "./following.js";
import { save } from "./labels.js";
import { button, count, fill, h, listed, notify, survey } from "./parts.js";

const heading = h("b"), note = h("p.note", { "aria-live": "polite" }), progress = h("progress");
// What they would do is part of their words, so they are inert for a moment when that changes.
const [undoes, redoes] = [h("span.unseen"), h("span.unseen")];
const undoing = button(["Undo", undoes], undo, { keys: ["U", "Z"] });
const redoing = button(["Redo", redoes], () => redo((decisions, words) => save(decisions, { words, isRedo: true })), { keys: ["Y"] });
const publishing = button("Publish", publish, { kind: ".primary" });

const write = (element, text) => element.textContent === text || (element.textContent = text);

function draw() {
  const { n_pending: n, job, isAway } = server, atWork = isWorking() && !isAway;
  const waits = n ? `${count(n, "decision")} to publish` : "Nothing to publish yet";
  write(heading, isAway ? "zsl does not answer" : atWork ? `${job.title}…` : waits);
  write(note, isAway ? "The page goes on when it is back." : (server.runId && lastSaid()) || (atWork ? job.step : "Decisions are saved as you go."));
  heading.title = atWork ? job.step : "";
  note.title = note.textContent;
  Object.assign(progress, { hidden: !atWork, value: job?.share ?? 0, ariaLabel: heading.title });
  for (const [control, words, action] of [[undoing, undoes, lastDone()], [redoing, redoes, lastUndone()]]) {
    write(words, action ? `: ${action.words}` : "");
    control.title = action?.words ?? "";
    control.disabled = !action;
  }
  publishing.disabled = !n || isWorking();
  document.body.classList.toggle("working", atWork);
}

async function publish() {
  const question = `Publish ${count(server.n_pending, "decision")}?`;
  if (!(await ask(question, "The model learns from them, and answers so for everyone. They can still be undone.", "Publish now"))) return;
  (await start("/review/publish")).finished.then(tellOutcome);
}

/** A dialog would get in the way of someone who has gone on working, so they are offered it. */
function tellOutcome(job) {
  if (!job) return notify("zsl was restarted while it published. The bar counts the decisions that still wait.", "bad");
  if (job.problem) return notify(`Nothing was published, and the decisions still wait. ${job.problem}`, "bad");
  if (job.isAwaited) return showOutcome(job.result);
  notify(`Published ${count(job.result.n_published, "decision")}.`, "good", h("button.more", { onclick: () => showOutcome(job.result) }, "What changed"));
}

function showOutcome({ n_published: n, n_dropped: dropped, gained, lost, new_classes: added, estimate_before: before, estimate }) {
  const share = (each) => (each == null ? "unmeasured" : `${Math.round(100 * each)}%`);
  const moved = (verb, sign, numbers) => {
    const classes = Object.entries(numbers).sort((one, other) => other[1] - one[1]).map(([name, by]) => `${name} ${sign}${by}`);
    return classes.length > 0 && h("p", `${count(classes.length, "class", "classes")} ${verb} ${survey.isOn ? "examples" : "photos"}: ${listed(classes, 20)}.`);
  };
  const dialog = openDialog(
    "outcome",
    "Published",
    h("h2", `Published ${count(n, "decision")}`),
    dropped > 0 && h("p", `${count(dropped, "photo")} had been given a newer label, which stays.`),
    added.length > 0 && h("p", `${count(added.length, "new class", "new classes")}: ${listed(added, 20)}.`),
    moved("gained", "+", gained) || h("p", "No class gained photos."),
    moved("lost", "−", lost),
    h("p", `The accuracy to expect on new photos was ${share(before)}, and is now ${share(estimate)}.`),
    button("Close", () => dialog.answer(), { kind: ".primary", keys: ["Enter"] }),
  );
}

fill(document.querySelector(".pending"), h("", heading, note), h("a.more", { href: "#history" }, "History"), undoing, redoing, publishing, progress);
changes.addEventListener("state", draw);
changes.addEventListener("labels", forgetWhatIsUndone);
changes.addEventListener("published", ({ detail }) => detail.isFirst && server.runId && forgetWhatIsUndone());
draw();
