"""Every option with its default and its help. The library, the commands and the flows all read these."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import MISSING, dataclass, field, fields
from numbers import Integral, Real
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeAlias, get_args

from features.errors import ZslError
from features.files import local_path
from zsl.registry import ENCODERS, FAST, HEADS, WITH_ATTRIBUTES

PHOTO_BACKBONE = "facebook/dinov2-small"
TEXT_BACKBONE = "sentence-transformers/all-MiniLM-L6-v2"  # takes its place for a table of texts
AUTO_VLM, AUTO, NO_VLM = "google/siglip2-base-patch16-224", "auto", "none"
NAME_PLACE = re.compile(r"\{(name)?\}")  # in a prompt
DATA_HELP = 'A photo folder, annotated boxes, a table of features, texts or labels, a CUB or xlsa17 folder, or "cub".'
QUALITIES = ("standard", "best")
COLUMN_ROLES = ("number", "yes/no", "category", "list", "range", "text", "ignored", "name", "class")
DATA_ROLES = ("label", "file", "folder", "group", "time", "split", "present", "ignored")
FOLDERS, ANNOTATIONS = LABEL_SOURCES = ("folders", "annotations")
PATH_OPTIONS = (
    "data",
    "boxes",
    "inbox_boxes",
    "attributes",
    "split",
    "photos",
    "labels",
    "backbone",
    "vlm",
    "workspace",
    "inbox",
    "unlabelled",
    "glove",
)
NO_PILE = "none"  # as `--unlabelled`
PREVIEW_PHOTOS = 5  # per class
UNKNOWN_RATE = 0.005  # the share of known photos that the answer "unknown" costs by default
PRECISIONS = (0.8, 0.85, 0.9, 0.95, 0.97, 0.98, 0.99)  # of `--accept`, for which an export carries thresholds
DEFAULT_SHOTS, DEFAULT_QUERY = (1, 5), 15


@dataclass(frozen=True, eq=False)
class InMemory:
    """A table that a program gives in place of a file's path."""

    table: "pa.Table"
    keyword: str

    def __str__(self) -> str:
        return f"The table given as {self.keyword}"


@dataclass(frozen=True)
class ModelSettings:
    """All that decides which vector a model gives a photo. The flags are those of `features.backbones.Backbone`."""

    name: str
    key: str | None  # the digest of its files; None if ready-made features are only presumed to be its
    mirrored: bool = False
    fast: bool = False
    plain_pooling: bool = False
    shrunk: bool = False
    keeps_ends: bool = False
    oblong: bool = False
    middle: bool = False

    def matches(self, other: "ModelSettings") -> bool:
        if self.key and other.key:
            return (self.key, self.oblong) == (other.key, other.oblong)
        return (self.name, self.mirrored, self.fast) == (other.name, other.mirrored, other.fast)


if TYPE_CHECKING:
    import pyarrow as pa

    Input: TypeAlias = str | InMemory
    Names: TypeAlias = str | list[str]
else:
    Input = Names = str  # Commands and flows are built from the annotations, and take text alone.


def option(
    default: Any, help: str, choices: Collection[str] = (), least: float | None = None, most: float | None = None
) -> Any:
    return field(default=default, metadata={"help": help, "choices": tuple(choices), "least": least, "most": most})


def _seed() -> Any:
    return option(0, "Fixes folds, episodes and initial weights.", least=0, most=2**32 - 1)


@dataclass(frozen=True, kw_only=True)
class Options:
    def __post_init__(self) -> None:
        for declared in fields(self):
            value = getattr(self, declared.name)
            if isinstance(value, os.PathLike):
                value = os.fspath(value)
            if declared.name in PATH_OPTIONS and isinstance(value, str):
                local_path(value)
            if value is not None and any(get_args(kind) for kind in get_args(declared.type)):
                value = list(value) if isinstance(value, list | tuple | set | range) else [value]
            object.__setattr__(self, declared.name, value)
            for each in value if isinstance(value, list) else [] if value is None else [value]:
                _check(declared.name, each, declared.metadata, whole="int" in str(declared.type))

    def settings(self) -> dict[str, Any]:
        """The options as JSON can hold them."""
        return {name: "a table in memory" if isinstance(each, InMemory) else each for name, each in vars(self).items()}

    def changed(self) -> set[str]:
        """The options that are not at their defaults."""
        return {each.name for each in fields(self) if getattr(self, each.name) != each.default}

    @classmethod
    def pick(cls, values: dict[str, Any]) -> Self:
        """Build these options from a larger set."""
        return cls(**{each.name: values[each.name] for each in fields(cls) if each.name in values})


