"""Feature tables: Parquet with `id`, `label` and `embedding`."""

import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from features.errors import TransientError, ZslError
from features.photos import stamp
from zsl.data.source import Source
from zsl.data.vectors import Vectors, row_ids, rows_per_chunk
from zsl.names import listing, name_key
from zsl.options import InMemory

READ_BUFFER = 2**20
ROWS_TO_JUDGE_WIDTH = 255


def accepts(given: Path | InMemory) -> bool:
    return isinstance(given, InMemory) or given.is_file()


def read_source(given: Path | InMemory, encoding: str | None = None) -> Source:
    return Source(given, vectors=read(given, labelled=True))


def is_feature_table(given: Path | InMemory) -> bool:
    """Whether this is a table of features, as opposed to a sheet or a photo."""
    return "embedding" in column_names(given)


def column_names(given: Path | InMemory) -> list[str]:
    """Empty for a file that is not Parquet."""
    if isinstance(given, InMemory):
        return list(map(name_key, given.table.column_names))
    try:
        return list(map(name_key, pq.read_schema(given).names)) if given.is_file() else []
    except (pa.ArrowException, OSError):
        return []


def read(path: Path | InMemory, labelled: bool, column: str = "embedding") -> Vectors:
    """The table's rows in its own order. A fault among the embeddings shows when its chunk is read."""
    needed = ["id", "label", column] if labelled else ["id", column]
    version = _version(path)
    with _opened(path, needed) as file:
        titles = {name_key(title): title for title in file.schema_arrow.names}
        if missing := [name for name in needed if name not in titles]:
            raise ZslError(f"{path} has no column {listing(missing)}. A feature table has {listing(needed)}.")
        if not file.metadata.num_rows:
            raise ZslError(f"{path} has no rows. A feature table has one for each photo.")
        ids = _text(file, titles["id"])
        labels = list(map(sys.intern, _text(file, titles["label"]))) if "label" in titles else [""] * len(ids)
        first = next(file.iter_batches(ROWS_TO_JUDGE_WIDTH, columns=[titles[column]]))
        dim = max(1, int(np.median(_lengths(first.column(0)))))
    id, count = Counter(ids).most_common(1)[0]
    if count > 1:
        row = ids.index(id, ids.index(id) + 1) + 1
        raise ZslError(f'{path}, row {row}: the id "{id}" occurs twice. Give each photo one row.')

    def chunks() -> Iterator[np.ndarray]:
        first_row = 1
        with _opened(path, needed) as file:
            for batch in file.iter_batches(rows_per_chunk(dim), columns=[titles[column]]):
                if _version(path) != version:
                    raise TransientError(f"{path} changed while it was being read. Run again.")
                yield _features(path, batch.column(0), dim, first_row)
                first_row += len(batch)

    return Vectors(ids, labels, dim, chunks)


@contextmanager
def _opened(path: Path | InMemory, needed: list[str]) -> Iterator[pq.ParquetFile]:
    try:
        # Unbuffered, it would be read a whole row group at a time.
        with pq.ParquetFile(_as_file(path), buffer_size=READ_BUFFER, pre_buffer=False) as file:
            yield file
    except (pa.ArrowException, OSError) as error:
        raise ZslError(
            f"{path} is not a feature table. That is a Parquet file with the columns {listing(needed)}, the "
            "last a list of floats. A sheet goes after `--attributes`."
        ) from error


def _version(given: Path | InMemory) -> str | None:
    return stamp(given) if isinstance(given, Path) else None


def _as_file(given: Path | InMemory) -> Path | pa.BufferReader:
    """A table in memory takes the way of a file, with all its checks. Its rows need no ids."""
    if isinstance(given, Path):
        return given
    table, buffer = given.table, pa.BufferOutputStream()
    if "id" not in column_names(given):
        table = table.append_column("id", [row_ids(len(table))])
    pq.write_table(table, buffer, compression="none", use_dictionary=False, write_statistics=False)
    return pa.BufferReader(buffer.getvalue())


def _text(file: pq.ParquetFile, title: str) -> list[str]:
    return file.read([title]).column(0).cast(pa.string()).fill_null("").to_pylist()


def _lengths(column: pa.Array) -> np.ndarray:
    return pc.list_value_length(column).fill_null(0).to_numpy()


def _features(path: Path | InMemory, column: pa.Array, dim: int, first_row: int) -> np.ndarray:
    lengths = _lengths(column)
    if (odd := np.flatnonzero(lengths != dim)).size:
        raise ZslError(
            f"{path}, row {first_row + odd[0]}: the embedding has {lengths[odd[0]]} numbers where others have {dim}. "
            "Compute all with one model."
        )
    values = pc.list_flatten(column).cast(pa.float32(), safe=False)
    features = values.to_numpy(zero_copy_only=False, writable=True).reshape(-1, dim)
    if (odd := np.flatnonzero(~np.isfinite(features).all(axis=1))).size:
        raise ZslError(f"{path}, row {first_row + odd[0]}: the embedding holds a null, NaN or infinity. Drop the row.")
    return features
