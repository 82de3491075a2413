"""Accuracy from 0 to 16 photos per class, beside five simple peers: the plot and the tables of docs/evidence/curves.md.

python -m benchmarks.curves DATA [--catalogues grocery dogs …] [--results FOLDER] [--plot docs/pictures/curves.png]

DATA is as for benchmarks.learning. Each draw's figures are kept in FOLDER, so that a stopped run goes on.
This scores the test photos: choose nothing by it.
"""

import argparse
import json
import logging
import warnings
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.preprocessing import normalize

import zsl
from benchmarks.learning import folds_by_sequence
from benchmarks.names import quick_trainings, read_catalogue, show
from zsl.names import name_key
from zsl.registry import VIEWS, VLM
from zsl.storage.workspace import Workspace

SHOTS, FEW, N_DRAWS = (0, 1, 2, 4, 8, 16), [1, 2, 4], 5
POOLS = {"grocery": 16, "dogs": 16, "cub": 32}  # photos per class to draw from; the others are the test photos
TITLES = {
    "grocery": "81 grocery products",
    "dogs": "116 dog breeds",
    "cub": "200 bird species",
    "traps": "20 species on camera traps",
    "signs": "43 road signs",
    "signs-photos": "the signs, with the middle view",
}
OURS, NAMES, SUM = "zsl", "names alone", "discriminant + names"
COLOURS = {
    NAMES: "#8a949e",
    "nearest mean": "#8fb8d8",
    "linear probe": "#5aa469",
    "discriminant": "#2a6f97",
    SUM: "#7b4fa0",
    OURS: "#d9730d",
}
SHARES = np.logspace(-3, 1, 9)  # of the discriminant in the sum


class Draw(NamedTuple):
    pool: pd.DataFrame  # in the order in which its photos are given
    test: pd.DataFrame
    sheet: pd.DataFrame | Path

    def given(self, shot: int) -> pd.Series:
        return self.pool.groupby("label").cumcount() < shot


def draws(data: Path, name: str, results: Path) -> Iterator[Draw]:
    if name == "traps":  # Each draw tests another fifth of the sequences.
        frames = pd.read_csv(data / "traps/labels.csv")
        fold_of = dict(zip(frames.file_name, folds_by_sequence(frames), strict=True))
        boxes, sheet = pd.read_parquet(data / "traps/crops.parquet"), pd.read_csv(data / "traps/sheet.csv", index_col=0)
        for number in range(N_DRAWS):
            is_test = boxes.id.map(fold_of) == number
            yield Draw(boxes[~is_test].sample(frac=1, random_state=number), boxes[is_test], sheet.drop("Empty"))
        return
    if name in POOLS:
        features, sheet, _ = read_catalogue(data, name)
        features = features.sample(frac=1, random_state=0)
        is_test = features.groupby("label").cumcount() >= POOLS[name]
        pool, test = features[~is_test], features[is_test]
    elif name == "signs":
        pool, test = (pd.read_parquet(data / f"signs/{part}.parquet") for part in ("train", "test"))
    else:
        pool, test = (extracted(data / "signs/photos" / part, results / part) for part in ("train", "test"))
    for number in range(N_DRAWS):
        yield Draw(pool.sample(frac=1, random_state=number), test, sheet if name in POOLS else data / "signs/sheet.csv")


def extracted(photos: Path, workspace: Path) -> pd.DataFrame:
    """A feature table with all the views that zsl takes from photos."""
    if not Workspace(workspace).published():
        zsl.train(photos, workspace=workspace)
    found = Workspace(workspace).find().photos()
    return pd.DataFrame(
        {"id": found.ids, "label": found.labels} | {view: [*each] for view, each in found.take().items()}
    )


