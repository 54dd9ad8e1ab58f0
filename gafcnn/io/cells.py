"""How numbers, dates and missing values are spelt. Each pattern suits both `re` and Arrow's RE2."""

import re
from collections.abc import Iterable
from typing import Any, Literal, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gafcnn.files import to_arrow

Cells: TypeAlias = pa.Array | pa.ChunkedArray
Decimal = Literal["point", "comma"]
Kind = Literal["empty", "missing", "number", "time", "text"]

SPREADSHEET_ERRORS = (
    *("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!", "#ERROR!"),
    *("#NV", "#WERT!", "#ZAHL!", "#BEZUG!"),
)
MISSING_OR_NAME = frozenset({"NA", "N/A", "n/a", "NULL", "null"})  # a class or a group may be called so
MISSING = frozenset({"", "<NA>", "NaN", "nan", "NaT", *MISSING_OR_NAME, *SPREADSHEET_ERRORS})
# Among numbers these mean "no value", in any case; among words, "None" or "-" can be a real category.
MISSING_NUMBER = frozenset(
    {marker.lower() for marker in MISSING}
    | {"none", "n.a.", "-", "--", "---", "–", "—", "?", "."}
    | {sign + word for sign in ("", "+", "-") for word in ("inf", "infinity", "∞", "nan")}
)
# What loggers, agencies and historians write among numbers. Elsewhere each can be a category.
MISSING_WORDS = (
    r"(?:no|bad|invalid|missing|not)[ _-]?(?:data|value|val|input|reading|signal|sample|result|record|available|found)"
    r"|not[ _]?(?:connect(?:ed)?|measured|recorded|reported|a number)|bad|invalid|missing|unavailable|unknown|undefined"
    r"|(?:i/o )?time[ _]?out|(?:comm?s?|calc|scan|sensor)[ _]?(?:fail(?:ed|ure)?|error|fault|off|timeout)|err(?:or)?"
    r"|fail(?:ed)?|fault|offline|disconnected|shutdown|intf shut|pt created|configure|out of serv(?:ice)?|nil|void"
    r"|empty|n\.?[dv]\.?|k\.a\.|keine daten|\\n|[*#/-]+|\.+|-?1\.#(?:qnan|ind|inf)0*"
)
GROUPING = " '’\u00a0\u202f"


def _number(point: str, thousands: str) -> str:
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{thousands}{GROUPING}][0-9]{{3}})+)"
    return rf"[+\-−]?(?:{whole}(?:[{point}][0-9]*)?|[{point}][0-9]+)(?:[eE][+-]?[0-9]+)?"


NUMBER: dict[Decimal, str] = {"point": _number(".", ","), "comma": _number(",", ".")}
ANY_NUMBER = f"(?:{NUMBER['point']}|{NUMBER['comma']})"
# "<0.5", "12 %" and "(3.2)" are not read, but they mark a column as one of numbers rather than categories.
DECORATED_NUMBER = rf"[<>≤≥~$€£(]? ?{ANY_NUMBER}(?:[)%€*-]| ?°[CF]?| \S{{1,6}})?|-?[0-9]+[.,][0-9]+[a-zµ][^\s.]{{0,5}}"

# How each month's name starts, in English and then in other languages.
MONTHS = (
    *("jan|jän|ene|gen|янв|一月", "feb|fév|fev|фев|二月", "mar|mär|mrz|mrt|maa|мар|三月", "apr|avr|abr|апр|四月"),
    *("may|mai|mei|mag|maj|ма[йя]|五月", "jun|juin|giu|июн|六月", "jul|juil|lug|июл|七月", "aug|aoû|aou|ago|авг|八月"),
    *("sep|set|сен|九月", "oct|okt|ott|out|окт|十月", "nov|ноя|十一月", "dec|dez|déc|dic|des|дек|十二月"),
)
ENGLISH_MONTH = rf"(?:{'|'.join(names[:3] for names in MONTHS)})[a-z]*\.?"
_MONTH = rf"(?:{'|'.join(MONTHS)})[a-zà-ÿа-я]*\.?"
YEAR = r"(?:1[89]|2[01])[0-9]{2}"
CLOCK = (
    r"(?P<hour>[0-9]{1,2})[:.](?P<minute>[0-9]{2})(?:[:.](?P<second>[0-9]{2}(?:[.,][0-9]+)?))?"
    r" ?(?P<half>[ap]m)? ?(?P<zone>[a-z]{1,4})? ?(?P<offset>[+-][0-9]{2}(?::?[0-9]{2})?)?"
)
DATE = (
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    rf"(?P<first>[0-9]{{4}}|[0-9]{{1,2}}|{ENGLISH_MONTH})(?P<mark>[-/. ]) ?"
    rf"(?P<middle>[0-9]{{1,2}}|{_MONTH})[-/., ] ?(?P<last>[0-9]{{4}}|[0-9]{{1,2}})"
)
STAMP = rf"{DATE}(?:(?:[t_ ]|, ) *{CLOCK})?"
YEAR_MONTH = rf"{YEAR}[-/](?:0[1-9]|1[0-2])|{ENGLISH_MONTH}[- ]{YEAR}"
TIME_NAME = re.compile(r"(?i)(date|datum|time|zeit|date.?time|time.?stamp|ts|epoch|unix(.?time)?)([ _(\[].*)?")

