"""The decisions that people have made, waiting and published, as the page's History lists them."""

from typing import Any

from zsl.data.decisions import KEY_PREFIX
from zsl.data.entries import statements_of
from zsl.data.labels import GIVEN, Statement, word_on
from zsl.data.photo_set import EVENT
from zsl.labelling.desk import Desk
from zsl.labelling.known import Known
from zsl.search_words import search_key


def history_of(desk: Desk, page: slice, text: str = "") -> tuple[int, list[dict[str, Any]]]:
    """How many decisions have these words in their label or file's name, and a page of them, the newest first."""
    waiting = statements_of(desk.known.waiting())
    every = [each for each in [*statements_of(desk.known.labelled.entries), *waiting] if each.origin != GIVEN]
    every = sorted(every, key=lambda each: each.time)[::-1]
    words, batches = desk.words(), {each.time for each in waiting}
    last = {each.subject: each for each in reversed(every)}

    def past(each: Statement) -> dict[str, Any]:
        (id, box), word = desk.named(each), word_on(words, each.subject)
        return {
            "id": id,
            "box": box,
            "key": KEY_PREFIX + each.subject,
            "name": each.id,
            "event": _event_of(desk.known, each),
            "count": each.count,
            "time": each.time,
            "batch": str(each.time) if each.time in batches else None,
            "label": desk.label_at(each.subject, each.time, waiting),
            "before": desk.label_at(each.subject, each.time - 1, waiting),
            "stands": last[each.subject] is each and not (word and word.time > each.time),
        }

    def has_words(each: Statement) -> bool:
        label = desk.label_at(each.subject, each.time, waiting) if each.label is None else each.label or "rejected"
        said = search_key(f"{each.id} {label or 'no label'}")
        return all(word in said for word in wanted)

    every = list(filter(has_words, every)) if (wanted := search_key(text).split()) else every
    return len(every), list(map(past, every[page]))


def _event_of(known: Known, statement: Statement) -> str | None:
    """The event of the inbox that a statement's frame is in."""
    rows = known.rows_of_picture(statement.subject) or known.frame(statement.id)
    return next(filter(None, (known.photos.metadata_of(row).get(EVENT) for row in rows)), None)
