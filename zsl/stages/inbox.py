"""`inbox`: classify a folder's new and changed photos with the published run. Finding nothing needs no torch."""

import logging
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from features.errors import ZslError
from features.extract import Extraction, Progress, update
from features.photos import ENDINGS as PHOTO_ENDINGS
from features.photos import find_photos, stamp
from features.store import Store, StoreReader
from features.video import ENDINGS as VIDEO_ENDINGS
from zsl.data.cameras import with_file_times
from zsl.data.photo_set import PhotoSet
from zsl.data.readers.label_table import TABLE_ENDINGS
from zsl.embedding.embedder import Embedder, log_skipped
from zsl.embedding.extraction import locked_stores
from zsl.embedding.surveys import EmbeddedSurvey, has_videos, list_frames, read_survey, with_picture_keys
from zsl.labelling.standing import open_logs
from zsl.labelling.words import words_with_waiting
from zsl.options import AUTO, ClassifyOptions, absolute
from zsl.options.using import InboxOptions
from zsl.registry import FAST
from zsl.storage.inbox import Inbox, Predictions
from zsl.storage.migrate.keys import with_present_keys
from zsl.storage.pile import is_worth_training
from zsl.storage.run import Run
from zsl.storage.stores import CONTENTS, photos_named, stored_contents
from zsl.storage.workspace import Workspace, with_absolute_paths

log = logging.getLogger("zsl")

SURVEY_OPTIONS = ("boxes", "box_threshold", "event")
# The columns that a reader finds, also while the inbox is empty.
ANSWERS = pa.schema(
    {
        "id": pa.string(),
        "rank": pa.int64(),
        "class_name": pa.string(),
        "probability": pa.float32(),
        "run_id": pa.string(),
        "familiarity": pa.float32(),
        "nearest_class": pa.string(),
        "checked": pa.bool_(),
    }
)


def classify_inbox(options: InboxOptions, progress: Progress | None = None) -> dict[str, Any]:
    """Afterwards the predictions hold each readable photo of the inbox once. Whatever a kill leaves, this goes on."""
    result = _scan(options, progress)
    if options.accept and result["classified"]:
        _announce(Workspace(options.workspace), result["run_id"], options.accept)
    return result


def _announce(workspace: Workspace, run_id: str, accept: float) -> None:
    from zsl.answering.loaded_run import LoadedRun
    from zsl.answering.ranker import acceptance_of, announce

    loaded, inbox = LoadedRun(workspace.find(run_id)), Inbox.of(workspace)
    has_boxes = bool(inbox and inbox.survey and inbox.survey["boxes"])
    announce(acceptance_of(loaded if has_boxes else loaded.unboxed, accept, has_boxes))


def _scan(options: InboxOptions, progress: Progress | None = None) -> dict[str, Any]:
    workspace = Workspace(options.workspace)
    predictions = Predictions(workspace)
    workspace.find()  # before the lock makes a folder
    open_logs(workspace)  # Waiting decisions may still go by the names that the photos have before this scan.
    with predictions.lock():
        inbox, run = open_inbox(workspace, options.inbox), workspace.find()
        if run.record.reads_text:
            raise ZslError(f"Run {run.id} was trained on texts, and an inbox holds photos. Use `zsl classify`.")
        # A run without photos has no backbone yet. It gets one with its first labels, and the review must go on.
        embedder = Embedder.of(run).for_files(run.record.settings)
        if inbox.survey and not (options.inbox or options.boxes or options.event):
            options = replace(options, **{name: inbox.survey[name] for name in SURVEY_OPTIONS})
        scan = _scan_survey if options.boxes or options.event else _scan_photos
        done, n_classified = scan(run, embedder, inbox, options, progress)
    log_skipped(done.skipped)
    return {
        "run_id": run.id,
        "inbox": str(inbox.folder),
        "predictions": str(predictions.folder),
        "n_photos": done.extracted + done.reused,
        "extracted": done.extracted,
        "classified": n_classified,
        "skipped": len(done.skipped),
        "skipped_photos": done.skipped,
        "worth_training": is_worth_training(workspace),
    } | ({"n_accepted": _n_accepted(predictions)} if options.accept else {})


