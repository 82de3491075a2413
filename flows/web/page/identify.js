// Photos are dropped in, and each is shown beside its likeliest classes.
import { keepUpload, labelControl } from "./labels.js";
import { classAddress, examples, fill, frame, get, h, icon, meter, percent, photoCount, post, sheetRow, waiting } from "./parts.js";

const results = h(".results"), answers = new Map();
let sending = Promise.resolve();

export function identify(view) {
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
}

export function identifyFiles(files) {
  const cards = [...files].map((file) => {
    const answer = h(".answer", waiting("Looking…"));
    answers.set(answer, file);
    show(answer, file);
    return h("article.card.result", h("figure", frame(URL.createObjectURL(file), "", () => preview(file)), h("figcaption", file.name)), answer);
  });
  results.prepend(...cards);
}

export const identifyAgain = () => answers.forEach((file, answer) => show(answer, file));

/** One at a time, so that the first answer comes soon and no request is too large. */
function show(answer, file) {
  sending = sending.then(() => answerFor(file)).then(
    (rows) => fill(answer, rows),
    (error) => fill(answer, h("p.problem", error.message)),
  );
}

function formOf(name, file) {
  const form = new FormData();
  form.append(name, file);
  return form;
}

/** For a format that this browser cannot show. */
async function preview(file) {
  const reply = await fetch("/preview", { method: "POST", body: formOf("file", file) });
  return reply.ok ? h("img", { src: URL.createObjectURL(await reply.blob()), alt: "" }) : icon("picture");
}

async function answerFor(file) {
  const { predictions, groups: [group], labels } = await post("/classify?labels=true", formOf("files", file));
  const [{ nearest_class: nearest }] = predictions;
  const label = labelControl(Object.values(labels)[0], (choice) => keepUpload(file, choice));
  if (nearest) return [verdict("None of these", "This photo fits none of the classes. The nearest is ", h("a", { href: classAddress(nearest) }, nearest), "."), label];
  return [
    group && verdict(`${group.name}, ${percent(group.probability)}`, `That is its ${group.level}. The class is in doubt.`),
    await Promise.all(predictions.map(async (row) => candidate(row, await get("/class", { name: row.class_name })))),
    label,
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
