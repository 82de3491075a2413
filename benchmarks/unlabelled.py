"""What a pile of unlabelled photos earns and costs, and how the small model fares: docs/evidence/unlabelled.md.

python -m benchmarks.unlabelled DATA [--tables gains safety small terms photos cost] [--catalogues …] [--validation]

DATA is as for benchmarks.learning. Every scored photo is outside the pile. The constants were chosen with
`--validation`, which scores no test photo, on dogs, signs, weeds and CUB. Grocery and traps had no say.
Each case's figures are kept in `--results`, so that a stopped run goes on.
"""

import argparse
import json
import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn.functional import normalize

import zsl
from benchmarks import pile_photos
from benchmarks.learning import folds_by_sequence
from benchmarks.names import quick_trainings, read_catalogue, show
from benchmarks.pile_peers import PEERS
from zsl.data.catalogue import Catalogue
from zsl.data.photo_set import EVENT, PhotoSet
from zsl.names import name_key
from zsl.registry import BACKBONE, SMALL, TERMS, VLM, WHOLE, WITHOUT_VLM
from zsl.storage.workspace import Workspace
from zsl.training.fitting import Trained, fit_catalogue
from zsl.training.teaching import taught_by
from zsl.training.unlabelled import sampled
from zsl.zero_shot.spaces import Views

CATALOGUES = ("cub", "signs", "grocery", "dogs", "weeds", "traps")
UNEVEN = ("weeds", "traps")  # Their whole piles have the natural shares.
SHOTS, PILE_SHARE, N_TRAP_FOLDS = (0, 1, 4), 0.7, 5
WHOLE_PILE, QUARTER, LOOKALIKES = "whole", "a quarter of the classes", "a third lookalike strangers"
PILES = ("3 per class", "skewed 20 to 1", QUARTER, "a third far strangers", LOOKALIKES)
SEEN_SHARE = 0.75  # of the classes, in the table of terms

Figures = dict[str, float]


@dataclass(frozen=True)
class Split:
    catalogue: Catalogue
    pool: pd.DataFrame  # The first photos of each class may be labelled, and the others are the pile.
    test: pd.DataFrame

    def without(self, names: list[str]) -> "Split":
        """The catalogue lacks these classes, and the pool still has their photos."""
        kept = {name: each for name, each in self.catalogue.classes.items() if name not in names}
        return Split(self.catalogue.with_classes(kept), self.pool, self.test[~self.test.label.isin(names)])

    @cached_property
    def order(self) -> list[str]:
        return np.random.default_rng(0).permutation(self.catalogue.names).tolist()

    def is_labelled(self, shot: int) -> pd.Series:
        return (self.pool.groupby("label").cumcount() < shot) & self.pool.label.isin(self.catalogue.names)

    def trained(self, is_labelled: pd.Series) -> Trained:
        photos = photo_set(self.pool[is_labelled])
        photos = photos if len(photos) else photos.in_views([VLM])
        return fit_catalogue(self.catalogue, photos, "weighted", 0, torch.device("cpu"))

    @cached_property
    def views(self) -> Views:
        return {view: torch.from_numpy(each) for view, each in photo_set(self.test).take().items()}

    def scores(self, trained: Trained, fit: str = WHOLE) -> Tensor:
        classifier = trained.fits[fit].classifier
        return classifier.scores(classifier.embed(self.views))

    def accuracy(self, scores: Tensor, among: list[str] | None = None) -> float:
        """The mean over the classes, or over those `among` them, in percent."""
        is_right = self.test.label == np.array(self.catalogue.names)[scores.argmax(1).numpy()]
        return 100 * float(is_right.groupby(self.test.label).mean().reindex(among or self.catalogue.names).mean())


def photo_set(photos: pd.DataFrame) -> PhotoSet:
    views = {view: np.array([*photos[view]], np.float32).reshape(-1, n) for view, n in ((BACKBONE, 384), (VLM, 768))}
    return PhotoSet.of(list(photos.id), views, labels=list(photos.label)).keyed()


def with_pile(trained: Trained, photos: pd.DataFrame) -> Trained:
    pile = (
        photo_set(photos).having(labels="").knowing({EVENT: list(photos.event.fillna("")) if "event" in photos else []})
    )
    return taught_by(trained, pile[sampled(pile.keys)])


