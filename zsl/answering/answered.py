"""Labelled photos as a run answers them, for `evaluate DATA` and `compare`."""

from dataclasses import dataclass, replace

import numpy as np

from features.errors import ZslError
from zsl.answering.loaded_run import LoadedRun
from zsl.answering.ranker import Ranker
from zsl.answering.surveys import Kinds, answer_survey
from zsl.data.boxes import frames_of
from zsl.data.cameras import with_file_times
from zsl.data.choices import Choices
from zsl.data.photo_set import PhotoSet
from zsl.data.readers import open_source
from zsl.data.readers.photo_folder import in_class_folders
from zsl.data.source import Source
from zsl.embedding.embedder import log_skipped
from zsl.embedding.queries import embed_source
from zsl.embedding.surveys import read_survey, with_all_columns
from zsl.names import name_key, spellings
from zsl.options import ClassifyOptions, Input, ScoringOptions
from zsl.zero_shot.signatures import Signatures

TOP = 5


@dataclass(frozen=True)
class Answered:
    """The arrays have a row per photo."""

    names: list[str]
    seen: np.ndarray  # (n_class,)
    allowed: np.ndarray  # (n_class,)
    ids: np.ndarray
    given: np.ndarray  # the labels as DATA spells them; "" where there is none
    labels: np.ndarray  # indices into `names`; −1 for a label that the run does not know
    answers: np.ndarray  # (n_photo, top), the likeliest first
    probability: np.ndarray  # of the likeliest
    familiarity: np.ndarray
    is_trained_on: np.ndarray
    files: np.ndarray


def answer_data(loaded: LoadedRun, data: Input, options: ScoringOptions, unknown: float | None = None) -> Answered:
    source = open_source(data, Choices.of(options, loaded.run.record.settings))
    loaded = loaded if options.boxes else loaded.suited_to([source.path] if source.features else [])
    ranker = top_ranker(loaded, options, unknown)
    if options.boxes or options.event:
        return _answer_frames(ranker, source)
    photos = _photos(loaded, source, options)
    if not any(photos.labels):
        raise ZslError(f"{source.path} holds no labelled photo. Put each class's photos in a folder named after it.")
    return answer(ranker, photos)


def top_ranker(loaded: LoadedRun, options: ScoringOptions, unknown: float | None = None) -> Ranker:
    return Ranker(loaded, ClassifyOptions.pick(vars(options) | {"top": TOP, "unknown": unknown}))


def answer(ranker: Ranker, photos: PhotoSet) -> Answered:
    ranking = ranker.rank(photos)
    index = {name: label for label, name in enumerate(ranker.names) if ranker.classifier.known[label]}
    index = {key: index[name] for key, name in spellings(index).items()}
    label_of = {label: index.get(name_key(label), -1) for label in set(photos.labels)}
    return Answered(
        names=ranker.names,
        seen=ranker.classifier.seen.cpu().numpy(),
        allowed=ranker.allowed.cpu().numpy(),
        ids=photos.ids,
        given=photos.labels,
        labels=np.array([label_of[label] for label in photos.labels]),
        answers=np.reshape(ranking.classes, (len(photos), -1)),
        probability=np.reshape(ranking.probabilities, (len(photos), -1))[:, 0],
        familiarity=np.asarray(ranking.familiarity),
        is_trained_on=were_fitted(photos, ranker.loaded.labelled.fitted),
        files=photos.files,
    )


def _answer_frames(ranker: Ranker, source: Source) -> Answered:
    """A frame's answer is that of its largest box, or that it is empty. Decisions in the review do not count."""
    loaded, options, kinds = ranker.loaded, ranker.options, Kinds(ranker.loaded)
    frames = _photos(loaded, source, options) if source.features and not options.boxes else frames_of(source)
    frames = with_all_columns(_in_classes(loaded, source, frames[frames.labels != ""]), source)
    if not len(frames):
        raise ZslError(f"{source.path} holds no labelled photo. Put each class's photos in a folder named after it.")
    survey = read_survey(loaded.embedder, with_file_times(frames) if options.event else frames, options, kinds.judged)
    log_skipped(survey.skipped, is_complete=True)
    answered, judged = answer_survey(Ranker(loaded, replace(options, unknown=0)), survey, kinds, {}).frames, survey.rows
    frames = frames[np.array([bool(each.answers) for each in answered], bool)]
    best = [
        min((a.ranks for a in e.answers), key=lambda rows: "familiarity" not in rows[0]) for e in answered if e.answers
    ]
    names = list(dict.fromkeys([*ranker.names, kinds.empty, *(rows[0]["class_name"] for rows in best)]))
    number, more = {name_key(name): place for place, name in enumerate(names)}, len(names) - len(ranker.names)
    trained_on = set(judged.ids[were_fitted(judged, loaded.labelled.fitted)]) if len(judged) else set()
    return Answered(
        names=names,
        seen=np.r_[ranker.classifier.seen.cpu().numpy(), np.zeros(more, bool)],
        allowed=np.r_[ranker.allowed.cpu().numpy(), np.ones(more, bool)],
        ids=frames.ids,
        given=frames.labels,
        labels=np.array([number.get(name_key(label), -1) for label in frames.labels], int),
        answers=np.array([np.resize([number[name_key(row["class_name"])] for row in rows], TOP) for rows in best]),
        probability=np.array([rows[0]["probability"] for rows in best]),
        familiarity=np.array([rows[0].get("familiarity", 1) for rows in best]),
        is_trained_on=np.array([id in trained_on for id in frames.ids], bool),
        files=frames.files,
    )


def were_fitted(photos: PhotoSet, fitted: PhotoSet) -> np.ndarray:
    """(n_photo,), by their features, so that a photo is known as a file, in a table and at any precision."""
    view, vectors = next(iter(photos.views.items()))
    signatures = Signatures.of(fitted.views[view].chunks(), fitted.widths[view])
    return np.concatenate([signatures.include(chunk) for chunk in vectors.chunks()])


def _in_classes(loaded: LoadedRun, source: Source, photos: PhotoSet) -> PhotoSet:
    return in_class_folders(photos, loaded.run.record.classes, source.path) if source.has_folder_labels else photos


def _photos(loaded: LoadedRun, source: Source, options: ScoringOptions) -> PhotoSet:
    if source.photos or source.boxes:
        listed = source.listing()
        ids = list(listed.ids[listed.labels != ""])
        return _in_classes(loaded, source, embed_source(loaded.embedder, source, ids, options)) if ids else listed
    if loaded.is_embedded:
        raise ZslError(f"{source.path} is the output of `zsl embed`. Give the photos, or their features.")
    if source.features and source.split and source.features.widths == loaded.embedder.widths:  # an xlsa17 folder
        return source.features
    photos = loaded.read([source.path], options, options.encoding)
    return photos.having(labels=source.listing().labels)
