// This tab's actions, each of which says what it did and can be taken back. So can an undo.
//
// An action is plain data, so that it outlives a reload: `words`, and either `batches` of decisions or the requests
// `undo` and `redo`. A request is `{path, content}`, with `isLong` if it starts a job.
import { announce, follow, start } from "./following.js";
import { clearProblem, count, get, post } from "./parts.js";

const MOST_KEPT = { done: 500, undone: 50, batches: 10000 };
const kept = { done: [], undone: [], batches: [], said: "", ...JSON.parse(sessionStorage.getItem("actions")) };

export const lastDone = () => kept.done.at(-1);
export const lastUndone = () => kept.undone.at(-1);
export const lastSaid = () => kept.said;
export const isOwn = (time) => kept.batches.includes(String(time));

function say(words) {
  kept.said = words;
  for (const [name, most] of Object.entries(MOST_KEPT)) kept[name] = kept[name].slice(-most);
  sessionStorage.setItem("actions", JSON.stringify(kept));
  announce("state");
}

/** Note an action that the server has accepted. A redo leaves the other undone actions in place. */
export function record(action, { isRedo = false } = {}) {
  kept.done.push(action);
  kept.batches.push(...(action.batches ?? []));
  if (!isRedo) kept.undone = [];
  clearProblem();
  say(action.words);
  follow();
}

/** Resolves to the job's result, if the request starts one. */
export async function send({ path, content, isLong }) {
  if (!isLong) return post(path, content);
  const job = await (await start(path, content)).finished;
  if (!job) throw new Error("zsl was restarted before that had finished. Look whether it was done.");
  if (job.problem) throw new Error(job.problem);
  return job.result;
}

/** Take back the decisions of some batches, or with `key` only the one on that subject, so that Redo brings them back. */
export async function takeBack({ words, batches, key }) {
  const replies = [];
  for (const batch of [...batches].reverse()) replies.push(await post("/review/take-back", { batch, key }));
  const decisions = replies.flatMap((each) => each.redo), nNewer = replies.reduce((sum, each) => sum + each.n_overruled, 0);
  kept.batches.push(...replies.flatMap((each) => each.batch ?? []));
  if (decisions.length) kept.undone.push({ words, decisions });
  await forgetWhatIsUndone();
  clearProblem();
  if (!decisions.length && !nNewer) say(`Already undone: ${words}`);
  else say(`Undone: ${words}${nNewer ? `. A newer decision stays on ${count(nNewer, "photo")}` : ""}`);
  if (decisions.length) announce("undone", { photos: decisions });
  follow();
}

/** History, or someone else, may have taken back what Undo would. */
export async function forgetWhatIsUndone() {
  for (let last; (last = lastDone())?.batches; ) {
    if ((await get("/review/standing", { batch: last.batches })).length || last !== lastDone()) return;
    kept.done.pop();
    say(kept.said === last.words ? `Undone elsewhere: ${last.words}` : kept.said);
  }
}

/** An undo that fails stays on offer. */
export async function undo() {
  const action = lastDone();
  if (action.batches) return takeBack(action);
  await send(action.undo);
  kept.undone.push(...kept.done.splice(kept.done.indexOf(action), 1));
  say(`Undone: ${action.words}`);
}

/** `decideAgain` saves decisions under the given words, and records them. */
export async function redo(decideAgain) {
  const action = lastUndone();
  if (action.decisions) await decideAgain(action.decisions, action.words);
  else await send(action.redo).then(() => record(action, { isRedo: true }));
  kept.undone = kept.undone.filter((each) => each !== action);
  say(kept.said);
  announce("redone", { photos: action.decisions ?? [] });
}
