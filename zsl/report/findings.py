"""What the report says about single classes and pairs of them."""

import base64
import io
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from PIL import ImageOps

from features.decode import BrokenPhoto, decode
from zsl.data.levels import CLASS, Level
from zsl.data.sheets.attributes import columns_of, wording
from zsl.names import name_key
from zsl.storage.run import ATTRIBUTES, PREDICTIONS, Run
from zsl.storage.tables import vectors_of
from zsl.zero_shot.metrics import accuracy, precision_and_recall

MAX_IN_NEED, MAX_CONFUSIONS, MAX_DIFFERENCES, MAX_IDS = 5, 6, 4, 10
WEAK = 0.7  # an accuracy below which a class is said to fail
MIN_TESTED = 3  # photos, below which a class gets no verdict
THUMBNAIL = (200, 200)
# With this many photos, more of them change a prototype very little.
ENOUGH_PHOTOS = 20
FEW_PHOTOS = 5  # Below this, a class that made no mistake has only not been tested enough.
MAX_IN_MATRIX = 25  # classes that a page shows


def own_predictions(run: Run) -> pa.Table:
    """Each photo once. A seen class that played unseen makes mistakes that it never will, so that is left out."""
    predictions = run.table(PREDICTIONS)
    if run.record.has_test_split:
        return predictions
    predictions = predictions.filter(predictions["seen"])
    # The folds of older releases tested a photo several times.
    photos = predictions.append_column("row", pa.array(np.arange(len(predictions)))).group_by(["id", "label"])
    return predictions.take(np.sort(photos.aggregate([("row", "min")])["row_min"].to_numpy()))


def class_figures(run: Run) -> dict[str, Any]:
    """`per_class` and `confusion_matrix`, on the run's test photos or folds."""
    labels, answers = own_predictions(run).select(["label", "predicted"]).to_pydict().values()
    per_class = sorted(precision_and_recall(labels, answers), key=lambda row: row["recall"])
    return {"per_class": per_class, "confusion_matrix": confusion_matrix(labels, answers)}


def confusion_matrix(labels: Iterable[str], answers: Iterable[str]) -> dict[str, dict[str, int]]:
    """By the true class and then by the answer, the number of photos. A cell of none is left out."""
    matrix = defaultdict[str, dict[str, int]](dict)
    for (label, answer), count in sorted(Counter(zip(labels, answers, strict=True)).items()):
        matrix[label][answer] = count
    return dict(matrix)


def most_confused(matrix: dict[str, dict[str, int]]) -> list[str]:
    """The classes to show of a confusion matrix: all of a small one, and else those of its commonest mistakes."""
    cells = [(label, answer, count) for label, row in matrix.items() for answer, count in row.items()]
    cells.sort(key=lambda cell: (cell[0] == cell[1], -cell[2]))
    return sorted(list(dict.fromkeys(name for cell in cells for name in cell[:2]))[:MAX_IN_MATRIX], key=name_key)


def firm_scores(run: Run) -> list[dict[str, Any]]:
    """The figures of the classes that were tested on enough photos to mean something."""
    counts = run.n_photos()
    rows = (row for row in class_figures(run)["per_class"] if row["n_tested"] >= MIN_TESTED)
    return [row | {"n_photos": counts.get(row["class_name"], 0)} for row in rows]


def level_rows(run: Run, levels: list[Level]) -> list[dict[str, Any]]:
    """How often the nearest class is right, and has the true one's value in each column. Classes count equally."""
    number = {name: place for place, name in enumerate(run.record.classes)}
    predictions = own_predictions(run)
    labels, answers = (
        np.array([number[each] for each in predictions[c].to_pylist()], int) for c in ("label", "predicted")
    )
    every = {CLASS: np.arange(len(number))} | {level.title: level.of_class for level in levels}
    return [
        {"title": title, "n_values": int(of.max()) + 1, "accuracy": accuracy(of[labels] == of[answers], labels).mean}
        for title, of in (every.items() if levels and len(labels) else ())
    ]


