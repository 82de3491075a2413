"""Which classes may be the answer: what `--among` says."""

import os
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from features.errors import ZslError
from zsl.data.sheets.attributes import Attribute, columns_of
from zsl.data.sheets.cells.numbers import read_number
from zsl.data.sheets.cells.words import FLAGS, categories_of, word_of
from zsl.data.splits import listed_classes, named_classes
from zsl.names import listing, name_key, suggestion
from zsl.options import Names
from zsl.storage.run import Run
from zsl.zero_shot.classifier import Classifier


def candidates(among: Names, run: Run, classifier: Classifier, encoding: str | None) -> Tensor:
    """Returns a mask (n_class,), in which at least one class is allowed."""
    names = run.record.classes
    groups = {"all": classifier.known, "seen": classifier.seen, "unseen": ~classifier.seen}
    if not isinstance(among, str):
        allowed = np.isin(names, list(named_classes(among, names, "`--among`")))
    elif among.lower() in groups:
        allowed = groups[among.lower()].cpu().numpy()
    elif os.path.isfile(path := os.path.expanduser(among)):  # noqa: PTH111, PTH113 (Path raises for odd text.)
        allowed = np.isin(names, list(listed_classes(Path(path), names, encoding)))
    elif "=" in among:
        allowed = _with_value(among, run.attributes, classifier.descriptions.cpu().numpy())
    else:
        raise ZslError(
            f"`--among` cannot be {among!r}. Choose one of: all, seen, unseen, a file of class names, or COLUMN=VALUE."
        )
    mask = classifier.known & torch.as_tensor(allowed, device=classifier.means.device)
    if not mask.any():
        kind = f"{among} class" if str(among).lower() in groups else f"usable class among {among}"
        raise ZslError(f"Run {run.id} has no {kind}. Use `--among all`.")
    return mask


def _with_value(condition: str, attributes: list[Attribute], values: np.ndarray) -> np.ndarray:
    """values: (n_class, n_attribute or more). Returns (n_class,). An unknown cell does not match."""
    columns = columns_of(attributes) if values.shape[1] else {}
    title, _, value = (part.strip() for part in condition.partition("="))
    at = next((at for name, at in columns.items() if name_key(name) == name_key(title)), None)
    if at is None:
        raise ZslError(
            f'`--among`: the run has no attribute column "{title}".{suggestion(title, columns)} Texts and ignored '
            "columns are not kept: give such classes as a file of names."
        )
    kind, problem = attributes[at[0]].kind, f'`--among`: the column "{title}"'
    if kind == "category":
        places = {str(attributes[place].category): place for place in at}
        whole = categories_of(value, separators="")
        wanted = whole if set(whole) <= places.keys() else categories_of(value)
        if not wanted or not set(wanted) <= places.keys():
            raise ZslError(
                f'{problem} has no value "{value}".{suggestion(value, places)} It has {listing(places, 20)}.'
            )
        return (values[:, [places[each] for each in wanted]] == 1).any(1)
    number = FLAGS.get(word_of(value)) if kind == "yes/no" else _plain_number(value)
    if number is None:
        raise ZslError(f'{problem} cannot be "{value}". Give {"yes or no" if kind == "yes/no" else "a plain number"}.')
    # A range holds any number between its ends.
    return (values[:, at[0]] <= number) & (number <= values[:, at[-1]])


def _plain_number(value: str) -> float | None:
    """None if it has a unit, or reads differently under the two decimal marks."""
    number = read_number(value)
    readings = set(number.readings.values()) if number and not number.unit else set()
    return readings.pop() if len(readings) == 1 else None
