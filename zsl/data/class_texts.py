"""What a vision-language model is told of classes and attributes."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from os.path import commonprefix

from zsl.data.codes import LEADING_NUMBER
from zsl.data.sheets.attributes import Attribute
from zsl.data.sheets.sheet import Sheet
from zsl.options import NAME_PLACE, TrainOptions

MAX_CHARACTERS = 1000  # far more than a model reads
MAX_SHARED = 120  # bytes at the start of two names: about half of what a model reads


@dataclass(frozen=True)
class ClassText:
    name: str  # empty if the class has only a code
    prose: str = ""

    @classmethod
    def of(cls, class_name: str, sheet: Sheet | None = None) -> "ClassText":
        if sheet is None:
            return cls(spoken(class_name))
        prose = " ".join(" ".join(sheet.prose.get(class_name, {}).values()).split())
        return cls(spoken(sheet.spoken_names.get(class_name, class_name)), prose[:MAX_CHARACTERS])

    def texts(self, prompt: str) -> tuple[str, str, str]:
        """In the order of `zsl.zero_shot.wording.TEXTS`. The bare name backs up the default prompt, not a user's."""
        prompted = self.name and NAME_PLACE.sub(lambda _: self.name, prompt)
        return prompted, self.name if prompt == TrainOptions.prompt else prompted, self.prose


def spoken(name: str) -> str:
    """A folder's name as words."""
    bare = LEADING_NUMBER.sub("", name)
    if bare.isalpha():
        bare = re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])", " ", bare)
    return " ".join(re.sub(r"[_-]", " ", bare).split()) or name


def difference_first(names: Iterable[str]) -> dict[str, str]:
    """Another wording of each name that would fill a text model's window with what it shares with another."""
    starts: dict[str, int] = {}
    for pair in pairwise(sorted({name for name in names if len(name.encode(errors="replace")) > MAX_SHARED})):
        if len((shared := commonprefix(pair)).encode(errors="replace")) > MAX_SHARED:  # noqa: RUF071
            start = len(re.sub(r"(?<= )\S{1,20}$", "", shared))  # of the word in which they part
            starts |= {name: max(start, starts.get(name, 0)) for name in pair}
    return {name: f"{name[start:]} {name[:start]}".strip() for name, start in starts.items()}


def phrase(attribute: Attribute) -> str:
    """Such as "wing colour: blue". A number's phrase is its column's name."""
    words = attribute.column if attribute.kind == "range" else str(attribute)
    return re.sub(r"^(has|is) ", "", " ".join(words.replace("::", ": ").replace("_", " ").split()), flags=re.IGNORECASE)
