"""A run's report: one HTML file that needs no network. It is made from the run's tables alone."""

from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from features.files import write_bytes
from zsl.report import findings, plots
from zsl.report.figures import evidence_rows, figure_rows, percent, summary
from zsl.storage.run import PROTOTYPES, REPORT, Run


def report_run(run: Run) -> None:
    figures, details = summary(run), run.metrics()["details"]
    prototypes = run.table(PROTOTYPES)
    classes = findings.class_rows(prototypes, details["classes"])
    templates = Environment(
        loader=FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    templates.filters["percent"] = percent
    rows = figure_rows(figures)
    n_headline = len(rows) - len(figures["few_shot"])
    page = templates.get_template("report.html").render(
        record=run.record,
        title=Path(run.record.settings["data"] or run.record.settings["attributes"]).name,
        figures=figures,
        headline=rows[:n_headline],
        evidence=evidence_rows(figures),
        few_shot=rows[n_headline:],
        classes=classes,
        in_need=findings.most_in_need(classes),
        confusions=findings.confusions(run),
        trade_off_plot=details["trade_off"] and plots.trade_off(details["trade_off"], figures["generalized"]),
        class_plot=details["classes"] and plots.accuracy_by_class(details["classes"]),
        map_plot=plots.prototype_map(prototypes),
        shots_plot=details["shots"] and plots.accuracy_against_shots(details["shots"]),
    )
    write_bytes(run.folder / REPORT, page.encode(errors="backslashreplace"))
