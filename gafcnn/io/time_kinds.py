"""What a column's name and a sample of its cells say of it as a time."""

import re
from collections.abc import Callable, Iterable
from typing import Literal

import numpy as np
import pyarrow as pa

from gafcnn.io.cells import ANY_NUMBER, CLOCK, ENGLISH_MONTH, TIME_NAME, YEAR, spread_sample
from gafcnn.io.dates import CLOCK_PERIOD, DAY, ELAPSED, SECOND
from gafcnn.io.spellings import COMPACT, is_date
from gafcnn.io.table import Table

# "stray" is numbers that run like dates under a name that does not say so; "unread" is text that seems to be a time.
TimeKind = Literal["date", "clock", "stray", "unread"]

_DATE_WORDS = "date|datum|dato|fecha|yyyymm(?:dd)?|дата|日付|日期|年月日?|날짜"
_CLOCK_WORDS = "time|zeit|uhrzeit|tijd|tid|heure|hora|temps|tempo|tiempo|czas|время|時刻|時間|时间|시간"
_STAMP_WORDS = "date ?time|time ?stamp|zeitstempel|zeitpunkt|horodatage|日時|年月日時"
_TIME_WORDS = f"{_STAMP_WORDS}|{_DATE_WORDS}|{_CLOCK_WORDS}"
_UNITS = "[mµun]?s|m?secs?|seconds|min|minutes|h|hours|days|utc|gmt|local"
_PERIOD_WORDS = "year|quarter|month|week|day|period"
_LIKE_A_TIME = (
    rf".*(\d:\d\d|\b{YEAR}\D+\d\d?\b|\b\d\d?\D+{YEAR}\b|date\(\d).*|\d+\W{ENGLISH_MONTH}|(?=...\W){ENGLISH_MONTH}\W\d+"
)
_SAMPLE = 50
_SMALL_NUMBER = re.compile(r" *-?\d{1,4}(?:[.,]\d+)?(?:e-\d+)? *")  # as most columns start, and no date does


def words_of(name: str) -> str:
    """A name in lower-case words: MESS_DATUM, <DATE> and localTime are "mess datum", "date" and "local time"."""
    return " ".join(re.findall(r"[^\W_]+", re.sub("([a-z])([A-Z])", r"\1 \2", name))).casefold()


def mentions_time(name: str) -> bool:
    return bool(re.search(rf"\b(?:{_TIME_WORDS}|clock|utc|gmt|epoch|unix)\b", words_of(name)))


def is_called_time(name: str) -> bool:
    """Whether the name says no more than "time" or "date", with perhaps a unit: not time_to_failure."""
    return bool(re.fullmatch(rf"(?:{_TIME_WORDS})(?: (?:{_UNITS}))?", words_of(re.sub(r"(?<=.)[(\[].*", "", name))))


def is_called_clock(name: str) -> bool:
    return bool(re.fullmatch(rf"(?:{_CLOCK_WORDS})(?: (?:hh\w+|utc|gmt|local))?", words_of(name)))


def is_called_period(name: str) -> bool:
    return bool(re.search(r"period|interval|\b(?:sp|slot|isp|half ?hour|quarter ?hour)\b", words_of(name)))


def is_called_elapsed(name: str) -> bool:
    """Names that an axis often has, but other columns too."""
    names = "t|x value|(?:elapsed|relative|rel|test|run)(?: ?time)?|time elapsed|seconds|secs?|millis"
    names += "|m?jd|date ?num|(?:decimal|julian|serial) (?:date|year)"
    return bool(re.fullmatch(rf"(?:{names}|{_PERIOD_WORDS})(?: (?:{_UNITS}))?", words_of(name)))


def qualifiers(name: str) -> set[str]:
    """What tells one date or clock from another: "local" in date_local."""
    return set(re.sub(rf"\b(?:{_TIME_WORDS})\b", "", words_of(name).replace("gmt", "utc")).split())


def sample_of(table: Table, column: str) -> list[str]:
    """Some of the column's cells as text, from all over it."""
    cells = spread_sample(table.original(column), _SAMPLE).drop_null()
    return [cell.strip() for cell in cells.cast(pa.string()).to_pylist()]


def kinds_of(table: Table, columns: Iterable[str], are_named: bool = False) -> dict[str, TimeKind]:
    """The columns that may tell the time. Numbers need a name that says so, unless the user named them."""
    kinds = {column: kind for column in columns if (kind := _kind(table, column, are_named))}
    if "date" not in kinds.values():
        # 10.03.04 is a date or a clock time; with no other date, and no month 00, the first such column is the date.
        samples = {column: sample_of(table, column) for column, kind in kinds.items() if kind == "clock"}
        dotted = [it for it, cells in samples.items() if _share(cells, r"\d\d?\.(0[1-9]|1[0-2])\.\d\d") == 1]
        dotted += [it for it, cells in samples.items() if _share(cells, r"(2[5-9]|3[01])\.\d\d\.\d\d")]
        kinds |= dict.fromkeys(dotted[:1], "date")
    return kinds


