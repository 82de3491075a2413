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
from zsl.data.photo_set import ADDED, BOX, TRAINING
from zsl.labelling.decisions import rejection
from zsl.labelling.standing import open_logs
from zsl.options.using import FindOptions
from zsl.storage.workspace import Workspace
from zsl.zero_shot.spaces import rows_of, side_by_side

MAX_EXAMPLES = 8
CANDIDATES_PER_CLASS = 100  # among which the examples are chosen


class Gallery:
    def __init__(self, loaded: LoadedRun, device: str, unknown: float | None) -> None:
        self._unknown = unknown
        self.index = index = PhotoIndex(loaded, compute_device(device))
        self.run, self.known, self.label_log = loaded.run, index.known, open_logs(Workspace.of(loaded.run))[0]
        self.cards = ClassCards(self.run, loaded.labelled.catalogue, index.classifier)
        self.examples, self.rejection = self._typical_photos(), rejection(index.names)
        self._reviewing, self._searching = threading.Lock(), threading.Lock()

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
                side_by_side([each[rows[:CANDIDATES_PER_CLASS]] for each in index.views.values()]), dim=-1
            )
            best = (points @ points.mean(0)).argsort(descending=True)[:MAX_EXAMPLES]
            examples[name] = [known.ids[rows[place]] for place in best.tolist()]
        return examples

    def queue(self) -> pa.Table:
        with self._reviewing:
            return self._queue

    @cached_property
    def _queue(self) -> pa.Table:
        return needs_a_look(review_table(self.index, self._unknown))

    def areas(self, id: str) -> list[Area]:
        """The boxes in this photo, if a detector found it. Its further boxes follow it."""
        cells, keys, found = self.known.metadata.get(BOX), self.known.keys, []
        if cells is not None and (first := self.index.row_of(id)) is not None:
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
        predicted = index.classifier.scores(index.classifier.embed(rows_of(index.views, rows[page]))).argmax(1).tolist()
        return total, [
            {
                "id": known.ids[row],
                "score": scores[place] if search else None,
                "origin": known.origins[row],
                "label": known.labels[row] or None,
                "predicted": index.names[number],
            }
            for (place, row), number in zip(list(enumerate(rows))[page], predicted, strict=True)
        ]
