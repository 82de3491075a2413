"""What the page shows of one run and its photos. Several threads may use a gallery at once."""

import threading
from functools import cached_property
from typing import Any

import pyarrow as pa
import torch
from torch.nn.functional import normalize

from features.cuts import Area
from features.hardware import compute_device
from zsl.answering.class_cards import ClassCards
from zsl.answering.loaded_run import LoadedRun
from zsl.answering.photo_index import PhotoIndex
from zsl.answering.photo_search import ranked
from zsl.answering.review import needs_a_look, review_table
from zsl.data.boxes import Box
from zsl.data.decisions import KEY_PREFIX
from zsl.data.labels import latest_labels
from zsl.data.photo_set import ADDED, BOX, INBOX, TRAINING
from zsl.labelling.desk import Desk
from zsl.labelling.standing import open_logs
from zsl.options.using import FindOptions
from zsl.registry import outputs_among
from zsl.storage.workspace import Workspace
from zsl.zero_shot.spaces import rows_of, side_by_side

MAX_EXAMPLES = 8
MANY_PHOTOS = 5000  # Below this, the whole review takes a moment.
CANDIDATES_PER_CLASS = 100  # among which the examples are chosen


class Gallery:
    def __init__(self, loaded: LoadedRun, device: str, unknown: float | None) -> None:
        self._unknown = unknown
        self.index = index = PhotoIndex(loaded, compute_device(device))
        self.run, self.known = loaded.run, index.known
        self.desk = Desk(index.decider, open_logs(Workspace.of(loaded.run))[0])
        self.cards = ClassCards(self.run, loaded.labelled.catalogue, index.classifier)
        self.examples = self._typical_photos()
        self._locks, self._searching = {INBOX: threading.Lock(), TRAINING: threading.Lock()}, threading.Lock()
        self._queues: dict[str, pa.Table] = {}

    def _typical_photos(self) -> dict[str, list[str]]:
        """For each class, the ids of the photos nearest its mean, so that a wrongly labelled one is not shown."""
        index, known = self.index, self.known
        members = dict[str, list[int]]()
        for row in index.rows_from(TRAINING, ADDED).tolist():
            if known.files[row]:
                members.setdefault(known.labels[row], []).append(row)
        examples = {}
        for name, rows in members.items():
            points = normalize(
                side_by_side([each[rows[:CANDIDATES_PER_CLASS]] for each in outputs_among(index.views).values()]),
                dim=-1,
            )
            best = (points @ points.mean(0)).argsort(descending=True)[:MAX_EXAMPLES]
            examples[name] = [known.ids[rows[place]] for place in best.tolist()]
        return examples

    def queue(self, is_patient: bool = True) -> tuple[pa.Table, bool]:
        """The review, and whether it is whole. The inbox's part is the quicker, and may be had without the other."""
        parts = [self._queue_of(INBOX)]
        if is_patient or TRAINING in self._queues or len(self.known) < MANY_PHOTOS:
            parts.append(self._queue_of(TRAINING, ADDED))
        return pa.concat_tables(parts), len(parts) > 1

    def _queue_of(self, *origins: str) -> pa.Table:
        with self._locks[origins[0]]:
            if origins[0] not in self._queues:
                self._queues[origins[0]] = needs_a_look(review_table(self.index, self._unknown, origins))
            return self._queues[origins[0]]

    @cached_property
    def grid_order(self) -> list[str]:
        """The classes with the fewest photos first, and of those the ones whose inbox photos are surest."""
        rows = self._queue_of(INBOX).group_by("suggested").aggregate([("probability", "mean")]).drop_null().to_pylist()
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
        rows = torch.tensor([index.row_of(each["id"]) for each in photos], device=index.device)
        (probabilities,) = index.of_scores(lambda scores: [scores.softmax(1)], rows)
        weights = probabilities[:, number].square() if name else torch.ones_like(probabilities[:, 0])
        points, own = index.points_of(rows), index.points_of((index.labels == number).nonzero()[:, 0])
        order, sums = (points @ (weights @ points + own.sum(0))).argsort(descending=True), probabilities.sum(0)
        rivals = [
            each for each in sums.argsort(descending=True)[: n_rival + 1].tolist() if each != number and sums[each] > 0
        ]
        return [photos[place] for place in order.tolist()], [index.names[each] for each in rivals[:n_rival]]

    @cached_property
    def _desk_rows(self) -> dict[str, int]:
        return {id: row for row, id in enumerate(self.desk.known.ids)}

    def desk_row(self, id: str) -> int | None:
        """Among all known photos, the rejected ones too."""
        key = None if id in self._desk_rows else self.desk.decider.key_of(id)
        return self.desk.decider.first_row(key) if key else self._desk_rows.get(id)

    def labels_of(self, keys: dict[str, str]) -> dict[str, str]:
        """Of the photos that have these contents and a label, by the same ids."""
        label_of, waiting = self.desk.labels(), latest_labels(self.desk.waiting())
        rows = {id: self.desk.decider.first_row(key) for id, key in keys.items()}
        uploaded = {id: waiting[key].name for id, key in keys.items() if key in waiting}
        found = uploaded | {id: label_of(row) for id, row in rows.items() if row is not None}
        return {id: label for id, label in found.items() if label}

    def areas(self, id: str) -> list[Area]:
        """The boxes in this photo, if a detector found it. Its further boxes follow it."""
        cells, keys, found = self.desk.known.metadata.get(BOX), self.desk.known.keys, []
        if cells is not None and (first := self.desk_row(id)) is not None:
            for row in range(first, len(keys)):
                if row > first and not keys[row].startswith(f"{keys[first]}#"):
                    break
                found.append(Box.of(cells[row]).detection.area)
        return list(filter(None, found))

    def likeliest(self, id: str, top: int) -> dict[str, float]:
        """A stored photo's classes, with their probabilities."""
        index = self.index
        scores = index.classifier.scores(index.embeddings[[index.row_of(id)]])[0]
        values, numbers = (each.tolist() for each in scores.softmax(0).topk(min(top, int(scores.isfinite().sum()))))
        return {index.names[number]: value for number, value in zip(numbers, values, strict=True)}

    def photos(
        self, search: FindOptions | None, origins: list[str], label: str | None, page: slice
    ) -> tuple[int, list[dict[str, Any]]]:
        """How many photos have one of these origins and this label, and a page of them: the best, or in their order."""
        index, known = self.index, self.known
        among = torch.as_tensor(known.are(*origins), device=index.device)
        if label is not None:
            among &= index.labels == self.cards.number.get(label, -2)
        if not (total := int(among.sum())):
            return 0, []
        with self._searching:
            rows, scores = ranked(index, search, among) if search else (among.nonzero()[: page.stop, 0].tolist(), [])
        label_of, keys = self.desk.labels(), known.keys
        predicted = index.classifier.scores(index.classifier.embed(rows_of(index.views, rows[page]))).argmax(1).tolist()
        return total, [
            {
                "id": known.ids[row],
                "score": scores[place] if search else None,
                "origin": known.origins[row],
                "key": KEY_PREFIX + keys[row],
                "label": label_of(self._desk_rows[known.ids[row]]),
                "predicted": index.names[number],
            }
            for (place, row), number in zip(list(enumerate(rows))[page], predicted, strict=True)
        ]