def _n_accepted(predictions: Predictions) -> int:
    """The photos whose every box is accepted or checked."""
    if "accepted" not in (table := predictions.table()).column_names:
        return 0
    photos = table.filter(pc.field("rank") == 1).group_by("id").aggregate([("accepted", "all")])
    return pc.sum(photos["accepted_all"], min_count=0).as_py()


def answer_again(run: Run, device: str) -> Run:
    """Give the inbox's predictions the answers of a run that has just been published, with the last scan's options."""
    predictions, inbox = Predictions(workspace := Workspace.of(run)), Inbox.of(workspace)
    if (
        not inbox or predictions.is_in_use() or not (state := predictions.state())
    ):  # A scan at work is followed by more.
        return run
    given = dict(re.findall(r", (top|unknown|accept) ([\d.e-]+)", state[0].partition("{")[0]))
    numbers: dict[str, Any] = {name: int(each) if name == "top" else float(each) for name, each in given.items()}
    options = InboxOptions(
        workspace=str(workspace.path), device=device, precision=run.record.settings["precision"], **numbers
    )
    try:
        if inbox.survey:
            _scan(options)
        else:
            with predictions.lock():
                stores = inbox.readers(run.record.models)
                for store in stores.values():
                    store.load()
                _classify(run, Embedder.of(run), stores, predictions, (_scoring(run, options), state[1]), options)
    except (ZslError, OSError) as error:
        log.warning("The inbox's predictions are those of an earlier run, until you run `zsl inbox`. %s", error)
    return run


def _scoring(run: Run, options: InboxOptions) -> str:
    """All that the answers depend on besides the photos."""
    accept = f", accept {options.accept:g}" if options.accept else ""
    return f"run {run.id} with its labels, top {options.top}, unknown {options.unknown or 0:g}{accept}"


def _scan_photos(
    run: Run, embedder: Embedder, inbox: Inbox, options: InboxOptions, progress: Progress | None
) -> tuple[Extraction, int]:
    """Also returns how many photos it classified."""
    workspace, predictions = inbox.workspace, Predictions(inbox.workspace)
    stores = {
        view: Store(workspace.features, inbox.folder, embedder.backbone(view), may_be_empty=True)
        for view in embedder.models
    }
    with locked_stores(both := list(stores.values())):
        inbox.keep(embedder.models, both)
        precision = AUTO if options.precision == FAST else options.precision  # The run decides on fast or exact.
        done = update(both, precision, options.device, progress=progress)
        scoring, n_classified = _scoring(run, options), 0
        if predictions.state() != (scoring, done.fingerprint):
            own: dict[str, StoreReader] = {view: stores[view] for view in run.record.models}
            n_classified = _classify(run, embedder, own, predictions, (scoring, done.fingerprint), options)
    return done, n_classified


