"""Made-up catalogues of any size, with the proportions of CUB."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

import zsl
from features.photos import find_photos
from features.pictures import KEY_LENGTH
from features.store import Entry, batched
from zsl.data.readers import open_source
from zsl.embedding.extraction import backbone_store
from zsl.options import ExtractOptions
from zsl.storage.tables import vector_column

DIM, VLM_DIM, N_ATTRIBUTE, N_TRAIT, PHOTOS_PER_CLASS = 384, 768, 312, 24, 60
QUIRK, BLUR = 0.3, 2.0  # how much of a class its attributes leave out, and how much its photos differ

Classes = Iterable[tuple[str, np.ndarray]]  # each name, with its photos' features (n_photo, DIM)


class Catalogue:
    """Attributes and features are two curved views of a few hidden traits. A quarter of the classes is unseen."""

    def __init__(self, folder: Path, n_class: int, names: list[str] | None = None) -> None:
        chance = np.random.default_rng(0)
        traits = chance.normal(size=(n_class, N_TRAIT)) / N_TRAIT**0.5
        attributes = 50 + 50 * np.tanh(traits @ chance.normal(size=(N_TRAIT, N_ATTRIBUTE)))
        self.centres = np.sin(traits @ chance.normal(size=(N_TRAIT, DIM))) + QUIRK * chance.normal(size=(n_class, DIM))
        self.names = names or [f"class {number:05}" for number in range(n_class)]
        self.sheet, self.split = folder / "sheet.csv", folder / "unseen.txt"
        columns = {f"attribute {number}": values for number, values in enumerate(attributes.T.round(2))}
        pyarrow.csv.write_csv(pa.table({"class": self.names} | columns), self.sheet)
        self.split.write_text("\n".join(self.names[::4]))

    def classes(self) -> Iterator[tuple[str, np.ndarray]]:
        chance = np.random.default_rng(1)
        for name, centre in zip(self.names, self.centres.astype(np.float32), strict=True):
            yield name, centre + BLUR * chance.standard_normal((PHOTOS_PER_CLASS, DIM), np.float32)


def write_table(path: Path, classes: Classes, with_vlm: bool = False) -> Path:
    """The vision-language model's vectors are another curved view of the backbone's."""
    mixing = np.random.default_rng(2).standard_normal((DIM, VLM_DIM if with_vlm else 0), np.float32) / DIM**0.5
    vectors = dict.fromkeys(["embedding", "vlm_embedding"][: 1 + with_vlm], pa.list_(pa.float32()))
    schema = pa.schema({"id": pa.string(), "label": pa.string()} | vectors)
    with pq.ParquetWriter(path, schema, use_dictionary=False) as writer:
        for group in batched(classes, 1000):
            ids = [f"{name}/{number}.jpg" for name, features in group for number in range(len(features))]
            features = np.concatenate([features for _, features in group])
            columns = map(vector_column, [features, np.tanh(features @ mixing)][: len(vectors)])
            writer.write_table(pa.table([ids, [id.partition("/")[0] for id in ids], *columns], schema=schema))
    return path


def write_empty_photos(folder: Path, count: int) -> None:
    folder.mkdir()
    (folder / "0.jpg").touch()
    for number in range(1, count):
        os.link(folder / "0.jpg", folder / f"{number}.jpg")


def write_store(root: Path, workspace: Path, classes: Classes) -> Path:
    """A photo folder whose features are already in the workspace. Nothing opens the photos, which are empty."""

    def rows() -> Iterator[tuple[Entry, np.ndarray]]:
        for name, features in classes:
            write_empty_photos(folder := root / name, len(features))
            for photo, vector in zip(find_photos(folder), features, strict=True):
                yield Entry(f"{name}/{photo.id}", photo.stamp, "0" * KEY_LENGTH), vector

    root.mkdir()
    store = backbone_store(open_source(str(root)), ExtractOptions(data=root, workspace=workspace))
    store.replace_shards(store.write_rows(rows()))
    zsl.extract(root, workspace=workspace)  # checks the store, as the extraction that filled it would have
    return root