@dataclass(frozen=True)
class Bench:
    data: Path
    results: Path
    is_validation: bool

    @cache  # noqa: B019
    def splits(self, name: str) -> list[Split]:
        folder, sheet, events = self.data / name, self.data / name / "sheet.csv", None
        if name == "traps":
            frames, sheet = pd.read_csv(folder / "labels.csv"), pd.read_csv(sheet, index_col=0).drop("Empty")
            photos = pd.read_parquet(folder / "crops.parquet").sample(frac=1, random_state=0)
            photos["event"] = events = photos.id.str.rpartition("/")[0]
            folds = photos.id.map(dict(zip(frames.file_name, folds_by_sequence(frames), strict=True)))
            pairs = [(photos[folds != fold], photos[folds == fold]) for fold in range(N_TRAP_FOLDS)]
        elif name in ("signs", "weeds"):
            pool, test = (pd.read_parquet(folder / f"{part}.parquet") for part in ("train", "test"))
            pairs = [(pool.sample(frac=1, random_state=0), test)]
        else:
            photos, sheet, _ = read_catalogue(self.data, name)
            pairs = [divided(photos.sample(frac=1, random_state=0))]
        pairs = [divided(pool) for pool, _ in pairs] if self.is_validation and events is None else pairs
        if not (workspace := Workspace(self.results / name)).published():
            zsl.train(attributes=sheet, workspace=workspace.path)
        catalogue = workspace.find().catalogue()
        spelling = {name_key(each): each for each in catalogue.names}
        return [
            Split(catalogue, *(each.assign(label=each.label.map(name_key).map(spelling)) for each in pair))
            for pair in pairs
        ]

    def kept(self, key: str, name: str, measure: Callable[[Split], Figures]) -> Figures:
        """The mean over the catalogue's splits."""
        file = self.results / f"{'validation-' * self.is_validation}{name}-{key}.json"
        if not file.exists():
            file.write_text(pd.DataFrame(map(measure, self.splits(name))).mean().to_json())
        return json.loads(file.read_text())

    def case(self, name: str, shot: int) -> Figures:
        strangers = self.splits("dogs" if name != "dogs" else "grocery")[0].pool
        return self.kept(str(shot), name, lambda split: measure_case(split, shot, strangers))


