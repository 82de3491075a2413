"""One module per file format, with `ENDINGS` and `read(path, form)`, and a place in `FORMATS`."""

from pathlib import Path

from features.errors import ZslError
from zsl.data.sheets.formats import delimited, json_records, matrix, parquet, workbook
from zsl.data.sheets.grid import MAX_BYTES, Form, Grid, check_limit
from zsl.options import InMemory

FORMATS = (delimited, workbook, parquet, json_records)

ENDINGS = {ending: each for each in FORMATS for ending in each.ENDINGS}
REMEDY = "Save the sheet as xlsx or CSV UTF-8."


def read_grids(path: Path | InMemory, form: Form) -> list[Grid]:
    """One grid, or one for each worksheet."""
    if isinstance(path, InMemory):
        return [parquet.grid_of(path, path.table, form)]
    if path.suffix.lower() == ".numbers":
        raise ZslError(f"{path}: .numbers files are not read. {REMEDY}")
    for file in (files := files_of(path)):
        if not file.is_file():
            raise ZslError(f"{file}: no such file. Give the path of a sheet: CSV, TSV, a workbook, Parquet or JSON.")
        check_limit(file, file.stat().st_size, MAX_BYTES, "bytes")
    # A matrix has no ending of its own, but is known by the lists beside it.
    reader = matrix if len(files) > 1 else ENDINGS.get(path.suffix.lower(), delimited)
    try:
        return reader.read(path, form)
    except ZslError:
        raise
    except Exception as error:  # Each library has errors of its own for a damaged file.
        raise ZslError(f"{path} cannot be read ({error}). {REMEDY}") from error


def files_of(path: Path) -> list[Path]:
    """The files that the sheet at `path` is read from."""
    return matrix.files_of(path) or [path]
