"""A run's folder and its record. docs/formats.md describes the files."""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from features.errors import ZslError
from features.files import PARTIAL, check_version, write_json
from zsl.registry import FAST

if TYPE_CHECKING:
    import pyarrow as pa

    from zsl.data.sheets.attributes import Attribute
    from zsl.data.sheets.later_sheet import TrainingSheet

FORMAT_VERSION = 1
RECORD_VERSION = 2

RECORD = "run.json"
WEIGHTS = "model.safetensors"
WITHHELD = "withheld.safetensors"
EXAMPLES = "examples.safetensors"
ADDED = "added.safetensors"
PROTOTYPES = "prototypes.parquet"
PLAIN_PROTOTYPES = "prototypes-without-vlm.parquet"
ATTRIBUTES = "attributes.parquet"
PREDICTIONS = "predictions.parquet"
VALIDATION = "validation.safetensors"  # not in runs of the first release, or without photos
METRICS = "metrics.json"
REPORT = "report.html"
# The report can be written again from these.
ESSENTIAL = (RECORD, WEIGHTS, WITHHELD, EXAMPLES, ADDED, PROTOTYPES, ATTRIBUTES, PREDICTIONS, METRICS)

Content = TypeVar("Content")


@dataclass(frozen=True, kw_only=True)
class Record:
    """What a run was made from: enough to repeat it."""

    format_version: int = RECORD_VERSION
    run_id: str
    parent: str | None = None  # the run that `add` started from
    held_back: str | None = None  # why it was not published
    settings: dict[str, Any]  # the training options, with absolute paths
    versions: dict[str, str]
    data_fingerprint: str
    has_test_split: bool
    photo_root: str | None  # None for features that were not extracted by zsl
    backbone_key: str | None
    reads_text: bool
    n_features: int  # the backbone's, then the vision-language model's
    n_vlm_features: int = 0
    vlm_key: str | None = None
    has_photos: bool = True  # False for a run that was made from a sheet alone
    encoder: str | None  # None without attributes to learn from
    chosen: dict[str, float]  # the encoder's settings, from the validation folds
    validation: dict[str, Any]
    classes: list[str]  # those trained on; added ones follow them
    attributes: list[dict[str, Any]]
    columns: dict[str, dict[str, Any]] = field(default_factory=dict)  # how each of the sheet's was read
    additions: list[dict[str, Any]] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    @property
    def n_backbone_features(self) -> int:
        return self.n_features - self.n_vlm_features

    @property
    def knows_descriptions(self) -> bool:
        """Whether it can name a class that has no photos."""
        return bool(self.encoder or self.n_vlm_features)

    @property
    def is_fast(self) -> bool:
        return self.settings["precision"] == FAST


@dataclass(frozen=True)
class Run:
    folder: Path

    @property
    def id(self) -> str:
        return self.folder.name.removeprefix(PARTIAL)

    @cached_property
    def record(self) -> Record:
        """Its settings name the copies of its models, if it was exported with them."""
        record = Record(**self._read_json(RECORD))
        keys = {"backbone": record.backbone_key} | ({"vlm": record.vlm_key} if record.vlm_key else {})
        copies = {role: str(place) for role, key in keys.items() if (place := self.model_folder(key)).is_dir()}
        return replace(record, settings=record.settings | copies)

    def model_folder(self, key: str | None) -> Path:
        """Where an export keeps a model. The backbone that ready-made features are taken to come from has no key."""
        return self.folder.parents[1] / "models" / (key or "presumed")

    @property
    def attributes(self) -> "list[Attribute]":
        from zsl.data.sheets.attributes import Attribute

        return [Attribute(**attribute) for attribute in self.record.attributes]

    @property
    def training_sheet(self) -> "TrainingSheet":
        from zsl.data.sheets.later_sheet import TrainingSheet

        record = self.record
        return TrainingSheet(self.attributes, record.columns, record.settings.get("missing") or [], record.classes)

    def metrics(self) -> dict[str, Any]:
        return self._read_json(METRICS)

    def missing(self) -> list[str]:
        return [name for name in ESSENTIAL if not (self.folder / name).is_file()]

    def file(self, name: str) -> Path:
        if not (self.folder / name).is_file():
            raise ZslError(f"{self.folder / name} is missing. Train again, or choose another run with `--run`.")
        return self.folder / name

    def read(self, name: str, reader: Callable[[Path], Content]) -> Content:
        path = self.file(name)
        try:
            return reader(path)
        except Exception as error:  # JSON, Arrow and safetensors each have errors of their own.
            raise ZslError(f"{path} is damaged ({error}). Delete that run's folder and train again.") from error

    def table(self, name: str) -> "pa.Table":
        import pyarrow.parquet as pq

        return self.read(name, lambda path: pq.ParquetFile(path).read())

    def write_record(self, record: Record) -> None:
        write_json(self.folder / RECORD, asdict(record) | {"format_version": RECORD_VERSION})
        vars(self)["record"] = record

    def write_metrics(self, metrics: dict[str, Any]) -> None:
        write_json(self.folder / METRICS, {"format_version": FORMAT_VERSION, **metrics})

    def _read_json(self, name: str) -> dict[str, Any]:
        content = self.read(name, lambda path: json.loads(path.read_bytes()))
        check_version(
            self.folder / name, content["format_version"], RECORD_VERSION if name == RECORD else FORMAT_VERSION
        )
        return content
