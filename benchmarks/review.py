"""Whether `zsl review` finds swapped labels, and teaches more than random questions: docs/evidence/labelling.md.

python -m benchmarks.review DATA [--catalogues grocery dogs cub] [--seeds 4]

DATA is as for benchmarks.names.
"""

import argparse
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd

import zsl
from benchmarks.names import CATALOGUES, quick_trainings, read_catalogue, show
from zsl.data.photo_set import PhotoSet
from zsl.storage.inbox import Inbox
from zsl.storage.workspace import Workspace

SWAPPED, FIRST_ROWS = 0.03, 0.06
N_ANSWERS, N_RANDOM_DRAWS = 100, 3
MAX_PHOTOS_PER_CLASS = 25
# How many of the classes have photos to train on, and how many each has.
STARTS = {"20 classes have photos": ("twenty-seen", 5), "a quarter has none": ("quarter", 5), "all have 2": (None, 2)}


def swaps_found(features: pd.DataFrame, sheet: pd.DataFrame, seed: int, workspace: Path) -> tuple[float, float]:
    """The share of the swaps that is among the first rows, and the share for which the true class is suggested."""
    chance, names = np.random.default_rng(seed), features.label.unique()
    swapped = features.sample(frac=SWAPPED, random_state=seed)
    spoilt = features.copy()
    spoilt.loc[swapped.index, "label"] = [chance.choice(names[names != label]) for label in swapped.label]
    spoilt.to_parquet(table := workspace.with_name("swapped.parquet"))
    rows = zsl.train(table, attributes=sheet, workspace=workspace, seed=seed).review().to_pandas()
    suggested = rows.set_index("id").suggested[swapped.id].to_numpy()
    return swapped.id.isin(rows.id[: int(FIRST_ROWS * len(rows))]).mean(), np.mean(suggested == swapped.label)


def gains(
    features: pd.DataFrame, sheet: pd.DataFrame, unseen: list[str], n_shot: int, seed: int, workspace: Path
) -> tuple[float, float, float]:
    """The accuracy at first, and what is gained by random answers and by those that the review asks for."""
    features = features.sample(frac=1, random_state=seed)
    place = features.groupby("label").cumcount()
    rest = features[place >= n_shot]
    inbox, test = rest[: len(rest) // 2], rest[len(rest) // 2 :]
    training = features[(place < n_shot) & ~features.label.isin(unseen)]
    training.to_parquet(table := workspace.with_name("training.parquet"))
    model = zsl.train(table, attributes=sheet, workspace=workspace, seed=seed)

    def accuracy(of: zsl.Model) -> float:
        right = test.label == of.classify(test, top=1, unknown=0)["class_name"].to_pylist()
        return right.groupby(test.label).mean().mean()

    def gain(answered: pd.DataFrame) -> float:
        taught = model.add(photos=answered)
        after = accuracy(taught)
        taught.add(undo=taught.run_id)  # or the next answers would be added on top of these
        return after - before

    # The tables have no photos to put in a folder, so their vectors take the place of the inbox's stored ones.
    views = {view: np.stack(inbox[view]).astype(np.float32) for view in ("embedding", "vlm_embedding")}
    photos = PhotoSet.of(list(inbox.id), views).keyed()
    stand_in = Inbox(Workspace(workspace), workspace)
    with patch.object(Inbox, "of", return_value=stand_in), patch.object(Inbox, "photos", return_value=photos):
        asked = model.review().to_pandas().query("reason in ('unknown', 'uncertain')").id[:N_ANSWERS]
    before = accuracy(model)
    at_random = np.mean([gain(inbox.sample(N_ANSWERS, random_state=draw)) for draw in range(N_RANDOM_DRAWS)])
    return before, at_random, gain(inbox[inbox.id.isin(asked)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--catalogues", nargs="+", choices=CATALOGUES, default=CATALOGUES[:2])
    parser.add_argument("--seeds", type=int, default=4)
    arguments = parser.parse_args()
    seeds = range(arguments.seeds)
    for name in arguments.catalogues:
        features, sheet, splits = read_catalogue(arguments.data, name)
        features = features.groupby("label").head(MAX_PHOTOS_PER_CLASS)
        with quick_trainings(None) as scratch:
            workspace = scratch / "workspace"
            found = 100 * np.array([swaps_found(features, sheet, seed, workspace) for seed in seeds])
            show(name, "swaps in the first 6%, by seed", found[:, 0].round(1), "put right", found[:, 1].mean().round(1))
            for title, (kind, n_shot) in STARTS.items():
                results = []
                for seed in seeds:
                    unseen = (splits / f"{kind}-{seed % 4 + 1}.txt").read_text().splitlines() if kind else []
                    results.append(gains(features, sheet, unseen, n_shot, seed, workspace))
                before, at_random, chosen = 100 * np.array(results).T
                wins = f"ahead in {(chosen > at_random).sum()} of {len(seeds)}"
                show(name, title, f"{before.mean():.1f}", f"{at_random.mean():+.1f}", f"{chosen.mean():+.1f}", wins)


if __name__ == "__main__":
    main()
