"""Labelled photos as a run answers them, for `evaluate DATA` and `compare`."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from features.errors import ZslError
from zsl.data.readers import open_source
from zsl.data.source import Source
from zsl.data.vectors import Vectors
from zsl.names import name_key, spellings
from zsl.options import ClassifyOptions, Input, ScoringOptions
from zsl.stages.classify import Ranker
from zsl.stages.steps.loaded_run import LoadedRun
from zsl.storage.validation import load_signatures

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
    is_trained_on: np.ndarray
    photos: Path | None = None  # the folder that the ids lie below


def answer_data(loaded: LoadedRun, data: Input, options: ScoringOptions) -> Answered:
    source = open_source(data, options.encoding)
    loaded = loaded.suited_to([source.path] if source.vectors else [])
    ranker = top_ranker(loaded, options)
    vectors = _vectors(loaded, source, options)
    if not any(vectors.labels):
        raise ZslError(f"{source.path} holds no labelled photo. Put each class's photos in a folder named after it.")
    return replace(answer(ranker, vectors), photos=source.photos)


def top_ranker(loaded: LoadedRun, options: ScoringOptions) -> Ranker:
    return Ranker(loaded, ClassifyOptions.pick(vars(options) | {"top": TOP}))


def answer(ranker: Ranker, vectors: Vectors) -> Answered:
    ranking, signatures = ranker.rank(vectors), load_signatures(ranker.loaded.run)
    index = {name: label for label, name in enumerate(ranker.names) if ranker.classifier.known[label]}
    index = {key: index[name] for key, name in spellings(index).items()}
    label_of = {label: index.get(name_key(label), -1) for label in set(vectors.labels)}
    return Answered(
        names=ranker.names,
        seen=ranker.classifier.seen.cpu().numpy(),
        allowed=ranker.allowed.cpu().numpy(),
        ids=np.array(vectors.ids, object),
        given=np.array(vectors.labels, object),
        labels=np.array([label_of[label] for label in vectors.labels]),
        answers=np.reshape(ranking.classes, (len(vectors.ids), -1)),
        probability=np.reshape(ranking.probabilities, (len(vectors.ids), -1))[:, 0],
        is_trained_on=np.concatenate([signatures.include(torch.as_tensor(chunk)) for chunk in vectors.chunks()]),
    )


def _vectors(loaded: LoadedRun, source: Source, options: ScoringOptions) -> Vectors:
    reader = loaded.inputs
    if source.photos or source.boxes:
        ids = source.photo_ids()
        labelled = [id for id, label in zip(ids, source.labels_of(ids), strict=True) if label]
        if not labelled:
            return Vectors.of([], [], np.zeros((0, reader.dim), np.float32))
        return reader.embed_export(source, labelled, options)
    if source.vectors and source.split and source.vectors.dim == reader.dim:  # an xlsa17 folder
        return source.vectors
    return reader.read([source.path], options, options.encoding)
