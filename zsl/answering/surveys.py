"""A survey's answers: a row for each box and rank, with events pooled and people's decisions kept."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import torch

from features.photos import digest
from features.video import is_video
from zsl.answering.loaded_run import LoadedRun
from zsl.answering.ranker import Ranker, Ranking, answer_table
from zsl.data.boxes import EMPTY, FINER, Box, classes_of_kind, frame_id, kind_of, numbered, spelling_of_empty
from zsl.data.levels import CLASS
from zsl.data.photo_set import BOX, EVENT, IN_FRAME, PhotoSet
from zsl.embedding.surveys import Survey
from zsl.zero_shot.events import pooled_events

REJECTED = "rejected"
SCORES_PER_BATCH = 2**22
OWN_COLUMNS = {"box": pa.int64(), "event": pa.string(), "checked": pa.bool_()}


class Kinds:
    """Which of a run's classes a box may be, by what the detector says that it shows."""

    def __init__(self, loaded: LoadedRun) -> None:
        record = loaded.run.record
        self.classes = {kind: classes_of_kind(loaded.catalogue, record.box_kinds, kind) for kind in FINER}
        self.judged = {kind for kind, names in self.classes.items() if len(names) > 1}
        self.empty, self._loaded = spelling_of_empty([*record.classes, record.empty_label]) or EMPTY, loaded

    def name_of(self, kind: str) -> str:
        """Of a kind that is not judged."""
        return next(iter(self.classes[kind]), kind)

    def candidates(self, rows: PhotoSet, device: torch.device) -> tuple[np.ndarray, torch.Tensor]:
        """Each row's place (n_row,) among masks (n_mask, n_class). A box is empty only if some have been called so."""
        names, seen = self._loaded.names, self._loaded.classifier(device).seen.tolist()
        masks = {
            None: [True] * len(names),
            "": [own or name != self.empty for name, own in zip(names, seen, strict=True)],
        }
        masks |= {kind: [name in own for name in names] for kind, own in self.classes.items()}
        boxes = (Box.of(cell).detection for cell in rows.metadata.get(BOX, [""] * len(rows)))
        places = [list(masks).index(kind_of(box) if box.area else None) for box in boxes]
        return np.array(places, int), torch.tensor(list(masks.values()), device=device)


def subjects_of(rows: PhotoSet, kinds: np.ndarray) -> np.ndarray:
    """Numbers (n_row,) for the rows that are pooled: those of one event and one kind. A frame alone pools nothing."""
    events = np.unique(rows.metadata.get(EVENT, rows.ids), return_inverse=True)[1]
    in_frame = rows.metadata.get(IN_FRAME, rows.ids)
    frames = np.unique(np.where(in_frame == "", rows.ids, in_frame), return_inverse=True)[1]
    has_one_frame = (np.bincount(np.unique(np.stack([events, frames]), axis=1)[0]) == 1)[events]
    return np.where(has_one_frame, -1 - np.arange(len(rows)), events * (len(FINER) + 2) + kinds)


