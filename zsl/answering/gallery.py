"""What the page shows of one run and its photos. Several threads may use a gallery at once."""

import threading
from collections import Counter
from collections.abc import Collection
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from torch.nn.functional import normalize

from features.cuts import Area
from features.hardware import compute_device
from zsl.answering.accepted_rows import with_accepted_apart
from zsl.answering.class_cards import ClassCards
from zsl.answering.inbox_survey import InboxSurvey
from zsl.answering.loaded_run import LoadedRun
from zsl.answering.photo_index import PhotoIndex
from zsl.answering.photo_search import ranked
from zsl.answering.review import needs_a_look, review_table
from zsl.answering.survey_review import first_of_each, with_predictions
from zsl.data.boxes import box_at
from zsl.data.decisions import KEY_PREFIX
from zsl.data.photo_set import ADDED, BOX, EVENT, INBOX, TRAINING
from zsl.data.subjects import picture_of
from zsl.labelling.desk import Desk
from zsl.options.using import UNCERTAIN, FindOptions
from zsl.registry import outputs_among
from zsl.zero_shot.spaces import rows_of, side_by_side

MAX_EXAMPLES = 8
MANY_PHOTOS = 5000  # Below this, the whole review takes a moment.
SAMPLE = 512  # of the inbox's photos, from which the first questions come
CANDIDATES_PER_CLASS = 100  # among which the examples are chosen


