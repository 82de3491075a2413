"""What `--precision fast` costs each model, on folds of the seen classes: `python -m benchmarks.fast --help`.

Only training photos of seen classes are read. Both kinds of vector meet the same photos and the same folds.
"""

import argparse
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import torch
from torch import Tensor
from torch.nn.functional import normalize, one_hot

from benchmarks import validate
from benchmarks.speed.extraction import DINOV2, SIGLIP
from features.backbones import Backbone
from features.embed import load_embedder
from features.texts import embed_texts
from zsl.encoders import Examples
from zsl.options import TrainOptions
from zsl.stages.check import preview_catalogue


def exact_vectors(tables: list[Path], column: str, ids: list[str]) -> Tensor:
    table = pq.read_table(next(each for each in tables if column in pq.read_schema(each).names))
    rows = {id: row for row, id in enumerate(table["id"].to_pylist())}
    return torch.tensor(table[column].take([rows[id] for id in ids]).to_pylist())


def fast_vectors(model: Backbone, paths: list[Path]) -> Tensor:
    return torch.tensor(np.stack(load_embedder(model, "fast", "cpu")(paths)))


def hits_by_photos(features: Tensor, labels: Tensor) -> Tensor:
    """Whether each photo is nearest to the mean of the other photos of its class."""
    unit, members = normalize(features), one_hot(labels).float()
    sums = members.T @ unit
    own = (unit * normalize(sums[labels] - unit)).sum(1, keepdim=True)
    return (unit @ normalize(sums).T).scatter(1, labels[:, None], own).argmax(1) == labels


def by_class(hits: Tensor, labels: Tensor) -> np.ndarray:
    return (labels.bincount(hits.float()) / labels.bincount()).numpy()


def hits_by_names(features: Tensor, labels: Tensor, names: Tensor) -> Tensor:
    return (features @ normalize(names).T).argmax(1) == labels


def table(photos: Path, tables: list[Path], attributes: str, split: str, per_class: int) -> Iterator[list[str]]:
    catalogue = preview_catalogue(TrainOptions(data=tables[0], attributes=attributes, split=split))
    seen, ids, numbers = np.flatnonzero(catalogue.n_photos), [], []
    for number, label in enumerate(seen):
        found = (catalogue.ids[row] for row in np.flatnonzero(catalogue.labels == label))
        chosen = sorted(id for id in found if (photos / id).exists())[:per_class]
        ids, numbers = ids + chosen, numbers + [number] * len(chosen)
    labels, descriptions = torch.tensor(numbers), torch.as_tensor(catalogue.descriptions[seen])
    spoken = [re.sub(r"^\d+\.|[_-]", " ", catalogue.names[label]).strip() for label in seen]
    names = torch.tensor(embed_texts(SIGLIP(), [f"a photo of a {name}." for name in spoken], "cpu"))

    yield [f"{len(ids):,} photos of {len(seen)} classes", "exact", "`fast`, against exact"]
    models = {
        model: (exact_vectors(tables, column, ids), fast_vectors(find(fast=True), [photos / id for id in ids]))
        for model, column, find in (("DINOv2", "embedding", DINOV2), ("SigLIP 2", "vlm_embedding", SIGLIP))
    }
    both = [torch.cat([normalize(part) for part in kind], 1) for kind in zip(*models.values(), strict=True)]
    for model, kinds in (models | {"both": both}).items():
        rows = {
            "from the sheet": [validate.accuracies(Examples(each, labels, descriptions), "weighted") for each in kinds],
            "from photos": [by_class(hits_by_photos(each, labels), labels) for each in kinds],
        }
        if model == "SigLIP 2":
            rows["from names"] = [by_class(hits_by_names(each, labels, names), labels) for each in kinds]
        for evidence, (exact, fast) in rows.items():
            yield [f"{model}, {evidence}", f"{100 * exact.mean():.1f}", validate.difference(fast, exact)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="the folder below which the tables' ids lie")
    parser.add_argument("tables", type=Path, nargs="+", help="exact vectors: `embedding`, then `vlm_embedding`")
    parser.add_argument("--attributes", required=True)
    parser.add_argument("--split", required=True)
    parser.add_argument("--per-class", type=int, default=8)
    for row in table(**vars(parser.parse_args())):
        print(*row, sep="\t", flush=True)


if __name__ == "__main__":
    main()
