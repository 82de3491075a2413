"""What a person is told of a run's classes: their rows of the sheet, in words."""

import re
from contextlib import suppress
from functools import cached_property

import numpy as np

from features.errors import ZslError
from zsl.answering.class_search import find_prototypes
from zsl.data.catalogue import Catalogue
from zsl.data.sheets.attributes import columns_of, wording
from zsl.names import name_key
from zsl.options import SearchOptions
from zsl.storage.run import Run
from zsl.zero_shot.classifier import Classifier

GOOD_FIT = 0.75


class ClassCards:
    def __init__(self, run: Run, catalogue: Catalogue, classifier: Classifier) -> None:
        self._run, self._catalogue, names = run, catalogue, run.record.classes
        self.number = {name: number for number, name in enumerate(names)}
        self.n_photos: dict[str, int] = dict(zip(names, classifier.n_photos.tolist(), strict=True))
        known = (name for name, is_known in zip(names, classifier.known.tolist(), strict=True) if is_known)
        self._keys = dict(sorted(((name, name_key(name)) for name in known), key=lambda each: each[1]))

    def matching(self, text: str) -> list[str]:
        """The classes that have all these words, in their names first and then in their rows or prose.

        If none has, those whose attributes fit the words.
        """
        words, whole = [_singular(word) for word in re.findall(r"\w+", name_key(text))], name_key(text)
        named = [
            name for name, key in self._keys.items() if whole in key or (words and all(word in key for word in words))
        ]
        if not whole:
            return named
        named.sort(key=lambda name: (self._keys[name] != whole, not self._keys[name].startswith(whole), len(name)))
        starts = [re.compile(rf"\b{re.escape(word)}") for word in words]
        described = (name for name, said in self._said.items() if starts and all(each.search(said) for each in starts))
        if names := list(dict.fromkeys([*named, *described])):
            return names
        with suppress(ZslError):
            found = find_prototypes(self._run, SearchOptions(search=text, top=len(self._keys)))
            names = [
                row["class_name"] for row in found.select(["class_name", "fit"]).to_pylist() if row["fit"] >= GOOD_FIT
            ]
        return names

    @cached_property
    def _said(self) -> dict[str, str]:
        classes = ((name, self._catalogue.classes[name]) for name in self._keys)
        return {
            name: name_key(" ".join([name, each.text.name, each.text.prose, *each.cells.values()]))
            for name, each in classes
        }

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


def _singular(word: str) -> str:
    """What an English plural shares with its singular, such as "berr" of "berries"."""
    return re.sub(r"(?<=...)(ies|(?:(?<=[sxzo])|(?<=[cs]h))es|(?<!s)s)$", "", word)
