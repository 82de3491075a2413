"""A folder with one folder of photos per class, or with train/, val/ and test/ above those."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable
from pathlib import Path

import numpy as np

from zsl.data.choices import Doubt, Remedy
from zsl.data.events import folder_of
from zsl.data.folders import has_class_folders, has_photos, is_derived, is_tools, part_of, split_folders, subfolders
from zsl.data.photo_set import PhotoSet
from zsl.data.rules import MAX_REMEDIES, check_top_folders_are_classes
from zsl.data.source import Source
from zsl.names import listing, name_key, spellings

log = logging.getLogger("zsl")

# Beside the class folders, these are sheets and notes.
DOCUMENTS = ("", ".csv", ".tsv", ".txt", ".md", ".json", ".jsonl", ".yaml", ".xlsx", ".xls", ".ods", ".parquet")
# One folder of these may be a class, as "mask" or "train" is. Two are a tool's.
PAIRED = r"mask|label|photos?|media|rgb|depth|(in|out)puts?|originals?|resized|train(ing)?|val(id|idation)?|test(ing)?"


def read_source(folder: Path) -> Source:
    return Source(folder, photos=folder, split_folders=split_folders(folder), origin="the folders' names")


def inner_folders(root: object) -> list[Remedy]:
    """Return, as other DATA, the folders in a folder that hold class folders, past those that only wrap one other."""
    found = []
    for folder in subfolders(root) if isinstance(root, Path) else ():
        while len(inner := list(filter(has_photos, subfolders(folder)))) == 1 and not inner[0].is_symlink():
            folder = inner[0]
        if not is_derived(folder.name) and has_class_folders(folder):
            found.append(Remedy(f'the class folders are those in "{folder.name}"', data=folder))
    return found[:MAX_REMEDIES]


def doubts_of_top_folders(source: Source, photos: PhotoSet) -> list[str]:
    """Return a warning, or stop, if the classes may lie below the top folders that label these photos."""
    if not isinstance(source.path, Path) or source.choices.labels_from:
        return []
    below = [] if source.split_folders else inner_folders(source.path)  # One part alone would lose the others.
    labelled = ((id, top) for id, top in zip(photos.ids, photos.labels, strict=True) if top)
    return check_top_folders_are_classes(source.path, labelled, below)


def passed_over(root: Path, read: Collection[Path], others: Iterable[str]) -> list[str]:
    """Return a warning of the `others`, which are no photos, that are not `read`, and of folders with nothing else."""
    files = (id for id in others if "/" in id or Path(id).suffix.lower() not in DOCUMENTS)
    ids = sorted(id for id in files if root / id not in read)
    kinds = ", ".join(f"{n} {ending}" for ending, n in Counter(Path(id).suffix or "other" for id in ids).most_common(5))
    bare = [folder for folder in dict.fromkeys(map(folder_of, ids)) if folder and not has_photos(root / folder)]
    classes = f" That leaves no photo in {listing(bare)}." if bare else ""
    count = "1 file is" if len(ids) == 1 else f"{len(ids)} files are"
    warning = f"{root}: {count} not read ({kinds}): {listing(ids, 3)}.{classes} Save raw photos as JPEG or TIFF."
    return [warning] if ids else []


def in_class_folders(
    photos: PhotoSet, known: Collection[str], place: object, warn: Callable[[str], None] = log.warning
) -> PhotoSet:
    """Photos that their top folders label, without masks and thumbnails.

    A folder further down is the class if it alone is `known`, and then so are the folders beside it.
    """
    pairs = list(zip(map(folder_of, photos.ids), photos.labels, strict=True))
    paths = {(folder, top): (parts := folder.split("/"))[parts.index(top) :] for folder, top in set(pairs) if top}
    keys, depths = spellings(known), defaultdict[str, set[int]](set)
    for (_, top), parts in paths.items():
        named = [at for at, name in enumerate(parts) if name_key(name) in keys]
        depths[top] |= {at for at in named[:1] if not any(map(part_of, parts[:at]))}
    classes, left_out = {}, set()
    for pair, parts in paths.items():
        own = [at for at in sorted(depths[pair[1]]) if at < len(parts)]
        depth = next((at for at in own if name_key(parts[at]) in keys), max(own, default=0))
        if any(is_derived(name) for at, name in enumerate(parts) if at != depth):
            left_out.add(pair[0])
        else:
            classes[pair] = parts[depth]
    unknown = sorted(name for name in set(classes.values()) if name_key(name) not in keys)
    paired = [name for name in unknown if re.fullmatch(PAIRED, name_key(name))]
    if tools := [name for name in unknown if is_tools(name)] or paired * (len(paired) > 1):
        raise Doubt(
            f"{place}: {listing(tools)} is what tools call their own folders, so it is not taken for a class. Give "
            "the folder of the class folders as DATA, without such others in it, or add a metadata.csv of file_name "
            "and label. If it is a class, name it in a sheet: `--attributes SHEET`.",
            inner_folders(place),
            data=place,
        )
    if left_out:
        warn(f"{place}: left out as masks or thumbnails: {listing(sorted(left_out))}. If they are photos, rename them.")
    photos = photos.having(labels=[classes.get(pair, "") for pair in pairs])
    return photos[np.array([folder not in left_out for folder, _ in pairs])] if left_out else photos
