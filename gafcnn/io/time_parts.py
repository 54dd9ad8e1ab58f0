"""Times that are spread over columns of numbers: year, month, day, hour and so on."""

import numpy as np

from gafcnn.config import ClockUnit
from gafcnn.errors import GafcnnError
from gafcnn.io.cells import matches, spread_sample
from gafcnn.io.dates import DAY, HOUR, MINUTE, SECOND, require
from gafcnn.io.day_order import civil_days, full_year
from gafcnn.io.table import Table

DATE_PARTS = ("year", "month", "day")
PARTS_OF_A_YEAR = ("day of year", "week", "quarter")  # each makes a date with the year alone
CLOCK_PARTS = ("hour", "minute", "second")
_PART_NAMES = {
    "year": ("year", "yr", "yyyy", "yy", "jahr", "année", "annee", "año", "ano", "anno", "jaar", "年"),
    "month": ("month", "mnth", "mon", "mo", "monat", "mois", "mes", "mês", "mese", "maand", "月"),
    "day": ("day", "dy", "dd", "tag", "jour", "día", "dia", "giorno", "dag", "日"),
    "day of year": ("doy", "dayofyear", "yday", "jday", "julianday", "julian"),
    "week": ("week", "wk", "weekofyear", "isoweek", "woche", "semaine"),
    "quarter": ("quarter", "qtr", "quartal"),
    "hour": ("hour", "hr", "hh", "hourending", "he", "hhmm", "stunde", "heure", "hora", "ora", "uur", "時", "时"),
    "minute": ("minute", "mi", "分"),
    "second": ("second", "sec", "ss", "秒"),
}
_PART_OF = {name: part for part, names in _PART_NAMES.items() for name in names}
_LAST = {"year": 2261, "month": 12, "day": 31, "day of year": 366, "week": 53, "quarter": 4}
_PERIODS: dict[ClockUnit, int] = {"30min": 30 * MINUTE, "15min": 15 * MINUTE, "5min": 5 * MINUTE}
_MONTH_SHORT = "MM"  # in capitals only: mm is rain, or minutes


def part_named(column: str) -> str | None:
    """The part of a timestamp, from "year" to "second", that a column's name stands for."""
    return "month" if column == _MONTH_SHORT else _PART_OF.get("".join(filter(str.isalnum, column.casefold())))


def assign_parts(columns: list[str], has_date: bool) -> dict[str, str]:
    """By name where the names are plain, or else in order from the largest part."""
    by_name = {part_named(column) or "": column for column in columns}
    date_parts = () if has_date else next((("year", it) for it in PARTS_OF_A_YEAR if it in by_name), DATE_PARTS)
    wanted = (*date_parts, *CLOCK_PARTS)[: len(columns)]
    if len(by_name) == len(columns) and set(by_name) == set(wanted):
        return by_name
    parts = dict(zip(wanted, columns, strict=False))
    fits = {None, "day"} if "day of year" in parts else {None}
    if len(parts) < len(columns) or any(part_named(it) not in {part, *fits} for part, it in parts.items()):
        raise GafcnnError(f"dataset.time cannot use {', '.join(columns)} as {', '.join(wanted)}.")
    return parts


def date_from_parts(table: Table, parts: dict[str, str]) -> np.ndarray:
    numbers = dict.fromkeys(_LAST, np.ones(len(table), np.int64))
    for part, high in _LAST.items():
        if part in parts:
            values = table.numbers(parts[part])
            require(
                table,
                parts[part],
                (values >= (part != "year")) & (values <= high) & (values % 1 == 0),
                f"is not a {part}.",
            )
            numbers[part] = values.astype(np.int64)
    require(table, parts["year"], full_year(numbers["year"]) > 1677, "is not a year.")
    days, valid = civil_days(numbers["year"], numbers["month"] + 3 * (numbers["quarter"] - 1), numbers["day"])
    require(table, parts.get("day", parts["year"]), valid, "is not a day of that month.")
    if "week" in parts:  # by ISO 8601, the first holds 4 January and starts on Monday
        days = days + 3 - (days + 6) % 7 + 7 * (numbers["week"] - 1)
    return (days + numbers["day of year"] - 1) * DAY


def clock_from_parts(table: Table, parts: dict[str, str], expected: ClockUnit | None) -> tuple[np.ndarray, ClockUnit]:
    """The time of day, and how the "hour" column holds it. `expected` is how the training file's did."""
    values = table.numbers(column := parts["hour"])
    units: list[ClockUnit] = ["hours"]
    if "minute" not in parts:
        sample = spread_sample(table.text(column), 200)
        if period := period_counted(values):
            units = [period]
        elif matches(sample, r"\d{6}").all():
            units = ["hhmmss"]
        elif matches(sample, r"\d{4}").all() or np.mean(values > 25) > 0.25:
            units = ["hhmm", "minutes", "hhmmss", "seconds"]
        if expected and (expected in (*units, *_PERIODS) or units == ["hours"]):
            units.insert(0, expected)
    unit = next((unit for unit in units if _is_time_of_day(_as_clock(values, unit))[: 10**6].all()), units[0])
    clock = _as_clock(values, unit)
    require(table, column, _is_time_of_day(clock), "is not a valid hour.")
    for part, length, limit in (("minute", MINUTE, 60), ("second", SECOND, 61)):
        if part in parts:
            values = table.numbers(parts[part])
            require(table, parts[part], (values >= 0) & (values < limit), f"is not a valid {part}.")
            clock = clock + values * length
    return np.rint(clock).astype(np.int64), unit


def period_counted(values: np.ndarray) -> ClockUnit | None:
    """The length of the periods that these numbers count from 1 to a day's end, which summer time moves by an hour."""
    if not ((values >= 1) & (values % 1 == 0)).all():
        return None
    return next((unit for unit, length in _PERIODS.items() if abs(values.max() * length - DAY) <= HOUR), None)


def _is_time_of_day(clock: np.ndarray) -> np.ndarray:
    return (clock >= 0) & (clock < DAY + HOUR)


def _as_clock(values: np.ndarray, unit: ClockUnit) -> np.ndarray:
    """Nanoseconds since midnight, NaN where the digits make no time."""
    if unit == "hours":
        return _as_hours(values) * HOUR
    if unit in _PERIODS:
        return (values - 1) * _PERIODS[unit]
    if unit in ("minutes", "seconds"):
        return values * (MINUTE if unit == "minutes" else SECOND)
    rest, seconds = np.divmod(values * (100 if unit == "hhmm" else 1), 100)
    hours, minutes = np.divmod(rest, 100)
    return np.where((minutes < 60) & (seconds < 60), hours * HOUR + minutes * MINUTE + seconds * SECOND, np.nan)


def _as_hours(values: np.ndarray) -> np.ndarray:
    """18.30 is half past six, if no value has 60 or more after the point and some are not 18.5 or 18.0."""
    minutes = (values % 1 * 100).round(6)
    is_clock = (minutes % 1 == 0).all() and minutes.max() < 60 and (minutes % 50).any()
    return values // 1 + minutes / 60 if is_clock else values
