"""Delimited text. The first lines give the dialect and layout; Arrow parses the rest."""

import csv
import io
import itertools
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from gafcnn.config import ReadSettings
from gafcnn.errors import GafcnnError
from gafcnn.files import to_arrow
from gafcnn.io.cells import (
    ANY_NUMBER,
    MISSING,
    Cells,
    Decimal,
    is_among,
    matches,
    null_where,
    proven_decimal,
    to_numpy,
)
from gafcnn.io.content import Content, decode, read_bytes
from gafcnn.io.layout import Layout, find_layout
from gafcnn.io.table import FOOTER_ADVICE, Table

HEAD_BYTES = 2**20
HEAD_LINES = 400
_NO_SEPARATOR = "\x1f"
_SEPARATOR_NAMES = {"comma": ",", "semicolon": ";", "tab": "\t", "\\t": "\t", "space": " ", "whitespace": " "}
_TOTALS = re.compile(r"(?i)((grand |sub)?totals?|sum|summe|gesamt|average|avg|mean|mittelwert|min|max|count)\b.{0,12}")


def read_delimited(source: Content, name: str, settings: ReadSettings, unit: str = "line") -> Table:
    head = read_bytes(source, HEAD_BYTES)
    if len(head) == HEAD_BYTES:  # end on a whole line, and on a whole UTF-16 character
        end = max(head.rfind(b"\n"), head.rfind(b"\r"))
        head = head[: end - end % 2 if b"\0" in head else end]
    lines = list(itertools.islice(_lines(head, name), (settings.header_line or 0) + HEAD_LINES))
    if "".join(lines).count("\0") > 1:
        raise GafcnnError(f"{name} is not a table in a known format (CSV or similar text, xlsx, Parquet).")
    separator = _given_separator(settings.separator) if settings.separator else _find_separator(lines)
    numbered = list(_split(lines, separator, name))
    rows = [[cell.strip() for cell in row] for _, row in numbered]
    header = None if settings.header_line is None else sum(line <= settings.header_line for line, _ in numbered) - 1
    layout = find_layout(rows, header, name, spaced=separator == " ")
    first_line = numbered[layout.start][0]

    body = list(itertools.zip_longest(*rows[layout.start :], fillvalue=""))[: len(layout.names)]
    decimals = [proven_decimal(column) for column in body]
    proven = set(decimals) - {None}
    usual_decimal = proven.pop() if len(proven) == 1 else None
    decimal = settings.decimal or usual_decimal or "point"
    # Fractions are parsed at once, to save time and memory. The first column stays text, to tell NA rows from blanks.
    fractions = {position for position, mark in enumerate(decimals) if mark == decimal and position}

    columns = None
    if separator != " " and b"\0" not in head and not any(f'{separator} "' in line for line in lines):
        columns = _parse(source, separator, first_line - 1, len(layout.names), fractions, decimal)
    if columns is None:
        text = _lines(read_bytes(source), name)
        later = (record for record in _split(text, separator, name) if record[0] >= first_line)
        regular = _regularise(later, layout, settings.footer_rows or 0, name)
        columns = _parse(regular, ",", 0, len(layout.names), fractions, decimal)
    if columns is None:
        raise GafcnnError(f"{name} cannot be split into columns. Check its quotes, or set dataset.separator.")
    return _build(columns, layout.names, first_line, separator, name, unit, settings, usual_decimal)


def _lines(content: bytes, name: str) -> Iterator[str]:
    # Not StringIO, which takes four bytes for each character.
    return io.TextIOWrapper(io.BytesIO(decode(content, name).encode()), encoding="utf-8", newline="")


def _given_separator(given: str) -> str:
    separator = _SEPARATOR_NAMES.get(given.lower(), given)
    if len(separator.encode()) != 1 or separator in '"\r\n':
        raise GafcnnError(f"dataset.separator must be one character, or comma, semicolon, tab or space; not '{given}'.")
    return separator


