"""What a person is told of a run's classes: their rows of the sheet, in words."""

from contextlib import suppress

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
        """The classes whose names hold all these words or, if none does, whose attributes fit them."""
        words = name_key(text).replace("-", " ").split()
        names = [name for name, key in self._keys.items() if all(word in key for word in words)]
        if names:
            return sorted(names, key=lambda name: not self._keys[name].startswith(words[0])) if words else names
        with suppress(ZslError):
            found = find_prototypes(self._run, SearchOptions(search=text, top=len(self._keys)))
            names = [
                row["class_name"] for row in found.select(["class_name", "fit"]).to_pylist() if row["fit"] >= GOOD_FIT
            ]
        return names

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
