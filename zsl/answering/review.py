"""The photos that a person should look at, the most urgent first."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from torch import Tensor

from features.errors import ZslError
from features.hardware import compute_device
from zsl.answering.accepted_rows import accepted_last, audit_rows, inbox_acceptance
from zsl.answering.audit import draw
from zsl.answering.held_out import with_fold_answers
from zsl.answering.inbox_survey import InboxSurvey
from zsl.answering.loaded_run import LoadedRun
from zsl.answering.photo_index import PhotoIndex
from zsl.answering.ranker import announce
from zsl.answering.survey_review import judged_in_events
from zsl.answering.surveys import Kinds
from zsl.data.boxes import box_at, kind_of
from zsl.data.decisions import KEY_PREFIX
from zsl.data.groups import grouping_of
from zsl.data.labels import word_on
from zsl.data.photo_set import ADDED, BOX, EVENT, INBOX, ORIGINS, TRAINING
from zsl.labelling.decisions import rejection
from zsl.labelling.reviewed import confirmed_keys
from zsl.options.using import AUDIT, DUPLICATE, LABEL, NO_BOX, UNCERTAIN, UNKNOWN, ReviewOptions
from zsl.registry import outputs_among
from zsl.sampling import apart
from zsl.zero_shot.review import HeldOut, centred, duplicates, held_out, lack_of_knowledge, lookalikes, most_instructive
from zsl.zero_shot.spaces import rows_of

COLUMNS = pa.schema(
    dict.fromkeys(["id", "reason", "label", "suggested"], pa.string())
    | {"probability": pa.float32()}
    | dict.fromkeys(["duplicate_of", "file", "was", "key", "run_id"], pa.string())
    | {"alike": pa.int64(), "event": pa.string(), "box": pa.int64()}
)
# Boxes of an event that agree in this further column seem to show the same thing, and the page asks of them together.
SHOWS = pa.field("shows", pa.string())
WITH_SHOWS = COLUMNS.append(SHOWS)
# The review asks about hard photos, so the model often differs from an answer. Below these log odds, that can wait.
DOUBT_OF_AN_ANSWER = 2.3


class Section(NamedTuple):
    """Rows of one reason. Each tensor is (n_row,)."""

    reason: str
    rows: Tensor
    best: Tensor  # the likeliest class
    probability: Tensor
    twins: Tensor  # the row of the photo that this one repeats, or −1
    alike: Tensor | None = None  # numbers the unknown photos that look alike


def review(loaded: LoadedRun, options: ReviewOptions) -> pa.Table:
    index = PhotoIndex(loaded, compute_device(options.device))
    if not index.subjects.photos.are(TRAINING, ADDED, INBOX).any():
        raise ZslError(
            f"Run {loaded.run.id} has no photos to review. Train on a folder or a file, or run `zsl inbox FOLDER`."
        )
    is_audit = options.reason == AUDIT
    survey = InboxSurvey.of(loaded, options.unknown, options.device)
    table = review_table(index, options.unknown, [INBOX] if is_audit else ORIGINS, survey).drop_columns(SHOWS.name)
    if options.accept:
        table = accepted_last(table, index, options.accept)
    if is_audit:
        return audit_rows(table, draw(loaded, options.accept, options.top, index.device))
    announce(inbox_acceptance(index, options.accept) if options.accept else None)
    return (table.filter(pc.field("reason") == options.reason) if options.reason else table)[: options.top]


def review_table(
    index: PhotoIndex, rate: float | None, origins: Collection[str] = ORIGINS, survey: InboxSurvey | None = None
) -> pa.Table:
    """Unknown photos, doubted labels, the inbox, near-duplicates, other labels and blank events.

    A photo that has a decision returns only if the model doubts its label, and until a person confirms it.
    """
    labelled, inbox = (
        index.rows_from(*(each for each in own if each in origins)) for own in ((TRAINING, ADDED), (INBOX,))
    )
    sections = _of_labelled(index, labelled) if len(labelled) else []
    if len(inbox):
        best, probability, familiarity = _judged(index, inbox, survey)
        is_unknown = familiarity <= (rate or -1)
        if not is_unknown.all():
            sections.insert(1, _of_inbox(index, *(each[~is_unknown] for each in (inbox, best, probability))))
        if is_unknown.any():
            sections.insert(0, _of_unknown(index, inbox[is_unknown], best[is_unknown]))
    tables = [WITH_SHOWS.empty_table(), *(_table(index, section) for section in sections)]
    table, labelled_now = (
        pa.concat_tables(tables + [_of_blank_events(index)] * (INBOX in origins)),
        index.loaded.labelled,
    )
    keys, confirmed = [key.removeprefix(KEY_PREFIX) for key in table["key"].to_pylist()], confirmed_keys(labelled_now)
    is_decided = [bool((word := word_on(labelled_now.words, key)) and word.is_decision) for key in keys]
    is_doubted = pc.and_(pc.equal(table["reason"], LABEL), pc.not_equal(table["label"], table["suggested"])).to_pylist()
    rows = zip(keys, is_decided, is_doubted, strict=True)
    return table.filter(
        pa.array([not done or bool(own and key not in confirmed) for key, done, own in rows], pa.bool_())
    )


def _of_blank_events(index: PhotoIndex) -> pa.Table:
    """The frames of the inbox's events in which the detector found nothing."""
    photos = index.subjects.photos
    unjudged = photos[len(index.subjects.judged) :]
    if not len(unjudged := unjudged[unjudged.are(INBOX)]):
        return WITH_SHOWS.empty_table()
    with_box = (
        set(photos.metadata[EVENT][photos.are(INBOX) & (photos.metadata[BOX] != "")]) if BOX in photos.metadata else ()
    )
    blank = unjudged[np.array([event not in with_box for event in unjudged.metadata[EVENT]], bool)]
    same = {"reason": NO_BOX, "suggested": Kinds(index.loaded).empty, "run_id": index.loaded.run.id}
    columns = zip(blank.ids, blank.files, blank.keys, blank.metadata[EVENT], strict=True)
    rows = [
        same | {"id": id, "file": file, "key": KEY_PREFIX + key, "event": event} for id, file, key, event in columns
    ]
    return pa.Table.from_pylist(rows, WITH_SHOWS)


