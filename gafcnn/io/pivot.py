"""Long tables, in which one column names what another holds: splitting them by name, and noticing them."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gafcnn.config import SourceSettings
from gafcnn.errors import GafcnnError
from gafcnn.files import to_arrow
from gafcnn.io.assembly import Assembly, is_among_names
from gafcnn.io.cells import encode, spread_sample
from gafcnn.io.grid import Rhythm
from gafcnn.io.instants import read_times
from gafcnn.io.layout import MAX_COLUMNS
from gafcnn.io.table import Table, fold
from gafcnn.io.time_kinds import mentions_time
from gafcnn.io.time_parts import part_named
from gafcnn.io.timestamps import Times, find_time_columns

_NAME_COLUMN = re.compile(r"(?i).*(tag|param|entity|variable|sensor|metric|channel|signal|point|measure|field|name).*")
_VALUE_COLUMN = re.compile(r"(?i)[\W_]*(val(ue)?|wert|reading|result|state|measurement)\b.*")
_SAMPLE = 5000
_FEW_CODES = 10
_WIDEST = 40


def split_by_name(table: Table, pivot: Sequence[str], wanted: np.ndarray) -> Iterator[tuple[Table, np.ndarray]]:
    """For each name among the `wanted` rows, a table of one column, and the rows that it comes from."""
    codes, names = combined_categories(table, pivot[:-1])
    if len(names) > MAX_COLUMNS:
        raise GafcnnError(
            f"dataset.pivot would make {len(names):,} columns of {table.name}; the limit is {MAX_COLUMNS:,}. "
            "Give the column of names first, and that of values last."
        )
    rows = np.flatnonzero(wanted & (codes >= 0))
    rows = rows[np.argsort(codes[rows].astype(np.uint16), kind="stable")]
    cells = table.original(pivot[-1]).take(to_arrow(rows))
    bounds = np.searchsorted(codes[rows], np.arange(len(names) + 1)).tolist()
    for name, start, stop in zip(names, bounds, bounds[1:], strict=False):
        if stop > start:
            yield table.excerpt(name, cells[start:stop], rows[start:stop]), rows[start:stop]


def combined_categories(table: Table, columns: Sequence[str]) -> tuple[np.ndarray, list[str]]:
    codes, names = table.categories(columns[0])
    for column in columns[1:]:
        more, words = table.categories(column)
        pairs, codes = np.unique(np.where(codes < 0, -1, codes * np.int64(len(words) + 1) + more + 1), False, True)
        codes = codes - int(pairs[0] < 0)
        words = ["", *words]
        names = [f"{names[it // len(words)]} {words[it % len(words)]}".strip() for it in pairs[pairs >= 0].tolist()]
    return codes, names


def refuse_unpivoted(table: Table, settings: SourceSettings, assembly: Assembly) -> None:
    """For a single table. Its time is read only if nothing else shows it to be wide."""
    for name in (assembly.features or ()) if assembly.is_settled else assembly.answers:
        if not table.has(name):
            refuse_hidden_name(table, name)
            break
    if assembly.is_settled or len(assembly.targets) != 1 or len(table.columns) > _WIDEST:
        return
    measured = (
        it for it in table.columns if not assembly.is_answer(it) and not mentions_time(it) and not part_named(it)
    )
    may_be_long = _VALUE_COLUMN.fullmatch(assembly.targets[0]) or not any(_is_measurement(table, it) for it in measured)
    if may_be_long and len(table.columns) > 1:
        times = None
        with suppress(GafcnnError):  # which is raised again when the time is read in earnest
            time = find_time_columns(table, settings) if settings.time is None else settings.time
            times = read_times(table, time, settings) if time else None
        group = settings.group or settings.split_by
        refuse_long(table, times, table.find(group) if group else None, assembly)


def refuse_hidden_name(table: Table, name: str) -> None:
    """For a column that the table lacks: stops if another holds its name."""
    for column in table.columns:
        cells = table.original(column)
        if cells.type == pa.string() and _variety(table, column) * 2 <= min(len(table), _SAMPLE):
            is_named = fold(name) in map(fold, pc.unique(cells).drop_null()[:MAX_COLUMNS].to_pylist())
            if is_named and (values := _value_columns(table, column)):
                raise GafcnnError(
                    f"{table.name} is a long table: '{name}' is not a column, but a name in '{column}'. "
                    f"Set 'dataset.pivot=[{column},{values[0]}]'."
                )


def refuse_long(table: Table, times: Times | None, group: str | None, assembly: Assembly) -> None:
    """Stops if the target is the table's only measurement, and another column sorts it into simultaneous series.

    Beside other measurements, such as an uncertainty, the names of both columns must say so too.
    """
    if len(assembly.targets) != 1 or not table.has(assembly.targets[0]):
        return
    value = table.find(assembly.targets[0])
    others = [column for column in table.columns if column not in (value, group, *(times.columns if times else ()))]
    if len(others) > _WIDEST:
        return
    is_alone = not any(_is_measurement(table, column) for column in others)
    variety = {column: _variety(table, column) for column in others}
    candidates = [it for it in others if 1 < variety[it] <= min(len(table), _SAMPLE) / 2]
    for column in sorted(candidates, key=lambda it: (not _NAME_COLUMN.fullmatch(it), not table.is_text(it))):
        is_called_so = _is_called_names(table, column) and _VALUE_COLUMN.fullmatch(value)
        is_chosen = is_among_names(column, assembly.features or ())
        is_shown = (is_alone or is_called_so) and not is_chosen and _sorts_into_series(table, column, times, group)
        if is_shown or (is_alone and is_called_so):
            names = table.categories(column)[1]
            raise GafcnnError(
                f"{table.name} is a long table: '{value}' holds a series for each '{column}'. "
                f"Set 'dataset.pivot=[{column},{value}]' and take the target from {', '.join(names[:4])[:80]}"
                f"{', ...' * (len(names) > 4)}; or if they all measure one thing, set dataset.group={column}."
            )


def _variety(table: Table, column: str) -> int:
    cells = table.original(column)
    return len(pc.unique(spread_sample(cells, _SAMPLE)).drop_null()) if table.holds_values(column) else 0


def _is_measurement(table: Table, column: str) -> bool:
    """Numbers that are neither codes, such as a quality flag or a tag's id, nor a count of the rows."""
    if table.is_text(column) or _variety(table, column) <= _FEW_CODES:
        return False
    return not _is_id(column) and not table.is_counter(column)


