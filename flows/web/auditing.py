"""The page's audit, and what it says of the run's figures."""

import threading
from dataclasses import asdict
from typing import Any

import pyarrow as pa
from fastapi import APIRouter
from pydantic import BaseModel, Field

from flows.web.published import Current
from zsl.answering.accepted_rows import audit_rows, inbox_acceptance
from zsl.answering.audit import draw, open_questions
from zsl.answering.gallery import Gallery
from zsl.report.acceptance import acceptance_note, without_commands
from zsl.report.figures import headline_line

router = APIRouter(prefix="/review", tags=["review"])
_drawing = threading.Lock()


class Sample(BaseModel):
    n_questions: int = Field(description="Those that GET /review gives with `reason=audit`.")


@router.post("/audit")
def audit(published: Current) -> Sample:
    """Draw a random sample of the inbox, as `zsl review --reason audit` does. One that is not finished goes on."""
    gallery = published.gallery()
    with _drawing:
        return Sample(n_questions=len(draw(gallery.index.loaded, gallery.accept, None, gallery.index.device)))


def sample_of(gallery: Gallery, rows: pa.Table) -> pa.Table:
    """The open questions of the audit, among these rows of the review."""
    keys = open_questions(gallery.index.loaded, gallery.accept)
    return audit_rows(rows if keys else rows[:0], keys)


def standing_of(gallery: Gallery) -> dict[str, Any]:
    headline = gallery.index.loaded.figures.headline
    acceptance = gallery.accept and inbox_acceptance(gallery.index, gallery.accept)
    return {
        "accuracy": headline_line(asdict(headline) if headline else None),
        "accepting": without_commands(acceptance_note(asdict(acceptance))) if acceptance else None,
    }
