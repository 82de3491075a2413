"""`classify`: the likeliest classes of each photo."""

import logging
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from features.errors import ZslError
from features.hardware import compute_device
from zsl.data.memory import Query
from zsl.data.vectors import Vectors
from zsl.options import ClassifyOptions
from zsl.registry import PLAIN, WITH_ATTRIBUTES
from zsl.report.explanations import explain
from zsl.stages.steps.learned_heads import is_learned
from zsl.stages.steps.loaded_run import LoadedRun
from zsl.zero_shot.classifier import gather_rows, mask_out, top_probabilities
from zsl.zero_shot.transductive import check_size, refined_scores

log = logging.getLogger("zsl")

UNKNOWN = "unknown"


class Ranking(NamedTuple):
    classes: np.ndarray  # (n_photo, top), the likeliest first
    probabilities: np.ndarray  # (n_photo, top)
    familiarity: np.ndarray  # (n_photo,)
    reasons: list[str]  # for each photo, if asked for


def classify(loaded: LoadedRun, queries: Sequence[Query], options: ClassifyOptions) -> pa.Table:
    loaded = loaded.suited_to(queries)
    ranker = Ranker(loaded, options)
    vectors = loaded.inputs.read(queries, options, options.encoding)
    return _table(vectors.ids, ranker.names, ranker.rank(vectors), options)


class Ranker:
    """Scores photos as the options say. Making one checks them, before any photo is read."""

    def __init__(self, loaded: LoadedRun, options: ClassifyOptions) -> None:
        self.loaded, self.options, self.device = loaded, options, compute_device(options.device)
        self.names, classifier = loaded.current(self.device)
        self.classifier = classifier.calibrated(prior_weight=0) if options.head == PLAIN else classifier
        self.by_head = is_learned(options.head)
        groups = {"all": classifier.known, "seen": classifier.seen, "unseen": classifier.known & ~classifier.seen}
        self.allowed = groups["seen" if self.by_head else options.among]
        self.n_allowed = int(self.allowed.sum())
        self._check()

    def _check(self) -> None:
        options, run = self.options, self.loaded.run
        if options.transductive and options.head != WITH_ATTRIBUTES:
            raise ZslError(f"`--transductive` works with the default head alone. Leave out `--head {options.head}`.")
        if self.by_head and options.among == "unseen":
            raise ZslError(
                f"The head {options.head} compares with a class's own photos, and takes no `--among unseen`."
            )
        if self.by_head and not (self.loaded.with_vlm and run.record.has_photos):
            needs = "the column vlm_embedding" if run.record.has_photos else "a run that was trained on photos"
            raise ZslError(f"The head {options.head} needs {needs}. Leave out `--head`.")
        if not self.n_allowed:
            raise ZslError(f"Run {run.id} has no {options.among} class. Use `--among all`.")
        if options.explain and not run.attributes:
            raise ZslError(f"Run {run.id} has no attributes to explain with. Train with `--attributes SHEET`.")
        if options.unknown:
            lowest = self.loaded.familiarity(self.device).lowest(self.allowed, self.classifier.seen)
            if options.unknown < lowest:
                log.warning(
                    'Run %s has too few photos to call any "unknown" at a rate below %.3f. Raise --unknown, or add '
                    "photos.",
                    *(run.id, lowest + 0.0005),
                )

    def rank(self, vectors: Vectors) -> Ranking:
        if self.options.transductive:
            check_size(len(vectors.ids), len(self.names), "Give them in smaller batches.")
        reasons: list[str] = []
        chunks = [vectors.whole()] if self.options.transductive else vectors.chunks()
        ranked = gather_rows((self._rank_chunk(chunk, reasons) for chunk in chunks), len(vectors.ids))
        classes, probabilities, familiarity = (each.cpu().numpy() for each in ranked)
        return Ranking(classes[:, : self.options.top], probabilities[:, : self.options.top], familiarity, reasons)

    def _rank_chunk(self, chunk: np.ndarray, reasons: list[str]) -> list[Tensor]:
        classifier, features = self.classifier, torch.as_tensor(chunk, device=self.device)
        embeddings = classifier.embed(features)
        refined = [refined_scores(classifier, embeddings, self.allowed)] if self.options.transductive else []
        batches = map(classifier.batches, [features, embeddings, *refined])
        ranked = gather_rows(map(self._rank_batch, *batches), len(chunk))
        if self.options.explain:
            pairs = ranked[0][:, [0, min(1, self.n_allowed - 1)]]
            reasons += explain(classifier, self.loaded.run.attributes, self.names, embeddings, pairs)
        return ranked

    def _rank_batch(self, features: Tensor, embeddings: Tensor, refined: Tensor | None = None) -> list[Tensor]:
        """The best classes, of which `explain` needs two, their probabilities, and the photos' familiarity."""
        plain = self.classifier.scores(embeddings)
        if self.by_head:
            scores = self.loaded.head(self.options.head, self.device)(features)
        else:
            scores = mask_out(plain, self.allowed) if refined is None else refined
        best = scores.topk(min(max(self.options.top, 2), self.n_allowed))
        familiarity = torch.ones_like(plain[:, 0])
        if self.options.unknown is not None:
            familiarity = self.loaded.familiarity(self.device)(plain, self.allowed, self.classifier.seen)
        return [best.indices, top_probabilities(scores, best.values), familiarity]


def _table(ids: list[str], names: list[str], ranking: Ranking, options: ClassifyOptions) -> pa.Table:
    """A row for each photo and rank. An unknown photo has one row."""
    photo, rank = np.divmod(np.arange(ranking.classes.size), ranking.classes.shape[1])
    is_unknown = (ranking.familiarity <= (options.unknown or -1))[photo]
    columns = {
        "id": pa.array(ids).take(photo),
        "rank": pa.array(rank + 1),
        "class_name": pa.array([*names, UNKNOWN]).take(np.where(is_unknown, len(names), ranking.classes.ravel())),
        "probability": pa.array(ranking.probabilities.ravel(), mask=is_unknown),
    }
    if options.unknown is not None:
        columns["familiarity"] = pa.array(ranking.familiarity[photo])
    if options.explain:
        columns["explanation"] = pa.array(ranking.reasons).take(pa.array(photo, mask=is_unknown | (rank > 0)))
    return pa.table(columns).filter(~is_unknown | (rank == 0))