def _check(name: str, value: Any, rule: Any, whole: bool) -> None:
    problem = f"`--{name.replace('_', '-')}` cannot be {value!r}."
    if rule["choices"] and value not in rule["choices"]:
        raise ZslError(f"{problem} Choose one of: {', '.join(rule['choices'])}.")
    least, most = rule["least"], rule["most"]
    if least is not None and not (isinstance(value, Integral if whole else Real) and least <= value <= (most or value)):
        span = f"from {least} to {most}" if most else f"of at least {least}"
        raise ZslError(f"{problem} Give a {'whole ' * whole}number {span}.")


@dataclass(frozen=True, kw_only=True)
class WorkspaceOptions(Options):
    workspace: str | None = option(None, "The folder for features and runs. Default: $ZSL_WORKSPACE or ./workspace.")


@dataclass(frozen=True, kw_only=True)
class RunOptions(WorkspaceOptions):
    run: str | None = option(None, "A run's id. Default: the published run, which is normally the newest.")


@dataclass(frozen=True, kw_only=True)
class DeviceOptions(Options):
    device: str = option("auto", "auto, cpu, mps, cuda or cuda:N.")


@dataclass(frozen=True, kw_only=True)
class HardwareOptions(DeviceOptions):
    precision: str = option(
        "auto",
        "The backbone's arithmetic. auto is the fastest accurate one; fast trades a little accuracy for speed.",
        ["auto", "fp32", "bf16", "fp16", FAST],
    )


@dataclass(frozen=True, kw_only=True)
class EncodingOptions(Options):
    encoding: str | None = option(None, "The encoding of the text files, such as cp1252 or utf-16. Default: UTF-8.")


@dataclass(frozen=True, kw_only=True)
class SheetOptions(EncodingOptions):
    column: list[str] | None = option(
        None, f"NAME=ROLE gives a column a role; repeatable. Roles: {', '.join(COLUMN_ROLES)}."
    )
    missing: list[str] | None = option(None, 'A value that means "not known" in the sheet, such as -999; repeatable.')

    def __post_init__(self) -> None:
        object.__setattr__(self, "column", _roles(self.column, split_role))
        super().__post_init__()
        object.__setattr__(self, "missing", list(map(str, self.missing or ())) or None)


@dataclass(frozen=True, kw_only=True)
class LabelOptions(EncodingOptions):
    data_column: list[str] | None = option(
        None, f"TITLE=ROLE gives a column of a table of photos a role; repeatable. Roles: {', '.join(DATA_ROLES)}."
    )
    labels_from: str | None = option(
        None, "What gives the classes, whatever else lies beside the photos: folders, or annotations such as COCO's."
    )

    def __post_init__(self) -> None:
        object.__setattr__(self, "data_column", _roles(self.data_column, split_data_role))
        super().__post_init__()
        if self.labels_from:
            _check("labels_from", self.labels_from, {"choices": LABEL_SOURCES, "least": None, "most": None}, False)


def _roles(given: Any, split: Callable[[str], tuple[str, str]]) -> list[str] | None:
    """Return a mapping, a list or one text of roles as a list of "TITLE=role"."""
    if isinstance(given, Mapping):
        given = [f"{title}={role}" for title, role in given.items()]
    several = given if isinstance(given, list | tuple | set) else [] if given is None else [given]
    return ["=".join(split(str(each))) for each in several] or None


def split_data_role(given: str) -> tuple[str, str]:
    return split_role(given, "data-column", DATA_ROLES)


def split_role(given: str, flag: str = "column", roles: Collection[str] = COLUMN_ROLES) -> tuple[str, str]:
    title, _, role = (part.strip() for part in given.rpartition("="))
    if not title or role.lower() not in roles:
        raise ZslError(f"`--{flag}` cannot be {given!r}. Give a column's name and a role: {', '.join(roles)}.")
    return title, role.lower()


