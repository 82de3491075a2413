"""A run's training photos, as decisions and added photos are held against them."""

import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Self

import numpy as np
import torch

from features.photos import digest
from zsl.data.catalogue import Catalogue
from zsl.data.vectors import Vectors
from zsl.names import listing, name_key
from zsl.options import absolute
from zsl.stages.steps.known_photos import TRAINING, known_photos
from zsl.storage.additions import Correction
from zsl.storage.examples import load_examples, were_trained_on
from zsl.storage.ledger import Entry, Photo, Space, mark_of
from zsl.storage.run import Record, Run

log = logging.getLogger("zsl")

MIN_COSINE_OF_COPIES = 0.99  # Precisions and batches move a photo's features by far less.


@dataclass(frozen=True)
class DataPhotos:
    ids: list[str]
    labels: list[str]
    is_fitted: np.ndarray  # (n_photo,)
    take: Callable[[np.ndarray], np.ndarray]  # from distinct rows (n_row,) to features (n_row, n_feature)
    root: str | None

    @classmethod
    def of_catalogue(cls, catalogue: Catalogue, vectors: Vectors, root: str | None) -> Self:
        labels = [catalogue.names[label] for label in catalogue.labels.tolist()]
        return cls(catalogue.ids, labels, ~catalogue.withheld, lambda rows: vectors.take(catalogue.rows[rows]), root)

    @classmethod
    def of_run(cls, run: Run) -> Self:
        """If DATA is not at hand, the run's own sample, which has no ids."""
        data = run.record.settings["data"]
        known = known_photos(run) if data and (data == "cub" or absolute(data).exists()) else None
        if known and (rows := np.flatnonzero(np.array(known.origins) == TRAINING)).size:
            ids, labels = [known.ids[row] for row in rows], [known.labels[row] for row in rows]
            take = known.vectors.take
            return cls(ids, labels, were_trained_on(run, ids), lambda some: take(rows[some]), run.record.photo_root)
        features, numbers = load_examples(run, torch.device("cpu"))
        labels = [run.record.classes[number] for number in numbers.tolist()]
        return cls([""] * len(labels), labels, np.ones(len(labels), bool), features.numpy().__getitem__, None)

    def holds(self, photos: list[Photo], features: np.ndarray) -> list[bool]:
        """Whether each was fitted on, in the same class. Likeness is not enough: files or features must be equal."""
        members: dict[str, list[int]] = {name_key(str(photo.label)): [] for photo in photos}
        keys = {label: name_key(label) for label in set(self.labels)}
        rows = np.flatnonzero(self.is_fitted & np.array([keys[each] in members for each in self.labels], bool))
        for place, row in enumerate(rows):
            members[keys[self.labels[row]]].append(place)
        known, digest_of, found = self.take(rows), cache(self._digest), []
        for photo, whole in zip(photos, features, strict=True):
            if not (places := members[name_key(str(photo.label))]):
                found.append(False)
                continue
            others, vector = known[places][:, ~np.isnan(whole)], whole[~np.isnan(whole)]
            is_near = others @ vector >= MIN_COSINE_OF_COPIES * np.linalg.norm(others, axis=1) * np.linalg.norm(vector)
            if photo.file and self.root:
                found.append(any(digest_of(row) == photo.key for row in rows[places][is_near]))
            else:
                found.append(bool((others[is_near] == vector).all(1).any()))
        return found

    def corrections(
        self, decisions: Iterable[tuple[Entry, Photo]], record: Record, name_now: Callable[[str], str]
    ) -> list[Correction]:
        """For the decisions whose photos are still there, with the label that they had. The rest have lapsed."""
        decisions, row_of = list(decisions), {id: row for row, id in enumerate(self.ids)}
        renamed = {name_now(photo.was) for _, photo in decisions if name_now(photo.was) != photo.was}
        moved = {(label, _name(self.ids[row])): row for row, label in enumerate(self.labels) if label in renamed}
        chosen, lapsed = {}, []
        for entry, photo in decisions:
            row = row_of.get(photo.id, moved.get((name_now(photo.was), _name(photo.id))))
            if row is not None and self.labels[row] == name_now(photo.was):
                chosen[row] = entry, photo
            elif row is not None and self.labels[row] != name_now(photo.label or ""):
                lapsed.append(photo.id)
        found = []
        for (row, (entry, photo)), features in zip(chosen.items(), self.take(np.array([*chosen], int)), strict=True):
            if photo.file and self.root:
                is_same = self._digest(row) == photo.key
            else:
                can_tell = entry.space.shares_backbone(Space.of(record))
                is_same = not can_tell or mark_of(features[: record.n_backbone_features]) == photo.mark
            if is_same:
                given, label = self.labels[row], photo.label and name_now(photo.label)
                fitted = given if self.is_fitted[row] else None
                found.append(Correction(self.ids[row], given, fitted, label, photo.key, torch.from_numpy(features)))
            else:
                lapsed.append(photo.id)
        if lapsed:
            log.warning("The decisions on %s lapse, as those photos or their labels have changed.", listing(lapsed))
        return found

    def _digest(self, row: int) -> str:
        file = Path(str(self.root), self.ids[row])
        return digest(file) if file.is_file() else ""


def _name(id: str) -> str:
    return PurePosixPath(id).name


def corrected(catalogue: Catalogue, corrections: list[Correction]) -> tuple[Catalogue, list[Correction]]:
    """The catalogue with the decided labels, and the corrections with what will be fitted.

    A photo that goes to an added or a withheld class is left out of the fitting, and laid over it as added ones are.
    """
    if not corrections:
        return catalogue, []
    row_of, index = {id: row for row, id in enumerate(catalogue.ids)}, {n: k for k, n in enumerate(catalogue.names)}
    is_tested = np.bincount(catalogue.labels[catalogue.withheld], minlength=len(index)) > 0
    is_withheld, labels, settled = is_tested & (catalogue.n_photos == 0), catalogue.labels.copy(), []
    for each in corrections:
        row, label = row_of[each.id], index.get(each.label or "", -1)
        if catalogue.withheld[row]:
            labels[row] = label
            continue
        labels[row] = -1 if label < 0 or is_withheld[label] else label
        settled.append(replace(each, fitted=each.label if labels[row] >= 0 else None))
    kept = labels >= 0
    ids = [id for id, is_kept in zip(catalogue.ids, kept, strict=True) if is_kept]
    rows, withheld = catalogue.rows[kept], catalogue.withheld[kept]
    return replace(catalogue, ids=ids, rows=rows, labels=labels[kept], withheld=withheld), settled
