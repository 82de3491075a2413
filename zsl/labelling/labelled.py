"""What a model is a function of: a run's sheet and DATA, with the log laid over them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from zsl.data.catalogue import Catalogue
from zsl.data.labels import Entry, in_present_names, with_labels, with_rows
from zsl.data.photo_set import ADDED, INBOX, TRAINING, PhotoSet
from zsl.data.renames import new_names
from zsl.embedding.embedder import Embedder
from zsl.labelling.brought import brought_photos
from zsl.names import listing, name_key
from zsl.options import HardwareOptions
from zsl.storage.inbox import Inbox
from zsl.storage.present import entries_of
from zsl.storage.run import Run
from zsl.storage.workspace import Workspace


@dataclass(frozen=True)
class Labelled:
    """Everything here has the classes' present names."""

    run: Run
    entries: list[Entry]
    catalogue: Catalogue
    data: PhotoSet  # with DATA's own labels
    brought: PhotoSet
    photos: PhotoSet  # DATA's, then the added ones. One that is left out has no label.
    decided: set[str]  # the keys of those that someone has decided on

    @staticmethod
    def of(run: Run, entries: Sequence[Entry] | None = None, embedder: Embedder | None = None) -> "Labelled":
        """By default, as the run holds it."""
        record, entries = run.record, entries_of(run) if entries is None else entries
        catalogue, data = run.catalogue(), run.photos()
        renamed = new_names(catalogue.names, entries, record.settled_names, record.training)
        new = set(renamed.values()) - set(catalogue.names)
        catalogue, data = catalogue.renamed(renamed), data.relabelled(renamed)
        entries, hardware = in_present_names(entries), HardwareOptions(precision=record.settings["precision"])
        brought = brought_photos(entries, embedder or Embedder.of(run), data, hardware)
        photos, decided, lapsed = with_labels(
            data if len(data) else replace(data, views=brought.views), brought, entries
        )
        catalogue = with_rows(catalogue, entries, labels := sorted(set(photos.labels)), new)
        if lapsed:
            warning = f"The decisions on {listing(lapsed)} lapse, as those photos or their labels have changed."
            catalogue = replace(catalogue, warnings=[*catalogue.warnings, warning])
        spelling = {name_key(name): name for name in catalogue.names}
        photos = photos.relabelled({label: spelling[name_key(label)] for label in labels if label})
        return Labelled(run, entries, catalogue, data, brought, photos, decided)

    @cached_property
    def fitted(self) -> PhotoSet:
        return self.photos[self.photos.are(TRAINING, ADDED) & (self.photos.labels != "")]

    def inbox(self) -> PhotoSet:
        inbox = Inbox.of(Workspace.of(self.run))
        return inbox.photos(self.run.record.models).having(origins=INBOX) if inbox else self.photos[:0]

    def with_inbox(self, inbox: PhotoSet) -> PhotoSet:
        """Every id is distinct: a later photo whose id is taken has its origin before it, as in "inbox:Oak/1.jpg"."""
        photos, ids = PhotoSet.join([self.photos, inbox]), dict[str, None]()
        for id, origin in zip(photos.ids, photos.origins, strict=True):
            while id in ids:
                id = f"{origin}:{id}"
            ids[id] = None
        return photos.having(ids=list(ids))

    def shown(self, known: PhotoSet) -> PhotoSet:
        """Of `with_inbox`: without those that are left out, and the inbox's that have been dealt with."""
        dealt_with = self.decided.union(self.photos.keys[self.photos.are(ADDED) & (self.photos.labels != "")])
        is_open = known.are(INBOX) & np.array([key not in dealt_with for key in known.keys], bool)
        return known[(known.labels != "") | is_open]
