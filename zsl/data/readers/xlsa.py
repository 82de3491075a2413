"""The features, attributes and exact splits that Xian, Lampert, Schiele and Akata published as xlsa17."""

from pathlib import Path

import numpy as np

from features.errors import ZslError
from zsl.data.choices import NO_CHOICES, Choices
from zsl.data.photo_set import PhotoSet
from zsl.data.sheets.sheet import Sheet
from zsl.data.source import ExactSplit, Source
from zsl.registry import BACKBONE

FEATURES = "res101.mat"
SPLITS = "att_splits.mat"


def read_source(folder: Path, choices: Choices = NO_CHOICES) -> Source | None:
    if not any((folder / name).exists() for name in (SPLITS, FEATURES)):
        return None
    photos = _load(folder / FEATURES, "features", "labels")
    classes = _load(folder / SPLITS, "att", "allclasses_names", "trainval_loc", "test_seen_loc", "test_unseen_loc")
    try:
        names = _strings(classes["allclasses_names"])
        labels = _pick(names, photos["labels"])
        features = np.ascontiguousarray(photos["features"].T, dtype=np.float32)
        if len(features) != len(labels) or not np.isfinite(features).all():
            raise ValueError("not every label has a column of finite features")
        ids = _ids(labels, _strings(photos["image_files"]) if "image_files" in photos else [])
        parts = (_pick(ids, classes[f"{part}_loc"]) for part in ("trainval", "test_seen", "test_unseen"))
        # `att` is `original_att` with each class scaled to unit length, or the only form there is.
        sheet = Sheet.of_numbers(str(folder / SPLITS), names, classes.get("original_att", classes["att"]).T, None)
        labelled = PhotoSet.of(ids, {BACKBONE: features}, labels=labels)
        return Source(folder, features=labelled, sheet=sheet, split=ExactSplit(*parts), origin=FEATURES)
    except ValueError as error:
        raise ZslError(
            f"{folder}: {FEATURES} and {SPLITS} do not fit together ({error}). Take both from one data set."
        ) from error


def _load(path: Path, *needed: str) -> dict[str, np.ndarray]:
    from scipy.io import loadmat

    if not path.is_file():
        raise ZslError(f"{path}: no such file. An xlsa17 folder holds both {FEATURES} and {SPLITS}.")
    try:
        content = loadmat(path)
    except Exception as error:  # SciPy has several errors for a damaged file.
        raise ZslError(f"{path} cannot be read ({error}). Download it again.") from error
    if missing := [name for name in needed if name not in content]:
        raise ZslError(f'{path} has no variable "{missing[0]}". Use the file as xlsa17 has it.')
    return content


def _strings(cells: np.ndarray) -> list[str]:
    return [str(np.ravel(cell)[0]).strip() for cell in cells.ravel()]


def _pick(items: list[str], numbers: np.ndarray) -> list[str]:
    """MATLAB counts from 1."""
    if numbers.size and not 1 <= numbers.min() <= numbers.max() <= len(items):
        raise ValueError(f"numbers from {numbers.min()} to {numbers.max()} point into {len(items)} entries")
    return [items[int(number) - 1] for number in numbers.ravel()]


def _ids(labels: list[str], files: list[str]) -> list[str]:
    """The files' paths are those of the authors' machine, so only their names are kept."""
    named = [f"{label}/{Path(file).name}" for label, file in zip(labels, files, strict=False)]
    numbered = [f"{label}/{number}" for number, label in enumerate(labels, start=1)]
    return named if len(set(named)) == len(labels) else numbered
