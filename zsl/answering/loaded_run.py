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
from zsl.registry import BACKBONE
from zsl.storage.present import catalogue_of, levels_of
from zsl.storage.run import PLAIN, PLAIN_PROTOTYPES, Run
from zsl.storage.tensors import unflatten
from zsl.zero_shot.conformal import Margins
from zsl.zero_shot.spaces import on_device

log = logging.getLogger("zsl")

FAMILIARITY = "familiarity"  # a column of what `zsl embed` gives


class LoadedRun:
    """`classifier` and `familiarity` are called with a device; `head` with the head's name before it."""

    def __init__(self, run: Run, is_plain: bool = False, is_embedded: bool = False) -> None:
        """`is_plain` answers from the backbone's view alone. `is_embedded` takes what `zsl embed` gave."""
        self.run, self.names, self.is_plain, self.is_embedded = run, run.record.classes, is_plain, is_embedded
        self.embedder = Embedder.of(run).in_views(BACKBONE) if is_plain else Embedder.of(run)
        self.classifier = cache(partial(run.classifier, is_plain=is_plain))
        self.familiarity = cache(
            lambda device: run.familiarity(self.classifier(device), is_plain, partial(unit_vectors, self.embedder))
        )
        self.head = cache(lambda name, device: head_scorer(run, name, self.classifier(device), self.labelled.fitted))

    @cached_property
    def labelled(self) -> Labelled:
        return Labelled.of(self.run)

    def withheld(self) -> PhotoSet:
        return self.labelled.photos[self.labelled.photos.are(TEST) & (self.labelled.photos.labels != "")]

    def margins(self) -> Margins:
        if not (margins := unflatten(Margins | None, self.run.tensors(), PLAIN * self.is_plain + "margins")):
            remedy = "Train again" if self.run.record.has_photos else "Add photos of two classes or more"
            raise ZslError(f"Run {self.run.id} has no validation photos to calibrate `--confidence` on. {remedy}.")
        return margins

    def space(self) -> EmbeddedBy:
        return EmbeddedBy(self.run.id, self.run.record.fitted_by, not self.is_plain)

    def suited_to(self, queries: Sequence[Query]) -> "LoadedRun":
        """Features without the vision-language model's are answered by the model that was fitted without it."""
        tables = list(filter(None, map(as_table, queries)))
        space = feature_table.embedded_by(tables[0]) if tables and as_table(queries[0]) else None
        if space and space.training == self.space().training:
            return LoadedRun(self.run, not space.with_vlm, is_embedded=True)
        widths = [each.shape[1] for each in queries if isinstance(each, np.ndarray)]
        is_bare = self.run.record.widths.get(BACKBONE) in widths or [BACKBONE] in map(feature_table.views_of, tables)
        if not (is_bare and self.run.has(PLAIN_PROTOTYPES)):
            return self
        log.info("These features lack vlm_embedding, so the classes' names and prose are not used.")
        return self._plain

    @cached_property
    def _plain(self) -> "LoadedRun":
        return LoadedRun(self.run, is_plain=True)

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

    def judge(self, views: Arrays, allowed: Tensor) -> Tensor:
        """The photos' familiarity (n_photo,), to the classes that are allowed (n_class,)."""
        tensors = on_device(views, allowed.device)
        return tensors[FAMILIARITY][:, 0] if self.is_embedded else self.familiarity(allowed.device)(tensors, allowed)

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
