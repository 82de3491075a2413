"""`add` and `rename`: record something in the log, or take it back, and publish the model that follows."""

import logging
from dataclasses import replace

from features.errors import ZslError
from zsl.data.decisions import read_decisions
from zsl.data.entries import Entry, statements_of
from zsl.data.labels import Statement, labels_now
from zsl.data.photo_set import PhotoSet
from zsl.data.subjects import picture_of
from zsl.embedding.embedder import Embedder
from zsl.labelling.brought import brought_photos, embedder_for, views_to_keep
from zsl.labelling.decisions import Decider
from zsl.labelling.desk import pictures_changed
from zsl.labelling.given import embedder_of_given, new_photos, new_rows, read_photos
from zsl.labelling.known import Known
from zsl.labelling.labelled import Labelled
from zsl.labelling.standing import Standing, is_rename, log_of, open_logs, standing_for
from zsl.labelling.words import words_with_waiting
from zsl.names import name_key, suggestion
from zsl.options import AddOptions, HardwareOptions, InMemory, located
from zsl.stages.inbox import answer_again
from zsl.storage.label_log import read_entry
from zsl.storage.migrate.keys import with_present_table_keys
from zsl.storage.run import Run
from zsl.storage.workspace import Workspace
from zsl.training.relearning import Tell, publish_with, silent

log = logging.getLogger("zsl")


def add(run: Run, options: AddOptions) -> Run:
    """To the published run, which may be newer than `run`."""
    given = [each for each in (options.attributes, options.photos, options.labels) if each]
    if bool(given or options.unlabelled) + bool(options.undo) + bool(options.restore) != 1:
        raise ZslError(
            f"{'That is too much at once' if options.undo or options.restore else 'Nothing to add'}. Give any of "
            "`--attributes SHEET`, `--photos FOLDER`, `--labels TABLE` and `--unlabelled DATA`, or else `--undo ID` "
            "or `--restore ID`."
        )
    with Workspace.of(run).training_lock():
        parent = _published_like(run)
        if options.undo or options.restore:
            return _set_standing(parent, str(options.undo or options.restore), bool(options.restore), options.device)
        parent, standing = _in_step(parent, options.device)
        shown = (str(located(each)).replace("The table", "the table", isinstance(each, InMemory)) for each in given)
        entry = _entry(_present(parent, standing), options, " and ".join(shown))
        new = entry if entry.rows or entry.statements else None
        if not (new or options.unlabelled) and [each.id for each in standing.entries] == parent.record.entries:
            raise ZslError(
                f"{entry.given}: run {parent.id} has all of this already. Give new classes, photos or decisions."
            )
        run = publish_with(parent, standing, new, options.device, unlabelled=options.unlabelled)
        return answer_again(run, options.device)


def rename(run: Run, old: str, new: str, device: str, tell: Tell = silent) -> Run:
    with Workspace.of(run).training_lock():
        parent, standing = _in_step(_published_like(run), device)
        present = _present(parent, standing)
        spelling = {name_key(name): name for name in present.catalogue.names}
        if not (name := spelling.pop(name_key(old), None)):
            raise ZslError(
                f'No class is named "{old}".{suggestion(old, spelling.values())} `zsl prototypes` lists them.'
            )
        if not name_key(new) or name == new.strip():
            raise ZslError(f'"{name}" cannot be renamed to "{new}". Give another name.')
        new, merges = spelling.get(name_key(new), new.strip()), name_key(new) in spelling
        entry = Entry("", parent.record.training, f'rename "{name}" to "{new}"', renamed={name: new}, merges=merges)
        if merges:
            log.info('"%s" is merged into "%s".', name, new)
            rows = [row for each in present.entries for row in each.rows if name_key(row.name) == name_key(new)]
            entry = replace(entry, rows=rows[-1:])  # The class that stays keeps the row that was added for it.
        return answer_again(publish_with(parent, standing, entry, device, tell=tell), device)


def publish_waiting(workspace: Workspace, hardware: HardwareOptions, tell: Tell = silent) -> tuple[Run, int, int]:
    """Make one entry of the decisions that wait now. Those that are made meanwhile wait for the next time.

    Returns the published run, how many photos they were on, and how many more have been given a label since.
    """
    with workspace.training_lock():
        parent, standing = _in_step(workspace.find(), hardware.device)
        waiting = standing.label_log.waiting(files := standing.label_log.waiting_files())
        if not (statements := statements_of(waiting)):
            return parent, 0, 0
        entry = Entry("", parent.record.training, "the page", statements=statements)
        embedder = embedder_for(Embedder.of(parent), parent.record.settings, every := [*standing.entries, *waiting])
        if entry.brought:
            photos = brought_photos(every, labels_now((), statements), embedder, parent.photos()[:0], hardware)
            entry = replace(entry, models=embedder.models, views=views_to_keep(photos.with_keys(entry.brought)))
        run = answer_again(publish_with(parent, standing, entry, hardware.device, files, tell), hardware.device)
        n_changed = len(pictures_changed(statements, words_with_waiting(run, None)))
        return run, n_changed, len({picture_of(each.subject) for each in statements}) - n_changed


