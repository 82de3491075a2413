"""Which unlabelled photos a run learns from: a bounded sample of the inbox, or of what `--unlabelled` names."""

import hashlib
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from features.errors import ZslError
from features.photos import find_photos, printable_id
from zsl.data.photo_set import EVENT, PhotoSet
from zsl.data.readers import feature_table
from zsl.data.splits import is_published
from zsl.data.subjects import found_again, picture_of
from zsl.embedding.embedder import Embedder, presumed_model
from zsl.embedding.queries import as_table, read_queries
from zsl.labelling.labelled import Labelled
from zsl.options import NO_PILE, HardwareOptions, InMemory, Input, ModelSettings, absolute, located
from zsl.registry import BACKBONE, CROP_OF, MIDDLE, SMALL, WITHOUT_VLM
from zsl.storage.inbox import Inbox
from zsl.storage.inputs import read_photos, write_photos
from zsl.storage.pile import IN_MEMORY, inbox_size, missing_pile
from zsl.storage.record import Record
from zsl.storage.run import UNLABELLED, Run
from zsl.training.fitting import Trained
from zsl.zero_shot.pile import MAX_PHOTOS, MIN_PHOTOS

EVENT_TITLE = re.compile(r"(seq|sequence|event|burst)s?[ -]?(id|name|code)?")
MAX_CHANGE = 0.03  # of the sample, up to which a fit may be kept


@dataclass(frozen=True)
class Sample:
    """Some of a pile's photos, whether or not they have been labelled since."""

    photos: PhotoSet = field(default_factory=lambda: PhotoSet.of([], {}))
    models: dict[str, ModelSettings] = field(default_factory=dict)  # by view
    n_found: int = 0  # in the whole pile

    @staticmethod
    def kept_by(run: Run) -> "Sample":
        if not run.has(UNLABELLED):
            return Sample()
        record = run.record
        frames = {frame: record.widths[crop] for frame, crop in CROP_OF.items() if crop in record.widths}
        photos = run.read(UNLABELLED, lambda path: read_photos(path, frames | record.widths))
        return Sample(photos, record.models, int(record.unlabelled["n_found"]))

    def keep_in(self, draft: Run) -> None:
        """In the views that the run has."""
        own = [view for view in self.photos.views if CROP_OF.get(view, view) in draft.record.models]
        if len(self.photos):
            write_photos(draft.folder / UNLABELLED, self.photos.in_views(own))

    def is_that_of(self, run: Run, classes: list[str]) -> bool:
        """Whether the run learnt from nearly this sample, for these classes, so that its fit may be kept."""
        kept = set(Sample.kept_by(run).photos.keys)
        is_close = len(kept ^ set(self.photos.keys)) <= MAX_CHANGE * len(kept)
        return is_close and (not kept or classes == run.record.classes)

    def without(self, labelled: Labelled) -> PhotoSet:
        """The photos that are not in DATA, and that nobody has labelled or rejected."""
        photos, in_data = found_again(self.photos, labelled.words), set(map(picture_of, labelled.data.keys))
        is_taken = labelled.have_word(photos) | np.array([picture_of(key) in in_data for key in photos.keys], bool)
        return photos[~is_taken]


def sample_for(draft: Run, embedder: Embedder, has_labels: bool, given: Input | None, device: str) -> Sample:
    """The pile that is `given`, or else the one in the draft's settings, which then name it.

    A pile that is not at hand comes from the published run. A run without labels may gain the pile's backbone.
    """
    settings, inbox = draft.record.settings, Inbox.of(embedder.workspace)
    source = settings.get("unlabelled") if given is None else _setting_of(given, inbox)
    if is_published(settings["split"]) and source not in (None, NO_PILE):
        raise ZslError("A published split is scored without unlabelled photos. Leave out `--unlabelled` or `--split`.")
    draft.write_record(replace(draft.record, settings=settings | {"unlabelled": source}, is_small_export=False))
    if source == NO_PILE or is_published(settings["split"]):
        return Sample()
    may_gain = not (has_labels or settings["data"])
    if source is None and inbox:
        return _of_inbox(inbox, embedder, settings if may_gain else None)
    if isinstance(given, InMemory) or (source and given and absolute(source).exists()):
        hardware = HardwareOptions(precision=settings["precision"], device=device)
        return _of_data(located(given), embedder, settings if may_gain else None, hardware)
    if (earlier := embedder.workspace.published()) and earlier.record.settings.get("unlabelled") == source:
        return _suited(Sample.kept_by(earlier), embedder, may_gain)
    if source:
        raise missing_pile(source)
    return Sample()


