"""What people have counted: how many of a class an event has, and animals that the detector missed.

Events change with `--event`, so such a statement is about one of the event's files. It has a subject of its own, the
file's key with a suffix, and is therefore undone, published and renamed as a label is.
"""

from collections import defaultdict

from features.photos import text_digest
from zsl.data.labels import COUNTED, MISSED, Statement, Words
from zsl.data.subjects import file_key

MARK = "+"


def tally_subject(picture: str, time: int, name: str) -> str:
    """Return a new subject for a count of this class that is made at this time."""
    return f"{picture}{MARK}{text_digest(f'{time} {name}')[:8]}"


def is_tally(subject: str) -> bool:
    return MARK in subject


def picture_tallied(subject: str) -> str:
    """Return the key of the file that any subject is of, be it a count, a box or a video's frame."""
    return file_key(subject).partition(MARK)[0]


def tallies_in(words: Words) -> dict[str, list[Statement]]:
    """Return the counts and missed animals that stand, by their files' keys."""
    found = defaultdict(list)
    for subject, own in words.items():
        if (word := own.get(subject)) and word.origin in (COUNTED, MISSED) and word.label:
            found[picture_tallied(subject)].append(word)
    return dict(found)
