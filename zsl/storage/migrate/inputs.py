"""The catalogue and the photos of an old run, which kept only a sample of its training photos, without their ids."""

import hashlib
import json
import logging
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from safetensors.numpy import load_file

from features.errors import ZslError
from features.pictures import picture_of_vector
from features.store import Entry, StoreReader, store_suffix
from zsl.data.catalogue import Catalogue, Class
from zsl.data.choices import Choices, Doubt
from zsl.data.class_texts import ClassText
from zsl.data.photo_set import TEST, TRAINING, PhotoSet, key_of, split_views
from zsl.data.readers import open_source
from zsl.data.sheets.hints import Hints
from zsl.data.sheets.sheet import read_sheet
from zsl.data.source import Source
from zsl.options import SheetOptions, absolute
from zsl.registry import VLM
from zsl.storage.migrate.keys import has_file_digest, pictures_by_digest
from zsl.storage.run import MEANS, Run
from zsl.storage.stores import stored_photos

log = logging.getLogger("zsl")


def catalogue_of(run: Run, stored: dict[str, Any]) -> Catalogue:
    record, rows = run.record, run.read(MEANS, load_file)["classifier.attributes"]
    n_attribute, sheet, given = len(record.attributes), None, record.settings["attributes"]
    if given and any(each["role"] in ("text", "name") for each in record.columns.values()):
        with suppress(ZslError, OSError):  # The run kept the texts' vectors alone, which are enough for a fit.
            sheet = read_sheet(
                absolute(given), record.classes, Hints.of(SheetOptions.pick(record.settings)), names_suffice=True
            )
    if sheet and all(each["role"] != "name" for each in record.columns.values()):  # That role was never guessed.
        sheet = replace(sheet, spoken_names={})
    classes = {
        name: Class(
            row[:n_attribute] if len(row) else np.full(n_attribute, np.nan),
            ClassText.of(name, sheet),
            row[n_attribute:].reshape(3, -1) if record.has_vlm else None,
            given or "",
        )
        for name, row in zip(stored["classes"], rows, strict=True)
    }
    unread = np.full((n_attribute, record.widths[VLM]), np.nan, np.float32) if record.has_vlm else None
    place = given or ("The sheet" if n_attribute else "")
    return Catalogue(classes, run.attributes, record.columns, place, record.warnings, unread)


def photos_of(run: Run, stored: dict[str, Any]) -> PhotoSet:
    names, widths = np.array(stored["classes"], object), run.record.widths
    if not stored["has_photos"]:
        return PhotoSet.of([], {VLM: np.zeros((0, widths[VLM]), np.float32)})
    first = run.read("withheld.safetensors", load_file)
    more = [run.read(f"withheld-{n}.safetensors", load_file) for n in range(2, int(first.get("n_files", 1)) + 1)]
    views = split_views(np.concatenate([each["features"] for each in [first, *more]]), widths)
    test = PhotoSet.of(json.loads(first["ids"].tobytes()), views, labels=names[first["labels"]], origins=TEST)
    test = test.having(files=[f"{root}/{id}" if (root := stored["photo_root"]) else "" for id in test.ids])
    examples, why = run.read("examples.safetensors", load_file), "DATA has changed since."
    training, n_trained = _sample(run, stored, examples["features"], names[examples["labels"]]), _n_photos(run, stored)
    try:
        data = _as_it_is_now(run, stored)
    except ZslError as error:
        why = error.with_flags()
    else:
        training, test = _found_again(data, training, test, n_trained, examples.get("trained"))
    if len(training) < n_trained.total():
        log.warning("Run %s has %d of its %d training photos. %s", run.id, len(training), n_trained.total(), why)
    return PhotoSet.join([training.having(origins=TRAINING), test]).keyed()


def _n_photos(run: Run, stored: dict[str, Any]) -> Counter[str]:
    counts = run.read(MEANS, load_file)["classifier.n_photos"].tolist()
    return Counter(dict(zip(stored["classes"], counts, strict=True)))


class _ByPicture(StoreReader):
    """One of a run's stores may have been given the pictures' keys by now, and another not."""

    def __init__(self, folder: Path, workspace: Path, root: str | None) -> None:
        super().__init__(folder)
        self._workspace, self._root = workspace, root

    def listing(self) -> list[Entry]:
        entries = super().listing()
        old = {
            each.digest: [f"{self._root}/{each.id}"] for each in entries if self._root and has_file_digest(each.digest)
        }
        pictures = pictures_by_digest(self._workspace, old)
        return [each._replace(digest=pictures.get(each.digest) or picture_of_vector(each.digest)) for each in entries]


