"""What `--precision fast` costs on a run's own validation folds: `python -m benchmarks.fast DATA`.

DATA is as for `benchmarks.names`, whose tables hold the exact vectors. Only photos of the seen classes of one split are
read, and both kinds of run are trained on the same photos.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import zsl
from benchmarks.names import quick_trainings, read_catalogue, show
from benchmarks.validate import difference
from zsl.names import name_key

PHOTOS = {"grocery": "grocery/photos", "cub": "cub/CUB_200_2011/images"}
FIGURES = ("zero_shot", "seen", "harmonic")
PER_CLASS, N_SEEDS = 12, 6


def sample(data: Path, name: str, folder: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Link some photos into `folder`. Returns their exact vectors, and their classes' rows of the sheet."""
    features, sheet, splits = read_catalogue(data, name)
    unseen = set(map(name_key, (splits / "quarter-1.txt").read_text().splitlines()))
    photos = (data / PHOTOS[name]).resolve()
    is_usable = ~features.label.map(name_key).isin(unseen) & features.id.map(lambda id: (photos / id).exists())
    features = features[is_usable].groupby("label").head(PER_CLASS)
    for id, label in zip(features.id, features.label, strict=True):
        (folder / label).mkdir(parents=True, exist_ok=True)
        if not (link := folder / label / Path(id).name).exists():
            link.symlink_to(photos / id)
    return features, sheet[~sheet.index.map(name_key).isin(unseen)]


def validation(workspace: Path, data: Path | pd.DataFrame, **options: object) -> np.ndarray:
    """Returns (n_figure, n_seed)."""
    found = [
        zsl.train(data, workspace=workspace, seed=seed, **options).metrics["validation"] for seed in range(N_SEEDS)
    ]
    return np.array([[each[figure] for each in found] for figure in FIGURES])


def rows(data: Path, name: str, workspace: Path) -> Iterator[list[str]]:
    features, sheet = sample(data, name, folder := workspace.with_name(f"{workspace.name}-{name}"))
    for vlm, title in (("auto", "both"), ("none", "DINOv2")):
        fast = validation(workspace, folder, attributes=sheet, vlm=vlm, precision="fast")
        exact = validation(workspace, features, attributes=sheet, vlm=vlm)
        yield [
            *(f"{name}, {len(features):,} photos of {len(sheet)} classes", title),
            *(f"{100 * old.mean():.1f}, {difference(new, old)}" for new, old in zip(fast, exact, strict=True)),
        ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--catalogues", nargs="+", choices=PHOTOS, default=PHOTOS)
    parser.add_argument("--workspace", type=Path, help="keeps the vectors for the next time")
    arguments = parser.parse_args()
    with quick_trainings(arguments.workspace) as scratch:
        show("catalogue", "models", "zero-shot", "seen classes", "harmonic mean")
        for name in arguments.catalogues:
            for row in rows(arguments.data, name, scratch / "fast"):
                show(*row)


if __name__ == "__main__":
    main()
