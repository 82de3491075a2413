"""`pending.json`, in which release 0.2 kept the page's waiting decisions, by the photos' ids."""

import json
import logging
from dataclasses import replace

from features.files import read_json
from zsl.data.entries import Entry, statements_of
from zsl.data.labels import REJECT, Statement
from zsl.data.photo_set import ADDED, INBOX, TRAINING, Arrays, PhotoSet
from zsl.names import name_key
from zsl.storage.inbox import Inbox
from zsl.storage.label_log import LabelLog
from zsl.storage.workspace import Workspace, time_of

log = logging.getLogger("zsl")


def take_pending(workspace: Workspace) -> None:
    """Make a waiting entry of each of its decisions."""
    if not ((path := workspace.path / "pending.json").exists() and (logs := LabelLog.all(workspace))):
        return
    remedy = "Mend it, or delete it to drop its decisions."
    decisions = read_json(path, 1, remedy, lambda found: [(each["id"], each["label"]) for each in found["decisions"]])
    run, inbox = workspace.find(), Inbox.of(workspace)
    record, data = run.record, run.photos()
    unlabelled, names = inbox.photos(record.models) if inbox else data[:0], {REJECT: "", f"({REJECT})": ""}
    names |= {name_key(name): name for name in record.classes}
    added = [each for each in statements_of(logs[0].entries()) if each.brings_photo]
    for time, (id, label) in enumerate(decisions, start=time_of(run.id) + 1):
        plain = Statement("", names.get(name_key(label)), ADDED, time, run.id, id)
        if plain.label is not None and (found := _placed(plain, data, added, unlabelled)):
            entry = Entry(str(time), record.training, json.dumps([id, label]), waits=True, models=record.models)
            logs[0].keep_waiting(replace(entry, statements=[found[0]], views=found[1]))
        else:
            log.warning(
                'The waiting decision "%s" on "%s" cannot be placed, as that photo or class is not known. It stays in '
                "%s.version-1. Make it again.",
                *(label, id, path),
            )
    path.replace(f"{path}.version-1")


def _placed(
    plain: Statement, data: PhotoSet, added: list[Statement], inbox: PhotoSet
) -> tuple[Statement, Arrays] | None:
    """The statement with its subject, and the vectors of a photo of the inbox."""
    if len(photo := data[data.ids == plain.id.removeprefix(f"{TRAINING}:")]):
        return replace(plain, subject=photo.keys[0], origin=TRAINING, in_data=(photo.labels[0],)), {}
    for each in added:
        if plain.id in (each.file, f"{ADDED}:{each.id}"):
            return replace(plain, subject=each.subject, id=each.id, file=each.file), {}
    if len(photo := inbox[inbox.ids == plain.id.removeprefix(f"{INBOX}:")]):
        return replace(plain, subject=photo.keys[0], id=photo.ids[0], file=photo.files[0]), photo.take()
    return None
