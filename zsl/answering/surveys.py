"""A survey's answers: a row for each box and rank, with events pooled and people's decisions kept."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import torch

from features.video import is_video
from zsl.answering.loaded_run import LoadedRun
from zsl.answering.ranker import Ranker, Ranking, answer_table
from zsl.data.boxes import EMPTY, FINER, Box, boxes_of, classes_of_kind, kind_meant, kind_of, spelling_of_empty
from zsl.data.labels import Words, word_on
from zsl.data.levels import CLASS
from zsl.data.photo_set import EVENT, PhotoSet
from zsl.data.subjects import found_again, picture_of
from zsl.embedding.surveys import Survey, with_picture_keys
from zsl.zero_shot.events import pooled_events

REJECTED = "rejected"
SCORES_PER_BATCH = 2**22
OWN_COLUMNS = {"box": pa.int64(), "event": pa.string(), "checked": pa.bool_()}


class Kinds:
    """Which of a run's classes a box may be, by what the detector says that it shows."""

    def __init__(self, loaded: LoadedRun) -> None:
        record = loaded.run.record
        self.classes = {kind: classes_of_kind(loaded.catalogue, record.box_kinds, kind) for kind in FINER}
        self.judged = {kind for kind, names in self.classes.items() if len(names) > 1}
        self.empty, self._loaded = spelling_of_empty([*record.classes, record.empty_label]) or EMPTY, loaded

    def name_of(self, kind: str) -> str:
        """Of a kind that is not judged."""
        return next(iter(self.classes[kind]), kind)

    def candidates(self, rows: PhotoSet, device: torch.device) -> tuple[np.ndarray, torch.Tensor]:
        """Each row's place (n_row,) among masks (n_mask, n_class). A box is empty only if some have been called so."""
        names, seen = self._loaded.names, self._loaded.classifier(device).seen.tolist()
        masks = {
            None: [True] * len(names),
            "": [own or name != self.empty for name, own in zip(names, seen, strict=True)],
        }
        masks |= {kind: [name in own for name in names] for kind, own in self.classes.items()}
        boxes = (box.detection for box in boxes_of(rows))
        places = [list(masks).index(kind_of(box) if box.area else None) for box in boxes]
        return np.array(places, int), torch.tensor(list(masks.values()), device=device)


def subjects_of(rows: PhotoSet, kinds: np.ndarray) -> np.ndarray:
    """Numbers (n_row,) for the rows that are pooled: those of one event and one kind. A frame alone pools nothing."""
    events = np.unique(rows.metadata.get(EVENT, rows.ids), return_inverse=True)[1]
    frames = np.unique(rows.ids, return_inverse=True)[1]
    has_one_frame = (np.bincount(np.unique(np.stack([events, frames]), axis=1)[0]) == 1)[events]
    return np.where(has_one_frame, -1 - np.arange(len(rows)), events * (len(FINER) + 2) + kinds)


def answer_survey(ranker: Ranker, survey: Survey, kinds: Kinds, words: Words) -> pa.Table:
    """A subject that has a word gets that label in place of the model's or the detector's answer."""
    frames, n_judged = survey.frames, len(survey.rows)
    unjudged = survey.unjudged if not words or all(survey.unjudged.keys) else with_picture_keys(survey.unjudged)
    parts = survey.rows.keyed() if words else survey.rows, unjudged
    subjects = found_again(PhotoSet.join([replace(each, views={}) for each in parts]), words)
    boxes = boxes_of(subjects)
    labels = _labels(subjects, boxes, kinds, words)
    (judged, schema), by_file = _judged(ranker, survey.rows, kinds, labels[:n_judged]), defaultdict(list)
    for row, (id, box) in enumerate(zip(subjects.ids, boxes, strict=True)):
        by_file[id if box.detection.frame is None else id.rpartition("#")[0]].append(row)

    def plainly(name: str, probability: float) -> list[dict[str, Any]]:
        if ranker.options.by and ranker.level and name in ranker.names:
            name = ranker.level.values[ranker.level.of_class[ranker.names.index(name)]]
        return [{"rank": 1, "class_name": name, "probability": probability, "level": CLASS, "accepted": False}]

    def answers_of(row: int) -> list[dict[str, Any]]:
        detection, label = boxes[row].detection, labels[row]
        if label is not None:
            is_blank = row >= n_judged and not detection.area
            names = (is_blank and _lost_boxes(subjects.keys[row], words)) or [label]
            return [answer for name in names for answer in plainly(name or REJECTED, 1)]
        if row < n_judged:
            return judged[row]
        if detection.area:
            return plainly(kinds.name_of(kind_of(detection)), detection.confidence)
        return plainly(kinds.empty, 1 - survey.detected[subjects.ids[row]].doubt)

    def answers() -> Iterator[dict[str, Any]]:
        for id, event in zip(frames.ids, frames.metadata[EVENT], strict=True):
            for row in sorted(by_file[id], key=lambda row: (boxes[row].detection.frame or 0, boxes[row].number)):
                own = {"id": subjects.ids[row], "box": boxes[row].shown, "event": event}
                own |= {"checked": False} if labels[row] is None else {"checked": True, "accepted": True}
                yield from (answer | own for answer in answers_of(row))

    wanted = {
        "box": bool(survey.detections),
        "event": bool(ranker.options.event) or any(map(is_video, frames.files)),
        "checked": True,
    }
    return pa.Table.from_pylist(
        list(answers()), pa.schema([*schema, *((title, OWN_COLUMNS[title]) for title in wanted if wanted[title])])
    )


