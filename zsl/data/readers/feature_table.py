"""Feature tables: Parquet with `id`, `label` and `embedding`, in one file or in a folder of parts."""

import json
import os
import sys
import uuid
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from features.errors import TransientError, ZslError
from features.photos import stamp
from zsl.data.choices import NO_CHOICES, Choices
from zsl.data.folders import has_photos
from zsl.data.photo_set import PhotoSet, row_ids
from zsl.data.readers.label_cells import classes_in
from zsl.data.sheets.formats import ENDINGS
from zsl.data.source import Source
from zsl.data.vectors import Vectors, rows_per_chunk
from zsl.names import listing, name_key
from zsl.options import InMemory
from zsl.registry import BACKBONE, VIEWS

READ_BUFFER = 2**20
ROWS_TO_JUDGE_WIDTH = 255
PART_ENDINGS = (".parquet", ".parq", ".pq")
EMBEDDED_BY = b"zsl.embedded_by"
LOGGED = {"Delta Lake": "_delta_log", "Apache Iceberg": "metadata/*.metadata.json*", "Apache Hudi": ".hoodie"}
NULL_PARTITIONS = ("__HIVE_DEFAULT_PARTITION__", "NULL")

Part = Path | InMemory


class EmbeddedBy(NamedTuple):
    """On what `zsl embed` gives, whose vectors are no backbone's features."""

    run_id: str
    training: str  # the run that fitted the evidence; those that keep its fit share its space
    with_vlm: bool
    without_boxes: bool = False

    def metadata(self) -> dict[bytes, str]:
        return {EMBEDDED_BY: json.dumps(self._asdict())}


def embedded_by(given: Path | InMemory) -> EmbeddedBy | None:
    try:
        schemas = (each.table.schema if isinstance(each, InMemory) else pq.read_schema(each) for each in _parts(given))
        return next(map(_embedded_by, schemas), None)
    except (pa.ArrowException, OSError):
        return None


def _embedded_by(schema: pa.Schema) -> EmbeddedBy | None:
    try:
        return EmbeddedBy(**json.loads((schema.metadata or {})[EMBEDDED_BY]))
    except (KeyError, ValueError, TypeError):
        return None


def read_source(given: Path | InMemory, choices: Choices = NO_CHOICES) -> Source | None:
    is_other = isinstance(given, Path) and given.suffix.lower() in ENDINGS.keys() - {".parquet"}
    if not _parts(given) or (is_other and not is_feature_table(given)):
        return None
    label = choices.label_among(column_names(given))
    photos = read(given, True, views_of(given) or [BACKBONE], label=label)
    return Source(given, features=photos, columns=columns_of(given, photos), origin=f'the column "{label}"')


def columns_of(given: Path | InMemory, photos: PhotoSet) -> dict[str, Callable[[], dict[str, str]]]:
    """As in `Source`. `photos` are the table's."""

    def cells(title: str) -> dict[str, str]:
        found: list[str] = []
        for part in _parts(given):
            with _opened(part, ["id", BACKBONE]) as file:
                found += _cells(file, _partition(given, part), title)
        return dict(zip(photos.ids, found, strict=True))

    return {title: partial(cells, title) for title in column_names(given) if title not in map(name_key, VIEWS)}


def is_parquet(path: Path) -> bool:
    """Whether this is meant as a feature table, though it may be a faulty one."""
    return bool(_parts(path)) and (path.is_dir() or path.suffix.lower() in PART_ENDINGS)


def is_feature_table(given: Path | InMemory) -> bool:
    """Whether this is a table of features, as opposed to a sheet or a photo."""
    return bool(views_of(given))


def views_of(given: Path | InMemory) -> list[str]:
    columns = column_names(given)
    return [view for view in VIEWS if name_key(view) in columns]


def column_names(given: Path | InMemory) -> list[str]:
    """As keys. Empty for what is not Parquet."""
    if isinstance(given, InMemory):
        return list(map(name_key, given.table.column_names))
    try:
        return [
            name for part in _parts(given)[:1] for name in (*_titles(pq.read_schema(part)), *_partition(given, part))
        ]
    except (pa.ArrowException, OSError):
        return []


