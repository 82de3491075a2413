"""A first model from what was handed to the page: a sheet or names, and photos."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from features.errors import ZslError
from features.extract import Progress
from features.photos import ENDINGS as PHOTO_ENDINGS
from zsl.data.folders import has_photos
from zsl.data.sheets.formats import ENDINGS as SHEET_ENDINGS
from zsl.options import HardwareOptions, TrainOptions
from zsl.options.using import InboxOptions
from zsl.stages.check import checked, describe_catalogue
from zsl.stages.extract import extract
from zsl.stages.inbox import classify_inbox
from zsl.stages.train import train
from zsl.storage.run import Run
from zsl.storage.uploads import Uploads
from zsl.storage.workspace import Workspace

UPLOADS, TYPED = "uploads", "typed names.csv"


def title_of(run: Run) -> str:
    """The name of the user's DATA or sheet. A file that the start screen has named gives none."""
    given = (Path(each) for each in (run.record.settings["data"], run.record.settings["attributes"]) if each)
    return next((each.name for each in given if each.parts[-2:] != (UPLOADS, "photos") and each.name != TYPED), "zsl")


def typed_names(text: str) -> list[str]:
    """The names on each line or, if there is only one line, between its commas, semicolons or tabs."""
    lines = [line for line in text.splitlines() if line.strip()]
    names = re.split(r"[,;\t]", lines[0]) if len(lines) == 1 else (line.strip().rstrip(",;") for line in lines)
    return [name.strip() for name in names if name.strip()]


class Start:
    """The files stay in the workspace, as the run's DATA, sheet and inbox."""

    def __init__(self, workspace: Workspace, hardware: HardwareOptions) -> None:
        if workspace.published():
            raise ZslError(f"{workspace.path} has a model already. Load the page again.")
        self.workspace, self.uploads = workspace, Uploads(workspace.path / UPLOADS)
        self.photos, self.inbox, self.sheets = (self.uploads.folder / name for name in ("photos", "inbox", "sheet"))
        self.shared: dict[str, Any] = {
            "workspace": workspace.path,
            "precision": hardware.precision,
            "device": hardware.device,
        }

    def clear(self) -> None:
        self.uploads.remove()

    def keep(self, path: str, content: BinaryIO) -> None:
        """A photo's `path` starts with its class's folder, if it has a class."""
        *folders, name = [part for part in path.replace("\0", "").split("/") if part not in ("", ".", "..")] or [""]
        if name.lower().endswith(PHOTO_ENDINGS):
            self.uploads.write((self.photos if folders else self.inbox).joinpath(*folders, name), content)
        elif Path(name).suffix.lower() in SHEET_ENDINGS:
            self.uploads.remove(self.sheets)
            self.uploads.write(self.sheets / name, content)
        else:
            raise ZslError(f'"{path}" is neither a photo nor a sheet. Give a CSV file, a workbook or a list of names.')

    def keep_names(self, text: str) -> None:
        table = io.StringIO()
        csv.writer(table, quoting=csv.QUOTE_ALL).writerows([name] for name in ["class", *typed_names(text)])
        self.keep(TYPED, io.BytesIO(table.getvalue().encode(errors="replace")))

    def _as_given(self, message: str) -> str:
        """A message with the user's own names for the files, in place of the workspace's copies."""
        folder = "|".join(re.escape(str(each)) for each in (self.uploads.folder.resolve(), self.uploads.folder))
        typed = rf"(?:(?:{folder})/sheet/)?{re.escape(TYPED)}"
        message = re.sub(rf"{typed}, (?:row|line) (\d+)", lambda row: f"Typed name {int(row[1]) - 1}", message)
        message = re.sub(typed, "the list of names", message)
        message = re.sub(rf"(?:{folder})/(?:photos|inbox|sheet)/", "", message)
        message = re.sub(rf"(?:{folder})/(?:photos|inbox)", "the folder of photos", message)
        return re.sub(r"^the ", "The ", message)

    @contextmanager
    def _in_the_users_names(self) -> Iterator[None]:
        try:
            yield
        except ZslError as error:
            raise ZslError(self._as_given(error.args[0])) from error

    def _options(self) -> TrainOptions:
        data, sheet = self.photos if self.photos.exists() else "", next(iter(self.uploads.below(self.sheets)), None)
        if not (data or sheet):
            raise ZslError("There are no classes yet. Give a sheet, type their names, or give a folder for each.")
        return TrainOptions.pick(self.shared | {"data": data, "attributes": sheet})

    def check(self) -> dict[str, Any]:
        with self._in_the_users_names():
            found = describe_catalogue(self._options())
        warnings = list(map(self._as_given, found["warnings"]))
        return found | {"warnings": warnings, "n_unlabelled": len(list(self.inbox.glob("*")))}

    def train(self, progress: Progress) -> None:
        with self._in_the_users_names():
            if (options := checked(self._options())).data:
                extract(options, progress=progress)
            train(options)
            if self.inbox.exists() and has_photos(self.inbox):
                scan = InboxOptions.pick(self.shared | {"inbox": self.inbox})
                if classify_inbox(scan, progress)["worth_training"]:
                    train(options)
                    classify_inbox(scan, progress)
