"""The workspace's record of what `zsl add` was given, by catalogue. Runs hold what follows from it. No torch."""

import hashlib
import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from features.errors import ZslError
from features.files import PARTIAL, check_version, read_json, replacing, write_bytes, write_json
from features.photos import digest
from zsl.storage.run import Record, Run
from zsl.storage.workspace import Workspace

FORMAT_VERSION = 1
PROFILE = "catalogue.json"
# Where a photo came from. All but the first are decisions on photos that zsl knew.
GIVEN, INBOX, ADDED, TRAINING = "given", "inbox", "added", "training"


@dataclass(frozen=True)
class Space:
    """The models that gave some features."""

    backbone: str
    backbone_key: str | None
    quality: str
    is_fast: bool
    n_backbone: int
    vlm_key: str | None

    @classmethod
    def of(cls, record: Record) -> Self:
        name, quality = record.settings["backbone"], record.settings["quality"]
        return cls(name, record.backbone_key, quality, record.is_fast, record.n_backbone_features, record.vlm_key)

    def shares_backbone(self, other: "Space") -> bool:
        keys = {self.backbone_key, other.backbone_key}
        same_name = (self.backbone, self.quality) == (other.backbone, other.quality)
        same_model = len(keys) == 1 or (None in keys and same_name)
        return same_model and (self.n_backbone, self.is_fast) == (other.n_backbone, other.is_fast)


@dataclass(frozen=True)
class Row:
    name: str
    description: dict[str, Any]
    units: dict[str, str]  # of the numbers, by column
    text: dict[str, str] | None


@dataclass(frozen=True)
class Photo:
    origin: str
    id: str
    label: str | None  # None if it is rejected
    key: str  # the SHA-256 of its file or, without one, the mark of its features
    file: str = ""
    # Of a training photo:
    was: str = ""  # its label in DATA
    mark: str = ""

    @property
    def is_new(self) -> bool:
        return self.origin in (GIVEN, INBOX)


@dataclass(frozen=True)
class Entry:
    """One call of `add`. Its id is that of the run that it made."""

    id: str
    training: str  # the run whose encoder that one had
    given: str
    space: Space
    rows: list[Row]
    photos: list[Photo]
    features: np.ndarray  # (n_new, n_feature), of the photos that are new

    @property
    def names(self) -> list[str]:
        labels = (photo.label for photo in self.photos if photo.label != photo.was)
        return list(dict.fromkeys([*(row.name for row in self.rows), *filter(None, labels)]))


@dataclass
class Traits:
    """By which a class is known again, even under another name."""

    names: list[str]  # all that it has had
    row: str = ""  # a digest of its attributes
    marks: list[str] = field(default_factory=list)  # of some of its photos


@dataclass(frozen=True)
class Profile:
    """By which a catalogue is known again."""

    paths: list[str]  # of its DATA and sheets
    space: Space
    classes: list[Traits]


def mark_of(features: np.ndarray) -> str:
    """features: (n_feature,)."""
    return hashlib.blake2b(features.tobytes(), digest_size=8).hexdigest()


