"""A run's folder and its record. docs/formats.md describes the files."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field, fields, replace
from functools import cached_property, lru_cache
from pathlib import Path
from types import UnionType
from typing import TYPE_CHECKING, Any, TypeVar, get_origin

from features.errors import ZslError
from features.files import PARTIAL, DamagedError, read_json, write_json
from features.photos import digest, stamp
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
# A run that answers wrongly is passed over. Damage to its other files shows when they are read.
ANSWERING = (WEIGHTS, ADDED, PROTOTYPES)
CHANGING = (RECORD, METRICS, REPORT)  # These have no checksum, nor do heads.
REMEDY = "Train again, or `zsl promote` another run."

Content = TypeVar("Content")


@dataclass(frozen=True, kw_only=True)
class Record:
    """What a run was made from: enough to repeat it."""

    format_version: int = RECORD_VERSION
    run_id: str
    parent: str | None = None  # the run that `add` started from
    training: str | None = None  # the run that fitted its encoder, if that is another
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
    catalogue: str | None = None  # in the workspace's record of additions
    entries: list[str] = field(default_factory=list)  # those of that record that this run holds
    decisions: dict[str, dict[str, Any]] = field(default_factory=dict)  # by photo: its label, or None if rejected
    corrections: list[dict[str, Any]] = field(default_factory=list)  # of training photos' labels
    checksums: dict[str, str] = field(default_factory=dict)  # by file: its SHA-256
    skipped: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    @property
    def has_additions(self) -> bool:
        return bool(self.additions or self.corrections)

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
        record = read_json(self.file(RECORD), RECORD_VERSION, f"Delete that run's folder. {REMEDY}", _record)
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
        return read_json(self.file(METRICS), FORMAT_VERSION, REMEDY, _metrics)

    def missing(self) -> list[str]:
        return [name for name in ESSENTIAL if not (self.folder / name).is_file()]

    def fault(self, is_thorough: bool = False) -> str | None:
        """Why this run cannot be used, if it cannot."""
        if missing := self.missing():
            return f"{self.folder} lacks {missing[0]}"
        try:
            for name in self.record.checksums if is_thorough else ANSWERING:
                self.file(name)
        except DamagedError as error:
            return error.with_flags().partition(" is damaged")[0] + " is damaged"
        return None

    def file(self, name: str) -> Path:
        """One that is there, and is as it was written."""
        path = self.folder / name
        if not path.is_file():
            raise ZslError(f"{path} is missing. Train again, or choose another run with `--run`.")
        if (
            name not in CHANGING
            and name in self.record.checksums
            and self.record.checksums[name] != _checksum(path, stamp(path))
        ):
            raise DamagedError(f"{path} is damaged: it has changed since it was written. {REMEDY}")
        return path

    def seal(self) -> None:
        """Record the checksums of a finished draft's files."""
        files = sorted(path for path in self.folder.iterdir() if path.is_file() and path.name not in CHANGING)
        checksums = {path.name: digest(path) for path in files}
        self.write_record(replace(Run(self.folder).record, checksums=checksums))

    def read(self, name: str, reader: Callable[[Path], Content]) -> Content:
        path = self.file(name)
        try:
            return reader(path)
        except Exception as error:  # Arrow and safetensors each have errors of their own.
            remedy = "Delete it, and it is trained again." if path.parent != self.folder else REMEDY
            raise DamagedError(f"{path} is damaged ({error}). {remedy}") from error

    def table(self, name: str) -> "pa.Table":
        import pyarrow.parquet as pq

        return self.read(name, lambda path: pq.ParquetFile(path).read())

    def write_record(self, record: Record) -> None:
        write_json(self.folder / RECORD, asdict(record) | {"format_version": RECORD_VERSION})
        vars(self)["record"] = record

    def write_metrics(self, metrics: dict[str, Any]) -> None:
        write_json(self.folder / METRICS, {"format_version": FORMAT_VERSION, **metrics})


@lru_cache(maxsize=256)
def _checksum(path: Path, version: str) -> str:
    """A process reads each version of a file once for this."""
    return digest(path)


def _record(content: dict[str, Any]) -> Record:
    for each in fields(Record):
        if each.name in content and not isinstance(content[each.name], _classes_of(each.type)):
            raise TypeError(each.name)
    if not {"data", "attributes", "split", "backbone", "quality", "precision", "seed"} <= content["settings"].keys():
        raise KeyError("settings")
    return Record(**content)


def _classes_of(kind: Any) -> Any:
    return kind if isinstance(kind, UnionType) else get_origin(kind) or kind


def _metrics(content: dict[str, Any]) -> dict[str, Any]:
    if not all(isinstance(content[part], dict) for part in ("zero_shot", "generalized", "details")):
        raise TypeError("a part")
    return content
