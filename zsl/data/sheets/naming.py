"""Which columns hold names, and which of them a text model knows best."""

import re
from collections.abc import Collection, Iterable

from zsl.data.codes import are_codes

CODES, LATIN, FOREIGN, WORDS, NAMES, ENGLISH = range(6)  # the ranks of names, as a text model knows them

# These are searched for in `title_key`. TRAIT is what is said about a class, even if it differs for each.
CODE = re.compile(r"((?P<opaque>code|\b(sku|alpha|abbr\w*))|\b(handle|slug|u?uid|id))( ?\d+)?$")
NAME = re.compile(r"names?\b|\b(alias(es)?|synonyms?|called|aka|tit(le|el|re)|nom(bre|e)?|naam|label|vernacular)\b|名")
IN_ENGLISH = re.compile(r"(com(mon)?|engl\w+) ?name|^((species|label|title|name) )?(eng?|engl\w+|anglais|common)$|英")
IN_LATIN = re.compile(r"\b(latin\w*|sci ?name|scientific\w*|binomial|botanical)\b|学名")
SCIENTIFIC_TITLE = re.compile(r"(scientific|latin|binomial) ?(name)?|taxon")  # matches a whole `name_key`
LESS_KNOWN = re.compile(r"\b(french|german|spanish|dutch|deutsch\w*|nom|fr|de|es|nl|other|also|alias|synonym|local)\b")
TRAIT = re.compile(
    r"\b(colou?r|shape|size|material|pattern|habitat|diet|food|country|region|origin|range|status|brand|maker|vendor"
    r"|manufacturer|supplier|author(ity)?|photographer|order|family|genus|group|category|type|kind|tag|option"
    r"|attribute|distribution|locality|location|source|host|file|image|seo|description|note|comment) ?(s|\d+)?\b"
)
BINOMIAL = re.compile(r"[A-Za-z][a-z]+([aeiosx]|um|[eo][nr])[ _][a-z]+([aio]|[aeinopu]s|ae|um|or|[aeiy]x)([ _].*)?")


def title_key(title: str) -> str:
    return " ".join(re.findall(r"[^\W_]+|#", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", title).lower()))


def most(tests: Iterable[object]) -> bool:
    return 2 * sum(passed := list(map(bool, tests))) > len(passed)


def is_name_title(title: str) -> bool:
    key = title_key(title)
    return any(each.search(key) for each in (NAME, IN_ENGLISH, IN_LATIN)) and not TRAIT.search(key)


def rank_of(title: str, names: Collection[str]) -> int:
    """Under a title such as "id", "fox" may still be a word, as may a few that are all of one length."""
    code = CODE.search(key := title_key(title))
    if are_codes(names) or (code and code["opaque"] and most(re.fullmatch(r"[a-z\d-]+|[A-Z\d-]+", n) for n in names)):
        return CODES
    if IN_LATIN.search(key) or most(map(BINOMIAL.fullmatch, names)):
        return LATIN
    are_even = len(set(map(len, names))) == 1 and most(re.fullmatch("[a-z]{6,}|[A-Z]+", name) for name in names)
    if code or are_even or LESS_KNOWN.search(key) or not most(re.search("[A-Za-z]", name) for name in names):
        return FOREIGN
    return ENGLISH if IN_ENGLISH.search(key) else NAMES if NAME.search(key) else WORDS


def standing(title: str, names: Collection[str]) -> tuple[int, bool, bool]:
    """Among equals, a genus or a maker has one word, and English has no accents."""
    return rank_of(title, names), most(len(name.split()) > 1 for name in names), all(map(str.isascii, names))
