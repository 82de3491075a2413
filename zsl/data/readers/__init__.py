"""One module per form of DATA, with `read_source(given, choices)` and a place in `READERS`."""

import logging
import shlex
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from features.errors import ZslError
from zsl.data.choices import FOR_ANNOTATIONS, FOR_FOLDERS, NO_CHOICES, Choices, Doubt, Remedy
from zsl.data.readers import camtrap, coco, cub, feature_table, label_table, sidecars, text_table, xlsa
from zsl.data.readers.contents import Contents
from zsl.data.readers.left_over import check_explained
from zsl.data.source import Source
from zsl.data.times import with_times
from zsl.names import name_key
from zsl.options import ANNOTATIONS, FOLDERS, InMemory, Input, located

log = logging.getLogger("zsl")

ANNOTATED = (camtrap, coco, sidecars)
# Each is tried in turn, and gives None if DATA is of another form.
READERS = (cub, xlsa, *ANNOTATED, text_table, label_table, feature_table)


def open_source(data: Input, choices: Choices = NO_CHOICES) -> Source:
    given = cub.download() if data == "cub" and not Path("cub").exists() else located(data)
    readers = (text_table, feature_table) if isinstance(given, InMemory) else READERS
    if source := _settled(given, choices, lambda own: _read(given, own, readers)):
        return source
    if isinstance(given, Path) and given.is_file():
        raise ZslError(
            f'{given} is not a table of texts, which has the columns "text", "label", nor one of photos, which has '
            '"file_name", "label", nor a file of boxes or a Parquet feature table. A sheet goes after `--attributes`.'
        )
    raise ZslError(
        f"{given}: no such folder or file. DATA is a folder of photos, a table of their labels, boxes as COCO, YOLO, "
        'Pascal VOC or Camtrap DP, a CUB or xlsa17 folder, a Parquet feature table, a table of texts, or "cub".'
    )


def open_export(given: Path, choices: Choices = NO_CHOICES) -> Source | None:
    """Return photos or boxes whose classes are not simply the folders in `given`, and None for anything else."""
    if feature_table.is_feature_table(given):
        return None
    source = _settled(given, choices, lambda own: _read(given, own, (*ANNOTATED, label_table)))
    return source if source and (source.labels or source.split_folders or source.test_ids) else None


def open_listing(given: Path, choices: Choices = NO_CHOICES) -> Source | None:
    """Return the photos that a package or tables name, with their columns. They need no labels."""
    source = _named(given, lambda: camtrap.read_listing(given, choices) or label_table.read_listing(given, choices))
    return source and _with_roles(source, choices)


def open_asked(file: Path, choices: Choices = NO_CHOICES) -> Source | None:
    """Return the boxes or photos that a file names, for a model to answer."""
    with suppress(camtrap.Unlabelled):
        if source := next(filter(None, (reader.read_source(file, choices) for reader in ANNOTATED)), None):
            return source
    return open_listing(file, choices)


def _read(given: Any, choices: Choices, readers: tuple[Any, ...]) -> Source | None:
    is_folder = isinstance(given, Path) and given.is_dir()
    if choices.labels_from == FOLDERS and not is_folder:
        raise ZslError(
            f"{given} is no folder, so `--labels-from folders` cannot hold. Give the folder of class folders."
        )
    if choices.labels_from and choices.titles("label"):
        raise ZslError("`--labels-from` and `--data-column` both say where the labels are. Give one of them.")
    is_said = choices.labels_from == FOLDERS or (choices.titles("label", "file") and not choices.are_inherited)
    if is_said and label_table in readers:
        readers = (label_table, *(reader for reader in readers if reader is not label_table))
    for reader in readers:
        if source := reader.read_source(given, choices):
            if choices.labels_from == ANNOTATIONS and reader not in ANNOTATED:
                raise ZslError(f"{given} holds no COCO, YOLO, VOC or Camtrap DP. Leave `--labels-from` out.")
            if reader is not label_table and choices.titles("split", "present") and not choices.are_inherited:
                raise ZslError(f"{given} is no table of photos' files, which the roles split and present are for.")
            if is_folder and reader in ANNOTATED:
                keep = FOR_FOLDERS if source.has_folder_labels else FOR_ANNOTATIONS
                contents = Contents(given, choices, source.used)
                source = check_explained(source, contents, choices, [keep], bool(choices.labels_from))
            return _with_roles(source, choices)
    return None


def _with_roles(source: Source, choices: Choices) -> Source:
    if not (source.has_folder_labels or source.texts):
        choices.check_titles(source.path, source.columns)
    ignored = choices.titles("ignored")
    columns = {title: cells for title, cells in source.columns.items() if title not in ignored}
    return with_times(replace(source, columns=columns, choices=choices), choices.titles("time"))


def _named(given: Path | InMemory, read: Callable[[], Source | None]) -> Source | None:
    try:
        return read()
    except Doubt as doubt:
        doubt.data = given if isinstance(given, Path) else None
        raise


def _settled(given: Path | InMemory, choices: Choices, read: Callable[[Choices], Source | None]) -> Source | None:
    """Read DATA. What is in doubt is read as an earlier run did, with a warning, if the choices allow that."""
    try:
        return _named(given, lambda: read(choices))
    except Doubt as doubt:
        ways = [said] if (said := choices.in_doubt) and (said.data_column or said.labels_from) else []
        n_said = len(ways)
        if choices.classes and not doubt.is_plainly_wrong:
            remedies = sorted(doubt.remedies, key=lambda remedy: not remedy.is_usual)
            ways += [choices.following(remedy) for remedy in remedies if not remedy.data]
        best, most = None, 0.5
        for number, way in enumerate(ways):
            with suppress(ZslError):
                if (source := read(way)) and (share := 1 if number < n_said else _share_among(source, choices)) > most:
                    best, most = source, share
        if not best:
            raise
        flags = shlex.join(Remedy("", best.choices.data_column, best.choices.labels_from).flags())
        best.warnings.append(f"{doubt.args[0]} It is read as for the earlier run. To confirm that, give {flags}")
        return best


def _share_among(source: Source, choices: Choices) -> float:
    """Return the share of the labelled photos that are of the earlier run's classes."""
    ids = source.photo_ids()
    names = [
        id.split("/")[:-1] if source.has_folder_labels else [each]
        for id, each in zip(ids, source.labels_of(ids), strict=True)
        if each
    ]
    return sum(not choices.classes.isdisjoint(map(name_key, own)) for own in names) / max(1, len(names))
