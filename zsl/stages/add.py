"""`add`: a new run with more classes, photos or decisions, or with fewer, and the same encoder."""

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import torch

from features.errors import ZslError
from zsl.data.decisions import read_decisions
from zsl.names import listing, name_key
from zsl.options import AddOptions, InMemory, Input, located
from zsl.report.page import report_run
from zsl.stages.steps.adoption import adopt_additions
from zsl.stages.steps.decisions import decided_photos
from zsl.stages.steps.describer import Describer
from zsl.stages.steps.given import new_photos, new_rows, read_photos, with_backbone
from zsl.stages.steps.inheritance import Inheritance
from zsl.stages.steps.kinship import profile_of_run
from zsl.stages.steps.overlay import overlay
from zsl.storage.ledger import Entry, Photo, Space
from zsl.storage.run import Record, Run
from zsl.storage.weights import load_current
from zsl.storage.workspace import Workspace

log = logging.getLogger("zsl")

CPU = torch.device("cpu")

# From a new run's id to what it is to hold, and to the function that records this.
Plan = Callable[[str], tuple[Inheritance, Callable[[], None]]]


def add(workspace: Workspace, run_id: str, options: AddOptions) -> Run:
    given = [each for each in (options.attributes, options.photos, options.labels) if each]
    if bool(given) + bool(options.undo) + bool(options.restore) != 1:
        raise ZslError(
            f"{'That is too much at once' if options.undo or options.restore else 'Nothing to add'}. Give any of "
            "`--attributes SHEET`, `--photos FOLDER` and `--labels TABLE`, or else `--undo ID` or `--restore ID`."
        )
    parent = workspace.find(run_id)
    was_published = parent == workspace.published()
    with workspace.training_turn():
        # A run that was published during the wait must not be undone.
        latest = workspace.published()
        if latest and (was_published or workspace.training_of(latest) == workspace.training_of(parent)):
            parent = latest
        adopt_additions(workspace, parent)
        inheritance = _inheritance(workspace, parent, options.undo)
        if given:
            return _add(workspace, parent, inheritance, options, " and ".join(map(_shown, given)))
        if options.undo:
            return _undo(workspace, parent, inheritance, options.undo, options.device)
        return _restore(workspace, parent, inheritance, str(options.restore), options.device)


def promote_with_additions(workspace: Workspace, run_id: str) -> Run:
    """Another training gets the standing additions. Among the runs of one training, additions are all that differs."""
    with workspace.training_turn():
        run = workspace.whole(run_id)
        adopt_additions(workspace, run)
        inheritance, published = _inheritance(workspace, run), workspace.published()
        ledger, catalogue, training = inheritance.ledger, inheritance.catalogue, workspace.training_of(run)
        changes: dict[str, bool] = {}
        if catalogue and published and workspace.training_of(published) == training:
            held = ledger.held_by(published)
            later = [each for each in inheritance.entries if each.training == training and each.id > run.id]
            changes = {each.id: False for each in later if each.id in held}
            changes |= {id: True for id in ledger.held_by(run) if id in ledger.ids(catalogue) and run != published}
            ids = sorted(id for id in {*ledger.standing(catalogue), *changes} if changes.get(id, True))
            for each in inheritance.entries:
                if each.id not in ids:
                    names = listing(each.names)
                    log.warning("This takes back %s (%s). To keep it: zsl add --restore %s", each.given, names, each.id)
            inheritance = replace(inheritance, entries=[ledger.entry(catalogue, id) for id in ids])

        def keep() -> None:
            for id, stands in changes.items():
                ledger.set_standing(str(catalogue), id, stands)

        if [each.id for each in inheritance.entries] == ledger.held_by(run):
            promoted = workspace.promote(run.id)
            keep()
            return promoted
        log.info("Run %s is published with the additions that stand now, as a new run.", run.id)
        return _publish(workspace, run, run.record, lambda _: (inheritance, keep), "auto")


def _inheritance(workspace: Workspace, run: Run, without: str | None = None) -> Inheritance:
    return Inheritance.of(workspace, profile_of_run(run), run.record.catalogue, without)


def _publish(workspace: Workspace, parent: Run, record: Record, plan: Plan, device: str) -> Run:
    """The record of additions changes last. A kill before the run appears leaves it ahead, and the next run follows."""
    with workspace.draft() as draft:
        inheritance, keep = plan(draft.id)
        overlay(parent, draft, record, inheritance, device)
        report_run(draft)
        inheritance.keep_profile()
        keep()
    workspace.publish()
    return workspace.find(draft.id)


