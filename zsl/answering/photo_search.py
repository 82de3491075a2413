"""The stored photos that fit a text, a photo or a class."""

from pathlib import Path

import pyarrow as pa
import torch
from torch import Tensor
from torch.nn.functional import normalize

from features.errors import ZslError
from features.hardware import compute_device
from features.texts import embed_texts
from zsl.answering.class_search import class_row
from zsl.answering.loaded_run import LoadedRun
from zsl.answering.photo_index import PhotoIndex
from zsl.names import suggestion
from zsl.options import AUTO, HardwareOptions
from zsl.options.using import FindOptions
from zsl.prototypes import prototype_scores
from zsl.registry import FAST, VLM

MAX_IDS_TO_SUGGEST_FROM = 5000
COLUMNS = pa.schema(
    {"id": pa.string(), "score": pa.float32()} | dict.fromkeys(["origin", "label", "file"], pa.string())
)


def find(loaded: LoadedRun, options: FindOptions) -> pa.Table:
    index = PhotoIndex(loaded, compute_device(options.device))
    if not len(known := index.known):
        raise ZslError(
            f"Run {loaded.run.id} has no photos to search. Train on a folder or a file, or run `zsl inbox FOLDER`."
        )
    rows, scores = ranked(index, options)
    found = [
        (known.ids[row], score, known.origins[row], known.labels[row] or None, known.files[row] or None)
        for row, score in zip(rows, scores, strict=True)
    ]
    return pa.Table.from_pylist([dict(zip(COLUMNS.names, each, strict=True)) for each in found], COLUMNS)


def ranked(index: PhotoIndex, options: FindOptions, among: Tensor | None = None) -> tuple[list[int], list[float]]:
    """The best photos' rows, and their scores: a cosine or, for a class, its probability. among: a mask (n_photo,)."""
    if options.text:
        fit = _by_text(index, options.text, options)
    elif options.like:
        fit = index.points @ _point_of(index, options.like, options)
    else:
        fit = _log_odds(index, class_row(str(options.class_), index.names))  # Probabilities would tie at 1.
    fit = fit if among is None else fit.where(among, -torch.inf)
    best = fit.nan_to_num(-torch.inf, neginf=-torch.inf).topk(min(options.top, len(fit)))
    values, rows = (each[best.values > -torch.inf] for each in best)
    return rows.tolist(), (values.sigmoid() if options.class_ else values).tolist()


def _by_text(index: PhotoIndex, text: str, hardware: HardwareOptions) -> Tensor:
    record = index.loaded.run.record
    if not record.has_vlm:
        raise ZslError(
            f"Run {record.run_id} has no vision-language model to read a text with. Train with `--vlm auto`, or use "
            "`--like PHOTO` or `--class NAME`."
        )
    # For one text, making the quick form would take longer than it saves.
    precision = "fp32" if hardware.precision in (AUTO, FAST) else hardware.precision
    texts = [text.encode(errors="replace").decode()]
    (said,) = embed_texts(index.loaded.embedder.backbone(VLM), texts, hardware.device, precision)
    of_vlm = index.views[VLM]
    return of_vlm @ normalize(torch.as_tensor(said, device=index.device), dim=0) / of_vlm.norm(dim=1)


def _point_of(index: PhotoIndex, photo: str, options: FindOptions) -> Tensor:
    if (row := index.row_of(photo)) is not None:
        return index.points[row]
    if not (path := Path(photo).expanduser()).is_file():
        hint = suggestion(photo, index.known.ids[:MAX_IDS_TO_SUGGEST_FROM])
        raise ZslError(f"{photo} is neither a file nor the id of a stored photo.{hint} Give `--like` one photo.")
    views = index.loaded.embedder.embed({photo: path}, options).take()
    return index.as_points(views)[0]


def _log_odds(index: PhotoIndex, number: int) -> Tensor:
    if not index.classifier.known[number]:
        raise ZslError(f'"{index.names[number]}" has neither photos nor a description. Add some with `zsl add`.')
    prototypes, bias = index.classifier.table
    own = prototype_scores(index.embeddings, prototypes[[number]], bias[[number]])[:, 0]
    best, of_all, of_others = index.leaders
    return own - of_others.where(best == number, of_all + (-(own - of_all).exp()).log1p())
