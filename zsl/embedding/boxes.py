"""The views of boxes: each one's crop, and its whole frame."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from os.path import commonpath
from pathlib import Path
from typing import NamedTuple

import numpy as np

from features.backbones import Backbone
from features.cuts import Cut, Embedded, embed_cuts
from features.extract import Progress
from zsl.data import crops
from zsl.data.boxes import as_subjects, boxes_of
from zsl.data.photo_set import IN_FRAME, PhotoSet
from zsl.data.vectors import Vectors
from zsl.options import AUTO, HardwareOptions
from zsl.registry import FAST, FRAME_OF
from zsl.storage.workspace import Workspace


class Boxed(NamedTuple):
    photos: PhotoSet
    skipped: dict[str, str]  # by the frame's id
    n_extracted: int


def with_box_views(
    rows: PhotoSet,
    workspace: Workspace,
    models: Mapping[str, Backbone],
    hardware: HardwareOptions,
    progress: Progress | None = None,
) -> Boxed:
    """rows: from `box_rows`."""
    own = [Cut(file, box.frame, box.area) for file, (_, box) in zip(rows.files, boxes_of(rows), strict=True)]
    frames = [cut._replace(area=None) for cut in own]
    found = _embed(workspace, models, [*own, *frames], hardware, progress)
    read = as_subjects(rows[np.array([cut in found.vectors for cut in own], bool)], found.pictures)
    skipped = {id: found.skipped[file] for id, file in zip(rows.ids, rows.files, strict=True) if file in found.skipped}
    views = _views(found, own, list(models)) | _views(found, frames, [FRAME_OF[view] for view in models])
    return Boxed(replace(read, views=views), skipped, found.n_extracted)


def with_frames(
    photos: PhotoSet,
    boxes: Mapping[str, crops.Box],
    workspace: Workspace,
    models: Mapping[str, Backbone],
    hardware: HardwareOptions,
) -> PhotoSet:
    """Annotated boxes, whose crops are photos already, with the views of their frames."""
    cuts = [Cut(str(boxes[id].photo)) for id in photos.ids]
    found = _embed(workspace, models, cuts, hardware, None)
    photos = photos.knowing({IN_FRAME: [found.pictures[cut.file] for cut in cuts]})
    photos = photos[np.array([cut in found.vectors for cut in cuts], bool)]
    return replace(photos, views=photos.views | _views(found, cuts, [FRAME_OF[view] for view in models]))


def _embed(
    workspace: Workspace,
    models: Mapping[str, Backbone],
    cuts: list[Cut],
    hardware: HardwareOptions,
    progress: Progress | None,
) -> Embedded:
    if not cuts:
        return Embedded({}, {}, {}, 0)
    root = Path(commonpath({Path(file).absolute().parent for file in {cut.file for cut in cuts}}))
    precision = AUTO if hardware.precision == FAST else hardware.precision  # The models say whether they are fast.
    return embed_cuts(workspace.features, root, list(models.values()), cuts, precision, hardware.device, progress)


def _views(found: Embedded, cuts: Sequence[Cut], names: list[str]) -> dict[str, Vectors]:
    vectors = [found.vectors[cut] for cut in cuts if cut in found.vectors]
    return {
        name: Vectors.of(np.stack([each[place] for each in vectors])) for place, name in enumerate(names) if vectors
    }
