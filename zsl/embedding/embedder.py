"""Photos to views, as a run's models give them. A content that the workspace has met is not extracted again."""

import logging
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL.Image import Image

from features.backbones import Backbone, find_backbone, find_vlm
from features.errors import ZslError
from features.extract import photos_per_job
from features.photos import text_digest
from features.pictures import picture_of_vector, vector_key
from features.progress import progress_bar
from features.reuse import keep_vectors, stored_vectors
from features.store import batched
from zsl.data.photo_set import PhotoSet
from zsl.data.source import label_of
from zsl.options import AUTO, HardwareOptions, ModelSettings
from zsl.registry import BACKBONE, FAST, MIDDLE, VLM
from zsl.storage.run import Run
from zsl.storage.workspace import Workspace

log = logging.getLogger("zsl")

REMEDY = "Give photos, folders of photos or a feature table."
MAX_SKIPS_LOGGED = 20

Item = Path | Image | str


@dataclass(frozen=True)
class Embedder:
    """It finds and loads each model once, when a photo first needs it."""

    workspace: Workspace
    models: dict[str, ModelSettings]  # by view
    widths: dict[str, int]  # by view, where they are known
    run_id: str
    reads_text: bool = False
    keeps_vectors: bool = True
    takes_middle: bool = False  # as in `Record`
    takes_frames: bool = False  # whether an annotated box is given the views of its frame too
    text_precision: str = AUTO  # that of the run's training, so that all its classes are read alike
    _found: dict[str, Backbone] = field(default_factory=dict)
    _loaded: dict[object, Callable[[Any], list[Any]]] = field(default_factory=dict)

    @staticmethod
    def of(run: Run) -> "Embedder":
        record = run.record
        return Embedder(
            Workspace.of(run),
            record.models,
            record.widths,
            run.id,
            record.reads_text,
            takes_middle=record.takes_middle,
            takes_frames=record.has_boxes,
            text_precision=record.settings["precision"],
        )

    def in_views(self, *views: str) -> "Embedder":
        widths = {view: width for view, width in self.widths.items() if view in views}
        return replace(self, models={view: self.models[view] for view in views}, widths=widths)

    def with_backbone(self, settings: dict[str, Any], model: ModelSettings | None = None) -> "Embedder":
        """A run without photos needs no backbone. Its first photos bring that of its settings."""
        if BACKBONE in self.models:
            return self
        model = model or settings_of(find_backbone(settings["backbone"], *presumed(settings)[1:]))
        return replace(self, models={BACKBONE: model} | self.models)

    def with_middle(self) -> "Embedder":
        if not self.takes_middle:
            return self
        return replace(self, models=self.models | {MIDDLE: replace(self.models[VLM], middle=True)})

    def for_files(self, settings: dict[str, Any]) -> "Embedder":
        """With all the views that a labelled photo's file is given."""
        return self if settings["data"] else self.with_backbone(settings).with_middle()

    def backbones(self) -> dict[str, Backbone]:
        return {view: self.backbone(view) for view in self.models}

    def backbone(self, view: str) -> Backbone:
        if view not in self._found:
            self._found[view] = self._find(view, self.models[view])
        return self._found[view]

    def _find(self, view: str, model: ModelSettings) -> Backbone:
        name = self.workspace.model_name(model)
        if view != BACKBONE:
            found = find_vlm(name, model.mirrored, model.fast)
        else:
            found = find_backbone(name, model.mirrored, model.fast, model.plain_pooling, model.shrunk)
        if found.reads_text != self.reads_text:
            raise ZslError(f'Run {self.run_id} was trained with "{found.name}", which reads no photos. Give a table.')
        if model.key not in (None, found.key):
            raise ZslError(f'The {found.role.noun} "{found.name}" has changed since run {self.run_id}. Train again.')
        if model.key is None:
            log.warning(
                'This run was trained on ready-made features, which are taken to come from "%s". If they do not, '
                "train with --backbone NAME.",
                found.name,
            )
        oblong = model.oblong if model.key else found.oblong
        return replace(found, keeps_ends=model.keeps_ends, oblong=oblong, middle=model.middle)

    def embed(self, items: Mapping[str, Item], hardware: HardwareOptions) -> PhotoSet:
        """Photos or texts, by id. Broken ones are skipped and logged."""
        if self.reads_text and not all(isinstance(item, str) for item in items.values()):
            raise ZslError(f"Run {self.run_id} was trained on texts. Give a table with the column text.")
        if hardware.precision == FAST and not any(model.fast for model in self.models.values()):
            raise ZslError(
                f"Run {self.run_id} was trained on exact features, which fast ones do not match. Leave out "
                "`--precision fast`, or train with it."
            )
        keys = {id: _key_of(item) for id, item in items.items()}
        wanted = {key: Path(str(items[id])) for id, key in keys.items() if key}
        stored = {view: stored_vectors(self.workspace.features, self.backbone(view), wanted) for view in self.models}
        results = {view: {id: each[key] for id, key in keys.items() if key in each} for view, each in stored.items()}
        lacking, skipped = defaultdict[tuple[str, ...], dict[str, Item]](dict), dict[str, str]()
        for id, item in items.items():
            if own := tuple(view for view in results if id not in results[view]):
                lacking[own][id] = item
        for own, part in lacking.items():
            skipped |= self._extract(part, keys, {view: results[view] for view in own}, hardware)
        if not (ids := [id for id in items if id not in skipped]):
            id, reason = next(iter(skipped.items()))
            place = f"Picture {id}" if isinstance(items[id], Image) else items[id]
            raise ZslError(f"{place} cannot be read: {reason}. {REMEDY}")
        log_skipped(skipped)
        views = {view: np.stack([each[id] for id in ids]) for view, each in results.items()}
        files = [str(item) if isinstance(item := items[id], Path) else "" for id in ids]
        pictures = [picture_of_vector(keys[id]) for id in ids]
        photos = PhotoSet.of(ids, views, labels=list(map(label_of, ids)), keys=pictures, files=files)
        return self.checked(photos, lambda view: f'The {self.backbone(view).role.noun} "{self.backbone(view).name}"')

    def _extract(
        self,
        items: dict[str, Item],
        keys: dict[str, str],
        results: dict[str, dict[str, np.ndarray]],
        hardware: HardwareOptions,
    ) -> dict[str, str]:
        """Adds to `results`, by view and id. Returns the reasons for the photos that it skipped."""
        if self.takes_middle and self.keeps_vectors and VLM in results and MIDDLE not in results:
            # A label would bring the middle view, which costs nothing now and a second pass later.
            return self.with_middle()._extract(items, keys, results | {MIDDLE: {}}, hardware)
        skipped, models = dict[str, str](), [self.backbone(view) for view in results]
        with progress_bar(len(items)) as bar:
            for ids in batched(items, photos_per_job(hardware.device)):
                found = dict(zip(ids, self._load(models, hardware)([items[id] for id in ids]), strict=True))
                skipped |= {id: each for id, each in found.items() if isinstance(each, str)}
                read = [id for id in ids if id not in skipped]
                # A file may have changed since its key was taken.
                kept = {keys[id]: id for id in read if self.keeps_vectors and keys[id] == (_key_of(items[id]) or None)}
                for place, (model, vectors) in enumerate(zip(models, results.values(), strict=True)):
                    vectors |= {id: found[id][place] for id in read}
                    if kept:
                        new = np.stack([vectors[id] for id in kept.values()])
                        keep_vectors(self.workspace.features, model, list(kept), new)
                bar.update(len(ids))
        return skipped

    def _load(self, models: list[Backbone], hardware: HardwareOptions) -> Callable[[Any], list[Any]]:
        from features.embed import load_models

        if (key := (hardware.precision, hardware.device, *models)) not in self._loaded:
            self._loaded[key] = load_models(models[0], hardware.precision, hardware.device, *models[1:])
        return self._loaded[key]

    def checked(self, photos: PhotoSet, origin: Callable[[str], str]) -> PhotoSet:
        """`origin` says where a view comes from."""
        for view, width in photos.widths.items():
            if self.widths.get(view, width) != width:
                raise ZslError(
                    f"{origin(view)} gives {width} numbers per photo, and run {self.run_id} was trained on "
                    f"{self.widths[view]}. Use features of the model that made its training data, or name that model "
                    "with `--backbone` and train again."
                )
        return photos


