// Every decision, the newest first, each with its undo.
import { changes, decide, labelControl, rejection, takeBack, takeBackPublished } from "./labels.js";
import { empty, fill, frame, get, h, photoAddress } from "./parts.js";

const STEP = 50;

export async function history(view, { signal }) {
  let nShown = STEP;
  const said = (label) => (label === rejection() ? "rejected" : label ?? "no label");

  async function load() {
    const offsets = Array.from({ length: nShown / STEP }, (_, page) => page * STEP);
    const pages = await Promise.all(offsets.map((offset) => get("/review/history", { offset, limit: STEP })));
    const decisions = pages.flatMap((page) => page.decisions), more = () => load((nShown += STEP));
    if (!decisions.length) return fill(view, h(".card", empty("check", "There are no decisions yet")));
    fill(view, h("h1", "History"), decisions.map(row), decisions.length < pages[0].total && h("button.button", { onclick: more }, "Show more"));
  }

  function row(past) {
    const { id, box, key, name, label, before, batch, stands } = past;
    const give = (choice) => decide([past], choice, label).finally(load);
    const onclick = () => (batch === null ? takeBackPublished(past).finally(load) : takeBack({ key, time: past.time }));
    return h(
      "article.card.past",
      { "data-id": name },
      frame(photoAddress(id, "small", box)),
      h(".about", h("b.name", said(label)), h("span.note", `${name}, before: ${said(before)}`), h(`span.tag${batch === null ? ".plain" : ""}`, batch === null ? "Published" : "Waiting")),
      stands ? h(".actions", labelControl(label, give).lastChild, h("button.button", { onclick }, "Undo")) : h("span.note", "Changed since"),
    );
  }

  await load();
  changes.addEventListener("undone", load, { signal });
}
