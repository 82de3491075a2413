"""Writes docs/reference.md from the docstrings of the public names: `make reference`."""

import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import zsl

PAGE = Path(__file__).with_name("reference.md")
INTRODUCTION = """# Python reference

`make reference` writes this page from the docstrings. [Python](python.md) has examples.

`StrPath` is a `str` or a path object. `PathOrTable` is that, a pandas `DataFrame` or an Arrow table.
"""


def public_objects() -> Iterator[tuple[str, Any]]:
    for name in sorted(zsl.__all__, key=lambda name: (name[0].isupper(), name)):
        yield f"zsl.{name}", (value := getattr(zsl, name))
        for member, each in vars(value).items() if inspect.isclass(value) else ():
            is_ours = isinstance(each, property) or getattr(each, "__module__", "").startswith("zsl")
            if is_ours and not member.startswith("_"):
                yield f"{name}.{member}", each


def parameters_of(value: Any) -> list[inspect.Parameter]:
    if not (inspect.isfunction(value) or "Args:" in value.__doc__):
        return []
    return [each for each in inspect.signature(value).parameters.values() if each.name != "self"]


def documented(value: Any) -> tuple[str, dict[str, str], str]:
    """A docstring's text, its arguments by name, and what it says is returned."""
    rest, _, returned = inspect.getdoc(value).partition("\nReturns:\n")
    text, _, arguments = rest.partition("\nArgs:\n")
    found = re.findall(r"^    (\w+): (.*(?:\n        .*)*)", arguments, re.MULTILINE)
    return text.strip(), {name: " ".join(meaning.split()) for name, meaning in found}, " ".join(returned.split())


def _row(parameter: inspect.Parameter, meaning: str) -> str:
    kind = inspect.formatannotation(parameter.annotation).strip("'").replace("str | os.PathLike[str]", "StrPath")
    kind = re.sub(r"(\w+\.)+", "", kind.replace("StrPath | pd.DataFrame | pa.Table", "PathOrTable"))
    kind = "ArrayLike" if "_SupportsArray" in kind else "any of these" if "Image" in kind else kind
    default = getattr(parameter.default, "__name__", repr(parameter.default))
    cells = [f"`{parameter.name}`", kind, "" if parameter.default is parameter.empty else f"`{default}`", meaning]
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def page() -> str:
    parts = [INTRODUCTION]
    for name, value in public_objects():
        text, meanings, returned = documented(value)
        parts += [f"{'##' if name.startswith('zsl.') else '###'} `{name}`\n", f"{text}\n"]
        if rows := [_row(each, meanings[each.name]) for each in parameters_of(value)]:
            parts.append("\n".join(["| argument | type | default | meaning |", "| --- | --- | --- | --- |", *rows, ""]))
        parts += [f"Returns: {returned}\n"] if returned else []
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(page())
