"""A survey's one result: its frames with their answers, with events pooled and people's words kept."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import torch

from features.video import is_video
from zsl.answering.loaded_run import LoadedRun
from zsl.answering.ranker import Ranker, Ranking, answer_table
from zsl.data.boxes import EMPTY, FINER, Box, boxes_of, classes_of_kind, kind_meant, kind_of, spelling_of_empty
from zsl.data.frames import DOUBT, FAILURE, Answer, Frame, State, file_id
from zsl.data.labels import COUNTED, Statement, Words, word_on
from zsl.data.levels import CLASS
from zsl.data.photo_set import EVENT, PhotoSet
from zsl.data.sightings import Event, events_among
from zsl.data.subjects import file_key, found_again, picture_of
from zsl.data.tallies import tallies_in
from zsl.embedding.surveys import EmbeddedSurvey, with_picture_keys
from zsl.names import name_key
from zsl.zero_shot.events import pooled_events

SCORES_PER_BATCH = 2**22
OWN_COLUMNS = {"box": pa.int64(), "event": pa.string(), "checked": pa.bool_()}
WHOLE = Box.of("")


class Kinds:
    """Which of a run's classes a box may be, by what the detector says that it shows, and each class's state."""

    def __init__(self, loaded: LoadedRun) -> None:
        record = loaded.run.record
        self.classes = {kind: classes_of_kind(loaded.catalogue, record.box_kinds, kind) for kind in FINER}
        self.judged = {kind for kind, names in self.classes.items() if len(names) > 1}
        self.empty, self._loaded = spelling_of_empty([*record.classes, record.empty_label]) or EMPTY, loaded
        self._states = {name: State(kind) for kind, names in self.classes.items() for name in [kind, *names]}
        self._states |= dict.fromkeys({self.empty} | ({EMPTY} - set(record.classes)), State.EMPTY)
        taken = set(map(name_key, record.classes))
        self.rejected, self.failed = (
            f"({state.value})" if state.value in taken else state.value for state in (State.REJECTED, State.FAILED)
        )

    def name_of(self, kind: str) -> str:
        """Of a kind whose box the model has not judged."""
        return self.classes[kind][0] if len(self.classes[kind]) == 1 else kind

    def state_of(self, label: str) -> State:
        """Of a class, or of "" for a rejection."""
        return self._states.get(label, State.NAMED) if label else State.REJECTED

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


@dataclass(frozen=True)
class SurveyResult:
    frames: list[Frame]
    schema: pa.Schema  # of the table of answers
    kinds: Kinds

    @cached_property
    def events(self) -> list[Event]:
        return events_among(self.frames, self.kinds.failed)

    def table(self) -> pa.Table:
        """Return a row for each box and rank."""
        rows = [
            {**row, "id": answer.id, "box": answer.box.shown, "event": frame.event, "checked": answer.checked}
            for frame in self.frames
            for answer in frame.answers
            for row in answer.ranks
        ]
        return pa.Table.from_pylist(rows, self.schema)


class Judged(NamedTuple):
    label: str  # the likeliest class
    ranks: list[dict[str, Any]]


def _pools(rows: PhotoSet, kinds: np.ndarray) -> np.ndarray:
    """Numbers (n_row,) for the rows that are pooled: those of one event and one kind. A frame alone pools nothing."""
    events = np.unique(rows.metadata.get(EVENT, rows.ids), return_inverse=True)[1]
    frames = np.unique(rows.ids, return_inverse=True)[1]
    has_one_frame = (np.bincount(np.unique(np.stack([events, frames]), axis=1)[0]) == 1)[events]
    return np.where(has_one_frame, -1 - np.arange(len(rows)), events * (len(FINER) + 2) + kinds)


def answer_survey(ranker: Ranker, survey: EmbeddedSurvey, kinds: Kinds, words: Words) -> SurveyResult:
    """A subject that has a word gets that label in place of the model's or the detector's answer."""
    rows, unjudged = survey.rows, survey.unjudged
    if words:
        rows, unjudged = rows.keyed(), unjudged if all(unjudged.keys) else with_picture_keys(unjudged)
    subjects = found_again(PhotoSet.join([replace(rows, views={}), unjudged]), words)
    boxes, tallies, plain = boxes_of(subjects), tallies_in(words), PlainAnswers(ranker, kinds, words)
    labels = _labels(subjects, boxes, kinds, words)
    (judged, schema), rows_of_file = _judged(ranker, rows, kinds, labels[: len(rows)]), defaultdict(list)
    for row in sorted(range(len(boxes)), key=lambda row: (boxes[row].detection.frame or 0, boxes[row].number)):
        rows_of_file[file_id(subjects.ids[row], boxes[row])].append(row)

    def answers_of(row: int, about: Mapping[str, str]) -> list[Answer]:
        id, key, box, label = subjects.ids[row], subjects.keys[row], boxes[row], labels[row]
        if row >= len(rows) and not box.detection.area:
            return plain.without_box(id, key, label, about)
        if label is not None:
            return [plain.of(id, key, box, label)]
        if row >= len(rows):
            return [plain.of(id, key, box, kinds.name_of(kind_of(box.detection)), box.detection.confidence)]
        label, ranks = judged[row]
        state = State.UNKNOWN if ranks[0].get("nearest_class") else kinds.state_of(label)
        if state is State.EMPTY and ranker.options.by:  # Nothing belongs to no group.
            ranks = [ranks[0] | {"class_name": label}]
        return [Answer(id, key, box, state, label, ranks)]

    def frame_at(place: int) -> Frame:
        id, about = survey.frames.ids[place], survey.frames.metadata_of(place)
        picture = file_key(subjects.keys[own[0]]) if (own := rows_of_file[id]) else ""
        answers = [answer for row in own for answer in answers_of(row, about)]
        frame = Frame(id, survey.frames.files[place], about, picture, answers)
        return plain.with_tallies(frame, tallies[picture]) if picture in tallies else frame

    has_events = bool(ranker.options.event) or any(map(is_video, survey.frames.files))
    titles = ["box"] * survey.has_boxes + ["event"] * has_events + ["checked"]
    schema = pa.schema([*schema, *((title, OWN_COLUMNS[title]) for title in titles)])
    return SurveyResult(list(map(frame_at, range(len(survey.frames)))), schema, kinds)


class PlainAnswers:
    """Makes the answers that are a person's or the detector's."""

    def __init__(self, ranker: Ranker, kinds: Kinds, words: Words) -> None:
        self._kinds, self._words, level = kinds, words, ranker.options.by and ranker.level
        self._groups = (
            dict(zip(ranker.names, np.take(level.values, level.of_class).tolist(), strict=True)) if level else {}
        )

    def of(self, id: str, key: str, box: Box, label: str, confidence: float | None = None) -> Answer:
        """Without the detector's `confidence`, the answer is a person's."""
        state, checked = self._kinds.state_of(label), confidence is None
        name = {State.EMPTY: self._kinds.empty, State.REJECTED: self._kinds.rejected}.get(state)
        row = {"class_name": name or self._groups.get(label, label), "probability": 1 if checked else confidence}
        return Answer(id, key, box, state, label, [row | {"rank": 1, "level": CLASS, "accepted": checked}], checked)

    def without_box(self, id: str, key: str, label: str | None, about: Mapping[str, str]) -> list[Answer]:
        """Return the answers for a frame in which the detector found nothing, or that failed."""
        if names := self._lost_boxes(key) or ([] if label is None else [label]):
            return [self.of(id, key, WHOLE, name) for name in names]
        if FAILURE in about:
            return []
        return [replace(self.of(id, key, WHOLE, self._kinds.empty, 1 - float(about.get(DOUBT, 0))), is_guess=False)]

    def _lost_boxes(self, picture: str) -> list[str]:
        """The classes that people gave to boxes of a frame in which the detector now finds none."""
        whole = (own := self._words.get(picture, {})).get(picture)
        boxes = (each for each in own.values() if not whole or each.time > whole.time)
        return [each.label for each in boxes if each.label and self._kinds.state_of(each.label).is_sighting]

    def with_tallies(self, frame: Frame, tallies: Sequence[Statement]) -> Frame:
        """A missed animal lapses when its frame is called empty or rejected afterwards."""
        whole = self._words.get(frame.picture, {}).get(frame.picture)
        is_cleared = whole and whole.label is not None and not self._kinds.state_of(whole.label).is_sighting
        missed = [
            replace(self.of(frame.id, each.subject, WHOLE, each.label or ""), n_missed=each.count)
            for each in tallies
            if each.origin != COUNTED and not (whole and is_cleared and whole.time > each.time)
        ]
        kept = [each for each in frame.answers if not missed or each.box != WHOLE or each.state.is_sighting]
        counts = {each.label or "": each.count for each in tallies if each.origin == COUNTED}
        return replace(frame, answers=[*kept, *missed], counts=counts)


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


def _judged(
    ranker: Ranker, rows: PhotoSet, kinds: Kinds, labels: list[str | None]
) -> tuple[dict[int, Judged], pa.Schema]:
    """Each row's answers, by its place."""
    ranking, device, loaded, best = Ranking(), ranker.device, ranker.loaded, np.zeros(len(rows), int)
    kind, masks = kinds.candidates(rows, device)
    masks = masks[:, ranker.classes] | ~masks[:, ranker.classes].any(1, keepdim=True)
    subjects = _pools(rows, kind) if len(rows) else kind
    # A frame that was called empty, or rejected, says nothing about the animal in the next one.
    apart = np.flatnonzero([label is not None and not kinds.state_of(label).is_sighting for label in labels])
    subjects[apart] = -1 - apart
    order, size = (
        subjects.argsort(stable=True),
        max(1, SCORES_PER_BATCH // max(len(ranker.names), sum(rows.widths.values()))),
    )
    starts, every = np.flatnonzero(np.diff(subjects[order])) + 1, rows.take()
    names = [ranker.names[each] for each in ranker.classes.tolist()]
    number = {name: place for place, name in enumerate(names)}
    for part in np.split(order, starts[np.diff(starts // size, prepend=0) > 0]) if len(rows) else ():
        views = {view: each[part] for view, each in every.items()}
        embeddings = loaded.embed(views, device)
        logs = ranker.scores(embeddings).where(masks[kind[part]], -torch.inf).log_softmax(1).cpu().numpy()
        familiarity = loaded.judge(views, ranker.allowed).cpu().numpy()
        for row, label in enumerate(labels[each] for each in part):
            if (place := number.get(label or "")) is not None:  # The clearest frame of its event.
                logs[row], familiarity[row] = np.where(np.arange(logs.shape[1]) == place, 0, -np.inf), 1
        pooled = pooled_events(logs, familiarity, subjects[part])
        best[part] = pooled[0].argmax(1)
        ranking.extend(ranker.answers(embeddings, *(torch.as_tensor(each, device=device) for each in pooled)))
    table = answer_table(order.astype(str), ranker.names, ranking, ranker.options, ranker.level)
    found = {row: Judged(names[place], []) for row, place in enumerate(best.tolist())}
    for answer in table.to_pylist():
        if answer["probability"] > 0:
            found[int(answer["id"])].ranks.append(answer)
    return found, table.schema