class Gallery:
    def __init__(self, loaded: LoadedRun, device: str, unknown: float | None, accept: float | None) -> None:
        self._unknown, self.accept = unknown, accept
        self.index = index = PhotoIndex(loaded, compute_device(device))
        self.run, self.known = loaded.run, index.known
        self.desk, self.survey = Desk(index.subjects), InboxSurvey.of(loaded, unknown, device)
        self.cards = ClassCards(self.run, loaded.labelled.catalogue, index.classifier)
        self._locks, self._searching = {INBOX: threading.Lock(), TRAINING: threading.Lock()}, threading.Lock()
        self._queues: dict[str, pa.Table] = {}
        self._examples: dict[str, list[str]] | None = None
        self._loading = threading.Lock()
        self._sample: PhotoIndex | None = None
        self._first_questions: pa.Table | None = None
        if len(self.known) < MANY_PHOTOS:
            self._load_vectors()
        elif len((sample := index.of_inbox_sample(SAMPLE)).known):
            self._sample, self._first_questions = sample, review_table(sample, unknown, [INBOX], self.survey)

    def _load_vectors(self) -> None:
        """One thread reads them, and the others wait for it."""
        with self._loading:
            if self._examples is None:
                self._examples = self._typical_photos()

    def examples(self, name: str) -> list[str]:
        """The ids of a class's typical photos or, until the vectors are in memory, of its first ones."""
        if self._examples is not None:
            return self._examples.get(name, [])
        rows = (self.index.labels == self.cards.number.get(name, -2)).nonzero()[:CANDIDATES_PER_CLASS, 0].tolist()
        own = (row for row in rows if self.known.files[row] and self.known.origins[row] in (TRAINING, ADDED))
        return list(dict.fromkeys(self.known.ids[row] for row in own))[:MAX_EXAMPLES]

    def first_questions(self) -> pa.Table | None:
        """The review of a sample of the inbox, for as long as that of the whole inbox is being worked out."""
        return None if INBOX in self._queues else self._first_questions

    def n_photos(self) -> Counter[str]:
        """By origin. A frame counts once, however many boxes it has."""
        return Counter(self.known.origins[self._leads])

    @cached_property
    def n_frames(self) -> Counter[str]:
        """By class, if there are boxes."""
        known = self.known
        rows = np.flatnonzero(known.are(TRAINING, ADDED) & (BOX in known.metadata))
        return Counter(label for label, _ in {(known.labels[row], picture_of(known.keys[row])) for row in rows})

    @cached_property
    def _leads(self) -> np.ndarray:
        """A mask (n_photo,) of each frame's first box."""
        return first_of_each(self.known.ids) if BOX in self.known.metadata else np.ones(len(self.known), bool)

    def _typical_photos(self) -> dict[str, list[str]]:
        """For each class, the ids of the photos nearest its mean, so that a wrongly labelled one is not shown."""
        index, known, views = self.index, self.known, outputs_among(self.index.views)
        members = dict[str, list[int]]()
        for row in index.rows_from(TRAINING, ADDED).tolist():
            if known.files[row]:
                members.setdefault(known.labels[row], []).append(row)
        examples = {}
        for name, rows in members.items():
            points = normalize(
                side_by_side([each[rows[:CANDIDATES_PER_CLASS]] for each in views.values()]),
                dim=-1,
            )
            best = (points @ points.mean(0)).argsort(descending=True)[:MAX_EXAMPLES]
            examples[name] = list(dict.fromkeys(known.ids[rows[place]] for place in best.tolist()))
        return examples

    def queue(self, is_patient: bool = True) -> tuple[pa.Table, bool]:
        """The review, and whether it is whole. The inbox's part is the quicker, and may be had without the other."""
        parts = [self._queue_of(INBOX)]
        if is_patient or TRAINING in self._queues or len(self.known) < MANY_PHOTOS:
            parts.append(self._queue_of(TRAINING, ADDED))
        return pa.concat_tables(parts), len(parts) > 1

    def _queue_of(self, *origins: str) -> pa.Table:
        self._load_vectors()
        with self._locks[origins[0]]:
            if origins[0] not in self._queues:
                rows = needs_a_look(review_table(self.index, self._unknown, origins, self.survey))
                self._queues[origins[0]] = (
                    with_accepted_apart(rows, self.index, self.accept) if INBOX in origins else rows
                )
            return self._queues[origins[0]]

    @cached_property
    def grid_order(self) -> list[str]:
        """The classes with the fewest photos first, and of those the ones whose inbox photos are surest."""
        inbox = self._queue_of(INBOX).filter(pc.field("reason") == UNCERTAIN)
        rows = inbox.group_by("suggested").aggregate([("probability", "mean")]).to_pylist()
        rows.sort(key=lambda row: (self.cards.n_photos[row["suggested"]], -row["probability_mean"]))
        return [row["suggested"] for row in rows]

    def typical_first(
        self, photos: list[dict[str, Any]], name: str | None, n_rival: int
    ) -> tuple[list[dict[str, Any]], list[str]]:
        """By their likeness to the class's photos and to each other, where the likelier ones count for more.

        Also gives the other classes that they are likeliest to be.
        """
        if not photos:
            return photos, []
        index, number = self.index, self.cards.number.get(name or "", -2)
        rows = torch.tensor([index.row_by_key[each["key"]] for each in photos], device=index.device)
        (probabilities,) = index.of_scores(lambda scores: [scores.softmax(1)], rows)
        weights = probabilities[:, number].square() if name else torch.ones_like(probabilities[:, 0])
        points, own = index.points_of(rows), index.points_of((index.labels == number).nonzero()[:, 0])
        order, sums = (points @ (weights @ points + own.sum(0))).argsort(descending=True), probabilities.sum(0)
        rivals = [
            each for each in sums.argsort(descending=True)[: n_rival + 1].tolist() if each != number and sums[each] > 0
        ]
        return [photos[place] for place in order.tolist()], [index.names[each] for each in rivals[:n_rival]]

    def labels_of(self, keys: dict[str, str]) -> dict[str, str]:
        """Of the photos that have these keys and a label, by the same ids."""
        words = self.desk.words()
        return {id: label for id, key in keys.items() if (label := self.desk.shown(key, words))}

    def file_of(self, id: str, boxes: Collection[int], key: str = "") -> tuple[str, list[Area], int | None] | None:
        """A known photo's path, the areas of these boxes in it, by default of all, and its number in a video."""
        photos = self.desk.known.photos
        if not (rows := self.desk.known.frame(id, key)):
            return None
        own = (box_at(photos, row) for row in rows)
        areas = (box.detection.area for box in own if not boxes or box.number in boxes)
        return photos.files[rows[0]], list(dict.fromkeys(filter(None, areas))), box_at(photos, rows[0]).detection.frame

    def likeliest(self, key: str, top: int) -> dict[str, float]:
        """A stored subject's classes, with their probabilities."""
        index = self._sample if self._sample and key in self._sample.row_by_key else self.index
        scores = index.classifier.scores(index.embeddings[[index.row_by_key[key]]])[0]
        values, numbers = (each.tolist() for each in scores.softmax(0).topk(min(top, int(scores.isfinite().sum()))))
        return {index.names[number]: value for number, value in zip(numbers, values, strict=True)}

    def photos(
        self, search: FindOptions | None, origins: list[str], label: str | None, page: slice
    ) -> tuple[int, list[dict[str, Any]]]:
        """How many photos have one of these origins and this label, and a page of them: the best, or in their order."""
        self._load_vectors()
        index, known = self.index, self.known
        among = torch.as_tensor(known.are(*origins), device=index.device)
        if label is not None:
            among &= index.labels == self.cards.number.get(label, -2)
        if BOX in known.metadata and (label is not None or not search):  # A search may want any of a frame's boxes.
            among[among.clone()] = torch.as_tensor(first_of_each(known.ids[among.numpy()]), device=index.device)
        if not (total := int(among.sum())):
            return 0, []
        with self._searching:
            rows, scores = ranked(index, search, among) if search else (among.nonzero()[: page.stop, 0].tolist(), [])
        words, keys = self.desk.words(), known.keys
        views = rows_of(index.views, rows[page])
        predicted = index.classifier.scores(index.classifier.embed(views)).argmax(1).tolist()
        is_unknown = (index.loaded.judge(views, index.classifier.known) <= (self._unknown or -1)).tolist()
        found = [
            {
                "id": known.ids[row],
                "box": box_at(known, row).shown,
                "score": scores[place] if search else None,
                "origin": known.origins[row],
                "key": KEY_PREFIX + keys[row],
                "label": self.desk.shown(keys[row], words),
                "predicted": index.names[number],
                "is_unknown": unknown,
                "event": known.metadata_of(row).get(EVENT),
            }
            for (place, row), number, unknown in zip(list(enumerate(rows))[page], predicted, is_unknown, strict=True)
        ]
        return total, with_predictions(found, self.survey, words) if self.survey else found