def answer_survey(ranker: Ranker, survey: Survey, kinds: Kinds, decided: Mapping[str, str]) -> pa.Table:
    """`decided` has labels by their photos' keys, with "" for a rejected photo."""
    frames, rows = survey.frames, survey.rows
    label_of = _decisions(survey, decided)
    judged, schema = _judged(ranker, rows, kinds, label_of)
    by_frame = defaultdict(list)
    for row, (id, cell) in enumerate(zip(rows.ids, rows.metadata.get(BOX, [""] * len(rows)), strict=True)):
        box, frame = Box.of(cell), (rows.metadata[IN_FRAME][row] if cell else id)
        own = frame if box.detection.frame is None else frame.rpartition("#")[0]
        by_frame[own].append((frame, box if box.detection.area else None, judged[id]))

    def plainly(name: str, probability: float) -> list[dict[str, Any]]:
        if ranker.options.by and ranker.level and name in ranker.names:
            name = ranker.level.values[ranker.level.of_class[ranker.names.index(name)]]
        return [{"rank": 1, "class_name": name, "probability": probability, "level": CLASS}]

    def answers() -> Iterator[dict[str, Any]]:
        for id, event in zip(frames.ids, frames.metadata[EVENT], strict=True):
            found = list(by_frame.get(id, ()))
            if id in survey.detected and id not in survey.skipped:
                detected = survey.detected[id]
                boxes = ((box, kind_of(box.detection)) for box in numbered(detected.boxes))
                found += [
                    (frame_id(id, box.detection), box, plainly(kinds.name_of(kind), box.detection.confidence))
                    for box, kind in boxes
                    if kind and kind not in kinds.judged
                ]
                found = found or [(id, None, plainly(kinds.empty, 1 - detected.doubt))]
            found.sort(key=lambda each: (each[1].detection.frame or 0, each[1].number) if each[1] else (0, 0))
            # A decision is on the subject, and leaves the person beside it a person.
            subject = min((kind_of(box.detection) for _, box, _ in found if box), default="")
            for frame, box, own in found:
                is_checked = id in label_of and (not box or kind_of(box.detection) == subject)
                for answer in plainly(label_of[id] or REJECTED, 1) if is_checked else own:
                    yield answer | {"id": frame, "box": box and box.number, "event": event, "checked": is_checked}

    wanted = {
        "box": bool(survey.detections),
        "event": bool(ranker.options.event) or any(map(is_video, frames.files)),
        "checked": True,
    }
    return pa.Table.from_pylist(
        list(answers()), pa.schema([*schema, *((title, OWN_COLUMNS[title]) for title in wanted if wanted[title])])
    )


def _decisions(survey: Survey, decided: Mapping[str, str]) -> dict[str, str]:
    """By the frames' ids."""
    keys = dict(zip(survey.rows.ids, survey.rows.keyed().keys, strict=True)) if decided and len(survey.rows) else {}
    for id, file in zip(survey.frames.ids, survey.frames.files, strict=True) if decided else ():
        if file and id not in keys:
            with suppress(OSError):
                keys[id] = digest(Path(file))
    return {id: decided[key] for id, key in keys.items() if key in decided}


def _judged(
    ranker: Ranker, rows: PhotoSet, kinds: Kinds, label_of: Mapping[str, str]
) -> tuple[dict[str, list[dict[str, Any]]], pa.Schema]:
    """Each row's answers, by its id."""
    ranking, device, loaded = Ranking(), ranker.device, ranker.loaded
    kind, masks = kinds.candidates(rows, device)
    masks = masks[:, ranker.classes] | ~masks[:, ranker.classes].any(1, keepdim=True)
    subjects = subjects_of(rows, kind) if len(rows) else kind
    # A frame that was called empty, or rejected, says nothing about the animal in the next one.
    apart = np.flatnonzero([label_of.get(id) in ("", kinds.empty) for id in rows.ids])
    subjects[apart] = -1 - apart
    order, size = (
        subjects.argsort(stable=True),
        max(1, SCORES_PER_BATCH // max(len(ranker.names), sum(rows.widths.values()))),
    )
    starts, every = np.flatnonzero(np.diff(subjects[order])) + 1, rows.take()
    number = {ranker.names[each]: place for place, each in enumerate(ranker.classes.tolist())}
    for part in np.split(order, starts[np.diff(starts // size, prepend=0) > 0]) if len(rows) else ():
        views = {view: each[part] for view, each in every.items()}
        embeddings = loaded.embed(views, device)
        logs = ranker.scores(embeddings).where(masks[kind[part]], -torch.inf).log_softmax(1).cpu().numpy()
        familiarity = loaded.judge(views, ranker.allowed).cpu().numpy()
        for row, id in enumerate(rows.ids[part]):
            if (place := number.get(label_of.get(id, ""))) is not None:  # The clearest frame of its event.
                logs[row], familiarity[row] = np.where(np.arange(logs.shape[1]) == place, 0, -np.inf), 1
        pooled = (torch.as_tensor(each, device=device) for each in pooled_events(logs, familiarity, subjects[part]))
        ranking.extend(ranker.answers(embeddings, *pooled))
    table, found = answer_table(rows.ids[order], ranker.names, ranking, ranker.options, ranker.level), defaultdict(list)
    for answer in table.to_pylist():
        if answer["probability"] > 0:
            found[answer["id"]].append(answer)
    return found, table.schema
