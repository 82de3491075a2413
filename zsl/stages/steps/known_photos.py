"""The photos that a run knows: its training photos, the added ones and the inbox's. Nothing is extracted."""

import logging
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import compress
from pathlib import Path

import numpy as np
import torch

from features.backbones import Backbone
from features.errors import TransientError, ZslError
from features.store import Store
from zsl.data.readers import feature_table, open_source
from zsl.data.vectors import Vectors
from zsl.names import name_key, spellings
from zsl.options import absolute
from zsl.stages.steps.vlm import VLM_COLUMN
from zsl.storage.additions import load_additions, settled_photos
from zsl.storage.inbox import Inbox, Predictions
from zsl.storage.ledger import Ledger
from zsl.storage.run import Record, Run
from zsl.storage.weights import load_trained
from zsl.storage.withheld import Withheld
from zsl.storage.workspace import Workspace

log = logging.getLogger("zsl")

TRAINING, TEST, ADDED, INBOX = "training", "test", "added", "inbox"
CPU = torch.device("cpu")


@dataclass(frozen=True)
class KnownPhotos:
    """Every id is distinct. A later photo whose id is taken has its origin before it, as in "inbox:Oak/1.jpg"."""

    vectors: Vectors  # the run's features, read when asked for; labels as the run spells them, "" in the inbox
    origins: list[str]  # TRAINING, TEST, ADDED or INBOX
    files: list[str]  # absolute paths; "" for a photo that came as features

    @property
    def ids(self) -> list[str]:
        return self.vectors.ids

    @property
    def labels(self) -> list[str]:
        return self.vectors.labels

    def row_of(self, id: str) -> int | None:
        """The origin may stand before any id, whether or not it is needed."""
        if (row := self._rows.get(id)) is not None:
            return row
        origin, _, bare = id.partition(":")
        row = self._rows.get(bare)
        return row if row is not None and self.origins[row] == origin else None

    @cached_property
    def _rows(self) -> dict[str, int]:
        return {id: row for row, id in enumerate(self.ids)}


def known_photos(run: Run, with_test: bool = False) -> KnownPhotos:
    """If DATA has gone, its photos are left out with a warning. No id depends on `with_test`."""
    taken = set(Withheld(run, CPU).ids())
    parts = [*_of_data(run, taken, with_test), *_added(run), *_inbox(run)]
    ids = []
    for part in parts:
        for id, origin in zip(part.ids, part.origins, strict=True):
            while id in taken and origin != TEST:
                id = f"{origin}:{id}"
            taken.add(id)
            ids.append(id)
    nothing = Vectors([], [], run.record.n_features, lambda: iter(()))
    vectors = replace(Vectors.join([nothing, *(part.vectors for part in parts if part.ids)]), ids=ids)
    origins, files = [each for part in parts for each in part.origins], [each for part in parts for each in part.files]
    return KnownPhotos(vectors, origins, files)


def _of_data(run: Run, withheld: set[str], with_test: bool) -> Iterator[KnownPhotos]:
    """DATA as it is now: photos that were extracted since the training count too, if their class had photos."""
    record = run.record
    if not record.has_photos:
        return
    data = record.settings["data"]
    try:
        if data != "cub" and not absolute(data).exists():
            raise ZslError(f"They came from {data}, which is not at hand.")
        source = open_source(data, record.settings.get("encoding"))
        if source.vectors:
            of_vlm = [feature_table.read(source.path, True, VLM_COLUMN)] if record.n_vlm_features else []
            vectors = reduce(Vectors.beside, of_vlm, source.vectors)
        else:
            vectors = _stored(run, Path(record.photo_root or str(source.path)))
            vectors = replace(vectors, labels=source.labels_of(vectors.ids))
        if not vectors.ids or vectors.dim != record.n_features:
            raise ZslError(f"This workspace lacks the features that it had of {data}. Train on that again.")
    except ZslError as error:
        log.warning("The training photos of run %s are left out. %s", run.id, error.with_flags())
        return
    spelling = spellings(record.classes)
    class_of = {label: spelling.get(name_key(label), "") for label in set(vectors.labels)}
    decided = {each["id"]: each["label"] or "" for each in record.corrections}
    labels = [decided.get(id, class_of[label]) for id, label in zip(vectors.ids, vectors.labels, strict=True)]
    vectors = replace(vectors, labels=labels)
    seen = set(compress(record.classes, load_trained(run, CPU).seen.tolist()))
    listed = set(source.split.train) if source.split and record.settings["split"] is None else None

    def origin_of(id: str, label: str) -> str:
        if id in withheld:
            return TEST if with_test else ""
        if id in decided:
            return TRAINING if label else ""
        return TRAINING if label in seen and not source.is_test(id) and (listed is None or id in listed) else ""

    origins = list(map(origin_of, vectors.ids, vectors.labels))
    yield _below(record.photo_root, _only(vectors, list(map(bool, origins))), list(filter(None, origins)))


