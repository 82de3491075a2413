"""`classify`: the likeliest classes of each photo or box, and a survey's tables, folders and report."""

import logging
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from features.errors import ZslError
from zsl.answering.cascade import cascade_table
from zsl.answering.loaded_run import LoadedRun
from zsl.answering.ranker import Ranker, announce
from zsl.answering.surveys import Kinds, answer_survey
from zsl.data.cameras import with_file_times
from zsl.data.choices import Choices
from zsl.data.deployments import Deployments
from zsl.data.events import usual_event
from zsl.data.memory import Query
from zsl.data.sightings import sightings_table
from zsl.embedding.embedder import log_skipped
from zsl.embedding.surveys import has_videos, list_frames, read_survey
from zsl.labelling.standing import log_of_run
from zsl.labelling.words import words_with_waiting
from zsl.options import ClassifyOptions, HandOffOptions, absolute
from zsl.storage import camtrap_dp, outputs
from zsl.storage.classifications import write_classifications
from zsl.storage.sorting import LISTING, sort_frames
from zsl.storage.tables import write_table

log = logging.getLogger("zsl")


def classify(loaded: LoadedRun, queries: Sequence[Query], options: ClassifyOptions) -> pa.Table:
    if options.cascade:
        return cascade_table(loaded, queries, options)
    ranker = Ranker(loaded.suited_to(queries), options)
    announce(ranker.acceptance)
    return ranker.table(ranker.loaded.read(queries, options, options.encoding))


def classify_and_write(
    loaded: LoadedRun,
    queries: Sequence[Query],
    options: ClassifyOptions,
    output: str | os.PathLike[str] | None,
    wanted: HandOffOptions,
) -> pa.Table:
    def path(given: str | os.PathLike[str] | None, *endings: str) -> Path | None:
        inputs = [*queries, options.boxes, wanted.deployments]
        return outputs.output_path(given, *endings, inputs=inputs, run=loaded.run)

    loaded = loaded.chosen(options.small)
    file, events = path(output, ".parquet", ".csv", ".json"), path(wanted.events, ".parquet", ".csv")
    report, folder = path(wanted.report, ".html"), outputs.folder_for_photos("sort", wanted.sort, queries, loaded.run)
    package = outputs.folder_for_photos("camtrap-dp", wanted.camtrap_dp, queries, loaded.run)
    _check_apart([file, events, folder and folder / LISTING, *camtrap_dp.files_in(package)])
    deployments = _deployments(package, wanted.deployments, queries, options.encoding)
    is_json, needs_events = bool(file and file.suffix.lower() == ".json"), bool(events or report or package)
    if not (options.boxes or options.event or needs_events or folder or is_json or has_videos(queries)):
        return outputs.kept(classify(loaded, queries, options), file)
    if options.cascade:
        raise ZslError("`--cascade` answers single photos in a table. For a survey, use `--small` or leave it out.")
    loaded = loaded if options.boxes else loaded.suited_to(queries)
    frames, kinds = list_frames(loaded.embedder, queries, options), Kinds(loaded)
    if (folder or package) and not all(frames.files):
        flag = "sort" if folder else "camtrap-dp"
        raise ZslError(f"`--{flag}` needs the photos' files. Give photos, their folder, or a table that names them.")
    frames = with_file_times(frames) if needs_events or options.event else frames
    if needs_events and not options.event:
        options = replace(options, event=next(iter(Choices.of(options).titles("group")), None) or usual_event(frames))
        log.info("Events are as with --event %s.", options.event)
    (ranker := Ranker(loaded, options)).check_for_surveys()
    announce(ranker.acceptance)
    survey = read_survey(loaded.embedder, frames, options, kinds.judged)
    log_skipped(survey.skipped, is_complete=True)
    result = answer_survey(ranker, survey, kinds, words_with_waiting(loaded.run, log_of_run(loaded.run)))
    answers, run_id = result.table(), loaded.run.id
    if package:  # First, as it alone may still be refused.
        camtrap_dp.write_package(package, result.events, deployments, loaded.catalogue, run_id)
    if file and is_json:
        has_events = "event" in answers.column_names
        write_classifications(
            file, result.frames, survey.detections, survey.detected, loaded.catalogue, run_id, has_events
        )
    elif file:
        write_table(file, answers)
    if events:
        write_table(events, sightings_table(result.events))
    if report:
        from zsl.report.survey import report_survey

        report_survey(report, run_id, result.events)
    if folder:
        sort_frames(folder, result.frames, wanted.link)
    return answers


def _check_apart(files: list[Path | None]) -> None:
    written = [each.resolve() for each in files if each]
    if twice := [each for each in written if written.count(each) > 1]:
        raise ZslError(f"Two of the outputs would write {twice[0]}. Give each its own file.")


def _deployments(
    package: Path | None, given: str | None, queries: Sequence[Query], encoding: str | None
) -> Deployments | None:
    """Return the table that was given, or else the one in the package's folder, or else beside the only input."""
    if not package:
        if given:
            raise ZslError("`--deployments` is for a Camtrap DP package. Give `--camtrap-dp FOLDER` too.")
        return None
    camtrap_dp.check_folder(package)
    inputs = [each.expanduser() for each in queries if isinstance(each, Path) and len(queries) == 1]
    usual = [home / camtrap_dp.DEPLOYMENTS for home in [*(e if e.is_dir() else e.parent for e in inputs), package]]
    path = absolute(given) if given else next(filter(Path.is_file, reversed(usual)), None)
    if path and not given:
        log.info("The deployments are those of %s.", path)
    return Deployments.read(path, encoding) if path else None
