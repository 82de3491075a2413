"""The classes, and all that is said of them."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from zsl.data.class_texts import ClassText, difference_first, spoken
from zsl.data.codes import are_codes
from zsl.data.sheets.attributes import Attribute, list_attributes, vectorise
from zsl.data.sheets.sheet import Sheet
from zsl.names import name_key


@dataclass(frozen=True)
class Class:
    values: np.ndarray  # (n_attribute,), NaN where unknown
    text: ClassText
    # The vision-language model's vectors of `text`, (3, n_vlm). NaN where there is no text, or it is not yet read.
    text_vectors: np.ndarray | None = None
    place: str = ""  # of its row, for messages
    cells: dict[str, str] = field(default_factory=dict)  # as in `Sheet`

    @property
    def has_values(self) -> bool:
        return not np.isnan(self.values).all()


@dataclass(frozen=True)
class Catalogue:
    classes: dict[str, Class]
    attributes: list[Attribute]
    columns: dict[str, dict[str, Any]] = field(default_factory=dict)  # how each of the sheet's was read
    place: str = ""  # of the sheet, if there is one
    warnings: list[str] = field(default_factory=list)
    phrases: np.ndarray | None = None  # (n_attribute, n_vlm), that model's vectors of the attributes' names
    everyday: np.ndarray | None = None  # (n_subject, n_vlm), and of `EVERYDAY_TEXTS`

    @staticmethod
    def of(names: Iterable[str], sheet: Sheet | None, attributes: list[Attribute] | None = None) -> "Catalogue":
        """`attributes` are by default the sheet's own."""
        if sheet is None:
            return Catalogue({name: Class(np.zeros(0), ClassText.of(name)) for name in names}, [])
        names, attributes = list(names), list_attributes(sheet) if attributes is None else attributes
        rows = zip(names, vectorise(map(sheet.descriptions.__getitem__, names), attributes), strict=True)
        classes = {
            name: Class(row, ClassText.of(name, sheet), None, sheet.place_of(name), sheet.cells.get(name, {}))
            for name, row in rows
        }
        return Catalogue(classes, attributes, sheet.recorded_columns(), sheet.place, list(sheet.warnings))

    @staticmethod
    def of_sheet(sheet: Sheet) -> "Catalogue":
        return Catalogue.of(sorted(sheet.descriptions, key=name_key), sheet)

    @cached_property
    def names(self) -> list[str]:
        return list(self.classes)

    @cached_property
    def values(self) -> np.ndarray:
        """(n_class, n_attribute)."""
        return np.stack([each.values for each in self.classes.values()])

    def text_vectors(self) -> np.ndarray:
        """(n_class, 3, n_vlm), once the texts are read."""
        return np.array([each.text_vectors for each in self.classes.values()], np.float32)

    def descriptions(self) -> np.ndarray:
        """(n_class, n_number): the attributes, then any texts' vectors."""
        if self.phrases is None:
            return self.values
        return np.concatenate([self.values, self.text_vectors().reshape(len(self.classes), -1)], axis=1)

    @cached_property
    def names_are_codes(self) -> bool:
        # A class's own name still has the hyphens that mark a code.
        return are_codes([name if c.text.name == spoken(name) else c.text.name for name, c in self.classes.items()])

    def texts(self, prompt: str) -> dict[str, tuple[str, str, str]]:
        """What the text model is given for each class, as in `ClassText.texts`. It is given no codes.

        Once names have been read, those that join them are read too, so that all classes are judged alike.
        """
        vectors = (each.text_vectors for each in self.classes.values())
        is_silent = self.names_are_codes and all(each is None or np.isnan(each[0, 0]) for each in vectors)
        names = {name: "" if is_silent else each.text.name for name, each in self.classes.items()}
        turned = difference_first(names.values())
        return {
            name: replace(self.classes[name].text, name=turned.get(said, said)).texts(prompt)
            for name, said in names.items()
        }

    def blank(self, name: str) -> Class:
        return Class(np.full(len(self.attributes), np.nan), ClassText.of(name))

    def with_classes(self, classes: dict[str, Class]) -> "Catalogue":
        """In an order that depends on nothing but the names."""
        return replace(self, classes={name: classes[name] for name in sorted(classes, key=name_key)})

    def renamed(self, new_names: dict[str, str]) -> "Catalogue":
        """Where classes merge, the one that had the name keeps its row, if it has one."""
        classes = {name_key(name): (name, each) for name, each in self.classes.items() if name not in new_names}
        for old, new in new_names.items():
            each = self.classes[old]
            if each.text.name in (spoken(old), ""):  # and not by a column of the sheet
                vectors = None if each.text_vectors is None else each.text_vectors * [[np.nan], [np.nan], [1]]
                each = replace(each, text=replace(each.text, name=spoken(new)), text_vectors=vectors)
            name, kept = classes.setdefault(name_key(new), (new, each))
            classes[name_key(new)] = (
                name,
                kept
                if kept.has_values or kept.text.prose
                else replace(kept, values=each.values, cells=kept.cells or each.cells),
            )
        return self.with_classes(dict(classes.values()))