class Peers:
    """On the photos' unit vectors side by side, and the prompted names' vectors that zsl has too."""

    def __init__(self, given: pd.DataFrame, workspace: Path) -> None:
        catalogue = Workspace(workspace).find().catalogue()
        self.numbers = {name_key(name): number for number, name in enumerate(catalogue.names)}
        self.texts, self.given = catalogue.text_vectors()[:, 0], given

    def labels(self, names: pd.Series | list[str]) -> np.ndarray:
        return np.array([self.numbers[name_key(name)] for name in names])

    def by_names(self, photos: pd.DataFrame) -> np.ndarray:
        return 100 * normalize(np.stack(photos[VLM]).astype(np.float32)) @ self.texts.T

    def gaussian(self, photos: pd.DataFrame) -> np.ndarray:
        """Wang et al.'s discriminant, (n_photo, n_class). One photo per class leaves their ridge alone."""
        points, labels = _points(self.given), self.labels(self.given.label)
        means = pd.DataFrame(points).groupby(labels).mean().to_numpy()
        scatter, dim = (points - means[labels]).T @ (points - means[labels]), points.shape[1]
        ridge = scatter.trace() / (len(points) - 1) if len(points) > len(means) else points.var(0).sum()
        weights = dim * np.linalg.solve(scatter + ridge * np.eye(dim), means.T)
        return _points(photos) @ weights - (means.T * weights).sum(0) / 2

    def best_share(self, spare: pd.DataFrame) -> float:
        """As in their paper, on validation photos. These are labels that zsl is not given."""
        names, gaussian, labels = self.by_names(spare), self.gaussian(spare), self.labels(spare.label)
        return max(SHARES, key=lambda share: ((names + share * gaussian).argmax(1) == labels).mean())

    def answers(self, test: pd.DataFrame, share: float) -> Iterator[tuple[str, np.ndarray]]:
        yield NAMES, self.by_names(test).argmax(1)
        if not len(self.given):
            return
        points, labels, asked = _points(self.given), self.labels(self.given.label), _points(test)
        means = pd.DataFrame(points).groupby(labels).mean().to_numpy()
        yield "nearest mean", (asked @ means.T - (means**2).sum(1) / 2).argmax(1)
        yield "linear probe", LogisticRegression(C=100, max_iter=1000).fit(points, labels).predict(asked)
        if len(points) > len(means):
            yield "discriminant", LinearDiscriminantAnalysis("lsqr", 0.5).fit(points, labels).predict(asked)
        yield SUM, (self.by_names(test) + share * self.gaussian(test)).argmax(1)


def _points(photos: pd.DataFrame) -> np.ndarray:
    return np.hstack([normalize(np.stack(photos[view]).astype(np.float32)) for view in VIEWS if view in photos])


def measure(draw: Draw, shot: int) -> dict[str, float]:
    given = draw.pool[draw.given(shot)]
    with TemporaryDirectory() as workspace:
        model = zsl.train(given if shot else None, attributes=draw.sheet, workspace=workspace)
        ours, peers = model.classify(draw.test, top=1, unknown=0), Peers(given, Path(workspace))
        # At 16 photos none is spare, so the share is that for 8.
        is_given = draw.given(min(shot, 8))
        share = Peers(draw.pool[is_given], Path(workspace)).best_share(draw.pool[~is_given]) if shot else 0
    answers = {OURS: peers.labels(ours["class_name"].to_pylist()), **dict(peers.answers(draw.test, share))}
    return {name: 100 * balanced_accuracy_score(peers.labels(draw.test.label), each) for name, each in answers.items()}


def curve(data: Path, name: str, results: Path) -> pd.DataFrame:
    """A row for each number of photos, and a column for each method."""
    rows = []
    for draw in draws(data, name, results):
        for shot in SHOTS:
            # Draws of the same photos are measured once.
            ids = pd.concat([draw.pool.id[draw.given(shot)], "test " + draw.test.id]).to_numpy()
            file = results / f"{name}-{shot}-{pd.util.hash_array(ids).sum():x}.json"
            if not file.exists():
                file.write_text(json.dumps(measure(draw, shot)))
            rows.append({"shot": shot} | json.loads(file.read_text()))
    return pd.DataFrame(rows).groupby("shot").mean()


def plot(curves: dict[str, pd.DataFrame], path: Path) -> None:
    figure = Figure(figsize=(10, 6), layout="constrained")
    for axes, (name, each) in zip(figure.subplots(2, 3).flat, curves.items(), strict=False):
        for method, colour in COLOURS.items():
            axes.plot(each[method].to_numpy(), ".-", color=colour, label=method, lw=2.6 if method == OURS else 1.2)
        axes.set_xticks(range(len(SHOTS)), map(str, SHOTS))
        axes.set_title(TITLES[name], loc="left", size=11)
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(axis="y", alpha=0.25)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=6, frameon=False, reverse=True)
    figure.supxlabel("Photos per class", size=11)
    figure.supylabel("Accuracy per class, %", size=11)
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--catalogues", nargs="+", choices=TITLES, default=TITLES)
    parser.add_argument("--results", type=Path, default=Path("workspace/curves"))
    parser.add_argument("--plot", type=Path)
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore", UserWarning)  # scikit-learn's, about classes of one photo
    arguments.results.mkdir(parents=True, exist_ok=True)
    with quick_trainings(None):
        curves = {name: curve(arguments.data, name, arguments.results) for name in arguments.catalogues}
    show("zsl / the best peer", *SHOTS, "fewer errors at 1, 2 and 4")
    for name, each in curves.items():
        best = each.drop(columns=OURS).max(axis=1)
        fewer = (1 - (100 - each[OURS]) / (100 - best))[FEW].mean()
        show(TITLES[name], *(f"{each[OURS][shot]:.1f} / {best[shot]:.1f}" for shot in SHOTS), f"{fewer:.0%}")
    if arguments.plot:
        plot(curves, arguments.plot)


if __name__ == "__main__":
    main()
