"""Comparing encoders on folds of CUB's seen classes: `python -m benchmarks.validate DATA [--attributes SHEET]`.

The proposed split's unseen classes are dropped on loading, so nothing here can be tuned to them. Variants meet the
same folds, and a difference comes with its standard error over those folds.
"""

import argparse
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch

from zsl.data.photo_set import TRAINING
from zsl.encoders import encoder_named
from zsl.options import TrainOptions
from zsl.prototypes import prototype_scores
from zsl.registry import BACKBONE
from zsl.stages.check import preview_catalogue
from zsl.stages.train import write_inputs
from zsl.storage.workspace import Workspace
from zsl.zero_shot import metrics
from zsl.zero_shot.fitting import trial_of
from zsl.zero_shot.folds import Seen, make_folds
from zsl.zero_shot.spaces import on_device

N_FOLDS, HELD_OUT_SHARE = 20, 0.25
PARTS = {
    "weights per attribute": {"columns.WEIGHT_POWER": 0},
    "whitening": {"weighted.SHRINKAGE": 1},
    "damping": {"weighted.DAMPING": 0},
    "the power 0.65 on attributes": {"columns.POWER": 1},
    "choosing the ridge": {"weighted.RIDGES": (0.01,)},
    "stretching the points": {"weighted.STRETCH": 0},
}


def seen_classes(options: TrainOptions) -> Seen:
    """The training photos of the classes that the split does not withhold."""
    with Workspace(options.workspace).draft() as draft:
        write_inputs(draft, options)
        catalogue, photos = draft.catalogue(), draft.photos()
        photos = photos[photos.are(TRAINING)]
        views, labels = on_device(photos.take(), torch.device("cpu")), torch.tensor(photos.numbers(catalogue.names))
    return Seen(views, labels, torch.tensor(catalogue.values)).of(labels.bincount(minlength=len(catalogue.names)) > 0)


def sample_of_seen_photos(options: TrainOptions, per_class: int) -> TrainOptions:
    """Lay out a catalogue of the first photos of each seen class in the workspace. Returns its options."""
    catalogue, photos, seen, _, root, *_ = preview_catalogue(options)
    folder = Workspace(options.workspace).path / "sample"
    for name in np.array(catalogue.names)[seen]:
        (folder / name).mkdir(parents=True, exist_ok=True)
        for id in photos.ids[(photos.labels == name) & photos.are(TRAINING)][:per_class]:
            if not (link := folder / id).exists():
                link.symlink_to(root / id)
    columns = {str(each): values for each, values in zip(catalogue.attributes, catalogue.values.T, strict=True)}
    pq.write_table(pa.table({"class": catalogue.names} | columns), folder / "sheet.parquet")
    return replace(options, data=folder, attributes=folder / "sheet.parquet", split=None)


def accuracies(seen: Seen, encoder: str, n_folds: int = N_FOLDS, n_taught: int | None = None) -> np.ndarray:
    """(n_folds,) zero-shot accuracy among a quarter of the classes, having learnt from others."""
    kind, n_attribute, results = encoder_named(encoder), seen.descriptions.shape[1], []
    for seed in range(n_folds):
        place = torch.as_tensor(np.random.default_rng(seed).permutation(seen.n_class))
        n_held = round(HELD_OUT_SHARE * seen.n_class)
        held = seen.of(place < n_held).examples(BACKBONE, n_attribute)
        taught = seen.of((place >= n_held) & (place < n_held + (n_taught or seen.n_class)))
        trials = (trial_of(taught, fold, n_attribute) for fold in make_folds(taught, min(3, kind.max_folds), 0))
        fitted = kind.fit(taught.examples(BACKBONE, n_attribute), kind.choose(trials, 0), 0)
        points, bias = fitted.predict(held.attributes)
        answers = prototype_scores(fitted.embed(held.features), *fitted.finish(points, bias)).argmax(-1)
        results.append(metrics.accuracy((answers == held.labels).numpy(), held.labels.numpy()).mean)
    return np.array(results)


def difference(ours: np.ndarray, theirs: np.ndarray) -> str:
    gaps = 100 * (ours - theirs)
    return f"{gaps.mean():+.1f} ± {gaps.std(ddof=1) / len(gaps) ** 0.5:.1f}"


def ablations(seen: Seen) -> Iterator[list[str]]:
    yield ["`weighted`", "zero-shot", "difference"]
    whole = accuracies(seen, "weighted")
    yield ["as it is", f"{100 * whole.mean():.1f}", ""]
    for part, constants in PARTS.items():
        with ExitStack() as stack:
            for name, value in constants.items():
                stack.enter_context(patch(f"zsl.encoders.{name}", value))
            without = accuracies(seen, "weighted")
        yield [f"without {part}", f"{100 * without.mean():.1f}", difference(without, whole)]


def with_binary_attributes(seen: Seen, count: int) -> Seen:
    """Some of the attributes, each reduced to whether it is above its median."""
    values = seen.descriptions[:, np.random.default_rng(0).permutation(seen.descriptions.shape[1])[:count]]
    return replace(seen, descriptions=(values > values.median(0).values).to(values))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--attributes")
    for row in ablations(seen_classes(TrainOptions(**vars(parser.parse_args()), split="proposed", vlm="none"))):
        print(*row, sep="\t", flush=True)


if __name__ == "__main__":
    main()
