"""What the report says about single classes and pairs of them."""

import base64
import io
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from PIL import ImageOps

from features.decode import BrokenPhoto, decode
from zsl.data.sheets.attributes import columns_of, wording
from zsl.storage.run import ATTRIBUTES, PREDICTIONS, Run
from zsl.storage.tables import vectors_of

MAX_IN_NEED, MAX_CONFUSIONS, MAX_DIFFERENCES = 10, 6, 4
THUMBNAIL = (200, 200)
# With this many photos, more of them change a prototype very little.
ENOUGH_PHOTOS = 20


def class_rows(prototypes: pa.Table, scored: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Every class with its accuracy, if it was tested, and its nearest neighbour. The weakest come first."""
    accuracy = {row["class_name"]: row["accuracy"] for row in scored}
    rows = prototypes.select(["class_name", "seen", "n_photos"]).to_pylist()
    points = vectors_of(prototypes["prototype"])
    lengths = np.square(points).sum(axis=1)
    for start in range(0, len(rows), 1000):
        block = lengths[start : start + 1000, None] + lengths - 2 * points[start : start + 1000] @ points.T
        np.fill_diagonal(block[:, start:], np.inf)
        for row, distances in zip(rows[start:], block, strict=False):
            row["nearest"], row["distance"] = rows[distances.argmin()]["class_name"], float(distances.min())
            row["accuracy"] = accuracy.get(row["class_name"])
    return sorted(rows, key=lambda row: (row["accuracy"] is None, row["accuracy"], row["distance"]))


def most_in_need(classes: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Classes with few photos or none, by their errors weighed by how much one more photo would count."""
    closest_first = sorted(classes, key=lambda row: row["distance"])
    # An untested class is taken to be as often wrong as its nearest neighbour is close.
    guessed = {row["class_name"]: 1 - place / len(classes) for place, row in enumerate(closest_first)}

    def need(row: dict[str, Any]) -> float:
        errors = guessed[row["class_name"]] if row["accuracy"] is None else 1 - row["accuracy"]
        return errors * max(0, 1 - row["n_photos"] / ENOUGH_PHOTOS)

    return sorted(filter(need, classes), key=need, reverse=True)[:MAX_IN_NEED]


def confusions(run: Run) -> list[dict[str, Any]]:
    """The pairs in which the largest share of one class's photos is taken for the other."""
    predictions = run.table(PREDICTIONS).select(["id", "label", "predicted"]).to_pylist()
    tested = Counter(row["label"] for row in predictions)
    mistakes, example = defaultdict(list), {}
    for row in predictions:
        if row["label"] != row["predicted"]:
            mistakes[row["label"], row["predicted"]].append(row["id"])
        if row["label"] == row["predicted"] or row["label"] not in example:
            example[row["label"]] = row["id"]
    # The 5 keeps one mistake among two photos from leading the list.
    worst = sorted(mistakes, key=lambda pair: -len(mistakes[pair]) / (tested[pair[0]] + 5))[:MAX_CONFUSIONS]
    sheet = run.table(ATTRIBUTES)
    names = sheet.column(0).to_pylist()
    values = np.array([column.to_numpy() for column in sheet.columns[1:]]).reshape(-1, len(names)).T
    return [
        {
            "label": label,
            "predicted": predicted,
            "share": len(mistakes[label, predicted]) / tested[label],
            "photos": [_thumbnail(run, id) for id in (mistakes[label, predicted][0], example.get(predicted))],
            "differences": _differences(run, values, names.index(label), names.index(predicted)),
        }
        for label, predicted in worst
    ]


def _differences(run: Run, values: np.ndarray, one: int, other: int) -> list[tuple[str, str, str]]:
    """The columns in which two classes differ most, with both values. values: (n_class, n_attribute)."""
    attributes = run.attributes
    spans = np.fmax.reduce(values) - np.fmin.reduce(values)
    gaps = np.nan_to_num(np.abs(values[one] - values[other]) / np.where(spans > 0, spans, 1))
    columns = sorted(columns_of(attributes).items(), key=lambda column: -gaps[column[1]].max())
    return [
        (title, wording(attributes, values[one], at), wording(attributes, values[other], at))
        for title, at in columns[:MAX_DIFFERENCES]
        if gaps[at].max() > 0
    ]


def _thumbnail(run: Run, id: str | None) -> str | None:
    """None if the run has features only, or the photo is gone."""
    if id is None or run.record.photo_root is None:
        return None
    try:
        picture = ImageOps.fit(decode(Path(run.record.photo_root, id), THUMBNAIL[0]), THUMBNAIL)
    except BrokenPhoto:
        return None
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=80)
    return "data:image/jpeg;base64," + base64.b64encode(file.getvalue()).decode()
