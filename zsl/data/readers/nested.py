"""Any JSON or XML that names photos, as a table: a row for each part that is about one photo."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from features.errors import ZslError
from zsl.data.documents import MAX_DEPTH, parse_json, too_deep
from zsl.data.sheets.formats.json_records import MAX_JSON_BYTES
from zsl.data.sheets.grid import Form, Grid, Row, check_limit, check_size, read_text, rows_of, text_of
from zsl.names import name_key

ENDINGS = (".json", ".jsonl", ".ndjson", ".manifest", ".xml")
OBJECTS = ('{"', '[{"')
N_PROBES = 200
MAX_CHARACTERS = 1000  # of a value that is kept from each photo's file, since LabelMe's hold the whole picture

Record = dict[str, list[str]]  # by the path of keys that leads to the values, joined by dots
PhotoIn = Callable[[str], str]  # the photo that a text names, or ""


def read(path: Path, form: Form, surely: PhotoIn, perhaps: PhotoIn) -> tuple[list[Grid], bool]:
    """Return one grid, or none if the file has no rows, and whether the rows hold all of the file's values.

    If no text `surely` names a photo, the rows are the longest list of records, or else found by what `perhaps` does.
    """
    with _within_depth(path):
        content = _content(path, form.encoding)
        records = (
            list(_records(content, {}, "", surely, 0))
            or [_flattened(each, "") for each in _longest_list(content)]
            or list(_records(content, {}, "", perhaps, 0))
        )
        texts = {text for _, text in _leaves(content, "")}
    columns = columns_of(path, records, form)
    rows = rows_of(path, [list(columns), *zip(*columns.values(), strict=True)], form)
    kept = {text for record in records for values in record.values() for text in values}
    return [Grid(str(path), rows, None, True)] * bool(records), texts <= kept


def record_in(path: Path, encoding: str | None) -> Record:
    """Return all the values of a file about one photo. Plain text is the one value `content`."""
    if path.suffix.lower() not in ENDINGS:
        return {"content": [read_text(path, encoding).strip()]}
    with _within_depth(path):
        content = _content(path, encoding)
        record = _flattened(content, "" if isinstance(content, dict) else "content")
    return {title: [text[:MAX_CHARACTERS] for text in texts] for title, texts in record.items()}


def columns_of(path: Path, records: Sequence[Record], form: Form) -> dict[str, list[str]]:
    titles = list(dict.fromkeys(title for record in records for title in record))
    check_size(path, form, len(records), len(titles), len(titles) * len(records))
    return {title: [_cell(record.get(title, [])) for record in records] for title in titles}


def spread(path: Path, grid: Grid, form: Form, kept: Collection[str]) -> bool:
    """Give a column to each value of the JSON objects in a grid's cells, as VIA's. Return whether there were any.

    The columns whose keys are `kept` stay as they are.
    """
    header, *rows = grid.rows or [Row(0, {})]
    starts = {at for row in rows[:N_PROBES] for at, cell in row.cells.items() if text_of(cell).startswith(OBJECTS)}
    titles = {at: text_of(cell) for at, cell in header.cells.items() if at in starts}
    titles = {at: title for at, title in titles.items() if not (title.startswith(OBJECTS) or name_key(title) in kept)}
    if not titles or any(max(row.cells) > max(header.cells) for row in rows):
        return False
    records: list[Record] = [{} for _ in rows]
    for row, record in zip(rows, records, strict=True):
        for at in filter(row.cells.__contains__, titles):
            content: Any = text_of(row.cells.pop(at))
            with suppress(ZslError):
                content = parse_json(path, content, "", parse_int=str, parse_float=str)
            with _within_depth(path):
                for title, text in _leaves(content, titles[at]):  # A key that is a number is the row's own id.
                    record.setdefault(re.sub(r"\.\d+(?=\.)", "", title), []).append(text)
    for at, (title, cells) in enumerate(columns_of(path, records, form).items(), 1 + max(header.cells)):
        for row, cell in zip(grid.rows, (title, *cells), strict=True):
            row.cells.update({at: cell} if cell else {})
    for at in titles:
        del header.cells[at]
    grid.rows[:] = [row for row in grid.rows if row.cells]
    return True


@contextmanager
def _within_depth(path: Path) -> Iterator[None]:
    try:
        yield
    except RecursionError as error:
        raise ZslError(too_deep(path)) from error


def _content(path: Path, encoding: str | None) -> Any:
    check_limit(path, path.stat().st_size, MAX_JSON_BYTES, "bytes of JSON or XML")
    if path.suffix.lower() == ".xml":
        try:
            return _of_element(ElementTree.fromstring(read_text(path, encoding) if encoding else path.read_bytes()))
        except (ElementTree.ParseError, ValueError, LookupError) as error:
            raise ZslError(f"{path} is not whole XML ({error}). Export it again.") from error
    text, remedy = read_text(path, encoding), "Mend the JSON there."
    if path.suffix.lower() == ".json":
        return parse_json(path, text, remedy, parse_int=str, parse_float=str)
    lines = ((number, line) for number, line in enumerate(text.split("\n"), start=1) if line.strip())
    return [parse_json(f"{path}, record {n}", line, remedy, parse_int=str, parse_float=str) for n, line in lines]


def _of_element(element: ElementTree.Element) -> Any:
    text, children = (element.text or "").strip(), defaultdict(list)
    for child in element:
        children[child.tag.rpartition("}")[2]].append(_of_element(child))
    own = {name.rpartition("}")[2]: value for name, value in element.attrib.items()}
    parts = own | {tag: each if each[1:] else each[0] for tag, each in children.items()}
    return parts | ({"value": text} if text else {}) if parts else text


def _records(node: Any, above: Record, key: str, photo_in: PhotoIn, depth: int) -> Iterator[Record]:
    """Each record has the plain values of the parts above it, and the keys that lead to it."""
    if depth > MAX_DEPTH:
        raise RecursionError
    if isinstance(node, list):
        for each in node:
            yield from _records(each, above, key, photo_in, depth + 1)
        return
    photos = set()
    for _, text in _leaves(node, key):
        photos |= {photo_in(text)} - {""}
        if len(photos) > 1:
            break
    keyed = [name for name in node if photo_in(name)] if isinstance(node, dict) else []
    if len(photos) == 1 and (depth or not keyed):
        yield above | _flattened(node, "" if isinstance(node, dict) else "file")
    elif keyed:
        for name in keyed:
            yield above | _flattened(node[name], "" if isinstance(node[name], dict) else "value") | {"file": [name]}
    elif isinstance(node, dict) and (photos or not depth or any(isinstance(each, dict) for each in node.values())):
        plain = {name: each for name, each in node.items() if not isinstance(each, dict | list)}
        own = _flattened(plain, key)
        if photos and len(plain) == len(node):  # a photo with its mask or thumbnail
            yield above | _flattened(node, "")
            return
        for name, each in node.items():
            if name not in plain:
                yield from _records(each, above | own | {f"key {depth + 1}": [name]}, name, photo_in, depth + 1)


def _longest_list(node: Any) -> list[Any]:
    if isinstance(node, dict):
        return max(map(_longest_list, node.values()), key=len, default=[])
    return node if isinstance(node, list) and all(isinstance(each, dict) for each in node) else []


def _leaves(node: Any, title: str) -> Iterator[tuple[str, str]]:
    if isinstance(node, dict):
        for name, each in node.items():
            yield from _leaves(each, f"{title}.{name}" if title else name)
    elif isinstance(node, list):
        for each in node:
            yield from _leaves(each, title)
    elif node is not None:
        yield title, str(node)


def _flattened(node: Any, prefix: str) -> Record:
    record = defaultdict(list)
    for title, text in _leaves(node, prefix):
        record[title].append(text)
    return dict(record)


def _cell(values: list[str]) -> str:
    distinct = list(dict.fromkeys(values))
    return json.dumps(distinct, ensure_ascii=False) if distinct[1:] else "".join(distinct)