def settings_of(model: Backbone) -> ModelSettings:
    return ModelSettings(**{each.name: getattr(model, each.name) for each in fields(ModelSettings)})


def presumed(settings: dict[str, Any]) -> tuple[str, bool, bool]:
    """The name of a training's backbone, and whether it is mirrored and fast."""
    return settings["backbone"], settings["quality"] == "best", settings["precision"] == FAST


def presumed_model(settings: dict[str, Any]) -> ModelSettings:
    """The one that ready-made features are taken to come from. Its own library crops every picture."""
    name, mirrored, fast = presumed(settings)
    return ModelSettings(name, None, mirrored, fast)


def _key_of(item: Item) -> str:
    with suppress(OSError):  # Decoding it says what is wrong.
        return vector_key(item) if isinstance(item, Path) else text_digest(item) if isinstance(item, str) else ""
    return ""


def log_skipped(skipped: dict[str, str], is_complete: bool = False) -> None:
    """`is_complete` lists all, for when nothing else does."""
    for id, reason in list(skipped.items())[: None if is_complete else MAX_SKIPS_LOGGED]:
        log.warning("Skipped %s: %s", id, reason)
    if len(skipped) > MAX_SKIPS_LOGGED and not is_complete:
        log.warning("Skipped %d more photos; `zsl extract --json` lists them all.", len(skipped) - MAX_SKIPS_LOGGED)
