"""Spreadsheets. A sheet is turned into CSV, so that titles, units and junk follow the same rules as in text."""

import csv
import datetime
import io
import re
import zipfile
from pathlib import Path
from typing import Any

from gafcnn.config import ReadSettings
from gafcnn.errors import GafcnnError, suggest
from gafcnn.io.content import check_unpacked, read_bytes
from gafcnn.io.delimited import read_delimited
from gafcnn.io.table import Table

MAX_SHEET_CELLS = 50_000_000


def is_workbook(path: Path) -> bool:
    magic = read_bytes(path, 4)
    if magic != b"PK\x03\x04":
        return magic == b"\xd0\xcf\x11\xe0"  # .xls
    with zipfile.ZipFile(path) as archive:
        return any(name.startswith("xl/") or name == "content.xml" for name in archive.namelist())


def read_workbook(path: Path, settings: ReadSettings) -> Table:
    from python_calamine import CalamineError, CalamineWorkbook

    _check_size(path)
    try:
        with path.open("rb") as file:
            workbook = CalamineWorkbook.from_filelike(file)
        sheet = _choose_sheet(workbook, settings, path)
        rows = sheet.to_python(skip_empty_area=False)
    except CalamineError as error:
        raise GafcnnError(f"Cannot read {path} as a workbook: {error}.") from error
    point = "," if settings.decimal == "comma" else "."
    text = io.StringIO()
    csv.writer(text).writerows([_spell(cell, point) for cell in row] for row in rows)
    name = f"{path} (sheet '{sheet.name}')" if len(workbook.sheet_names) > 1 else str(path)
    return read_delimited(
        text.getvalue().encode("utf-8-sig"),
        name,
        settings.model_copy(update={"separator": ",", "encoding": None}),
        "row",
    )


def _check_size(path: Path) -> None:
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        check_unpacked(sum(member.file_size for member in archive.infolist()), path)
        # A sheet is loaded as a full rectangle, so one stray cell in a far corner would exhaust memory.
        for name in archive.namelist():
            with archive.open(name) as member:
                corner = re.search(rb'<dimension ref="\w+:([A-Z]+)(\d+)"', member.read(4096))
            if corner:
                width = sum((letter - 64) * 26**power for power, letter in enumerate(reversed(corner[1])))
                if width * int(corner[2]) > MAX_SHEET_CELLS:
                    reach = (corner[1] + corner[2]).decode()
                    raise GafcnnError(f"A sheet of {path} reaches {reach}; the limit is {MAX_SHEET_CELLS:,} cells.")


def _choose_sheet(workbook: Any, settings: ReadSettings, path: Path) -> Any:
    """The named sheet, or else the one that dwarfs the notes and summaries beside it."""
    names, wanted = workbook.sheet_names, settings.sheet
    if wanted is None and (remembered := settings.remembered.sheet):
        wanted = next((name for name in names if name.strip().casefold() == remembered.strip().casefold()), None)
    if wanted is not None:
        for name in names:
            if name.strip().casefold() == wanted.strip().casefold():
                return workbook.get_sheet_by_name(name, load_merged_cells=False)
        raise GafcnnError(f"{path} has no sheet '{wanted}'. {suggest(wanted, names)}")
    sheets = [workbook.get_sheet_by_name(name, load_merged_cells=False) for name in names]
    largest = max(sheet.height * sheet.width for sheet in sheets)
    tables = [sheet for sheet in sheets if sheet.height * sheet.width * 4 >= largest]
    if len(tables) > 1 and largest:
        choices = ", ".join(sheet.name for sheet in tables)
        raise GafcnnError(f"{path} has several sheets of data. Set dataset.sheet to one of: {choices}.")
    return tables[0]


def _spell(cell: Any, point: str) -> str:
    if isinstance(cell, float):
        text = repr(cell).removesuffix(".0")
        # A fourth decimal keeps 1.234 from passing for thousands.
        return (text + "0" if text[-4:-3] == "." else text).replace(".", point)
    if isinstance(cell, datetime.timedelta):
        return repr(cell.total_seconds()).replace(".", point)
    return str(cell)