def divided(photos: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    classes = photos.groupby("label")
    is_first = classes.cumcount() < PILE_SHARE * classes.label.transform("size")
    return photos[is_first], photos[~is_first]


def measure_case(split: Split, shot: int, strangers: pd.DataFrame) -> Figures:
    plain, pile = split.trained(split.is_labelled(shot)), split.pool[~split.is_labelled(shot)]
    before, taught, n_class = split.scores(plain), with_pile(plain, pile), len(split.order)
    figures = {"no pile": split.accuracy(before), WHOLE_PILE: split.accuracy(after := split.scores(taught))}
    figures |= {name: taught.unlabelled.get(name, 0) for name in ("evenness", "trust", "n_used")}
    figures |= {peer: split.accuracy(scores) for peer, scores in peers(split, plain, pile)}
    figures |= small_figures(split, taught, after)
    chance, place = np.random.default_rng(0).random(len(pile)), pile.label.map(split.order.index)
    present = split.order[: max(2, n_class // 4)]
    piles = (
        pile[chance < 3 * n_class / len(pile)],
        pile[chance < 20.0 ** (-place / (n_class - 1))],
        pile[pile.label.isin(present)],
        pd.concat([pile, strangers.head(len(pile) // 2)]),
    )
    for title, photos in zip(PILES, piles, strict=False):
        figures[title] = split.accuracy(scores := split.scores(with_pile(plain, photos))) - figures["no pile"]
        if title == QUARTER:
            figures["present"] = split.accuracy(scores, present) - split.accuracy(before, present)
            for peer, scores in peers(split, plain, photos):
                figures[f"{peer}, quarter"] = split.accuracy(scores) - figures["no pile"]
                figures[f"{peer}, present"] = split.accuracy(scores, present) - split.accuracy(before, present)
    fewer = split.without(split.order[: n_class // 3])
    plain = fewer.trained(fewer.is_labelled(shot))
    taught = with_pile(plain, fewer.pool[~fewer.is_labelled(shot)])
    return figures | {LOOKALIKES: fewer.accuracy(fewer.scores(taught)) - fewer.accuracy(fewer.scores(plain))}


def peers(split: Split, plain: Trained, pile: pd.DataFrame) -> Iterator[tuple[str, Tensor]]:
    classifier, texts = plain.whole.classifier, torch.from_numpy(split.catalogue.text_vectors()[:, 0])
    views = {view: torch.from_numpy(each) for view, each in photo_set(pile).take().items()}
    first = classifier.scores(classifier.embed(views)).log_softmax(1).clamp(min=-40)
    for name, peer in PEERS.items() if len(pile) >= 10 else ():
        likelihood = peer(normalize(views[VLM], dim=1), first, texts)
        yield name, split.scores(plain) + likelihood(normalize(split.views[VLM], dim=1))


def small_figures(split: Split, taught: Trained, full: Tensor) -> Figures:
    if not (fit := next((each for each in (SMALL, WITHOUT_VLM) if each in taught.fits), None)):
        return {}
    scores, views = split.scores(taught, fit), {BACKBONE: split.views[BACKBONE]}
    figures = {"small": split.accuracy(scores)}
    if taught.cascade:
        is_kept = taught.cascade.keeps(scores, taught.familiarity(fit)(views, taught.fits[fit].classifier.known))
        figures["cascade"] = split.accuracy(scores.where(is_kept[:, None], full))
        figures["handed on"] = 100 * float((~is_kept).float().mean())
    return figures


def cases(bench: Bench, names: list[str]) -> Iterator[tuple[str, int, Figures]]:
    return ((name, shot, bench.case(name, shot)) for name in names for shot in SHOTS)


def cells(figures: Figures, titles: list[str], form: str = ".1f") -> list[str]:
    return ["–" if figures.get(title) is None else format(figures[title], form) for title in titles]


def gains(bench: Bench, names: list[str]) -> None:
    show("catalogue", "labels", "no pile", "with the pile", *PEERS, "evenness", "trust")
    for name, shot, each in cases(bench, names):
        show(name, shot, *cells(each, ["no pile", WHOLE_PILE, *PEERS]), *cells(each, ["evenness", "trust"], ".2f"))


def safety(bench: Bench, names: list[str]) -> None:
    titles = [*PILES, "present", *(f"{peer}, {part}" for peer in PEERS for part in ("quarter", "present"))]
    show("catalogue", "labels", *titles)
    for name, shot, each in cases(bench, names):
        show(name, shot, *cells(each, titles, "+.1f"))


def small(bench: Bench, names: list[str]) -> None:
    show("catalogue", "labels", "full, no pile", "full", "small", "cascade", "handed on, %")
    for name, shot, each in cases(bench, names):
        show(name, shot, *cells(each, ["no pile", WHOLE_PILE, "small", "cascade", "handed on"]))


def measure_terms(split: Split, left_out: str) -> Figures:
    """With four labels for three quarters of the classes, and with one label for all. The weights are learnt again."""
    seen, unseen = (list(each) for each in np.split(split.order, [int(SEEN_SHARE * len(split.order))]))
    figures = {}
    with patch.dict(TERMS):
        TERMS.pop(left_out, None)
        for title, labelled in (
            ("unseen", split.is_labelled(4) & split.pool.label.isin(seen)),
            ("one", split.is_labelled(1)),
        ):
            plain = split.trained(labelled)
            with patch("zsl.training.teaching._with_small", lambda trained, taught: trained):
                taught = with_pile(plain, split.pool[~labelled])
            for suffix, scores in (("", split.scores(plain)), (", pile", split.scores(taught))):
                of_seen, of_unseen = split.accuracy(scores, seen), split.accuracy(scores, unseen)
                harmonic = 2 * of_seen * of_unseen / (of_seen + of_unseen)
                figures[title + suffix] = harmonic if title == "unseen" else split.accuracy(scores)
    return figures


def terms(bench: Bench, names: list[str]) -> None:
    """On validation photos, since this table decides which terms stay. Tables lack the middle and frame views."""
    bench, names = replace(bench, is_validation=True), [name for name in names if name not in UNEVEN]

    def measured(term: str) -> pd.DataFrame:
        return pd.DataFrame([bench.kept(f"without {term}", n, lambda s: measure_terms(s, term)) for n in names])

    show("term", "a quarter unseen", "with a pile", "one label", "with a pile", "most in any case")
    for term in (term for term in TERMS if "middle" not in term and "frame" not in term):
        earned = measured("nothing") - measured(term)
        show(term, *(f"{each:+.1f}" for each in (*earned.mean(), earned.max(axis=None))))


TABLES: dict[str, Callable[[Bench, list[str]], None]] = {
    "gains": gains,
    "safety": safety,
    "small": small,
    "terms": terms,
    "photos": lambda bench, names: pile_photos.on_photos(bench.data, bench.results),
    "cost": lambda bench, names: pile_photos.cost(bench.data, bench.results),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=TABLES)
    parser.add_argument("--catalogues", nargs="+", choices=CATALOGUES, default=CATALOGUES)
    parser.add_argument("--validation", action="store_true", help="score a part of the pool, and no test photo")
    parser.add_argument("--results", type=Path, default=Path("workspace/unlabelled"))
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    arguments.results.mkdir(parents=True, exist_ok=True)
    with quick_trainings(None):
        for table in arguments.tables:
            TABLES[table](Bench(arguments.data, arguments.results, arguments.validation), arguments.catalogues)
            print()


if __name__ == "__main__":
    main()