def read(
    path: Path | InMemory,
    labelled: bool,
    views: Sequence[str] = (BACKBONE,),
    space: EmbeddedBy | None = None,
    label: str = "label",
) -> PhotoSet:
    """The rows in the order of the parts' names, and within a part in its own.

    A fault among the embeddings shows when its chunk is read. With `space`, they must be of that space.
    """
    needed = ["id", label, *views] if labelled else ["id", *views]
    versions = {part: _version(part) for part in _parts(path) or [path]}
    ids: list[str] = []
    labels: list[str] = []
    starts, widths = {}, dict[str, int]()
    for part in versions:
        with _opened(part, needed) as file:
            _check_embedded_by(part, _embedded_by(file.schema_arrow), space)
            titles, partition = _titles(file.schema_arrow), _partition(path, part)
            counted = _counted_ids(file.schema_arrow)
            if missing := [name for name in needed if name_key(name) not in titles | partition | counted]:
                raise ZslError(f"{part} has no column {listing(missing)}. A feature table has {listing(needed)}.")
            if not file.metadata.num_rows:
                continue
            starts[len(ids)] = part
            ids += map(str, counted["id"]) if counted and "id" not in titles else _cells(file, partition, "id")
            labels += map(sys.intern, _cells(file, partition, label))
            for view in views if not widths else ():
                first = next(file.iter_batches(ROWS_TO_JUDGE_WIDTH, columns=[titles[name_key(view)]]))
                widths[view] = max(1, int(np.median(_flattened(first.column(0))[1])))
    if not ids:
        raise ZslError(f"{path} has no rows. A feature table has one for each photo.")
    _check_ids(ids, starts)
    labels = classes_in(labels, partial(_place, starts))

    def chunks(view: str, dim: int) -> Iterator[np.ndarray]:
        for part in starts.values():
            first_row = 1
            with _opened(part, needed) as file:
                for batch in file.iter_batches(
                    rows_per_chunk(dim), columns=[_titles(file.schema_arrow)[name_key(view)]]
                ):
                    if _version(part) != versions[part]:
                        raise TransientError(f"{part} changed while it was being read. Run again.")
                    yield _features(part, batch.column(0), dim, first_row)
                    first_row += len(batch)

    vectors = {view: Vectors(width, partial(chunks, view, width)) for view, width in widths.items()}
    return PhotoSet.of(ids, vectors, labels=labels)


def _check_embedded_by(part: Part, found: EmbeddedBy | None, wanted: EmbeddedBy | None) -> None:
    if found and (not wanted or found[1:] != wanted[1:]):
        raise ZslError(
            f"{part} is the output of `zsl embed`: its vectors are in the space of run {found.run_id}, and only "
            "`zsl classify` with that run takes them. Give the photos, or the features that they were made from."
        )
    if wanted and not found:
        raise ZslError(f"{part} is not the output of `zsl embed`, as other inputs are. Give it by itself.")


def _parts(given: Path | InMemory) -> list[Part]:
    """A folder that holds photos is no table, whatever else it holds. Writers' own files start with _ or a dot."""
    if isinstance(given, InMemory) or given.is_file():
        return [given]
    if not given.is_dir() or has_photos(given):
        return []
    found: list[Path] = []
    for folder, below, files in os.walk(given):
        below[:] = [name for name in below if not name.startswith(("_", "."))]
        found += (Path(folder, n) for n in files if n.lower().endswith(PART_ENDINGS) and not n.startswith(("_", ".")))
    for table in {above for part in found for above in part.absolute().parents}:
        if kind := next((kind for kind, log in LOGGED.items() if any(table.glob(log))), None):
            raise ZslError(
                f"{table} is a table of {kind}, whose files also hold deleted rows. Read it with its own library, "
                "and give the rows as a Parquet file."
            )
    return [*sorted(found)]


def _partition(table: Part, part: Part) -> dict[str, str]:
    """The columns that a part's folders stand for, as in label=Blue%20Jay/part-0.parquet."""
    folders = part.relative_to(table).parts[:-1] if isinstance(part, Path) and isinstance(table, Path) else ()
    pairs = (folder.split("=", 1) for folder in folders if "=" in folder)
    return {name_key(title): "" if value in NULL_PARTITIONS else unquote(value) for title, value in pairs}


def _titles(schema: pa.Schema) -> dict[str, str]:
    """By their keys. An index of pandas that has no name serves as the id."""
    index = {"id": "__index_level_0__"} if "__index_level_0__" in schema.names else {}
    return index | {name_key(title): title for title in schema.names}


