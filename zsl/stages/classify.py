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
from zsl.answering.surveys import REJECTED, Kinds, answer_survey
from zsl.data.choices import Choices
from zsl.data.events import BY_FOLDER
from zsl.data.groups import has_times
from zsl.data.memory import Query
from zsl.data.photo_set import TAKEN, PhotoSet
from zsl.data.sightings import first_answers, sightings
from zsl.embedding.embedder import log_skipped
from zsl.embedding.surveys import has_videos, list_frames, read_survey
from zsl.labelling.standing import log_of_run
from zsl.labelling.words import words_with_waiting
from zsl.options import ClassifyOptions, HandOffOptions
from zsl.storage import outputs
from zsl.storage.classifications import write_classifications
from zsl.storage.sorting import LISTING, Sorted, sort_photos
from zsl.storage.tables import write_table

log = logging.getLogger("zsl")

DEFAULT_GAP = "60"  # seconds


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
        return outputs.output_path(given, *endings, inputs=[*queries, options.boxes], run=loaded.run)

    loaded = loaded.chosen(options.small)
    file, events = path(output, ".parquet", ".csv", ".json"), path(wanted.events, ".parquet", ".csv")
    report, folder = path(wanted.report, ".html"), outputs.sorting_folder(wanted.sort, queries, loaded.run)
    is_json = bool(file and file.suffix.lower() == ".json")
    written = [each.resolve() for each in (file, events, folder and folder / LISTING) if each]
    if twice := [each for each in written if written.count(each) > 1]:
        raise ZslError(f"Two of `--output`, `--events` and `--sort` would write {twice[0]}. Give each its own file.")
    if not (options.boxes or options.event or events or report or folder or is_json or has_videos(queries)):
        return outputs.kept(classify(loaded, queries, options), file)
    if options.cascade:
        raise ZslError("`--cascade` answers single photos in a table. For a survey, use `--small` or leave it out.")
    loaded = loaded if options.boxes else loaded.suited_to(queries)
    frames, kinds = list_frames(loaded.embedder, queries, options), Kinds(loaded)
    if folder and not all(frames.files):
        raise ZslError("`--sort` needs the photos' files. Give photos, their folder, or a table that names them.")
    if (events or report) and not options.event:
        options = replace(options, event=next(iter(Choices.of(options).titles("group")), None) or _usual_event(frames))
        log.info("Events are as with --event %s.", options.event)
    (ranker := Ranker(loaded, options)).check_for_surveys()
    announce(ranker.acceptance)
    survey = read_survey(loaded.embedder, frames, options, kinds.judged, needs_times=bool(events or report))
    log_skipped(survey.skipped, is_complete=True)
    answers = answer_survey(ranker, survey, kinds, words_with_waiting(loaded.run, log_of_run(loaded.run)))
    if file and is_json:
        write_classifications(file, answers, survey.frames, survey.detections, survey.detected, loaded.run.id)
    elif file:
        write_table(file, answers)
    if events or report:
        seen = outputs.kept(sightings(answers, survey.frames, {kinds.empty, REJECTED}), events)
    if report:
        from zsl.report.page import report_survey

        report_survey(report, loaded.run, seen)
    if folder:
        photos = (
            Sorted(
                frames.ids[row], frames.files[row], each["class_name"], bool(each.get("nearest_class")), each["checked"]
            )
            for row, each in first_answers(answers, frames)
        )
        sort_photos(folder, dict.fromkeys(photos), wanted.link)
    return answers


def _usual_event(frames: PhotoSet) -> str:
    column = next(
        (
            title
            for title in ("event", "event id", "eventid", "sequence", "sequence id", "seq id")
            if title in frames.metadata
        ),
        None,
    )
    if not column and TAKEN not in frames.metadata and not has_times(frames.files):
        raise ZslError(f"No photo has a time in its EXIF, so say what an event is: `--event {BY_FOLDER}`, or a column.")
    return column or DEFAULT_GAP
