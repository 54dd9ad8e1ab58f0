"""Which columns tell the time."""

import itertools
from collections.abc import Sequence

import numpy as np

from gafcnn.config import DatasetSettings, ReadSettings, SourceSettings
from gafcnn.errors import GafcnnError
from gafcnn.io.dates import DAY
from gafcnn.io.instants import TICKS_PER_UNIT, Times, read_times
from gafcnn.io.table import Table
from gafcnn.io.time_format import alone_or_adjacent, columns_in_format
from gafcnn.io.time_kinds import (
    TimeKind,
    is_called_clock,
    is_called_elapsed,
    is_called_period,
    is_called_time,
    is_whole_day,
    kinds_of,
    mentions_time,
    qualifiers,
    sample_of,
)
from gafcnn.io.time_parts import CLOCK_PARTS, DATE_PARTS, part_named, period_counted

__all__ = ["TICKS_PER_UNIT", "Times", "counts_periods", "find_time_columns", "goes_back_and_forth", "parse_time"]

_TRIAL_ROWS = 20_000
_AS_GOOD = 0.02

Columns = tuple[str, ...]


def parse_time(table: Table, columns: Sequence[str], dayfirst: bool | None, dayfirst_hint: bool | None = None) -> Times:
    """The instant of each row. `dayfirst_hint` settles only a column that fits both orders."""
    settings = table.settings.model_copy(update={"dayfirst": dayfirst})
    if dayfirst_hint is not None:
        settings = settings.remembering(settings.remembered.model_copy(update={"dayfirst": dayfirst_hint}))
    return read_times(table, columns, settings)


def find_time_columns(table: Table, settings: ReadSettings | None = None) -> Columns:
    """A timestamp, a date and a clock, a date's parts, or numbers that count the time. Empty if there are none.

    Failing those, a column that seems to be a time but cannot be read, so that reading it stops the run.
    """
    settings = settings or table.settings
    kinds = kinds_of(table, table.columns)
    spoken_for = _spoken_for(table, settings)
    free = [column for column in table.columns if column not in spoken_for]

    def of_kind(wanted: TimeKind) -> list[str]:
        return [it for it, kind in kinds.items() if kind == wanted and (kind in ("date", "clock") or it in free)]

    clocks = of_kind("clock")
    dates: list[Columns] = [(date,) for date in of_kind("date") or of_kind("stray")]
    if pattern := settings.time_format or settings.remembered.time_format:
        likely = [it for it in table.columns if it in kinds or mentions_time(it) or table.is_text(it)]
        formatted = columns_in_format(table, alone_or_adjacent(likely) + alone_or_adjacent(free[:20]), pattern)
        if formatted and any(directive in pattern for directive in ("%H", "%I", "%M", "%S", "%T", "%X")):
            return formatted
        dates = [formatted] if formatted else dates
    candidates = [columns for date in dates for columns in _with_time_of_day(table, date, clocks, settings)]
    # A constant date, as of the export, places no row.
    candidates = [it for it in candidates if len(it) > 1 or len(table) < 4 or len(set(sample_of(table, it[0]))) > 1]
    if candidates or (candidates := _from_parts(table, clocks, settings)):
        return _most_regular(table, candidates, settings)
    running = [it for it in clocks if mentions_time(it) or (it in free and _runs_evenly(table, it, settings))]
    running += [it for it in free if it not in kinds and _counts_time(table, it, settings)]
    named = [it for it in running if is_called_time(it)]
    return tuple((named or of_kind("unread") or running)[:1])


def _spoken_for(table: Table, settings: ReadSettings) -> set[str]:
    """The columns that the user gave another role. They are the time only if they are plainly dates."""
    if not isinstance(settings, DatasetSettings):
        return set()
    names = (*settings.targets, *(settings.features or ()), *settings.drop, settings.label, settings.group)
    columns = {table.find(name) for name in names if name and table.has(name)}
    return {it for it in columns if not (is_called_time(it) and _runs_one_way(table, it))}


