"""A run in memory: what answering needs, each part loaded once."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, cached_property, partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from features.errors import ZslError
from zsl.answering.learned_heads import head_scorer
from zsl.data.catalogue import Catalogue
from zsl.data.levels import Level
from zsl.data.memory import Query
from zsl.data.photo_set import TEST, Arrays, PhotoSet
from zsl.data.readers import feature_table
from zsl.data.readers.feature_table import EmbeddedBy
from zsl.data.vectors import Vectors
from zsl.embedding.describer import unit_vectors
from zsl.embedding.embedder import Embedder
from zsl.embedding.queries import as_table, read_queries
from zsl.labelling.labelled import Labelled
from zsl.options import HardwareOptions, InMemory
from zsl.registry import BACKBONE, CROP_OF, FRAME, SMALL, UNBOXED, VLM, WHOLE, WITHOUT_VLM, views_of_fit
from zsl.storage.figures import Figures
from zsl.storage.present import catalogue_of, levels_of
from zsl.storage.run import Run
from zsl.storage.tensors import unflatten
from zsl.storage.weights import CASCADE
from zsl.zero_shot.cascade import Cascade
from zsl.zero_shot.conformal import Margins
from zsl.zero_shot.spaces import Views, on_device

log = logging.getLogger("zsl")

FAMILIARITY = "familiarity"  # a column of what `zsl embed` gives


class LoadedRun:
    """`classifier` and `familiarity` are called with a device; `head` with the head's name before it."""

    def __init__(self, run: Run, fit: str = WHOLE, is_embedded: bool = False) -> None:
        """`is_embedded` takes what `zsl embed` gave."""
        self.run, self.names, self.fit, self.is_embedded = run, run.record.classes, fit, is_embedded
        self.embedder = Embedder.of(run).in_views(
            *(view for view in views_of_fit(fit, run.record.widths) if view in run.record.models)
        )
        self.classifier = cache(partial(run.classifier, fit=fit))
        read_exactly = partial(unit_vectors, replace(self.embedder, text_precision="fp32"))
        self.familiarity = cache(lambda device: run.familiarity(self.classifier(device), fit, read_exactly))
        self._in_fit = cache(partial(LoadedRun, run))
        self.head = cache(lambda name, device: head_scorer(run, name, self.classifier(device), self.labelled.fitted))

    @cached_property
    def labelled(self) -> Labelled:
        return Labelled.of(self.run)

    @cached_property
    def figures(self) -> Figures:
        return Figures.of(self.run)

    def withheld(self) -> PhotoSet:
        return self.labelled.photos[self.labelled.photos.are(TEST) & (self.labelled.photos.labels != "")]

    def margins(self) -> Margins:
        if not (margins := unflatten(Margins | None, self.run.tensors(), self.fit + "margins")):
            remedy = "Train again" if self.run.record.has_photos else "Add photos of two classes or more"
            raise ZslError(f"Run {self.run.id} has no validation photos to calibrate `--confidence` on. {remedy}.")
        return margins

    def space(self) -> EmbeddedBy:
        return EmbeddedBy(
            self.run.id, self.run.record.fitted_by, self.fit not in (SMALL, WITHOUT_VLM), self.fit == UNBOXED
        )

    def suited_to(self, queries: Sequence[Query]) -> "LoadedRun":
        """What lacks the vision-language model's features, or boxes, is answered by the fit that was made without."""
        tables = list(filter(None, map(as_table, queries)))
        space = feature_table.embedded_by(tables[0]) if tables and as_table(queries[0]) else None
        if space and space.training == self.space().training:
            fit = UNBOXED if space.without_boxes else WHOLE if space.with_vlm else self.small.fit
            if self.fit in (SMALL, WITHOUT_VLM) and fit != self.fit:
                raise ZslError(f"{tables[0]} was embedded by the full model. Give `--small` photos or their features.")
            return LoadedRun(self.run, fit, True)
        if self.fit in (SMALL, WITHOUT_VLM):
            return self
        widths, views = (
            [each.shape[1] for each in queries if isinstance(each, np.ndarray)],
            list(map(feature_table.views_of, tables)),
        )
        if self.small_fit and (self.run.record.widths.get(BACKBONE) in widths or [BACKBONE] in views):
            unused = ", so the classes' names and prose are not used"
            log.info(
                "These features lack vlm_embedding%s.",
                ", so the small model answers" if self.small_fit == SMALL else unused,
            )
            return self.small
        if views and all(FRAME in each for each in views):
            return self
        if self.unboxed is not self:
            log.warning(
                "Run %s was trained with boxes. Without them, it answers from the whole frame alone.", self.run.id
            )
        return self.unboxed

    @cached_property
    def unboxed(self) -> "LoadedRun":
        return self._in_fit(UNBOXED) if self.fit == WHOLE and UNBOXED in self.run.fits else self

    @cached_property
    def small_fit(self) -> str | None:
        return next((fit for fit in (SMALL, WITHOUT_VLM) if fit in self.run.fits), None)

    @property
    def small(self) -> "LoadedRun":
        """The model on the backbone alone. A run without a vision-language model is its own."""
        if self.small_fit:
            return self._in_fit(self.small_fit)
        if VLM in self.run.record.widths:
            raise ZslError(
                f"Run {self.run.id} has no small model, as it has met too few photos. Give it labelled ones, or "
                "unlabelled ones with `zsl train --unlabelled FOLDER`."
            )
        return self

    def chosen(self, small: bool) -> "LoadedRun":
        """An export of the small model answers with that one unasked."""
        return self.small if small or self.run.record.is_small_export else self

    def cascade(self) -> Cascade:
        if self.small is self:
            raise ZslError(
                f"Run {self.run.id} has one model only, so there is none to hand on to. Leave out `--cascade`."
            )
        if not (cascade := unflatten(Cascade | None, self.run.tensors(), CASCADE)):
            raise ZslError(
                f"Run {self.run.id} has no threshold for `--cascade`. Train again with unlabelled photos: "
                "`zsl train --unlabelled FOLDER`."
            )
        return cascade

    def read(self, queries: Sequence[Query], hardware: HardwareOptions, encoding: str | None = None) -> PhotoSet:
        if not self.is_embedded:
            return read_queries(self.embedder, queries, hardware, encoding)
        tables = list(filter(None, map(as_table, queries)))
        if len(tables) < len(queries):
            raise ZslError(f"{tables[0]} is the output of `zsl embed`, and other inputs are not. Give it by itself.")
        return PhotoSet.join(list(map(self._embedded, tables)))

    def _embedded(self, table: Path | InMemory) -> PhotoSet:
        """The models' own vectors are gone, so the familiarity that came with these counts, as a view of its own."""
        photos = feature_table.read(table, False, space=self.space())
        if cells := feature_table.columns_of(table, photos).get(FAMILIARITY):
            found = np.array([cell or 1 for cell in cells().values()], np.float32)
        else:
            found = np.ones(len(photos), np.float32)
            log.warning('%s has no column %s, so no photo is called "unknown". Embed them again.', table, FAMILIARITY)
        return replace(photos, views=photos.views | {FAMILIARITY: Vectors.of(found[:, None])})

    def judge(self, views: Arrays | Views, allowed: Tensor) -> Tensor:
        """The photos' familiarity (n_photo,), to the classes that are allowed (n_class,)."""
        tensors = on_device(views, allowed.device)
        if self.is_embedded:
            return tensors[FAMILIARITY][:, 0]
        familiarity, frames = (
            self.familiarity(allowed.device),
            {CROP_OF[view]: each for view, each in tensors.items() if view in CROP_OF},
        )
        found = familiarity(tensors, allowed)
        # A run that has met no box may know either the crop or the frame.
        return found.maximum(familiarity(frames, allowed)) if frames and not self.run.record.has_boxes else found

    @cached_property
    def catalogue(self) -> Catalogue:
        return catalogue_of(self.run)

    @cached_property
    def levels(self) -> list[Level]:
        return levels_of(self.run)

    def embed(self, views: Arrays, device: torch.device) -> Tensor:
        """Returns (n_photo, dim), in the prototypes' space."""
        tensors = on_device(views, device)
        return tensors[BACKBONE] if self.is_embedded else self.classifier(device).embed(tensors)
