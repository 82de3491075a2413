"""`run.json`: what a run was made from, which is enough to repeat it."""

from dataclasses import dataclass, field, fields
from types import UnionType
from typing import Any, get_origin

from zsl.options import ModelSettings
from zsl.registry import CROP_OF, VLM

RECORD_VERSION = 4


@dataclass(frozen=True, kw_only=True)
class Record:
    run_id: str
    training: str  # the run that read DATA and the sheet
    parent: str | None = None  # the run that it was made from, with other labels
    is_disposable: bool = False  # whether the log can make it again, so that it is pruned unasked
    held_back: str | None = None  # why it was not published
    settings: dict[str, Any]  # the training options, with absolute paths
    versions: dict[str, str]
    data_fingerprint: str
    reads_text: bool
    models: dict[str, ModelSettings]  # by view
    widths: dict[str, int]  # by view
    takes_middle: bool = False  # without DATA: whether its first labelled photos bring the middle view
    vlm_note: str = ""  # why it has this vision-language model or none, if the options did not say
    empty_label: str = ""  # what DATA calls a frame without a box
    skipped: dict[str, str] = field(default_factory=dict)

    catalogue: str | None = None  # its folder in the log
    entries: list[str] = field(default_factory=list)  # those of the log that it holds
    settled_names: list[str] = field(default_factory=list)  # DATA's, which earlier renames no longer change

    fitted_by: str = ""  # the run that fitted its evidence
    fitted_entries: list[str] = field(default_factory=list)  # those that that run held
    n_fitted: int = 0  # that run's photos
    has_photos: bool = False  # whether it had photos of two classes or more to learn from
    groups: dict[str, Any] = field(default_factory=dict)  # what the folds kept together
    box_kinds: dict[str, str] = field(default_factory=dict)  # the classes whose boxes are a "person" or a "vehicle"
    unlabelled: dict[str, Any] = field(default_factory=dict)  # how many photos its pile had, and what became of them
    small: dict[str, Any] = field(default_factory=dict)  # how its small model compares with the full one
    is_small_export: bool = False  # whether it answers with the small model unasked
    has_test_split: bool = False
    encoder: str | None = None  # None without attributes to learn from
    chosen: dict[str, float] = field(default_factory=dict)  # on the validation folds
    validation: dict[str, Any] = field(default_factory=lambda: dict.fromkeys(["zero_shot", "seen", "harmonic"]))

    classes: list[str] = field(default_factory=list)
    attributes: list[dict[str, Any]] = field(default_factory=list)
    columns: dict[str, dict[str, Any]] = field(default_factory=dict)  # how each of the sheet's was read
    warnings: list[str] = field(default_factory=list)
    checksums: dict[str, str] = field(default_factory=dict)  # by file: its SHA-256

    @staticmethod
    def parse(content: dict[str, Any]) -> "Record":
        for each in fields(Record):
            kind = each.type if isinstance(each.type, UnionType) else get_origin(each.type) or each.type
            if each.name in content and not isinstance(content[each.name], kind):  # type: ignore[arg-type]
                raise TypeError(each.name)
        if (
            not {"data", "attributes", "split", "backbone", "quality", "precision", "seed"}
            <= content["settings"].keys()
        ):
            raise KeyError("settings")
        content = content | {"models": {view: ModelSettings(**each) for view, each in content["models"].items()}}
        content.pop("format_version", None)
        return Record(**content)

    @property
    def has_vlm(self) -> bool:
        return VLM in self.widths

    @property
    def has_boxes(self) -> bool:
        return not CROP_OF.keys().isdisjoint(self.widths)

    @property
    def knows_descriptions(self) -> bool:
        """Whether it can name a class that has no photos."""
        return bool(self.encoder) or self.has_vlm
