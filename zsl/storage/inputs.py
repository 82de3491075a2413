"""What a run keeps of the sheet and of DATA, as they were given. With the log, that is enough to fit it again."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from features.files import replacing
from zsl.data.catalogue import Catalogue, Class
from zsl.data.class_texts import ClassText
from zsl.data.photo_set import COLUMNS, PhotoSet
from zsl.data.sheets.attributes import Attribute
from zsl.data.vectors import Vectors
from zsl.registry import VIEWS
from zsl.storage.bundles import read_bundle, write_bundle
from zsl.storage.tables import vector_column, vectors_of

CATALOGUE_VERSION, PHOTOS_VERSION = 1, 2
TITLES = {name: name.removesuffix("s") for name in COLUMNS}
METADATA = "metadata."


def write_catalogue(path: Path, catalogue: Catalogue) -> None:
    about = {name: getattr(catalogue, name) for name in ("attributes", "columns", "place", "warnings")}
    about["classes"] = [[name, each.text, each.place, each.cells] for name, each in catalogue.classes.items()]
    arrays = {"values": catalogue.values}
    if catalogue.phrases is not None:
        arrays |= {"phrases": catalogue.phrases, "texts": catalogue.text_vectors()}
    arrays |= {} if catalogue.everyday is None else {"everyday": catalogue.everyday}
    write_bundle(path, CATALOGUE_VERSION, about, arrays)


def read_catalogue(path: Path) -> Catalogue:
    about, arrays = read_bundle(path, CATALOGUE_VERSION)
    classes = {
        name: Class(
            arrays["values"][row], ClassText(**text), arrays["texts"][row] if "texts" in arrays else None, place, cells
        )
        for row, (name, text, place, cells) in enumerate(about["classes"])
    }
    attributes = [Attribute(**each) for each in about["attributes"]]
    return Catalogue(
        classes,
        attributes,
        about["columns"],
        about["place"],
        about["warnings"],
        arrays.get("phrases"),
        arrays.get("everyday"),
    )


def write_photos(path: Path, photos: PhotoSet) -> None:
    """As a feature table, with the further columns `key`, `origin` and `file`, and the metadata."""
    texts = {title: getattr(photos, name) for name, title in TITLES.items()}
    texts |= {METADATA + title: cells for title, cells in photos.metadata.items()}
    types = dict.fromkeys(texts, pa.string()) | dict.fromkeys(photos.views, pa.list_(pa.float32()))
    schema = pa.schema(types, {"format_version": str(PHOTOS_VERSION)})
    plain = {"compression": "none", "use_dictionary": False, "write_statistics": False}
    with replacing(path) as draft, pq.ParquetWriter(draft, schema, **plain) as writer:
        for rows, views in photos.batches() if photos.views else [(slice(None), {})]:
            columns = [pa.array(cells[rows], pa.string()) for cells in texts.values()]
            writer.write_table(pa.table([*columns, *map(vector_column, views.values())], schema=schema))


def read_photos(path: Path, widths: dict[str, int]) -> PhotoSet:
    # It stays open, so that pruning the run does not take its vectors from under a reader.
    source = pa.OSFile(bytes(path))
    file = pq.ParquetFile(source)

    def chunks(view: str) -> Iterator[np.ndarray]:
        own = pq.ParquetFile(source, metadata=file.metadata)
        return (vectors_of(own.read_row_group(group, [view]).column(0)).copy() for group in range(own.num_row_groups))

    views = {view: Vectors(widths[view], partial(chunks, view)) for view in VIEWS if view in file.schema_arrow.names}
    texts = file.read([title for title in file.schema_arrow.names if title not in views]).to_pydict()
    photos = PhotoSet(
        views, **{name: np.array(texts.pop(title), object) for name, title in TITLES.items()}, metadata={}
    )
    return photos.knowing({title.removeprefix(METADATA): cells for title, cells in texts.items()})
