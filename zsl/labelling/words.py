"""Gathering what `labels_now` needs for a run: its entries, the decisions that wait, and what was found in DATA."""

from collections import defaultdict
from collections.abc import Container, Sequence

from zsl.data.entries import Entry, in_present_names, renamed_statements, statements_of
from zsl.data.labels import DATA, Statement, Words, found_in_data, labels_now
from zsl.data.photo_set import PhotoSet
from zsl.data.renames import new_names
from zsl.data.subjects import picture_of
from zsl.storage.label_log import LabelLog
from zsl.storage.present import entries_of
from zsl.storage.run import Run
from zsl.storage.workspace import Workspace, time_of


def renames_of(run: Run, entries: Sequence[Entry]) -> dict[str, str]:
    """The present name of each class of the run's DATA and sheet that the entries have renamed."""
    if not any(entry.renamed for entry in entries):
        return {}
    return new_names(run.catalogue().names, entries, run.record.settled_names, run.record.training)


def words_of(run: Run, entries: Sequence[Entry], data: PhotoSet) -> Words:
    """The words that stand for a run. The entries and DATA have the present names."""
    statements = statements_of(entries)
    return labels_now(said_by_data(run, entries, data, {picture_of(each.subject) for each in statements}), statements)


def said_by_data(run: Run, entries: Sequence[Entry], data: PhotoSet, pictures: Container[str]) -> list[Statement]:
    """What the run's training and those before it found in DATA, of these pictures."""
    time, label_log = time_of(run.record.training), LabelLog(Workspace.of(run), run.record.catalogue or run.id)
    earlier = (each for each in label_log.in_data() if each.time < time and each.subject in pictures)
    return [*renamed_statements(earlier, entries), *found_in_data(data, pictures, time, run.id)]


def words_with_waiting(run: Run, label_log: LabelLog | None) -> Words:
    """The words that stand for a run's answers, in which the decisions that wait on the page count."""
    entries = entries_of(run)
    every = in_present_names([*entries, *(label_log.waiting() if label_log else ())], entries)
    return words_of(run, every, run.photos().relabelled(renames_of(run, entries))) if statements_of(every) else {}


def news_of_data(run: Run, label_log: LabelLog) -> list[Statement]:
    """What a training that is being published found in DATA, where the log does not tell that already."""
    entries, time = entries_of(run), time_of(run.record.training)
    logged = renamed_statements([*label_log.in_data(), *statements_of(label_log.entries())], entries)
    told = defaultdict[str, set[tuple[str, ...]]](set)
    for each in sorted((each for each in logged if each.time <= time and not each.undoes), key=lambda each: each.time):
        own = told[picture_of(each.subject)]
        if each.origin == DATA:
            own.clear()
        own.add(each.in_data)
    if not told:
        return []
    found = found_in_data(run.photos().relabelled(renames_of(run, entries)), told, time, run.id)
    return [each for each in found if told[each.subject] != {each.in_data}]
