"""Which columns tell the time, and the instant of each row."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gafcnn.errors import GafcnnError
from gafcnn.io.cells import ANY_NUMBER, CLOCK, STAMP, TIME_NAME, YEAR_MONTH, matches, spread_sample, to_numpy
from gafcnn.io.dates import COMPACT, DAY, HOUR, MINUTE, SECOND, Stamps, civil_days, parse_clock, parse_stamps, require
from gafcnn.io.offsets import is_fixed_offset, wall_clock, zone_with
from gafcnn.io.table import Table

TICKS_PER_UNIT = 10**6  # for a time column of plain numbers, such as cycles or seconds from the start
_PART_NAMES = {
    "year": ("year", "yr", "yyyy"),
    "month": ("month", "mnth", "mon", "mo"),
    "day": ("day", "dy", "dd"),
    "hour": ("hour", "hr", "hh"),
    "minute": ("minute", "mi"),
    "second": ("second", "sec", "ss"),
}
_PARTS = tuple(_PART_NAMES)
_CLOCK_PARTS = {"hour": (HOUR, 24), "minute": (MINUTE, 59), "second": (SECOND, 60)}
_SPREADSHEET_EPOCH_DAYS = 25_569
_ELAPSED_NAME = re.compile(r"(?i)(time|zeit|time.?stamp)( ?[(\[].*|[ _](ms|s|sec|min|h))?")  # not time_to_failure


@dataclass(frozen=True)
class Times:
    instants: np.ndarray  # int64 nanoseconds, in UTC where the file gives zones
    wall: np.ndarray  # the same on the local clock
    dayfirst: bool | None = None
    is_clock: bool = True  # False for plain numbers, which count TICKS_PER_UNIT to the unit
    hour_column: str | None = None
    columns: tuple[str, ...] = ()
    zone: str | None = None  # None too if the file's offsets fit no single zone

    @property
    def has_offsets(self) -> bool:
        return self.wall is not self.instants

    def in_zone(self, zone: str | None) -> "Times":
        """With the wall clock of a model's `zone`. Times that name no zone are taken to be in it already."""
        if zone is None or zone == self.zone or not self.has_offsets:
            return self
        wall = wall_clock(self.instants, zone)
        if is_fixed_offset(zone):  # all that a file of one season shows of a zone with summer time
            is_other_season = (np.abs(wall - self.wall) == HOUR) & (self.wall != self.instants)
            wall = np.where(is_other_season, self.wall, wall)
        return replace(self, wall=wall)


def part_named(column: str) -> str | None:
    """The part of a timestamp, from "year" to "second", that a column's name stands for."""
    return next((part for part, names in _PART_NAMES.items() if column.casefold() in names), None)


def find_time_columns(table: Table) -> tuple[str, ...]:
    """A timestamp column, a date and a clock column, or year, month, day and so on. Empty if there are none."""
    samples = {column: sample for column in table.columns if (sample := _sample(table, column)) is not None}
    dates, clocks = _dates_and_clocks(samples)
    if dates:
        date = max(dates, key=lambda column: len(pc.unique(samples[column])))  # not a constant date of export
        has_clock = matches(samples[date], r".*\d[t_ ]+\d\d?[:.]\d\d.*|[\d.e+]{10,}")
        is_whole_day = ~has_clock | matches(samples[date], r"\d\d\.\d\d\.\d{4}|.*[t ]00:00(:00(\.0+)?)?")
        return (date, clocks[0]) if clocks and is_whole_day.all() else (date,)
    named = {part_named(column): column for column in reversed(table.columns)}
    count = next((index for index, part in enumerate(_PARTS) if part not in named), len(_PARTS))
    if count >= 3 and not any(table.is_text(named[part]) for part in _PARTS[:count]):
        parts = tuple(named[part] for part in _PARTS[:count])
        return (*parts, clocks[0]) if count == 3 and clocks else parts
    named_time = [column for column in samples if TIME_NAME.fullmatch(column)]
    return tuple(column for column in named_time if column in clocks or _runs_one_way(table, column))[:1]


def _runs_one_way(table: Table, column: str) -> bool:
    """Whether the column holds plain numbers that only rise or only fall, as seconds from the start do."""
    if not _ELAPSED_NAME.fullmatch(column):
        return False
    try:
        steps = np.diff(table.numbers(column))
    except GafcnnError:
        return False
    return len(steps) > 2 and bool((steps > 0).all() or (steps < 0).all())


