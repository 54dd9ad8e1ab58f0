"""Whether NA, in a column of classes or groups, is a name (North America, "no action") or a missing value."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from gafcnn.errors import GafcnnError
from gafcnn.io.cells import MISSING, MISSING_OR_NAME, kind_of
from gafcnn.io.table import Table


def keep_na_as_group(table: Table, column: str) -> None:
    """A row cannot do without its group, so NA is one, unless the others are numbers."""
    words, others = _distinct(table, column)
    if words and not _are_numbers(others):
        table.keep_as_names(column, words)


def settle_na_class(table: Table, column: str, choice: bool | None) -> bool:
    """Keeps NA as a class if it is one. Returns whether it is."""
    words, others = _distinct(table, column)
    if not words:
        return False
    if choice is None:
        choice = not _are_numbers(others) and _is_class(table, column, words, others)
    if choice:
        table.keep_as_names(column, words)
    return choice


def _distinct(table: Table, column: str) -> tuple[set[str], set[str]]:
    written = table.original(column)
    cells = {it.strip() for it in pc.unique(written).drop_null().to_pylist()} if written.type == pa.string() else set()
    return (cells & MISSING_OR_NAME) - table.na_values, cells - MISSING


def _are_numbers(labels: set[str]) -> bool:
    return bool(labels) and all(kind_of(label) == "number" for label in labels)


def _is_class(table: Table, column: str, words: set[str], others: set[str]) -> bool:
    if table.missing_spellings is None:  # a DataFrame or Parquet file has nulls for what is missing
        return True
    marks_missing = words <= table.missing_spellings
    is_like_the_others = words == {"NA"} and all(re.fullmatch("[A-Z]{1,4}", label) for label in others)
    missing_is_blank = bool(table.original(column).null_count) or ("" in table.missing_spellings and not marks_missing)
    if marks_missing != (is_like_the_others or missing_is_blank):
        return not marks_missing
    word = min(words)
    raise GafcnnError(
        f"{table.name}: '{word}' in column '{table.find(column)}' could be a class or a missing label. "
        "Set dataset.na_is_class=true or dataset.na_is_class=false."
    )
