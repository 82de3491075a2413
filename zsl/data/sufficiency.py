"""Whether a catalogue has enough to train on, and what it cannot teach."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from features.errors import ZslError
from zsl.data.catalogue import Catalogue
from zsl.data.class_texts import are_codes
from zsl.names import listing

MIN_CLASSES, MIN_DESCRIBED = 2, 3


def can_learn_attributes(catalogue: Catalogue, seen: np.ndarray) -> bool:
    """seen: (n_class,), whether each class has photos to be fitted on."""
    return _n_described(catalogue, seen) >= MIN_DESCRIBED and bool(_varying(catalogue, seen).any())


def check_sufficient(catalogue: Catalogue, seen: np.ndarray, data: str, names_suffice: bool) -> list[str]:
    """Refuse what cannot be trained on. Returns warnings."""
    if names_suffice and len(catalogue.names) < MIN_CLASSES:
        raise ZslError(f"{catalogue.place or data} names one class, and a choice needs two. Add classes.")
    if not names_suffice:
        _check_without_names(catalogue, seen, data)
    has_weaknesses = catalogue.attributes and seen.sum() >= MIN_CLASSES
    return (
        [f"{catalogue.place}: {each}" for each in _weaknesses(catalogue, seen, names_suffice)] if has_weaknesses else []
    )


def _check_without_names(catalogue: Catalogue, seen: np.ndarray, data: str) -> None:
    has_sheet = bool(catalogue.place)
    needed, count = (MIN_DESCRIBED, _n_described(catalogue, seen)) if has_sheet else (MIN_CLASSES, seen.sum())
    if count < needed:
        raise ZslError(
            f"{data}: training needs at least {needed} classes with photos{' and attributes' * has_sheet} that are "
            f"not withheld, and there are {count}. Add classes."
        )
    for (name, each), is_seen in zip(catalogue.classes.items(), seen, strict=True):
        if each.place and not (is_seen or each.has_values):
            raise ZslError(
                f'{each.place}: "{name}" has no photos to train on, and none of its attributes is known. Fill in '
                "the row, or delete it."
            )
    if has_sheet and not _varying(catalogue, seen).any():
        raise ZslError(f"{catalogue.place}: all classes with photos are described alike. Add attributes that differ.")


def _weaknesses(catalogue: Catalogue, seen: np.ndarray, names_suffice: bool) -> Iterator[str]:
    varies = _varying(catalogue, seen)
    if idle := [str(attribute) for attribute, v in zip(catalogue.attributes, varies, strict=True) if not v]:
        yield (
            f"nothing can be learnt about {listing(idle)}, which does not differ between the classes that have "
            "photos. An empty cell means unknown, not no."
        )
    twins = defaultdict(list)
    vectors = np.nan_to_num(catalogue.values[:, varies], nan=np.inf) + 0.0
    for name, vector in zip(catalogue.names, vectors, strict=True):
        twins[vector.tobytes()].append(name)
    for names in twins.values():
        if len(names) > 1 and (not names_suffice or are_codes(names)):
            yield f"the attributes cannot tell {listing(names)} apart. Add one that differs, or photos."


def _n_described(catalogue: Catalogue, seen: np.ndarray) -> int:
    return int((~np.isnan(catalogue.values[seen]).all(axis=1)).sum())


def _varying(catalogue: Catalogue, seen: np.ndarray) -> np.ndarray:
    """(n_attribute,) whether each differs between the classes that have photos."""
    return np.fmax.reduce(catalogue.values[seen]) > np.fmin.reduce(catalogue.values[seen])
