"""What separates the cells of a text file, and its lines split by that."""

import csv
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from gafcnn.config import ReadSettings
from gafcnn.errors import GafcnnError
from gafcnn.io.cells import ANY_NUMBER, DECORATED_NUMBER, kind_of
from gafcnn.io.layout import Layout
from gafcnn.io.time_kinds import mentions_time

_USUAL = "\t;|,"
_NO_SEPARATOR = "\x1f"
_SEPARATOR_NAMES = {"comma": ",", "semicolon": ";", "tab": "\t", "\\t": "\t", "space": " ", "whitespace": " "}


def choose_separator(lines: list[str], settings: ReadSettings) -> str:
    if settings.separator:
        return _given_separator(settings.separator)
    return _find_separator(lines, settings.remembered.separator)


def closing_mark(lines: list[str], settings: ReadSettings) -> str:
    """ ";" if it ends the rows of a table that has another separator."""
    body = [line.strip() for line in lines[len(lines) // 2 :] if line.strip()][:50]
    closed = [line.rstrip(";") for line in body if line.endswith(";")]
    if len(closed) * 2 <= len(body) or any(";" in line for line in closed) or settings.separator in (";", "semicolon"):
        return ""
    return ";"


def without_closing(lines: Iterable[str], mark: str) -> Iterable[str]:
    return (line.rstrip(f"{mark} \r\n") + "\n" for line in lines) if mark else lines


def names_in_other_separator(layout: Layout, above: list[str], separator: str) -> tuple[Layout, str]:
    """The layout with the names of a header that is separated unlike the rows, or else why a line is not that."""
    number, line = next(
        ((at, it.strip("# \r\n")) for at, it in reversed([*enumerate(above, 1)]) if it.strip()), (0, "")
    )
    mark = max(_USUAL.replace(separator, ""), key=line.count)
    cells = line.rstrip(mark).split(mark) if mark in line else [] if separator in line else line.split()
    names = [name.strip(' "') for name in cells]
    is_misread = separator == " " and sum(name.endswith(mark) for name in layout.names) * 2 >= len(layout.names)
    if (layout.has_header and not is_misread) or len(names) < 2 or any(kind_of(name) != "text" for name in names):
        return layout, ""
    kinds = layout.kinds
    if "time" in kinds:  # which shows whether the names line up
        fits = [mentions_time(name) for name in names] == [kind == "time" for kind in kinds[: len(names)]]
    else:
        fits = (
            mark in line
            and len(names) == len(kinds)
            and not any(" " in re.sub(r" *[(\[].*", "", name) for name in names)
        )
    if not fits:
        return layout, f" Line {number} was skipped: its {len(names)} names do not line up with {len(kinds)} columns."
    return replace(layout, names=names + [""] * (len(kinds) - len(names)), has_header=True), ""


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
    return all(re.fullmatch(DECORATED_NUMBER if separator else ANY_NUMBER, cell) for cell in cells if "," in cell)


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
