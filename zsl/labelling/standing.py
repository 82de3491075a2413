"""Which part of the log goes with a run's classes, and which of them were renamed in DATA since it was written."""

import logging
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from features.errors import ZslError
from features.pictures import picture_key
from zsl.data.entries import Entry, in_present_names, statements_of
from zsl.data.labels import labels_now
from zsl.data.renames import are_related, classes_before, followed_names, new_names, settled_names
from zsl.data.subjects import picture_of
from zsl.names import closest, listing, name_key
from zsl.storage.label_log import LabelLog, read_entry
from zsl.storage.migrate.log import upgrade_log
from zsl.storage.run import Run
from zsl.storage.workspace import Workspace

log = logging.getLogger("zsl")


@dataclass(frozen=True)
class Standing:
    label_log: LabelLog
    entries: list[Entry]  # those that a new run is to hold
    settled_names: list[str]
    followed: dict[str, str]  # the present name of each class that was renamed in DATA
    warnings: list[str]

    @property
    def has_labels_to_rename(self) -> bool:
        """Those that were taken back count too, as they may be restored."""
        return bool(self.followed and (self.label_log.stands or self.label_log.waiting()))


def open_logs(workspace: Workspace) -> list[LabelLog]:
    """The published run's comes first."""
    upgrade_log(workspace)
    return LabelLog.all(workspace)


def log_of_run(run: Run) -> LabelLog:
    """The part of the log that goes with a finished run."""
    logs = open_logs(workspace := Workspace.of(run))
    named = (each for each in logs if each.name == run.record.catalogue)
    return next(named, None) or log_of(logs, run.record.classes) or LabelLog(workspace, run.record.catalogue or run.id)


def standing_for(run: Run, changes: dict[str, bool] | None = None, may_be_unrelated: bool = False) -> Standing:
    """For a run, or a draft that has its inputs. `changes` are the entries to take back or restore."""
    workspace, names = Workspace.of(run), run.catalogue().names
    logs, standing = open_logs(workspace), Standing(LabelLog(workspace, run.id), [], [], {}, [])
    if found := log_of(logs, run.record.classes or names):
        standing = _following(found, run, names, changes or {})
    elif logs and are_related(logs[0].classes, (renamed := _following(logs[0], run, names, {})).followed):
        found, standing = logs[0], renamed
    if not may_be_unrelated:
        _refuse_other_classes(logs, found, names)
    for warning in standing.warnings:
        log.warning("%s", warning)
    return standing


def check_before_extraction(workspace: Workspace, names: list[str], files: Iterable[Path]) -> None:
    """Other classes are certain to be refused if they have none of the published run's photos."""
    logs = open_logs(workspace)
    if any(each.has_labels() for each in logs) and not log_of(logs, names):
        with suppress(OSError):  # Extraction says what is wrong with a file.
            if set(map(picture_of, workspace.find().photos().keys)).isdisjoint(map(picture_key, files)):
                _refuse_other_classes(logs, None, names)


def _refuse_other_classes(logs: list[LabelLog], found: LabelLog | None, names: list[str]) -> None:
    recorded = [each for each in logs if each.has_labels()]
    if recorded and found not in (logs[0], *recorded):
        raise ZslError(
            f"{logs[0].workspace.path} holds labels for other classes ({listing(recorded[0].classes, 3)}) than these "
            f"({listing(names, 3)}). Give another catalogue a `--workspace` of its own. If these are the same classes, "
            "give them their new names first: zsl rename OLD NEW"
        )


def log_of(logs: list[LabelLog], classes: list[str]) -> LabelLog | None:
    related = [each for each in logs if are_related(each.classes, classes)]
    return next((each for each in related if each is logs[0] or each.has_labels()), next(iter(related), None))


def _following(label_log: LabelLog, run: Run, names: list[str], changes: dict[str, bool]) -> Standing:
    workspace, record = label_log.workspace, run.record
    entries = [read_entry(workspace, id) for id, stands in (label_log.stands | changes).items() if stands]
    changed = (id for id, stands in changes.items() if stands != label_log.stands.get(id))
    if label_log.waiting() and any(is_rename(workspace, id) for id in changed):
        raise ZslError(
            "This changes a class's name, which the decisions that wait on the page may use. Publish or undo them "
            "in `zsl web` first."
        )
    last = next((each for each in workspace.readable_runs() if each.id == label_log.run_id), None)
    if last is None or last.record.training == record.training:
        return Standing(label_log, entries, record.settled_names, {}, [])
    earlier, before, sizes = last.record.classes, dict[str, Counter[str]](), Counter[str]()
    with suppress(ZslError):  # Without that run's photos, nothing is certain.
        renamed = new_names(earlier := last.catalogue().names, entries, last.record.settled_names, last.record.training)
        earlier, photos = [renamed.get(name, name) for name in earlier], last.photos().relabelled(renamed)
        before, sizes = classes_before(photos, run.photos()), Counter(photos.labels)
    settled = record.settled_names
    if not record.classes:  # a new training
        settled = settled_names(names, entries, earlier, before)
    renamed, merged = new_names(names, entries, settled, record.training), defaultdict[str, Counter[str]](Counter)
    for name, counts in before.items():
        merged[renamed.get(name, name)] += counts
    names = [renamed.get(name, name) for name in names]
    followed = followed_names(names, merged, sizes)
    strays = _strays(entries, [name for name in earlier if name not in followed], names, merged)
    return Standing(label_log, entries, settled, followed, strays)


def is_rename(workspace: Workspace, id: str) -> bool:
    with suppress(ZslError):  # A damaged entry can always be given up.
        return bool(read_entry(workspace, id).renamed)
    return False


def _strays(entries: list[Entry], earlier: list[str], names: list[str], before: dict[str, Counter[str]]) -> list[str]:
    """Warnings of the `earlier` classes that have labels, and may have a new name. `before` is of `classes_before`."""
    words = labels_now((), statements_of(in_present_names(entries))).values()
    given = {each.label for own in words for each in own.values() if each.label and each.label not in each.in_data}
    present, new, warnings = set(map(name_key, names)), sorted(set(names) - set(earlier)), []
    for name in sorted(given & set(earlier)):
        places = +Counter({now: counts[name] for now, counts in before.items()})
        now = max(places, key=places.__getitem__, default=name)
        if name_key(name) not in present:
            now = now if places else closest(name, new, cutoff=0) or "NEW"
            warnings.append(
                f'The sheet and DATA no longer have "{name}", so the photos that were given to it stay a class of '
                f"their own. If it has a new name: {shlex.join(['zsl', 'rename', name, now])}"
            )
        elif name_key(now) != name_key(name):
            warnings.append(
                f'Most photos of "{name}" lie under "{now}" now, but those that were given to "{name}" stay there. To '
                "move them, correct the table of `zsl labels` and give it to `zsl add --labels`."
            )
    return warnings
