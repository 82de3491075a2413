"""A person's label in place of the model's answers."""

import pyarrow as pa
import pyarrow.compute as pc

from zsl.data.frames import State
from zsl.data.labels import Words, word_on
from zsl.data.photo_set import PhotoSet


def with_checked(answers: pa.Table, photos: PhotoSet, words: Words) -> pa.Table:
    """With the column `checked`. A photo that has a word gets one row, of that label, as a survey's frame does."""
    found = ((id, word_on(words, key)) for id, key in zip(photos.ids, photos.keys, strict=True)) if words else ()
    labels = {id: word.label or State.REJECTED.value for id, word in found if word}
    answers = answers.filter(~pc.field("id").isin(pa.array(labels, pa.string())))
    answers = answers.append_column("checked", pa.repeat(False, len(answers)))
    same = {"rank": 1, "probability": 1.0, "accepted": True, "checked": True}
    rows = [same | {"id": id, "class_name": label} for id, label in labels.items()]
    return pa.concat_tables([answers, pa.Table.from_pylist(rows, answers.schema)])
