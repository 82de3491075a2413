"""Routes for programs that only classify."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

from fastapi import APIRouter, Query, UploadFile

from features.errors import ZslError
from flows.web.messages import Classified, Health
from flows.web.published import Current
from zsl.options import ClassifyOptions

router = APIRouter(tags=["classify"])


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
    by: str | None = None,
    fall_back: str | None = None,
    sure: Annotated[float, Query(ge=0, le=1)] = ClassifyOptions.sure,
) -> dict[str, Any]:
    """The rows of `zsl classify` for these photos, in their order. The photos are not kept."""
    if published.loaded().run.record.reads_text:
        raise ZslError("This run was trained on texts, and takes no photos. Use `zsl classify`.")
    # The sender's names never reach the disk. A photo's format is told by its content, whatever its ending.
    names = {f"{number:06}.jpg": file.filename or str(number) for number, file in enumerate(files)}
    with TemporaryDirectory(prefix="zsl-") as folder:
        for id, file in zip(names, files, strict=True):
            with Path(folder, id).open("wb") as copy:
                shutil.copyfileobj(file.file, copy)
        try:
            rate = (published.options.unknown if unknown is None else unknown) or 0
            run_id, table, groups = published.classify(
                [Path(folder)], top=top, unknown=rate, by=by, fall_back=fall_back, sure=sure
            )
        except ZslError as error:
            id, name = next(iter(names.items()))
            if str(Path(folder, id)) not in str(error):
                raise
            raise ZslError(f'"{name}" cannot be read as a photo. Send a JPEG, PNG, WebP, HEIC or TIFF.') from error
    answered = set(table["id"].to_pylist())
    return {
        "run_id": run_id,
        "predictions": [row | {"id": names[row["id"]]} for row in table.to_pylist()],
        "groups": [row | {"id": names[row["id"]]} for row in groups],
        "skipped": [name for id, name in names.items() if id not in answered],
    }
