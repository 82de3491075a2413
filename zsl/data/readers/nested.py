"""Any JSON or XML that names photos, as a table: a row for each part that is about one photo."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from features.errors import ZslError
from zsl.data.documents import MAX_DEPTH, parse_json
from zsl.data.sheets.formats.json_records import MAX_JSON_BYTES
from zsl.data.sheets.grid import Form, Grid, check_limit, check_size, read_text, rows_of

ENDINGS = (".json", ".jsonl", ".ndjson", ".manifest", ".xml")

Record = dict[str, list[str]]  # by the path of keys that leads to the values, joined by dots
PhotoIn = Callable[[str], str]  # the photo that a text names, or ""


def read(path: Path, form: Form, surely: PhotoIn, perhaps: PhotoIn) -> tuple[list[Grid], bool]:
    """Return one grid, or none if the file has no rows, and whether the rows hold all of the file's values.

    If no text `surely` names a photo, the rows are the longest list of records, or else found by what `perhaps` does.
    """
    check_limit(path, path.stat().st_size, MAX_JSON_BYTES, "bytes of JSON or XML")
    try:
        content = _content(path, form.encoding)
        records = (
            list(_records(content, {}, "", surely, 0))
            or [_flattened(each, "") for each in _longest_list(content)]
            or list(_records(content, {}, "", perhaps, 0))
        )
        texts = {text for _, text in _leaves(content, "")}
    except RecursionError as error:
        raise ZslError(f"{path} is nested more than {MAX_DEPTH} levels deep, which is the limit.") from error
    titles = list(dict.fromkeys(title for record in records for title in record))
    check_size(path, form, len(records), len(titles), len(titles) * len(records))
    rows = ([_cell(record.get(title, [])) for title in titles] for record in records)
    kept = {text for record in records for values in record.values() for text in values}
    grids = [Grid(str(path), rows_of(path, [titles, *rows], form), None, True)] if records else []
    return grids, texts <= kept


def _content(path: Path, encoding: str | None) -> Any:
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
