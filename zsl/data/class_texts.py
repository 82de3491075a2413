"""What a vision-language model is told of classes and attributes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from zsl.data.sheets.attributes import Attribute
from zsl.data.sheets.sheet import Sheet
from zsl.options import NAME_PLACE, TrainOptions

# As in "004.Groove_billed_Ani", "07 Apple" and ImageNet's "n02085620-Chihuahua", but not "7-Up".
LEADING_NUMBER = re.compile(r"^(\d+[.)_]|0\d+[ -]|n\d{8}[-_])\s*(?=[^\W\d])")
MAX_CHARACTERS = 1000  # far more than a model reads


@dataclass(frozen=True)
class ClassText:
    name: str
    prose: str = ""

    @classmethod
    def of(cls, class_name: str, sheet: Sheet | None = None) -> "ClassText":
        if sheet is None:
            return cls(spoken(class_name))
        prose = " ".join(" ".join(sheet.prose.get(class_name, {}).values()).split())
        return cls(spoken(sheet.spoken_names.get(class_name, class_name)), prose[:MAX_CHARACTERS])

    def texts(self, prompt: str) -> tuple[str, str, str]:
        """In the order of `zsl.zero_shot.wording.TEXTS`. The bare name backs up the default prompt, not a user's."""
        prompted = NAME_PLACE.sub(lambda _: self.name, prompt)
        return prompted, self.name if prompt == TrainOptions.prompt else prompted, self.prose


def spoken(name: str) -> str:
    """A folder's name as words."""
    bare = LEADING_NUMBER.sub("", name)
    if bare.isalpha():
        bare = re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])", " ", bare)
    return " ".join(re.sub(r"[_-]", " ", bare).split()) or name


def phrase(attribute: Attribute) -> str:
    """Such as "wing colour: blue". A number's phrase is its column's name."""
    words = attribute.column if attribute.kind == "range" else str(attribute)
    return re.sub(r"^(has|is) ", "", " ".join(words.replace("::", ": ").replace("_", " ").split()), flags=re.IGNORECASE)


def are_codes(names: Sequence[str]) -> bool:
    """Whether names are like "SKU-1043": without their words that hold digits, nearly all are the same."""
    remainders = {" ".join(word for word in spoken(name).lower().split() if word.isalpha()) for name in names}
    return len(remainders) <= max(1, len(names) // 10)
