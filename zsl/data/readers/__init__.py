"""One module per form of DATA, with `accepts(given)` and `read_source(given, encoding)`, and a place in `READERS`."""

from pathlib import Path

from features.errors import ZslError
from zsl.data.readers import coco, cub, feature_table, label_table, photo_folder, text_table, xlsa
from zsl.data.source import Source
from zsl.options import InMemory, Input, located

# The first that accepts DATA reads it, unless it then gives None because the content is of another form.
READERS = (cub, xlsa, coco, text_table, label_table, feature_table, photo_folder)


def open_export(given: Path | InMemory, encoding: str | None) -> Source | None:
    """Photos or boxes whose classes are not simply the folders in `given`. None for anything else."""
    for reader in (coco, label_table, photo_folder):
        if reader.accepts(given) and (source := reader.read_source(given, encoding)):
            return source if source.labels or source.split_folders else None
    return None


def open_source(data: Input, encoding: str | None = None) -> Source:
    if data == "cub" and not Path("cub").exists():
        return cub.read_source(cub.download())
    given = located(data)
    for reader in READERS:
        if reader.accepts(given) and (source := reader.read_source(given, encoding)):
            return source
    if isinstance(given, Path) and given.is_file():
        raise ZslError(
            f'{given} is not a table of texts, which has the columns "text", "label", nor one of photos, which has '
            '"file_name", "label", nor a COCO file or a Parquet feature table. A sheet goes after `--attributes`.'
        )
    raise ZslError(
        f"{given}: no such folder or file. DATA is a folder of photos, a table of their labels, a COCO file, a CUB or "
        'xlsa17 folder, a Parquet feature table, a table of texts, or "cub".'
    )