def _with_entry(inheritance: Inheritance, entry: Entry) -> tuple[Inheritance, Callable[[], None]]:
    """A catalogue is named after its first entry."""
    catalogue = inheritance.catalogue or entry.id
    extended = replace(inheritance, catalogue=catalogue, entries=[*inheritance.entries, entry])
    return extended, lambda: inheritance.ledger.write(catalogue, entry)


def _undo(workspace: Workspace, parent: Run, inheritance: Inheritance, id: str, device: str) -> Run:
    ledger = inheritance.ledger
    runs = (run for run in workspace.readable_runs() if id in run.record.entries)
    owner = ledger.owner(id) or next((run.record.catalogue for run in runs), None)  # Its file may be lost.
    if not owner:
        raise _unknown(workspace, id)
    if id in ledger.ids(owner) and id not in {*ledger.standing(owner), *ledger.held_by(parent)}:
        raise ZslError(f"Addition {id} has been taken back already. `zsl additions` lists those that stand.")
    keep = partial(ledger.set_standing, owner, id, False)
    if owner == inheritance.catalogue:
        return _publish(workspace, parent, parent.record, lambda _: (inheritance, keep), device)
    keep()  # It may be what stops that catalogue's training.
    log.info("Addition %s is taken back from another catalogue. This run stays as it is.", id)
    return parent


def _restore(workspace: Workspace, parent: Run, inheritance: Inheritance, id: str, device: str) -> Run:
    ledger = inheritance.ledger
    if not (owner := ledger.owner(id)):
        raise _unknown(workspace, id)
    entry = ledger.entry(owner, id)
    if owner != inheritance.catalogue:
        copy = partial(replace, entry, training=workspace.training_of(parent))
        return _publish(workspace, parent, parent.record, lambda new: _with_entry(inheritance, copy(id=new)), device)
    if id in ledger.held_by(parent) and id in ledger.standing(owner):
        raise ZslError(f"Run {parent.id} has addition {id} already. `zsl additions` lists the others.")
    entries = sorted({each.id: each for each in [*inheritance.entries, entry]}.values(), key=lambda each: each.id)
    restored = replace(inheritance, entries=entries), partial(ledger.set_standing, owner, id, True)
    return _publish(workspace, parent, parent.record, lambda _: restored, device)


def _unknown(workspace: Workspace, id: str) -> ZslError:
    return ZslError(f'{workspace.path} has no addition "{id}". `zsl additions` lists them.')


def _shown(given: Input) -> str:
    return str(located(given)).replace("The table", "the table", isinstance(given, InMemory))


def _add(workspace: Workspace, parent: Run, inheritance: Inheritance, options: AddOptions, given: str) -> Run:
    record = inheritance.recorded(parent.record)
    rows = new_rows(parent, options, Describer.of(parent, options.device)) if options.attributes else []
    described = [each.name for each in rows]
    if options.photos and not record.has_photos and not inheritance.photos():
        record = with_backbone(record, located(options.photos), options)
    photos, features = list[Photo](), np.zeros((0, record.n_features), np.float32)
    if options.photos:
        photos, features = new_photos(parent, inheritance, *read_photos(parent, record, options, described))
    if options.labels:
        decisions = read_decisions(located(options.labels), options.encoding)
        classes = [*described, *(str(each.label) for each in photos), *load_current(parent, CPU)[0]]
        decided, more = decided_photos(parent, inheritance, decisions, classes)
        photos, features = photos + decided, np.concatenate([features, more]) if len(more) else features
    if rows or photos:
        entry = Entry("", workspace.training_of(parent), given, Space.of(record), rows, photos, features)
        for name in entry.names:
            if name_key(now := inheritance.name_now(name)) != name_key(name):
                raise ZslError(
                    f'{given}: "{name}" is the earlier name of "{now}". Use that name or, for another class, a new one.'
                )
        return _publish(
            workspace, parent, record, lambda id: _with_entry(inheritance, replace(entry, id=id)), options.device
        )
    if record.entries == inheritance.ledger.held_by(parent):
        raise ZslError(f"{given}: run {parent.id} has all of this already. Give new classes, photos or decisions.")
    return _publish(workspace, parent, record, lambda _: (inheritance, lambda: None), options.device)
