"""`check`: DATA, sheet and split, before any photo is decoded."""

import logging
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from zsl.data.boxes import frames_of, labelled_boxes
from zsl.data.catalogue import Catalogue
from zsl.data.choices import Choices, Doubt
from zsl.data.groups import grouping_of
from zsl.data.joining import join, sheet_for, sheet_without_photos
from zsl.data.photo_set import IN_FRAME, TRAINING, PhotoSet
from zsl.data.readers import open_source
from zsl.data.sheets.attributes import columns_of
from zsl.data.sheets.sheet import Sheet
from zsl.data.source import Source
from zsl.data.sufficiency import check_sufficient
from zsl.embedding.vlm import chosen_vlm
from zsl.labelling.sheet_names import with_logged_classes
from zsl.labelling.standing import check_before_extraction
from zsl.options import NO_VLM, CatalogueOptions, DataOptions, ExtractOptions, TrainOptions, absolute
from zsl.registry import BACKBONE, VLM
from zsl.storage.pile import check_pile
from zsl.storage.workspace import Workspace, with_absolute_paths

log = logging.getLogger("zsl")

LABELLING = {"data_column", "labels_from"}  # A new choice of either replaces both.
MAX_CATEGORIES_SHOWN = 8
MAX_CHARACTERS_SHOWN = 40
Training = TypeVar("Training", bound=TrainOptions)
Extracting = TypeVar("Extracting", bound=ExtractOptions)


class Preview(NamedTuple):
    catalogue: Catalogue
    photos: PhotoSet
    seen: np.ndarray  # (n_class,)
    sheet: Sheet | None
    root: Path | None  # of the photos' files
    groups: dict[str, Any]
    has_vlm: bool
    labels_from: str  # in words


def checked(options: Training, given: Collection[str] = ()) -> Training:
    """Find mistakes before any long work. With no DATA and no sheet, the published run's options are filled in.

    Those that are `given`, or not at their defaults, stay. If that run's DATA or sheet is not at hand, the options stay
    without both, and the run's own copies are trained on.
    """
    workspace, vlm = Workspace(options.workspace), None
    check_pile(options.unlabelled, workspace)
    if not (options.data or options.attributes) and (published := workspace.published()):
        record, own = published.record, {*given, *options.changed(), "workspace", "device"} - {"data", "attributes"}
        own |= LABELLING if own & LABELLING else set()
        settings = {name: each for name, each in record.settings.items() if name not in own}
        paths = filter(None, (settings["data"], settings["attributes"], settings.get("boxes")))
        if gone := [path for path in paths if path != "cub" and not absolute(path).exists()]:
            log.warning(
                "Run %s came from %s, which is not at hand. Training on what the run keeps.", published.id, gone[0]
            )
            return replace(options, **{name: settings[name] for name in settings.keys() & {"encoder", "seed"}})
        for role, view in (("backbone", BACKBONE), ("vlm", VLM)):
            if role in settings and view in record.models:
                settings[role] = workspace.model_name(record.models[view])
        vlm, options = settings.pop("vlm", None), replace(options, **settings)
    options, source = opened_as_trained(options, is_unattended=getattr(options, "triggered", False))
    # Only a choice that the workspace would not make by itself is passed on, and thereby remembered.
    if vlm and vlm != (chosen_vlm(source, options)[0] or NO_VLM):
        options = replace(options, vlm=vlm)
    preview = preview_catalogue(options, source=source)
    if root := preview.root:
        check_before_extraction(
            workspace,
            preview.catalogue.names,
            (root / id for id in preview.photos.metadata.get(IN_FRAME, preview.photos.ids)),
        )
    return options


