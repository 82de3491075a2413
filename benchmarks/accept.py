"""Whether `--accept`, the audit, the figures and the review's doubts hold: the tables of docs/evidence/accepting.md.

python -m benchmarks.accept DATA [--catalogues weeds signs …] [--trials random unseen …] [--draws 20] [--results FOLDER]

DATA has the six catalogues' feature tables. Each draw's figures are kept in FOLDER, so that a stopped run goes on.
This scores the test photos: choose nothing by it.
"""

import argparse
import json
import logging
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import cache
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

import zsl
from benchmarks.names import quick_trainings, read_catalogue, show
from zsl.data.photo_set import EVENT, PhotoSet
from zsl.names import name_key
from zsl.registry import WHOLE
from zsl.storage.inbox import Choice, Inbox
from zsl.storage.workspace import Workspace
from zsl.training.fitting import Trained

CATALOGUES = ("weeds", "signs", "traps", "grocery", "dogs", "cub")
VIEWS = ("embedding", "vlm_embedding")
PRECISION = 0.95
POOL, MAX_TEST, POOL_SHARE = 1000, 4000, 0.7  # Labels and the inbox come from the pool.
N_RANDOM, N_FEW, N_REVIEWED, N_AUDITED, N_SAMPLED = 600, 100, 200, 200, 100
MISFILED_CLASSES, MISFILED_PHOTOS = 10, 12  # of each class
N_ROUNDS = 10  # in which a whole pile would be labelled

Found = dict[str, Any]


class Draw(NamedTuple):
    pool: pd.DataFrame  # in a random order
    test: pd.DataFrame
    sheet: pd.DataFrame
    chance: np.random.Generator
    workspace: Path

    def train(self, photos: pd.DataFrame | None = None) -> zsl.Model:
        return zsl.train(photos, attributes=self.sheet, vlm="auto", workspace=self.workspace)


@cache
def read(data: Path, name: str) -> tuple[pd.DataFrame, pd.DataFrame | None, pd.DataFrame]:
    """The photos, any test photos of other occasions, and the sheet. Labels are spelt as in the sheet."""
    if name in ("grocery", "dogs", "cub"):
        *parts, sheet, _ = read_catalogue(data, name)
    else:
        files = ["crops"] if name == "traps" else ["train", "test"]
        parts = [pd.read_parquet(data / name / f"{file}.parquet") for file in files]
        parts = [part.assign(id=f"{file}/" + part.id) for file, part in zip(files, parts, strict=True)]
        sheet = pd.read_csv(data / name / "sheet.csv", index_col=0, dtype=str).drop("Empty", errors="ignore")
    spelling = {name_key(each): each for each in sheet.index}
    parts = [part.assign(label=part.label.map(name_key).map(spelling)) for part in parts]
    return (parts[0], parts[1], sheet) if name == "signs" else (pd.concat(parts, ignore_index=True), None, sheet)


def draw_of(data: Path, name: str, number: int, workspace: Path) -> Draw:
    (photos, test, sheet), chance = read(data, name), np.random.default_rng([number, CATALOGUES.index(name)])
    groups = photos.get("sequence", photos.id).factorize()[0]
    photos = photos.iloc[chance.permutation(groups.max() + 1)[groups].argsort(stable=True)]
    if test is None:
        pool = photos[: min(POOL, int(POOL_SHARE * len(photos)))]
        is_apart = ~photos.get("sequence", photos.id).isin(pool.get("sequence", pool.id))
        photos, test = pool, photos[is_apart][:MAX_TEST]
    return Draw(photos, test, sheet, chance, workspace)


@contextmanager
def as_inbox(draw: Draw) -> Iterator[None]:
    """The tables have no photos to put in a folder, so their vectors take the place of the inbox's stored ones."""
    views = {view: np.stack(draw.pool[view]).astype(np.float32) for view in VIEWS}
    # An audit's order depends on the keys alone, so with the same keys every draw would audit the same photos.
    keys = [draw.chance.bytes(32).hex() for _ in range(len(draw.pool))]
    photos = PhotoSet.of(list(draw.pool.id), views, keys=keys).knowing({EVENT: list(draw.pool.get("sequence", []))})
    stand_in = Inbox(Workspace(draw.workspace), draw.workspace)

    def stored(models: dict[str, Any], choose: Choice | None = None) -> PhotoSet:
        if not set(models) <= set(VIEWS):
            return PhotoSet.of([], {})
        return (photos[choose(photos.keys)] if choose else photos).in_views(list(models))

    with (
        patch.object(Inbox, "of", return_value=stand_in),
        patch.object(Inbox, "photos", side_effect=stored),
        patch("zsl.training.unlabelled.inbox_size", return_value=len(photos)),
    ):
        yield


def answers(model: zsl.Model, photos: pd.DataFrame, **options: Any) -> pd.DataFrame:
    rows = model.classify(photos[["id", *VIEWS]], top=1, **options).to_pandas().set_index("id").loc[photos.id]
    return rows.assign(is_right=rows.nearest_class.fillna(rows.class_name) == photos.label.to_numpy())