_NUMBER = re.compile(f"{DECORATED_NUMBER}|true|false", re.IGNORECASE)
_TIMES = [re.compile(pattern, re.IGNORECASE) for pattern in (STAMP, CLOCK, YEAR_MONTH)]


def kind_of(cell: str) -> Kind:
    if not cell:
        return "empty"
    if cell.lower() in MISSING_NUMBER or (" " in cell and re.fullmatch(MISSING_WORDS, cell.lower())):
        return "missing"  # a single word, such as Error, may be a column's name
    if _NUMBER.fullmatch(cell):
        return "number"
    return "time" if any(pattern.fullmatch(cell) for pattern in _TIMES) else "text"


def proven_decimal(cells: Iterable[str]) -> Decimal | None:
    """The decimal mark that the cells agree on, counting only those that can be read one way."""
    point, comma = re.compile(NUMBER["point"]), re.compile(NUMBER["comma"])
    readings = {(bool(point.fullmatch(cell)), bool(comma.fullmatch(cell))) for cell in cells}
    if ((True, False) in readings) == ((False, True) in readings):
        return None
    return "point" if (True, False) in readings else "comma"


def matches(text: Cells, pattern: str) -> np.ndarray:
    return to_numpy(pc.match_substring_regex(text, f"^(?:{pattern})$", ignore_case=True), bool)


def in_ascii_digits(text: Cells) -> Cells:
    """Full-width digits, as East Asian keyboards type them, made plain."""
    is_wide = not pc.all(pc.string_is_ascii(text)).as_py() and matches(text, ".*[０-９].*").any()
    return pc.utf8_normalize(text, "NFKC") if is_wide else text


def is_among(text: Cells, words: Iterable[str]) -> np.ndarray:
    return to_numpy(pc.is_in(text, value_set=to_arrow(list(words))), bool)


def null_where(missing: np.ndarray, text: Cells) -> Cells:
    return pc.if_else(to_arrow(missing), pa.nulls(1, text.type)[0], text) if missing.any() else text


def spread_sample(cells: Cells, size: int) -> Cells:
    """At most `size` cells, from all over the column."""
    if len(cells) <= size:
        return cells
    # Slices, because `take` first joins all the chunks of a text column.
    run = max(size // 50, 1)
    starts = np.linspace(0, len(cells) - run, size // run).astype(int)
    pieces = [cells.slice(start, run) for start in starts]
    return pa.chunked_array([chunk for piece in pieces for chunk in getattr(piece, "chunks", [piece])], cells.type)


def encode(cells: Cells) -> tuple[np.ndarray, pa.Array]:
    """Each cell's position among the distinct values (-1 for null), and those values."""
    distinct = pc.unique(cells).drop_null()
    return to_numpy(pc.index_in(cells, value_set=distinct), np.int32, null=-1), distinct


def to_numpy(cells: Cells, dtype: Any, null: float = 0) -> np.ndarray:
    """A fresh array. Arrow's own `to_numpy` imports pandas, which a small prediction has no time for."""
    result = np.empty(len(cells), dtype)
    stored = np.dtype(np.uint8) if result.dtype == bool else result.dtype
    start = 0
    for chunk in getattr(cells, "chunks", [cells]):
        if len(chunk):
            data = chunk.cast(pa.from_numpy_dtype(stored), safe=False)
            part = result[start : start + len(chunk)]
            part[:] = np.frombuffer(data.buffers()[1], stored, len(data), data.offset * stored.itemsize)
            if chunk.null_count:
                part[to_numpy(chunk.is_null(), bool)] = null
            start += len(chunk)
    return result
