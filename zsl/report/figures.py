"""A run's headline figures, worded once for the terminal, the report and Prefect."""

from typing import Any, NamedTuple

from zsl.storage.run import PROTOTYPES, Run

EVIDENCE_HEADER = ("evidence", "zero-shot", "seen classes", "harmonic mean")
REFUSED = 'Answered "unknown"'
REFUSED_MEANING = "The share of these photos that is refused by default. The accuracies score their nearest class."
MAX_USEFUL_WIDTH = 0.3


class Figure(NamedTuple):
    name: str
    value: str
    interval: str
    meaning: str


def summary(run: Run) -> dict[str, Any]:
    """What `train`, `run` and `evaluate` return."""
    figures = {key: value for key, value in run.metrics().items() if key not in ("format_version", "details")}
    figures = {"refused": dict.fromkeys(["all", "seen", "unseen"])} | figures
    figures["n_unseen"] = run.table(PROTOTYPES)["seen"].to_pylist().count(False)
    return {
        "run_id": run.id,
        "run_dir": str(run.folder),
        **figures,
        "validation": run.record.validation,
        "groups": run.record.groups,
        "held_back": run.record.held_back,
        "notes": _notes(run) + too_wide(run, figures),
    }


def _notes(run: Run) -> list[str]:
    notes = []
    if not run.record.has_photos:
        notes.append(
            "This model has learnt from no photos, so its accuracy is unmeasured. To measure it, put a few photos of "
            "each class in a folder named after it, and run `zsl evaluate FOLDER`."
        )
    elif not run.record.has_test_split:
        held_out = "classes and photos" if run.record.knows_descriptions else "photos"
        notes.append(f"With no split, the figures are estimates from folds that hold out some {held_out}.")
        notes.append("The episodes use the backbone's features alone, which understates the trained model.")
    if run.record.has_photos and run.record.groups:
        notes.append(grouping_note(run.record.groups))
    if run.record.has_vlm and _has_published_split(run):
        notes.append("These figures use the classes' names, which is more than this split's protocol gives.")
    if run.record.has_photos and run.record.entries != run.record.fitted_entries:
        notes.append(f"The figures are those of run {run.record.fitted_by}, and do not cover what was added since.")
    return notes + [run.record.vlm_note] * bool(run.record.vlm_note)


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


def _around(value: float | None, ci95: float | None) -> list[float] | None:
    return None if value is None or ci95 is None else [max(0, value - ci95), min(1, value + ci95)]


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
    titles = {"names": "Names alone", "sheet": "Attributes and photos, without names", "both": "All together"}
    return [
        [title, *(percent(evidence[key][figure] if figure in shown else None) for figure in every)]
        for key, title in titles.items()
        if evidence.get("both") and evidence[key]
    ]


def figure_rows(result: dict[str, Any]) -> list[Figure]:
    rows: list[Figure] = []

    def add(name: str, value: float | None, ci95: float | None, meaning: str, ends: list[float] | None = None) -> None:
        if value is not None:
            rows.append(Figure(name, percent(value), span(ends or _around(value, ci95)), meaning))

    zero_shot, generalized = result["zero_shot"], result["generalized"]
    add(
        f"Zero-shot, among {zero_shot['n_classes']} unseen classes",
        zero_shot["accuracy"] if has_unseen(result) else None,
        zero_shot["ci95"],
        "How often a photo of a class that has no photos is named rightly, if it must be one of those.",
        zero_shot["interval"],
    )
    for key, name, meaning in (
        ("unseen", "Unseen classes, among all", "The same photos, when any class may be the answer."),
        ("seen", "Seen classes, among all", "New photos of the classes that have photos."),
        ("harmonic", "Harmonic mean", "High only if both seen and unseen classes do well."),
    ):
        if key == "seen" or has_unseen(result):
            add(name, generalized[key], generalized[f"{key}_ci95"], meaning, generalized.get(f"{key}_interval"))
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
