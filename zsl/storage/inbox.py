"""The inbox: a folder of photos without labels, their stored vectors, and the published run's answers for them."""

import json
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from features.errors import TransientError, ZslError
from features.files import PARTIAL, check_version, is_locked, locked, replacing, write_json
from features.store import Store, StoreReader
from zsl.data.photo_set import PhotoSet
from zsl.options import AUTO, ModelSettings
from zsl.registry import FAST
from zsl.storage.inputs import read_photos, write_photos
from zsl.storage.migrate.keys import with_present_keys
from zsl.storage.stores import CONTENTS, stored_photos
from zsl.storage.workspace import Workspace

FORMAT_VERSION = 1
SETTINGS, SURVEY, UNJUDGED = "inbox.json", "predictions/.survey", "predictions/.unjudged"
FRAMES = "predictions/.frames"
MAX_READS = 5  # of stores that an extraction rewrites meanwhile

Choice = Callable[[np.ndarray], np.ndarray]  # from photos' keys to some of their rows


@dataclass(frozen=True)
class Inbox:
    workspace: Workspace
    folder: Path  # a photo's id is its path below this
    stores: dict[str, str] = field(default_factory=dict)  # the name of each model's feature store
    survey: dict[str, Any] = field(default_factory=dict)  # with boxes or events: those options, `models` and `widths`

    @classmethod
    def of(cls, workspace: Workspace) -> Self | None:
        """The inbox that was last classified in this workspace, if any."""
        file = workspace.path / SETTINGS
        if not file.exists():
            return None
        try:
            settings = json.loads(file.read_bytes())
            check_version(file, settings["format_version"], FORMAT_VERSION)
            return cls(workspace, Path(settings["folder"]), dict(settings["stores"]), dict(settings.get("survey", {})))
        except (ValueError, KeyError, TypeError) as error:
            raise ZslError(f"{file} is damaged. Delete it, and run `zsl inbox FOLDER`.") from error

    @property
    def has_frames(self) -> bool:
        """Whether it is a survey whose frames are listed. One that release 0.3 scanned needs another scan for that."""
        return bool(self.survey) and (self.workspace.path / FRAMES).exists()

    def frames(self) -> PhotoSet:
        """A survey's photos and videos, with their cameras, times, events and failures."""
        return read_photos(self.workspace.path / FRAMES, {})

    def keep(self, models: dict[str, ModelSettings], stores: Sequence[Store]) -> None:
        """Make this the workspace's inbox, with a store for each of the models."""
        names = {_identity(model): store.folder.name for model, store in zip(models.values(), stores, strict=True)}
        if not (self.workspace.path / SETTINGS).exists() or self.survey or not names.items() <= self.stores.items():
            settings = {"format_version": FORMAT_VERSION, "folder": str(self.folder), "stores": self.stores | names}
            write_json(self.workspace.path / SETTINGS, settings)

    def keep_survey(
        self,
        models: dict[str, ModelSettings],
        frames: PhotoSet,
        rows: PhotoSet,
        unjudged: PhotoSet,
        options: dict[str, Any],
    ) -> None:
        """Make this the workspace's inbox, with these boxes or frames for the review."""
        write_photos(self.workspace.path / SURVEY, rows)
        write_photos(self.workspace.path / UNJUDGED, unjudged)
        write_photos(self.workspace.path / FRAMES, frames)
        survey = options | {"models": list(map(_identity, models.values())), "widths": rows.widths}
        settings = {
            "format_version": FORMAT_VERSION,
            "folder": str(self.folder),
            "stores": self.stores,
            "survey": survey,
        }
        write_json(self.workspace.path / SETTINGS, settings)

    def photos(self, models: dict[str, ModelSettings], choose: Choice | None = None) -> PhotoSet:
        """Those that have these models' views, in memory and in the order of their ids. There may be none.

        This extracts nothing, loads no model and does not wait for an extraction. `choose` bounds what is read.
        """
        return with_present_keys(self._stored(models, choose), self.workspace.path)

    def unjudged(self) -> PhotoSet:
        """A survey's subjects that meet no model: its frames without a box, and the boxes of passers-by."""
        file = self.workspace.path / UNJUDGED
        return read_photos(file, {}) if self.survey and file.exists() else PhotoSet.of([], {})

    def readers(self, models: dict[str, ModelSettings]) -> dict[str, StoreReader]:
        names = {view: self.stores.get(_identity(model), "none") for view, model in models.items()}
        return {view: StoreReader(self.workspace.features / name) for view, name in names.items()}

    def _stored(self, models: dict[str, ModelSettings], choose: Choice | None) -> PhotoSet:
        if self.survey:
            file, widths = self.workspace.path / SURVEY, self.survey["widths"]
            is_usable = widths and file.exists() and set(map(_identity, models.values())) <= set(self.survey["models"])
            return read_photos(file, widths).of_models(models) if is_usable else PhotoSet.of([], {})
        stores = self.readers(models)
        for _ in range(MAX_READS):
            with suppress(FileNotFoundError, TransientError):
                for store in stores.values():
                    store.load()
                photos = stored_photos(stores, self.folder)
                rows = choose(photos.keys) if choose else photos.ids.argsort()
                return PhotoSet.of(
                    photos.ids[rows], photos.take(rows), keys=photos.keys[rows], files=photos.files[rows]
                )
        raise TransientError(f"The stored vectors of {self.folder} cannot be read. Run `zsl inbox` to mend them.")


