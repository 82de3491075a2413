"""A run's entries of the log, and its catalogue as they leave it."""

from dataclasses import replace

from zsl.data.catalogue import Catalogue
from zsl.data.entries import Entry, in_present_names, with_rows
from zsl.data.levels import Level, levels_among
from zsl.data.renames import new_names
from zsl.names import name_key
from zsl.storage.label_log import read_entry
from zsl.storage.migrate.log import upgrade_log
from zsl.storage.run import PROTOTYPES, Run
from zsl.storage.tables import vectors_of
from zsl.storage.workspace import Workspace


def catalogue_of(run: Run) -> Catalogue:
    """In the order of the run's classes. No photo is read."""
    record, entries, given = run.record, entries_of(run), run.catalogue()
    renamed = new_names(given.names, entries, record.settled_names, record.training)
    new = set(renamed.values()) - set(given.names)
    catalogue = with_rows(given.renamed(renamed), in_present_names(entries), record.classes, new)
    classes = {name_key(name): each for name, each in catalogue.classes.items()}
    return replace(catalogue, classes={name: classes[name_key(name)] for name in record.classes})


def entries_of(run: Run) -> list[Entry]:
    if run.record.entries:
        upgrade_log(Workspace.of(run))
    return [read_entry(Workspace.of(run), id, run) for id in run.record.entries]


def levels_of(run: Run) -> list[Level]:
    table = run.table(PROTOTYPES)
    return levels_among(catalogue_of(run), vectors_of(table["prototype"]), table["class_name"].to_pylist())
