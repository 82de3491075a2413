"""Whether `add` gives what `train` would, and what it costs: the tables of docs/evidence/labelling.md.

python -m benchmarks.learning DATA [--only photos cost traps]

DATA is as for benchmarks.names, and also holds signs/ and traps/.
"""

import argparse
import logging
import shutil
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import median

import pandas as pd

import zsl
from benchmarks.names import read_catalogue, show
from benchmarks.speed.measure import seconds

SHOTS, N_TIMED, N_FOLDS = (1, 2, 4, 12), 7, 5
ROUNDS = {"none": 0, "the first 50": 50, "100": 50, "all": None}  # how many more rows of the review are answered


def accuracy(model: zsl.Model, asked: pd.DataFrame) -> str:
    right = asked.label == model.classify(asked, top=1, unknown=0)["class_name"].to_pylist()
    return f"{100 * right.groupby(asked.label).mean().mean():.1f}"


def photos(data: Path, scratch: Path) -> Iterator[list[object]]:
    """Every row is scored on the same photos, which none of them is given."""
    yield [
        "catalogue",
        "photos of each class",
        "`train`",
        "one `add`",
        "several",
        "estimate",
        "sets hold the truth",
        "refused",
    ]
    for name in ("grocery", "dogs", "signs"):
        if name == "signs":
            features, sheet = pd.read_parquet(data / "signs/train.parquet"), data / "signs/sheet.csv"
        else:
            features, sheet, _ = read_catalogue(data, name)
        features = features.sample(frac=1, random_state=0)
        place = features.groupby("label").cumcount()
        asked = pd.read_parquet(data / "signs/test.parquet") if name == "signs" else features[place >= max(SHOTS)]
        several = zsl.train(attributes=sheet, workspace=(first := scratch / name))
        shutil.copytree(first, sheet_alone := scratch / f"{name}-sheet")
        yield [name, 0, accuracy(several, asked), "", "", "", "", ""]
        for before, k in zip((0, *SHOTS), SHOTS, strict=False):
            for _, part in features[place.between(before, k - 1)].groupby(lambda row: row % 2):
                several = several.add(photos=part)
            own = [shutil.copytree(sheet_alone, scratch / f"{name}-{k}-{each}") for each in ("train", "add")]
            trained = zsl.train(features[place < k], attributes=sheet, workspace=own[0])
            once = zsl.load(own[1]).add(photos=features[place < k])
            sets = once.classify(asked, confidence=0.9, unknown=0).to_pandas()
            held = (sets.class_name == sets.id.map(asked.set_index("id").label)).sum() / len(asked)
            refused = once.classify(asked, unknown=0.05, top=1)["class_name"].to_pylist().count("unknown") / len(asked)
            yield [
                name,
                k,
                *(accuracy(each, asked) for each in (trained, once, several)),
                f"{100 * seen:.1f}" if (seen := once.metrics["generalized"]["seen"]) else "–",
                f"{held:.0%}",
                f"{refused:.0%}",
            ]


def cost(data: Path, scratch: Path) -> Iterator[list[object]]:
    def megabytes() -> float:
        return sum({(each := path.stat()).st_ino: each.st_size for path in workspace.rglob("*")}.values()) / 1e6

    yield ["CUB", "`train`", "`add` of one photo", "ratio", "each further `add` costs"]
    features, sheet, _ = read_catalogue(data, "cub")
    features[N_TIMED:].to_parquet(table := scratch / "cub.parquet")
    for vlm, title in (("auto", "both models"), ("none", "`--vlm none`")):
        train = partial(zsl.train, table, attributes=sheet, vlm=vlm, workspace=(workspace := scratch / vlm))
        trained = median(seconds(train) for _ in range(3))  # The first also reads the names.
        times, sizes = [], []
        for row in range(N_TIMED):
            times.append(seconds(partial(zsl.load(workspace).add, photos=features[row : row + 1])))
            sizes.append(megabytes())
        added = median(times)
        yield [title, f"{trained:.1f} s", f"{added:.1f} s", f"{added / trained:.2f}", f"{sizes[-1] - sizes[-2]:.2f} MB"]


def folds_by_sequence(frames: pd.DataFrame) -> pd.Series:
    """Each species' sequences go to the folds in turn. A sequence's empty frames stay with it."""
    species = frames.label.where(frames.label != "Empty").groupby(frames.sequence).transform("first")
    return frames.groupby([species.fillna(""), frames.sequence]).ngroup() % N_FOLDS


def traps(data: Path, scratch: Path) -> Iterator[list[object]]:
    """Five folds by sequence. The other sequences fill the inbox, and the survey's labels answer the review."""
    frames = pd.read_csv(data / "traps/labels.csv")
    frames["id"] = frames.file_name.str.removeprefix("photos/")
    frames["fold"] = folds_by_sequence(frames)
    label_of, answers = frames.set_index("id").label, []
    zsl.train(attributes=data / "traps/sheet.csv", workspace=(start := scratch / "start"))
    zsl.inbox(data / "traps/photos", workspace=start)  # Each fold finds these vectors again.
    for fold in range(N_FOLDS):
        workspace, inbox = shutil.copytree(start, scratch / f"workspace-{fold}"), scratch / f"inbox-{fold}"
        for sequence in frames.sequence[frames.fold != fold].unique():
            shutil.copytree(data / "traps/photos" / sequence, inbox / sequence)
        zsl.inbox(inbox, workspace=workspace)
        model = zsl.load(workspace)
        for title, top in ROUNDS.items():
            if top != 0:
                questions = model.review().to_pandas().query("reason in ('unknown', 'uncertain')")[:top]
                model = model.add(labels=questions.assign(label=questions.id.map(label_of)))
            found = model.classify(data / "traps/photos", top=1, unknown=0).to_pandas().merge(frames, on="id")
            answers.append(found[found.fold == fold].assign(title=title))
    yield ["inbox photos labelled", "frames with an animal", "all frames"]
    for title, rows in pd.concat(answers).groupby("title", sort=False):
        right = 100 * (rows.class_name == rows.label)
        yield [title, f"{right[rows.label != 'Empty'].mean():.1f}", f"{right.mean():.1f}"]


TABLES = {"photos": photos, "cost": cost, "traps": traps}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", choices=TABLES, default=TABLES)
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    for name in arguments.only:
        with tempfile.TemporaryDirectory() as scratch:
            for row in TABLES[name](arguments.data, Path(scratch)):
                show(*row)


if __name__ == "__main__":
    main()