def _identity(model: ModelSettings) -> str:
    own = model.key or f"{model.name} {'best' if model.mirrored else 'standard'} {FAST if model.fast else AUTO}"
    return own + " middle" * model.middle


class Predictions:
    """The data set `predictions/*.parquet`.

    It is one file, replaced in one step. Were there several, a reader that lists them while a new run is scored
    could meet a photo twice, or not at all.
    """

    def __init__(self, workspace: Workspace) -> None:
        self.folder = workspace.path / "predictions"
        self.file = self.folder / "inbox.parquet"
        self._scored = self.folder / ".scored"  # the content that each photo had when it was scored
        self._lock = workspace.path / ".inbox.lock"

    def lock(self) -> AbstractContextManager[None]:
        """Whatever changes the inbox's files queues here."""
        return locked(self._lock)

    def is_in_use(self) -> bool:
        return is_locked(self._lock)

    def table(self) -> pa.Table:
        return pq.ParquetFile(self.file).read()

    def state(self) -> tuple[str, str] | None:
        """How the photos were scored and their fingerprint, as `write` was told. None if the file is lost."""
        return _state_of(self.file)

    def scored(self, scoring: str) -> pa.Table:
        """The `CONTENTS` of the photos that have answers of this kind."""
        state = self.state()
        if not state or state[0] != scoring or state != _state_of(self._scored):  # A kill came between the two files.
            return CONTENTS.empty_table()
        return pq.ParquetFile(self._scored).read().cast(CONTENTS)

    def write(self, table: pa.Table, scored: pa.Table, scoring: str, fingerprint: str) -> None:
        """Needs the lock. scored: the `CONTENTS` of its photos."""
        for leftover in self.folder.glob(f"{PARTIAL}*"):
            leftover.unlink()
        metadata = {"format_version": str(FORMAT_VERSION), "scoring": scoring, "fingerprint": fingerprint}
        for path, content in ((self.file, table), (self._scored, scored)):
            with replacing(path) as partial:
                pq.write_table(content.replace_schema_metadata(metadata), partial)


def _state_of(path: Path) -> tuple[str, str] | None:
    try:
        metadata = pq.read_schema(path).metadata or {}
        check_version(path, int(metadata[b"format_version"]), FORMAT_VERSION)
        return metadata[b"scoring"].decode(), metadata[b"fingerprint"].decode()
    except (OSError, ValueError, KeyError):
        return None