def _in_step(parent: Run, device: str) -> tuple[Run, Standing]:
    """The run to add to. If its DATA has other names than the log, a run that records those is published first."""
    if (standing := standing_for(parent)).has_labels_to_rename:
        standing = standing_for(parent := publish_with(parent, standing, None, device))
    return parent, standing


def _published_like(run: Run) -> Run:
    workspace = Workspace.of(run)
    published, logs = workspace.find(), open_logs(workspace)
    is_pruned = not run.folder.exists()
    if not is_pruned and log_of(logs, run.record.classes) is not log_of(logs, published.record.classes):
        raise ZslError(
            f"Run {run.id} is of other classes than the published run {published.id}, which is the one that is "
            "added to. Use that one, or `zsl promote` this one first."
        )
    return published


def _present(parent: Run, standing: Standing) -> Labelled:
    return Labelled.of(
        parent, standing.entries, embedder_for(Embedder.of(parent), parent.record.settings, standing.entries)
    )


def _set_standing(parent: Run, id: str, stands: bool, device: str) -> Run:
    workspace = Workspace.of(parent)
    logs = open_logs(workspace)
    if not (owner := next((each for each in logs if id in each.stands), None)):
        raise ZslError(f'{workspace.path} has no addition "{id}". `zsl additions` lists them.')
    if owner is not log_of(logs, parent.record.classes):
        raise ZslError(f"Addition {id} is of other classes than run {parent.id}. First: zsl promote {owner.run_id}")
    if owner.stands[id] == stands == (id in parent.record.entries):
        problem = (
            f"Run {parent.id} has addition {id} already" if stands else f"Addition {id} has been taken back already"
        )
        raise ZslError(f"{problem}. `zsl additions` lists those that stand.")
    if later := [each for each in owner.standing if each > id] if is_rename(workspace, id) else []:
        raise ZslError(
            f"Addition {id} is a rename, and addition {later[-1]} was made after it. Take the later additions back "
            "first or, if it merged no classes, use `zsl rename`."
        )
    undone = (each for each, is_standing in owner.stands.items() if stands and each < id and not is_standing)
    for rename in (read_entry(workspace, each) for each in undone if is_rename(workspace, each)):
        if gone := set(rename.renamed.values()).intersection(read_entry(workspace, id).names) - {
            *parent.record.classes
        }:
            raise ZslError(
                f'Addition {id} has the class "{min(gone)}", whose rename was taken back. Restore that first: '
                f"zsl add --restore {rename.id}"
            )
    return answer_again(publish_with(parent, standing_for(parent, {id: stands}), None, device), device)


def _entry(labelled: Labelled, options: AddOptions, given: str) -> Entry:
    if options.boxes and not options.photos:
        raise ZslError("`--boxes` goes with `--photos`. Decisions on the inbox bring the boxes that it was given.")
    rows, statements, parts = (
        new_rows(labelled, options) if options.attributes else [],
        list[Statement](),
        list[PhotoSet](),
    )
    described, embedder, known = [each.name for each in rows], Embedder.of(labelled.run), Known(labelled)
    if options.photos:
        embedder = embedder_of_given(labelled, located(options.photos))
        photos = read_photos(labelled, embedder, options, described)
        statements, photos = new_photos(known, photos, known.label_log.next_time())
        parts.append(photos)
    if options.labels:
        decider = Decider(known, [*described, *(each.label or "" for each in statements)])
        table = read_decisions(located(options.labels), options.encoding)
        decided = decider.news(with_present_table_keys(table, embedder.workspace.path))
        statements += decided
        parts += [decider.photos_of(decided)] if any(each.brings_photo for each in decided) else []
    entry = Entry("", labelled.run.record.training, given, rows, statements, models=embedder.models)
    if not (parts := [part for part in parts if len(part)]):
        return entry
    # A view that some of the photos lack is extracted from their copies.
    shared = [view for view in embedder.models if all(view in part.views for part in parts)]
    photos = PhotoSet.join([part.of_models(shared) for part in parts])
    return replace(entry, views=views_to_keep(photos.with_keys(entry.brought)))
