"""Which classes and photos are withheld from all fitting."""

import csv
import hashlib
import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from features.errors import ZslError
from zsl.data.sheets.grid import read_text
from zsl.names import NAME_HEADERS, name_key, suggestion
from zsl.options import Names

# CUB's unseen classes by number. The proposed and standard splits are those of Xian, Lampert, Schiele and
# Akata, "Zero-Shot Learning: A Comprehensive Evaluation of the Good, the Bad and the Ugly". The few-shot
# split is that of Chen et al., "A Closer Look at Few-shot Classification": 100 base classes train, 50 novel
# ones test, and its 50 validation classes do neither.
CUB_UNSEEN = {
    "proposed": (
        4, 12, 23, 26, 28, 31, 33, 43, 45, 49, 52, 55, 70, 72, 77, 84, 87, 91, 94, 97, 98, 103, 104, 111, 113,
        119, 123, 124, 127, 130, 132, 136, 138, 139, 143, 148, 156, 157, 161, 163, 164, 165, 168, 169, 173,
        180, 188, 190, 191, 200,
    ),
    "standard": (
        1, 4, 6, 8, 9, 14, 23, 29, 31, 33, 34, 35, 36, 37, 38, 43, 49, 51, 53, 66, 72, 79, 83, 84, 86, 91, 95,
        96, 98, 101, 102, 103, 112, 114, 119, 121, 130, 135, 138, 147, 156, 163, 165, 166, 180, 183, 185, 186,
        187, 197,
    ),
    "few-shot": tuple(range(4, 201, 4)),
}  # fmt: skip
CUB_UNUSED = {"few-shot": tuple(range(2, 201, 4))}
# For each class in turn, the first byte of the SHA-256 of its name's letters in lower case.
CUB_NAME_CHECKS = bytes.fromhex(
    "fa2587bf0d1900b0095e6149efe8c6262a5adc7884d4158f9df175b6c23b33661a9997e491dc40e69044f131dddff7873482"
    "157345dad7d9b3bbebf0000cda97e309689b26eada2a81486582386efabeca7b4474dd58d38e3db417e97b14f3b033633993"
    "0ce67d7f1c326d529ac87ff67c76c70231949bad50a0b8eae9090f8bdb9819ebaee1b3661633cfa3ca6b713f6462a511cb0d"
    "966e6534156faf59cb080e90ac4c64488963a22fd711612966431060f32decb62ed2d6a990d8679f76b60c1e58966e68b392"
)


@dataclass(frozen=True)
class ClassSplit:
    unseen: set[str]
    unused: set[str] = field(default_factory=set)


def read_split(split: Names, classes: Sequence[str], encoding: str | None = None, is_cub: bool = False) -> ClassSplit:
    """With `is_cub`, the classes come from CUB's own folder, so their numbers hold even if they were renamed."""
    if not isinstance(split, str):
        return ClassSplit(named_classes(split, classes, "`--split`"))
    if is_published(split):
        return _published(_split_key(split), classes, is_cub)
    path = Path(split).expanduser()
    if not path.is_file():
        raise ZslError(
            f"{path}: no such file. `--split` is {', '.join(CUB_UNSEEN)}, or a text file that names one unseen "
            "class on each line."
        )
    return ClassSplit(listed_classes(path, classes, encoding))


def is_published(split: Names | None) -> bool:
    return isinstance(split, str) and _split_key(split) in CUB_UNSEEN


def _split_key(split: str) -> str:
    return name_key(split).replace(" ", "-")


def _published(split: str, classes: Sequence[str], is_cub: bool) -> ClassSplit:
    numbers = {name: int(match[1]) for name in classes if (match := re.match(r"(\d{3})\.", name))}
    unseen = {name for name, number in numbers.items() if number in CUB_UNSEEN[split]}
    # Most will do, because some copies correct CUB's spelling.
    is_cub = is_cub or 2 * sum(_is_cubs(name, number) for name, number in numbers.items()) > len(numbers)
    if not unseen or not is_cub:
        raise ZslError(
            f'The split "{split}" is for the classes of CUB, such as "004.Groove_billed_Ani", and this data has '
            "none of its unseen ones. Give `--split` a text file of unseen class names."
        )
    return ClassSplit(unseen, {name for name, number in numbers.items() if number in CUB_UNUSED.get(split, ())})


def _is_cubs(name: str, number: int) -> bool:
    letters = re.sub(r"[\W\d_]", "", name.lower())
    return number > 0 and CUB_NAME_CHECKS[number - 1 : number] == hashlib.sha256(letters.encode()).digest()[:1]


def named_classes(names: Iterable[str], classes: Sequence[str], place: str) -> set[str]:
    """The classes of these names, spelt as in `classes`."""
    by_key = {name_key(name): name for name in classes}
    if not (names := list(map(str, names))):
        raise ZslError(f"{place} names no class. Give at least one.")
    for name in names:
        if name_key(name) not in by_key:
            raise ZslError(f'{place}: no class is named "{name}".{suggestion(name, classes)} Correct or remove it.')
    return {by_key[name_key(name)] for name in names}


def listed_classes(path: Path, classes: Sequence[str], encoding: str | None) -> set[str]:
    by_key = {name_key(name): name for name in classes}
    unseen: set[str] = set()
    for number, line in enumerate(read_text(path, encoding).split("\n"), start=1):
        # A spreadsheet saves a column of names with quotes and trailing separators.
        cells = next(csv.reader([line.strip().rstrip(",;")[:1000]]), [])
        name = by_key.get(name_key(line)) or by_key.get(name_key(",".join(cells)))
        if name:
            unseen.add(name)
        elif cells and not line.lstrip().startswith("#") and (unseen or name_key(line) not in NAME_HEADERS):
            raise ZslError(
                f'{path}, line {number}: no class is named "{line.strip()[:100]}".{suggestion(line, classes)} '
                "Put one class name on each line, and # before a comment."
            )
    if not unseen:
        raise ZslError(f"{path} names no class. Put one class name on each line.")
    return unseen


def withheld_fifth(ids: Sequence[str], labels: Sequence[Hashable]) -> np.ndarray:
    """A fifth of each class's photos, as a mask (n_photo,).

    They are drawn by a fixed hash of the id, so neither the seed, the order of the rows nor another class
    can change them.
    """
    rows: dict[Hashable, list[int]] = defaultdict(list)
    for row, label in enumerate(labels):
        rows[label].append(row)
    mask = np.zeros(len(ids), bool)
    for members in rows.values():
        members.sort(key=lambda row: hashlib.blake2b(ids[row].encode(), digest_size=8).digest())
        mask[members[: len(members) // 5]] = True
    return mask
