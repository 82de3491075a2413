"""Scoring photos as the options of `classify` say."""

import logging
import threading
from array import array
from collections.abc import Iterator
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from features.errors import ZslError
from features.hardware import compute_device
from features.threads import in_threads
from zsl.answering.audit import trials_name
from zsl.answering.candidates import candidates
from zsl.answering.learned_heads import is_learned
from zsl.answering.loaded_run import LoadedRun
from zsl.answering.nearest_photos import NearestPhotos
from zsl.data.levels import CLASS, Level, level_named
from zsl.data.photo_set import Arrays, PhotoSet
from zsl.data.vectors import rows_per_chunk
from zsl.options import UNKNOWN_RATE, ClassifyOptions
from zsl.options.using import UNKNOWN
from zsl.prototypes import RelativeScorer
from zsl.registry import PLAIN, UNBOXED, WITH_ATTRIBUTES
from zsl.report.acceptance import acceptance_note
from zsl.report.explanations import BY_PHOTOS, explain, with_nearest
from zsl.storage.figures import Acceptance
from zsl.zero_shot.ranking import Answers, best_scores, falling_back, likeliest, likeliest_groups, likely_enough
from zsl.zero_shot.spaces import on_device
from zsl.zero_shot.transductive import check_size, refined_scores

log = logging.getLogger("zsl")

SCORES_PER_BATCH = 2**24
MAX_THREADS = 4  # Each holds a batch of scores.

Columns = dict[str, Tensor | list[str]]  # of `Ranking`, for one batch


class Ranking:
    """The answers so far, in the columns of `Answers`. Growing arrays hold them, for the reason in `gather_rows`."""

    def __init__(self) -> None:
        self.counts, self.classes, self.probabilities = array("q"), array("q"), array("f")
        self.familiarity, self.accepted = array("f"), array("b")
        self.reasons: list[str] = []

    def extend(self, columns: Columns) -> None:
        for name, column in columns.items():
            if isinstance(column, list):
                self.reasons += column
            else:
                getattr(self, name).frombytes(column.cpu().numpy().tobytes())


