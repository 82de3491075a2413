"""A bare matrix beside `classes.txt` and `predicates.txt`, as Animals with Attributes is published."""

import re
from pathlib import Path

from features.errors import ZslError
from zsl.data.sheets.grid import Form, Grid, Row, check_size, opened_text, read_text

CLASSES = "classes.txt"
COLUMN_LISTS = ("predicates.txt", "attributes.txt")
NUMBERS = re.compile(rb"(?:\xef\xbb\xbf)?[-+.,;\deE\s]*\d[-+.,;\deE\s]*")
GAP = re.compile(r"\s*[,;]\s*|\s+")


def files_of(path: Path) -> list[Path]:
    """The matrix, its classes and, if they are named, its columns. Empty if `path` is no such folder or matrix."""
    folder = path if path.is_dir() else path.parent
    if not (folder / CLASSES).is_file():
        return []
    candidates = sorted(folder.glob("*matrix*")) or sorted(folder.glob("*.txt")) if path.is_dir() else [path]
    matrices = [each for each in candidates if each.name != CLASSES and _holds_numbers_only(each)]
    # The continuous matrix says more than the binary one that is published beside it.
    matrices = [each for each in matrices if "continuous" in each.name] or matrices
    if len(matrices) > 1:
        raise ZslError(f"{path} holds the matrices {matrices[0].name} and {matrices[1].name}. Give the path of one.")
    lists = [folder / name for name in COLUMN_LISTS if (folder / name).is_file() and folder / name not in matrices]
    return [*matrices, folder / CLASSES, *lists[:1]] if matrices else []


def read(path: Path, form: Form) -> list[Grid]:
    matrix, class_list, *column_list = files_of(path)
    lines: dict[int, str] = {}
    width = 0
    with opened_text(matrix, form.encoding) as file:
        for number, line in enumerate(file, start=1):
            if line.strip():
                width = width if lines else len(GAP.split(line.strip()))
                lines[number] = line.strip()
                check_size(matrix, form, len(lines), width, len(lines) * width)
    records = [GAP.split(line) for line in lines.values()]
    if odd := [number for number, record in zip(lines, records, strict=True) if len(record) != width]:
        raise ZslError(f"{matrix}, line {odd[0]} does not have {width} numbers, as the first line has. Mend it.")
    names, numbers = _names(class_list, form), list(lines)
    titles = [title.replace("+", " ") for each in column_list for title in _names(each, form)]
    if len(records) != len(names) == width and len(titles) in (0, len(records)):
        records, numbers = list(map(list, zip(*records, strict=True))), list(range(1, width + 1))
    titles = titles or [f"attribute {number:03}" for number in range(1, len(records[0]) + 1)]
    if (len(records), len(records[0])) != (len(names), len(titles)):
        raise ZslError(
            f"{matrix} has {len(lines)} rows of {width} numbers, and the lists beside it name {len(names)} classes "
            f"and {len(titles)} attributes. It needs a row for each class and a column for each attribute."
        )
    rows = [
        Row(number, {column: cell for column, cell in enumerate([name, *record]) if cell})
        for number, name, record in zip(numbers, names, records, strict=True)
    ]
    return [Grid(str(matrix), [Row(0, dict(enumerate(["class", *titles]))), *rows], ",", True)]


def _holds_numbers_only(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return bool(NUMBERS.fullmatch(file.read(1000)))


def _names(path: Path, form: Form) -> list[str]:
    """One on each line, and in the order of their numbers if each has one."""
    lines = [line.strip() for line in read_text(path, form.encoding).split("\n") if line.strip()]
    numbered = sorted((int(match[1]), match[2]) for line in lines if (match := re.fullmatch(r"(\d{1,9})\s+(.+)", line)))
    return [name for _, name in numbered] if len(numbered) == len(lines) else lines
