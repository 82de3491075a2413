"""Whether a catalogue has enough to train on, and what it cannot teach."""

from collections import defaultdict

import numpy as np

from features.errors import ZslError
from zsl.data.catalogue import Catalogue
from zsl.data.source import Source
from zsl.names import listing


def check_sufficient(source: Source, catalogue: Catalogue) -> None:
    seen, sheet = catalogue.n_photos > 0, catalogue.sheet
    described = ~np.isnan(catalogue.descriptions).all(axis=1)
    fewest = 3 if sheet else 2
    if (count := (seen & described if sheet else seen).sum()) < fewest:
        raise ZslError(
            f"{source.path}: training needs at least {fewest} classes with photos"
            f"{' and attributes' if sheet else ''} that are not withheld, and there are {count}. Add classes."
        )
    if sheet is None:
        return
    if blank := [name for name, usable in zip(catalogue.names, seen | described, strict=True) if not usable]:
        raise ZslError(
            f'{sheet.place_of(blank[0])}: "{blank[0]}" has no photos to train on, and none of its attributes '
            "is known. Fill in the row, or delete it."
        )
    values = catalogue.descriptions
    varies = np.fmax.reduce(values[seen]) > np.fmin.reduce(values[seen])
    if not varies.any():
        raise ZslError(f"{sheet.place}: all classes with photos are described alike. Add attributes that differ.")
    if idle := [str(attribute) for attribute, v in zip(catalogue.attributes, varies, strict=True) if not v]:
        catalogue.warnings.append(
            f"{sheet.place}: nothing can be learnt about {listing(idle)}, which does not differ between the "
            "classes that have photos. An empty cell means unknown, not no."
        )
    twins = defaultdict(list)
    for name, vector in zip(catalogue.names, np.nan_to_num(values[:, varies], nan=np.inf) + 0.0, strict=True):
        twins[vector.tobytes()].append(name)
    catalogue.warnings.extend(
        f"{sheet.place}: the attributes cannot tell {listing(names)} apart. Add one that differs, or photos."
        for names in twins.values()
        if len(names) > 1
    )
