"""Telling codes, which mean nothing to a text model, from names."""

import re
from collections import Counter
from collections.abc import Collection

# As in "004.Groove_billed_Ani", "07 Apple" and ImageNet's "n02085620-Chihuahua", but not "7-Up".
LEADING_NUMBER = re.compile(r"^(\d+[.)_]|0\d+[ -]|n\d{8}[-_ ])\s*(?=[^\W\d])")
UUID = re.compile(r"[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}", re.IGNORECASE)
# Any letter beyond ASCII is part of a word: `\w` lacks the vowel marks of Hindi, Thai and Tamil.
PIECE = re.compile(r"[A-Za-z0-9]+|[^\x00-\x7f\d\s\u2000-\u206f]+")
NUMBERED = {"no", "nr", "id", "number", "code", "sku", "ref", "item", "part", "product", "stock", "class", "type"}
MIN_SHARE = 0.8  # Among the names of aircraft or cars, many are like "A340-300".


def are_codes(names: Collection[str]) -> bool:
    """Whether they are like "X4100-B", like "Paint 12" and "Paint 13", or like "AMRO" and "amerob"."""
    names = [LEADING_NUMBER.sub("", name) for name in names]
    words = list(map(_words, names))
    if words.count(()) >= MIN_SHARE * len(names):
        return True
    stems = set(words)
    if len(stems) <= max(1, len(names) // 10) < len(set(names)):  # But "speed limit 30" says what it shows.
        return all(len(stem) < 2 for stem in stems)
    return _are_abbreviations(names)


def could_be_among(text: str, codes: Collection[str]) -> bool:
    """Whether `text` is written as these codes are."""
    if all(re.search(r"\d", code) for code in codes):
        return are_codes([text]) and min(map(len, codes)) <= len(text)
    return _outline(text) == Counter(map(_outline, codes)).most_common(1)[0][0]


def _outline(code: str) -> str:
    return re.sub("[a-z]", "a", re.sub("[A-Z]", "A", code.rstrip("0123456789")))


def _words(name: str) -> tuple[str, ...]:
    if not re.search(r"\d|^[A-Z]{1,4}(-[A-Z]{1,4}){2,}$", name):
        return (name.lower(),) if name else ()
    shortest = 5 if name.isupper() and " " not in name else 3  # "TSH-BLK-01"
    pieces = (each for each in PIECE.findall(UUID.sub("", name).lower()) if each not in NUMBERED)
    return tuple(each for each in pieces if not each.isascii() or (each.isalpha() and len(each) >= shortest))


def _are_abbreviations(names: list[str]) -> bool:
    """Words are seldom all of one length. A digit tells apart two that would be alike, as in "redfox1"."""
    forms = [re.fullmatch(r"([A-Z]{4,8}|[a-z]{6,8})\d{0,2}", name) for name in names]
    lengths = Counter(len(form[1]) for form in forms if form)
    is_marked = any(form and (form[0].isupper() or form[0] != form[1]) for form in forms)
    return len(names) >= (4 if is_marked else 8) and max(lengths.values(), default=0) > MIN_SHARE * len(names)
