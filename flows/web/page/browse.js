// Looking through classes and photos, and searching them.
import { record, send } from "./actions.js";
import { ask, openDialog } from "./dialogs.js";
import { changes } from "./following.js";
import { decide, keepUploads, labelControl, rejection } from "./labels.js";
import {
  address, button, classAddress, count, empty, fileName, fill, frame, get, h, icon, notify, number, photoAddress, photoCount, picture, post, sheetRow, waiting,
} from "./parts.js";
import { pickClass } from "./picker.js";

const ORIGINS = { training: "Training photo", test: "Kept for testing", added: "Added photo", inbox: "From the inbox" };

let lastList = "#browse";

/** Bring the labels of the photos on the screen up to date, in their places. */
async function showLabels() {
  const tiles = [...document.querySelectorAll(".photos .tile")];
  if (!tiles.length) return;
  const labels = await post("/review/labels", tiles.map((tile) => tile.key));
  for (const tile of tiles) tile.show(labels[tile.key] ?? null);
}
changes.addEventListener("labels", showLabels);

export async function browse(view, { parameters, overview }) {
  view.addEventListener("return", showLabels);
  if (parameters.class) return fill(view, await classPage(parameters.class));
  lastList = location.hash;
  const about = await overview;
  const { text, like, show = "classes" } = parameters;
  fill(view, searchForm(text, about.finds_text));
  if (like) return view.append(back(), photoList("Photos like this one", { like }));
  if (text) {
    const advice = "This model cannot search photos by words. Open a class or a photo to find more like it.";
    const photos = about.finds_text ? photoList("Photos, the best fit first", { text }) : h("p.note", advice);
    return view.append(back(), classList("Classes", { text, limit: 12 }, "No class fits these words."), photos);
  }
  const { inbox = 0, ...labelled } = about.n_photos;
  const tabs = {
    classes: ["Classes", about.n_classes, () => classList("", {})],
    unseen: ["Without photos", about.n_without_photos, () => classList("", { without_photos: true }, "Every class has photos.")],
    labelled: ["Labelled", Object.values(labelled).reduce((sum, n) => sum + n, 0), () => photoList("", { origin: ["training", "added", "test"] })],
    inbox: ["Inbox", inbox, () => photoList("", { origin: "inbox" })],
  };
  const links = Object.entries(tabs).map(([name, [title, n]]) =>
    h("a", { href: address("#browse", { show: name }), "aria-current": name === show && "true" }, title, h("span.count", number(n))));
  view.append(h(".line.wrapping", h(".tabs", links), button("Add a class", addClass)), (tabs[show] ?? tabs.classes)[2]());
}

const back = (href = "#browse") => h("a.more.back", { href }, href === "#browse" ? "All classes" : "Back to the list");

function searchForm(text, findsText) {
  const placeholder = findsText ? "Classes, or what is shown" : "A class or its attributes";
  const input = h("input", { type: "search", value: text, placeholder, "aria-label": "Search" });
  const onsubmit = (event) => {
    event.preventDefault();
    location.hash = address("#browse", { text: input.value.trim() });
  };
  return h("form.line", { role: "search", onsubmit }, h("label.search", icon("search"), input), h("button.button.primary", "Search"));
}

async function classPage(name) {
  const about = await get("/class", { name });
  const cover = about.examples.length > 0 && frame(photoAddress(about.examples[0], "large"));
  const onchange = async ({ target }) => {
    const files = [...target.files];
    target.value = "";
    if ((await keepUploads(files, { label: name })) === files.length) notify(`${count(files.length, "photo")} will be added when you publish.`);
  };
  const actions = h(
    ".actions.own",
    h("label.button.file", "Add photos", h("input", { type: "file", accept: "image/*,.heic,.heif", multiple: true, onchange })),
    h("a.button", { href: address("#grid", { class: name }) }, "Open in the grid"),
    button("Rename or merge", () => rename(name)),
  );
  return [
    back(lastList),
    h("article.card.profile", cover, h("", h("h1.name", name), photoCount(about.n_photos), sheetRow(about), actions)),
    photoList("Its photos", { class: name, label: name, limit: 18 }, "It has none yet."),
    photoList("The inbox's likeliest", { class: name, origin: "inbox", limit: 6 }, "The inbox is empty."),
  ];
}

/** A change of the classes is published at once, while the page stays in use. `undo` is for one that has an opposite. */
function changeClasses(words, request, undo) {
  send({ ...request, isLong: true }).then(({ run_id: addition }) => {
    const [back, again] = [true, false].map((isUndo) => ({ path: "/class/addition", content: { addition, stands: !isUndo } }));
    record({ words, undo: { ...(undo ?? back), isLong: true }, redo: { ...(undo ? request : again), isLong: true } });
    notify(`${words}.`);
  });
}

