"""What a person is told of a run's classes: their rows of the sheet, in words."""

from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

import numpy as np

from features.errors import ZslError
from zsl.answering.class_search import find_prototypes
from zsl.data.catalogue import Catalogue
from zsl.data.sheets.attributes import columns_of, wording
from zsl.names import name_key
from zsl.options import SearchOptions
from zsl.search_words import search_key, stems
from zsl.storage.run import Run
from zsl.zero_shot.classifier import Classifier

GOOD_FIT = 0.75
LONG = 40  # characters, from which a cell may be the prose itself


class Searchable(NamedTuple):
    """A class's words. Each text but `name` has a space at either end, so that `in` finds whole words."""

    name: str  # its `search_key`
    name_stems: str
    cells: dict[str, str]  # the stems, by column
    prose: str  # the stems
    everything: str  # the `search_key` of all of them

    def rank(self, key: str, words: list[str]) -> int | None:
        """How well a search fits, from 0 for the name itself, or None. `words` are the stems of `key`."""
        phrase, row = f" {' '.join(words)} ", self.name_stems + "".join(self.cells.values())
        if not all(word in self.everything for word in words) and key.replace(" ", "") not in self.name.replace(
            " ", ""
        ):
            return None
        fits = (
            key == self.name,
            phrase == self.name_stems,
            self.name_stems.endswith(phrase),  # "Green apple" is an apple, and "Apple juice" is none.
            phrase in self.cells.values(),
            all(f" {word} " in self.name_stems for word in words),
            all(f" {word} " in row for word in words),
            all(f" {word}" in f" {self.name}" for word in key.split()),
            all(f" {word} " in row + self.prose for word in words),
            key.replace(" ", "") in self.name.replace(" ", "") or all(word in self.name_stems for word in words),
            all(f" {word}" in self.everything for word in key.split()),
        )
        return next((rank for rank, holds in enumerate(fits) if holds), None)


class ClassCards:
    def __init__(self, run: Run, catalogue: Catalogue, classifier: Classifier) -> None:
        self._run, self._catalogue, names = run, catalogue, run.record.classes
        self.number = {name: number for number, name in enumerate(names)}
        self.n_photos: dict[str, int] = dict(zip(names, classifier.n_photos.tolist(), strict=True))
        known = (name for name, is_known in zip(names, classifier.known.tolist(), strict=True) if is_known)
        self._keys = dict(sorted(((name, name_key(name)) for name in known), key=lambda each: each[1]))

    def matching(self, text: str) -> list[str]:
        """The classes that have all these words, the best fit first. If none has, those whose attributes fit them."""
        if not (key := search_key(text)):
            return [name for name, own in self._keys.items() if name_key(text) in own]
        words = stems(key).split()
        ranks = {name: rank for name, each in self._searchable.items() if (rank := each.rank(key, words)) is not None}
        if names := sorted(ranks, key=lambda name: (ranks[name], len(name))):
            return names
        with suppress(ZslError):
            found = find_prototypes(self._run, SearchOptions(search=text, top=len(self._keys)))
            names = [
                row["class_name"] for row in found.select(["class_name", "fit"]).to_pylist() if row["fit"] >= GOOD_FIT
            ]
        return names

    def found_in(self, name: str, text: str) -> str | None:
        """Where a class has the words of a search that its name lacks: a cell, or its prose."""
        if not (text and (own := self._searchable.get(name))):
            return None
        if not (words := [word for word in stems(search_key(text)).split() if word not in own.name]):
            return None
        cells = self._catalogue.classes[name].cells
        found = (f"{title}: {cells[title]}" for title, cell in own.cells.items() if f" {words[0]}" in cell)
        return next(found, "Only in its description" if f" {words[0]}" in own.prose else None)

    @cached_property
    def _searchable(self) -> dict[str, Searchable]:
        def spaced(text: str) -> str:
            return f" {stems(search_key(text))} "

        found = {}
        for name in self._keys:
            cells, text = self._catalogue.classes[name].cells, self._catalogue.classes[name].text
            everything = f" {search_key(' '.join([name, text.name, text.prose, *cells.values()]))} "
            short = {title: spaced(cell) for title, cell in cells.items() if cell not in text.prose or len(cell) < LONG}
            found[name] = Searchable(
                search_key(name), spaced(name), short, spaced(f"{text.name} {text.prose}"), everything
            )
        return found

    def row(self, name: str) -> dict[str, str]:
        """By column, without those that are unknown."""
        vector, attributes = self._catalogue.classes[name].values, self._catalogue.attributes
        return {
            title: f"{wording(attributes, vector, column)} {attributes[column[0]].unit}".strip()
            for title, column in columns_of(attributes).items()
            if not np.isnan(vector[column]).all()
        }

    def prose(self, name: str) -> str:
        return self._catalogue.classes[name].text.prose