class Ranker:
    """Making one checks the options, before any photo is read."""

    def __init__(self, loaded: LoadedRun, options: ClassifyOptions) -> None:
        self.loaded, self.options, self.device = loaded, options, compute_device(options.device)
        self.names, classifier = loaded.names, loaded.classifier(self.device)
        self.classifier = classifier.calibrated(prior_weight=0) if options.head == PLAIN else classifier
        self.by_head = is_learned(options.head)
        self.allowed = candidates(options.among, loaded.run, classifier, options.encoding)
        if self.by_head:
            self.allowed &= classifier.seen
        self.classes = self.allowed.nonzero()[:, 0]
        self._check()
        flag, title = ("by", options.by) if options.by else ("fall-back", options.fall_back)
        self.level = level_named(loaded.catalogue, title, flag) if title else None
        self.scores = RelativeScorer(*(each[self.classes] for each in self.classifier.table))
        self._thresholds = None if options.confidence is None else self._set_thresholds(options.confidence)
        self.acceptance = acceptance_of(loaded, options.accept, bool(options.boxes))
        self._nearest = NearestPhotos(loaded, self.device) if options.explain else None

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
        if self.by_head and (self.loaded.fit or self.loaded.is_embedded or not run.record.has_photos):
            needs = "the column vlm_embedding" if run.record.has_photos else "a run that was trained on photos"
            needs = "boxes" if self.loaded.fit == UNBOXED else needs
            needs = "features, and these are the output of `zsl embed`" if self.loaded.is_embedded else needs
            raise ZslError(f"The head {options.head} needs {needs}. Leave out `--head`.")
        unmeasured = {
            "among": (self.allowed != self.classifier.known).any(),
            "head": options.head != WITH_ATTRIBUTES,
            "transductive": options.transductive,
            "by": options.by,
            "fall-back": options.fall_back,
        }
        for flag in filter(unmeasured.get, unmeasured) if options.accept else ():
            raise ZslError(
                f"`--accept` is proven for the model's own answers, which `--{flag}` changes. Leave one out."
            )
        coarse = [flag for flag, title in (("by", options.by), ("fall-back", options.fall_back)) if title]
        if len(flags := coarse + ["confidence"] * (options.confidence is not None)) > 1:
            raise ZslError(f"`--{flags[0]}` and `--{flags[1]}` each decide what is listed. Leave one of them out.")
        if options.by and options.explain:
            raise ZslError("`--explain` compares classes, and `--by` answers with groups. Leave one of them out.")
        if options.unknown and self.loaded.is_embedded:
            if (self.allowed != self.classifier.known).any():
                log.warning('Embedded photos are "unknown" only if they fit no class at all, whatever --among says.')
        elif options.unknown and not self.loaded.familiarity(self.device).can_refuse(self.allowed):
            log.warning('Run %s has no names and photos of too few classes to tell which photos are "unknown".', run.id)

    def check_for_surveys(self) -> None:
        options = self.options
        given = {
            "transductive": options.transductive,
            "head": self.by_head,
            "confidence": options.confidence is not None and options.event,
        }
        for flag in filter(given.get, given):
            others = "events" if flag == "confidence" else "boxes, events or videos"
            raise ZslError(f"`--{flag}` does not go with {others}. Leave it out.")

    def _set_thresholds(self, confidence: float) -> Tensor:
        """(n_allowed,) the log-probability from which each class is in a photo's set."""
        seen = self.classifier.seen[self.classes]
        margins = self.loaded.margins()
        of_seen, of_unseen = margins.thresholds(confidence, int(seen.sum()), int((~seen).sum()))
        if (thresholds := torch.where(seen, of_seen, of_unseen)).isinf().any():
            log.warning(
                "Run %s has too few photos to rule classes out at --confidence %g. Lower it, or add photos.",
                *(self.loaded.run.id, confidence),
            )
        return thresholds

    def rank(self, photos: PhotoSet) -> Ranking:
        ranking, size = Ranking(), max(1, min(SCORES_PER_BATCH // len(self.names), len(photos)))
        for columns in self._refined(photos, size) if self.options.transductive else self._streamed(photos, size):
            ranking.extend(columns)
        return ranking

    def table(self, photos: PhotoSet) -> pa.Table:
        return answer_table(photos.ids, self.names, self.rank(photos), self.options, self.level)

    def _refined(self, photos: PhotoSet, size: int) -> Iterator[Columns]:
        check_size(len(photos), len(self.names), "Give them in smaller batches.")
        embeddings = self.loaded.embed(photos.take(), self.device)
        scores = refined_scores(self.classifier, embeddings, self.allowed)[:, self.classes]
        parts = zip(photos.batches(size), embeddings.split(size), scores.split(size), strict=True)
        return (self._answers(views, *part) for (_, views), *part in parts)

    def _streamed(self, photos: PhotoSet, size: int) -> Iterator[Columns]:
        head = self.loaded.head(self.options.head, self.device) if self.by_head else None
        own = threading.local()

        def answer(views: Arrays) -> Columns:
            embeddings = self.loaded.embed(views, self.device)
            if head:
                return self._answers(views, embeddings, head(on_device(views, self.device))[:, self.classes])
            # New memory for each batch would cost the system half as much as the product does.
            if len(getattr(own, "scores", ())) < len(embeddings):
                own.scores = embeddings.new_empty(len(embeddings), len(self.classes))
            return self._answers(views, embeddings, self.scores(embeddings, out=own.scores[: len(embeddings)]))

        batches = (views for _, views in photos.batches(min(size, rows_per_chunk(sum(photos.widths.values())))))
        n_thread = min(MAX_THREADS, torch.get_num_threads(), len(photos) // size) if self.device.type == "cpu" else 1
        return in_threads(answer, batches, n_thread) if n_thread > 1 else map(answer, batches)

    def _answers(self, views: Arrays, embeddings: Tensor, scores: Tensor) -> Columns:
        return self.answers(embeddings, scores, self.loaded.judge(views, self.allowed))

    def answers(self, embeddings: Tensor, scores: Tensor, familiarity: Tensor) -> Columns:
        """embeddings: (n_photo, dim). scores: (n_photo, n_allowed), which this overwrites. familiarity: (n_photo,)."""
        options = self.options
        columns: Columns = {"reasons": self._reasons(embeddings, scores)} if options.explain else {}
        columns["familiarity"] = familiarity
        if self.acceptance:
            columns["accepted"] = self._accepted(embeddings, scores, familiarity)
        if self.level:
            return columns | self._coarse(scores, self.level)._asdict()
        if self._thresholds is None:
            answers = likeliest(scores, min(options.top, len(self.classes)))
        else:
            answers = likely_enough(scores, self._thresholds)
        return columns | answers._replace(classes=self.classes[answers.classes])._asdict()

    def _accepted(self, embeddings: Tensor, scores: Tensor, familiarity: Tensor) -> Tensor:
        """(n_photo,). The threshold was proven on single photos, so an event's answer needs the frame's own too."""
        assert self.acceptance
        probability, best = self.scores(embeddings).softmax(1).max(1)
        is_sure = probability >= (self.acceptance.threshold or torch.inf)
        return is_sure & (best == scores.argmax(1)) & (familiarity > max(UNKNOWN_RATE, self.options.unknown or 0))

    def _coarse(self, scores: Tensor, level: Level) -> Answers:
        """The level's values are numbered after the classes."""
        groups = torch.as_tensor(level.of_class, device=self.device)[self.classes] + len(self.names)
        if self.options.by:
            return likeliest_groups(scores, groups, self.options.top)
        return falling_back(scores, self.classes, groups, self.options.top, self.options.sure)

    def _reasons(self, embeddings: Tensor, scores: Tensor) -> list[str]:
        assert self._nearest
        places = best_scores(scores, min(2, len(self.classes)))[1][:, [0, -1]]
        pairs, texts = self.classes[places], [BY_PHOTOS] * len(scores)
        if not self.by_head:
            added = (scores - self.scores(embeddings)).gather(1, places).nan_to_num(neginf=0)
            attributes = self.loaded.run.attributes
            texts = explain(self.classifier, attributes, self.names, embeddings, pairs, added[:, 0] - added[:, 1])
        nearest = zip(*(self._nearest(embeddings, classes) for classes in pairs.T), strict=True)
        names = ([self.names[each] for each in pair] for pair in pairs.tolist())
        return list(map(with_nearest, texts, names, nearest))


def acceptance_of(loaded: LoadedRun, precision: float | None, has_boxes: bool = False) -> Acceptance | None:
    return loaded.figures.acceptance(precision, trials_name(loaded, has_boxes)) if precision else None


def announce(acceptance: Acceptance | None) -> None:
    """Log the share that will be accepted, or what it takes to accept any."""
    if acceptance:
        log.log(logging.INFO if acceptance.threshold else logging.WARNING, "%s", acceptance_note(asdict(acceptance)))


def sure_groups(
    loaded: LoadedRun, photos: PhotoSet, answers: pa.Table, options: ClassifyOptions
) -> list[dict[str, Any]]:
    """For each photo whose class is in doubt among its `answers`, the finest of the run's levels that is sure."""
    firsts = (row for row in answers.to_pylist() if row["rank"] == 1 and not row.get("nearest_class"))
    waiting, found = {row["id"] for row in firsts if row["probability"] < options.sure}, []
    for level in loaded.levels:
        if not waiting:
            break
        ranker = Ranker(loaded, replace(options, fall_back=level.title, top=1, unknown=0, accept=None))
        for row in ranker.table(photos[np.isin(photos.ids, list(waiting))]).to_pylist():
            if row["probability"] >= options.sure and row["level"] != CLASS:
                found.append(
                    {
                        "id": row["id"],
                        "level": level.title,
                        "name": row["class_name"],
                        "probability": row["probability"],
                    }
                )
                waiting.remove(row["id"])
    return found


def answer_table(
    ids: np.ndarray, names: list[str], ranking: Ranking, options: ClassifyOptions, level: Level | None
) -> pa.Table:
    """A row for each photo and rank. An unknown photo has one row."""
    counts, classes = np.asarray(ranking.counts), np.asarray(ranking.classes)
    photo = np.repeat(np.arange(len(ids)), counts)
    rank = np.arange(len(photo)) - (counts.cumsum() - counts)[photo]
    familiarity = np.asarray(ranking.familiarity)[photo]
    is_unknown = familiarity <= (options.unknown or -1)
    class_names = pa.array([*names, *(level.values if level else ()), UNKNOWN])
    columns = {
        "id": pa.array(ids, pa.string()).take(photo),
        "rank": pa.array(rank + 1),
        "class_name": class_names.take(np.where(is_unknown, len(class_names) - 1, classes)),
        "probability": pa.array(np.asarray(ranking.probabilities)),
        "familiarity": pa.array(familiarity),
        "nearest_class": class_names.take(pa.array(classes, mask=~is_unknown)),
    }
    if options.accept:
        columns["accepted"] = pa.array(np.asarray(ranking.accepted, bool)[photo] & (rank == 0))
    if level and options.fall_back:
        is_group = np.r_[np.zeros(len(names), bool), ~level.is_class][classes]
        columns["level"] = pa.array([CLASS, level.title]).take(is_group.astype(int))
    if options.explain:
        columns["explanation"] = pa.array(ranking.reasons, pa.string()).take(
            pa.array(photo, mask=is_unknown | (rank > 0))
        )
    return pa.table(columns).filter(~is_unknown | (rank == 0))
