"""DATA that uses classes of the log, such as the table of `zsl labels`, beside a sheet that has not changed."""

from dataclasses import replace

from zsl.data.photo_set import PhotoSet
from zsl.data.renames import new_names
from zsl.data.sheets.sheet import Description, Sheet
from zsl.labelling.standing import log_of, open_logs
from zsl.names import name_key
from zsl.storage.label_log import read_entry
from zsl.storage.workspace import Workspace


def with_logged_classes(workspace: Workspace, photos: PhotoSet, sheet: Sheet | None) -> tuple[PhotoSet, Sheet | None]:
    """The photos of a renamed class under its name in the sheet, and the sheet with a blank row for an added class."""
    in_sheet = set(map(name_key, sheet.descriptions if sheet else ()))
    if not (
        sheet and (lacking := {label for label in set(photos.labels) if label and name_key(label) not in in_sheet})
    ):
        return photos, sheet
    logs = open_logs(workspace)
    if not (label_log := log_of(logs, [*sheet.descriptions]) or log_of(logs, [*lacking])):
        return photos, sheet
    entries = [read_entry(workspace, id) for id in label_log.standing]
    earlier = {name_key(new): old for old, new in new_names([*sheet.descriptions], entries).items()}
    added = {name_key(name) for entry in entries if not entry.follows_data for name in entry.names} - earlier.keys()
    rows: dict[str, Description] = {
        label: {} for label in sorted(lacking) if name_key(label) in added
    } | sheet.descriptions
    renamed = {label: earlier[name_key(label)] for label in lacking if name_key(label) in earlier}
    return photos.relabelled(renamed), replace(sheet, descriptions=rows)