def _scan_survey(
    run: Run, embedder: Embedder, inbox: Inbox, options: InboxOptions, progress: Progress | None
) -> tuple[Extraction, int]:
    """A new frame may change its event's answers, so all are scored again, from their stored vectors."""
    predictions, options = Predictions(inbox.workspace), with_absolute_paths(options)
    own = {name: getattr(options, name) for name in SURVEY_OPTIONS}
    files = [photo.mark for photo in find_photos(inbox.folder, PHOTO_ENDINGS + VIDEO_ENDINGS + TABLE_ENDINGS)]
    scoring = f"{_scoring(run, options)}, {own}"
    fingerprint = f"{sum(files):x} {options.boxes and stamp(Path(options.boxes))}"
    if inbox.has_frames and predictions.state() == (scoring, fingerprint):
        return Extraction(0, len(predictions.scored(scoring)), {}, fingerprint), 0
    from zsl.answering.loaded_run import LoadedRun
    from zsl.answering.ranker import Ranker
    from zsl.answering.surveys import Kinds, answer_survey

    loaded = LoadedRun(run) if options.boxes else LoadedRun(run).unboxed
    chosen = ClassifyOptions.pick(vars(options) | {"unknown": options.unknown or 0})
    nothing = PhotoSet.of([], {})
    survey, table = EmbeddedSurvey(nothing, nothing, nothing), ANSWERS.empty_table()
    if has_videos([inbox.folder]) or next(find_photos(inbox.folder), None):
        frames, kinds = list_frames(embedder, [inbox.folder], chosen), Kinds(loaded)
        survey = read_survey(embedder, with_file_times(frames), chosen, kinds.judged, progress)
        survey = replace(survey, unjudged=with_picture_keys(survey.unjudged, inbox.unjudged()))
        table = answer_survey(Ranker(loaded, chosen), survey, kinds, words_with_waiting(run, None)).table()
        table = table.append_column("run_id", pa.repeat(run.id, len(table)))
    inbox.keep_survey(embedder.models, survey.frames, survey.rows, survey.unjudged, own)
    ids = table["id"].unique()
    predictions.write(table, pa.table([ids, pa.repeat("", len(ids))], schema=CONTENTS), scoring, fingerprint)
    return Extraction(survey.n_extracted, len(ids) - survey.n_extracted, survey.skipped, fingerprint), len(ids)


def open_inbox(workspace: Workspace, given: str | None) -> Inbox:
    last = Inbox.of(workspace)
    inbox = Inbox(workspace, absolute(given)) if given else last
    if inbox is None:
        raise ZslError(f"{workspace.path} has no inbox yet. Name the folder of photos to classify.")
    if not inbox.folder.is_dir():
        raise ZslError(f"The inbox {inbox.folder} is not a folder. Make it, or check the path.")
    if workspace.path.is_relative_to(inbox.folder):
        raise ZslError(f"The inbox {inbox.folder} holds the workspace. Give it a folder of its own.")
    return last if last and last.folder == inbox.folder else inbox


def _classify(
    run: Run,
    embedder: Embedder,
    stores: dict[str, StoreReader],
    predictions: Predictions,
    state: tuple[str, str],
    options: InboxOptions,
) -> int:
    """Returns how many photos had no answer of this kind. state: as `Predictions.state` is to give it."""
    present, scored = stored_contents(next(iter(stores.values()))), predictions.scored(state[0])
    then = scored["digest"].take(pc.index_in(present["id"], scored["id"].combine_chunks()))
    is_answered = pc.equal(present["digest"], then).fill_null(False)
    answered = present.filter(is_answered)
    table = predictions.table() if len(answered) else ANSWERS.empty_table()
    if len(answered) < len(scored):
        table = table.filter(pc.is_in(table["id"], answered["id"].combine_chunks()))
    if len(new := photos_named(stores, present["id"].filter(pc.invert(is_answered)).combine_chunks())):
        from zsl.answering.checked import with_checked
        from zsl.answering.loaded_run import LoadedRun
        from zsl.answering.ranker import Ranker

        new = embedder.checked(new, lambda view: f'The model "{embedder.backbone(view).name}"')
        chosen = ClassifyOptions(top=options.top, unknown=options.unknown, accept=options.accept, device=options.device)
        ranker = Ranker(LoadedRun(run).suited_to([]), chosen)
        answers = with_checked(
            ranker.table(new), with_present_keys(new, Workspace.of(run).path), words_with_waiting(run, None)
        )
        answers = answers.append_column("run_id", pa.repeat(run.id, len(answers)))
        table = pa.concat_tables([table, answers], promote_options="default")
    scored = present.filter(pc.or_(is_answered, pc.is_in(present["id"], pa.array(new.ids, pa.string()))))
    predictions.write(table, scored, *state)
    return len(new)