def _is_id(column: str) -> bool:
    return bool(_NAME_COLUMN.fullmatch(column) and re.search(r"(?i)(id|index|code|no|^tag)$", column))


def _is_called_names(table: Table, column: str) -> bool:
    return bool(_NAME_COLUMN.fullmatch(column)) and (table.is_text(column) or _is_id(column))


def _value_columns(table: Table, names: str) -> list[str]:
    columns = [it for it in table.columns if it != names and (_VALUE_COLUMN.fullmatch(it) or not table.is_text(it))]
    return sorted(columns, key=lambda it: (not _VALUE_COLUMN.fullmatch(it), table.is_counter(it), -_variety(table, it)))


def _sorts_into_series(table: Table, column: str, times: Times | None, group: str | None) -> bool:
    is_named_so = _is_called_names(table, column)
    if times is None or not (is_named_so or table.is_text(column)):
        return False
    groups = table.categories(group)[0] if group else np.zeros(len(table), np.int32)
    order = np.lexsort((times.instants, groups))
    codes, intervals = encode(table.original(column))[0][order], np.diff(times.instants[order])
    if np.mean(codes[1:] != codes[:-1]) < 0.25:  # one after another, as the states of one series are
        return False
    is_one_clock = np.mean(intervals == 0) < 0.25 and Rhythm.of(intervals).steadiness >= 0.75
    return not is_one_clock or (is_named_so and table.is_text(column))