def accepted(model: zsl.Model, test: pd.DataFrame) -> Found:
    """The share that is accepted, how often that is right, and the most that any threshold could accept."""
    rows = answers(model, test, accept=PRECISION).sort_values("probability", ascending=False)
    is_enough = rows.is_right.expanding().mean() >= PRECISION
    return {
        "share": rows.accepted.mean(),
        "right": rows.is_right[rows.accepted].mean(),
        "hindsight": (np.flatnonzero(is_enough).max(initial=-1) + 1) / len(rows),
        "announced": model.acceptance(PRECISION)["share"],
    }


def per_class(model: zsl.Model, photos: pd.DataFrame, **options: Any) -> float:
    return float(model.evaluate(photos, **options)["seen"])


def answer(model: zsl.Model, draw: Draw, asked: pd.DataFrame) -> zsl.Model:
    """Plays a person who gives the rows of a review their true labels."""
    truth = draw.pool.set_index("id").label
    return model.add(labels=asked.assign(label=asked.id.map(truth))) if len(asked) else model


def questions(model: zsl.Model) -> pd.DataFrame:
    return model.review().to_pandas().query("reason in ('unknown', 'uncertain')")


def random_labels(draw: Draw) -> Found:
    return accepted(draw.train(draw.pool[:N_RANDOM]), draw.test)


