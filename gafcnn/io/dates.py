"""Written dates and clock times to nanoseconds, a whole column at a time."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gafcnn.io.cells import CLOCK, MONTHS, STAMP, YEAR_MONTH, Cells, encode, is_among, matches, to_numpy
from gafcnn.io.table import Table

SECOND = 10**9
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
COMPACT = r"((?:19|20)\d\d)(0[1-9]|1[0-2])([0-2]\d|3[01])(?:[t_ ]?([0-2]\d)([0-5]\d)?([0-5]\d)?(z)?)?"
_ZONE_HOURS = {
    **{"z": 0, "utc": 0, "gmt": 0, "wet": 0, "west": 1, "bst": 1, "cet": 1, "cest": 2, "mez": 1, "mesz": 2, "eet": 2},
    **{"eest": 3, "jst": 9, "aest": 10, "aedt": 11, "est": -5, "edt": -4, "cst": -6, "cdt": -5, "mst": -7, "mdt": -6},
    **{"pst": -8, "pdt": -7},
}
_ORDER_ADVICE = "Set dataset.dayfirst=true for day/month, or dataset.dayfirst=false for month/day."

Require = Callable[[np.ndarray, str], None]


@dataclass(frozen=True)
class Stamps:
    wall: np.ndarray
    offset: np.ndarray | None = None  # how far the wall clock is ahead of UTC, where the file says
    dayfirst: bool | None = None
    zone: str | None = None  # its name, where the file has one


def require(table: Table, column: str, valid: np.ndarray, problem: str) -> None:
    if not valid.all():
        row = int(valid.argmin())
        advice = " If the row is a footer, set dataset.footer_rows=1." if row == len(table) - 1 else ""
        raise table.error_at(row, column, problem + advice)


def civil_days(year: np.ndarray, month: np.ndarray, day: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Days since 1970, and whether each date exists and fits in 64-bit nanoseconds."""
    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    days = months.astype("datetime64[D]") + (day - 1).astype("timedelta64[D]")
    valid = (days.astype("datetime64[M]") == months) & (month >= 1) & (month <= 12) & (year > 1677) & (year < 2262)
    return days.astype(np.int64), valid


def parse_stamps(table: Table, column: str, dayfirst: bool | None, hint: bool | None) -> Stamps:
    """A column of dates, with or without clock times."""
    text = table.text(column)
    require(table, column, to_numpy(text.is_valid(), bool), "is not a date.")
    with suppress(pa.ArrowInvalid):
        return _parse_iso(text)
    codes, distinct = encode(text)

    def check(valid: np.ndarray, problem: str) -> None:
        require(table, column, valid[codes], problem)

    fields = _extract(_spell_out(pc.utf8_lower(distinct)), STAMP, check, "is not a date in a known form.")
    days, dayfirst = _days(fields, dayfirst, hint, check)
    clock, offset = _clock(fields, check)
    return Stamps((days * DAY + clock)[codes], None if offset is None else offset[codes], dayfirst)


def parse_clock(table: Table, column: str) -> Stamps:
    """A column of times of day."""
    codes, distinct = encode(table.text(column))
    require(table, column, codes >= 0, "is not a time of day.")

    def check(valid: np.ndarray, problem: str) -> None:
        require(table, column, valid[codes], problem)

    clock, offset = _clock(_extract(pc.utf8_lower(distinct), CLOCK, check, "is not a time of day."), check)
    return Stamps(clock[codes], None if offset is None else offset[codes])


def _parse_iso(text: Cells) -> Stamps:
    def nanoseconds(cells: Cells, zone: str | None) -> np.ndarray:
        cells[:1].cast(pa.timestamp("ns", zone))  # failing on every row is slow
        return to_numpy(cells.cast(pa.timestamp("ns", zone)), np.int64)

    with suppress(pa.ArrowInvalid):
        return Stamps(nanoseconds(text, None))
    instants = nanoseconds(text, "UTC")
    wall = nanoseconds(pc.replace_substring_regex(text, r"(Z|[+-]\d\d(:?\d\d)?)$", "", max_replacements=1), None)
    return Stamps(wall, wall - instants)


