"""What "unknown", grouped folds and coarser answers do on real catalogues: the tables of docs/evidence/unknown.md.

python -m benchmarks.unknown DATA [--only far sheet near traps fall-back pictures]

DATA is as for benchmarks.learning.
"""

import argparse
import logging
import runpy
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw
from sklearn.metrics import roc_auc_score

import zsl
from benchmarks.learning import N_FOLDS, folds_by_sequence
from benchmarks.names import CATALOGUES, quick_trainings, read_catalogue, show
from zsl.data.splits import withheld_fifth

Rows = Iterator[list[object]]


def first(model: zsl.Model, asked: pd.DataFrame | Path, **options: object) -> pd.DataFrame:
    return model.classify(asked, top=1, **options).to_pandas()


def refused(model: zsl.Model, asked: pd.DataFrame, **options: object) -> float:
    return first(model, asked, **options).nearest_class.notna().mean()


def percents(*shares: float) -> list[str]:
    return [f"{100 * share:.1f}" for share in shares]


def quarters(splits: Path) -> list[list[str]]:
    return [path.read_text().strip().split("\n") for path in sorted(splits.glob("quarter-*.txt"))]


def withheld(model: zsl.Model, features: pd.DataFrame) -> pd.DataFrame:
    return features[features.id.isin(model.labels().to_pandas().query("origin == 'test'").id)]


def far(data: Path, workspace: Path) -> Rows:
    """The mean of four splits, and the worst. Outsiders count by the catalogue that is refused less."""
    yield ["catalogue", "model", "outsiders refused", "own lost: seen classes", "unseen classes"]
    every = {name: read_catalogue(data, name) for name in CATALOGUES}
    for name, (features, sheet, splits) in every.items():
        for vlm, title in (("auto", "default"), ("none", "`--vlm none`")):
            found = []
            for unseen in quarters(splits):
                model = zsl.train(features, attributes=sheet, split=unseen, vlm=vlm, workspace=workspace)
                own, outside = withheld(model, features), (each[0] for other, each in every.items() if other != name)
                lost = (refused(model, own[own.label.isin(unseen) == is_unseen]) for is_unseen in (False, True))
                found.append([min(refused(model, each) for each in outside), *lost])
                zsl.prune(keep=1, workspace=workspace)
            worst = np.min(found, 0)[0], *np.max(found, 0)[1:]
            yield [name, title, *map("{} ({})".format, percents(*np.mean(found, 0)), percents(*worst))]


def sheet(data: Path, workspace: Path) -> Rows:
    yield ["sheet alone", "outsiders refused", "own lost"]
    every = {name: read_catalogue(data, name)[:2] for name in CATALOGUES}
    tables = {"signs": "test.parquet", "traps": "frames.parquet"}
    hard = {name: (pd.read_parquet(data / name / table), data / name / "sheet.csv") for name, table in tables.items()}
    for name, (own, rows) in (every | hard).items():
        model = zsl.train(attributes=rows, vlm="auto", workspace=workspace)
        outside = min(refused(model, features) for other, (features, _) in every.items() if other != name)
        yield [name, *percents(outside, refused(model, own))]


def near(data: Path, workspace: Path) -> Rows:
    """A quarter of the classes have neither photos nor a row. The area under the ROC curve, as the mean of four."""
    peers = ["best probability", "best name's cosine", "nearest photo's: DINOv2", "SigLIP 2"]
    yield ["catalogue", "another quarter unseen", "familiarity", *peers]
    for name in CATALOGUES:
        features, rows, splits = read_catalogue(data, name)
        parts, is_fifth = quarters(splits), withheld_fifth(list(features.id), list(features.label))
        for has_unseen in (False, True):
            found = []
            for outside, unseen in zip(parts, [*parts[1:], parts[0]], strict=True):
                is_asked = is_fifth | features.label.isin(outside + unseen * has_unseen)
                taught, asked = features[~is_asked], features[is_asked]
                model = zsl.train(taught, attributes=rows.drop(outside), vlm="auto", workspace=workspace)
                answers, names = first(model, asked), model._run.catalogue().text_vectors()[:, 0]
                scores = [answers.familiarity, answers.probability, (unit(asked.vlm_embedding) @ names.T).max(1)]
                scores += [(unit(asked[view]) @ unit(taught[view]).T).max(1) for view in ("embedding", "vlm_embedding")]
                found.append([roc_auc_score(~asked.label.isin(outside), each) for each in scores])
                zsl.prune(keep=1, workspace=workspace)
            yield [name, "yes" if has_unseen else "no", *percents(*np.mean(found, 0))]


