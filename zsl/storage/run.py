"""A run's folder. docs/reference/formats.md has the files. What needs Arrow or torch imports it when called."""

import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from features.errors import ZslError
from features.files import PARTIAL, DamagedError, read_json, write_json
from features.photos import digest, stamp
from zsl.registry import SMALL, UNBOXED, WHOLE, WITHOUT_VLM
from zsl.storage.record import RECORD_VERSION, Record

if TYPE_CHECKING:
    import numpy as np
    import pyarrow as pa
    import torch

    from zsl.data.catalogue import Catalogue
    from zsl.data.photo_set import PhotoSet
    from zsl.data.sheets.attributes import Attribute
    from zsl.zero_shot.classifier import Classifier
    from zsl.zero_shot.familiarity import Familiarity

FORMAT_VERSION = 1

RECORD = "run.json"
CATALOGUE, PHOTOS = INPUTS = ("catalogue.safetensors", "photos.parquet")
FIT, DESCRIPTIONS, MEANS = WEIGHTS = ("fit.safetensors", "descriptions.safetensors", "model.safetensors")
UNLABELLED = "unlabelled.parquet"
PROTOTYPES = "prototypes.parquet"
ATTRIBUTES = "attributes.parquet"
PREDICTIONS, VALIDATION = "predictions.parquet", "validation.parquet"
METRICS = "metrics.json"
REPORT = "report.html"
CHANGING = (RECORD, METRICS, REPORT)  # These have no checksum, nor do heads.
REMEDY = "Train again, or `zsl promote` another run."
# The table of each of a run's fits, by the prefix of its tensors.
TABLES = {
    WHOLE: PROTOTYPES,
    WITHOUT_VLM: "prototypes-without-vlm.parquet",
    UNBOXED: "prototypes-without-boxes.parquet",
    SMALL: "prototypes-small.parquet",
}

Content = TypeVar("Content")
ReadTexts = Callable[[list[str], str], "np.ndarray"]  # from texts and a device to unit vectors


