"""One module per file format, with its `ENDINGS` and `read(path, form)`, and a place in `FORMATS`."""

from pathlib import Path

from features.errors import ZslError
from zsl.data.sheets.formats import delimited, parquet, workbook
from zsl.data.sheets.grid import MAX_BYTES, Grid, TextForm, check_limit
from zsl.options import InMemory

FORMATS = (delimited, workbook, parquet)

ENDINGS = tuple(ending for each in FORMATS for ending in each.ENDINGS)


def read_grids(path: Path | InMemory, encoding: str | None = None, prose: bool = False) -> list[Grid]:
    """One grid, or one for each worksheet. With `prose`, a cell may hold whole paragraphs."""
    if isinstance(path, InMemory):
        return [parquet.grid_of(path, path.table)]
    if not path.is_file():
        raise ZslError(f"{path}: no such file. Give the path of a CSV, TSV, xlsx or Parquet sheet.")
    check_limit(path, path.stat().st_size, MAX_BYTES, "bytes")
    ending = path.suffix.lower()
    if ending in (".xls", ".ods", ".numbers"):
        raise ZslError(f"{path}: {ending} files are not read. Save the sheet as xlsx or CSV UTF-8.")
    try:
        return next((each for each in FORMATS if ending in each.ENDINGS), delimited).read(
            path, TextForm(encoding, prose)
        )
    except ZslError:
        raise
    except Exception as error:  # Each library has errors of its own for a damaged file.
        raise ZslError(f"{path} cannot be read ({error}). Save the sheet as xlsx or CSV UTF-8.") from error
