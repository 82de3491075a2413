"""Whether a catalogue has enough to train on, and what it cannot teach."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import pairwise

import numpy as np

from features.errors import ZslError
from zsl.data.catalogue import Catalogue
from zsl.names import listing, name_key

MIN_CLASSES, MIN_DESCRIBED = 2, 3
SAME_TEXT = 0.02  # the distance between unit vectors up to which they differ by rounding alone
NAMING_REMEDY = "Add everyday names (a column of them may need the role name, by `--column`), prose or photos."


def can_learn_attributes(catalogue: Catalogue, seen: np.ndarray) -> bool:
    """seen: (n_class,), whether each class has photos to be fitted on."""
    return _n_described(catalogue, seen) >= MIN_DESCRIBED and bool(_varying(catalogue, seen).any())


def check_sufficient(catalogue: Catalogue, seen: np.ndarray, data: str, names_suffice: bool) -> list[str]:
    """Refuse what cannot be trained on. Returns warnings."""
    if names_suffice and len(catalogue.names) < MIN_CLASSES:
        raise ZslError(f"{catalogue.place or data} names one class, and a choice needs two. Add classes.")
    if not names_suffice:
        _check_without_names(catalogue, seen, data)
    warnings = _check_with_names(catalogue, seen) if names_suffice else []
    if catalogue.attributes and seen.sum() >= MIN_CLASSES:
        warnings += _weaknesses(catalogue, seen, names_suffice)
    return [f"{catalogue.place or data}: {each}" for each in warnings]


def check_texts_differ(catalogue: Catalogue, seen: np.ndarray, earlier: Collection[str]) -> None:
    """Refuse classes without photos whose names differ only in what the text model cannot read.

    Those of an `earlier` run pass, so that it can still be given photos.
    """
    names = {
        n: name_key(each.text.name) for (n, each), has in zip(catalogue.classes.items(), seen, strict=True) if not has
    }
    alike: dict[str, None] = {}
    for pair in pairwise(sorted(names, key=names.__getitem__)):
        a, b = (catalogue.classes[name] for name in pair)
        if a.text_vectors is None or b.text_vectors is None or names[pair[0]] == names[pair[1]]:
            continue
        gaps = np.linalg.norm(a.text_vectors - b.text_vectors, axis=1)
        is_alike = gaps[0] < SAME_TEXT and a.text.prose == b.text.prose and np.array_equal(a.values, b.values, True)
        if is_alike and any(name not in earlier for name in pair):
            alike |= dict.fromkeys(pair)
    if alike:
        raise ZslError(
            f"{catalogue.place or 'The classes'}: the text model reads {listing(alike)} alike. It reads only the start "
            f"of a long name, and not every script. {NAMING_REMEDY}"
        )


def check_prototypes_differ(catalogue: Catalogue, prototypes: np.ndarray) -> None:
    """prototypes: (n_known, dim). Without photos, a lone column of numbers says nothing of how a class looks."""
    if (prototypes == prototypes[:1]).all():
        raise ZslError(f"{catalogue.place or 'The classes'}: the model would score all classes alike. {NAMING_REMEDY}")


def _check_with_names(catalogue: Catalogue, seen: np.ndarray) -> list[str]:
    """Until two classes have photos, a model has nothing but what is said of the classes."""
    twins, blank = defaultdict[object, list[str]](list), []
    for (name, each), is_seen in zip(catalogue.classes.items(), seen, strict=True):
        said = "" if catalogue.names_are_codes else name_key(each.text.name), each.text.prose
        if any(said) or each.has_values:
            twins[said, each.values.tobytes()] += [] if is_seen else [name]
        elif each.place and not is_seen:
            blank.append(name)
    if seen.sum() < MIN_CLASSES and len(twins) < MIN_CLASSES:
        cause = "are codes, which mean nothing to a text model" if catalogue.names_are_codes else "are called alike"
        raise ZslError(
            f"{catalogue.place or 'The classes'}: {listing(catalogue.names, 3)} {cause}, and nothing else tells them "
            f"apart. {NAMING_REMEDY}"
        )
    warnings = [f"nothing but a code is known of {listing(blank)}, which is never an answer. {NAMING_REMEDY}"] * bool(
        blank
    )
    return warnings + [
        f"{listing(names)} are called and described alike, and have no photos. {NAMING_REMEDY}"
        for names in twins.values()
        if len(names) > 1 and not (catalogue.names_are_codes and catalogue.attributes and seen.sum() >= MIN_CLASSES)
    ]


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
            f"zsl cannot learn how {listing(idle)} look{'s' * (len(idle) == 1)}, because the classes that have photos "
            "do not differ in this. The model does without these values. To use them, add photos of a class that has "
            "them and of one that does not. If an empty cell stands for no, write no."
        )
    twins = defaultdict(list)
    vectors = np.nan_to_num(catalogue.values[:, varies], nan=np.inf) + 0.0
    for name, vector in zip(catalogue.names, vectors, strict=True):
        twins[vector.tobytes()].append(name)
    for names in twins.values():
        if len(names) > 1 and (not names_suffice or catalogue.names_are_codes):
            yield f"the attributes cannot tell {listing(names)} apart. Add one that differs, or photos."


def _n_described(catalogue: Catalogue, seen: np.ndarray) -> int:
    return int((~np.isnan(catalogue.values[seen]).all(axis=1)).sum())


def _varying(catalogue: Catalogue, seen: np.ndarray) -> np.ndarray:
    """(n_attribute,) whether each differs between the classes that have photos."""
    return np.fmax.reduce(catalogue.values[seen]) > np.fmin.reduce(catalogue.values[seen])