@dataclass(frozen=True, kw_only=True)
class BoxOptions(Options):
    boxes: str | None = option(None, "A detector's boxes for these photos, in the MegaDetector format.")
    box_threshold: float = option(0.2, "The detector's confidence above which a box counts.", least=0, most=1)


@dataclass(frozen=True, kw_only=True)
class EventOptions(BoxOptions):
    event: str | None = option(
        None,
        'Judge frames together: those that share a COLUMN\'s value, those of a "folder", or those within SECONDS.',
    )

    def __post_init__(self) -> None:
        object.__setattr__(self, "event", None if self.event is None else str(self.event))
        super().__post_init__()


@dataclass(frozen=True, kw_only=True)
class DataOptions(BoxOptions, LabelOptions):
    data: Input = option(MISSING, DATA_HELP)


@dataclass(frozen=True, kw_only=True)
class VlmOptions(Options):
    vlm: str | None = option(
        None,
        "The vision-language model that reads names and prose: auto, none, or a SigLIP or CLIP model's name or "
        "folder. Default: the workspace's last choice, at first auto.",
    )


@dataclass(frozen=True, kw_only=True)
class CatalogueOptions(VlmOptions, SheetOptions, DataOptions):
    attributes: Input | None = option(
        None, "The sheet that describes each class: CSV, TSV, a workbook, Parquet or JSON."
    )
    split: Names | None = option(
        None, "Classes to withhold for testing: proposed, standard, few-shot, or a text file of names."
    )
    group: str | None = option(
        None,
        "A column of DATA, such as site: photos that share a value stay on one side of every fold. Default: a column "
        "titled like group, sequence, event, site or deployment, else folders below a class's, else EXIF bursts.",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        said = [title for title, role in map(split_data_role, self.data_column or ()) if role == "group"]
        object.__setattr__(self, "group", said[-1] if said and not self.group else self.group)


@dataclass(frozen=True, kw_only=True)
class ExtractOptions(WorkspaceOptions, VlmOptions, HardwareOptions, DataOptions):
    backbone: str | None = option(
        None, f"A Hugging Face, timm or torchvision name, or a model's folder. Default: {PHOTO_BACKBONE}."
    )
    quality: str = option("standard", "best also embeds each photo's mirror image, in twice the time.", QUALITIES)


@dataclass(frozen=True, kw_only=True)
class UnlabelledOptions(Options):
    unlabelled: Input | None = option(
        None, "Photos without labels to learn from: a folder, a feature table, or none. Default: the inbox's."
    )


@dataclass(frozen=True, kw_only=True)
class SmallOptions(Options):
    small: bool = option(False, "Use the small model, which is quicker and runs only the smaller pretrained model.")


@dataclass(frozen=True, kw_only=True)
class TrainOptions(UnlabelledOptions, ExtractOptions, CatalogueOptions):
    encoder: str = option(next(iter(ENCODERS)), "How attributes become prototypes.", ENCODERS)
    prompt: str = option("a photo of a {}.", "How the vision-language model is told of a class; {} is its name.")
    seed: int = _seed()

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.prompt, str) or not NAME_PLACE.search(self.prompt):
            raise ZslError(f'`--prompt` cannot be {self.prompt!r}. Put {{}} where the name goes: "a photo of a {{}}."')


@dataclass(frozen=True, kw_only=True)
class PreviewOptions(Options):
    """While `preview` is set, extraction and training see only a few photos of each class."""

    preview: bool = option(
        False, f"Publish a first model from {PREVIEW_PHOTOS} photos of each class, and then the full one."
    )


@dataclass(frozen=True, kw_only=True)
class EvaluateOptions(DeviceOptions):
    way: list[int] | None = option(None, "Classes per episode; repeatable. Default: 5, and all up to 100.", least=2)
    shot: list[int] | None = option(None, "Example photos per class; repeatable. Default: 1 and 5.", least=1)
    query: int | None = option(None, "Test photos per class. Default: 15, or fewer in a small catalogue.", least=1)
    episodes: int = option(1000, "Episodes per row.", least=2)
    head: list[str] | None = option(None, "How examples score a photo; repeatable. Default: prototype.", HEADS)
    noise: float = option(0.0, "The share of example photos that belong to another class.", least=0, most=1)
    transductive: bool = option(False, "Also score with the unlabelled test photos refining the prototypes.")
    seed: int = _seed()


