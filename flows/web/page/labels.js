// Giving labels. Every screen does it through `decide` or `keepUploads`.
import { record } from "./actions.js";
import { wasSeen } from "./controls.js";
import { ask } from "./dialogs.js";
import { server } from "./following.js";
import { button, count, fill, formOf, h, listed, notify, picture, post, survey } from "./parts.js";
import { pickClass } from "./picker.js";

export { record } from "./actions.js";
export { changes } from "./following.js";

export const rejection = () => server.rejection;
export const labelInWords = (label) => (label === rejection() ? "rejected" : label ?? "no label");

function inWords(decisions) {
  const ids = [...new Set(decisions.map((each) => each.id))], labels = [...new Set(decisions.map((each) => each.label))];
  const what = ids.length === 1 ? ids[0] : count(ids.length, survey.photo());
  if (labels.length === 1 && labels[0] === rejection()) return `Rejected ${what}`;
  return `${listed(labels.map((label) => (label ? labelInWords(label) : "No label")), 3)} for ${what}`;
}

const isSame = (one, other) => one.id === other.id && (one.key ?? null) === other.key && (one.box ?? null) === other.box;

/** Keep the decisions that conflict with nobody's, and ask about each photo that does. Resolves to those that were kept. */
export async function save(decisions, { words, isRedo } = {}) {
  const { batches, conflicts } = await post("/review/decide-some", decisions);
  const kept = decisions.filter((each) => !conflicts.some((other) => isSame(each, other)));
  if (batches.length) record({ words: (!conflicts.length && words) || inWords(kept), batches }, { isRedo });
  const refused = conflicts.filter((each) => !each.may_overrule);
  if (refused.length) notify(`${count(refused.length, "decision")} could not be kept. ${refused[0].problem}`, "bad");
  for (const conflict of conflicts.filter((each) => each.may_overrule)) {
    const mine = decisions.find((each) => isSame(each, conflict));
    if (!(await overrules(picture(mine, { size: "large" }), conflict.label, mine.label, "Someone else has decided on this photo"))) continue;
    kept.push(...(await save([{ ...mine, was: conflict.label, undecided: false }], { isRedo })));
  }
  return kept;
}

function overrules(photo, present, mine, question) {
  const words = [`${photo.dataset.photo} is now `, h("b", labelInWords(present)), ", and you said ", h("b", labelInWords(mine)), "."];
  return ask(question, words, `Change to ${labelInWords(mine)}`, { no: `Keep ${labelInWords(present)}`, photo });
}

/**
 * One action. Each decision has its subject's `id`, `box` and `key`, a `label`, and as `was` the label that was shown. It
 * may have `is_new`, and `undecided` if the subject was shown as waiting for a decision. `words` say what it does.
 */
export function decide(decisions, words) {
  const seen = new Set([...document.querySelectorAll("[data-photo][data-state=shown]")].filter(wasSeen).map((each) => each.dataset.photo));
  const unseen = decisions.find((each) => !seen.has(each.id));
  if (unseen) throw new Error(`${unseen.id} has not been on the screen, so nothing was saved.`);
  return save(decisions.map(({ id, box, key, label, is_new, was = null, undecided, n_animals, is_missed }) =>
    ({ id, box, key, label, is_new, was, undecided, n_animals, is_missed })), { words });
}

/** The frame of a file that the user has chosen. The server draws the formats that the browser cannot. */
export function pictureOfFile(file) {
  async function otherwise() {
    const reply = await fetch("/preview", { method: "POST", body: formOf({ file }) }).catch(() => null);
    return reply?.ok ? URL.createObjectURL(await reply.blob()) : undefined;
  }
  return picture({ id: file.name }, { src: URL.createObjectURL(file), otherwise });
}

/** Give files one label, as one action. A file that fails does not stop the others. Resolves to the number kept. */
export async function keepUploads(files, { label, is_new = false }, was = null) {
  const kept = [], problems = [];
  for (const file of files) {
    try {
      for (let shown = was; ; ) {
        const { batches: [batch], conflicts: [conflict] } = await post("/review/keep-if", formOf({ file, label, is_new, was: shown }));
        if (batch) kept.push({ id: file.name, label, batch });
        if (conflict && !conflict.may_overrule) problems.push(`${file.name}: ${conflict.problem}`);
        if (!conflict?.may_overrule || !(await overrules(pictureOfFile(file), conflict.label, label, "This photo has another label"))) break;
        shown = conflict.label;
      }
    } catch (error) {
      problems.push(error.message.includes(file.name) ? error.message : `${file.name}: ${error.message}`);
    }
  }
  if (kept.length) record({ words: inWords(kept), batches: kept.map((each) => each.batch) });
  if (problems.length) notify(`${count(problems.length, "file")} of ${files.length} could not be kept. ${problems.slice(0, 3).join(" ")}`, "bad");
  return kept.length;
}

/** A button that asks for a class for the picture in `photo`. `keep` gets the choice, and the label that was shown. */
export function labelButton(photo, label, keep) {
  async function change() {
    const choice = await pickClass({ photo, rejection: label && label !== rejection() && rejection() });
    if (choice) await keep(choice, label);
  }
  return button(label ? "Change label" : "Give a label", change, { needs: () => ({ seen: [photo] }) });
}

/** A photo's label in words, with its `labelButton`. The element's `show` takes the label. */
export function labelControl(photo, keep) {
  const element = h(".line.label");
  let shown;
  element.show = (label = null) => {
    if (label === shown) return element;
    shown = label;
    const words = !label ? "It has no label." : label === rejection() ? "It is rejected." : ["Its label is ", h("b", label), "."];
    return fill(element, h("p", words), labelButton(photo, label, keep));
  };
  return element;
}
