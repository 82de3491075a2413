"""Writes docs/reference/api.md from the docstrings of the public names: `make reference`."""

import inspect
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import zsl

PAGE = Path(__file__).parent / "reference/api.md"
INTRODUCTION = """# Python reference

`make reference` writes this page from the docstrings. [Python](python.md) has examples.

Each argument is also an option of the command of the same name: `box_threshold` is `--box-threshold`.

`StrPath` is a `str` or a path object. `PathOrTable` is a `StrPath`, a pandas `DataFrame` or an Arrow table.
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


def _item(parameter: inspect.Parameter, meaning: str) -> str:
    kind = inspect.formatannotation(parameter.annotation).strip("'").replace("str | os.PathLike[str]", "StrPath")
    kind = re.sub(r"(\w+\.)+", "", kind.replace("StrPath | pd.DataFrame | pa.Table", "PathOrTable"))
    kind = "ArrayLike" if "_SupportsArray" in kind else "Any" if "Image" in kind else kind
    name, default = parameter.name, parameter.default
    written = name if default is parameter.empty else f"{name}={getattr(default, '__name__', repr(default))}"
    if kind == type(default).__name__:  # The default shows the type.
        return f"- `{written}`. {meaning}"
    return f"- `{written}` (`{kind.removesuffix(' | None')}`). {meaning}"


def _shared(names_by_owner: dict[str, list[str]]) -> str:
    """A sentence for each function that explains some of these arguments, with a link to it."""
    sentences = []
    for owner, names in names_by_owner.items():
        listed = ", ".join(f"`{name}`" for name in names)
        sentences.append(f"As for [`{owner}`](#{owner.replace('.', '').lower()}): {listed}.")
    return " ".join(sentences)


def page() -> str:
    parts, objects = [INTRODUCTION], dict(public_objects())
    owners = {short: name for name in objects for short in (name, name.partition(".")[2])}
    for name, value in objects.items():
        text, meanings, returned = documented(value)
        parts += [f"{'##' if name.startswith('zsl.') else '###'} `{name}`\n", f"{text}\n"]
        items, shared = [], defaultdict(list)
        for each in parameters_of(value):
            if found := re.fullmatch(r"As for `([\w.]+)`\.", meanings[each.name]):
                shared[owners[found[1]]].append(each.name)
            else:
                items.append(_item(each, meanings[each.name]))
        parts += ["\n".join([*items, ""])] if items else []
        parts += [f"{_shared(shared)}\n"] if shared else []
        parts += [f"Returns: {returned}\n"] if returned else []
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(page())