def _kind(table: Table, column: str, is_named: bool) -> TimeKind | None:
    if not table.holds_values(column) or _SMALL_NUMBER.fullmatch(str(table.original(column)[0].as_py())):
        return None
    if not (cells := sample_of(table, column)):
        return None
    if _is_mostly(cells, ANY_NUMBER):
        return _kind_of_numbers(table, column, cells, is_named)
    if _is_mostly(cells, CLOCK) and _is_mostly(cells, r".*(:|\.\d\d\.).*"):  # not "1.25 kg"
        return "clock"
    is_period = _is_mostly(cells, CLOCK_PERIOD) and (_is_mostly(cells, ".*:.*") or _is_mostly(cells, r"\d\d - \d\d"))
    if _is_mostly(cells, ELAPSED) or (is_period and re.search("(?i)time|zeit|hour|stunde|period|interval", column)):
        return "clock"
    is_version = _is_mostly(cells, r"\d\d?\D\d\d?\D\d")
    if not is_version and _is_mostly(cells, r"(\D*\d){3}.*\d.*|\d.*[a-z]{3}.*\d\d") and _is_mostly(cells[::5], is_date):
        return "date"
    if not table.is_text(column) or len(set(cells)) == 1:
        return None
    is_hinted = mentions_time(column) or re.search(rf"\b(?:{_PERIOD_WORDS})\b", words_of(column))
    is_varied = len(set(cells)) * 3 > len(cells)
    spaced = [it.replace("_", " ") if it[:1].isdecimal() else it for it in cells]  # 2024_03_15, but not run_2024_03
    return (
        "unread"
        if is_called_time(column) or (is_varied and _is_mostly(spaced, r".*\d.*" if is_hinted else _LIKE_A_TIME))
        else None
    )


def _kind_of_numbers(table: Table, column: str, cells: list[str], is_named: bool) -> TimeKind | None:
    if re.search(rf"\b(?:{_DATE_WORDS}|month|period|ym)\b", words_of(column)) and _is_six_digit_date(cells):
        return "date"
    if len(cells[-1]) < 5 or not (_is_mostly(cells, COMPACT) or numeric_unit(column, cells)):
        return None
    if is_named or TIME_NAME.fullmatch(column) or is_called_time(column):
        return "date"
    if mentions_time(column):
        return "date" if len(set(cells)) > 1 else None
    if _share(cells, COMPACT) == 1:
        return "stray" if len(set(cells)) > 1 else None
    first = [cell for cell in table.original(column)[:200].cast(pa.string()).to_pylist() if cell]
    steps = np.diff(_as_floats(first))
    steps = steps[steps != 0]
    if len(steps) < 3:
        return None
    is_even = np.mean(np.abs(steps - np.median(steps)) <= 0.01 * np.abs(steps)) >= 0.6
    return "stray" if is_even or (column == "1" and abs(np.sign(steps).mean()) > 0.95) else None


def _is_six_digit_date(cells: list[str]) -> bool:
    """202403, or 240315 in some order."""
    return _is_mostly(cells, r"\d{6}") and _share(cells, r"(19|20)\d\d(0[1-9]|1[0-2])|\d?\d[0-3]\d\d\d") == 1


def is_compact(cells: list[str]) -> bool:
    """Whether digits spell a date, rather than count from 1970. 2403151830 could do either, but many cannot."""
    has_short_year = _share(cells, r"\d\d(0[1-9]|1[0-2])[0-3]\d([01]\d|2[0-3])[0-5]\d") == 1
    return _is_mostly(cells, COMPACT) or (has_short_year and len(set(cells)) > 20)


def is_whole_day(cells: list[str]) -> bool:
    """Whether dates leave the time of day to another column."""
    with_clock = [it for it in cells if re.fullmatch(r"(?i).*\d[t_ ]+\d\d?[:.]\d\d.*|.*\d:\d\d.*|[\d.e+]{10,}", it)]
    return _share(with_clock or ["00:00"], r"\d\d\.\d\d\.\d{4}|(.*[t ])?00?:00(:00(\.0+)?)?|.* 12:00(:00)? am") == 1


def numeric_unit(column: str, cells: list[str]) -> int | None:
    """Nanoseconds per unit if the numbers are Unix times after 1995, or a spreadsheet's day numbers."""
    values = sorted(_as_floats(cells)) or [0]
    low, high = values[len(values) // 20], values[-1 - len(values) // 20]
    if 20_000 < low <= high < 80_000:
        # Under other names they could be seconds, unless they are long fractions that come to whole seconds of a day.
        seconds = np.array(values) * (DAY / SECOND)
        are_days = np.allclose(seconds, seconds.round(), rtol=0, atol=0.05) and any(it != round(it, 5) for it in values)
        eighths = np.array(values) % 1 * 8  # rows every 3, 6 or 12 hours have short fractions
        are_days |= words_of(column) == "time" and low > 36_500 and eighths.any() and not (eighths % 1).any()
        return DAY if are_days or re.search("(?i)date|datum|stamp", column) else None
    return next((unit for unit in (SECOND, 10**6, 10**3, 1) if 8e17 < low * unit <= high * unit < 4.2e18), None)


def _as_floats(cells: list[str]) -> list[float]:
    return [float(cell.replace(",", ".")) for cell in cells if re.fullmatch(r" *\d+([.,]\d*)?([eE]\+\d+)? *", cell)]


def _share(cells: list[str], test: str | Callable[[str], object]) -> float:
    fits = re.compile(test, re.IGNORECASE).fullmatch if isinstance(test, str) else test
    return sum(bool(fits(cell)) for cell in cells) / len(cells)


def _is_mostly(cells: list[str], test: str | Callable[[str], object]) -> bool:
    return _share(cells, test) >= 0.5
