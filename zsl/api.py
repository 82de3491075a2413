"""The library's functions. Each imports what it needs, so that the quick ones need no torch."""

from collections.abc import Mapping, Sequence
from typing import Any

from features.host import host_settings_restored
from zsl.model import Codes, Model, PathOrTable, StrPath, options_from
from zsl.options import CatalogueOptions, ExtractOptions, PruneOptions, ScoringOptions, TrainOptions
from zsl.options.using import InboxOptions
from zsl.papers.options import ReproduceOptions
from zsl.storage.figures import headline_of
from zsl.storage.workspace import Workspace


def check(
    data: "PathOrTable | None" = None,
    *,
    attributes: "PathOrTable | None" = None,
    split: StrPath | Sequence[str] | None = None,
    group: str | None = None,
    boxes: StrPath | None = None,
    box_threshold: float = ScoringOptions.box_threshold,
    column: Mapping[str, str] | None = None,
    missing: Codes | None = None,
    data_column: Mapping[str, str] | None = None,
    labels_from: str | None = None,
    encoding: str | None = None,
    vlm: StrPath | None = None,
) -> dict[str, Any]:
    """Say what is understood of the photos, the sheet and the split, without extracting.

    Args:
        data: As for `train`. Without it, the sheet alone is checked.
        attributes: As for `train`.
        split: As for `train`.
        group: As for `train`.
        boxes: As for `train`.
        box_threshold: As for `train`.
        column: As for `train`.
        missing: As for `train`.
        data_column: As for `train`.
        labels_from: As for `train`.
        encoding: As for `train`.
        vlm: As for `train`. Default: "auto".

    Returns:
        `n_photos`, `n_seen`, `n_unseen`, `classes`, `labels_from`, `columns`, `groups` and `warnings`. Each class has
        the `texts` that the text model is given for it, with the default prompt. What is wrong raises `ZslError`.
    """
    options = options_from(CatalogueOptions, locals() | {"data": "" if data is None else data})
    from zsl.stages.check import describe_catalogue

    return describe_catalogue(options)


@host_settings_restored()
def extract(
    data: PathOrTable,
    *,
    boxes: StrPath | None = None,
    box_threshold: float = ScoringOptions.box_threshold,
    data_column: Mapping[str, str] | None = None,
    labels_from: str | None = None,
    encoding: str | None = None,
    workspace: StrPath | None = None,
    backbone: StrPath | None = None,
    vlm: StrPath | None = None,
    quality: str = ExtractOptions.quality,
    precision: str = ExtractOptions.precision,
    device: str = ExtractOptions.device,
) -> dict[str, Any]:
    """Compute the features of new and changed photos.

    Args:
        data: As for `train`.
        boxes: As for `train`.
        box_threshold: As for `train`.
        data_column: As for `train`.
        labels_from: As for `train`.
        encoding: As for `train`.
        workspace: As for `train`.
        backbone: As for `train`.
        vlm: As for `train`.
        quality: As for `train`.
        precision: As for `train`.
        device: As for `train`.

    Returns:
        The counts `extracted`, `reused` and `skipped`, the folders `store` and `vlm_store`, and
        `skipped_photos` with the reasons.
    """
    options = options_from(ExtractOptions, locals())
    from zsl.stages import extract as stage

    return stage.extract(options)


