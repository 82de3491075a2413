"""Workbooks of Excel and LibreOffice, whose cells calamine reads."""

import zipfile
from pathlib import Path
from typing import Any

from features.errors import ZslError
from zsl.data.sheets.formats.workbook import markup
from zsl.data.sheets.grid import MAX_BYTES, Form, Grid, Row, check_limit, check_size, column_letters, rows_of

ENDINGS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")

MAX_CELLS_NAMED = 5


def read(path: Path, form: Form) -> list[Grid]:
    from python_calamine import CalamineWorkbook, PasswordError, SheetTypeEnum, SheetVisibleEnum

    markups, is_ods = {}, False
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            parts = [part for part in archive.infolist() if part.filename.endswith((".xml", ".bin"))]
            check_limit(path, sum(part.file_size for part in parts), MAX_BYTES, "bytes unpacked")
            markups, is_ods = markup.read_markup(path, archive, form), markup.is_ods(archive)
    try:
        # Given a file and not its path, calamine goes by the content, whatever the ending says.
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
            shown = (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible)
            names = [each.name for each in workbook.sheets_metadata if (each.typ, each.visible) == shown]
            grids = []
            for name in names:
                place = f'{path}, worksheet "{name}"' if len(names) > 1 else str(path)
                found = markups.get(name, markup.Markup())
                worksheet = workbook.get_sheet_by_name(name, load_merged_cells=not is_ods)
                if not is_ods:
                    found.merged = worksheet.merged_cell_ranges
                grids.append(_grid(path, place, worksheet, found, form))
    except PasswordError as error:
        raise ZslError(f"{path} is locked with a password. Save a copy without one.") from error
    except BaseException as error:
        if type(error).__name__ == "PanicException":  # how Rust reports some damaged files; it is no Exception
            raise ValueError(error) from error
        raise
    return grids or [Grid(str(path), [])]


def _grid(path: Path, place: str, worksheet: Any, found: markup.Markup, form: Form) -> Grid:
    if worksheet.start is None:
        return Grid(place, [])
    check_size(path, form, 0, worksheet.width, worksheet.height * worksheet.width)
    top, left = worksheet.start
    rows = [Row(row.number + top, row.cells) for row in rows_of(path, worksheet.to_python(), form, left)]
    _fill_merged(rows, found.merged, worksheet.end)
    by_number = {row.number: row.cells for row in rows}
    for row, column in found.uncomputed:
        by_number.get(row + 1, {}).pop(column, None)
    warnings = []
    if found.uncomputed:
        remedy = "Open the file in a spreadsheet program, and save it."
        what = f"{_addresses(found.uncomputed)}: a formula with no stored value"
        warnings.append(f"{place}, {what} is read as not known. {remedy}")
    if found.errors:
        what = f"{_addresses(list(found.errors))}: an error such as {next(iter(found.errors.values()))}"
        warnings.append(f"{place}, {what} is read as not known. Mend the formula.")
    return Grid(place, [row for row in rows if row.cells], warnings=tuple(warnings))


def _fill_merged(rows: list[Row], merged: list[markup.Area], end: markup.Position) -> None:
    """Each cell of a merged area has its value, unless that is a title or note with a row to itself."""
    by_index = {row.number - 1: row.cells for row in rows}
    for (top, left), (bottom, right) in merged:
        if left in by_index.get(top, ()) and len(by_index[top]) > 1:
            cells = dict.fromkeys(range(left, min(right, end[1]) + 1), by_index[top][left])
            for index in range(top, min(bottom, end[0]) + 1):
                by_index.get(index, {}).update(cells)


def _addresses(positions: list[markup.Position]) -> str:
    named = ", ".join(f"{column_letters(column)}{row + 1}" for row, column in positions[:MAX_CELLS_NAMED])
    n_other = len(positions) - MAX_CELLS_NAMED
    return f"cell{'s' * (len(positions) > 1)} {named}" + (f" and {n_other} more" if n_other > 0 else "")
