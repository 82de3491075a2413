"""The photos that a person should look at, the most urgent first."""

from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import torch
from torch import Tensor

from features.errors import ZslError
from features.hardware import compute_device
from zsl.answering.loaded_run import LoadedRun
from zsl.answering.photo_index import PhotoIndex
from zsl.data.decisions import KEY_PREFIX
from zsl.data.photo_set import ADDED, INBOX, TRAINING
from zsl.labelling.decisions import rejection
from zsl.options.using import DUPLICATE, LABEL, UNCERTAIN, ReviewOptions
from zsl.zero_shot.review import centred, duplicates, held_out, lack_of_knowledge, most_instructive

COLUMNS = pa.schema(
    dict.fromkeys(["id", "reason", "label", "suggested"], pa.string())
    | {"probability": pa.float32()}
    | dict.fromkeys(["duplicate_of", "file", "was", "key", "run_id"], pa.string())
)


class Section(NamedTuple):
    """Rows of one reason. Each tensor is (n_row,)."""

    reason: str
    rows: Tensor
    best: Tensor  # the likeliest class
    probability: Tensor
    twins: Tensor  # the row of the photo that this one repeats, or −1


def review(loaded: LoadedRun, options: ReviewOptions) -> pa.Table:
    index = PhotoIndex(loaded, compute_device(options.device))
    if not len(index.rows_from(TRAINING, ADDED, INBOX)):
        raise ZslError(
            f"Run {loaded.run.id} has no photos to review. Train on a folder or a file, or run `zsl inbox FOLDER`."
        )
    table = review_table(index)
    return (table.filter(pc.field("reason") == options.reason) if options.reason else table)[: options.top]


def review_table(index: PhotoIndex) -> pa.Table:
    """Doubted labels, the inbox, near-duplicates, and last the labels that the model agrees with. None is decided."""
    labelled, inbox = index.rows_from(TRAINING, ADDED), index.rows_from(INBOX)
    sections = _of_labelled(index, labelled) if len(labelled) else []
    if len(inbox):
        sections.insert(1, _of_inbox(index, inbox))
    table = pa.concat_tables([COLUMNS.empty_table(), *(_table(index, section) for section in sections)])
    decided = pa.array([KEY_PREFIX + key for key in index.loaded.labelled.decided], pa.string())
    return table.filter(~pc.field("key").isin(decided))


def needs_a_look(table: pa.Table) -> pa.Table:
    """Without the labels that the model agrees with."""
    return table.filter((pc.field("reason") != LABEL) | (pc.field("label") != pc.field("suggested")))


def _of_labelled(index: PhotoIndex, rows: Tensor) -> list[Section]:
    labels = index.labels[rows]
    best, probability, doubt = held_out(index.classifier, index.embeddings[rows], labels)
    points = centred(features[rows] for features in index.views.values())
    # Of two copies, the one whose label fits is kept, or else the one with the shorter name: not "Copy of 1.jpg".
    is_doubted, lengths = best != labels, labels.new_tensor([len(index.known.ids[row]) for row in rows.tolist()])
    rank = (lengths + is_doubted * lengths.max()).argsort(stable=True).argsort()
    twins, cosines = duplicates(points, labels, index.leaders[0][rows], rank)
    twins = rows[twins].where(twins >= 0, -1)

    def section(reason: str, chosen: Tensor, urgency: Tensor) -> Section:
        order = urgency.argsort(descending=True, stable=True)
        return Section(reason, *(column[order[chosen[order]]] for column in (rows, best, probability, twins)))

    return [
        section(LABEL, is_doubted, doubt),
        section(DUPLICATE, ~is_doubted & (twins >= 0), cosines),
        section(LABEL, ~is_doubted & (twins < 0), doubt),
    ]


def _of_inbox(index: PhotoIndex, rows: Tensor) -> Section:
    n_photos = index.classifier.n_photos
    uncertainty, need = index.of_scores(lambda scores: lack_of_knowledge(scores.softmax(1), n_photos), rows)
    order = most_instructive(index.points[rows], uncertainty, need)
    rows = rows[order]
    return Section(UNCERTAIN, rows, index.leaders[0][rows], 1 - uncertainty[order], torch.full_like(rows, -1))


def _table(index: PhotoIndex, section: Section) -> pa.Table:
    known, rows, is_duplicate = index.known, section.rows.tolist(), section.reason == DUPLICATE
    columns = [
        [known.ids[row] for row in rows],
        [section.reason] * len(rows),
        [known.labels[row] or None for row in rows],
        [rejection(index.names)] * len(rows) if is_duplicate else [index.names[best] for best in section.best.tolist()],
        pa.array([None] * len(rows) if is_duplicate else section.probability.cpu().numpy(), from_pandas=True),
        [known.ids[twin] if twin >= 0 else None for twin in section.twins.tolist()],
        [known.files[row] or None for row in rows],
        [known.labels[row] or None for row in rows],
        [KEY_PREFIX + known.keys[row] for row in rows],
        [index.loaded.run.id] * len(rows),
    ]
    return pa.table(dict(zip(COLUMNS.names, columns, strict=True))).cast(COLUMNS)