@host_settings_restored()
def train(
    data: "PathOrTable | None" = None,
    *,
    attributes: "PathOrTable | None" = None,
    unlabelled: "PathOrTable | None" = None,
    split: StrPath | Sequence[str] | None = None,
    group: str | None = None,
    boxes: StrPath | None = None,
    box_threshold: float | None = None,
    column: Mapping[str, str] | None = None,
    missing: Codes | None = None,
    data_column: Mapping[str, str] | None = None,
    labels_from: str | None = None,
    encoding: str | None = None,
    workspace: StrPath | None = None,
    backbone: StrPath | None = None,
    vlm: StrPath | None = None,
    prompt: str | None = None,
    quality: str | None = None,
    encoder: str | None = None,
    seed: int | None = None,
    precision: str | None = None,
    device: str = TrainOptions.device,
) -> Model:
    """Extract what is missing, train, evaluate and publish.

    Args:
        data: A folder of photos or boxes, a table of features or texts (a file, pandas or Arrow), or "cub".
            Without it, the model is made from the sheet and the recorded labels. With no sheet either, the published
            run is trained again, with its DATA, its sheet and the options that you do not give.
        attributes: The sheet that describes each class: a file, or a pandas or Arrow table.
        unlabelled: Photos without labels to learn from: a folder, a feature table, or "none". Default: the inbox's.
        split: Classes to withhold for testing: a list or a text file of names, "proposed", "standard" or "few-shot".
        group: A column of `data`, such as "site": photos that share a value stay on one side of every fold. Default: a
            column titled like group, sequence, event, site or location, else folders below a class's, else bursts by
            EXIF time.
        boxes: A detector's results for the photos, in the MegaDetector format. A photo's label holds for its boxes.
        box_threshold: The detector's confidence above which a box counts. Default: 0.2.
        column: Roles by column, in place of the guessed ones: "number", "yes/no", "category", "list", "range", "text",
            "ignored", "name" (what to call the class for a text model) or "class" (the column that names the classes).
        missing: Values that mean "not known" in the sheet, such as -999.
        data_column: Roles by column in a table of photos: "label", "file", "folder", "group", "time", "split",
            "present" or "ignored".
        labels_from: What gives the classes, whatever else lies beside the photos: "folders" or "annotations".
        encoding: The encoding of the text files, such as "cp1252" or "utf-16". Default: UTF-8.
        workspace: The folder for features and runs. Default: $ZSL_WORKSPACE or ./workspace.
        backbone: A Hugging Face, timm or torchvision name, or a model's folder. Default: facebook/dinov2-small.
        vlm: The vision-language model that reads names and prose: "auto", "none", or a SigLIP or CLIP model's name or
            folder. Default: the workspace's last choice, at first "auto".
        prompt: How the vision-language model is told of a class; {} is its name. Default: "a photo of a {}."
        quality: "standard" by default. "best" also embeds each photo's mirror image, in twice the time.
        encoder: How attributes become prototypes: "weighted" by default, "kernel", "eszsl", "linear" or "relation".
        seed: Fixes folds, episodes and initial weights. Default: 0.
        precision: The backbone's arithmetic: "auto" by default, "fp32", "bf16", "fp16", or the less accurate "fast".
        device: "auto", "cpu", "mps", "cuda" or "cuda:N".

    Returns:
        The published model.
    """
    given = {name: each for name, each in locals().items() if each is not None}
    options = options_from(TrainOptions, {"data": ""} | given)
    from zsl.stages.check import checked

    options = checked(options, given)  # A mistake shows before torch has loaded.
    from zsl.stages import train as stage

    return Model(stage.train(options))


def load(workspace: StrPath | None = None, *, run: str | None = None) -> Model:
    """Open a trained model.

    Args:
        workspace: As for `train`.
        run: A run's id. Default: the published run.
    """
    return Model(Workspace(workspace).find(run))


@host_settings_restored()
def inbox(
    inbox: StrPath | None = None,
    *,
    top: int = InboxOptions.top,
    accept: float | None = None,
    unknown: float | None = InboxOptions.unknown,
    boxes: StrPath | None = None,
    box_threshold: float = ScoringOptions.box_threshold,
    event: str | float | None = None,
    workspace: StrPath | None = None,
    precision: str = InboxOptions.precision,
    device: str = InboxOptions.device,
) -> dict[str, Any]:
    """Classify a folder's new and changed photos with the published run, into the workspace's `predictions/`.

    Args:
        inbox: The folder of photos. Default: the workspace's last inbox, with its boxes and events.
        top: How many classes to list per photo.
        accept: As for `Model.classify`.
        unknown: As for `Model.classify`.
        boxes: As for `Model.classify`.
        box_threshold: As for `Model.classify`.
        event: As for `Model.classify`.
        workspace: As for `train`.
        precision: As for `train`.
        device: As for `train`.

    Returns:
        `run_id`, the folders `inbox` and `predictions`, the counts `n_photos`, `extracted`, `classified` and
        `skipped`, and `skipped_photos` with the reasons.
    """
    options = InboxOptions.pick(locals())
    from zsl.stages.inbox import classify_inbox

    return classify_inbox(options)