def _setting_of(given: Input, inbox: Inbox | None) -> str | None:
    """None stands for the inbox."""
    if isinstance(given, InMemory) or given == IN_MEMORY:
        return IN_MEMORY
    if given.lower() == NO_PILE:
        return NO_PILE
    return None if inbox and absolute(given) == inbox.folder else str(absolute(given))


def sampled(keys: Iterable[str]) -> np.ndarray:
    """The rows of at most `MAX_PHOTOS` keys. Their choice and order are random, and depend on the keys alone."""
    digests = b"".join(hashlib.blake2b(key.encode(errors="replace"), digest_size=8).digest() for key in keys)
    return np.unique(np.frombuffer(digests, "<u8"), return_index=True)[1][:MAX_PHOTOS]


def _in_memory(photos: PhotoSet) -> PhotoSet:
    rows = sampled(photos.keys)
    chosen = PhotoSet.of(photos.ids[rows], photos.take(rows), keys=photos.keys[rows], files=photos.files[rows])
    return chosen.knowing({title: cells[rows] for title, cells in photos.metadata.items()})


def _of_inbox(inbox: Inbox, embedder: Embedder, settings: dict | None) -> Sample:
    if (n_found := inbox_size(inbox.workspace)) < MIN_PHOTOS:
        return Sample()
    models = (embedder.with_backbone(settings) if settings else embedder).models
    # An inbox that an earlier run scanned may lack the middle view, which the fit then guesses.
    for wanted in (models, {view: each for view, each in models.items() if view != MIDDLE}):
        if len(photos := inbox.photos(wanted, sampled)):
            return Sample(_in_memory(photos), models, n_found)
    return Sample(n_found=n_found)


def _of_data(data: Path | InMemory, embedder: Embedder, settings: dict | None, hardware: HardwareOptions) -> Sample:
    if (table := as_table(data)) and feature_table.is_feature_table(table):
        if settings and BACKBONE in feature_table.views_of(table):
            embedder = embedder.with_backbone(settings, presumed_model(settings))
        photos = read_queries(embedder, [table], hardware).keyed()
        columns = feature_table.columns_of(table, photos)
        if title := next(filter(EVENT_TITLE.fullmatch, sorted(columns)), None):
            photos = photos.knowing({EVENT: list(columns[title]().values())})
        return Sample(_in_memory(photos), embedder.models, len(photos))
    embedder = embedder.with_backbone(settings) if settings else embedder
    if isinstance(data, Path) and data.is_dir() and (ids := [photo.id for photo in find_photos(data)]):
        photos = embedder.embed({printable_id(ids[row]): data / ids[row] for row in sampled(ids)}, hardware)
        return Sample(_in_memory(photos), embedder.models, len(ids))
    photos = read_queries(embedder, [data], hardware).keyed()
    return Sample(_in_memory(photos), embedder.models, len(photos))


def _suited(kept: Sample, embedder: Embedder, may_gain: bool) -> Sample:
    """Nothing, if the run now has other models than those whose vectors were kept."""
    needed = {view: model for view, model in embedder.models.items() if view != MIDDLE}
    if not all(view in kept.photos.views and kept.models[view].matches(model) for view, model in needed.items()):
        return Sample()
    models = ({BACKBONE: kept.models[BACKBONE]} if may_gain and BACKBONE in kept.photos.views else {}) | embedder.models
    return replace(
        kept, photos=kept.photos.of_models([view for view in models if view in kept.photos.views]), models=models
    )


def recorded(record: Record, sample: Sample, trained: Trained) -> Record:
    """The record of a run that has learnt from the sample. It gains the sample's backbone if it has come to need it."""
    pile = trained.whole.pile
    if pile and BACKBONE in pile.views and BACKBONE not in record.models:
        models, widths = {BACKBONE: sample.models[BACKBONE]}, {BACKBONE: sample.photos.widths[BACKBONE]}
        record = replace(record, models=models | record.models, widths=widths | record.widths)
    unlabelled = {"n_found": sample.n_found, "n_used": 0} | trained.unlabelled
    return replace(record, unlabelled=unlabelled, small=_of_small(trained))


def _of_small(trained: Trained) -> dict[str, float | None]:
    """What the pile says of the small model. `measure` adds what the labels say."""
    if trained.fits.keys().isdisjoint([SMALL, WITHOUT_VLM]):
        return {}
    cascade = trained.cascade
    return {
        "agreement": cascade.agreement if cascade and trained.whole.pile else None,
        "share_handed_on": cascade.share_handed_on if cascade else None,
    }
