"""`classify` and `embed`: a run's answers as tables."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from features.errors import ZslError
from zsl.classifier import gather_rows, mask_out, top_probabilities
from zsl.data import grid, table, texts
from zsl.data.attributes import vectorise
from zsl.data.later_sheet import read_later_sheet
from zsl.explain import explain
from zsl.inputs import read_inputs
from zsl.kept_heads import head_scorer, is_learned
from zsl.options import ClassifyOptions, HardwareOptions
from zsl.registry import PLAIN, WITH_ATTRIBUTES
from zsl.run import Run
from zsl.tables import vector_column
from zsl.tensors import compute_device
from zsl.trained import load_current, load_familiarity
from zsl.transductive import check_size, refined_scores

log = logging.getLogger("zsl")

UNKNOWN = "unknown"


def classify(run: Run, inputs: Sequence[Path], options: ClassifyOptions) -> pa.Table:
    device = compute_device(options.device)
    names, classifier = load_current(run, device)
    by_head = is_learned(options.head)
    if options.transductive and options.head != WITH_ATTRIBUTES:
        raise ZslError(f"--transductive works with the default head alone. Leave out --head {options.head}.")
    if by_head and options.among == "unseen":
        raise ZslError(f"The head {options.head} compares with a class's own photos, and takes no --among unseen.")
    if options.head == PLAIN:
        classifier = classifier.calibrated(prior_weight=0)
    groups = {"all": classifier.known, "seen": classifier.seen, "unseen": classifier.known & ~classifier.seen}
    allowed = groups["seen" if by_head else options.among]
    if not (n_allowed := int(allowed.sum())):
        raise ZslError(f"Run {run.id} has no {options.among} class. Use --among all.")
    if options.explain and not run.attributes:
        raise ZslError(f"Run {run.id} has no attributes to explain with. Train with --attributes SHEET.")
    vectors = read_inputs(run.record, inputs, options)
    if options.transductive:
        check_size(len(vectors.ids), len(names), "Give them in smaller batches.")
    top = min(options.top, n_allowed)

    score_by_head = head_scorer(run, options.head, names, classifier) if by_head else None
    familiarity_of = load_familiarity(run, device)
    if options.unknown and options.unknown < (lowest := familiarity_of.lowest(allowed, classifier.seen)):
        log.warning(
            'Run %s has too few photos to call any "unknown" at a rate below %.3f. Raise --unknown, or add photos.',
            *(run.id, lowest + 0.0005),
        )
    reasons: list[str] = []

    def rank_batch(features: Tensor, embeddings: Tensor, refined: Tensor | None = None) -> list[Tensor]:
        """The best classes, their probabilities, and the photos' familiarity."""
        plain = classifier.scores(embeddings)
        scores = score_by_head(features) if score_by_head else mask_out(plain, allowed) if refined is None else refined
        ranked = scores.topk(min(max(top, 2), n_allowed))
        is_asked = options.unknown is not None
        familiarity = familiarity_of(plain, allowed, classifier.seen) if is_asked else torch.ones_like(plain[:, 0])
        return [ranked.indices, top_probabilities(scores, ranked.values), familiarity]

    def rank_chunk(chunk: np.ndarray) -> list[Tensor]:
        features = torch.as_tensor(chunk, device=device)
        embeddings = classifier.embed(features)
        refined = [refined_scores(classifier, embeddings, allowed)] if options.transductive else []
        ranked = gather_rows(map(rank_batch, *map(classifier.batches, [features, embeddings, *refined])), len(chunk))
        if options.explain:
            pairs = ranked[0][:, [0, min(1, n_allowed - 1)]]
            reasons.extend(explain(classifier, run.attributes, names, embeddings, pairs))
        return ranked

    chunks = [vectors.whole()] if options.transductive else vectors.chunks()
    best, probabilities, familiarity = gather_rows(map(rank_chunk, chunks), len(vectors.ids))

    photo, rank = np.divmod(np.arange(len(best) * top), top)
    is_stranger = (familiarity.cpu().numpy() <= (options.unknown or -1))[photo]
    columns = {
        "id": pa.array(vectors.ids).take(photo),
        "rank": pa.array(rank + 1),
        "class_name": pa.array([*names, UNKNOWN]).take(np.where(is_stranger, len(names), _flat(best, top))),
        "probability": pa.array(_flat(probabilities, top), mask=is_stranger),
    }
    if options.unknown is not None:
        columns["familiarity"] = pa.array(familiarity.cpu().numpy()[photo])
    if options.explain:
        columns["explanation"] = pa.array(reasons).take(pa.array(photo, mask=is_stranger | (rank > 0)))
    return pa.table(columns).filter(~is_stranger | (rank == 0))


def _flat(values: Tensor, top: int) -> np.ndarray:
    return values[:, :top].flatten().cpu().numpy()


def embed(run: Run, inputs: Sequence[Path], options: HardwareOptions) -> pa.Table:
    device = compute_device(options.device)
    _, classifier = load_current(run, device)
    first = inputs[0].expanduser() if len(inputs) == 1 else None
    if first and _is_sheet(run, first):
        descriptions = read_later_sheet(first, run.attributes).descriptions
        attributes = torch.as_tensor(vectorise(descriptions.values(), run.attributes), device=device)
        ids, parts = list(descriptions), iter([classifier.without_photos(attributes).table[0]])
    else:
        vectors = read_inputs(run.record, inputs, options)
        ids, parts = vectors.ids, (classifier.embed(torch.as_tensor(each, device=device)) for each in vectors.chunks())
    return pa.table({"id": ids, "embedding": pa.chunked_array([vector_column(part.cpu().numpy()) for part in parts])})


def _is_sheet(run: Run, path: Path) -> bool:
    if path.suffix.lower() not in grid.ENDINGS or table.is_feature_table(path):
        return False
    return not run.record.reads_text or (bool(run.attributes) and not texts.has_text_column(path))
