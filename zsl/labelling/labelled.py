"""What a model is a function of: a run's sheet and DATA, with the log laid over them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from zsl.data.catalogue import Catalogue
from zsl.data.entries import Entry, in_present_names, with_rows
from zsl.data.labels import DATA, UNJUDGED, Words, with_labels, word_on
from zsl.data.photo_set import ADDED, INBOX, TRAINING, PhotoSet
from zsl.data.subjects import found_again, picture_of
from zsl.embedding.embedder import Embedder
from zsl.labelling.brought import brought_photos, listed
from zsl.labelling.words import renames_of, words_of
from zsl.names import listing, name_key
from zsl.options import HardwareOptions
from zsl.storage.inbox import Inbox
from zsl.storage.present import entries_of
from zsl.storage.run import Run
from zsl.storage.workspace import Workspace, time_of


@dataclass(frozen=True)
class Labelled:
    """Everything here has the classes' present names."""

    run: Run
    entries: list[Entry]
    catalogue: Catalogue
    data: PhotoSet  # with DATA's own labels
    brought: PhotoSet
    photos: PhotoSet  # DATA's, then the added ones. One that is left out has no label.
    words: Words

    @staticmethod
    def of(run: Run, entries: Sequence[Entry] | None = None, embedder: Embedder | None = None) -> "Labelled":
        """By default, as the run holds it."""
        record, data = run.record, run.photos()
        entries = in_present_names(entries_of(run) if entries is None else entries)
        catalogue, renamed = run.catalogue(), renames_of(run, entries)
        new = set(renamed.values()) - set(catalogue.names)
        catalogue, data = catalogue.renamed(renamed), data.relabelled(renamed)
        words = words_of(run, entries, data)
        data, hardware = found_again(data, words), HardwareOptions(precision=record.settings["precision"])
        brought = brought_photos(entries, words, embedder or Embedder.of(run), data, hardware)
        photos = with_labels(data if len(data) else replace(data, views=brought.views), brought, words)
        catalogue = with_rows(catalogue, entries, labels := sorted(set(photos.labels)), new)
        if lapsed := _lapsed(data, words, time_of(record.training)):
            warning = f"The decisions on {listing(lapsed)} lapse, as those photos or their labels have changed."
            catalogue = replace(catalogue, warnings=[*catalogue.warnings, warning])
        spelling = {name_key(name): name for name in catalogue.names}
        photos = photos.relabelled({label: spelling[name_key(label)] for label in labels if label})
        return Labelled(run, entries, catalogue, data, brought, photos, words)

    @cached_property
    def fitted(self) -> PhotoSet:
        return self.photos[self.photos.are(TRAINING, ADDED) & (self.photos.labels != "")]

    @cached_property
    def unjudged(self) -> PhotoSet:
        """The labelled frames without a box, and boxes of passers-by. They have no views, and teach nothing."""
        every = (word for own in self.words.values() for word in own.values())
        words = [each for each in every if each.origin == UNJUDGED and word_on(self.words, each.subject) is each]
        return listed(words, Workspace.of(self.run), {}).having(labels=[each.label for each in words])

    def inbox(self) -> PhotoSet:
        """With the keys of the labelled subjects that its boxes show."""
        inbox = Inbox.of(Workspace.of(self.run))
        photos = inbox.photos(self.run.record.models).having(origins=INBOX) if inbox else self.photos[:0]
        return found_again(photos, self.words)

    def have_word(self, photos: PhotoSet) -> np.ndarray:
        """A mask (n_photo,) of the photos that the log labels or rejects."""
        return np.array([word_on(self.words, key) is not None for key in photos.keys], bool)


def _lapsed(data: PhotoSet, words: Words, training_time: int) -> list[str]:
    """The ids in DATA whose decisions this training has overruled, or that belong to another picture now."""
    if not (every := [word for own in words.values() for word in own.values()]):
        return []
    present = set(map(picture_of, data.keys))
    gone = {each.id for each in every if each.origin == TRAINING and picture_of(each.subject) not in present}
    moved = {picture_of(each.subject) for each in every if each.origin == DATA and each.time == training_time}
    pairs = zip(data.ids, data.keys, strict=True)
    return list(dict.fromkeys(id for id, key in pairs if id in gone or picture_of(key) in moved))
