// Every decision, the newest first, each with its time and its undo.
import { isOwn, takeBack } from "./actions.js";
import { ask } from "./dialogs.js";
import { changes } from "./following.js";
import { decide, labelButton, labelInWords } from "./labels.js";
import { address, button, count, empty, fill, get, h, icon, listed, picture } from "./parts.js";

const STEP = 50;
const TIME = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });

/** An action on one event is one row, however many boxes it was on. */
function byEvent(decisions) {
  const actions = [...Map.groupBy(decisions, (each) => each.time).values()];
  return actions.flatMap((own) => (own.every(({ event }) => event && event === own[0].event) ? [own] : own.map((each) => [each])));
}

export async function history(view, { signal }) {
  const list = h(".pasts"), total = h("span.note"), frames = new Map();
  const input = h("input", { type: "search", placeholder: "A class or a file's name", "aria-label": "Search", oninput: () => load((nShown = STEP)) });
  const newer = button("Show newer", () => load(), { hidden: true });
  let nShown = STEP, nLoads = 0, shown;

  async function fetched() {
    const offsets = Array.from({ length: nShown / STEP }, (_, page) => page * STEP), text = input.value.trim();
    const pages = await Promise.all(offsets.map((offset) => get("/review/history", { offset, limit: STEP, text })));
    return { total: pages[0].total, decisions: pages.flatMap((page) => page.decisions) };
  }

  async function load() {
    const mine = ++nLoads, found = await fetched();
    if (mine !== nLoads) return;
    const { decisions } = (shown = found), nothing = input.value.trim() ? "No decision has these words" : "There are no decisions yet";
    newer.hidden = true;
    fill(total, count(found.total, "decision"));
    fill(
      list,
      decisions.length ? byEvent(decisions).map(row) : h(".card", empty("check", nothing)),
      decisions.length < found.total && button("Show more", () => load((nShown += STEP))),
    );
  }

  function row([past, ...others]) {
    const { key, time, label, before, batch, event } = past, every = [past, ...others];
    const nFrames = new Set(every.map((each) => each.name)).size, number = every.find((each) => each.count)?.count;
    const name = others.length || number ? `event ${event ?? past.name}${number ? "" : `, ${count(nFrames, "frame")}`}` : past.name;
    const labels = listed([...new Set(every.map((each) => labelInWords(each.label)))], 3);
    const when = new Date(time / 1000), own = `${time} ${key}`;
    if (!frames.has(own)) frames.set(own, picture(past));
    const photo = frames.get(own), words = `${label ? labelInWords(label) : "No label"} for ${name}`;
    photo.classList.add("optional"); // A decision can be undone when its photo is gone.
    const give = (choice) => decide([{ ...past, ...choice, was: label }]).then(load);
    async function undo() {
      if (!isOwn(time)) {
        const larger = picture(past, { size: "large" });
        larger.classList.add("optional");
        if (!(await ask("Undo a decision that was made elsewhere?", `${words} was not decided in this tab.`, "Undo it", { photo: larger }))) return;
      }
      await takeBack({ words, batches: [String(time)], key: others.length ? undefined : key });
      await load();
    }
    const change = others.length || number ? !!event && h("a.button", { href: address("#sightings", { event }) }, "Open event") : labelButton(photo, label, give);
    return h(
      "article.card.past",
      { "data-id": name },
      photo,
      h(
        ".about",
        h("b.name", number ? `${number} × ${labels}` : labels),
        h("span.note", `${name}, before: ${labelInWords(before)}`),
        h("span.notes", h(`span.tag${batch === null ? ".plain" : ""}`, batch === null ? "Published" : "Waiting"), h("time.note", { datetime: when.toISOString() }, TIME.format(when))),
      ),
      every.some((each) => each.stands) ? h(".actions", change, button("Undo", undo, { needs: () => ({ seen: [photo] }) })) : h("span.note", "Changed since"),
    );
  }

  await load();
  fill(view, h(".line.title", h("h1", "History ", total), newer), h("label.search", icon("search"), input), list);
  for (const kind of ["undone", "redone"]) changes.addEventListener(kind, load, { signal });
  changes.addEventListener("published", ({ detail }) => detail.isAwaited && load(), { signal });
  // Rows must not move because of someone else, so their news waits behind a button.
  changes.addEventListener("labels", async () => {
    const found = await fetched();
    newer.hidden = JSON.stringify(found) === JSON.stringify(shown);
  }, { signal });
}
