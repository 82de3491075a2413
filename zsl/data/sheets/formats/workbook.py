"""Excel's workbooks."""

import warnings
import zipfile
from pathlib import Path

from zsl.data.sheets.grid import MAX_BYTES, Grid, TextForm, check_limit, rows_of

ENDINGS = (".xlsx", ".xlsm")


def read(path: Path, form: TextForm) -> list[Grid]:
    import openpyxl

    with zipfile.ZipFile(path) as archive:
        check_limit(path, sum(part.file_size for part in archive.infolist()), MAX_BYTES, "bytes unpacked")
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):  # of styles that it cannot keep
        workbook = openpyxl.load_workbook(file, read_only=True, data_only=True)
        sheets = [sheet for sheet in workbook.worksheets if sheet.sheet_state == "visible"]
        grids = []
        for sheet in sheets:
            sheet.reset_dimensions()  # Some programs record a wrong size, which would cut the table.
            place = f'{path}, worksheet "{sheet.title}"' if len(sheets) > 1 else str(path)
            grids.append(Grid(place, rows_of(path, sheet.iter_rows(values_only=True))))
    return grids
