"""Times in a strftime pattern that the user gave."""

import itertools
import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gafcnn.errors import GafcnnError
from gafcnn.files import to_arrow
from gafcnn.io.cells import Cells, encode, spread_sample
from gafcnn.io.dates import Stamps, require
from gafcnn.io.table import Table

_NOT_A_TIME = np.iinfo(np.int64).min


def columns_in_format(table: Table, choices: Sequence[Sequence[str]], pattern: str) -> tuple[str, ...]:
    """The first choice of columns whose cells, joined by spaces, mostly fit the pattern. Empty if none does."""
    for columns in choices:
        cells = [table.original(column) for column in columns]
        if not any(pa.types.is_temporal(it.type) for it in cells) and all(map(table.holds_values, columns)):
            sample = _joined([pc.utf8_trim_whitespace(spread_sample(it, 50).cast(pa.string())) for it in cells])
            if np.mean(_parse(sample, pattern).wall != _NOT_A_TIME) >= 0.5:
                return tuple(columns)
    return ()


def alone_or_adjacent(columns: Sequence[str]) -> list[Sequence[str]]:
    return [*((column,) for column in columns), *itertools.pairwise(columns)]


def parse_formatted(table: Table, columns: Sequence[str], pattern: str) -> Stamps:
    codes, distinct = encode(_joined([table.text(column) for column in columns]))
    require(table, columns[0], codes >= 0, "is not a date.")
    stamps = _parse(distinct, pattern)
    require(table, columns[0], (stamps.wall != _NOT_A_TIME)[codes], f"does not fit dataset.time_format='{pattern}'.")
    return Stamps(stamps.wall[codes], None if stamps.offset is None else stamps.offset[codes])


def _joined(texts: list[Cells]) -> Cells:
    return pc.binary_join_element_wise(*texts, to_arrow([" "])[0])


def _parse(text: Cells, pattern: str) -> Stamps:
    import pandas as pd  # Arrow's strptime has no %f, and takes 31 February for a date

    cells = pd.Series(text.to_pylist(), dtype=object)
    if re.search("%[UVW]", pattern) and not re.search("%[aAuw]", pattern):  # a week is placed at its Monday
        cells, pattern = cells + " 1", pattern + " %u"

    def read(form: str, exact: bool) -> np.ndarray:
        try:
            times = pd.to_datetime(cells, format=form, exact=exact, errors="coerce", utc=True).dt.tz_localize(None)
        except (ValueError, re.error) as error:
            raise GafcnnError(f"dataset.time_format='{pattern}': {str(error).rstrip('.')}.") from error
        return times.where(times.between(pd.Timestamp.min, pd.Timestamp.max)).to_numpy("datetime64[ns]").view(np.int64)

    instants = read(pattern, exact=True)
    if not re.search("%[zZ]$", pattern):
        return Stamps(instants)
    wall = np.where(instants == _NOT_A_TIME, instants, read(pattern[:-2].rstrip(), exact=False))
    return Stamps(wall, wall - instants)
