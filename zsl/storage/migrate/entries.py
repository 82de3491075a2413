"""Entries of version 2 as today's. Their labels were on a file's digest, and a later one leant on the first."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from zsl.data.boxes import Box
from zsl.data.entries import Entry, Row
from zsl.data.labels import GIVEN, Statement
from zsl.data.photo_set import ADDED, BOX, INBOX, TRAINING
from zsl.data.subjects import picture_of
from zsl.names import name_key
from zsl.options import ModelSettings
from zsl.storage.bundles import write_bundle
from zsl.storage.migrate.keys import present_key

WITHDRAWN = "withdrawn"


@dataclass(frozen=True)
class Label:
    key: str
    name: str
    origin: str
    id: str
    file: str = ""
    was: str = ""
    metadata: dict[str, str] = field(default_factory=dict)

    @property
    def brings_photo(self) -> bool:
        return self.origin in (GIVEN, INBOX)


@dataclass(frozen=True)
class OldEntry:
    id: str  # A waiting one had that of the run that the page showed.
    training: str
    given: str
    rows: list[Row] = field(default_factory=list)
    labels: list[Label] = field(default_factory=list)
    renamed: dict[str, str] = field(default_factory=dict)
    merges: bool = False
    follows_data: bool = False
    models: dict[str, ModelSettings] = field(default_factory=dict)
    views: dict[str, np.ndarray] = field(default_factory=dict)  # a row for each label that brings a photo

    @staticmethod
    def of(about: dict[str, Any], views: dict[str, np.ndarray]) -> "OldEntry":
        parsed: dict[str, Any] = {
            "rows": [Row(**each) for each in about["rows"]],
            "labels": [Label(**each) for each in about["labels"]],
            "models": {view: ModelSettings(**each) for view, each in about["models"].items()},
        }
        return OldEntry(
            **{name: each for name, each in about.items() if name != "format_version"} | parsed, views=views
        )

    def write(self, path: Path) -> None:
        write_bundle(path, 2, {name: each for name, each in vars(self).items() if name != "views"}, self.views)

    def in_names(self, now: Mapping[str, str]) -> "OldEntry":
        """`now` has the present names by the keys of earlier ones."""

        def present(name: str) -> str:
            return now.get(name_key(name), name)

        labels = [replace(each, name=present(each.name), was=present(each.was)) for each in self.labels]
        return replace(self, rows=[replace(row, name=present(row.name)) for row in self.rows], labels=labels)


class Converter:
    """Takes one catalogue's entries in their order. `pictures` has the pictures' keys by their files' digests."""

    def __init__(self, pictures: Mapping[str, str]) -> None:
        self.pictures = pictures
        self._brought = defaultdict[str, dict[str, tuple[Label, OldEntry, int]]](dict)  # by digest, and by old key

    def entry(self, old: OldEntry, time: int) -> Entry:
        """It has the vectors of each photo that it labels, be they from an earlier entry."""
        for row, label in enumerate(each for each in old.labels if each.brings_photo):
            self._brought[picture_of(label.key)][label.key] = label, old, row
        pairs = [pair for label in old.labels for pair in self._statements(label, old, time)]
        sources = {statement.subject: source for statement, source in pairs if source}
        own = (
            old.rows,
            list({each.subject: each for each, _ in pairs}.values()),
            old.renamed,
            old.merges,
            old.follows_data,
        )
        entry = Entry(old.id, old.training, old.given, *own)
        if not (wanted := [sources[subject] for subject in entry.brought]):
            return entry
        first = old if any(source is old for source, _ in wanted) else wanted[0][0]
        views = {view: np.stack([_vector(view, first, *each) for each in wanted]) for view in first.views}
        return replace(entry, models=first.models, views=views)

    def _statements(
        self, label: Label, old: OldEntry, time: int
    ) -> Iterator[tuple[Statement, tuple[OldEntry, int] | None]]:
        """Each comes with the entry and the row of its vectors. A label on a frame's key held for all its boxes."""
        name, in_data = None if label.origin == WITHDRAWN else label.name, (label.was,) * bool(label.was)
        plain = Statement("", name, TRAINING, time, old.id, label.id, in_data=in_data, for_picture=True)
        brought, is_frame = self._brought[picture_of(label.key)], label.key == picture_of(label.key)
        if label.origin == TRAINING or label.key not in brought:
            if is_frame:  # One on a further box alone never counted.
                yield replace(plain, subject=present_key(label.key, self.pictures, Box.of(""))), None
            return
        origin = GIVEN if label.origin == GIVEN else ADDED
        for key in brought if is_frame and not label.brings_photo else [label.key]:
            first, source, row = brought[key]
            subject = present_key(key, self.pictures, Box.of(first.metadata.get(BOX, "")))
            id = first.id if key == picture_of(key) else first.id.rpartition("#")[0]
            changes: dict[str, Any] = {"subject": subject, "origin": origin, "id": id, "file": first.file}
            yield replace(plain, **changes, metadata=first.metadata), (source, row)


def _vector(view: str, like: OldEntry, source: OldEntry, row: int) -> np.ndarray:
    """Returns (width,), or NaN if the source has no vector of the same model."""
    width = like.views[view].shape[1]
    is_alike = view in source.views and source.models == like.models and source.views[view].shape[1] == width
    return source.views[view][row] if is_alike else np.full(width, np.nan, np.float32)
