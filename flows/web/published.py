"""The published run, kept loaded and followed as it changes."""

import logging
import re
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
from fastapi import Depends, Request
from PIL import Image

from features.cuts import Area
from features.errors import ZslError
from features.photos import stamp
from flows.web.holds import Holds
from flows.web.jobs import Jobs, in_background
from flows.web.options import WebOptions
from zsl.answering.gallery import Gallery
from zsl.answering.loaded_run import LoadedRun
from zsl.answering.ranker import Ranker, sure_groups
from zsl.data.entries import statements_of
from zsl.data.labels import Statement
from zsl.data.memory import Query
from zsl.data.photo_set import ADDED, PhotoSet
from zsl.data.subjects import file_key, picture_of
from zsl.embedding.queries import read_queries
from zsl.labelling.desk import Desk
from zsl.options import ClassifyOptions, ModelSettings
from zsl.stages.classify import classify
from zsl.storage.inbox import Predictions
from zsl.storage.label_log import copy_of
from zsl.storage.run import Run
from zsl.storage.workspace import Workspace

log = logging.getLogger("zsl")

Found = TypeVar("Found")
SECONDS_FOR_FRESH = 1.0  # After this, a request makes do with the inbox as it was.


class Classified(NamedTuple):
    run_id: str
    rows: pa.Table
    groups: list[dict[str, Any]]  # for each photo whose class is in doubt, the finest group that is sure
    keys: dict[str, str]  # by id


class Building(NamedTuple):
    run_id: str
    inbox: str  # the stamp of its predictions
    gallery: Future[Gallery]


class Published:
    def __init__(self, options: WebOptions) -> None:
        self.options, self.workspace = options, Workspace(options.workspace)
        self._switching, self._classifying, self._building = threading.Lock(), threading.Lock(), threading.Lock()
        self._loaded = self._load(self.workspace.find()) if self.workspace.runs() else None
        self.jobs, self.holds = Jobs(), Holds()
        self._failed: set[str] = set()
        self._latest: Building | None = None
        self._ready: Gallery | None = None

    def loaded(self) -> LoadedRun:
        """A new run takes over once it has answered a trial. Until then, or if it cannot, the last one answers."""
        with self._switching:
            run = None
            with suppress(ZslError, OSError):  # A run may be deleted while the runs are listed.
                run = self.workspace.published()
            if not self._loaded:
                self._loaded = self._load(self.workspace.find())
            if run and run != self._loaded.run and run.id not in self._failed:
                try:
                    self._loaded = self._load(run)
                except ZslError as error:
                    self._failed.add(run.id)
                    log.warning("Staying with run %s. %s", self._loaded.run.id, error.with_flags())
            return self._loaded

    def run_id(self) -> str | None:
        return self.loaded().run.id if self._loaded or self.workspace.published() else None

    @contextmanager
    def desk(self) -> Iterator[Desk]:
        """That of the published run, while nobody else decides, and no other run takes its place."""
        while True:
            gallery = self.gallery()
            with gallery.desk.label_log.waiting_lock():
                if gallery.run.id == self.loaded().run.id:
                    yield gallery.desk
                    return

    def reading(self, read: Callable[[Gallery], Found]) -> Found:
        """What `read` finds in one run and its waiting decisions. A publication meanwhile would hide some of those."""
        while True:
            found = read(gallery := self.gallery())
            if gallery.run.id == self.loaded().run.id:
                return found

    def kept_copy(self, picture: str) -> Path | None:
        """The workspace's copy of a picture that was once given a label."""
        if not re.fullmatch(r"\w+", picture):
            return None
        bare = copy_of(self.workspace, Statement(picture, None, ADDED, 0, ""))
        return next(bare.parent.glob(f"{bare.name}.*"), None)

    def embed_to_keep(self, folder: Path) -> tuple[PhotoSet, dict[str, ModelSettings]]:
        """The photo in this folder, with the views that a labelled one needs, and their models."""
        loaded = self.loaded()
        with self._classifying:
            embedder = loaded.unboxed.embedder.for_files(loaded.run.record.settings)
            return read_queries(embedder, [folder], self.options), embedder.models

    def _load(self, run: Run) -> LoadedRun:
        """Afterwards it reads none of the run's files to classify, so pruning cannot fail a request."""
        whole = LoadedRun(run)
        loaded = whole.unboxed
        loaded.embedder = replace(loaded.embedder, keeps_vectors=False)  # Nothing of an upload is kept.
        classify(
            loaded,
            [np.ones((1, sum(loaded.embedder.widths.values())), np.float32)],
            ClassifyOptions.pick(vars(self.options)),
        )
        _ = loaded.levels, loaded.figures, whole.figures
        return whole

    def classify(self, queries: list[Query], **given: Any) -> Classified:
        loaded, options = self.loaded().unboxed, ClassifyOptions.pick(vars(self.options) | given)
        with self._classifying:  # One request already keeps the cores busy.
            ranker = Ranker(loaded, options)
            table = ranker.table(photos := loaded.read(queries, options))
            groups = [] if ranker.level else sure_groups(loaded, photos, table, options)
            return Classified(loaded.run.id, table, groups, dict(zip(photos.ids, photos.keys, strict=True)))

    def warm_up(self) -> None:
        """Load the backbone and the photos before they are asked for. What fails now says so then."""
        if not self._loaded:
            return
        gallery, has_models = self._build().gallery, all(each.key for each in self._loaded.run.record.models.values())

        def load_backbone() -> None:
            wait([gallery])  # The review's first screen comes first.
            self.classify([Image.new("RGB", (64, 64))])

        if has_models:
            in_background(load_backbone)

    def gallery(self) -> Gallery:
        latest, ready = self._build(), self._ready
        if ready and ready.run.id == latest.run_id and not wait([latest.gallery], SECONDS_FOR_FRESH).done:
            return ready
        return latest.gallery.result()

    def fresh_gallery(self) -> Gallery:
        """That of the inbox as it is now, however long it takes."""
        return self._build().gallery.result()

    def file_of(self, id: str, boxes: list[int], key: str = "") -> tuple[str, list[Area], int | None]:
        """As `Gallery.file_of`, with "" for no path. The last gallery mostly spares a look at the runs."""
        if found := (self._ready and self._ready.file_of(id, boxes, key)) or self.gallery().file_of(id, boxes, key):
            file, areas, frame = found
            return file if Path(file).is_file() else str(self.kept_copy(file_key(key)) or file), areas, frame
        uploads = (each.subject for each in statements_of(self.gallery().desk.known.waiting()) if each.id == id)
        return str(self.kept_copy(picture_of(key or next(uploads, ""))) or ""), [], None

    def _build(self) -> Building:
        loaded, inbox = self.loaded(), stamp(Predictions(self.workspace).file)
        with self._building:
            last = self._latest
            if last and last[:2] == (loaded.run.id, inbox) and not (last.gallery.done() and last.gallery.exception()):
                return last
            self._latest = Building(loaded.run.id, inbox, in_background(lambda: self._new_gallery(loaded)))
            return self._latest

    def _new_gallery(self, loaded: LoadedRun) -> Gallery:
        gallery = Gallery(loaded, self.options.device, self.options.unknown, self.options.accept)
        if self._ready and self._ready.run == loaded.run:
            gallery.queue()  # Whoever is reviewing goes on with the old one meanwhile.
        else:
            in_background(gallery.queue)
        self._ready = gallery
        return gallery


def _of_request(request: Request) -> Published:
    return request.app.state.published


Current = Annotated[Published, Depends(_of_request)]