class Ledger:
    """Whatever writes to it needs the training turn. No entry is ever changed or deleted."""

    def __init__(self, workspace: Workspace) -> None:
        self.folder = workspace.additions

    @contextmanager
    def founding(self) -> Iterator[None]:
        """What is written within the block appears in one step."""
        folder, self.folder = self.folder, self.folder.with_name(f".founding-{self.folder.name}")
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir()
        try:
            yield
            self.folder.rename(folder)
        finally:
            self.folder = folder

    def catalogues(self) -> list[str]:
        return sorted(path.name for path in self.folder.glob("[0-9]*") if path.is_dir())

    def profile(self, catalogue: str) -> Profile | None:
        def parse(found: dict[str, Any]) -> Profile:
            return Profile(found["paths"], Space(**found["space"]), [Traits(**each) for each in found["classes"]])

        path, remedy = self.folder / catalogue / PROFILE, "Delete it: it is made again from the catalogue's runs."
        return read_json(path, FORMAT_VERSION, remedy, parse) if path.exists() else None

    def keep_profile(self, catalogue: str, profile: Profile) -> None:
        write_json(self.folder / catalogue / PROFILE, {"format_version": FORMAT_VERSION, **asdict(profile)})

    def ids(self, catalogue: str) -> list[str]:
        """Oldest first, with those that were taken back."""
        return sorted({path.stem for path in (self.folder / catalogue).glob("[0-9]*.*")})

    def standing(self, catalogue: str) -> list[str]:
        return [id for id in self.ids(catalogue) if not (self.folder / catalogue / f"{id}.undone").exists()]

    def held_by(self, run: Run) -> list[str]:
        """The additions of a run that is older than this record are one entry, named after it."""
        is_older = run.record.has_additions and run.record.catalogue not in self.catalogues()
        return [run.id] if is_older else run.record.entries

    def owner(self, id: str) -> str | None:
        return next((catalogue for catalogue in self.catalogues() if id in self.ids(catalogue)), None)

    def set_standing(self, catalogue: str, id: str, stands: bool) -> None:
        marker = self.folder / catalogue / f"{id}.undone"
        marker.unlink(missing_ok=True) if stands else write_bytes(marker, b"")

    def entry(self, catalogue: str, id: str) -> Entry:
        path = self.folder / catalogue / f"{id}.safetensors"
        try:
            stored = load(path.read_bytes())
            text, features = stored["entry"].tobytes(), stored["features"]
            if stored["checksum"].tobytes() != _checksum(text, features):
                raise ValueError("its checksum differs")
            found = json.loads(text)
        except (FileNotFoundError, SafetensorError, KeyError, ValueError) as error:
            raise ZslError(
                f"{path}, which holds addition {id}, is {'damaged' if path.exists() else 'missing'}. Put it back from "
                f"a backup, or give it up with: zsl add --undo {id}"
            ) from error
        check_version(path, found["format_version"], FORMAT_VERSION)
        rows, photos = [Row(**each) for each in found["rows"]], [Photo(**each) for each in found["photos"]]
        return Entry(id, found["training"], found["given"], Space(**found["space"]), rows, photos, features)

    def write(self, catalogue: str, entry: Entry) -> None:
        """With a copy of each new photo, from which another backbone's features can be had."""
        for leftover in self.folder.glob(f"*/{PARTIAL}*"):
            leftover.unlink()
        for photo in entry.photos:
            is_kept = photo.origin != TRAINING and photo.label
            if is_kept and (file := self.file_of(photo)) not in (None, self.copy_of(photo)):
                with replacing(self.copy_of(photo)) as partial:
                    shutil.copyfile(str(file), partial)
        about = {name: value for name, value in vars(entry).items() if name != "features"}
        text = json.dumps({"format_version": FORMAT_VERSION, **about}, default=vars).encode()
        features = np.ascontiguousarray(entry.features, np.float32)
        parts = {"entry": text, "checksum": _checksum(text, features)}
        tensors = {name: np.frombuffer(part, np.uint8) for name, part in parts.items()} | {"features": features}
        content = save(tensors, {"format_version": str(FORMAT_VERSION)})
        write_bytes(self.folder / catalogue / f"{entry.id}.safetensors", content)

    def copy_of(self, photo: Photo) -> Path:
        return self._copy(photo.file, photo.key)

    def copies(self, files: list[str], keys: list[str]) -> list[str]:
        """For each added photo its copy or, without one, the file that it came from."""
        copies = map(self._copy, files, keys or [""] * len(files))
        return [str(copy) if copy.is_file() else file for file, copy in zip(files, copies, strict=True)]

    def _copy(self, file: str, key: str) -> Path:
        # Hidden, or a workspace that lies in the photo folder would pass for a class.
        return self.folder / ".photos" / f"{key}{Path(file).suffix.lower()}"

    def file_of(self, photo: Photo) -> Path | None:
        """A file that has this photo's very content, if there is one."""
        files = [self.copy_of(photo), Path(photo.file)] if photo.file else []
        return next((file for file in files if file.is_file() and digest(file) == photo.key), None)


def _checksum(text: bytes, features: np.ndarray) -> bytes:
    return hashlib.sha256(text + str(features.shape).encode() + features.tobytes()).digest()
