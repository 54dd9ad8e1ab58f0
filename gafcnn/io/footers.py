"""Rows at the end of a file that are no data: totals and notes."""

import re
from collections.abc import Sequence

import numpy as np

from gafcnn.config import ReadSettings
from gafcnn.io.cells import MISSING_WORDS, Cells, Kind, is_among, kind_of

_TOTALS = re.compile(
    r"(?i)((grand |sub)?totals?|sum|summe|gesamt|average|avg|mean|mittelwert|(min|max)(imum)?|count)\b.{0,12}"
)


def footer_length(
    columns: list[Cells], filled: np.ndarray, kinds: Sequence[Kind], settings: ReadSettings, ragged: int
) -> int:
    """How many of the `filled` rows to leave out. The last `ragged` of them start with a row of the wrong width."""
    if settings.footer_rows is not None:
        return settings.footer_rows
    for count, at in enumerate(filled[:0:-1]):
        row = [str(cells[at].as_py()).strip() if cells[at].is_valid else "" for cells in columns]
        is_expected = count < (settings.remembered.footer_rows or 0)
        if not (
            _is_note(row, kinds, count < ragged) or (is_expected and (count < ragged or _is_unlike_data(row, kinds)))
        ):
            return count
    return max(len(filled) - 1, 0)


def _is_note(row: list[str], kinds: Sequence[Kind], is_ragged: bool) -> bool:
    """Words, such as "End", in a row that has no time and no number although the table does."""
    values = [(kind, cell) for kind, cell in zip(kinds, row, strict=False) if kind in ("number", "time")]
    if len(row) < 2 or not values or any(kind_of(cell) in ("number", "time") for cell in row):
        return False
    has_words = any(kind_of(cell) == "text" and not re.fullmatch(MISSING_WORDS, cell.lower()) for _, cell in values)
    is_lone = not any(row[1:]) and kind_of(row[0]) == "text" and (is_ragged or row[0].lower().startswith("end"))
    return "time" in kinds or is_lone or (has_words and sum(map(bool, row)) * 2 <= len(row))


def _is_unlike_data(row: list[str], kinds: Sequence[Kind]) -> bool:
    pairs = [(usual, kind_of(cell)) for usual, cell in zip(kinds, row, strict=False)]
    lacks_time = any(usual == "time" != kind for usual, kind in pairs)
    return lacks_time or pairs[0] == ("number", "text") or bool(_TOTALS.fullmatch(row[0]))


def totals_label(columns: list[Cells]) -> str | None:
    """The last row's first cell, if it is a word like "Total" that no other row has there."""
    cells = next(cells for cells in columns if cells[-1].is_valid)
    label = str(cells[-1].as_py()).strip()
    is_totals = len(cells) > 2 and _TOTALS.fullmatch(label) and is_among(cells, [cells[-1].as_py()]).sum() == 1
    return label if is_totals else None
