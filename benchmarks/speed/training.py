"""Training on many named classes once their texts are read, beside scikit-learn's discriminant on the same vectors.

python -m benchmarks.speed.training [--classes 2000]
"""

import argparse
import json
import sys
import tempfile
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from benchmarks.speed.catalogues import DIM, PHOTOS_PER_CLASS, VLM_DIM, Catalogue, write_table
from benchmarks.speed.measure import Table, cost_of, hardware, seconds, show

SYLLABLES = ["".join(each) for each in product("bdgklmnprst", "aeiou")]
# The text model is left out: a text that ends in a class's name gets that class's made-up vector, and any other noise.
TRAIN = """
import sys, numpy as np, features.texts
stored, noise = np.load(sys.argv.pop(1)), np.random.default_rng(0)
known, width = dict(zip(stored["names"], stored["vectors"])), stored["vectors"].shape[1]
features.texts.embed_texts = lambda vlm, texts, *rest: np.float32(
    [known.get(text.rstrip(".").split()[-1], 0) + noise.normal(size=width) for text in texts]
)
from flows.cli import main; main()
"""


def table(folder: Path, n_class: int = 2000) -> Table:
    names = ["".join(each).title() for each in product(SYLLABLES, repeat=3)][::7][:n_class]
    catalogue = Catalogue(folder, n_class, names)
    features = pd.read_parquet(path := write_table(folder / "table.parquet", catalogue.classes(), with_vlm=True))
    points = np.hstack([np.stack(features.embedding), np.stack(features.vlm_embedding)])
    means = points[:, DIM:].reshape(n_class, PHOTOS_PER_CLASS, VLM_DIM).mean(1)
    np.savez(folder / "texts.npz", names=names, vectors=means)
    peer = seconds(lambda: LinearDiscriminantAnalysis("lsqr", 0.5).fit(points[::10], features.label[::10]))
    options = ["--attributes", catalogue.sheet, "--split", catalogue.split, "--workspace", folder / "workspace"]
    command = [sys.executable, "-c", TRAIN, folder / "texts.npz", "train", path, *options, "--device", "cpu", "--json"]
    cost = cost_of(*command, ZSL_CACHE=str(folder / "cache"))
    yield ["named classes", "`train`", "peak memory", "the discriminant, on a tenth", "ratio", "zero-shot accuracy"]
    figures = f"{cost.seconds:.0f} s", f"{cost.gibibytes:.1f} GiB", f"{peer:.0f} s", f"{cost.seconds / peer:.1f}"
    yield [f"{n_class:,}", *figures, f"{json.loads(cost.output)['zero_shot']['accuracy']:.1%}"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--classes", type=int, default=2000)
    print(hardware())
    with tempfile.TemporaryDirectory() as scratch:
        show(table(Path(scratch), parser.parse_args().classes))
