"""Parsing JSON and YAML within limits, since a few hundred bytes of either can exhaust the stack or the memory."""

import json
import math
import re
from typing import Any

import yaml

from features.errors import ZslError

MAX_DEPTH = 50
MAX_YAML_CHARACTERS = 2_000_000
MAX_YAML_VALUES = 200_000  # with each alias spelt out


def parse_json(place: object, text: str, remedy: str, **hooks: Any) -> Any:
    try:
        return json.loads(text, **hooks)
    except json.JSONDecodeError as error:
        raise ZslError(f"{place}, line {error.lineno}: {error.msg}. {remedy}") from error
    except RecursionError as error:
        raise ZslError(f"{too_deep(place)} {remedy}") from error


def check_writable(place: object, content: Any, remedy: str) -> None:
    """Refuse parsed JSON that could not be written as JSON again."""
    level = [content]
    for _ in range(MAX_DEPTH):
        if any(type(each) is float and not math.isfinite(each) for each in level):
            raise ZslError(f"{place} holds NaN or Infinity, which JSON does not allow. Write null there. {remedy}")
        nests = (each.values() if type(each) is dict else each for each in level if type(each) in (dict, list))
        level = [value for nest in nests for value in nest]
    if level:
        raise ZslError(f"{too_deep(place)} {remedy}")


def parse_yaml(place: object, text: str, remedy: str) -> Any:
    """Return lists, dicts and texts. "no" and "007" stay text."""
    if len(text) > MAX_YAML_CHARACTERS:
        raise ZslError(f"{place} has more than {MAX_YAML_CHARACTERS:,} characters, the limit for YAML. {remedy}")
    try:
        _check_yaml_size(place, text, remedy)
        return yaml.load(text, yaml.BaseLoader)
    except yaml.YAMLError as error:
        line = "".join(re.findall(r", line \d+", str(error))[-1:])
        raise ZslError(f"{place}{line} is not YAML. {remedy}") from error


def _check_yaml_size(place: object, text: str, remedy: str) -> None:
    """Count the values from the parser's events, which build nothing."""
    n_value, sizes, heights = 0, dict[str, int](), dict[str, int]()
    nests: list[list[Any]] = []  # the open lists and dicts: each one's anchor, the count at its start, and its height
    for event in yaml.parse(text, yaml.BaseLoader):
        height = 0
        if isinstance(event, yaml.CollectionEndEvent):
            anchor, start, height = nests.pop()
            sizes[anchor], heights[anchor] = n_value - start, height
        elif isinstance(event, yaml.AliasEvent):
            n_value, height = n_value + sizes.get(event.anchor, 1), heights.get(event.anchor, 0)
        elif isinstance(event, yaml.CollectionStartEvent):
            nests.append([event.anchor, n_value, 0])
            n_value += 1
        else:
            n_value += 1
        if nests:
            nests[-1][2] = max(nests[-1][2], height + 1)
        if len(nests) + height > MAX_DEPTH:
            raise ZslError(f"{too_deep(place)} {remedy}")
        if n_value > MAX_YAML_VALUES:
            limit = f"more than {MAX_YAML_VALUES:,} values once its aliases are spelt out"
            raise ZslError(f"{place} holds {limit}, the limit for YAML. {remedy}")


def too_deep(place: object) -> str:
    return f"{place} is nested more than {MAX_DEPTH} levels deep, which is the limit."