def unit(column: pd.Series) -> np.ndarray:
    vectors = np.stack(column).astype(np.float32)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def traps(data: Path, workspace: Path) -> Rows:
    """Five folds by sequence. Without the column, and with bare ids, the run cannot know the sequences."""
    yield ["frames", "folds", "estimate", "new sequences: per class", "per frame", "lost", "at `--unknown 0.05`"]
    every = pd.read_parquet(data / "traps/frames.parquet")
    for title, frames in (("with an animal", every[every.label != "Empty"]), ("all", every)):
        fold = folds_by_sequence(frames)
        blind = frames.drop(columns="sequence").assign(id=frames.id.str.replace("/", "-"))
        for folds, given in (("by sequence", frames), ("by photo", blind)):
            estimates, answers = [], []
            for number in range(N_FOLDS):
                model = zsl.train(
                    given[fold != number], attributes=data / "traps/sheet.csv", vlm="auto", workspace=workspace
                )
                estimates.append(model.metrics["generalized"]["seen"])
                answers.append(first(model, asked := given[fold == number]).assign(label=asked.label.to_numpy()))
            rows = pd.concat(answers)
            right = rows.nearest_class.fillna(rows.class_name) == rows.label
            accuracies = np.mean(estimates), right.groupby(rows.label).mean().mean(), right.mean()
            lost = rows.nearest_class.notna().mean(), (rows.familiarity <= 0.05).mean()
            yield [title, folds, *percents(*accuracies, *lost)]


def fall_back(data: Path, workspace: Path) -> Rows:
    """On withheld photos: of four splits, or a fifth of all. "Unknown" counts as wrong."""
    yield ["products unseen", "`--fall-back`", "right", "answered with the class", "right among those"]
    features, rows, splits = read_catalogue(data, "grocery")
    is_fifth = withheld_fifth(list(features.id), list(features.label))
    for title, cuts in (("none", [[]]), ("a quarter", quarters(splits))):
        found: dict[str, list[pd.DataFrame]] = {"kind": [], "department": []}
        for unseen in cuts:
            is_asked = is_fifth | features.label.isin(unseen)
            model = zsl.train(features[~is_asked], attributes=rows, vlm="auto", workspace=workspace)
            labels = features.label[is_asked].to_numpy()
            for column, parts in found.items():
                answers = first(model, features[is_asked], fall_back=column)
                truth = np.where(answers.level == "class", labels, rows[column][labels])
                parts.append(answers.assign(right=answers.class_name == truth))
        for column, parts in found.items():
            is_class = (answers := pd.concat(parts)).level == "class"
            yield [title, column, *percents(answers.right.mean(), is_class.mean(), answers.right[is_class].mean())]


def pictures(data: Path, workspace: Path) -> Rows:
    """A grocery model with a quarter of the products unseen, and its ONNX export, on the photos themselves."""
    yield ["pictures", "number", "refused by zsl", "the script agrees"]
    features, rows, splits = read_catalogue(data, "grocery")
    model = zsl.train(features, attributes=rows, split=quarters(splits)[0], vlm="auto", workspace=workspace)
    script = runpy.run_path(str(model.export(workspace / "onnx", format="onnx") / "classify.py"))
    exported, odd = script["Classifier"](), workspace / "odd"
    odd.mkdir(exist_ok=True)
    Image.new("RGB", (640, 480), "white").save(odd / "blank.png")
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (480, 640, 3), np.uint8)).save(odd / "noise.png")
    ImageDraw.Draw(page := Image.new("RGB", (900, 600), "white")).text((9, 9), Path(__file__).read_text(), "black")
    page.save(odd / "text.png")
    folders = {"a blank, noise and text": odd, "grocery": data / "grocery/photos", "traps": data / "traps/photos"}
    for title, folder in folders.items():
        is_unknown = (answers := first(model, folder)).nearest_class.notna()
        found = [exported.judge([script["read"](folder / id)])[1][0] <= exported.unknown for id in answers.id]
        yield [title, len(answers), *percents(is_unknown.mean(), (is_unknown == found).mean())]


TABLES = {"far": far, "sheet": sheet, "near": near, "traps": traps, "fall-back": fall_back, "pictures": pictures}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", choices=TABLES, default=TABLES)
    parser.add_argument("--workspace", type=Path, help="keeps the photos' vectors for the next time")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    with quick_trainings(arguments.workspace) as workspace:
        for name in arguments.only:
            for row in TABLES[name](arguments.data, workspace):
                show(*row)
            print()


if __name__ == "__main__":
    main()
