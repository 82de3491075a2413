"""What the page shows of one run and its photos. Several threads may use a gallery at once."""

import threading
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from torch.nn.functional import normalize

from features.hardware import compute_device
from zsl.options.review import FindOptions
from zsl.stages.find import ranked
from zsl.stages.review import needs_a_look, rejection, review_table
from zsl.stages.steps.class_cards import ClassCards
from zsl.stages.steps.known_photos import ADDED, TRAINING, known_photos
from zsl.stages.steps.loaded_run import LoadedRun
from zsl.stages.steps.photo_index import PhotoIndex

MAX_EXAMPLES = 8
CANDIDATES_PER_CLASS = 100  # among which the examples are chosen


class Gallery:
    def __init__(self, loaded: LoadedRun, device: str) -> None:
        self.run, self.known = loaded.run, known_photos(loaded.run, with_test=True)
        self.index = index = PhotoIndex(loaded, self.known, compute_device(device))
        self.cards = ClassCards(self.run, index.names, index.classifier)
        self.examples, self.rejection = self._typical_photos(), rejection(index.names)
        self._origins = np.array(self.known.origins, str)
        self._reviewing, self._searching = threading.Lock(), threading.Lock()

    def _typical_photos(self) -> dict[str, list[str]]:
        """For each class, the ids of the photos nearest its mean, so that a wrongly labelled one is not shown."""
        index, known = self.index, self.known
        features, rows_of = index.features, dict[str, list[int]]()
        for row in index.rows_from(TRAINING, ADDED).tolist():
            if known.files[row]:
                rows_of.setdefault(known.labels[row], []).append(row)
        examples = {}
        for name, rows in rows_of.items():
            points = normalize(features[rows[:CANDIDATES_PER_CLASS]].nan_to_num(0), dim=-1)
            best = (points @ points.mean(0)).argsort(descending=True)[:MAX_EXAMPLES]
            examples[name] = [known.ids[rows[place]] for place in best.tolist()]
        return examples

    def queue(self) -> pa.Table:
        with self._reviewing:
            return self._queue

    @cached_property
    def _queue(self) -> pa.Table:
        return needs_a_look(review_table(self.index))

    def likeliest(self, id: str, top: int) -> dict[str, float]:
        """A stored photo's classes, with their probabilities."""
        index = self.index
        scores = index.classifier.scores(index.embeddings[[self.known.row_of(id)]])[0]
        values, numbers = (each.tolist() for each in scores.softmax(0).topk(min(top, int(scores.isfinite().sum()))))
        return {index.names[number]: value for number, value in zip(numbers, values, strict=True)}

    def photos(
        self, search: FindOptions | None, origins: list[str], label: str | None, page: slice
    ) -> tuple[int, list[dict[str, Any]]]:
        """How many photos have one of these origins and this label, and a page of them: the best, or in their order."""
        index, known = self.index, self.known
        among = torch.as_tensor(np.isin(self._origins, origins), device=index.device)
        if label is not None:
            among &= index.labels == self.cards.number.get(label, -2)
        if not (total := int(among.sum())):
            return 0, []
        with self._searching:
            rows, scores = ranked(index, search, among) if search else (among.nonzero()[: page.stop, 0].tolist(), [])
        predicted = index.classifier.scores(index.classifier.embed(index.features[rows[page]])).argmax(1).tolist()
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
