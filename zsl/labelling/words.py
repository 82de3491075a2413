"""Gathering what `labels_now` needs for a run: its entries, the decisions that wait, and what was found in DATA."""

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
    like, label_log = finding_of(run), LabelLog(Workspace.of(run), run.record.catalogue or run.id)
    earlier = (each for each in label_log.in_data() if each.time < like.time and each.subject in pictures)
    return [*renamed_statements(earlier, entries), *found_in_data(data, pictures, like)]


def finding_of(run: Run) -> Statement:
    """What every statement of the run's DATA has in common."""
    return Statement("", None, DATA, time_of(run.record.training), run.id, data=run.record.settings["data"])


def words_with_waiting(run: Run, label_log: LabelLog | None) -> Words:
    """The words that stand for a run's answers, in which the decisions that wait on the page count."""
    entries = entries_of(run)
    every = in_present_names([*entries, *(label_log.waiting() if label_log else ())], entries)
    return words_of(run, every, run.photos().relabelled(renames_of(run, entries))) if statements_of(every) else {}


def news_of_data(run: Run, label_log: LabelLog) -> list[Statement]:
    """What a training that is being published found in DATA, where the log does not tell that already."""
    if not (pictures := {picture_of(each.subject) for each in statements_of(label_log.entries())}):
        return []
    entries, like = entries_of(run), finding_of(run)
    earlier = (each for each in label_log.in_data() if each.time <= like.time and each.data == like.data)
    told = {each.subject: each.in_data for each in sorted(renamed_statements(earlier, entries), key=lambda e: e.time)}
    found = found_in_data(run.photos().relabelled(renames_of(run, entries)), pictures, like)
    return [each for each in found if told.get(each.subject) != each.in_data]
