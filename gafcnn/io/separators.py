"""What separates the cells of a text file, and its lines split by that."""

import csv
import re
from collections.abc import Iterable, Iterator

from gafcnn.config import ReadSettings
from gafcnn.errors import GafcnnError
from gafcnn.io.cells import ANY_NUMBER

_USUAL = "\t;|,"
_NO_SEPARATOR = "\x1f"
_SEPARATOR_NAMES = {"comma": ",", "semicolon": ";", "tab": "\t", "\\t": "\t", "space": " ", "whitespace": " "}


def choose_separator(lines: list[str], settings: ReadSettings) -> str:
    if settings.separator:
        return _given_separator(settings.separator)
    return _find_separator(lines, settings.remembered.separator)


def _given_separator(given: str) -> str:
    separator = _SEPARATOR_NAMES.get(given.lower(), given)
    if len(separator.encode()) != 1 or separator in '"\r\n':
        raise GafcnnError(f"dataset.separator must be one character, or comma, semicolon, tab or space; not '{given}'.")
    return separator


def _find_separator(lines: list[str], remembered: str | None) -> str:
    unquoted = re.sub('"[^"]*"', "quoted", "".join(lines))
    filled = [line.strip(" ") for line in unquoted.splitlines() if line.strip()]
    body = filled[len(filled) // 2 :][:50]  # well below any title
    candidates = [mark for mark in _USUAL if sum(mark in line for line in body) * 2 >= len(body) > 0]
    if remembered and remembered not in f"{_USUAL} " and set(candidates) <= {","}:
        rows = [*body, *(line for line in filled if "," in line)]
        if all(remembered in line for line in rows) and _commas_are_decimal(body, remembered):
            return remembered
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


def split_lines(lines: Iterable[str], separator: str, name: str) -> Iterator[tuple[int, list[str]]]:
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
