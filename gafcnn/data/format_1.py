"""What models of format 1 took for a time. Reading more for them would move their rows, and so their predictions."""

import re

import pyarrow as pa

from gafcnn.io.cells import ENGLISH_MONTH, STAMP, TIME_NAME, YEAR_MONTH
from gafcnn.io.table import Table
from gafcnn.io.time_kinds import sample_of
from gafcnn.io.time_parts import DATE_PARTS


def was_a_count(table: Table, columns: tuple[str, ...]) -> bool:
    """202403 was a plain number."""
    return len(columns) == 1 and all(re.fullmatch(r"\d{6}", it) for it in sample_of(table, columns[0]))


def was_a_time(table: Table, columns: tuple[str, ...]) -> bool:
    first = columns[0]
    if pa.types.is_temporal(table.original(first).type) or tuple(map(str.casefold, columns[:3])) == DATE_PARTS:
        return True
    if not table.is_text(first):
        return bool(TIME_NAME.fullmatch(first)) and not was_a_count(table, columns)
    return all(map(_is_english_date, sample_of(table, first)))


def _is_english_date(cell: str) -> bool:
    if stamp := re.fullmatch(STAMP, cell, re.IGNORECASE):
        return bool(re.fullmatch(rf"\d+|{ENGLISH_MONTH}", stamp["middle"], re.IGNORECASE))
    return bool(re.fullmatch(YEAR_MONTH, cell, re.IGNORECASE))
