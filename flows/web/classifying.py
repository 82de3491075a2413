"""Routes for photos that are sent along."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response, UploadFile

from features.decode import BrokenPhoto
from features.errors import ZslError
from flows.web.drawing import drawn
from flows.web.messages import Classified, Health
from flows.web.published import Current
from zsl.data.decisions import KEY_PREFIX
from zsl.options import ClassifyOptions

router = APIRouter(tags=["classify"])


@contextmanager
def received(files: list[UploadFile]) -> Iterator[tuple[Path, dict[str, str]]]:
    """Yields a folder with these photos, and by their ids there the sender's names, which never reach the disk."""
    # A photo's format is told by its content, whatever its ending.
    names = {f"{number:06}.jpg": file.filename or str(number) for number, file in enumerate(files)}
    with TemporaryDirectory(prefix="zsl-") as folder:
        for id, file in zip(names, files, strict=True):
            with Path(folder, id).open("wb") as copy:
                shutil.copyfileobj(file.file, copy)
        try:
            yield Path(folder), names
        except (ZslError, BrokenPhoto) as error:
            id, name = next(iter(names.items()))
            if isinstance(error, ZslError) and str(Path(folder, id)) not in str(error):
                raise
            raise ZslError(f'"{name}" cannot be read as a photo. Send a JPEG, PNG, WebP, HEIC or TIFF.') from error


@router.get("/health")
def health(published: Current) -> Health:
    """The run that answers."""
    return Health(run_id=published.loaded().run.id)


@router.post("/classify", response_model=Classified, response_model_exclude_unset=True)
def classify(
    published: Current,
    files: list[UploadFile],
    top: Annotated[int, Query(ge=1)] = ClassifyOptions.top,
    unknown: Annotated[float | None, Query(ge=0, le=1, description="Default: that of `zsl web`.")] = None,
    accept: Annotated[float | None, Query(ge=0.5, le=0.999, description="Default: that of `zsl web`.")] = None,
    by: str | None = None,
    fall_back: str | None = None,
    sure: Annotated[float, Query(ge=0, le=1)] = ClassifyOptions.sure,
    labels: Annotated[bool, Query(description="Also give the labels of the photos that the run knows.")] = False,
) -> dict[str, Any]:
    """The rows of `zsl classify` for these photos, in their order. The photos are not kept."""
    if published.loaded().run.record.reads_text:
        raise ZslError("This run was trained on texts, and takes no photos. Use `zsl classify`.")
    rate = (published.options.unknown if unknown is None else unknown) or 0
    accept = accept or (None if by or fall_back else published.options.accept)
    with received(files) as (folder, names):
        found = published.classify(
            [folder], top=top, unknown=rate, accept=accept, by=by, fall_back=fall_back, sure=sure
        )
    given = published.gallery().labels_of(found.keys) if labels else {}
    known = {
        "labels": {names[id]: label for id, label in given.items()},
        "keys": {names[id]: KEY_PREFIX + key for id, key in found.keys.items()},
    }
    return {
        "run_id": found.run_id,
        "predictions": [row | {"id": names[row["id"]]} for row in found.rows.to_pylist()],
        "groups": [row | {"id": names[row["id"]]} for row in found.groups],
        "skipped": [name for id, name in names.items() if id not in found.keys],
    } | (known if labels else {})


@router.post("/preview", response_class=Response, responses={200: {"content": {"image/jpeg": {}}}})
def preview(file: UploadFile) -> Response:
    """The photo as a JPEG, for formats that a browser cannot show."""
    with received([file]) as (folder, names):
        return Response(drawn(folder / next(iter(names)), "large"), media_type="image/jpeg")