def _spell_out(text: pa.Array) -> pa.Array:
    """Rewrite 202403011800 and 2024-03 in full, as their first cell suggests."""
    if matches(text[:1], COMPACT)[0]:
        text = pc.replace_substring_regex(text, f"^{COMPACT}$", r"\1-\2-\3 00\4:00\5:00\6\7")
        return pc.replace_substring_regex(text, r"([ :])0*(\d\d)", r"\1\2")
    if matches(text[:1], YEAR_MONTH)[0]:
        return pc.replace_substring_regex(text, f"^(?:{YEAR_MONTH})$", r"\1\4-\2\3-01")
    return text


def _extract(text: pa.Array, pattern: str, check: Require, problem: str) -> dict[str, pa.Array]:
    found = pc.extract_regex(text, f"^{pattern}$")
    check(to_numpy(found.is_valid(), bool), problem)
    return {field.name: found.field(field.name) for field in found.type}


def _convert(field: pa.Array, convert: Callable[[str], int]) -> np.ndarray:
    codes, distinct = encode(field)
    return np.array([convert(text) if text else 0 for text in distinct.to_pylist()], np.int64)[codes]


def _days(
    fields: dict[str, pa.Array], dayfirst: bool | None, hint: bool | None, check: Require
) -> tuple[np.ndarray, bool | None]:
    first, middle, last = (
        _convert(fields[name], lambda text: int(text) if text.isdigit() else MONTHS.index(text[:3]) + 1)
        for name in ("first", "middle", "last")
    )
    year_first = first > 99
    month_named_first, month_named_second = matches(fields["first"], r"\D+"), matches(fields["middle"], r"\D+")
    unsettled = ~(year_first | month_named_first | month_named_second)
    short_year = ~year_first & (last < 100)
    if short_year.any() and len(np.unique(last)) > max(len(np.unique(first)), len(np.unique(middle))):
        check(~short_year, "may start with its year. Write years with four digits.")
    if dayfirst is None and unsettled.any():
        for_day, for_month = int((unsettled & (first > 12)).sum()), int((unsettled & (middle > 12)).sum())
        if for_day or for_month:
            dayfirst = for_day >= for_month
        else:  # nobody writes month.day.year with dots
            dayfirst = True if is_among(fields["mark"], ["."])[unsettled].all() else hint
        if dayfirst is None:
            check(~unsettled | (first == middle), f"can be read two ways, like every date here. {_ORDER_ADVICE}")
    day_leads = month_named_second | (unsettled & bool(dayfirst))
    year = np.where(year_first, first, last + short_year * np.where(last < 69, 2000, 1900))
    month = np.where(year_first | day_leads, middle, first)
    days, valid = civil_days(year, month, np.where(year_first, last, np.where(day_leads, first, middle)))
    check(valid | unsettled, "is not a date.")
    check(valid, f"is not a date with the {'day' if dayfirst else 'month'} first (dataset.dayfirst).")
    return days, dayfirst


def _clock(fields: dict[str, pa.Array], check: Require) -> tuple[np.ndarray, np.ndarray | None]:
    hour, minute = _convert(fields["hour"], int), _convert(fields["minute"], int)
    seconds = _convert(fields["second"], lambda text: round(float(text.replace(",", ".")) * SECOND))
    morning, afternoon = is_among(fields["half"], ["am"]), is_among(fields["half"], ["pm"])
    clock = np.where(morning | afternoon, hour % 12 + 12 * afternoon, hour) * HOUR + minute * MINUTE + seconds
    check((minute < 60) & (seconds < 61 * SECOND) & (clock < DAY + SECOND), "is not a valid time.")
    has_name, has_offset = ~is_among(fields["zone"], [""]), ~is_among(fields["offset"], [""])
    check(has_offset | is_among(fields["zone"], ["", *_ZONE_HOURS]), "has an unknown time zone. Write it as +01:00.")
    if not (has_name | has_offset).any():
        return clock, None
    check(has_name | has_offset, "has no time zone, though other rows have one.")
    named = _convert(fields["zone"], lambda name: _ZONE_HOURS.get(name, 0) * HOUR)
    return clock, np.where(has_offset, _convert(fields["offset"], _offset), named)


def _offset(text: str) -> int:
    return int(text[0] + "1") * (int(text[1:3]) * HOUR + int(text[3:].lstrip(":") or 0) * MINUTE)