def opened_as_trained(options: Extracting, is_unattended: bool) -> tuple[Extracting, Source | None]:
    """Return the options and DATA, with the published run's choices if its own DATA would be refused without them.

    A doubt that those choices do not cover is settled so as to give the run's classes again. That is only for a
    schedule, which has nobody to ask, and for a run whose settings never had the question.
    """
    try:
        return options, _source_of(options)
    except Doubt:
        published = Workspace(options.workspace).published()
        if not published or published.record.settings["data"] != with_absolute_paths(options).data:
            raise
    record = published.record
    classes = record.classes if is_unattended or "labels_from" not in record.settings else ()
    source = open_source(options.data, Choices.of(options).as_trained(record.settings, classes))
    log.warning("%s", source.warnings[-1])
    roles, labels_from = list(source.choices.data_column), source.choices.labels_from
    return replace(options, data_column=roles, labels_from=labels_from), source


def _source_of(options: DataOptions) -> Source | None:
    return open_source(options.data, Choices.of(options)) if options.data else None


def preview_catalogue(options: CatalogueOptions, reads_times: bool = False, source: Source | None = None) -> Preview:
    source = source or _source_of(options)
    sheet, photos = None if source else sheet_without_photos(options), PhotoSet.of([], {})
    catalogue = Catalogue.of_sheet(sheet) if sheet else None
    has_vlm = bool(chosen_vlm(source, options)[0])
    names_suffice = has_vlm or not source  # Without DATA, `chosen_vlm` has seen to it that the log has photos.
    if source:
        photos = frames_of(source) if options.boxes or (reads_times and source.photos) else source.listing()
        if options.boxes:
            photos, left_out = labelled_boxes(photos, options)
            source.warnings.extend(left_out)
        sheet = sheet_for(source, photos, options, names_suffice)
        photos, sheet = with_logged_classes(Workspace(getattr(options, "workspace", None)), photos, sheet)
        catalogue, photos = join(source, photos, sheet, options)
    assert catalogue
    seen = np.isin(catalogue.names, list(set(photos.labels[photos.are(TRAINING)])))
    warnings = check_sufficient(catalogue, seen, str(source.path if source else ""), names_suffice)
    catalogue = replace(catalogue, warnings=catalogue.warnings + warnings)
    groups = grouping_of(photos[photos.are(TRAINING)], options.group).recorded()
    root, origin = (source.photos, source.origin) if source else (None, "")
    return Preview(catalogue, photos, seen, sheet, root, groups, has_vlm, origin)


def describe_catalogue(options: CatalogueOptions) -> dict[str, Any]:
    catalogue, photos, seen, sheet, _, groups, has_vlm, labels_from = preview_catalogue(options, reads_times=True)
    for _ in photos.batches() if photos.views else ():
        pass  # Reading features checks them.
    counts = np.bincount(photos.numbers(catalogue.names), minlength=len(seen)).tolist()
    texts = catalogue.texts(getattr(options, "prompt", TrainOptions.prompt)) if has_vlm else {}
    return {
        "n_photos": len(photos),
        "n_seen": int(seen.sum()),
        "n_unseen": int((~seen).sum()),
        "classes": [
            {
                "class_name": name,
                "n_photos": count,
                "role": "seen" if is_seen else "unseen",
                "texts": [text for text in dict.fromkeys(texts.get(name, ())) if text],
            }
            for name, count, is_seen in zip(catalogue.names, counts, seen, strict=True)
        ],
        "labels_from": labels_from or None,
        "columns": _columns(catalogue, sheet) if sheet else [],
        "groups": groups,
        "warnings": catalogue.warnings,
    }


def _columns(catalogue: Catalogue, sheet: Sheet) -> list[dict[str, Any]]:
    """The attribute columns, then the others."""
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
    kind, values = catalogue.attributes[at[0]].kind, catalogue.values[:, at]
    if kind == "category":
        categories = [str(catalogue.attributes[index].category) for index in at[:MAX_CATEGORIES_SHOWN]]
        summary = ", ".join(categories) + ", …" * (len(at) > MAX_CATEGORIES_SHOWN)
    elif kind == "yes/no":
        summary = f"{(values == 1).sum()} yes, {(values == 0).sum()} no"
    else:
        summary = f"{np.fmin.reduce(values, axis=None):g} to {np.fmax.reduce(values, axis=None):g}"
    return summary, int(np.isnan(values).all(axis=1).sum())
