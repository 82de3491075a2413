"""`check`: DATA, sheet and split, by names alone, before any photo is opened."""

from typing import Any

import numpy as np

from zsl.data.catalogue import Catalogue
from zsl.data.readers import open_source
from zsl.data.sheets.attributes import columns_of
from zsl.options import CatalogueOptions
from zsl.stages.steps.catalogue import read_catalogue, read_catalogue_without_photos
from zsl.stages.steps.vlm import chosen_vlm

MAX_CATEGORIES_SHOWN = 8
MAX_CHARACTERS_SHOWN = 40


def preview_catalogue(options: CatalogueOptions, with_features: bool = False) -> Catalogue:
    if not options.data:
        return read_catalogue_without_photos(options)
    source = open_source(options.data, options.encoding)
    if source.vectors:
        ids, labels = source.vectors.ids, source.vectors.labels
        for _ in source.vectors.chunks() if with_features else ():
            pass  # Reading a chunk checks it.
    elif source.texts:
        ids, labels = list(source.texts.labels), list(source.texts.labels.values())
    else:
        ids = source.photo_ids()
        labels = source.labels_of(ids)
    return read_catalogue(source, ids, labels, options, names_suffice=bool(chosen_vlm(source, options)))


def describe_catalogue(options: CatalogueOptions) -> dict[str, Any]:
    catalogue = preview_catalogue(options, with_features=True)
    seen = (catalogue.n_photos > 0).tolist()
    counts = np.bincount(catalogue.labels, minlength=len(seen)).tolist()
    return {
        "n_photos": len(catalogue.ids),
        "n_seen": sum(seen),
        "n_unseen": len(seen) - sum(seen),
        "classes": [
            {"class_name": name, "n_photos": count, "role": "seen" if is_seen else "unseen"}
            for name, count, is_seen in zip(catalogue.names, counts, seen, strict=True)
        ],
        "columns": _columns(catalogue),
        "warnings": catalogue.warnings,
    }


def _columns(catalogue: Catalogue) -> list[dict[str, Any]]:
    """The attribute columns, then the others."""
    if not (sheet := catalogue.sheet):
        return []
    found = {name: _values(catalogue, at) for name, at in columns_of(catalogue.attributes).items()}
    for name, (example, n_known) in sheet.examples.items():
        shown = " ".join(example[: MAX_CHARACTERS_SHOWN + 1].split())
        found[name] = shown + "…" * (len(example) > MAX_CHARACTERS_SHOWN), len(sheet.descriptions) - n_known
    return [
        {
            "name": name,
            "kind": sheet.kinds.get(name) or ("ignored" if reading.role == "ignored" else "text"),
            "role": reading.role,
            "reason": reading.reason,
            "values": values,
            "n_unknown": n_unknown,
        }
        for name, (values, n_unknown) in found.items()
        for reading in [sheet.readings[name]]
    ]


def _values(catalogue: Catalogue, at: list[int]) -> tuple[str, int]:
    """A summary of an attribute column, and the number of classes for which it is unknown."""
    kind, values = catalogue.attributes[at[0]].kind, catalogue.descriptions[:, at]
    if kind == "category":
        categories = [str(catalogue.attributes[index].category) for index in at[:MAX_CATEGORIES_SHOWN]]
        summary = ", ".join(categories) + ", …" * (len(at) > MAX_CATEGORIES_SHOWN)
    elif kind == "yes/no":
        summary = f"{(values == 1).sum()} yes, {(values == 0).sum()} no"
    else:
        summary = f"{np.fmin.reduce(values, axis=None):g} to {np.fmax.reduce(values, axis=None):g}"
    return summary, int(np.isnan(values).all(axis=1).sum())
