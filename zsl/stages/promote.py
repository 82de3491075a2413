"""`promote`, `prune`, `additions` and `labels`. They need torch only if a new run has to be made."""

import logging
from typing import Any

import pyarrow as pa

from features.errors import ZslError
from zsl.data.labels import GIVEN, in_present_names, latest_labels
from zsl.data.photo_set import TRAINING, frame_key
from zsl.labelling.labelled import Labelled, entries_of
from zsl.labelling.standing import log_of, open_logs, standing_for
from zsl.names import listing
from zsl.storage.label_log import LabelLog, read_entry
from zsl.storage.run import Run
from zsl.storage.workspace import Workspace
from zsl.training.publishing import publish

log = logging.getLogger("zsl")


def promote(workspace: Workspace, run_id: str) -> Run:
    """Another training gets the standing labels. Among the runs of one training, the labels are all that differs."""
    workspace.find(run_id)
    with workspace.training_lock():
        run, published = workspace.whole(run_id), workspace.published()
        label_log, changes = log_of(open_logs(workspace), run.record.classes), {}
        if published and published != run and published.record.training == run.record.training and label_log:
            changes = dict.fromkeys(_made_on_top(run, published, label_log), False) | dict.fromkeys(
                run.record.entries, True
            )
        standing = standing_for(run, changes, may_be_unrelated=True)
        if [each.id for each in standing.entries] == run.record.entries and not standing.has_labels_to_rename:
            return publish(run, standing.label_log)
        log.info("Run %s is published with the labels that stand now, as a new run.", run.id)
        from zsl.training.relearning import publish_with

        return publish_with(run, standing, [], "auto")


def _made_on_top(run: Run, published: Run, label_log: LabelLog) -> list[str]:
    later = [read_entry(label_log.workspace, id) for id in published.record.entries if id > run.id]
    later = [entry for entry in later if entry.training == run.record.training and not entry.follows_data]
    for entry in later:
        log.warning(
            "This takes back %s (%s). To keep it: zsl add --restore %s", entry.given, listing(entry.names), entry.id
        )
    return [entry.id for entry in later]


def prune(workspace: Workspace, keep: int) -> list[str]:
    with workspace.training_lock():
        open_logs(workspace)  # Older runs may be all that holds some labels.
        return workspace.prune(keep)


def list_additions(workspace: Workspace) -> list[dict[str, Any]]:
    logs, published, listed = open_logs(workspace), workspace.published(), []
    for label_log, id, stands in ((each, *entry) for each in logs for entry in each.stands.items()):
        state = "undone" if not stands else "published" if published and id in published.record.entries else "kept"
        about: dict[str, Any] = {"given": None, "classes": [], "n_rows": 0, "n_photos": 0, "n_decisions": 0}
        try:
            entry = read_entry(workspace, id)
            n_photos = sum(label.origin == GIVEN for label in entry.labels)
            about = {"given": entry.given, "classes": entry.names, "n_rows": len(entry.rows)}
            about |= {"n_photos": n_photos, "n_decisions": len(entry.labels) - n_photos}
        except ZslError:
            state = "damaged" if stands else state
        listed.append({"id": id, "catalogue": label_log.name, "state": state, **about})
    return sorted(listed, key=lambda each: each["id"])


def added_so_far(run: Run) -> dict[str, Any]:
    entries = in_present_names(entries_of(run))
    names = [row.name for entry in entries for row in entry.rows]
    labels = latest_labels(entries).values()
    names += [label.name for label in labels if label.name and label.origin != TRAINING]
    return {"added": list(dict.fromkeys(names)), "n_decisions": sum(label.origin != GIVEN for label in labels)}


def list_labels(run: Run) -> pa.Table:
    photos = Labelled.of(run).photos
    photos = photos[(photos.labels != "") & [frame_key(key) == key for key in photos.keys]] if len(photos) else photos
    columns = {"id": photos.ids, "label": photos.labels, "origin": photos.origins, "file": photos.files}
    return pa.table({title: pa.array(each, pa.string(), mask=each == "") for title, each in columns.items()})
