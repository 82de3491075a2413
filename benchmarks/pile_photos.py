"""The tables of benchmarks.unlabelled that need real photos or a clock."""

import json
import shutil
import time
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import zsl
from benchmarks.names import read_catalogue, show
from benchmarks.speed.measure import ZSL, cost_of
from zsl.names import name_key
from zsl.registry import BACKBONE, VLM
from zsl.storage import onnx_script

LARGE_PILE = 100_000
JITTER = 0.5  # of each feature's deviation, so that a photo's copies are no burst


def on_photos(data: Path, results: Path, per_class: int = 3) -> None:
    """A model of CUB's sheet and a pile of features, on real photos that are not in the pile."""
    features, sheet, _ = read_catalogue(data, "cub")
    features = features.sample(frac=1, random_state=0)
    is_asked = features.groupby("label").cumcount(ascending=False) < per_class
    model = zsl.train(attributes=sheet, unlabelled=features[~is_asked], workspace=results / "photos")
    pictures = [onnx_script.read(data / "cub/CUB_200_2011/images" / id) for id in features.id[is_asked]]
    labels = features.label[is_asked].map(name_key).to_numpy()

    def accuracy(answers: Iterable[str]) -> str:
        return f"{np.mean(labels == list(map(name_key, answers))):.1%}"

    show("model", "accuracy", "times as fast as the full model", "")
    seconds = {}
    for title, options in {"full": {}, "--small": {"small": True}, "--cascade": {"cascade": True}}.items():
        model.classify(pictures[:: len(pictures) // 8], **options)  # Loading the models is not timed.
        started = time.perf_counter()
        rows = model.classify(pictures, top=1, unknown=0, **options).to_pandas()
        seconds[title] = time.perf_counter() - started
        note = f"{(rows.answered_by == 'full').mean():.0%} handed on" if "answered_by" in rows else ""
        show(title, accuracy(rows.class_name), f"{seconds['full'] / seconds[title]:.1f}", note)
    folder = model.export(results / "onnx", format="onnx", small=True)
    exported = onnx_script.Classifier(folder)
    answers = np.array([exported.classes[exported.probabilities([each]).argmax()] for each in pictures])
    show(
        "--small as ONNX",
        accuracy(answers),
        "",
        f"{(folder / 'model.onnx').stat().st_size / 1e6:.1f} MB",
    )


def cost(data: Path, results: Path, n_photo: int = LARGE_PILE) -> None:
    """The command `train` on CUB's features, with and without a large pile of its photos' jittered copies."""
    features, _, _ = read_catalogue(data, "cub")
    chance = np.random.default_rng(0)
    with TemporaryDirectory() as scratch:
        folder, rows = Path(scratch), chance.integers(len(features), size=n_photo)
        pile = pd.DataFrame({"id": map(str, range(n_photo))})
        for view in (BACKBONE, VLM):
            vectors = np.stack(features[view]).astype(np.float32)
            noise = chance.standard_normal((n_photo, vectors.shape[1]), np.float32)
            pile[view] = list(vectors[rows] + JITTER * vectors.std(0) * noise)
        pile.to_parquet(folder / "pile.parquet", row_group_size=4096)
        show("labels per class", "seconds", "with the pile", "GiB", "with the pile", "photos used")
        for shot in (4, 30):
            features.groupby("label").head(shot).to_parquet(folder / "given.parquet")
            train = (*ZSL, "train", folder / "given.parquet", "--attributes", data / "cub/attributes.csv", "--json")
            train += ("--workspace", folder / "workspace", "--unlabelled")
            cost_of(*train, "none")  # It reads the texts, which the next two find stored.
            without, whole = cost_of(*train, "none"), cost_of(*train, folder / "pile.parquet")
            figures = (without.seconds, whole.seconds, without.gibibytes, whole.gibibytes)
            show(shot, *(f"{each:.1f}" for each in figures), json.loads(whole.output)["unlabelled"]["n_used"])
            shutil.rmtree(folder / "workspace")