def parse_time(table: Table, columns: Sequence[str], dayfirst: bool | None, dayfirst_hint: bool | None = None) -> Times:
    """The instant of each row. `dayfirst_hint` settles only a column that fits both orders."""
    columns = [table.find(column) for column in columns]
    samples = {column: sample for column in columns if (sample := _sample(table, column, named=True)) is not None}
    dates, clocks = _dates_and_clocks(samples)
    numeric = [column for column in columns if column not in dates + clocks]
    for column in numeric:
        if table.is_text(column):
            raise table.error_at(0, column, "is not a date, a time or a number in a known form.")
    if len(dates) > 1 or len(clocks) > 1:
        raise GafcnnError(f"dataset.time names several timestamps ({', '.join(columns)}). Keep one.")
    if numeric == columns and len(columns) == 1:
        values = table.numbers(columns[0])
        require(table, columns[0], np.abs(values) < 9e18 / TICKS_PER_UNIT, "is not a time.")
        ticks = np.rint(values * TICKS_PER_UNIT).astype(np.int64)
        return Times(ticks, ticks, dayfirst, is_clock=False, columns=tuple(columns))

    parts = _assign_parts(numeric, _PARTS[3:] if dates else _PARTS)
    if dates:
        stamps = _parse_dates(table, dates[0], samples[dates[0]], dayfirst, dayfirst_hint)
    else:
        stamps = Stamps(_from_calendar(table, parts) if parts else np.zeros(len(table), np.int64))
    wall, offset = stamps.wall, stamps.offset
    if (clocks or "hour" in parts) and (wall % DAY).any():
        raise GafcnnError(f"'{dates[0]}' already holds the time of day. Name it alone in dataset.time.")
    if clocks:
        clock = parse_clock(table, clocks[0])
        wall = wall + (clock.wall if dates or parts else _count_midnights(clock.wall))
        offset = offset if clock.offset is None else clock.offset
    for part, (length, largest) in _CLOCK_PARTS.items():
        if part in parts:
            values = table.numbers(parts[part])
            require(table, parts[part], (values >= 0) & (values < largest + 1), f"is not a valid {part}.")
            values = _as_hours(values) if part == "hour" else values
            wall = wall + np.rint(values * length).astype(np.int64)
    instants = wall if offset is None else wall - offset
    zone = stamps.zone or (None if offset is None else zone_with(offset, instants))
    dayfirst = dayfirst if stamps.dayfirst is None else stamps.dayfirst
    return Times(instants, wall, dayfirst, hour_column=parts.get("hour"), columns=tuple(columns), zone=zone)


def _sample(table: Table, column: str, named: bool = False) -> pa.Array | None:
    """Some of the column's cells as text, if it could hold times: numbers need a name that says so."""
    cells = table.original(column)
    if not (pa.types.is_temporal(cells.type) or named or TIME_NAME.fullmatch(column)):
        if cells.type != pa.string():
            return None
        sample = pc.utf8_trim_whitespace(spread_sample(cells, 200).drop_null())
        return sample if len(sample) and not _is_mostly(sample, ANY_NUMBER) else None
    if pa.types.is_nested(cells.type):
        return None
    return pc.utf8_trim_whitespace(spread_sample(cells, 200).drop_null().cast(pa.string()))


def _dates_and_clocks(samples: dict[str, pa.Array]) -> tuple[list[str], list[str]]:
    dates, clocks = [], []
    for column, sample in samples.items():
        if not len(sample):
            continue
        if _is_mostly(sample, ANY_NUMBER):
            if _is_mostly(sample, COMPACT) or _numeric_unit(column, sample):
                dates.append(column)
        elif _is_mostly(sample, CLOCK) and _is_mostly(sample, r".*(:|\.\d\d\.).*"):  # not "1.25 kg"
            clocks.append(column)
        elif _is_mostly(sample, r"\d\d?\D\d\d?\D\d"):
            continue  # a version number
        elif any(_is_mostly(sample, pattern) for pattern in (STAMP, YEAR_MONTH, COMPACT)):
            dates.append(column)
    # 10.03.04 is a date or a clock time; with no other date, and no month 00, the first such column is the date.
    dotted = [name for name in clocks if matches(samples[name], r"\d\d?\.(0[1-9]|1[0-2])\.\d\d").all()]
    dotted += [name for name in clocks if matches(samples[name], r"(2[5-9]|3[01])\.\d\d\.\d\d").any()]
    if dotted and not dates:
        return dotted[:1], [column for column in clocks if column != dotted[0]]
    return dates, clocks


def _is_mostly(sample: pa.Array, pattern: str) -> bool:
    return bool(matches(sample, pattern).mean() >= 0.5)


