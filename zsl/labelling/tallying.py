"""From a count or a missed animal, as the page gives it, to its statement."""

from features.errors import ZslError
from zsl.data.boxes import spelling_of_empty
from zsl.data.labels import COUNTED, MISSED, Statement
from zsl.data.subjects import file_key
from zsl.data.tallies import is_tally, picture_tallied, tally_subject
from zsl.labelling.decisions import Decider


def tally(decider: Decider, id: str, key: str, name: str, count: int | None, is_missed: bool | None) -> Statement:
    """Return the statement that the event of the frame `id` has `count` of the class `name`.

    With the `key` of an earlier count it replaces that one, whose number and kind it keeps unless others are given.
    No class, or that of empty frames, withdraws it.
    """
    photos, rows = decider.photos, decider.known.frame(id, "" if is_tally(key) else key)
    if not rows or file_key(photos.keys[rows[0]]) != picture_tallied(key):
        raise ZslError(f"{id} has been replaced or has left the inbox, so its count was not kept.")
    subject = key if is_tally(key) else tally_subject(picture_tallied(key), decider.time, name)
    earlier = decider.words.get(subject, {}).get(subject)
    label = None if not name or spelling_of_empty([name]) else name
    if label and not (count or (earlier and earlier.count)):
        raise ZslError(f"{id}: give the number of animals, from 1 up.")
    origin = earlier.origin if earlier and is_missed is None else MISSED if is_missed else COUNTED
    number = (count or (earlier.count if earlier else 0)) if label else 0
    run_id, row = decider.labelled.run.id, rows[0]
    return Statement(subject, label, origin, decider.time, run_id, photos.ids[row], photos.files[row], count=number)


def count_of(statement: Statement) -> tuple[int | None, bool | None]:
    """Return the `count` and `is_missed` that would make a statement again."""
    return (statement.count, statement.origin == MISSED) if statement.count else (None, None)