def _as_it_is_now(run: Run, stored: dict[str, Any]) -> PhotoSet:
    """DATA's labelled photos, from its table or its stores. An export's stores are those of its first workspace."""
    record, data, root = run.record, run.record.settings["data"], stored["photo_root"]
    choices = Choices.of(SimpleNamespace(**record.settings)).as_trained(record.settings, stored["classes"])
    source = None
    with suppress(Doubt):  # The run's own root gives its photos, whatever lies beside them now.
        source = open_source(data, choices) if data == "cub" or absolute(data).exists() else None
    if not (source or root):
        raise ZslError(f"They came from {data}, which is not at hand.")
    if (photos := source.features if source else None) is None:
        stores, homes = dict[str, StoreReader](), (run.folder.parents[1], Path(record.settings.get("workspace") or "."))
        for view, model in record.models.items():
            pattern = f"features/*-{store_suffix(str(model.key), Path(root or data))}"
            folder = next((each for home in homes for each in home.glob(pattern)), run.folder)
            stores[view] = _ByPicture(folder, homes[0], root)
            stores[view].load()
        photos = stored_photos(stores, root and Path(root))
        photos = photos.having(labels=(source or Source(Path(root))).labels_of(list(photos.ids)))
    if not record.widths.items() <= photos.widths.items():
        raise ZslError(f"This workspace lacks the features that it had of {data}.")
    return replace(photos, views={view: photos.views[view] for view in record.widths})


def _found_again(
    data: PhotoSet, sample: PhotoSet, test: PhotoSet, n_trained: Counter[str], trained: np.ndarray | None
) -> tuple[PhotoSet, PhotoSet]:
    """The training and the test photos, found in DATA by their vectors, whatever they are called there now.

    Photos beyond the sample count only in a class whose sampled photos still lie together. `trained` is a hash of each
    training photo's id, which version 2 kept.
    """
    rows, parts, before = defaultdict(list), [], defaultdict(set)
    for row, key in enumerate(data.having(keys="").keyed().keys):
        rows[key].append(row)
    for part in (sample, test):
        columns = {name: getattr(part, name).copy() for name in ("ids", "keys", "files")}
        for place, key in enumerate(part.having(keys="").keyed().keys):
            if copies := rows[key]:
                copies.remove(row := max(copies, key=lambda row: data.labels[row] == part.labels[place]))
                before[data.labels[row]].add(part.labels[place])
                for name, column in columns.items():
                    column[place] = getattr(data, name)[row]
        parts.append(part.having(**columns))
    is_cut = n_trained - Counter(sample.labels if trained is None else ())
    names = {now: name for now, (name, *others) in before.items() if now and not others and name in is_cut}
    rest = data[np.array(sorted(row for each in rows.values() for row in each if data.labels[row] in names), int)]
    if trained is not None:
        digests = (hashlib.blake2b(id.encode(errors="replace"), digest_size=8).digest() for id in rest.ids)
        rest = rest[np.isin(np.frombuffer(b"".join(digests), "<i8"), trained)]
    return PhotoSet.join([parts[0], rest.relabelled(names)]), parts[1].having(ids=test.ids)


def _sample(run: Run, stored: dict[str, Any], features: np.ndarray, labels: np.ndarray) -> PhotoSet:
    """A photo that was decided on has its id, its key and its label in DATA, so that the log finds it."""
    corrections, widths = stored["corrections"], run.record.widths
    decided = run.read("added.safetensors", load_file).get("corrections", features[:0])
    keys = set(map(key_of, decided))
    others = np.array([key_of(row) not in keys for row in features], bool)
    ids = [f"{label}/{number + 1}" for number, label in enumerate(labels[others])]
    return PhotoSet.of(
        [*ids, *(each["id"] for each in corrections)],
        split_views(np.concatenate([features[others], decided]), widths),
        labels=[*labels[others], *(each["given"] for each in corrections)],
        keys=[""] * len(ids) + [each["key"] if stored["photo_root"] else "" for each in corrections],
    )