def _numeric_unit(column: str, sample: pa.Array) -> int | None:
    """Nanoseconds per unit if the numbers are Unix times after 1995, or a spreadsheet's day numbers."""
    cells = [cell.replace(",", ".") for cell in sample.to_pylist()]
    values = [float(cell) for cell in cells if re.fullmatch(r"\d+(\.\d*)?(e\+\d+)?", cell)]
    low, high = np.quantile(values or [0], [0.05, 0.95])
    # Under other names they could be seconds, unless they are long fractions that come to whole seconds of a day.
    seconds = np.array(values) * (DAY / SECOND)
    are_days = np.allclose(seconds, seconds.round(), rtol=0, atol=0.05) and any(it != round(it, 5) for it in values)
    if 20_000 < low <= high < 80_000 and (are_days or re.search("(?i)date|datum|stamp", column)):
        return DAY
    return next((unit for unit in (SECOND, 10**6, 10**3, 1) if 8e17 < low * unit <= high * unit < 4.2e18), None)


def _parse_dates(table: Table, column: str, sample: pa.Array, dayfirst: bool | None, hint: bool | None) -> Stamps:
    cells = table.original(column)
    if pa.types.is_timestamp(cells.type):
        require(table, column, to_numpy(cells.is_valid(), bool), "is not a date.")
        try:
            cells = cells.cast(pa.timestamp("ns", cells.type.tz))
        except pa.ArrowInvalid as error:
            raise GafcnnError(f"{table.name}: column '{column}' has dates outside the years 1678 to 2261.") from error
        wall = to_numpy(pc.local_timestamp(cells), np.int64)
        return Stamps(wall, wall - to_numpy(cells, np.int64), zone=cells.type.tz) if cells.type.tz else Stamps(wall)
    # Ten digits fit both 2024030118 and Unix time, but the latter only from 2030.
    unit = None if _is_mostly(sample, COMPACT) else _numeric_unit(column, sample)
    if unit is None:
        return parse_stamps(table, column, dayfirst, hint)
    values = table.numbers(column)
    require(table, column, (values > 0) & (values * unit < 9e18), "is not a time.")
    if unit == DAY:  # day numbers are often saved with few decimals
        return Stamps(np.rint((values - _SPREADSHEET_EPOCH_DAYS) * (DAY / SECOND)).astype(np.int64) * SECOND)
    return Stamps(np.rint(values * (unit / 1000)).astype(np.int64) * 1000)


def _assign_parts(columns: list[str], wanted: tuple[str, ...]) -> dict[str, str]:
    """By name where the names are plain, or else in order from the largest part."""
    by_name = {part_named(column) or "": column for column in columns}
    if len(by_name) == len(columns) and set(by_name) == set(wanted[: len(columns)]):
        return by_name
    parts = dict(zip(wanted, columns, strict=False))
    if len(parts) < len(columns) or any(part_named(column) not in (None, part) for part, column in parts.items()):
        raise GafcnnError(f"dataset.time cannot use {', '.join(columns)} as {', '.join(wanted[: len(columns)])}.")
    return parts


def _from_calendar(table: Table, parts: dict[str, str]) -> np.ndarray:
    numbers = {part: np.ones(len(table), np.int64) for part in _PARTS[:3]}
    for part, (low, high) in {"year": (0, 2261), "month": (1, 12), "day": (1, 31)}.items():
        if part in parts:
            values = table.numbers(parts[part])
            require(table, parts[part], (values >= low) & (values <= high) & (values % 1 == 0), f"is not a {part}.")
            numbers[part] = values.astype(np.int64)
    year = numbers["year"] + (numbers["year"] < 100) * np.where(numbers["year"] < 69, 2000, 1900)
    require(table, parts["year"], year > 1677, "is not a year.")
    days, valid = civil_days(year, numbers["month"], numbers["day"])
    require(table, parts.get("day", parts["year"]), valid, "is not a day of that month.")
    return days * DAY


def _as_hours(values: np.ndarray) -> np.ndarray:
    """18.30 is half past six, if no value has 60 or more after the point and some are not 18.5 or 18.0."""
    minutes = (values % 1 * 100).round(6)
    is_clock = (minutes % 1 == 0).all() and minutes.max() < 60 and (minutes % 50).any()
    return values // 1 + minutes / 60 if is_clock else values


def _count_midnights(clock: np.ndarray) -> np.ndarray:
    """Times of day with no date run on past midnight, provided that this puts them in order."""
    steps = (np.diff(clock) + DAY // 2) % DAY - DAY // 2
    if not ((steps >= 0).all() or (steps <= 0).all()):
        return clock
    elapsed = np.concatenate([clock[:1], clock[0] + np.cumsum(steps)])
    return elapsed - elapsed.min() // DAY * DAY