@dataclass(frozen=True)
class Run:
    # A run that would answer wrongly is passed over. Damage to its other files shows when they are read.
    answering: ClassVar[tuple[str, ...]] = (*WEIGHTS, PROTOTYPES)
    essential: ClassVar[tuple[str, ...]] = (RECORD, *answering, *INPUTS, ATTRIBUTES, PREDICTIONS, METRICS)
    folder: Path

    @property
    def id(self) -> str:
        return self.folder.name.removeprefix(PARTIAL)

    @cached_property
    def record(self) -> Record:
        return read_json(self.file(RECORD), RECORD_VERSION, f"Delete that run's folder. {REMEDY}", self._parse)

    def _parse(self, content: dict[str, Any]) -> Record:
        return Record.parse(content)

    @property
    def attributes(self) -> "list[Attribute]":
        from zsl.data.sheets.attributes import Attribute

        return [Attribute(**attribute) for attribute in self.record.attributes]

    def metrics(self) -> dict[str, Any]:
        return read_json(self.file(METRICS), FORMAT_VERSION, REMEDY, _metrics)

    def table(self, name: str) -> "pa.Table":
        import pyarrow.parquet as pq

        return self.read(name, lambda path: pq.ParquetFile(path).read())

    def n_photos(self) -> dict[str, int]:
        """By class, the photos that it has learnt from."""
        table = self.table(PROTOTYPES)
        return dict(zip(table["class_name"].to_pylist(), table["n_photos"].to_pylist(), strict=True))

    def catalogue(self) -> "Catalogue":
        """As the sheet and DATA gave it, without the log."""
        from zsl.storage.inputs import read_catalogue

        return self.read(CATALOGUE, read_catalogue)

    def photos(self) -> "PhotoSet":
        """DATA's, without the log."""
        from zsl.storage.inputs import read_photos
        from zsl.storage.migrate.keys import with_present_keys

        photos = self.read(PHOTOS, lambda path: read_photos(path, self.record.widths))
        return with_present_keys(photos, self.folder.parents[1])

    def tensors(self) -> "dict[str, torch.Tensor]":
        from zsl.storage.tensors import read_tensors

        return {key: tensor for name in WEIGHTS for key, tensor in self.read(name, read_tensors).items()}

    def classifier(self, device: "torch.device", fit: str = WHOLE) -> "Classifier":
        from zsl.storage.weights import classifier_of

        tensors = {key: tensor.to(device) for key, tensor in self.tensors().items()}
        return classifier_of(tensors, fit, self.record, self.table(TABLES[fit]))

    def familiarity(self, classifier: "Classifier", fit: str, read: ReadTexts) -> "Familiarity":
        """`read` is called only for texts whose vectors the run lacks."""
        from zsl.storage.anchors import familiarity_of

        tensors = {key: tensor.to(classifier.means.device) for key, tensor in self.tensors().items()}
        return replace(familiarity_of(tensors, fit, self.record), classifier=classifier)

    @property
    def fits(self) -> list[str]:
        return [fit for fit, table in TABLES.items() if self.has(table)]

    def has(self, name: str) -> bool:
        return (self.folder / name).is_file()

    def fault(self, is_thorough: bool = False) -> str | None:
        """Why this run cannot be used, if it cannot."""
        if missing := [name for name in self.essential if not self.has(name)]:
            return f"{self.folder} lacks {missing[0]}"
        try:
            for name in self.record.checksums if is_thorough else self.answering:
                self.file(name)
        except DamagedError as error:
            return error.with_flags().partition(" is damaged")[0] + " is damaged"
        return None

    def file(self, name: str) -> Path:
        """One that is there, and is as it was written."""
        path = self.folder / name
        if not self.folder.exists():
            raise ZslError(f"Run {self.id} has been pruned. Load the published one with `zsl.load`.")
        if not path.is_file():
            raise ZslError(f"{path} is missing. Train again, or choose another run with `--run`.")
        if name not in CHANGING and self.record.checksums.get(name) not in (None, _checksum(path, stamp(path))):
            raise DamagedError(f"{path} is damaged: it has changed since it was written. {REMEDY}")
        return path

    def read(self, name: str, reader: Callable[[Path], Content]) -> Content:
        path = self.file(name)
        try:
            return reader(path)
        except Exception as error:  # Arrow and safetensors each have errors of their own.
            remedy = "Delete it, and it is trained again." if path.parent != self.folder else REMEDY
            raise DamagedError(f"{path} is damaged ({error}). {remedy}") from error

    def share(self, name: str, draft: "Run") -> None:
        """Give a draft one of these files, at no cost in space where the file system has hard links."""
        source, target = self.file(name), draft.folder / name
        target.unlink(missing_ok=True)
        try:
            os.link(source, target)
        except OSError:
            shutil.copyfile(source, target)

    def hand_on_inputs(self, draft: "Run") -> None:
        for name in INPUTS:
            self.share(name, draft)

    def seal(self, parent: "Run | None" = None) -> None:
        """Record the checksums of a finished draft's files, and share with its parent those that are the same."""
        files = sorted(path for path in self.folder.iterdir() if path.is_file() and path.name not in CHANGING)
        checksums = {path.name: _checksum(path, stamp(path)) for path in files}
        for name in checksums.keys() & {DESCRIPTIONS, ATTRIBUTES, UNLABELLED}:
            if parent and parent.record.checksums.get(name) == checksums[name]:
                with suppress(ZslError):
                    parent.share(name, self)
        self.write_record(replace(self.record, checksums=checksums))

    def write_record(self, record: Record) -> None:
        write_json(self.folder / RECORD, {"format_version": RECORD_VERSION, **asdict(record)})
        vars(self)["record"] = record

    def write_metrics(self, metrics: dict[str, Any]) -> None:
        write_json(self.folder / METRICS, {"format_version": FORMAT_VERSION, **metrics})


@lru_cache(maxsize=256)
def _checksum(path: Path, version: str) -> str:
    """A process reads each version of a file once for this."""
    return digest(path)


def _metrics(content: dict[str, Any]) -> dict[str, Any]:
    if not all(isinstance(content[part], dict) for part in ("zero_shot", "generalized", "details")):
        raise TypeError("a part")
    return content