@dataclass(frozen=True, kw_only=True)
class AcceptOptions(Options):
    accept: float | None = option(
        None,
        "Mark the answers that need no person: with 90% confidence, this share of them is right, such as 0.95.",
        least=0.5,
        most=0.999,
    )


@dataclass(frozen=True, kw_only=True)
class EmbedOptions(AcceptOptions, SheetOptions, HardwareOptions):
    pass


@dataclass(frozen=True, kw_only=True)
class UnknownOptions(Options):
    unknown: float | None = option(
        UNKNOWN_RATE,
        'Answer "unknown" for photos of none of the classes, at the cost of this share of known ones. 0 turns it off.',
        least=0,
        most=1,
    )


@dataclass(frozen=True, kw_only=True)
class ScoringOptions(EventOptions, LabelOptions, HardwareOptions):
    among: Names = option(
        "all", "The classes that may be the answer: all, seen, unseen, a file of names, or the sheet's COLUMN=VALUE."
    )

    def __post_init__(self) -> None:
        given: Any = self.among
        if not isinstance(given, str | os.PathLike):
            if not isinstance(given, Iterable):
                raise ZslError(f"`--among` cannot be {given!r}. Give all, seen, unseen, or a list of class names.")
            object.__setattr__(self, "among", list(map(str, given)))
        super().__post_init__()


@dataclass(frozen=True, kw_only=True)
class ClassifyOptions(SmallOptions, AcceptOptions, UnknownOptions, ScoringOptions):
    top: int = option(3, "Classes to list per photo.", least=1)
    head: str = option(WITH_ATTRIBUTES, "How classes score a photo. Learned heads need photos.", HEADS)
    explain: bool = option(False, "Say what speaks for the winner against the runner-up.")
    transductive: bool = option(False, "Let the whole batch of photos refine the prototypes.")
    cascade: bool = option(False, "Let the small model answer where it is sure, and both models the rest.")
    by: str | None = option(None, "Answer with the values of this column of the sheet, such as family.")
    fall_back: str | None = option(None, "Where the class is in doubt, answer with its value in this column.")
    sure: float = option(0.8, "With --fall-back, the probability from which the class is named.", least=0, most=1)
    confidence: float | None = option(
        None, "In place of --top, list as few classes as hold the truth this often, such as 0.9.", least=0, most=1
    )


@dataclass(frozen=True, kw_only=True)
class HandOffOptions(Options):
    events: str | None = option(None, "Write a row for each event and class to this .csv or .parquet file.")
    report: str | None = option(None, "List and plot the sightings in this .html file.")
    sort: str | None = option(None, "Copy the photos into a folder for each class, below this one.")
    link: bool = option(False, "With --sort, make symbolic links in place of copies.")
    camtrap_dp: str | None = option(None, "Write the sightings as a Camtrap DP package in this folder.")
    deployments: str | None = option(
        None,
        "With --camtrap-dp, a table of each camera's coordinates, start, end and time zone. Default: deployments.csv "
        "in that folder, or else with the photos.",
    )


@dataclass(frozen=True, kw_only=True)
class AddOptions(UnlabelledOptions, BoxOptions, LabelOptions, SheetOptions, HardwareOptions):
    attributes: Input | None = option(None, "A sheet with a row for each new class.")
    photos: Input | None = option(None, "A folder of class folders, one class's folder, or a feature table.")
    labels: Input | None = option(None, 'Decisions: a table of id, label (a class or "reject") and perhaps box.')
    undo: str | None = option(None, "Take back the addition that has this id in `zsl additions`.")
    restore: str | None = option(None, "Bring back an addition that was taken back.")


@dataclass(frozen=True, kw_only=True)
class SearchOptions(Options):
    unseen: bool = option(False, "Only the classes that have no photos.")
    near: str | None = option(None, "Sort by distance from this class.")
    search: str | None = option(None, 'Sort by fit to a partial description, such as "red wings, hooked bill".')
    top: int | None = option(None, "The most rows to give. Default: all, or 10 when sorting.", least=1)


@dataclass(frozen=True, kw_only=True)
class PruneOptions(WorkspaceOptions):
    keep: int = option(10, "Newest runs to keep, besides the published one.", least=1)


def absolute(path: str) -> Path:
    return local_path(path).resolve()


def located(given: Input) -> Path | InMemory:
    return absolute(given) if isinstance(given, str) else given
