// Photos are dropped in, and each is shown beside its likeliest classes.
import { changes, server } from "./following.js";
import { keepUploads, labelControl, pictureOfFile } from "./labels.js";
import { classAddress, examples, fill, formOf, get, h, icon, meter, percent, photoCount, post, sheetRow, waiting } from "./parts.js";

const results = h(".results"), photos = [];
let sending = Promise.resolve();

export function identify(view, { signal }) {
  const onchange = ({ target }) => {
    identifyFiles(target.files);
    target.value = "";
  };
  const drop = h(
    "label.drop",
    h("span.halo", icon("camera")),
    h("", h("h1", "What is in your photo?"), h("p", "Drop photos anywhere on this page, or paste one. None is kept unless you give it a label.")),
    h("span.button.primary", "Choose photos"),
    h("input", { type: "file", accept: "image/*,.heic,.heif", multiple: true, onchange }),
  );
  fill(view, drop, results);
  catchUp();
  changes.addEventListener("labels", showLabels, { signal });
  changes.addEventListener("published", ({ detail }) => detail.isAwaited && catchUp(), { signal });
}

export function identifyFiles(files) {
  const cards = [...files].map((file) => {
    const frame = pictureOfFile(file), answer = h(".answer", waiting("Looking…"));
    const label = labelControl(frame, (choice, was) => keepUploads([file], choice, was).then(showLabels));
    photos.push({ file, answer, label });
    show(photos.at(-1));
    return h("article.card.result", h("figure", frame, h("figcaption", file.name)), answer);
  });
  results.prepend(...cards);
}

/** Ask again about the photos that an earlier run has answered. */
function catchUp() {
  for (const photo of photos) if (photo.runId !== server.runId) show(photo);
  showLabels();
}

async function showLabels() {
  const known = photos.filter((each) => each.key);
  if (!known.length) return;
  const labels = await post("/review/labels", known.map((each) => each.key));
  for (const { key, label } of known) label.show(labels[key]);
}

/** One at a time, so that the first answer comes soon and no request is too large. */
function show(photo) {
  photo.runId = server.runId;
  sending = sending.then(() => answerFor(photo)).then(
    (rows) => fill(photo.answer, rows, photo.label),
    (error) => fill(photo.answer, h("p.problem", error.message)),
  );
}

async function answerFor(photo) {
  const { predictions, groups: [group], labels, keys } = await post("/classify?labels=true", formOf({ files: photo.file }));
  const [{ nearest_class: nearest }] = predictions;
  [photo.key] = Object.values(keys);
  photo.label.show(Object.values(labels)[0]);
  if (nearest) return verdict("None of these", "This photo fits none of the classes. The nearest is ", h("a", { href: classAddress(nearest) }, nearest), ".");
  return [
    group && verdict(`${group.name}, ${percent(group.probability)}`, `That is its ${group.level}. The class is in doubt.`),
    await Promise.all(predictions.map(async (row) => candidate(row, await get("/class", { name: row.class_name })))),
  ];
}

const verdict = (title, ...words) => h(".verdict", h("h2", title), h("p.note", words));

function candidate({ rank, probability, accepted }, about) {
  return h(
    "details.candidate",
    { open: rank === 1 },
    h(
      "summary",
      h(
        "span.about",
        h("span.line", h("b.name", about.class_name), h("b.share", percent(probability))),
        meter(probability),
        photoCount(about.n_photos),
        rank === 1 && accepted != null && (accepted ? h("span.tag", "Accepted") : h("span.tag.warm", "Needs a person")),
      ),
      examples(about.examples, 4),
    ),
    sheetRow(about),
    h("a.more", { href: classAddress(about.class_name) }, "More about this class"),
  );
}
