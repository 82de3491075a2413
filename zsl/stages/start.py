"""A first model from what was handed to the page: a sheet or names, and photos."""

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
from zsl.storage.uploads import Uploads
from zsl.storage.workspace import Workspace


class Start:
    """The files stay in the workspace, as the run's DATA, sheet and inbox."""

    def __init__(self, workspace: Workspace, hardware: HardwareOptions) -> None:
        if workspace.published():
            raise ZslError(f"{workspace.path} has a model already. Load the page again.")
        self.workspace, self.uploads = workspace, Uploads(workspace.path / "uploads")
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

    def _options(self) -> TrainOptions:
        data, sheet = self.photos if self.photos.exists() else "", next(iter(self.uploads.below(self.sheets)), None)
        if not (data or sheet):
            raise ZslError("There are no classes yet. Give a sheet, type their names, or give a folder for each.")
        return TrainOptions.pick(self.shared | {"data": data, "attributes": sheet})

    def check(self) -> dict[str, Any]:
        return describe_catalogue(self._options()) | {"n_unlabelled": len(list(self.inbox.glob("*")))}

    def train(self, progress: Progress) -> None:
        if (options := checked(self._options())).data:
            extract(options, progress=progress)
        train(options)
        if self.inbox.exists() and has_photos(self.inbox):
            classify_inbox(InboxOptions.pick(self.shared | {"inbox": self.inbox}), progress)
