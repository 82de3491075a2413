"""`review`: the photos that a person should look at, the most urgent first."""

from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import torch
from torch import Tensor

from features.errors import ZslError
from features.hardware import compute_device
from zsl.names import name_key
from zsl.options.review import DUPLICATE, LABEL, UNCERTAIN, ReviewOptions
from zsl.stages.steps.known_photos import ADDED, INBOX, TRAINING, known_photos
from zsl.stages.steps.loaded_run import LoadedRun
from zsl.stages.steps.photo_index import PhotoIndex
from zsl.storage.additions import REJECT
from zsl.zero_shot.review import centred, duplicates, held_out, lack_of_knowledge, most_instructive

COLUMNS = pa.schema(
    dict.fromkeys(["id", "reason", "label", "suggested"], pa.string())
    | {"probability": pa.float32(), "duplicate_of": pa.string(), "file": pa.string()}
)


class Section(NamedTuple):
    """Rows of one reason. Each tensor is (n_row,)."""

    reason: str
    rows: Tensor
    best: Tensor  # the likeliest class
    probability: Tensor
    twins: Tensor  # the row of the photo that this one repeats, or −1


def review(loaded: LoadedRun, options: ReviewOptions) -> pa.Table:
    known = known_photos(loaded.run)
    if not known.ids:
        raise ZslError(
            f"Run {loaded.run.id} has no photos to review. Train on a folder or a file, or run `zsl inbox FOLDER`."
        )
    table = review_table(PhotoIndex(loaded, known, compute_device(options.device)))
    return (table.filter(pc.field("reason") == options.reason) if options.reason else table)[: options.top]


def review_table(index: PhotoIndex) -> pa.Table:
    """Doubted labels, the inbox, near-duplicates, and last the labels that the model agrees with. None is decided."""
    labelled, inbox = index.rows_from(TRAINING, ADDED), index.rows_from(INBOX)
    sections = _of_labelled(index, labelled) if len(labelled) else []
    if len(inbox):
        sections.insert(1, _of_inbox(index, inbox))
    table = pa.concat_tables([COLUMNS.empty_table(), *(_table(index, section) for section in sections)])
    decided = pa.array(index.loaded.run.record.decisions.keys(), pa.string())
    return table.filter((pc.field("reason") == UNCERTAIN) | ~pc.field("id").isin(decided))


def rejection(names: list[str]) -> str:
    """The label that drops a photo. A class may be named "reject" too."""
    return f"({REJECT})" if REJECT in map(name_key, names) else REJECT


def needs_a_look(table: pa.Table) -> pa.Table:
    """Without the labels that the model agrees with."""
    return table.filter((pc.field("reason") != LABEL) | (pc.field("label") != pc.field("suggested")))


def _of_labelled(index: PhotoIndex, rows: Tensor) -> list[Section]:
    record, labels = index.loaded.run.record, index.labels[rows]
    best, probability, doubt = held_out(index.classifier, index.embeddings[rows], labels)
    points = centred(index.features[rows], [record.n_backbone_features, record.n_vlm_features])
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
    ]
    return pa.table(dict(zip(COLUMNS.names, columns, strict=True))).cast(COLUMNS)