@host_settings_restored()
def compare(
    first: "str | Model",
    second: "str | Model",
    data: "PathOrTable | None" = None,
    *,
    among: StrPath | Sequence[str] = ScoringOptions.among,
    boxes: StrPath | None = None,
    box_threshold: float = ScoringOptions.box_threshold,
    event: str | float | None = None,
    data_column: Mapping[str, str] | None = None,
    labels_from: str | None = None,
    encoding: str | None = None,
    workspace: StrPath | None = None,
    precision: str = ScoringOptions.precision,
    device: str = ScoringOptions.device,
) -> dict[str, Any]:
    """Set two runs side by side, on the same photos.

    Args:
        first: A run's id, or a model.
        second: Another.
        data: Labelled photos. Default: those that both runs withheld, or else their validation photos.
        among: As for `Model.classify`.
        boxes: As for `Model.classify`.
        box_threshold: As for `Model.classify`.
        event: As for `Model.classify`.
        data_column: As for `train`.
        labels_from: As for `train`.
        encoding: As for `train`.
        workspace: As for `train`.
        precision: As for `train`.
        device: As for `train`.

    Returns:
        `difference`, the second's mean accuracy per class less the first's, its 95% `interval`, both values of
        `accuracy`, `n_photos`, and `changes`: the classes that changed most.
    """
    options = ScoringOptions.pick(locals())
    one, other = (each._run if isinstance(each, Model) else Workspace(workspace).find(each) for each in (first, second))
    from zsl.data.memory import as_input
    from zsl.stages import compare as stage

    return stage.compare(one, other, None if data is None else as_input(data, "data"), options)


@host_settings_restored()
def reproduce(
    dataset: str,
    *,
    data: StrPath | None = None,
    head: str | Sequence[str] | None = None,
    noise: float | Sequence[float] | None = None,
    train_episodes: int | None = None,
    episodes: int = ReproduceOptions.episodes,
    full_schedule: bool = False,
    glove: StrPath | None = None,
    word_model: StrPath = ReproduceOptions.word_model,
    sentence_model: StrPath | None = None,
    fixed_class_order: bool = False,
    seed: int = ReproduceOptions.seed,
    workspace: StrPath | None = None,
    device: str = ReproduceOptions.device,
) -> dict[str, Any]:
    """Train and evaluate a paper's network.

    Args:
        dataset: "omniglot", "fewrel", "arsc" or "mini-imagenet".
        data: The data set's folder, or its parent.
        head: The heads to train. Default: those of the paper.
        noise: The shares of wrong examples. Default: those of the paper.
        train_episodes: Training episodes per model. Default: what suits a CPU.
        episodes: Test episodes per row.
        full_schedule: Train as long as the paper does, which needs a GPU.
        glove: A GloVe text file of word vectors. Default: those of `word_model`.
        word_model: A BERT-like model, by hub name or folder, that lends word vectors.
        sentence_model: On fewrel and arsc, a pretrained sentence encoder in place of the paper's. It stays frozen.
        fixed_class_order: On arsc, tell the network which class is the positive one.
        seed: As for `train`.
        workspace: Where checkpoints are kept.
        device: As for `train`.

    Returns:
        `few_shot` rows, each with our figure and the paper's.
    """
    options = ReproduceOptions.pick(locals())
    from zsl.papers import reproduce as papers

    return papers.reproduce(options)


def runs(workspace: StrPath | None = None) -> list[dict[str, Any]]:
    """List a workspace's runs, oldest first.

    Args:
        workspace: As for `train`.

    Returns:
        For each run `run_id`, `published`, `held_back`, `parent`, `data`, `validation` and its `headline` accuracy.
    """
    place = Workspace(workspace)
    published = place.published()
    return [
        {
            "run_id": run.id,
            "published": run == published,
            "held_back": run.record.held_back,
            "parent": run.record.parent,
            "data": run.record.settings["data"],
            "headline": headline_of(run),
            "validation": run.record.validation,
        }
        for run in place.readable_runs()
    ]


@host_settings_restored()
def promote(run: str, *, workspace: StrPath | None = None) -> Model:
    """Publish a run: one that was held back, or an older one to roll back.

    If it lacks recorded labels, it is published with them as a new run, unless they were made on top of it since.

    Args:
        run: The run's id.
        workspace: As for `train`.
    """
    from zsl.stages import promote as stage

    return Model(stage.promote(Workspace(workspace), run))


def additions(workspace: StrPath | None = None) -> list[dict[str, Any]]:
    """List what `Model.add` and `Model.rename` were given, oldest first.

    Args:
        workspace: As for `train`.

    Returns:
        For each call `id`, `catalogue`, `state`, `given`, `classes`, `n_rows`, `n_photos` and `n_decisions`.
    """
    from zsl.stages.promote import list_additions

    return list_additions(Workspace(workspace))


def prune(*, keep: int = PruneOptions.keep, workspace: StrPath | None = None) -> list[str]:
    """Delete old runs.

    Args:
        keep: How many of the newest runs to keep, besides the published one.
        workspace: As for `train`.

    Returns:
        The ids of the deleted runs.
    """
    options = PruneOptions.pick(locals())
    from zsl.stages import promote as stage

    return stage.prune(Workspace(options.workspace), options.keep)
