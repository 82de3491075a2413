"""From a catalogue's record of additions to what one run holds of them."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import torch

from features.errors import ZslError
from zsl.data.catalogue import Catalogue
from zsl.data.class_texts import ClassText
from zsl.data.sheets.attributes import Attribute, vectorise
from zsl.data.sheets.cells.units import factor, unit_key
from zsl.data.sheets.sheet import Description
from zsl.names import listing, name_key
from zsl.options import HardwareOptions
from zsl.stages.steps.data_photos import DataPhotos
from zsl.stages.steps.describer import Describer
from zsl.stages.steps.inputs import InputReader
from zsl.stages.steps.kinship import Kinship, find_catalogue
from zsl.storage.additions import Addition, Correction, load_additions
from zsl.storage.ledger import ADDED, GIVEN, TRAINING, Entry, Ledger, Photo, Profile, Row, Space
from zsl.storage.run import Record, Run
from zsl.storage.workspace import Workspace

log = logging.getLogger("zsl")


@dataclass(frozen=True)
class Inheritance:
    """The additions that stand for a catalogue. Of two words on one photo or class, the later counts."""

    ledger: Ledger
    catalogue: str | None = None  # None until something is added to it
    kinship: Kinship | None = None
    entries: list[Entry] = field(default_factory=list)

    @classmethod
    def of(
        cls, workspace: Workspace, profile: Profile, known_as: str | None = None, without: str | None = None
    ) -> Self:
        ledger, (catalogue, kinship) = Ledger(workspace), find_catalogue(workspace, profile, known_as)
        if not catalogue:
            return cls(ledger, None, kinship)
        ids = set(ledger.standing(catalogue))
        held = {
            id for run in workspace.readable_runs() if run.record.catalogue == catalogue for id in run.record.entries
        }
        ids |= held - set(ledger.ids(catalogue))  # Reading says that they are lost.
        return cls(ledger, catalogue, kinship, [ledger.entry(catalogue, id) for id in sorted(ids - {without})])

    @classmethod
    def for_training(cls, workspace: Workspace, profile: Callable[[], Profile]) -> Self:
        ledger = Ledger(workspace)
        if not ledger.catalogues():
            return cls(ledger)
        found, published = cls.of(workspace, profile()), workspace.published()
        found.keep_profile()
        held = ledger.held_by(published) if published else []
        if published and held and ledger.owner(held[0]) != found.catalogue:
            added = listing(dict.fromkeys(each["name"] for each in published.record.additions)) or "the decisions"
            log.warning(
                "This is another catalogue than that of run %s, so %s stays with that one. To bring it here, use "
                "`zsl add --restore ID` with %s.",
                published.id,
                added,
                listing(held),
            )
        return found

    def keep_profile(self) -> None:
        if self.catalogue and self.kinship:
            self.ledger.keep_profile(self.catalogue, self.kinship.merged)

    def name_now(self, name: str) -> str:
        return self.kinship.name(name) if self.kinship else name

    def decisions(self) -> list[tuple[Entry, Photo]]:
        """Those that change a training photo's label."""
        latest = {
            photo.id: (entry, photo) for entry in self.entries for photo in entry.photos if photo.origin == TRAINING
        }
        return [(entry, photo) for entry, photo in latest.values() if photo.label != photo.was]

    def photos(self) -> dict[str, tuple[Entry, Photo, np.ndarray]]:
        """By key, the added photos with their latest labels, the entries that brought them, and their features."""
        found = {}
        for entry in self.entries:
            features = iter(entry.features)
            for photo in entry.photos:
                label = photo.label and self.name_now(photo.label)
                if photo.is_new:
                    found[photo.key] = entry, replace(photo, label=label), next(features)
                elif photo.origin == ADDED and photo.key in found:
                    first, before, vector = found[photo.key]
                    found[photo.key] = first, replace(before, label=label), vector
        return found

    def recorded(self, record: Record) -> Record:
        """With the entries and decisions. A run without photos takes on the backbone of the first added ones."""
        photos = self.photos()
        decided = {}
        for photo in (photo for entry in self.entries for photo in entry.photos if photo.origin != GIVEN):
            if photo.origin == TRAINING:
                decided[photo.id] = {"label": photo.label and self.name_now(photo.label)}
            elif photo.key in photos:
                now = photos[photo.key][1]
                decided[known_id(now)] = {"label": now.label, "key": now.key}
        record = replace(
            record, catalogue=self.catalogue, entries=[each.id for each in self.entries], decisions=decided
        )
        if record.n_backbone_features or not photos:
            return record
        space = next(iter(photos.values()))[0].space
        settings, n_features = {"backbone": space.backbone}, space.n_backbone + record.n_vlm_features
        return replace(
            record, settings=record.settings | settings, backbone_key=space.backbone_key, n_features=n_features
        )

    def additions(
        self,
        record: Record,
        described: set[str],
        data: Callable[[], DataPhotos],
        corrections: list[Correction],
        earlier: Run | None,
        describer: Describer | None,
    ) -> list[Addition]:
        """Less what has since become part of the training data.

        `described` are the classes whose rows the training sheet has filled in. `earlier` may have features to spare.
        """
        nothing = torch.zeros(0, record.n_features)
        additions = [
            Addition(name, description, nothing, [], ClassText(**row.text) if row.text else None)
            for name, description, row in self._rows(record, described)
        ]
        additions += self._photos(record, data, earlier)
        named = {name_key(name) for name in [*record.classes, *(each.name for each in additions)]}
        others = dict.fromkeys(each.label for each in corrections if each.label and name_key(each.label) not in named)
        return with_text_vectors(additions + [Addition(name, {}, nothing, []) for name in others], describer)

    def _rows(self, record: Record, described: set[str]) -> Iterator[tuple[str, Description, Row]]:
        attributes = [Attribute(**each) for each in record.attributes]
        latest = {name_key(self.name_now(row.name)): (entry, row) for entry in self.entries for row in entry.rows}
        for entry, row in latest.values():
            name = self.name_now(row.name)
            if name in described:
                continue
            description = _in_units(entry, row, units_of(record))
            unread = [
                title for title, value in description.items() if np.isnan(vectorise([{title: value}], attributes)).all()
            ]
            if lost := [title for title in unread if name_key(title) in row.units]:
                log.warning('This sheet cannot read %s in the row added for "%s". Add it again.', listing(lost), name)
            elif len(unread) == len(description) and not record.n_vlm_features:
                log.warning('The row added for "%s" has no column of this sheet, and is not used. Add it again.', name)
            yield name, description, row

    def _photos(self, record: Record, data: Callable[[], DataPhotos], earlier: Run | None) -> Iterator[Addition]:
        standing = [each for each in self.photos().values() if each[1].label]
        if not standing:
            return
        photos, features = [photo for _, photo, _ in standing], self._features(record, standing, earlier)
        trained = set(record.classes)
        once_trained = {name_key(each.names[-1]) for each in self.kinship.merged.classes} if self.kinship else set()
        if strays := {
            str(each.label)
            for each in photos
            if each.label not in trained and name_key(str(each.label)) in once_trained
        }:
            log.warning(
                "The training data no longer has %s. The photos that were added keep that name.",
                listing(sorted(strays)),
            )
        has_twin = (
            data().holds(photos, features) if any(each.label in trained for each in photos) else [False] * len(photos)
        )
        groups: dict[tuple[str, bool], list[int]] = {}
        for row, photo in enumerate(photos):
            if not has_twin[row]:
                groups.setdefault((str(photo.label), bool(photo.file)), []).append(row)
        for (name, has_files), rows in groups.items():
            chosen = [photos[row] for row in rows]
            files, ids, keys = (
                [each.file for each in chosen if has_files],
                map(known_id, chosen),
                [each.key for each in chosen],
            )
            yield Addition(name, {}, torch.from_numpy(features[rows]), files, ids=list(ids), keys=keys)

    def _features(
        self, record: Record, photos: list[tuple[Entry, Photo, np.ndarray]], earlier: Run | None
    ) -> np.ndarray:
        """(n_photo, n_feature), as the run's models give them."""
        space, spare, files = Space.of(record), dict[str, np.ndarray](), {}
        if earlier and Space.of(earlier.record) == space:
            for each in load_additions(earlier, torch.device("cpu")):
                spare |= zip(each.keys, each.features.numpy(), strict=False)
        features = np.full((len(photos), record.n_features), np.nan, np.float32)
        for row, (entry, photo, vector) in enumerate(photos):
            same_backbone = entry.space.shares_backbone(space)
            if same_backbone and entry.space.vlm_key == space.vlm_key:
                features[row] = vector
            elif photo.key in spare:
                features[row] = spare[photo.key]
            elif (space.vlm_key or not same_backbone) and (file := self.ledger.file_of(photo)):
                files[str(row)] = file
            elif same_backbone and record.has_photos:
                features[row, : space.n_backbone] = vector[: space.n_backbone]
            else:
                raise _not_at_hand(entry, photo)
        if files:
            vectors = InputReader(record).embed(files, HardwareOptions.pick(record.settings))
            if unread := files.keys() - vectors.ids:
                raise _not_at_hand(*photos[int(min(unread))][:2])
            features[list(map(int, vectors.ids))] = vectors.whole()
        return features