async function addClass() {
  const choice = await pickClass({ placeholder: "The new class's name" });
  if (!choice) return;
  const { label: name } = choice;
  if (!choice.is_new) return (location.hash = classAddress(name));
  if (!(await ask(`Add the class ${name}?`, "This is published at once, for everyone.", "Add"))) return;
  changeClasses(`Added the class ${name}`, { path: "/class/add", content: { name } });
}

async function rename(old) {
  const choice = await pickClass({ placeholder: "Its new name, or a class to merge it into", newTitle: "New name" });
  if (!choice || choice.label === old) return;
  const { label: name, is_new: isNew } = choice, renaming = (from, to) => ({ path: "/class/rename", content: { old: from, new: to } });
  const [verb, done, what] = isNew ? ["Rename", "Renamed", `${old} to ${name}`] : ["Merge", "Merged", `${old} into ${name}`];
  if (!(await ask(`${verb} ${what}?`, "This is published at once, for everyone.", verb))) return;
  changeClasses(`${done} ${what}`, renaming(old, name), isNew ? renaming(name, old) : undefined);
  location.hash = "#browse";
}

/** A grid that fetches one page at a time, so that its cost does not grow with the catalogue. */
function pagedList(title, kind, parameters, tile, whenEmpty) {
  const [head, grid, foot] = [h(".foot"), h(`.grid.${kind}`), h(".foot")];
  async function more() {
    fill(foot, waiting("Searching…"));
    try {
      const page = await get(`/${kind}`, { ...parameters, offset: grid.children.length });
      if (page.fits_badly) fill(head, h("p.problem", "No photo clearly shows this. These are only the nearest."));
      grid.append(...page[kind].map(tile));
      const isWhole = grid.children.length >= page.total || !page[kind].length;
      const nothing = title ? h("p.note", whenEmpty) : empty("picture", whenEmpty);
      fill(foot, !page.total && nothing, !isWhole && button("Show more", more));
    } catch (error) {
      fill(foot, h("p.problem", error.message));
    }
  }
  more();
  return h(".list", !!title && h("h2", title), head, grid, foot);
}

const classList = (title, parameters, whenEmpty) => pagedList(title, "classes", parameters, classTile, whenEmpty);
const photoList = (title, parameters, whenEmpty = "There are no photos here.") =>
  pagedList(title, "photos", parameters, photoTile, whenEmpty);

function classTile({ class_name: name, n_photos: n, examples, found_in: foundIn }) {
  const cover = examples.length ? frame(photoAddress(examples[0])) : h(`span.frame${n ? "" : ".described"}`, icon(n ? "picture" : "text"));
  return h("a.card.tile", { href: classAddress(name) }, cover, h("span.about", h("b.name", name), !!foundIn && h("span.note", { title: foundIn }, foundIn), photoCount(n)));
}

function photoTile(photo) {
  const name = h("b.name"), guess = photo.is_unknown ? "None of these" : `${photo.predicted}?`;
  const tile = h("button.card.tile", { onclick: () => showPhoto(photo, tile), title: photo.id },
    frame(photoAddress(photo.id, "small", photo.box, photo.key)), h("span.about", name, h("span.note", fileName(photo.id))));
  tile.key = photo.key;
  tile.show = (label) => {
    photo.label = label;
    const words = label === rejection() ? "Rejected" : label ?? guess;
    if (name.textContent !== words) fill(name, words);
    tile.inViewer?.show(label);
  };
  tile.show(photo.label);
  return tile;
}

function showPhoto(photo, tile) {
  const { id, origin, label, predicted } = photo, large = picture(photo, { size: "large" });
  const link = (name) => h("a", { href: classAddress(name) }, name), fact = (title, ...words) => h("", h("dt", title), h("dd", words));
  tile.inViewer = labelControl(large, (choice, was) => decide([{ ...photo, ...choice, was }]).then(showLabels));
  const dialog = openDialog(
    "viewer",
    id,
    large,
    h("dl", fact(ORIGINS[origin], id), origin === "test" && fact("Label", link(label)),
      fact("The model says", photo.is_unknown && "None of these. The nearest is ", link(predicted))),
    origin !== "test" && tile.inViewer.show(label),
    h(
      ".actions",
      h("a.button.primary", { href: address("#browse", { like: id }), onclick: () => dialog.close() }, "Find similar photos"),
      !!photo.event && h("a.button", { href: address("#sightings", { event: photo.event }) }, "Open its event"),
      button("Close", () => dialog.close()),
    ),
  );
}
