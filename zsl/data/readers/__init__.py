"""One module per form of DATA, with `accepts(given)` and `read_source(given, encoding)`, and a place in `READERS`."""

from pathlib import Path

from features.errors import ZslError
from zsl.data.readers import cub, feature_table, photo_folder, text_table, xlsa
from zsl.data.source import Source
from zsl.options import Input, located

# The first that accepts DATA reads it.
READERS = (cub, xlsa, photo_folder, text_table, feature_table)


def open_source(data: Input, encoding: str | None = None) -> Source:
    if data == "cub" and not Path("cub").exists():
        return cub.read_source(cub.download())
    given = located(data)
    for reader in READERS:
        if reader.accepts(given):
            return reader.read_source(given, encoding)
    raise ZslError(
        f"{given}: no such folder or file. DATA is a folder with one folder of photos per class, a CUB or "
        'xlsa17 folder, a Parquet feature table, a table of texts, or "cub".'
    )
