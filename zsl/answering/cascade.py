"""`classify --cascade`: the small model answers where it is sure, and both models answer the rest."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch
from PIL.Image import Image

from features.errors import ZslError
from zsl.answering.loaded_run import LoadedRun
from zsl.answering.ranker import Ranker, answer_table
from zsl.data.memory import Query
from zsl.data.photo_set import PhotoSet
from zsl.options import ClassifyOptions
from zsl.registry import BACKBONE
from zsl.zero_shot.cascade import Cascade

log = logging.getLogger("zsl")

# These rest on one model's calibration or on all the photos at once.
NEED_ONE_MODEL = {"small", "accept", "confidence", "transductive", "head", "boxes", "event"}


def check_cascade(options: ClassifyOptions) -> None:
    if flags := options.changed() & NEED_ONE_MODEL:
        raise ZslError(f"`--cascade` does not go with `--{min(flags)}`. Leave one of them out.")


def cascade_table(loaded: LoadedRun, queries: Sequence[Query], options: ClassifyOptions) -> pa.Table:
    """The rows of `Ranker.table`, with the column `answered_by`: "small" or "full"."""
    check_cascade(options)
    cascade, full = loaded.cascade(), loaded.suited_to(queries)
    if full.is_embedded or full is loaded.small:
        raise ZslError("`--cascade` needs photos, or the features of both models. Give those, or leave it out.")
    first, second = Ranker(loaded.small, options), Ranker(full, options)
    are_photos = all(isinstance(query, Image | Path) for query in queries)
    photos = (first.loaded if are_photos else full).read(queries, options, options.encoding)
    is_kept = _kept(first, second, cascade, photos.in_views([BACKBONE]))
    parts = [(first, "small", photos[is_kept].in_views([BACKBONE]), is_kept)]
    if not is_kept.all():
        rest = _in_all_views(full, photos, ~is_kept, queries, options) if are_photos else photos[~is_kept]
        parts.append((second, "full", rest, ~is_kept))
    log.info("The small model answered %d of %d photos.", is_kept.sum(), len(photos))
    tables, rows = [], []
    for ranker, name, own, chosen in parts:
        if len(own):
            # Two inputs may share an id, so the rows are sorted by the photos' numbers.
            numbers = np.flatnonzero(chosen).astype(str)
            table = answer_table(numbers, ranker.names, ranker.rank(own), options, ranker.level)
            tables.append(table.append_column("answered_by", pa.repeat(name, len(table))))
            rows.append(table["id"].cast(pa.int64()).to_numpy())
    order = (every := np.concatenate(rows)).argsort(stable=True)
    return pa.concat_tables(tables).take(order).set_column(0, "id", pa.array(photos.ids[every[order]], pa.string()))


def _kept(first: Ranker, second: Ranker, cascade: Cascade, photos: PhotoSet) -> np.ndarray:
    """A mask (n_photo,). A small model that lacks some of the candidates keeps no photo."""
    if not first.allowed.equal(second.allowed):
        return np.zeros(len(photos), bool)
    small = first.loaded
    parts = [
        cascade.keeps(first.scores(small.embed(views, first.device)), small.judge(views, first.allowed))
        for _, views in photos.batches()
    ]
    return torch.cat(parts).cpu().numpy()


def _in_all_views(
    full: LoadedRun, photos: PhotoSet, chosen: np.ndarray, queries: Sequence[Query], options: ClassifyOptions
) -> PhotoSet:
    """The `chosen` photos with the second model's views, which are extracted for these photos alone."""
    pictures = {str(number): each for number, each in enumerate(q for q in queries if isinstance(q, Image))}
    rest = photos[chosen]
    items = [Path(file) if file else pictures.get(id) for id, file in zip(rest.ids, rest.files, strict=True)]
    others = full.embedder.in_views(*(view for view in full.embedder.models if view != BACKBONE))
    if any(item is None for item in items):  # They are rows of a table, or annotated boxes.
        return full.read(queries, options, options.encoding)[chosen]
    more = others.embed({str(row): item for row, item in enumerate(items) if item is not None}, options)
    if len(more) < len(rest):
        raise ZslError("A photo has changed or gone while it was being classified. Try again.")
    return replace(rest, views=rest.views | more.views)
