// A survey's table of sightings: starting one, filtering it, opening its events and downloading it.
import { send } from "./actions.js";
import { checkMark, showEvent } from "./event.js";
import { changes } from "./following.js";
import { address, button, count, empty, fill, frame, get, h, listed, number, photoAddress, waiting } from "./parts.js";
import { timeInWords } from "./viewer.js";

const FINDINGS = { empty: "Empty events", rejected: "Rejected events", failed: "Events without an answer" };
const USUAL = { finding: "sighting" };

export async function sightings(view, { parameters: { start, ...parameters }, signal }) {
  const setup = await get("/sightings/setup");
  if (start || !setup.is_ready) return fill(view, startForm(setup, signal));
  const filter = Object.keys(parameters).some((name) => name !== "event") ? parameters : { ...USUAL, ...parameters };
  return filter.event ? showEvent(view, filter, signal) : showTable(view, filter, signal);
}

async function showTable(view, filter, signal) {
  const [rows, foot] = [h(".grid.rows"), h(".foot")];
  const go = (change) => (location.hash = address("#sightings", { ...filter, ...change }));
  function append(page) {
    rows.append(...page.rows.map((row) => tile(row, filter, page.sites.length > 1)));
    const more = async () => append(await get("/sightings", { ...filter, offset: rows.children.length }));
    fill(foot, !page.total && empty("search", "No row passes these filters"), rows.children.length < page.total && button("Show more", more));
  }

  function choice(label, options) {
    const isSet = (change) => Object.entries(change).every(([name, value]) => (filter[name] ?? "") === value);
    const onchange = ({ target }) => go(options[target.selectedIndex][1]);
    return h("select", { "aria-label": label, onchange }, options.map(([words, change]) => h("option", { selected: isSet(change) }, words)));
  }
  const day = (name, label) => h("label.day", label, h("input", { type: "date", value: filter[name], onchange: ({ target }) => target.value.startsWith("0") || go({ [name]: target.value }) }));
  const warning = (ids, words) => ids.length > 0 && h("p.problem", `${words}: ${listed(ids, 3)}.`);

  async function load() {
    const page = await get("/sightings", filter), { classes, findings, sites } = page;
    const summary = `${count(page.n_sightings, "sighting")} in ${count(page.n_events, "event")} of ${count(page.n_frames, "frame")}. ${number(page.n_checked)} checked.`;
    fill(
      view,
      h(".line.wrapping", h("", h("h1", "Sightings"), h("p.note", summary)), h(
        ".actions",
        h("a.button", { href: "#sightings?start=1" }, "New survey"),
        h("a.button", { href: address("/sightings/table", filter), download: "" }, `Download ${page.total === 1 ? "this row" : `these ${number(page.total)} rows`}`),
        h("a.button.primary", { href: "/sightings/table", download: "" }, "Download the table"),
      )),
      warning(page.set_back, "A camera's clock runs backwards at"),
      warning(page.failed, `No full answer for ${count(page.failed.length, "frame")}`),
      h(
        ".filters",
        choice("Class", [
          [`All sightings (${number(page.n_sightings)})`, { ...USUAL, class: "" }],
          ...Object.entries(classes).map(([name, n]) => [`${name} (${number(n)})`, { ...USUAL, class: name }]),
          ...Object.keys(FINDINGS).filter((each) => findings[each] || each === filter.finding).map((each) => [`${FINDINGS[each]} (${number(findings[each] ?? 0)})`, { finding: each, class: "" }]),
        ]),
        sites.length > 1 && choice("Site", [["All sites", { site: "" }], ...sites.map((site) => [site, { site }])]),
        choice("Checked", [["Checked or not", { checked: "" }], ["Not checked", { checked: "false" }], ["Checked", { checked: "true" }]]),
        page.has_times && [day("first_day", "From"), day("last_day", "to")],
      ),
      fill(rows),
      foot,
    );
    append(page);
  }

  await load();
  for (const kind of ["undone", "redone"]) changes.addEventListener(kind, load, { signal });
  changes.addEventListener("published", ({ detail }) => detail.isAwaited && load(), { signal });
}

function tile(row, filter, hasSites) {
  const { event, class_name: name, count: n, picture: { id, box, key } } = row;
  return h(
    "a.card.tile",
    { href: address("#sightings", { ...filter, event }), title: event, "data-event": event, "data-class": name },
    frame(photoAddress(id, "small", box, key)),
    h(
      "span.about",
      h("span.line", h("b.name", n > 1 ? `${n} × ${name}` : name), checkMark(row)),
      h("span.note", hasSites && `${row.site} · `, count(row.n_photos, "frame")),
      h("span.note", timeInWords(row.start) || event),
    ),
  );
}

function startForm({ may_start: mayStart, is_ready: isReady, last }, signal) {
  if (!mayStart) return h(".card", empty("camera", "A survey is started on the server", h("p", "Run zsl inbox FOLDER --boxes FILE --event 60 there.")));
  const input = (label, value, more) => h("input", { type: "text", "aria-label": label, value, spellcheck: "false", ...more });
  const [folder, boxes] = [input("Folder", last?.folder, { required: true }), input("Boxes", last?.boxes)];
  const event = input("Events", last?.event ?? "60", { required: true }), outcome = h("");
  async function begin() {
    if (![folder, event].every((each) => each.reportValidity())) return;
    fill(outcome, waiting("Looking at the frames. The bar above says how far that is."));
    try {
      await send({ path: "/sightings/start", content: { folder: folder.value, boxes: boxes.value, event: event.value }, isLong: true });
    } catch (error) {
      return fill(outcome, h("p.problem", error.message));
    }
    if (signal.aborted) return;
    if (location.hash === "#sightings") dispatchEvent(new Event("hashchange"));
    location.hash = "#sightings";
  }
  const field = (title, words, control) => h("label.field", h("b", title), h("span.note", words), control);
  return h(
    ".card.steps.new-survey",
    h("h1", "Start a survey"),
    field("The folder of photos and videos", "Its path on the machine that runs zsl. Each camera needs a folder of its own below it.", folder),
    field("The detector's boxes", "The path of MegaDetector's, AddaxAI's or SpeciesNet's results. Without them, whole frames are judged.", boxes),
    field("What is one event", "A gap in seconds, the word folder, or the title of a column in the folder's table.", event),
    !!last && h("p.note", `It takes the place of the ${isReady ? "present survey" : "inbox"}. Your decisions are kept.`),
    button("Start", begin, { kind: ".primary" }),
    outcome,
  );
}
