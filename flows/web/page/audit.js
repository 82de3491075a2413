// What the model can vouch for, and the button that draws a random sample to check.
import { button, count, h, number, post } from "./parts.js";

/** `queue` is a reply of GET /review. `showSample` opens the sample's questions. */
export function standing({ accuracy, accepting, counts, n_open: open }, showSample) {
  const draw = async () => {
    await post("/review/audit");
    await showSample();
  };
  const total = open + (counts.accepted ?? 0);
  const title = accepting
    ? `${number(open)} of ${count(total, "new photo")} still ${open === 1 ? "needs" : "need"} a person`
    : `Accuracy on new photos: ${accuracy}`;
  return h(
    ".card.standing",
    h("", h("b", title), !!accepting && h("p.note", `Accuracy on new photos: ${accuracy}. ${accepting}`)),
    total > 0 && !counts.audit && button("Check a sample", draw),
  );
}
