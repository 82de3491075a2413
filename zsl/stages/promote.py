"""`promote`, `prune`, `additions` and `labels`. They need torch only if a new run has to be made."""

import logging
from dataclasses import replace
from typing import Any

import pyarrow as pa

from features.errors import ZslError
from zsl.data.boxes import boxes_of
from zsl.data.entries import in_present_names, statements_of
from zsl.data.labels import GIVEN, labels_now
from zsl.data.photo_set import PhotoSet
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

        return publish_with(run, standing, None, "auto")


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
            n_photos = sum(each.origin == GIVEN for each in entry.statements)
            about = {"given": entry.given, "classes": entry.names, "n_rows": len(entry.rows)}
            about |= {"n_photos": n_photos, "n_decisions": len(entry.statements) - n_photos}
        except ZslError:
            state = "damaged" if stands else state
        listed.append({"id": id, "catalogue": label_log.name, "state": state, **about})
    return sorted(listed, key=lambda each: each["id"])


def added_so_far(run: Run) -> dict[str, Any]:
    entries = in_present_names(entries_of(run))
    names = [row.name for entry in entries for row in entry.rows]
    words = [word for own in labels_now((), statements_of(entries)).values() for word in own.values()]
    names += [each.label for each in words if each.label and each.brings_photo]
    return {"added": list(dict.fromkeys(names)), "n_decisions": sum(each.is_decision for each in words)}


def list_labels(run: Run) -> pa.Table:
    labelled = Labelled.of(run)
    photos = PhotoSet.join([replace(labelled.photos, views={}), labelled.unjudged])
    photos = photos.with_distinct_ids() if len(labelled.unjudged) else photos
    photos = photos[photos.labels != ""]
    texts = {"id": photos.ids, "label": photos.labels, "origin": photos.origins, "file": photos.files}
    columns = {title: pa.array(each, pa.string(), mask=each == "") for title, each in texts.items()}
    return pa.table(columns | {"box": pa.array([box.shown for box in boxes_of(photos)], pa.int64())})