def unseen_classes(draw: Draw) -> Found:
    """A quarter of the classes have no labels, and their photos occur among the test photos."""
    unseen = draw.chance.permutation(draw.sheet.index)[: len(draw.sheet) // 4]
    return accepted(draw.train(draw.pool[~draw.pool.label.isin(unseen)][:N_RANDOM]), draw.test)


def review_and_audit(draw: Draw) -> Found:
    with as_inbox(draw):
        model = draw.train()
        model = answer(model, draw, questions(model)[:N_REVIEWED])
        before = model.acceptance(PRECISION)["share"]
        model = answer(model, draw, model.review(reason="audit", accept=PRECISION, top=N_AUDITED).to_pandas())
        return accepted(model, draw.test) | {"before": before}


def audited_accuracy(draw: Draw) -> Found:
    """Of a sheet alone, whose truth is the whole inbox, and of the model that has learnt from the audit's answers."""
    with as_inbox(draw):
        first = draw.train()
        second = answer(first, draw, first.review(reason="audit", top=N_SAMPLED).to_pandas())
        found = {}
        for name, model, photos in (("sheet", first, draw.pool), ("taught", second, draw.test)):
            (low, high), truth = model.metrics["audit"]["interval"], answers(model, photos).is_right.mean()
            found |= {f"{name} holds": bool(low <= truth <= high), f"{name} width": high - low}
        return found


def few_labels(draw: Draw) -> Found:
    """The figures for the classes that have photos. Features without `vlm_embedding` get the fit without names."""
    figures = (model := draw.train(draw.pool[:N_FEW])).metrics
    (low, high), truth = figures["generalized"]["seen_interval"], per_class(model, draw.test)
    return {
        "with names": figures["evidence"]["both"]["seen"] - truth,
        "without names": figures["evidence"]["sheet"]["seen"] - per_class(model, draw.test.drop(columns=VIEWS[1])),
        "holds": bool(low <= truth <= high),
    }


def wrong_labels(draw: Draw) -> Found:
    classes = draw.chance.permutation(draw.sheet.index)[:MISFILED_CLASSES]
    photos = pd.concat([draw.pool, draw.test]).query("label in @classes").groupby("label").head(MISFILED_PHOTOS)
    labels = photos.label.to_numpy(object, copy=True)
    wrong = draw.chance.permutation(np.flatnonzero(labels != classes[0]))[: len(labels) // 6]
    for place, row in enumerate(wrong):
        labels[row] = draw.chance.choice(classes[classes != labels[row]]) if place % 2 else classes[0]
    model = draw._replace(sheet=draw.sheet.loc[classes]).train(photos.assign(label=labels))
    return {"found": photos.id.iloc[wrong].isin(model.review()["id"].to_pylist()[: len(photos) // 3]).mean()}


def whole_job(draw: Draw) -> Found:
    """Decisions for each 1,000 photos until the pile is right often enough. All three are told when to stop."""
    pile = draw.pool.set_index("id", drop=False)
    features = np.hstack([normalize(np.stack(pile[view]).astype(np.float32)) for view in VIEWS])

    def by_probe(is_random: bool) -> Callable[[list[str]], tuple[pd.Series, list[str]]]:
        def step(decided: list[str]) -> tuple[pd.Series, list[str]]:
            is_known, shuffled = pile.id.isin(decided), pile.id.sample(frac=1, random_state=0)
            if pile.label[is_known].nunique() < 2:
                return pile.label == "", list(shuffled.drop(decided))
            probe = LogisticRegression(C=100, max_iter=200).fit(features[is_known], pile.label[is_known])
            doubt = pd.Series(probe.predict_proba(features).max(1), pile.index).sort_values()
            return pile.label == probe.predict(features), list((shuffled if is_random else doubt).drop(decided).index)

        return step

    def by_zsl(decided: list[str]) -> tuple[pd.Series, list[str]]:
        nonlocal model, asked
        model = answer(model, draw, asked[asked.id.isin(decided)])
        asked = questions(model)
        return answers(model, pile.reset_index(drop=True)).is_right, list(asked.id)

    with as_inbox(draw):
        asked = questions(model := draw.train())
        ways = {"zsl": by_zsl, "probe, random": by_probe(True), "probe, least certain": by_probe(False)}
        return {name: 1000 * decisions_until_right(step, len(pile)) / len(pile) for name, step in ways.items()}


def decisions_until_right(step: Callable[[list[str]], tuple[pd.Series, list[str]]], n_photo: int) -> int:
    """`step` learns from the decided ids. It returns whether each answer is right, and the ids to ask about next."""
    decided: list[str] = []
    while True:
        is_right, order = step(decided)
        n_wrong = (~is_right.drop(decided)).sum()
        for id in order[: -(-n_photo // N_ROUNDS)]:
            if n_wrong <= (1 - PRECISION) * n_photo:
                return len(decided)
            decided.append(id)
            n_wrong -= not is_right[id]
        if n_wrong <= (1 - PRECISION) * n_photo:
            return len(decided)


def acceptance_cells(rows: pd.DataFrame) -> dict[str, str]:
    return {
        "draws that hold": f"{1 - (rows.right < PRECISION).mean():.0%}",
        "draws that accept": f"{(rows.share > 0).mean():.0%}",
        "right": f"{rows.right.mean():.1%}".replace("nan%", "–"),
        "accepted": f"{rows.share.mean():.0%}",
        "announced": f"{rows.announced.mean():.0%}",
        "with hindsight": f"{rows.hindsight.mean():.0%}",
        "ratio": f"{rows.share.mean() / rows.hindsight.mean():.2f}",
    }


def audit_cells(rows: pd.DataFrame) -> dict[str, str]:
    return {title: f"{rows[title].mean():.0%}" for title in rows}


def figure_cells(rows: pd.DataFrame) -> dict[str, str]:
    errors = {title: 100 * rows[title] for title in ("with names", "without names")}
    cells = {
        f"{title}: error (bias)": f"{each.abs().mean():.1f} ({each.mean():+.1f})" for title, each in errors.items()
    }
    return cells | {"interval holds": f"{rows.holds.mean():.0%}"}


TRIALS: dict[str, tuple[str, Callable[[Draw], Found], Callable[[pd.DataFrame], dict[str, str]]]] = {
    "random": (f"{N_RANDOM} random labels", random_labels, acceptance_cells),
    "unseen": ("a quarter of the classes without photos", unseen_classes, acceptance_cells),
    "audit": (f"{N_REVIEWED} labels from the review, {N_AUDITED} from the audit", review_and_audit, acceptance_cells),
    "interval": (f"an audit of {N_SAMPLED}", audited_accuracy, audit_cells),
    "figures": (f"{N_FEW} labels", few_labels, figure_cells),
    "wrong": ("wrong labels in the review's first third", wrong_labels, audit_cells),
    "job": ("decisions for each 1,000 photos", whole_job, lambda rows: {t: f"{rows[t].mean():.0f}" for t in rows}),
}


def full_model_alone(trained: Trained, taught: object) -> Trained:
    """Only the trial "figures" asks the smaller fits anything, and their folds take a third of the time."""
    return replace(trained, fits={WHOLE: trained.whole})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--catalogues", nargs="+", choices=CATALOGUES, default=CATALOGUES)
    parser.add_argument("--trials", nargs="+", choices=TRIALS, default=list(TRIALS))
    parser.add_argument("--draws", type=int, default=20)
    parser.add_argument("--results", type=Path)
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    warnings.filterwarnings("ignore", "The number of unique classes")  # The probe does have few photos of each class.
    with quick_trainings(arguments.results) as results, patch("zsl.stages.evaluate_data.report_evaluation"):
        results.mkdir(exist_ok=True)
        for number, trial, name in product(range(arguments.draws), arguments.trials, arguments.catalogues):
            if not (file := results / f"{trial}-{name}-{number}.json").exists():
                sparing = patch("zsl.training.teaching._with_small", full_model_alone)
                with TemporaryDirectory() as workspace, nullcontext() if trial == "figures" else sparing:
                    found = TRIALS[trial][1](draw_of(arguments.data, name, number, Path(workspace)))
                file.write_text(json.dumps(found))
        for trial in arguments.trials:
            title, _, cells_of = TRIALS[trial]
            print(f"\n{title}:")
            table = []
            for name in arguments.catalogues:
                rows = pd.DataFrame(json.loads(file.read_bytes()) for file in results.glob(f"{trial}-{name}-*.json"))
                table += [{"catalogue": name, "draws": len(rows), **cells_of(rows)}] if len(rows) else []
            for cells in [*table[:1], *(row.values() for row in table)]:
                show(*cells)


if __name__ == "__main__":
    main()
