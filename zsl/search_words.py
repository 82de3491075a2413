"""Words as a search compares them: without case, accents, hyphens or the ending of a plural."""

import re
import unicodedata

from zsl.names import name_key


def search_key(text: str) -> str:
    """The text's words, in lower case, without accents, and with one space in place of whatever parts them."""
    if not (key := name_key(text)).isascii():
        key = "".join(char for char in unicodedata.normalize("NFKD", key) if not unicodedata.combining(char))
    return " ".join(re.findall(r"\w+", key))


def stems(key: str) -> str:
    """A `search_key` with each word cut to what an English plural shares with its singular: "berr" of "berries"."""
    return re.sub(r"(?<=\w{3})(?:ies|ie|y|es|e|(?<!s)s)\b", "", key)