def _counted_ids(schema: pa.Schema) -> dict[str, range]:
    """Of an index that counts the rows, pandas stores only the name and the ends."""
    indexes = (schema.pandas_metadata or {}).get("index_columns", [])
    ranges = [each for each in indexes if isinstance(each, dict) and name_key(str(each["name"])) == "id"]
    return {"id": range(ranges[0]["start"], ranges[0]["stop"], ranges[0]["step"])} if ranges else {}


def _check_ids(ids: list[str], starts: dict[int, Part]) -> None:
    id, count = Counter(ids).most_common(1)[0]
    if count > 1:
        row = ids.index(id, ids.index(id) + 1)
        raise ZslError(f'{_place(starts, row)}: the id "{id}" occurs twice. Give each photo one row.')


def _place(starts: dict[int, Part], row: int) -> str:
    start = max(each for each in starts if each <= row)
    return f"{starts[start]}, row {row - start + 1}"


@contextmanager
def _opened(path: Part, needed: list[str]) -> Iterator[pq.ParquetFile]:
    try:
        # Unbuffered, it would be read a whole row group at a time.
        with pq.ParquetFile(_as_file(path), buffer_size=READ_BUFFER, pre_buffer=False) as file:
            yield file
    except (pa.ArrowException, OSError) as error:
        raise ZslError(
            f"{path} is not a feature table. That is a Parquet file with the columns {listing(needed)}, the "
            "last a list of floats. A sheet goes after `--attributes`."
        ) from error


def _version(given: Part) -> str | None:
    return stamp(given) if isinstance(given, Path) else None


def _as_file(given: Part) -> Path | pa.BufferReader:
    """A table in memory takes the way of a file, with all its checks. Its rows need no ids."""
    if isinstance(given, Path):
        return given
    table, buffer = given.table, pa.BufferOutputStream()
    if "id" not in column_names(given):
        table = table.append_column("id", [row_ids(len(table))])
    pq.write_table(table, buffer, compression="none", use_dictionary=False, write_statistics=False)
    return pa.BufferReader(buffer.getvalue())


def _cells(file: pq.ParquetFile, partition: dict[str, str], key: str) -> list[str]:
    if not (title := _titles(file.schema_arrow).get(key)):
        return [partition.get(key, "")] * file.metadata.num_rows
    column = file.read([title]).column(0)
    kind = getattr(column.type, "storage_type", column.type)
    if kind.num_fields:
        return [str(each or "") for each in column.to_pylist()]
    if kind == pa.binary(16):
        return [str(uuid.UUID(bytes=each)) if each else "" for each in column.cast(kind).to_pylist()]
    try:
        return column.cast(pa.string()).fill_null("").to_pylist()
    except pa.ArrowInvalid:  # bytes that are no text, such as a hash
        return [each.hex() if each else "" for each in column.to_pylist()]


def _flattened(column: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """All numbers, and how many each row has. A row may be a list, a tensor, a list of lists or a vector of Spark's."""
    column = getattr(column, "storage", column)
    if pa.types.is_struct(column.type) and "indices" in column.type.names:
        if column.field("indices").null_count < len(column):
            raise pa.ArrowInvalid("a sparse vector")
        column = pc.struct_field(column, "values")
    lengths = pc.list_value_length(column).fill_null(0).to_numpy()
    values = pc.list_flatten(column)
    if not values.type.num_fields:
        return values, lengths
    values, inner = _flattened(values)
    return values, np.diff(np.r_[0, inner.cumsum()][np.r_[0, lengths.cumsum()]])


def _features(path: Part, column: pa.Array, dim: int, first_row: int) -> np.ndarray:
    values, lengths = _flattened(column)
    if (odd := np.flatnonzero(lengths != dim)).size:
        raise ZslError(
            f"{path}, row {first_row + odd[0]}: the embedding has {lengths[odd[0]]} numbers where others have {dim}. "
            "Compute all with one model."
        )
    features = values.cast(pa.float32(), safe=False).to_numpy(zero_copy_only=False, writable=True).reshape(-1, dim)
    if (odd := np.flatnonzero(~np.isfinite(features).all(axis=1))).size:
        raise ZslError(f"{path}, row {first_row + odd[0]}: the embedding holds a null, NaN or infinity. Drop the row.")
    return features
