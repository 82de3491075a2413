// The first model of an empty workspace.
import { changes, isWorking, start } from "./following.js";
import { button, count, fill, get, h, listed, post, waiting } from "./parts.js";

const PHOTO = /^[^.].*\.(jpe?g|jpe|jfif|png|webp|tiff?|hei[cf]|hif|avif|bmp|gif)$/i;
const SHEET = /^[^.~].*\.(csv|tsv|txt|xls[xmb]?|ods|parquet|jsonl?)$/i;

// What was dropped, as pairs of a file and its path. A photo's folder is its class.
const dropped = { sheet: null, photos: new Map(), unused: [] };
let onDropped;

async function filesBelow(entry, folder = "") {
  if (entry.isFile) return [[await new Promise((...settle) => entry.file(...settle)), folder + entry.name]];
  const reader = entry.createReader(), found = [];
  for (let part; (part = await new Promise((...settle) => reader.readEntries(...settle))).length; ) {
    for (const each of part) if (!each.name.startsWith(".")) found.push(...(await filesBelow(each, `${folder}${entry.name}/`)));
  }
  return found;
}

/** Several folders are a class each. A single one holds the classes' folders, or photos without labels. */
export async function receiveAtStart(transfer) {
  const entries = [...transfer.items].map((item) => item.webkitGetAsEntry()).filter(Boolean), plain = [...transfer.files];
  const found = entries.length ? (await Promise.all(entries.map((each) => filesBelow(each)))).flat() : plain.map((file) => [file, file.name]);
  if (isWorking()) throw new Error("A training is under way. Wait until it has finished.");
  const isOneFolder = entries.filter((each) => each.isDirectory).length === 1;
  const sheets = found.filter(([file]) => SHEET.test(file.name));
  dropped.unused = found.filter(([file]) => !PHOTO.test(file.name) && !(sheets.length === 1 && SHEET.test(file.name))).map(([file]) => file.name);
  if (sheets.length === 1) [[dropped.sheet]] = sheets;
  for (const [file, path] of found) if (PHOTO.test(file.name)) dropped.photos.set(path, [file, isOneFolder ? belowFolder(path) : path]);
  onDropped();
}

const belowFolder = (path) => path.replace(/^[^/]*\//, "");

export function setUp(view, signal) {
  const found = h(".found"), names = h("textarea", { rows: 5, "aria-label": "Class names", placeholder: "Red fox\nRoe deer\nBadger" });
  const sheet = h("input", { type: "file", "aria-label": "Sheet", onchange: () => showDropped((dropped.sheet = null)) });
  const folder = h("input", { type: "file", webkitdirectory: true, "aria-label": "Folder of photos" });
  const loose = h("input", { type: "file", multiple: true, accept: "image/*,.heic,.heif", "aria-label": "Photos" });
  const received = h(".dropped");

  function showDropped() {
    const { sheet: file, photos, unused } = dropped, parts = [file?.name, photos.size > 0 && count(photos.size, "photo")].filter(Boolean);
    const forget = () => showDropped(Object.assign(dropped, { sheet: null, photos: new Map(), unused: [] }));
    if (file) sheet.value = "";
    fill(found);
    fill(
      received,
      parts.length ? h(".line", h("p", "Dropped: ", h("b", parts.join(" and "))), button("Remove", forget)) : h("p.note", "You can also drop a sheet, photos or folders anywhere on this page."),
      unused.length > 0 && h("p.problem", `Not used: ${listed(unused, 3)}. Drop photos, and one sheet at a time.`),
    );
  }
  onDropped = showDropped;

  function chosen() {
    const table = dropped.sheet ?? sheet.files[0];
    if (names.value.trim() && table) throw new Error("Give either the sheet or the typed names.");
    const photos = [...folder.files, ...loose.files].filter((file) => PHOTO.test(file.name));
    return [...(table ? [[table, table.name]] : []), ...photos.map((file) => [file, belowFolder(file.webkitRelativePath) || file.name]), ...dropped.photos.values()];
  }

  async function check() {
    try {
      const files = chosen();
      await post("/start/clear");
      if (names.value.trim()) await post("/start/names", { text: names.value });
      for (const [number, [file, path]] of files.entries()) {
        const form = new FormData();
        form.append("files", file, path);
        fill(found, waiting(`Copying ${number + 1} of ${count(files.length, "file")}…`));
        await post("/start/files", form);
      }
      fill(found, understood(await get("/start/check"), train));
    } catch (error) {
      fill(found, h("p.problem", error.message));
    }
    found.scrollIntoView({ block: "nearest" });
  }

  async function train() {
    (await start("/start/train")).finished.then((job) => {
      if (job && !job.problem) return;
      const problem = job?.problem ?? "zsl was restarted before the training had finished. Check and train again.";
      if (signal.aborted) throw new Error(problem);
      fill(found, h("p.problem", problem));
    });
  }

  const field = (title, ...more) => h("label.field", h("b", title), more);
  const form = h("fieldset", { disabled: isWorking() },
    h(".card.steps", { oninput: () => fill(found) },
      h("h1", "What should it recognise?"),
      received,
      field("Type the classes' names", h("span.note", "One on each line, or all on one line with commas between them."), names),
      field("Or choose a sheet with a row for each class", sheet),
      field("Photos with labels, if you have any", h("span.note", "A folder that holds a folder for each class."), folder),
      field("Photos without labels", h("span.note", "You can review them afterwards."), loose),
      button("Check", check, { kind: ".primary" })),
    found);
  showDropped();
  fill(view, form);
  changes.addEventListener("state", () => (form.disabled = isWorking()), { signal });
}

function understood({ n_photos: nPhotos, n_unlabelled: nUnlabelled, classes, columns, warnings }, train) {
  const table = (titles, rows) => h(".scroll", h("table", h("tr", titles.map((title) => h("th", title))), rows.map((row) => h("tr", row.map((cell) => h("td", String(cell)))))));
  return h(
    ".card.steps",
    h("h2", `${count(classes.length, "class", "classes")}, ${count(nPhotos, "labelled photo")} and ${nUnlabelled} without a label`),
    warnings.map((warning) => h("p.problem", warning)),
    table(["Class", "Photos"], classes.map((each) => [each.class_name, each.n_photos])),
    columns.length > 1 && table(["Column", "Read as", "Values"], columns.map((each) => [each.name, each.role, each.values])),
    button("Train", train, { kind: ".primary" }),
  );
}