def _added(run: Run) -> Iterator[KnownPhotos]:
    """An added photo's id is its file's path or, without one, its class and its number there."""
    counts: dict[str, int] = {}
    spelling = {name_key(name): name for name in run.record.classes}
    for addition in load_additions(run, CPU):
        name = spelling.setdefault(name_key(addition.name), addition.name)
        if n_photo := len(addition.features):
            start = counts.get(name, 0)
            counts[name] = start + n_photo
            ids = (
                addition.ids or addition.files or [f"{ADDED}:{name}/{start + number + 1}" for number in range(n_photo)]
            )
            vectors = Vectors.of(ids, [name] * n_photo, addition.features.numpy())
            files = Ledger(Workspace.of(run)).copies(addition.files, addition.keys)
            yield KnownPhotos(vectors, [ADDED] * n_photo, files or [""] * n_photo)


def _inbox(run: Run) -> Iterator[KnownPhotos]:
    if inbox := Inbox.of(Workspace.of(run)):
        vectors, is_settled = inbox.vectors(run), settled_photos(run)
        copies = _copies_of_decided(run)
        vectors = _only(vectors, [id not in copies and not is_settled(inbox.folder / id) for id in vectors.ids])
        yield _below(str(inbox.folder), vectors, [INBOX] * len(vectors.ids))


def _copies_of_decided(run: Run) -> set[str]:
    """The inbox's photos that were decided on under another name."""
    keys = {each["key"] for each in run.record.decisions.values() if "key" in each}
    predictions = Predictions(Workspace.of(run))
    state = predictions.state() if keys else None
    return {id for id, digest in predictions.digests(state[0]).items() if digest in keys} if state else set()


def _below(root: str | None, vectors: Vectors, origins: list[str]) -> KnownPhotos:
    files = [f"{root}{os.sep}{id}" if root else "" for id in vectors.ids]
    return KnownPhotos(vectors, origins, files)


def _stored(run: Run, root: Path) -> Vectors:
    """The photos below `root` that all the run's stores have. It takes no lock, so as not to wait for an extraction."""
    parts = [_vectors_in(Store(Workspace.of(run).features, root, model)) for model in _models(run.record)]
    shared = set.intersection(*(set(part.ids) for part in parts))
    return reduce(Vectors.beside, (_only(part, [id in shared for id in part.ids]) for part in parts))


def _models(record: Record) -> list[Backbone]:
    """As much of each as names its store. The model itself need not be on this machine."""
    keys = {"backbone": record.backbone_key, "vlm": record.vlm_key}
    return [Backbone(record.settings[role], Path(), "", key) for role, key in keys.items() if key]


def _vectors_in(store: Store) -> Vectors:
    changed = TransientError(f"{store.folder} changed while it was being read. Run again.")

    def chunks() -> Iterator[np.ndarray]:
        try:
            yield from store.chunks()
        except FileNotFoundError as error:
            raise changed from error

    store.load()
    try:
        ids = store.ids()
    except FileNotFoundError as error:
        raise changed from error
    return Vectors(ids, [""] * len(ids), next(chunks()).shape[1] if ids else 0, chunks)


def _only(vectors: Vectors, chosen: list[bool]) -> Vectors:
    mask = np.array(chosen, bool)

    def chunks() -> Iterator[np.ndarray]:
        start = 0
        for chunk in vectors.chunks():
            if (rows := mask[start : (start := start + len(chunk))]).any():
                yield chunk[rows]

    ids, labels = list(compress(vectors.ids, chosen)), list(compress(vectors.labels, chosen))
    return vectors if mask.all() else Vectors(ids, labels, vectors.dim, chunks)
