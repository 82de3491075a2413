"""A run's headline figures, worded once for the terminal, the report and Prefect."""

from typing import Any, NamedTuple

from zsl.storage.run import Run

EVIDENCE_HEADER = ("evidence", "zero-shot", "seen classes", "harmonic mean")


class Figure(NamedTuple):
    name: str
    value: str
    interval: str
    meaning: str


def summary(run: Run) -> dict[str, Any]:
    """What `train`, `run` and `evaluate` return."""
    figures = {key: value for key, value in run.metrics().items() if key not in ("format_version", "details")}
    return {
        "run_id": run.id,
        "run_dir": str(run.folder),
        **figures,
        "validation": run.record.validation,
        "held_back": run.record.held_back,
        "notes": _notes(run),
    }


def _notes(run: Run) -> list[str]:
    notes = []
    if not run.record.has_photos:
        notes.append("This model was made without photos, so its accuracy is unknown. Photos that you add improve it.")
    elif not run.record.has_test_split:
        held_out = "classes and photos" if run.record.knows_descriptions else "photos"
        notes.append(f"With no split, the figures are estimates from folds that hold out some {held_out}.")
        notes.append("The episodes use the backbone's features alone, which understates the trained model.")
    if run.record.n_vlm_features and _has_published_split(run):
        notes.append("These figures use the classes' names, which is more than this split's protocol gives.")
    if run.record.additions:
        notes.append("The figures do not cover what was added without training.")
    return notes


def _has_published_split(run: Run) -> bool:
    from zsl.data.splits import is_published

    return is_published(run.record.settings["split"])


def percent(share: float | None) -> str:
    return "–" if share is None else f"{100 * share:.1f}%"


def evidence_rows(result: dict[str, Any]) -> list[list[str]]:
    """What names and the sheet give alone and together, on the same photos. Empty without a vision-language model."""
    evidence = result.get("evidence") or {}
    titles = {"names": "Names alone", "sheet": "Attributes and photos, without names", "both": "All together"}
    return [
        [title, *(percent(evidence[key][figure]) for figure in ("zero_shot", "seen", "harmonic"))]
        for key, title in titles.items()
        if evidence.get("both") and evidence[key]
    ]


def figure_rows(result: dict[str, Any]) -> list[Figure]:
    rows: list[Figure] = []

    def add(name: str, value: float | None, ci95: float | None, meaning: str) -> None:
        if value is not None:
            interval = "" if ci95 is None else f"{percent(max(0, value - ci95))} to {percent(min(1, value + ci95))}"
            rows.append(Figure(name, percent(value), interval, meaning))

    zero_shot, generalized = result["zero_shot"], result["generalized"]
    add(
        f"Zero-shot, among {zero_shot['n_classes']} unseen classes",
        zero_shot["accuracy"],
        zero_shot["ci95"],
        "How often a photo of a class that has no photos is named rightly, if it must be one of those.",
    )
    for key, name, meaning in (
        ("unseen", "Unseen classes, among all", "The same photos, when any class may be the answer."),
        ("seen", "Seen classes, among all", "New photos of the classes that have photos."),
        ("harmonic", "Harmonic mean", "High only if both seen and unseen classes do well."),
    ):
        add(name, generalized[key], generalized[f"{key}_ci95"], meaning)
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