def needs_a_look(table: pa.Table) -> pa.Table:
    """Without the labels that the model agrees with."""
    return table.filter((pc.field("reason") != LABEL) | (pc.field("label") != pc.field("suggested")))


def _of_labelled(index: PhotoIndex, rows: Tensor) -> list[Section]:
    labels = index.labels[rows]
    grouping = grouping_of(index.known[rows.cpu().numpy()], index.loaded.run.record.settings["group"])
    groups = apart(grouping.numbers) if grouping.by else None
    best, probability, doubt = held_out(index.classifier, index.embeddings[rows], labels, groups)
    best, probability, doubt = with_fold_answers(index, rows, HeldOut(best, probability, doubt))
    points = centred(features[rows] for features in outputs_among(index.views).values())
    # Of two copies, the one whose label fits is kept, or else the one with the shorter name: not "Copy of 1.jpg".
    is_doubted, lengths = best != labels, labels.new_tensor([len(index.known.ids[row]) for row in rows.tolist()])
    rank = (lengths + is_doubted * lengths.max()).argsort(stable=True).argsort()
    twins, cosines = duplicates(points, labels, index.leaders[0][rows], rank)
    frames = labels.new_tensor(np.unique(index.known.ids[rows.cpu().numpy()], return_inverse=True)[1])
    twins = rows[twins].where((twins >= 0) & (frames[twins] != frames), -1)  # A herd's animals are no copies.

    def section(reason: str, chosen: Tensor, urgency: Tensor) -> Section:
        order = urgency.argsort(descending=True, stable=True)
        return Section(reason, *(column[order[chosen[order]]] for column in (rows, best, probability, twins)))

    words = (word_on(index.loaded.labelled.words, key) for key in index.known.keys[rows.cpu().numpy()])
    was_asked = is_doubted.new_tensor([bool(word and word.is_decision) for word in words])
    is_urgent = is_doubted & (~was_asked | (doubt > DOUBT_OF_AN_ANSWER))
    return [
        section(LABEL, is_urgent, doubt),
        section(DUPLICATE, ~is_doubted & (twins >= 0), cosines),
        section(LABEL, ~is_urgent & (is_doubted | (twins < 0)), doubt),
    ]


def _judged(index: PhotoIndex, rows: Tensor, survey: InboxSurvey | None) -> tuple[Tensor, Tensor, Tensor]:
    """The inbox's likeliest classes, their probabilities and the familiarity, each (n_row,), as in its predictions."""
    if survey:
        found = judged_in_events(index.known[rows.cpu().numpy()], survey, index.loaded.labelled.words, index.names)
        best, probability, familiarity = (torch.as_tensor(each, device=index.device) for each in found)
        return best, probability, familiarity
    probability, best = index.of_scores(lambda scores: scores.softmax(1).max(1), rows)
    return best, probability, index.loaded.judge(rows_of(index.views, rows), index.classifier.known)


def _of_inbox(index: PhotoIndex, rows: Tensor, best: Tensor, probability: Tensor) -> Section:
    n_photos = index.classifier.n_photos
    uncertainty, need = index.of_scores(lambda scores: lack_of_knowledge(scores.softmax(1), n_photos), rows)
    order = most_instructive(lambda pool: index.points_of(rows[pool]), uncertainty, need)
    return Section(UNCERTAIN, rows[order], best[order], probability[order], torch.full_like(rows, -1))


def _of_unknown(index: PhotoIndex, rows: Tensor, best: Tensor) -> Section:
    order, alike = lookalikes(rows_of(outputs_among(index.views), rows).values())
    nothing = torch.full_like(rows, -1)
    return Section(UNKNOWN, rows[order], best[order], nothing, nothing, alike)


def _table(index: PhotoIndex, section: Section) -> pa.Table:
    known, rows = index.known, section.rows.tolist()
    nothing, suggests_class = [None] * len(rows), section.reason in (LABEL, UNCERTAIN)
    others = [rejection(index.names)] * len(rows) if section.reason == DUPLICATE else nothing
    boxes = [box_at(known, row) for row in rows]
    columns = [
        [known.ids[row] for row in rows],
        [section.reason] * len(rows),
        [known.labels[row] or None for row in rows],
        [index.names[best] for best in section.best.tolist()] if suggests_class else others,
        pa.array(section.probability.cpu().numpy() if suggests_class else nothing, from_pandas=True),
        [known.ids[twin] if twin >= 0 else None for twin in section.twins.tolist()],
        [known.files[row] or None for row in rows],
        [known.labels[row] or None for row in rows],
        [KEY_PREFIX + known.keys[row] for row in rows],
        [index.loaded.run.id] * len(rows),
        nothing if section.alike is None else section.alike.tolist(),
        [known.metadata[EVENT][row] or None for row in rows] if EVENT in known.metadata else nothing,
        [box.shown for box in boxes],
        [f"{kind_of(box.detection)} {best}" for box, best in zip(boxes, section.best.tolist(), strict=True)],
    ]
    return pa.table(dict(zip(WITH_SHOWS.names, columns, strict=True))).cast(WITH_SHOWS)
