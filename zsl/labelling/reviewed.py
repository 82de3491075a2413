"""What the log says of how a label came about, for the figures, the audit and the review."""

from collections.abc import Iterable

from zsl.data.entries import statements_of
from zsl.data.labels import GIVEN, Statement, not_undone, word_on
from zsl.data.photo_set import ADDED
from zsl.labelling.labelled import Labelled
from zsl.names import name_key


def labels_by_key(labelled: Labelled, keys: Iterable[str]) -> dict[str, str]:
    """The class of each of these subjects that has a label, and "" for a rejected one."""
    spelling = {name_key(name): name for name in labelled.catalogue.names}
    filed, found = dict(zip(labelled.data.keys, labelled.data.labels, strict=True)), {}
    for key in keys:
        if (label := word.label if (word := word_on(labelled.words, key)) else filed.get(key)) is not None:
            found[key] = spelling.get(name_key(label), label)
    return found


def chosen_keys(labelled: Labelled) -> set[str]:
    """The subjects that came through the inbox. The model had a say in those, so they are no fair sample."""
    every = statements_of(labelled.entries)
    given = {each.subject for each in every if each.origin == GIVEN}
    return {each.subject for each in every if each.origin == ADDED} - given - set(labelled.data.keys)


def confirmed_keys(labelled: Labelled) -> set[str]:
    """The subjects whose newest decision repeats the label that they had. The review doubts those no more."""
    last, confirmed = dict[str, Statement](), set[str]()
    for each in not_undone(statements_of(labelled.entries)):
        if not each.undoes:
            before = [last[each.subject].label or ""] if each.subject in last else each.in_data
            confirmed.discard(each.subject)
            if each.is_decision and name_key(each.label or "") in map(name_key, before):
                confirmed.add(each.subject)
            last[each.subject] = each
    return confirmed