def _find_separator(lines: list[str]) -> str:
    unquoted = re.sub('"[^"]*"', "quoted", "".join(lines))
    filled = [line.strip(" ") for line in unquoted.splitlines() if line.strip()]
    body = filled[len(filled) // 2 :][:50]  # well below any title
    candidates = [mark for mark in "\t;|," if sum(mark in line for line in body) * 2 >= len(body) > 0]
    if len(candidates) > 1:
        # Commas that all sit inside numbers are decimal marks, however regular they are.
        if _commas_are_decimal(body, candidates[0]):
            return candidates[0]
        import clevercsv

        dialect = clevercsv.Detector().detect("\n".join(filled[:60])[:20_000], delimiters=candidates)
        return str(dialect.delimiter) if dialect and dialect.delimiter else candidates[0]
    is_spaced = sum(len(line.split()) > 1 for line in body) * 2 > len(body)
    if candidates == [","] and _commas_are_decimal(filled, None) and (is_spaced or "," not in filled[0]):
        candidates = []
    return candidates[0] if candidates else " " if is_spaced else _NO_SEPARATOR


def _commas_are_decimal(lines: list[str], separator: str | None) -> bool:
    cells = (cell.strip() for line in lines for cell in line.split(separator))
    return all(re.fullmatch(ANY_NUMBER, cell) for cell in cells if "," in cell)


def _split(lines: Iterable[str], separator: str, name: str) -> Iterator[tuple[int, list[str]]]:
    """Each row's cells, with the number of the line on which it starts."""
    if separator == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for row in reader:
            yield line, row
            line = reader.line_num + 1
    except csv.Error as error:
        raise GafcnnError(f"{name}, line {line}: a cell does not end. Is a quote left open?") from error


def _regularise(rows: Iterable[tuple[int, list[str]]], layout: Layout, footer_rows: int, name: str) -> bytes:
    """The rows as CSV of one width, which is all that Arrow reads. Each keeps its line."""
    width = len(layout.names)
    output = io.TextIOWrapper(io.BytesIO(), encoding="utf-8", newline="")
    writer = csv.writer(output)
    problem, rows_from_problem = "", 0
    for line, row in rows:
        is_blank = not any(map(str.strip, row))
        if is_blank or (len(row) != width and row[0].startswith("#") and row[0] not in MISSING):
            writer.writerow([""] * width)
            continue
        if not problem and (len(row) < layout.fewest_cells or any(map(str.strip, row[width:]))):
            problem = f"{name}, line {line}: {len(row)} cell{'s' * (len(row) > 1)} where the table has {width}."
        rows_from_problem += bool(problem)
        if rows_from_problem > footer_rows + 10:
            raise GafcnnError(f"{problem} Mend the line, or set dataset.separator or dataset.header_line.")
        writer.writerow(row[:width] + [""] * (width - len(row)))
    if rows_from_problem > footer_rows:
        raise GafcnnError(f"{problem} {FOOTER_ADVICE}")
    return output.detach().getvalue()


def _parse(
    source: Content, separator: str, skip: int, width: int, fractions: set[int], decimal: Decimal
) -> list[Cells] | None:
    """The columns, or None unless this is UTF-8 with rows of one width."""
    names = [str(position) for position in range(width)]
    reading = pyarrow.csv.ReadOptions(column_names=names, skip_rows=skip, block_size=2**22)
    parsing = pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=True, ignore_empty_lines=False)
    for floats in [fractions, set()] if fractions else [fractions]:  # junk among fractions is for Table to judge
        converting = pyarrow.csv.ConvertOptions(
            column_types={name: pa.float64() if at in floats else pa.string() for at, name in enumerate(names)},
            null_values=sorted(MISSING),
            decimal_point="." if decimal == "point" else ",",
        )
        with suppress(pa.ArrowInvalid), _native_file(source) as file:
            return [_empty_to_null(cells) for cells in pyarrow.csv.read_csv(file, reading, parsing, converting).columns]
    return None


def _native_file(source: Content) -> pa.NativeFile:
    return pa.BufferReader(source) if isinstance(source, bytes) else pa.OSFile(str(source))


def _empty_to_null(cells: Cells) -> Cells:
    if cells.type != pa.string():
        return cells
    has_text = pc.and_not(pc.binary_length(cells).cast(pa.bool_()), pc.utf8_is_space(cells))
    return null_where(~to_numpy(has_text, bool), cells)


def _build(
    columns: list[Cells],
    names: list[str],
    first_line: int,
    separator: str,
    name: str,
    unit: str,
    settings: ReadSettings,
    usual_decimal: Decimal | None,
) -> Table:
    """Drop blank rows and the footer, remembering the line of each row that is left."""
    filled = np.zeros(len(columns[0]), bool)
    for cells in columns:
        if not filled.all():
            filled |= to_numpy(cells.is_valid(), bool)
    if settings.footer_rows:
        filled[np.flatnonzero(filled)[-settings.footer_rows :]] = False
    if not filled.all():
        for position, cells in enumerate(columns):  # one by one, so that memory does not double
            columns[position] = cells.filter(to_arrow(filled))
    texts = [cells for cells in columns if cells.type == pa.string()]

    def locate(row: int) -> str:
        breaks = sum(pc.sum(pc.count_substring(cells[:row], "\n")).as_py() or 0 for cells in texts)
        return f"{unit} {first_line + np.flatnonzero(filled)[row] + (breaks if unit == 'line' else 0)}"

    may_end_in_totals = settings.footer_rows is None
    table = Table(
        name,
        names,
        columns,
        na_values=settings.na_values,
        decimal=settings.decimal,
        usual_decimal=usual_decimal,
        locate=locate,
        may_end_in_totals=may_end_in_totals,
    )
    if may_end_in_totals and (label := _totals_label(columns)):
        raise GafcnnError(f"{name}, {locate(len(table) - 1)}: '{label}' looks like a totals row. {FOOTER_ADVICE}")
    if unit == "line" and (row := _open_quote(texts, separator, len(names))) is not None:
        raise GafcnnError(f"{name}, {locate(row)}: a quote is left open over other rows.")
    return table


def _totals_label(columns: list[Cells]) -> str | None:
    """The last row's first cell, if it is a word like "Total" that no other row has there."""
    cells = next(cells for cells in columns if cells[-1].is_valid)
    label = str(cells[-1].as_py()).strip()
    is_totals = len(cells) > 2 and _TOTALS.fullmatch(label) and is_among(cells, [cells[-1].as_py()]).sum() == 1
    return label if is_totals else None


def _open_quote(texts: list[Cells], separator: str, width: int) -> int | None:
    """The first row with a cell that has swallowed whole rows of data."""
    data_row = rf"(?s).*\n(?:[^\n]*{re.escape(separator)}){{{min(width - 1, 20)}}}.*"
    for cells in texts:
        if pc.any(pc.match_substring(cells, "\n")).as_py():
            swallowed = matches(cells, data_row) & matches(cells, r"(?s).*\n.*\d.*")
            if swallowed.any():
                return int(swallowed.argmax())
    return None
