"""Reading ARSC's files into training, validation and test tasks."""

from pathlib import Path

from features.errors import ZslError
from zsl.data.sheets.grid import read_utf8

TARGETS, KINDS = "workspace.target.list", "workspace.filtered.list"
THRESHOLDS = ("t2", "t4", "t5")
N_SHOT = 5
VALIDATION_REVIEWS = 1500  # of each task

Review = tuple[str, int]  # the text, and 1 for positive or 0


def read_tasks(
    folder: Path, max_reviews: int | None = None
) -> tuple[list[list[Review]], list[list[Review]], dict[str, tuple[list[Review], list[Review]]]]:
    """The training tasks, the validation tasks, and each test task's examples and queries."""
    targets = _text(folder / TARGETS).split()
    tests = {}
    for name in (f"{kind}.{threshold}" for kind in targets for threshold in THRESHOLDS):
        support, _ = tests[name] = _read(folder / f"{name}.train"), _read(folder / f"{name}.test")
        if sorted(label for _, label in support) != [0] * N_SHOT + [1] * N_SHOT:
            raise ZslError(f"{folder / name}.train must hold five reviews of each class. Unpack the data set again.")
    # A film's reviews can be listed under both dvd and video.
    tested = {text for files in tests.values() for reviews in files for text, _ in reviews}
    sources = sorted(set(_text(folder / KINDS).split()) - set(targets))
    held = sources[2::10] or sources[-1:]
    training: list[list[Review]] = []
    validation: list[list[Review]] = []
    for kind, threshold in ((kind, threshold) for kind in sources for threshold in THRESHOLDS):
        paths = filter(Path.exists, (folder / f"{kind}.{threshold}.{ending}" for ending in ("train", "dev", "test")))
        task = [review for path in paths for review in _read(path) if review[0] not in tested]
        if limit := max_reviews or (kind in held and VALIDATION_REVIEWS):
            task = task[:: max(1, -(-len(task) // limit))]  # Spread over the files, it keeps the classes' proportions.
        if N_SHOT < sum(label for _, label in task) < len(task) - N_SHOT:
            (validation if kind in held else training).append(task)
    if not (training and validation and tests):
        raise ZslError(
            f"{folder} needs a kind of product each to train, validate and test on, with six reviews of each class. "
            f"Check {KINDS} and {TARGETS}, or unpack the data set again."
        )
    return training, validation, tests


def _text(path: Path) -> str:
    if not path.is_file() or not (text := read_utf8(path)).strip():
        raise ZslError(f"{path} is missing or empty. Unpack the data set again.")
    return text


def _read(path: Path) -> list[Review]:
    reviews = []
    for number, line in enumerate(_text(path).split("\n"), 1):
        text, _, label = line.strip().rpartition("\t")
        if text and label in ("1", "-1"):
            reviews.append((text, int(label == "1")))
        elif line.strip():
            raise ZslError(f"{path}, line {number}: write a review, a tab, and 1 or -1.")
    return reviews
