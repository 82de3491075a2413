"""A run's headline figures, worded once for the terminal, the report and Prefect."""

from typing import Any, NamedTuple

from zsl.names import listing
from zsl.report.unlabelled import unlabelled_notes
from zsl.storage.figures import AUDIT, FOLDS, Figures, around, interval_of
from zsl.storage.run import Run

EVIDENCE_HEADER = ("evidence", "zero-shot", "seen classes", "harmonic mean")
REFUSED = 'Answered "unknown"'
REFUSED_MEANING = "The share of these photos that is refused by default. The accuracies score their nearest class."
UNMEASURED_ZERO_SHOT = "The classes without photos have changed. For their zero-shot figure, run `zsl train`."
MAX_USEFUL_WIDTH = 0.3
MAX_CHOSEN = 0.1  # of the tested photos, above which it is said that the review chose them


class Figure(NamedTuple):
    name: str
    value: str
    interval: str
    meaning: str


def summary(run: Run, record: Figures | None = None) -> dict[str, Any]:
    """What `train`, `run` and `evaluate` return. `record` spares reading the run's figures again."""
    record, left_out = record or Figures.of(run), ("format_version", "details", "tested", "audited_precision")
    figures = {key: value for key, value in run.metrics().items() if key not in left_out}
    figures = {"refused": dict.fromkeys(["all", "seen", "unseen"])} | figures | record.shown()
    return {
        "run_id": run.id,
        "run_dir": str(run.folder),
        **figures,
        "copies": record.copies,
        "lacking": record.lacking,
        "validation": run.record.validation,
        "groups": run.record.groups,
        "held_back": run.record.held_back,
        "unlabelled": run.record.unlabelled,
        "small": run.record.small,
        "notes": _notes(run, record) + unlabelled_notes(run.record) + too_few(record) + too_wide(run, figures),
    }


def _notes(run: Run, figures: Figures) -> list[str]:
    notes = []
    if not run.record.has_photos and not figures.audited:
        notes.append(
            "This model has had no labelled photos, so its accuracy is unmeasured. To measure it, run `zsl inbox "
            "FOLDER` and answer `zsl review --reason audit`, or give `zsl evaluate` a folder for each class."
        )
    elif run.record.has_photos and not run.record.has_test_split:
        held_out = "classes and photos" if figures.n_unseen else "photos"
        notes.append(f"With no split, the figures are estimates from folds that hold out some {held_out}.")
        notes.append("The episodes use the backbone's features alone, which understates the trained model.")
    if run.record.has_photos and run.record.groups:
        notes.append(grouping_note(run.record.groups))
    if run.record.has_vlm and _has_published_split(run):
        notes.append("These figures use the classes' names, which is more than this split's protocol gives.")
    if figures.is_outdated:
        notes.append(
            f"The stored figures are those of run {run.record.fitted_by}, and do not describe this model. To measure "
            "it, run `zsl train`."
        )
    elif run.record.fitted_by != run.id and figures.n_unseen > 1 and not run.record.has_test_split:
        notes += [UNMEASURED_ZERO_SHOT] * (run.record.has_photos and run.metrics()["zero_shot"]["accuracy"] is None)
    return notes + sample_notes(figures) + [run.record.vlm_note] * bool(run.record.vlm_note)


def sample_notes(figures: Figures) -> list[str]:
    """What is amiss with the photos that were tested."""
    notes, headline = [], figures.headline
    if figures.copies:
        notes.append(f"These test photos repeat training photos, and are not scored: {listing(figures.copies)}.")
    if headline and headline.source == FOLDS and figures.n_chosen > MAX_CHOSEN * (headline.n_photos or 0):
        notes.append(
            f"The review chose {figures.n_chosen:,} of the {headline.n_photos:,} tested photos, so they are no fair "
            "sample. For the accuracy on your own photos, answer `zsl review --reason audit`, without `--accept`."
        )
    return notes


def is_too_few(figures: Figures) -> bool:
    """Whether the headline says too little for want of photos of the classes that have some."""
    headline = figures.headline
    is_vague = not headline or not headline.interval or headline.interval[1] - headline.interval[0] > MAX_USEFUL_WIDTH
    return is_vague and bool(figures.lacking)


def too_few(figures: Figures) -> list[str]:
    if not is_too_few(figures):
        return []
    wanted = [f'{count} of "{name}"' for name, count in figures.lacking.items()]
    others = f", and some of {len(wanted) - 5} more classes" if wanted[5:] else ""
    return [
        f"There are too few photos to tell how often it is right. It needs {sum(figures.lacking.values()):,} more, "
        f"each from another occasion: {', '.join(wanted[:5])}{others}."
    ]


def headline_line(headline: dict[str, Any] | None) -> str:
    """The one figure, for where there is room for no more."""
    if not headline:
        return "unmeasured"
    return percent(headline["value"]) + (f" ({span(headline['interval'])})" if headline["interval"] else "")


def _accuracy_row(name: str, accuracy: dict[str, Any]) -> Figure:
    count = f"{accuracy['n_photos']:,} " if accuracy["n_photos"] else ""
    photos = {AUDIT: "photos of the inbox, drawn at random", FOLDS: "photos, each answered by a model without it"}
    meaning = f"Measured on {count}{photos.get(accuracy['source'], accuracy['source'])}."
    meaning += " Each class counts equally." * (accuracy["source"] != AUDIT)
    return Figure(name, percent(accuracy["value"]), span(accuracy["interval"]), meaning)