def _with_time_of_day(table: Table, date: Columns, clocks: list[str], settings: ReadSettings) -> list[Columns]:
    """A date with each clock that may belong to it, or else with an hour column that makes it regular, or alone."""
    if len(date) == 1 and not is_whole_day(sample_of(table, date[0])):
        return [date]
    if clocks := [clock for clock in clocks if clock not in date]:
        alike = [clock for clock in clocks if qualifiers(clock) == qualifiers(date[0])]
        pairs = [(*date, clock) for clock in alike or clocks]
        return [pair for pair in pairs if alike or not _mixes_zones(table, pair, settings)] or [date]
    named = _parts_named(table)
    hours = [
        [named[part] for part in CLOCK_PARTS[:count]] for count in (3, 2, 1) if set(CLOCK_PARTS[:count]) <= {*named}
    ]
    hours += [[it] for it in table.columns if is_called_clock(it) and it not in date and _is_whole(table, it)]
    hours += [[it] for it in table.columns if it not in date and is_called_period(it) and counts_periods(table, it)]
    if hours and (days := _trial(table, date, settings)) is not None:
        for columns in hours:
            instants = _trial(table, (*date, *columns), settings)
            if (
                instants is not None
                and len(np.unique(instants)) > 1.5 * len(np.unique(days))
                and _evenness(instants) > 0.5
            ):
                return [(*date, *columns)]
    unread = [it for it in table.columns if is_called_clock(it) and it not in date and table.is_text(it)]
    if unread and (days := _trial(table, date, settings)) is not None and not np.diff(days).all():
        return [(*date, unread[0])]
    return [date]


def _mixes_zones(table: Table, pair: Columns, settings: ReadSettings) -> bool:
    """Whether only one of a date and a clock is in UTC, which shows as a jump back of under a day, each day."""
    if ("utc" in qualifiers(pair[0])) == ("utc" in qualifiers(pair[-1])):
        return False
    steps = np.diff(trial) if (trial := _trial(table, pair, settings)) is not None else np.zeros(0)
    steps = steps[np.abs(steps) < DAY]
    return bool((steps > 0).any() and (steps < 0).any())


def _parts_named(table: Table) -> dict[str, str]:
    named = {part: it for it in reversed(table.columns) if (part := part_named(it)) and not table.is_text(it)}
    for before, column in itertools.pairwise(table.columns):  # elsewhere these are a minimum and millimetres
        if before == named.get("hour") and column.casefold() in ("min", "mm", "mn") and _is_whole(table, column):
            named.setdefault("minute", column)
    return named


def _from_parts(table: Table, clocks: list[str], settings: ReadSettings) -> list[Columns]:
    named = _parts_named(table)
    for parts in (DATE_PARTS, ("year", "day of year")):
        if set(parts) <= set(named):
            date = tuple(named[part] for part in parts)
            count = next((index for index, part in enumerate(CLOCK_PARTS) if part not in named), len(CLOCK_PARTS))
            if count:
                return [(*date, *(named[part] for part in CLOCK_PARTS[:count]))]
            return _with_time_of_day(table, date, clocks, settings)
    for part in ("week", "month", "quarter"):
        if {"year", part} <= set(named):  # unless they only describe shorter steps
            instants = _trial(table, date := (named["year"], named[part]), settings)
            if instants is not None and np.diff(instants).all():
                return [date]
    return []


