// Looking through classes and photos, and searching them.
import { decide, keepUpload, labelControl, rejection, start } from "./labels.js";
import {
  address, ask, classAddress, count, empty, fill, frame, get, h, icon, notify, number, openDialog, photoAddress, photoCount, sheetRow, waiting,
} from "./parts.js";
import { pickClass } from "./picker.js";

const ORIGINS = { training: "Training photo", test: "Kept for testing", added: "Added photo", inbox: "From the inbox" };

let lastList = "#browse";

export async function browse(view, { parameters, overview }) {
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
  view.append(h(".tabs", links), (tabs[show] ?? tabs.classes)[2]());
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
    for (const file of target.files) await keepUpload(file, { label: name });
    notify(`${count(target.files.length, "photo")} will be added when you publish.`);
    target.value = "";
  };
  const actions = h(
    ".actions.own",
    h("label.button.file", "Add photos", h("input", { type: "file", accept: "image/*,.heic,.heif", multiple: true, onchange })),
    h("a.button", { href: address("#grid", { class: name }) }, "Open in the grid"),
    h("button.button", { onclick: () => rename(name) }, "Rename or merge"),
  );
  return [
    back(lastList),
    h("article.card.profile", cover, h("", h("h1.name", name), photoCount(about.n_photos), sheetRow(about), actions)),
    photoList("Its photos", { class: name, label: name, limit: 18 }, "It has none yet."),
    photoList("The inbox's likeliest", { class: name, origin: "inbox", limit: 6 }, "The inbox is empty."),
  ];
}

async function rename(old) {
  const choice = await pickClass({ placeholder: "Its new name, or a class to merge it into", newTitle: "New name" });
  if (!choice || choice.label === old) return;
  const [question, yes] = choice.is_new ? [`Rename ${old} to ${choice.label}?`, "Rename"] : [`Merge ${old} into ${choice.label}?`, "Merge"];
  if (!(await ask(question, "This is published at once, for everyone.", yes))) return;
  await start("/class/rename", { old, new: choice.label });
  location.hash = "#browse";
}

/** A grid that fetches one page at a time, so that its cost does not grow with the catalogue. */
function pagedList(title, kind, parameters, tile, whenEmpty) {
  const [head, grid, foot] = [h(".foot"), h(`.grid.${kind}`), h(".foot")];
  async function more() {
    fill(foot, waiting("Searching…"));
    try {
      const page = await get(`/${kind}`, { ...parameters, offset: grid.children.length });
      if (page.fits_badly) fill(head, h("p.problem", "No photo fits these words well. These are only the nearest."));
      grid.append(...page[kind].map(tile));
      const isWhole = grid.children.length >= page.total || !page[kind].length;
      const nothing = title ? h("p.note", whenEmpty) : empty("picture", whenEmpty);
      fill(foot, !page.total && nothing, !isWhole && h("button.button", { onclick: more }, "Show more"));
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

function classTile({ class_name: name, n_photos: n, examples }) {
  const cover = examples.length ? frame(photoAddress(examples[0])) : h(`span.frame${n ? "" : ".described"}`, icon(n ? "picture" : "text"));
  return h("a.card.tile", { href: classAddress(name) }, cover, h("span.about", h("b.name", name), photoCount(n)));
}

function photoTile(photo) {
  const name = h("b.name"), showLabel = () => fill(name, photo.label === rejection() ? "Rejected" : photo.label ?? `${photo.predicted}?`);
  const give = async (choice) => {
    const decided = await decide([photo], choice, photo.label);
    photo.label = decided.label;
    showLabel();
    return decided;
  };
  showLabel();
  return h("button.card.tile", { onclick: () => showPhoto(photo, give), title: photo.id },
    frame(photoAddress(photo.id, "small", photo.box)), h("span.about", name, h("span.note", photo.id.split("/").at(-1))));
}

function showPhoto({ id, box, origin, label, predicted }, give) {
  const fact = (title, name) => h("", h("dt", title), h("dd", h("a", { href: classAddress(name) }, name)));
  const dialog = openDialog(
    "viewer",
    id,
    frame(photoAddress(id, "large", box), id),
    h("dl", h("", h("dt", ORIGINS[origin]), h("dd", id)), origin === "test" && fact("Label", label), fact("The model says", predicted)),
    origin !== "test" && labelControl(label, give),
    h(
      ".actions",
      h("a.button.primary", { href: address("#browse", { like: id }), onclick: () => dialog.close() }, "Find similar photos"),
      h("button.button", { onclick: () => dialog.close() }, "Close"),
    ),
  );
}
