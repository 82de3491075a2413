// Following the server: its run, its long work and its waiting decisions. News changes words on the page, never a screen.
import { inputsSoFar } from "./controls.js";
import { address, post, request } from "./parts.js";

/**
 * Fires "state" after each look at the server, "labels" when a label has changed, "undone" with the `photos` of this
 * tab's undo, and "published" when another run answers. `isAwaited` says that the user asked for it and has only waited.
 */
export const changes = new EventTarget();
export const announce = (name, detail = {}) => changes.dispatchEvent(new CustomEvent(name, { detail }));

/** What the server last said. `runId` is undefined until it has answered. */
export const server = { runId: undefined, job: null, isAway: false, n_pending: 0, rejection: "reject" };
export const isWorking = () => Boolean(server.job && !server.job.is_done);

/** The name under which this page's photos are kept from other reviewers. */
export const reviewer = Math.random().toString(36).slice(2);

const PAUSE = 1500, PAUSE_AT_WORK = 300;
let held = [], awaited = null, timer, looking = Promise.resolve();

/** Say which subjects this page asks about. Without any, other reviewers get the earlier ones back. */
export async function hold(keys) {
  const isRelease = held.length > 0 && !keys.length;
  held = keys;
  if (isRelease) await post("/review/hold", { reviewer, keys }).catch(() => {});
}

/** Begin long work. Resolves to the finished job, with `isAwaited`, or to null if the server has forgotten it. */
export async function start(path, content) {
  const { job } = await post(`${path}?wait=false`, content);
  const finished = new Promise((resolve) => (awaited = { id: job.id, nInputs: inputsSoFar(), resolve }));
  await follow();
  return { finished };
}

async function lookAtServer() {
  const mine = awaited, before = { ...server };
  const { run_id: runId, job } = await request(address("/state", { job: mine?.id }));
  Object.assign(server, { job, isAway: false });
  // A first training publishes before it has looked at the inbox.
  if (!(isWorking() && before.runId !== undefined)) server.runId = runId;
  const isOver = mine && !(job?.id === mine.id && isWorking()), isAwaited = isOver && mine.nInputs === inputsSoFar();
  if (server.runId !== before.runId) announce("published", { isFirst: !before.runId, isOwn: Boolean(mine), isAwaited });
  if (isOver) {
    awaited = null;
    mine.resolve(job?.id === mine.id ? { ...job, isAwaited } : null);
  }
  if (!server.runId) return;
  const { n_pending, rejection, version } = await request("/review/pending");
  Object.assign(server, { n_pending, rejection, version });
  if (before.version && version !== before.version) announce("labels");
  if (held.length && !document.hidden) await post("/review/hold", { reviewer, keys: held });
}

/** Look at the server now, and again after a pause. Looks take turns, so that an old reply never follows a newer one. */
export function follow() {
  return (looking = looking.then(async () => {
    try {
      await lookAtServer();
      server.problem = null;
    } catch (error) {
      Object.assign(server, { isAway: !error.status, problem: error.message });
    }
    announce("state");
    clearTimeout(timer);
    timer = setTimeout(follow, isWorking() ? PAUSE_AT_WORK : PAUSE);
  }));
}

addEventListener("pagehide", () => {
  if (held.length) navigator.sendBeacon("/review/hold", new Blob([JSON.stringify({ reviewer, keys: [] })], { type: "application/json" }));
});