def _most_regular(table: Table, candidates: list[Columns], settings: ReadSettings) -> Columns:
    if len(candidates) == 1:
        return candidates[0]
    trials = {columns: _trial(table, columns, settings) for columns in candidates}

    def score(columns: Columns) -> float:
        if (instants := trials[columns]) is None:  # one bad cell must not hand the axis to a far coarser column
            return len(set(cells := sample_of(table, columns[0]))) / len(cells)
        steps = np.sign(np.diff(instants))
        in_order = abs(steps.sum()) / max(np.count_nonzero(steps), 1)
        return len(np.unique(instants)) / len(instants) * (1 + _evenness(instants) + in_order)

    scores = {columns: score(columns) for columns in candidates}
    best, *as_good = (it for it in candidates if scores[it] >= (1 - _AS_GOOD) * max(scores.values()))
    for other in as_good:
        one, two = trials[best], trials[other]
        if one is not None and two is not None and np.sum(np.diff(one) * 1.0 * np.diff(two) < 0) > 0.1 * len(one):
            raise GafcnnError(
                f"In {table.name}, {' + '.join(best)} and {' + '.join(other)} put the rows in different orders. "
                "Name the right one in dataset.time."
            )
    return best


def _trial(table: Table, columns: Columns, settings: ReadSettings) -> np.ndarray | None:
    """The instants of the first rows, or None if they cannot be read. They may be too few to show the day's place."""
    guessed = settings.remembering(settings.remembered.model_copy(update={"dayfirst": True}))
    try:
        return read_times(table.head(_TRIAL_ROWS), columns, guessed).instants
    except GafcnnError:
        return None


def _evenness(instants: np.ndarray) -> float:
    """The share of intervals that are near the usual one, with a little more for those that equal it."""
    intervals = np.diff(np.unique(instants))
    if not len(intervals):
        return 0.0
    deviations = np.abs(intervals / np.sort(intervals)[len(intervals) // 2] - 1)
    return float(0.8 * np.mean(deviations < 0.12) + 0.2 * np.mean(deviations < 1e-3))


def _runs_evenly(table: Table, column: str, settings: ReadSettings) -> bool:
    """Whether the column goes one way in equal steps, in each group if there are any."""
    instants = _trial(table, (column,), settings)
    if instants is None:
        return False
    group = settings.group if isinstance(settings, SourceSettings) else None
    steps = _steps_in_groups(table.head(_TRIAL_ROWS), instants, group if group and table.has(group) else None)
    is_one_way = len(steps) > 2 and ((steps > 0).all() or (steps < 0).all())
    return bool(is_one_way and np.mean(np.abs(steps / np.median(steps) - 1) < 0.02) > 0.9)


def _steps_in_groups(table: Table, instants: np.ndarray, group: str | None) -> np.ndarray:
    if group is None:
        return np.diff(instants)
    codes = table.categories(group)[0]
    order = np.argsort(codes, kind="stable")
    return np.diff(instants[order])[np.diff(codes[order]) == 0]


def goes_back_and_forth(table: Table, times: Times, group: str | None) -> bool:
    steps = _steps_in_groups(table, times.instants, group)
    return bool((steps > 0).any() and (steps < 0).any())


def _counts_time(table: Table, column: str, settings: ReadSettings) -> bool:
    is_plain = is_called_time(column)
    if not (is_plain or column in table.durations or is_called_elapsed(column)) or table.is_text(column):
        return False
    if is_plain and len(table) >= 20:  # in any order: it is read, or it stops the run
        return len(set(sample_of(table, column))) > 1
    is_sure = is_plain or column in table.durations
    return (is_sure and _runs_one_way(table, column)) or _runs_evenly(table, column, settings)


def _runs_one_way(table: Table, column: str) -> bool:
    try:
        steps = np.diff(table.numbers(column))
    except GafcnnError:
        return False
    return len(steps) > 2 and bool((steps > 0).all() or (steps < 0).all())


def _is_whole(table: Table, column: str) -> bool:
    return table.holds_values(column) and all(cell.isdecimal() for cell in sample_of(table, column))


def counts_periods(table: Table, column: str) -> bool:
    """Whether the column could number the half hours, or the like, of each day."""
    return _is_whole(table, column) and not table.is_text(column) and bool(period_counted(table.numbers(column)))