def class_rows(prototypes: pa.Table, scored: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Every class with its accuracy, if it is among the `scored`, and how crowded it is. The weakest come first."""
    figures = {row["class_name"]: row for row in scored}
    rows = prototypes.select(["class_name", "seen", "n_photos"]).to_pylist()
    points = vectors_of(prototypes["prototype"])
    lengths = np.square(points).sum(axis=1)
    for start in range(0, len(rows), 1000):
        block = lengths[start : start + 1000, None] + lengths - 2 * points[start : start + 1000] @ points.T
        np.fill_diagonal(block[:, start:], np.inf)
        crowding = np.square(np.square(1 / (block / lengths.mean()).clip(min=1e-4))).sum(1)
        for row, distances, crowded in zip(rows[start:], block, crowding.tolist(), strict=False):
            row["nearest"], row["crowding"] = rows[distances.argmin()]["class_name"], crowded
            row |= {key: figures.get(row["class_name"], {}).get(key) for key in ("accuracy", "precision", "n_tested")}
    return sorted(rows, key=lambda row: (row["accuracy"] is None, row["accuracy"], -row["crowding"]))


def most_in_need(classes: list[dict[str, Any]], unseen_accuracy: float | None) -> list[dict[str, Any]]:
    """The classes to photograph next: those that are missed most, where a few more photos would count most."""
    untested = [row["class_name"] for row in classes if row["accuracy"] is None]
    errors = 0.5 if unseen_accuracy is None else 1 - unseen_accuracy
    # Of the untested classes, the most crowded is missed about three times as often as the least.
    guessed = {name: min(1, errors * (1.5 - place / len(untested))) for place, name in enumerate(untested)}

    def need(row: dict[str, Any]) -> float:
        missed = guessed[row["class_name"]] if row["accuracy"] is None else 1 - row["accuracy"]
        missed = max(missed, 1 / (2 + row["n_photos"]) ** 2) if row["n_photos"] < FEW_PHOTOS else missed
        return missed / (1 + row["n_photos"]) * (row["n_photos"] < ENOUGH_PHOTOS)

    return sorted(filter(need, classes), key=need, reverse=True)[:MAX_IN_NEED]


def likely_failures(classes: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The weakest tested classes, and the most crowded untested ones."""
    weak = [row for row in classes if row["accuracy"] is not None and row["accuracy"] < WEAK]
    return weak[:MAX_IN_NEED] + [row for row in classes if row["accuracy"] is None][:MAX_IN_NEED]


def twin_rows(run: Run, classes: list[dict[str, Any]]) -> list[list[str]]:
    """Groups of classes whose attributes are the same, and of which some have no photos to tell them apart by."""
    names, values = _sheet(run)
    seen, groups = {row["class_name"]: row["seen"] for row in classes}, defaultdict(list)
    for name, row in zip(names, np.nan_to_num(values, nan=np.inf) + 0.0, strict=True):
        groups[row.tobytes()].append(name)
    twins = [group for group in groups.values() if len(group) > 1 and not all(map(seen.get, group))]
    return sorted(twins, key=len, reverse=True) if values.size else []


def worst_confusions(
    ids: Iterable[str], labels: Iterable[str], predicted: Iterable[str], most: int
) -> list[dict[str, Any]]:
    """The pairs in which the largest share of one class's photos is taken for the other, with some of those photos."""
    tested: Counter[str] = Counter()
    mistakes, example = defaultdict(list), {}
    for id, label, answer in zip(ids, labels, predicted, strict=True):
        tested[label] += 1
        if label != answer:
            mistakes[label, answer].append(id)
        if label == answer or label not in example:
            example[label] = id
    # The 5 keeps one mistake among two photos from leading the list.
    worst = sorted(mistakes, key=lambda pair: -len(mistakes[pair]) / (tested[pair[0]] + 5))[:most]
    return [
        {
            "label": label,
            "predicted": answer,
            "n_wrong": len(mistakes[label, answer]),
            "n_tested": tested[label],
            "share": len(mistakes[label, answer]) / tested[label],
            "ids": list(dict.fromkeys(mistakes[label, answer]))[:MAX_IDS],
            "example": example.get(answer),
        }
        for label, answer in worst
    ]


def confusions(run: Run) -> list[dict[str, Any]]:
    predictions = own_predictions(run)
    ids, labels, predicted, files = (predictions[name].to_pylist() for name in ("id", "label", "predicted", "file"))
    return illustrated(
        run, worst_confusions(ids, labels, predicted, MAX_CONFUSIONS), dict(zip(ids, files, strict=True))
    )


def illustrated(run: Run, pairs: list[dict[str, Any]], files: dict[str, str]) -> list[dict[str, Any]]:
    """The first confusions, with a photo of each class from `files`, which go by id, and how their rows differ."""
    names, values = _sheet(run)
    return [
        pair
        | {
            "photos": [_thumbnail(files.get(id)) for id in (pair["ids"][0], pair["example"])],
            "differences": _differences(run, values, names.index(pair["label"]), names.index(pair["predicted"]))
            if pair["label"] in names and pair["predicted"] in names
            else [],
        }
        for pair in pairs[:MAX_CONFUSIONS]
    ]


def _sheet(run: Run) -> tuple[list[str], np.ndarray]:
    """The classes' names, and their attributes (n_class, n_attribute)."""
    sheet = run.table(ATTRIBUTES)
    names = sheet.column(0).to_pylist()
    return names, np.array([column.to_numpy() for column in sheet.columns[1:]]).reshape(-1, len(names)).T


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


def _thumbnail(file: str | None) -> str | None:
    """None if the run has features only, or the photo is gone."""
    if not file:
        return None
    try:
        picture = ImageOps.fit(decode(Path(file), THUMBNAIL[0]), THUMBNAIL)
    except BrokenPhoto:
        return None
    content = io.BytesIO()
    picture.save(content, "JPEG", quality=80)
    return "data:image/jpeg;base64," + base64.b64encode(content.getvalue()).decode()
