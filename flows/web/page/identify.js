// Photos are dropped in, and each is shown beside its likeliest classes.
import { classAddress, examples, fill, frame, get, h, icon, meter, percent, photoCount, post, sheetRow, waiting } from "./parts.js";

const results = h(".results");
let sending = Promise.resolve();

export function identify(view) {
  const onchange = ({ target }) => {
    identifyFiles(target.files);
    target.value = "";
  };
  const drop = h(
    "label.drop",
    h("span.halo", icon("camera")),
    h("", h("h1", "What is in your photo?"), h("p", "Drop photos anywhere on this page, or paste one. They are not kept.")),
    h("span.button.primary", "Choose photos"),
    h("input", { type: "file", accept: "image/*,.heic,.heif", multiple: true, onchange }),
  );
  fill(view, drop, results);
}

export function identifyFiles(files) {
  const cards = [...files].map((file) => {
    const answer = h(".answer", waiting("Looking…"));
    // One at a time, so that the first answer comes soon and no request is too large.
    sending = sending.then(() => answerFor(file)).then(
      (rows) => fill(answer, rows),
      (error) => fill(answer, h("p.problem", error.message)),
    );
    return h("article.card.result", h("figure", frame(URL.createObjectURL(file)), h("figcaption", file.name)), answer);
  });
  results.prepend(...cards);
}

async function answerFor(file) {
  const form = new FormData();
  form.append("files", file);
  const { predictions, groups: [group] } = await post("/classify", form);
  const [{ nearest_class: nearest }] = predictions;
  if (nearest) return verdict("None of these", "This photo fits none of the classes. The nearest is ", h("a", { href: classAddress(nearest) }, nearest), ".");
  return [
    group && verdict(`${group.name}, ${percent(group.probability)}`, `That is its ${group.level}. The class is in doubt.`),
    await Promise.all(predictions.map(async (row) => candidate(row, await get("/class", { name: row.class_name })))),
  ];
}

const verdict = (title, ...words) => h(".verdict", h("h2", title), h("p.note", words));

function candidate({ rank, probability }, about) {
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
      ),
      examples(about.examples, 4),
    ),
    sheetRow(about),
    h("a.more", { href: classAddress(about.class_name) }, "More about this class"),
  );
}
