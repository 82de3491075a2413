"""Whether a catalogue has enough to train on, and what it cannot teach."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from features.errors import ZslError
from zsl.data.catalogue import Catalogue
from zsl.data.class_texts import are_codes
from zsl.data.source import Source
from zsl.names import listing

MIN_SEEN, MIN_DESCRIBED = 2, 3


def can_learn_attributes(catalogue: Catalogue) -> bool:
    return _n_described_seen(catalogue) >= MIN_DESCRIBED and bool(_varying(catalogue).any())


def check_sufficient(source: Source, catalogue: Catalogue, names_suffice: bool = False) -> None:
    """Refuse what cannot be trained on, and add warnings to the catalogue."""
    sheet, seen = catalogue.sheet, catalogue.n_photos > 0
    needs_attributes = sheet is not None and not names_suffice
    needed, count = (MIN_DESCRIBED, _n_described_seen(catalogue)) if needs_attributes else (MIN_SEEN, seen.sum())
    if count < needed:
        remedy = ", or train on the sheet alone and then add these photos" if sheet and names_suffice else ""
        raise ZslError(
            f"{source.path}: training needs at least {needed} classes with photos"
            f"{' and attributes' * needs_attributes} that are not withheld, and there are {count}. Add classes{remedy}."
        )
    if sheet and needs_attributes:
        usable = seen | ~np.isnan(catalogue.descriptions).all(axis=1)
        if blank := [name for name, is_usable in zip(catalogue.names, usable, strict=True) if not is_usable]:
            raise ZslError(
                f'{sheet.place_of(blank[0])}: "{blank[0]}" has no photos to train on, and none of its attributes '
                "is known. Fill in the row, or delete it."
            )
        if not _varying(catalogue).any():
            raise ZslError(f"{sheet.place}: all classes with photos are described alike. Add attributes that differ.")
    if sheet and catalogue.attributes:
        catalogue.warnings.extend(f"{sheet.place}: {each}" for each in _weaknesses(catalogue, names_suffice))


def _weaknesses(catalogue: Catalogue, names_suffice: bool) -> Iterator[str]:
    varies = _varying(catalogue)
    if idle := [str(attribute) for attribute, v in zip(catalogue.attributes, varies, strict=True) if not v]:
        yield (
            f"nothing can be learnt about {listing(idle)}, which does not differ between the classes that have "
            "photos. An empty cell means unknown, not no."
        )
    twins = defaultdict(list)
    vectors = np.nan_to_num(catalogue.descriptions[:, varies], nan=np.inf) + 0.0
    for name, vector in zip(catalogue.names, vectors, strict=True):
        twins[vector.tobytes()].append(name)
    for names in twins.values():
        if len(names) > 1 and (not names_suffice or are_codes(names)):
            yield f"the attributes cannot tell {listing(names)} apart. Add one that differs, or photos."


def _n_described_seen(catalogue: Catalogue) -> int:
    return int((~np.isnan(catalogue.descriptions[catalogue.n_photos > 0]).all(axis=1)).sum())


def _varying(catalogue: Catalogue) -> np.ndarray:
    """(n_attribute,) whether each differs between the classes that have photos."""
    values = catalogue.descriptions[catalogue.n_photos > 0]
    return np.fmax.reduce(values) > np.fmin.reduce(values)