def grouping_note(groups: dict[str, Any]) -> str:
    """groups: as `Grouping.recorded`."""
    kinds = {"folder": "folder", "time": "burst, by EXIF time", "frame": "frame, with all its boxes"}
    if by := groups["by"]:
        what = kinds.get(by) or f'value of "{groups["column"]}"'
        return f"The folds keep together the photos of each {what} ({groups['n_groups']:,} groups)."
    if passed_over := groups["passed_over"]:
        return (
            f'The folds keep only near-copies together, as "{passed_over}" leaves too few groups in most classes. '
            "Photos from another occasion may do worse than the figures say."
        )
    return "The folds keep only near-copies together. If photos come by site or in sequences, give `--group COLUMN`."


def has_unseen(result: dict[str, Any]) -> bool:
    """Without such a class, the zero-shot figures are of seen classes that played unseen, and are not shown."""
    return bool(result["n_unseen"])


def too_wide(run: Run, figures: dict[str, Any]) -> list[str]:
    """A note if the zero-shot figure says too little, with what would narrow it."""
    interval, n_unseen = figures["zero_shot"]["interval"], figures["zero_shot"]["n_classes"]
    if not has_unseen(figures) or not interval or interval[1] - interval[0] <= MAX_USEFUL_WIDTH:
        return []
    if not figures["estimated"]:
        remedy = "Withhold more classes with --split to narrow it."
    elif len(run.record.classes) > 2 * n_unseen:
        remedy = f"One hard class in {n_unseen} moves it far. Label a few photos of each, and run `zsl evaluate DATA`."
    else:
        remedy = "Photos of more classes would narrow it, even three of each. More of the same classes would not."
    low, high = interval
    return [f"The zero-shot figure is too uncertain to decide on: anywhere from {low:.0%} to {high:.0%}. {remedy}"]


def span(interval: list[float] | None) -> str:
    return " to ".join(map(percent, interval or []))


def _has_published_split(run: Run) -> bool:
    from zsl.data.splits import is_published

    return is_published(run.record.settings["split"])


def percent(share: float | None) -> str:
    return "–" if share is None else f"{100 * share:.1f}%"


def evidence_rows(result: dict[str, Any]) -> list[list[str]]:
    """What names and the sheet give alone and together, on the same photos. Empty without a vision-language model."""
    evidence = result.get("evidence") or {}
    every = ("zero_shot", "seen", "harmonic")
    shown = every if has_unseen(result) else ("seen",)
    titles = {"names": "Names alone", "sheet": "Without names", "both": "All together"}
    return [
        [title, *(percent(evidence[key][figure] if figure in shown else None) for figure in every)]
        for key, title in titles.items()
        if evidence.get("both") and evidence[key]
    ]


def figure_rows(result: dict[str, Any]) -> list[Figure]:
    rows: list[Figure] = []

    def add(name: str, value: float | None, ci95: float | None, meaning: str, ends: list[float] | None = None) -> None:
        if value is not None:
            rows.append(Figure(name, percent(value), span(ends or around(value, ci95)), meaning))

    zero_shot, generalized, headline = result["zero_shot"], result["generalized"], result["headline"]
    if headline:
        rows.append(_accuracy_row("Accuracy on new photos", headline))
    if result["audit"] not in (None, headline):
        rows.append(_accuracy_row("In the audit so far", result["audit"]))
    if earlier := result["earlier_audit"]:
        rows.append(_accuracy_row(f"Before the audit's answers, as run {earlier['run_id']}", earlier))
    if has_unseen(result) and not result["is_outdated"]:
        add(
            f"Zero-shot, among {zero_shot['n_classes']} unseen classes",
            zero_shot["accuracy"],
            zero_shot["ci95"],
            "How often a photo of a class that has no photos is named rightly, if it must be one of those.",
            zero_shot["interval"],
        )
        for key, name, meaning in (
            ("unseen", "Unseen classes, among all", "The same photos, when any class may be the answer."),
            ("seen", "Seen classes, among all", "New photos of the classes that have photos."),
            ("harmonic", "Harmonic mean", "High only if both seen and unseen classes do well."),
        ):
            add(name, generalized[key], None, meaning, interval_of(generalized, key))
    add(REFUSED, result["refused"]["all"], None, REFUSED_MEANING)
    if batch := result.get("transductive"):
        meaning = "Uses more than the protocol gives: the unlabelled test photos refine the prototypes."
        add("Transductive zero-shot", batch["zero_shot"]["accuracy"], batch["zero_shot"]["ci95"], meaning)
        add(
            "Transductive harmonic mean",
            batch["generalized"]["harmonic"],
            batch["generalized"]["harmonic_ci95"],
            meaning,
        )
    for row in result["few_shot"]:
        examples = f"{row['n_shot']} photo{'s' * (row['n_shot'] > 1)}"
        noise = f", {row['noise']:.0%} wrong examples" if row.get("noise") else ""
        add(
            f"{row['n_way']}-way {row['n_shot']}-shot, {row['head']}{noise}",
            row["accuracy"],
            row["ci95"],
            f"A choice among {row['n_way']} classes, given {examples} of each.",
        )
    return rows


def evaluation_rows(result: dict[str, Any]) -> list[Figure]:
    """Of `evaluate DATA`."""
    rows = [
        ("Accuracy", "accuracy", "How often the first answer is right. Each class counts equally."),
        ("Accuracy per photo", "photo_accuracy", "The same when each photo counts equally."),
        ("Top 5", "top5", "How often the truth is among the first five answers."),
    ]
    if result["seen"] is not None and result["unseen"] is not None:
        rows += [("Seen classes", "seen", "Those that the model has photos of.")]
        rows += [("Unseen classes", "unseen", "Those that it knows by their descriptions alone.")]
    return [
        Figure(name, percent(result[key]), span(result["interval"]) if key == "accuracy" else "", meaning)
        for name, key, meaning in rows
    ] + [Figure(REFUSED, percent(result["refused"]["all"]), "", REFUSED_MEANING)]