def _labels(subjects: PhotoSet, boxes: list[Box], kinds: Kinds, words: Words) -> list[str | None]:
    """Each subject's label: "" if it is rejected, and None if it has no word."""
    present, labels = defaultdict(set), list[str | None]()
    for id, box in zip(subjects.ids, boxes, strict=True) if words else ():
        present[id].add(kind_of(box.detection))
    for id, key, box in zip(subjects.ids, subjects.keys, boxes, strict=True):
        word = word_on(words, key)
        if word and key != word.subject == picture_of(key):  # A whole picture's label leaves the hiker a hiker.
            is_meant = kind_of(box.detection) == kind_meant(word.label or "", kinds.classes, present[id])
            word = word if is_meant else words[word.subject].get(key)
        labels.append(word.label if word else None)
    return labels


def _lost_boxes(picture: str, words: Words) -> list[str]:
    """The classes that people gave to boxes of a frame in which the detector now finds none."""
    whole = words[picture].get(picture)
    boxes = (each for each in words[picture].values() if not whole or each.time > whole.time)
    return [each.label for each in boxes if each.label and not spelling_of_empty([each.label])]


def _judged(
    ranker: Ranker, rows: PhotoSet, kinds: Kinds, labels: list[str | None]
) -> tuple[dict[int, list[dict[str, Any]]], pa.Schema]:
    """Each row's answers, by its place."""
    ranking, device, loaded = Ranking(), ranker.device, ranker.loaded
    kind, masks = kinds.candidates(rows, device)
    masks = masks[:, ranker.classes] | ~masks[:, ranker.classes].any(1, keepdim=True)
    subjects = subjects_of(rows, kind) if len(rows) else kind
    # A frame that was called empty, or rejected, says nothing about the animal in the next one.
    apart = np.flatnonzero([label in ("", kinds.empty) for label in labels])
    subjects[apart] = -1 - apart
    order, size = (
        subjects.argsort(stable=True),
        max(1, SCORES_PER_BATCH // max(len(ranker.names), sum(rows.widths.values()))),
    )
    starts, every = np.flatnonzero(np.diff(subjects[order])) + 1, rows.take()
    number = {ranker.names[each]: place for place, each in enumerate(ranker.classes.tolist())}
    for part in np.split(order, starts[np.diff(starts // size, prepend=0) > 0]) if len(rows) else ():
        views = {view: each[part] for view, each in every.items()}
        embeddings = loaded.embed(views, device)
        logs = ranker.scores(embeddings).where(masks[kind[part]], -torch.inf).log_softmax(1).cpu().numpy()
        familiarity = loaded.judge(views, ranker.allowed).cpu().numpy()
        for row, label in enumerate(labels[each] for each in part):
            if (place := number.get(label or "")) is not None:  # The clearest frame of its event.
                logs[row], familiarity[row] = np.where(np.arange(logs.shape[1]) == place, 0, -np.inf), 1
        pooled = (torch.as_tensor(each, device=device) for each in pooled_events(logs, familiarity, subjects[part]))
        ranking.extend(ranker.answers(embeddings, *pooled))
    table, found = (
        answer_table(order.astype(str), ranker.names, ranking, ranker.options, ranker.level),
        defaultdict(list),
    )
    for answer in table.to_pylist():
        if answer["probability"] > 0:
            found[int(answer["id"])].append(answer)
    return found, table.schema
