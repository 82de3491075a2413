// The first model of an empty workspace.
import { start } from "./labels.js";
import { count, fill, get, h, post, waiting } from "./parts.js";

const PHOTO = /^[^.].*\.(jpe?g|jpe|jfif|png|webp|tiff?|hei[cf]|hif|avif|bmp|gif)$/i;

export function setUp(view) {
  const found = h(".found"), names = h("textarea", { rows: 5, "aria-label": "Class names", placeholder: "Red fox\nRoe deer\nBadger" });
  const sheet = h("input", { type: "file", "aria-label": "Sheet" });
  const folder = h("input", { type: "file", webkitdirectory: true, "aria-label": "Folder of photos" });
  const loose = h("input", { type: "file", multiple: true, accept: "image/*,.heic,.heif", "aria-label": "Photos" });
  const checking = h("button.button.primary", "Check");

  function chosen() {
    const typed = names.value.trim() && new File([names.value], "classes.txt");
    if (typed && sheet.files.length) throw new Error("Give either the sheet or the typed names.");
    const photos = [...folder.files, ...loose.files].filter((file) => PHOTO.test(file.name));
    // Below the folder that was chosen, a photo's folder is its class.
    return [sheet.files[0] ?? typed, ...photos].filter(Boolean).map((file) => [file, file.webkitRelativePath.replace(/^[^/]*\//, "") || file.name]);
  }

  async function onsubmit(event) {
    event.preventDefault();
    checking.disabled = true;
    try {
      const files = chosen();
      await post("/start/clear");
      for (const [number, [file, path]] of files.entries()) {
        const form = new FormData();
        form.append("files", file, path);
        fill(found, waiting(`Copying ${number + 1} of ${count(files.length, "file")}…`));
        await post("/start/files", form);
      }
      fill(found, understood(await get("/start/check")));
    } catch (error) {
      fill(found, h("p.problem", error.message));
    }
    checking.disabled = false;
  }

  const field = (title, ...more) => h("label.field", h("b", title), more);
  fill(
    view,
    h("form.card.steps", { onsubmit, oninput: () => fill(found) },
      h("h1", "What should it recognise?"),
      field("Type the classes' names, one on each line", names),
      field("Or choose a sheet with a row for each class", sheet),
      field("Photos with labels, if you have any", h("span.note", "A folder that holds a folder for each class."), folder),
      field("Photos without labels", h("span.note", "You can review them afterwards."), loose),
      checking),
    found,
  );
}

function understood({ n_photos: nPhotos, n_unlabelled: nUnlabelled, classes, columns, warnings }) {
  const table = (titles, rows) => h(".scroll", h("table", h("tr", titles.map((title) => h("th", title))), rows.map((row) => h("tr", row.map((cell) => h("td", String(cell)))))));
  return h(
    ".card.steps",
    h("h2", `${count(classes.length, "class", "classes")}, ${count(nPhotos, "labelled photo")} and ${nUnlabelled} without a label`),
    warnings.map((warning) => h("p.problem", warning)),
    table(["Class", "Photos"], classes.map((each) => [each.class_name, each.n_photos])),
    columns.length > 1 && table(["Column", "Read as", "Values"], columns.map((each) => [each.name, each.role, each.values])),
    h("button.button.primary", { onclick: () => start("/start/train") }, "Train"),
  );
}
