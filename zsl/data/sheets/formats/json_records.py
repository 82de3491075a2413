"""JSON: a list of records or of names, records by name, or a record on each line."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from features.errors import ZslError
from zsl.data.sheets.grid import Form, Grid, check_limit, check_size, read_text, rows_of

ENDINGS = (".json", ".jsonl", ".ndjson")

MAX_JSON_BYTES = 50 * 10**6  # Its rows cannot be counted before it is parsed.


def read(path: Path, form: Form) -> list[Grid]:
    check_limit(path, path.stat().st_size, MAX_JSON_BYTES, "bytes of JSON")
    text = read_text(path, form.encoding)
    if path.suffix.lower() == ".json":
        items = _items(path, _parsed(path, text, 0))
    else:
        lines = text.split("\n")
        check_size(path, form, len(lines) - lines.count(""), 0, 0)
        items = [_parsed(path, line, before) for before, line in enumerate(lines) if line.strip()]
    check_size(path, form, len(items), 0, 0)
    records = [dict(_flattened(item)) if isinstance(item, dict) else {"class": item} for item in items]
    titles = list(dict.fromkeys(title for record in records for title in record))
    check_size(path, form, 0, len(titles), len(titles) * len(records))
    rows = rows_of(path, [titles, *([record.get(title) for title in titles] for record in records)], form)
    return [Grid(str(path), rows, None, True)]


def _parsed(path: Path, text: str, lines_before: int) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise ZslError(f"{path}, line {lines_before + error.lineno}: {error.msg}. Mend the JSON there.") from error


def _items(path: Path, content: Any) -> list[Any]:
    if isinstance(content, dict) and len(content) == 1 and isinstance(only := next(iter(content.values())), list):
        content = only
    if isinstance(content, dict) and all(isinstance(each, dict) for each in content.values()):
        return [{"": name, **record} for name, record in content.items()]
    if isinstance(content, dict) and all(isinstance(each, str) for each in content.values()):
        return [{"class": name, "value": value} for name, value in content.items()]
    if not isinstance(content, list) or any(isinstance(each, list) for each in content):
        raise ZslError(f'{path} holds no table. Write a list of records, such as [{{"class": "Wren", "length": 9}}].')
    return content


def _flattened(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for title, value in record.items():
        yield from _flattened(value, f"{prefix}{title}.") if isinstance(value, dict) else [(prefix + title, value)]
