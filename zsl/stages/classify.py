"""`classify`: the likeliest classes of each photo."""

import logging
import threading
from array import array
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from features.errors import ZslError
from features.hardware import compute_device
from features.lanes import in_lanes
from zsl.data.memory import Query
from zsl.data.vectors import Vectors
from zsl.options import ClassifyOptions
from zsl.prototypes import RelativeScorer
from zsl.registry import PLAIN, WITH_ATTRIBUTES
from zsl.report.explanations import BY_PHOTOS, explain
from zsl.stages.steps.candidates import candidates
from zsl.stages.steps.learned_heads import is_learned
from zsl.stages.steps.loaded_run import LoadedRun
from zsl.storage.validation import load_margins
from zsl.zero_shot.ranking import best_scores, likeliest, likely_enough
from zsl.zero_shot.transductive import check_size, refined_scores

log = logging.getLogger("zsl")

UNKNOWN = "unknown"
SCORES_PER_BATCH = 2**24
MAX_LANES = 4  # Each holds a batch of scores.

Columns = dict[str, Tensor | list[str]]  # of `Ranking`, for one batch


class Ranking:
    """The answers so far, in the columns of `Answers`. Growing arrays hold them, for the reason in `gather_rows`."""

    def __init__(self) -> None:
        self.counts, self.classes, self.probabilities = array("q"), array("q"), array("f")
        self.familiarity = array("f")
        self.reasons: list[str] = []

    def extend(self, columns: Columns) -> None:
        for name, column in columns.items():
            if isinstance(column, list):
                self.reasons += column
            else:
                getattr(self, name).frombytes(column.cpu().numpy().tobytes())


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
        self.allowed = candidates(options.among, loaded.run, self.names, classifier, options.encoding)
        if self.by_head:
            self.allowed &= classifier.seen
        self.classes = self.allowed.nonzero()[:, 0]
        self._check()
        self._scores = RelativeScorer(*(each[self.classes] for each in self.classifier.table))
        self._thresholds = None if options.confidence is None else self._set_thresholds(options.confidence)

    def _check(self) -> None:
        options, run = self.options, self.loaded.run
        for flag, is_given in (("transductive", options.transductive), ("confidence", options.confidence is not None)):
            if is_given and options.head != WITH_ATTRIBUTES:
                raise ZslError(f"`--{flag}` works with the default head alone. Leave out `--head {options.head}`.")
        if options.transductive and options.confidence is not None:
            raise ZslError("`--confidence` is not calibrated for `--transductive`. Leave one of them out.")
        if not len(self.classes):
            raise ZslError(
                f"The head {options.head} compares with a class's own photos, and takes no `--among unseen`."
            )
        if self.by_head and not (self.loaded.with_vlm and run.record.has_photos):
            needs = "the column vlm_embedding" if run.record.has_photos else "a run that was trained on photos"
            raise ZslError(f"The head {options.head} needs {needs}. Leave out `--head`.")
        if options.explain and not (run.attributes or run.record.n_vlm_features):
            raise ZslError(f"Run {run.id} has no attributes to explain with. Train with `--attributes SHEET`.")
        if options.unknown and not run.record.has_photos:
            log.warning('Run %s was made without photos, so it cannot call any "unknown". Train with photos.', run.id)
        elif options.unknown:
            lowest = self.loaded.familiarity(self.device).lowest(self.allowed, self.classifier.seen)
            if options.unknown < lowest:
                log.warning(
                    'Run %s has too few photos to call any "unknown" at a rate below %.3f. Raise --unknown, or add '
                    "photos.",
                    *(run.id, lowest + 0.0005),
                )

    def _set_thresholds(self, confidence: float) -> Tensor:
        """(n_allowed,) the log-probability from which each class is in a photo's set."""
        seen = self.classifier.seen[self.classes]
        margins = load_margins(self.loaded.run, self.loaded.with_vlm)
        of_seen, of_unseen = margins.thresholds(confidence, int(seen.sum()), int((~seen).sum()))
        if (thresholds := torch.where(seen, of_seen, of_unseen)).isinf().any():
            log.warning(
                "Run %s has too few photos to rule classes out at --confidence %g. Lower it, or add photos.",
                *(self.loaded.run.id, confidence),
            )
        return thresholds

    def rank(self, vectors: Vectors) -> Ranking:
        ranking, size = Ranking(), max(1, min(SCORES_PER_BATCH // len(self.names), len(vectors.ids)))
        for columns in self._refined(vectors, size) if self.options.transductive else self._streamed(vectors, size):
            ranking.extend(columns)
        return ranking

    def _refined(self, vectors: Vectors, size: int) -> Iterator[Columns]:
        check_size(len(vectors.ids), len(self.names), "Give them in smaller batches.")
        embeddings = self.classifier.embed(torch.as_tensor(vectors.whole(), device=self.device))
        scores = refined_scores(self.classifier, embeddings, self.allowed)[:, self.classes]
        return map(self._answers, embeddings.split(size), scores.split(size))

    def _streamed(self, vectors: Vectors, size: int) -> Iterator[Columns]:
        head = self.loaded.head(self.options.head, self.device) if self.by_head else None
        lane = threading.local()

        def answer(features: Tensor) -> Columns:
            embeddings = self.classifier.embed(features)
            if head:
                return self._answers(embeddings, head(features)[:, self.classes])
            # New memory for each batch would cost the system half as much as the product does.
            if len(getattr(lane, "scores", ())) < len(features):
                lane.scores = embeddings.new_empty(len(features), len(self.classes))
            return self._answers(embeddings, self._scores(embeddings, out=lane.scores[: len(features)]))

        chunks = (torch.as_tensor(chunk, device=self.device) for chunk in vectors.chunks())
        batches = (batch for chunk in chunks for batch in chunk.tensor_split(-(-len(chunk) // size)))
        n_lane = min(MAX_LANES, torch.get_num_threads(), len(vectors.ids) // size) if self.device.type == "cpu" else 1
        return in_lanes(answer, batches, n_lane) if n_lane > 1 else map(answer, batches)

    def _answers(self, embeddings: Tensor, scores: Tensor) -> Columns:
        """embeddings: (n_photo, dim). scores: (n_photo, n_allowed), which this overwrites."""
        options, classifier = self.options, self.classifier
        columns: Columns = {"reasons": self._reasons(embeddings, scores)} if options.explain else {}
        if options.unknown is not None:
            familiarity = self.loaded.familiarity(self.device)
            columns["familiarity"] = familiarity(classifier.scores(embeddings), self.allowed, classifier.seen)
        if self._thresholds is None:
            answers = likeliest(scores, min(options.top, len(self.classes)))
        else:
            answers = likely_enough(scores, self._thresholds)
        return columns | answers._replace(classes=self.classes[answers.classes])._asdict()

    def _reasons(self, embeddings: Tensor, scores: Tensor) -> list[str]:
        if self.by_head:
            return [BY_PHOTOS] * len(scores)
        pairs = best_scores(scores, min(2, len(self.classes)))[1][:, [0, -1]]
        added = (scores - self._scores(embeddings)).gather(1, pairs)
        attributes = self.loaded.run.attributes
        return explain(
            self.classifier, attributes, self.names, embeddings, self.classes[pairs], added[:, 0] - added[:, 1]
        )


def _table(ids: list[str], names: list[str], ranking: Ranking, options: ClassifyOptions) -> pa.Table:
    """A row for each photo and rank. An unknown photo has one row."""
    counts, classes = np.asarray(ranking.counts), np.asarray(ranking.classes)
    photo = np.repeat(np.arange(len(ids)), counts)
    rank = np.arange(len(photo)) - (counts.cumsum() - counts)[photo]
    familiarity = np.ones(len(photo)) if options.unknown is None else np.asarray(ranking.familiarity)[photo]
    is_unknown, class_names = familiarity <= (options.unknown or -1), pa.array([*names, UNKNOWN])
    columns = {
        "id": pa.array(ids).take(photo),
        "rank": pa.array(rank + 1),
        "class_name": class_names.take(np.where(is_unknown, len(names), classes)),
        "probability": pa.array(np.asarray(ranking.probabilities)),
    }
    if options.unknown is not None:
        columns["familiarity"] = pa.array(familiarity)
        columns["nearest_class"] = class_names.take(pa.array(classes, mask=~is_unknown))
    if options.explain:
        columns["explanation"] = pa.array(ranking.reasons).take(pa.array(photo, mask=is_unknown | (rank > 0)))
    return pa.table(columns).filter(~is_unknown | (rank == 0))
