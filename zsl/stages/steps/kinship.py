"""Knowing a catalogue and its classes again, after a move, a renaming or a cut."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import torch

from zsl.data.catalogue import Catalogue
from zsl.data.vectors import Vectors
from zsl.names import name_key
from zsl.options import absolute
from zsl.storage.examples import load_examples
from zsl.storage.ledger import Ledger, Profile, Space, Traits, mark_of
from zsl.storage.run import Record, Run
from zsl.storage.weights import load_trained
from zsl.storage.workspace import Workspace

MARKS_PER_CLASS = 8
CPU = torch.device("cpu")


@dataclass(frozen=True)
class Kinship:
    """How a training relates to a catalogue that was known before."""

    share: float  # of the smaller one's classes that both have
    names: dict[str, str]  # the training's name of each class, by the key of any name that it has had
    merged: Profile

    @property
    def is_same(self) -> bool:
        return self.share >= 0.5

    def name(self, before: str) -> str:
        return self.names.get(name_key(before), before)


def profile_of_data(record: Record, catalogue: Catalogue, vectors: Vectors) -> Profile:
    parts = ((features, catalogue.labels[places]) for places, features in vectors.select(catalogue.rows))
    return _profile(record, catalogue.descriptions, parts)


def profile_of_run(run: Run) -> Profile:
    features, labels = load_examples(run, CPU)
    descriptions = load_trained(run, CPU).attributes.numpy()[:, : len(run.record.attributes)]
    return _profile(run.record, descriptions, [(features.numpy(), labels.numpy())])


def _profile(record: Record, descriptions: np.ndarray, parts: Iterable[tuple[np.ndarray, np.ndarray]]) -> Profile:
    classes = [
        Traits([name], "" if np.isnan(row).all() else mark_of(np.nan_to_num(row.astype(np.float32), nan=np.inf)))
        for name, row in zip(record.classes, descriptions, strict=True)
    ]
    for features, labels in parts:
        for photo, label in zip(features[:, : record.n_backbone_features], labels.tolist(), strict=True):
            classes[label].marks.append(mark_of(photo))
    given = (record.settings[name] for name in ("data", "attributes"))
    return Profile([path for path in given if path and str(absolute(path)) == path], Space.of(record), classes)


def kinship(known: Profile | None, new: Profile) -> Kinship:
    """Under the same paths, any likeness of two classes counts. Elsewhere a name alone is not enough."""
    known = known or replace(new, classes=[])
    has_same_path, has_same_space = not set(known.paths).isdisjoint(new.paths), known.space.shares_backbone(new.space)
    by_name = {name_key(each.names[0]): each for each in new.classes}
    by_mark = {mark: each.names[0] for each in new.classes for mark in each.marks}
    old_names = {name_key(name) for each in known.classes for name in each.names}
    n_alike = Counter(each.row for each in new.classes)
    by_row = {
        each.row: each for key, each in by_name.items() if each.row and n_alike[each.row] == 1 and key not in old_names
    }
    names: dict[str, str] = {}
    shared, classes = set(), []
    for old in known.classes:
        namesake = next((by_name[key] for key in map(name_key, reversed(old.names)) if key in by_name), None)
        votes = Counter(by_mark[mark] for mark in old.marks if mark in by_mark)
        heirs = [by_name[name_key(name)] for name, count in votes.items() if 2 * count > len(old.marks)]
        if not (now := namesake or next(iter(heirs), by_row.get(old.row))):
            classes.append(old)
            continue
        name, are_both_described = now.names[0], bool(old.row and now.row)
        can_tell = are_both_described or (has_same_space and old.marks and now.marks)
        if has_same_path or (
            namesake and (name in votes or (are_both_described and old.row == now.row) or not can_tell)
        ):
            shared.add(name)
        names |= dict.fromkeys(map(name_key, old.names), name)
        classes.append(
            Traits([*(each for each in old.names if each != name), name], now.row or old.row, now.marks or old.marks)
        )
    matched = set(names.values())
    classes += [each for each in new.classes if each.names[0] not in matched]
    classes = [replace(each, marks=sorted(each.marks)[:MARKS_PER_CLASS]) for each in classes]
    merged = Profile(list(dict.fromkeys([*known.paths, *new.paths])), new.space, classes)
    share = len(shared) / max(1, min(len(known.classes), len(new.classes)))
    return Kinship(share, names | {key: each.names[0] for key, each in by_name.items()}, merged)


def find_catalogue(workspace: Workspace, new: Profile, known_as: str | None = None) -> tuple[str | None, Kinship]:
    """The catalogue of the record of additions that this is, if any."""
    ledger = Ledger(workspace)
    candidates = [known_as] if known_as in ledger.catalogues() and known_as else ledger.catalogues()
    found = [(id, kinship(ledger.profile(id) or _from_runs(workspace, id), new)) for id in candidates]
    found = [(id, kin) for id, kin in found if kin.is_same or id == known_as]
    return max(found, key=lambda each: each[1].share) if found else (None, kinship(None, new))


def _from_runs(workspace: Workspace, catalogue: str) -> Profile | None:
    runs = (run for run in reversed(workspace.runs()) if not run.fault() and run.record.catalogue == catalogue)
    return next(map(profile_of_run, runs), None)
