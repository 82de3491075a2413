"""Data that a program holds in memory: tables, pictures and matrices of features."""

import os
import sys
from collections.abc import Iterable, Mapping
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from PIL import Image

from features.errors import ZslError
from features.files import local_path
from zsl.options import InMemory, Input

Query = Path | InMemory | Image.Image | np.ndarray  # an array holds features, (n_photo, n_feature)

CHANNELS = (3, 1, 4)  # in the order in which an axis of that size is taken to be the channels
ACCEPTED = (
    "Give a path, a PIL image, an array or tensor of pixels, a list of those, a matrix of features, "
    "or a pandas or Arrow table."
)


def as_input(given: object, keyword: str) -> Input:
    """A path as text, or a table."""
    if isinstance(given, str | os.PathLike):
        return os.fspath(given)
    if (table := _as_table(given, keyword)) is None:
        raise ZslError(
            f"`{keyword}` cannot be of type {type(given).__name__}. Give a path, or a pandas or Arrow table."
        )
    return table


def as_queries(given: object) -> list[Query]:
    """What `classify` and `embed` are given, one item for each path, table, picture or matrix."""
    if isinstance(given, str | os.PathLike):
        local_path(given)
        return [Path(given)]
    if isinstance(given, Image.Image):
        return [given]
    if table := _as_table(given, "inputs"):
        return [table]
    if hasattr(given, "__array__") and (array := _as_array(given)).dtype.kind in "biuf":
        return _of_array(array)
    if not isinstance(given, Iterable) or isinstance(given, bytes | bytearray | Mapping) or hasattr(given, "read"):
        raise ZslError(f"`inputs` cannot be of type {type(given).__name__}. {ACCEPTED}")
    items = list(given)
    if items and all(isinstance(item, Real) for item in items):
        return _of_array(np.array(items))
    return [query for item in items for query in as_queries(item)]


def _as_table(given: Any, keyword: str) -> InMemory | None:
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(given, pandas.DataFrame):
        # An index of names says whose row it is. One of bare numbers is what filtering and sorting leave.
        frame = given if given.index.name is None and given.index.dtype.kind == "i" else given.reset_index()
        columns = [_arrow_column(column) for _, column in frame.items()]
        return InMemory(pa.Table.from_arrays(columns, list(map(str, frame.columns))), keyword)
    if hasattr(given, "__arrow_c_stream__") and hasattr(given, "schema"):
        return InMemory(pa.table(given), keyword)
    return None


def _arrow_column(column: Any) -> pa.Array:
    try:
        return pa.array(column, from_pandas=True)
    except pa.ArrowException:  # numbers and words in one column, which a sheet may have
        return pa.array(list(map(str, column)), mask=column.isna().to_numpy())


def _as_array(given: Any) -> np.ndarray:
    torch = sys.modules.get("torch")
    if torch and isinstance(given, torch.Tensor):
        given = given.detach().cpu()
        given = given.float() if given.is_floating_point() else given  # NumPy has no bfloat16.
    return np.asarray(given)


def _of_array(array: np.ndarray) -> list[Query]:
    if array.size and array.ndim == 4:
        return [_picture(each) for each in array]
    if array.size and (array.ndim == 3 or (array.ndim == 2 and array.dtype == np.uint8)):
        return [_picture(array)]
    if not array.size or array.ndim not in (1, 2):
        raise ZslError(f"`inputs` cannot have the shape {array.shape}. {ACCEPTED}")
    return [feature_matrix(np.atleast_2d(array), "inputs")]


def feature_matrix(array: np.ndarray, keyword: str) -> np.ndarray:
    """array: (n_photo, n_feature). Returns a float32 copy."""
    features = np.array(array, np.float32, order="C")
    if (odd := np.flatnonzero(~np.isfinite(features).all(axis=1))).size:
        raise ZslError(f"`{keyword}`, row {odd[0]}: the features hold a NaN or infinity. Drop the row.")
    return features


def _picture(pixels: np.ndarray) -> Image.Image:
    """pixels: (height, width), (height, width, channels) or (channels, height, width)."""
    if pixels.ndim == 3:
        axis = next((axis for size in CHANNELS for axis in (2, 0) if pixels.shape[axis] == size), None)
        if axis is None:
            raise ZslError(
                f"`inputs` has pixels of the shape {pixels.shape}. Give (height, width, 3) or (3, height, width); "
                "1 or 4 channels are read too."
            )
        pixels = np.moveaxis(pixels, axis, 2)
        pixels = pixels[..., 0] if pixels.shape[2] == 1 else pixels
    if pixels.dtype != np.uint8:
        pixels = _as_bytes(pixels)
    return Image.fromarray(np.ascontiguousarray(pixels))


def _as_bytes(pixels: np.ndarray) -> np.ndarray:
    low, high = pixels.min(), pixels.max()
    if pixels.dtype.kind in "bf" and low > -0.01 and high < 1.01:  # Resizing overshoots a little.
        return (pixels * 255.0).round().clip(0, 255).astype(np.uint8)
    if low >= 0 and high <= 255 and (pixels % 1 == 0).all():
        return pixels.astype(np.uint8)
    raise ZslError(
        f"`inputs` has pixels from {low:g} to {high:g}. Give whole numbers from 0 to 255 or floats from 0 to 1, "
        "not normalised: zsl does that as its backbone needs it."
    )
