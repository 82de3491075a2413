"""Feature tables: Parquet with `id`, `label` and `embedding`."""

from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from features.errors import ZslError
from zsl.data.names import listing, name_key
from zsl.data.sources import Vectors


def is_feature_table(path: Path) -> bool:
    """Whether this is a Parquet file of features, as opposed to a sheet or a photo."""
    return "embedding" in _columns(path)


def is_meant_as_feature_table(path: Path) -> bool:
    """Also true of a damaged or incomplete one, so that its message is about feature tables."""
    return is_feature_table(path) or (path.suffix.lower() == ".parquet" and "text" not in _columns(path))


def _columns(path: Path) -> list[str]:
    try:
        return list(map(name_key, pq.read_schema(path).names)) if path.is_file() else []
    except (pa.ArrowException, OSError):
        return []


def read(path: Path, labelled: bool) -> Vectors:
    """The table's rows in its own order."""
    needed = ["id", "label", "embedding"] if labelled else ["id", "embedding"]
    try:
        table = pq.ParquetFile(path).read()
        columns = dict(zip(map(name_key, table.column_names), table.columns, strict=True))
        if missing := [name for name in needed if name not in columns]:
            raise ZslError(f"{path} has no column {listing(missing)}. A feature table has {listing(needed)}.")
        if not len(table):
            raise ZslError(f"{path} has no rows. A feature table has one for each photo.")
        ids = _text(columns["id"])
        labels = _text(columns["label"]) if "label" in columns else [""] * len(ids)
        features = _features(path, columns["embedding"])
    except (pa.ArrowException, OSError) as error:
        raise ZslError(
            f"{path} is not a feature table. That is a Parquet file with the columns {listing(needed)}, the "
            "last a list of floats. A sheet goes after --attributes."
        ) from error
    id, count = Counter(ids).most_common(1)[0]
    if count > 1:
        row = ids.index(id, ids.index(id) + 1) + 1
        raise ZslError(f'{path}, row {row}: the id "{id}" occurs twice. Give each photo one row.')
    return Vectors(ids, labels, features)


def _text(column: pa.ChunkedArray) -> list[str]:
    return column.cast(pa.string()).fill_null("").to_pylist()


def _features(path: Path, column: pa.ChunkedArray) -> np.ndarray:
    lengths = pc.list_value_length(column).fill_null(0).to_numpy()
    dim = max(1, int(np.median(lengths)))
    if (odd := np.flatnonzero(lengths != dim)).size:
        raise ZslError(
            f"{path}, row {odd[0] + 1}: the embedding has {lengths[odd[0]]} numbers where others have {dim}. "
            "Compute all with one model."
        )
    features = pc.list_flatten(column).cast(pa.float32(), safe=False).to_numpy().reshape(-1, dim).copy()
    if (odd := np.flatnonzero(~np.isfinite(features).all(axis=1))).size:
        raise ZslError(f"{path}, row {odd[0] + 1}: the embedding holds a null, NaN or infinity. Drop the row.")
    return features