def described_classes(catalogue: Catalogue) -> set[str]:
    """Those of which the training sheet says something. Its word takes the place of an added row."""
    is_blank, prose = np.isnan(catalogue.descriptions).all(1), catalogue.sheet.prose if catalogue.sheet else {}
    return {
        name
        for name, blank in zip(catalogue.names, is_blank, strict=True)
        if not blank or (name in prose and not catalogue.attributes)
    }


def known_id(photo: Photo) -> str:
    """An added photo's id among the photos that a run knows."""
    return photo.file or f"{ADDED}:{photo.id}"


def with_text_vectors(additions: list[Addition], describer: Describer | None) -> list[Addition]:
    texts = [each.text or ClassText.of(each.name) for each in additions]
    vectors = describer.classes(texts) if describer and additions else np.zeros((len(additions), 0), np.float32)
    return [replace(each, text_vectors=torch.from_numpy(row)) for each, row in zip(additions, vectors, strict=True)]


def units_of(record: Record) -> dict[str, str]:
    """By the key of each attribute column; "" for none."""
    stated = {title: reading.get("stated_unit", "") for title, reading in record.columns.items()}
    return {
        name_key(each["column"]): unit_key(each.get("unit") or stated.get(each["column"], ""))
        for each in record.attributes
    }


def _in_units(entry: Entry, row: Row, units: dict[str, str]) -> Description:
    converted: dict[str, Any] = dict(row.description)
    for title, value in row.description.items():
        before, now = row.units.get(name_key(title)), units.get(name_key(title))
        if before is None or now is None or before == now or isinstance(value, list):
            continue
        if not (scale := factor(before, now)):
            raise ZslError(
                f'The row added for "{row.name}" has "{title}" in {before or "no unit"}, and the sheet now has it in '
                f"{now or 'no unit'}. Put the row in the sheet, or take it back with: zsl add --undo {entry.id}"
            )
        converted[title] = (
            {end: each * scale for end, each in value.items()} if isinstance(value, dict) else value * scale
        )
    return converted


def _not_at_hand(entry: Entry, photo: Photo) -> ZslError:
    problem = (
        f"{photo.file} is gone or has changed. Put it back" if photo.file else "They came as features. Use their models"
    )
    return ZslError(
        f'The photos added to "{photo.label}" are needed again for other models. {problem}, or take them back with: '
        f"zsl add --undo {entry.id}"
    )
