"""One module per form of DATA, with `read_source(given, encoding)` and a place in `READERS`."""

from pathlib import Path

from features.errors import ZslError
from zsl.data.readers import camtrap, coco, cub, feature_table, label_table, photo_folder, sidecars, text_table, xlsa
from zsl.data.source import Source
from zsl.options import InMemory, Input, located

# Each is tried in turn, and gives None if DATA is of another form.
READERS = (cub, xlsa, camtrap, coco, sidecars, text_table, label_table, feature_table, photo_folder)


def open_export(given: Path, encoding: str | None) -> Source | None:
    """Photos or boxes whose classes are not simply the folders in `given`. None for anything else."""
    for reader in (camtrap, coco, sidecars, label_table, photo_folder):
        if source := reader.read_source(given, encoding):
            return source if source.labels or source.split_folders else None
    return None


def open_source(data: Input, encoding: str | None = None) -> Source:
    given = cub.download() if data == "cub" and not Path("cub").exists() else located(data)
    for reader in (text_table, feature_table) if isinstance(given, InMemory) else READERS:
        if source := reader.read_source(given, encoding):
            return source
    if isinstance(given, Path) and given.is_file():
        raise ZslError(
            f'{given} is not a table of texts, which has the columns "text", "label", nor one of photos, which has '
            '"file_name", "label", nor a file of boxes or a Parquet feature table. A sheet goes after `--attributes`.'
        )
    raise ZslError(
        f"{given}: no such folder or file. DATA is a folder of photos, a table of their labels, boxes as COCO, YOLO, "
        'Pascal VOC or Camtrap DP, a CUB or xlsa17 folder, a Parquet feature table, a table of texts, or "cub".'
    )
