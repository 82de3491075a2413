"""The review's rows under `--accept`, and those of an audit."""

import pyarrow as pa
import pyarrow.compute as pc

from zsl.answering.audit import suited_to_inbox
from zsl.answering.held_out import guesses
from zsl.answering.photo_index import PhotoIndex
from zsl.data.decisions import KEY_PREFIX
from zsl.data.photo_set import INBOX
from zsl.options.using import ACCEPTED, AUDIT, UNCERTAIN, UNKNOWN
from zsl.storage.figures import Acceptance


def inbox_acceptance(index: PhotoIndex, accept: float) -> Acceptance:
    loaded, fit = suited_to_inbox(index.loaded, index.subjects.inbox)
    return loaded.figures.acceptance(accept, fit)


def accepted_last(rows: pa.Table, index: PhotoIndex, accept: float) -> pa.Table:
    """With the column `accepted`, as `classify` gives it for the inbox's photos."""
    sure = dict[str, str]()
    if threshold := inbox_acceptance(index, accept).threshold:
        loaded, _ = suited_to_inbox(index.loaded, inbox := index.subjects.inbox)
        keys = index.subjects.judged.keys[index.subjects.judged.are(INBOX)]
        answers = zip(keys, *guesses(loaded, inbox, index.device), strict=True)
        sure = {KEY_PREFIX + key: name for key, name, probability in answers if probability >= threshold}
    cells = zip(*rows.select(["key", "reason", "suggested"]).to_pydict().values(), strict=True)
    accepted = pa.array([reason == UNCERTAIN and sure.get(key) == name for key, reason, name in cells], pa.bool_())
    return rows.append_column("accepted", accepted).sort_by("accepted")


def with_accepted_apart(rows: pa.Table, index: PhotoIndex, accept: float | None) -> pa.Table:
    """For the page, where the accepted rows are a part of the review with a reason of its own."""
    if not accept:
        return rows
    rows = accepted_last(rows, index, accept)
    parts = rows.filter(~pc.field("accepted")), with_reason(rows.filter(pc.field("accepted")), ACCEPTED)
    return pa.concat_tables(parts).drop_columns("accepted")


def audit_rows(rows: pa.Table, keys: list[str]) -> pa.Table:
    """The inbox's rows of these keys, in their order."""
    rows = rows.filter(pc.field("reason").isin([UNKNOWN, UNCERTAIN, ACCEPTED]))
    wanted = pa.array([KEY_PREFIX + key for key in keys], pa.string())
    return with_reason(
        rows.take(pc.index_in(wanted, pa.array(rows["key"].to_pylist(), pa.string())).drop_null()), AUDIT
    )


def with_reason(rows: pa.Table, reason: str) -> pa.Table:
    return rows.set_column(rows.column_names.index("reason"), "reason", pa.repeat(reason, len(rows)))
