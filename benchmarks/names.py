"""Names alone, the sheet alone and both, on three real catalogues: the tables of docs/evidence/names.md.

python -m benchmarks.names DATA [--variants plain codes shuffled] [--catalogues grocery dogs cub]

DATA holds grocery/, dogs/ and cub/, each with a sheet, features of both models and lists of unseen classes.
"""

import argparse
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import zsl

CATALOGUES = ("grocery", "dogs", "cub")
TITLES = {"grocery": "grocery products", "dogs": "dog breeds", "cub": "bird species"}
KINDS = {"quarter": "a quarter unseen", "twenty-seen": "20 seen"}
VARIANTS = ("plain", "codes", "shuffled")
SHOTS = (1, 2, 5)


def read_catalogue(data: Path, name: str) -> tuple[pd.DataFrame, pd.DataFrame, Path]:
    """The features, the sheet with the names as its index, and the folder of splits."""
    folder = data / name
    if name != "cub":
        return pd.read_parquet(folder / "features.parquet"), _sheet(folder / "sheet.csv"), folder / "splits"
    features = pd.read_parquet(folder / "dinov2-small.parquet").merge(pd.read_parquet(folder / "siglip2.parquet"))
    return features, _sheet(folder / "attributes.csv"), folder / "splits/random"


def _sheet(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, index_col=0, dtype=str)


def spoilt(sheet: pd.DataFrame, variant: str) -> dict[str, object]:
    """Options that tell the model stock codes in place of the names, or give each class another's row."""
    order = np.random.default_rng(0).permutation(len(sheet))
    if variant == "codes":
        return {"attributes": sheet.assign(code=[f"SKU-{1000 + 7 * n}" for n in order]), "column": {"code": "name"}}
    return {"attributes": sheet.iloc[order].set_axis(sheet.index) if variant == "shuffled" else sheet}


def evidence_rows(data: Path, name: str, variant: str, workspace: Path) -> Iterator[list[str]]:
    features, sheet, splits = read_catalogue(data, name)
    for kind, title in KINDS.items():
        found = []
        for split in sorted(splits.glob(f"{kind}-*.txt")):
            model = zsl.train(features, split=split, workspace=workspace, vlm="auto", **spoilt(sheet, variant))
            found.append([[part["zero_shot"], part["harmonic"]] for part in model.metrics["evidence"].values()])
            zsl.prune(keep=1, workspace=workspace)
        yield [name, variant, title, *(f"{a:.1f} / {b:.1f}" for a, b in 100 * np.mean(found, axis=0))]


def without_photos_row(data: Path, name: str, workspace: Path) -> list[str]:
    """Accuracy among all classes as photos of each are added to a model that was made from the sheet alone."""
    features, sheet, _ = read_catalogue(data, name)
    features = features.sample(frac=1, random_state=0)
    place = features.groupby("label").cumcount()
    asked, model = features[place >= max(SHOTS)], zsl.train(attributes=sheet, workspace=workspace)
    row = [name]
    for start, stop in zip([0, 0, *SHOTS], [0, *SHOTS], strict=False):
        model = model.add(photos=features[place.between(start, stop - 1)]) if stop else model
        right = asked.label == model.classify(asked, top=1, unknown=0)["class_name"].to_pylist()
        row.append(f"{100 * right.groupby(asked.label).mean().mean():.1f}")
    return row


def plot(rows: list[list[str]], path: Path) -> None:
    """rows: of `evidence_rows`."""
    rows = [row for row in rows if row[1:3] == ["plain", KINDS["quarter"]]]
    axes = Figure(figsize=(8, 2.8), layout="constrained").subplots()
    parts = {"the sheet alone": (4, "#b9c2ca"), "names alone (SigLIP 2)": (3, "#2a6f97"), "zsl: both": (5, "#d9730d")}
    for place, (label, (column, colour)) in enumerate(parts.items()):
        heights = [float(row[column].partition("/")[0]) for row in rows]
        axes.bar_label(
            axes.bar(np.arange(len(rows)) + 0.27 * (place - 1), heights, 0.25, color=colour, label=label), fmt="%.0f%%"
        )
    axes.set_xticks(range(len(rows)), [TITLES[row[0]] for row in rows])
    axes.set(yticks=[], ylim=(0, 105))
    axes.set_title("Photos of classes that had none, named rightly among those classes", loc="left", size=11)
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.legend(frameon=False, loc="center left", bbox_to_anchor=(1, 0.5))
    axes.figure.savefig(path, dpi=110)


def show(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


@contextmanager
def quick_trainings(workspace: Path | None) -> Iterator[Path]:
    """Yields a workspace. Neither the report nor the episodes bear on these figures."""
    with (
        tempfile.TemporaryDirectory() as scratch,
        patch("zsl.stages.train.report_run"),
        patch("zsl.training.relearning.report_run"),
        patch("zsl.training.scoring.few_shot_rows", return_value=[]),
        patch("zsl.training.scoring.shots_curve", return_value=[]),
    ):
        yield workspace or Path(scratch)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--catalogues", nargs="+", choices=CATALOGUES, default=CATALOGUES)
    parser.add_argument("--variants", nargs="*", choices=VARIANTS, default=VARIANTS)
    parser.add_argument("--workspace", type=Path, help="where the runs go; by default a temporary folder")
    parser.add_argument("--plot", type=Path, help="where the picture of docs/evidence/names.md goes")
    arguments, rows = parser.parse_args(), []
    with quick_trainings(arguments.workspace) as workspace:
        show("catalogue", "sheet", "split", "names alone", "`--vlm none`", "default")
        for variant in arguments.variants:
            for name in arguments.catalogues:
                for row in evidence_rows(arguments.data, name, variant, workspace):
                    show(*row)
                    rows.append(row)
        if arguments.plot:
            plot(rows, arguments.plot)
        show("catalogue", "no photos", *(f"{n} of each class" for n in SHOTS))
        for name in arguments.catalogues:
            with tempfile.TemporaryDirectory() as scratch:  # A workspace with labels is for one catalogue.
                show(*without_photos_row(arguments.data, name, Path(scratch)))


if __name__ == "__main__":
    main()
