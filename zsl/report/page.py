"""Reports: each is one HTML file that needs no network. A run's is made from its tables alone."""

from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from features.files import write_bytes
from zsl.report import findings, plots
from zsl.report.acceptance import acceptance_note, without_commands
from zsl.report.figures import (
    evaluation_rows,
    evidence_rows,
    figure_rows,
    has_unseen,
    is_too_few,
    percent,
    span,
    summary,
    too_few,
    too_wide,
)
from zsl.storage.figures import Figures
from zsl.storage.present import levels_of
from zsl.storage.run import PROTOTYPES, REPORT, Run


def report_run(run: Run) -> None:
    write_bytes(run.folder / REPORT, run_page(run))


def run_page(run: Run, has_links: bool = False) -> bytes:
    """With links it is for `zsl web`, and its advice leads to the page's own actions."""
    record = Figures.of(run)
    figures, details = summary(run, record), run.metrics()["details"]
    prototypes = run.table(PROTOTYPES)
    classes = findings.class_rows(prototypes, scored := findings.firm_scores(run))
    rows = figure_rows(figures)
    doubts, matrix = too_few(record) + too_wide(run, figures), findings.class_figures(run)["confusion_matrix"]
    n_headline = len(rows) - len(figures["few_shot"])
    return _page(
        "report.html",
        has_links=has_links,
        record=run.record,
        title=Path(run.record.settings["data"] or run.record.settings["attributes"]).name,
        figures=figures,
        headline=rows[:n_headline],
        evidence=evidence_rows(figures),
        few_shot=rows[n_headline:],
        classes=classes,
        doubts=_advice(doubts, has_links),
        is_too_few=is_too_few(record),
        acceptance=_advice([acceptance_note(figures["accept"])], has_links)[0],
        matrix=matrix,
        in_matrix=findings.most_confused(matrix),
        notes=_advice([note for note in figures["notes"] if note not in doubts], has_links),
        in_need=findings.most_in_need(classes, figures["generalized"]["unseen"]),
        failures=findings.likely_failures(classes),
        twins=findings.twin_rows(run, classes),
        confusions=findings.confusions(run),
        levels=findings.level_rows(run, levels_of(run)),
        trade_off_plot=has_unseen(figures)
        and details["trade_off"]
        and plots.trade_off(details["trade_off"], figures["generalized"]),
        class_plot=scored and plots.accuracy_by_class(scored),
        map_plot=plots.prototype_map(prototypes),
        shots_plot=details["shots"] and plots.accuracy_against_shots(details["shots"]),
    )


def report_evaluation(path: Path, title: str, run: Run, figures: dict[str, Any], files: dict[str, str]) -> None:
    """The page of `evaluate DATA`, with the photos' `files` by id."""
    write_page(
        path,
        "evaluation.html",
        title=title,
        record=run.record,
        figures=figures,
        headline=evaluation_rows(figures),
        in_matrix=findings.most_confused(figures["confusion_matrix"]),
        confusions=findings.illustrated(run, figures["confusions"], files),
        class_plot=plots.accuracy_by_class([row | {"n_photos": int(row["seen"])} for row in figures["per_class"]]),
        calibration_plot=plots.reliability(figures["calibration"]),
    )


def _advice(notes: list[str], has_links: bool) -> list[str]:
    """On the page, without the sentences that name a command or an option."""
    return [(without_commands(note) if has_links else note).replace("`", "") for note in notes]


def write_page(path: Path, template: str, **values: Any) -> None:
    write_bytes(path, _page(template, **values))


def _page(template: str, **values: Any) -> bytes:
    templates = Environment(
        loader=FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    templates.filters |= {"percent": percent, "span": span, "hundreds": lambda share: min(99, round(100 * share))}
    return templates.get_template(template).render(values).encode(errors="backslashreplace")
