"""Rarer ways to write a date, rewritten as the usual one that `STAMP` reads. Each pattern suits `re` and RE2."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from gafcnn.files import to_arrow
from gafcnn.io.cells import CLOCK, DATE, ENGLISH_MONTH, STAMP, YEAR, matches, spread_sample

COMPACT = r"((?:19|20)\d\d)(0[1-9]|1[0-2])([0-2]\d|3[01])(?:[t_ -]?([0-2]\d)([0-5]\d)?([0-5]\d)?(z)?)?"
COMPACT_MONTH = r"((?:19|20)\d\d)(0[1-9]|1[0-2])"
_DATE, _CLOCK = (re.sub(r"\?P<\w+>", "?:", pattern) for pattern in (DATE, CLOCK))
_DATE_THEN = rf"(?:({_DATE})(?: - |[_t ])|(\d+[-/.]\w+[-/.]\d+)[-:.])"  # Mar 11 00:00 has no year 00
_UNTIL = r" ?(?:[-–~/]|to|bis) ?"

_REWRITES = (
    # Digits alone. Every part of the clock is padded, and then cut to its last two digits.
    (f"^{COMPACT}$", r"\1-\2-\3 ~00\4:~00\5:~00\6\7"),
    (r"~0*(\d\d)", r"\1"),
    (r"^(\d{4})(\d\d)(\d\d)[t_ -]?(\d\d?:)", r"\1-\2-\3 \4"),
    # What surrounds a time, or fills it out.
    ("[\u00a0\u202f]|  +", " "),
    (r"(\d) ?\(([a-z]{3,4})\)", r"\1 \2"),
    (r" ?[(\[][^\d()\[\]]+[)\]]|^[\['=\"]+|[\]'\"]+$", ""),
    (r"(\d)(?:st|nd|rd|th)\b", r"\1"),
    (r" (?:de|of|at|um|à) ", " "),
    (r"([ap])\. ?m\.", r"\1m"),
    (rf"^[^\d ]+[.,] ({_DATE})", r"\1"),  # a weekday in any language
    # Chinese, Japanese and Korean.
    (r"^(\d{4}) ?[年년.] ?(\d\d?) ?[月월.] ?(\d\d?) ?[日일.] ?", r"\1-\2-\3 "),
    (r"(\d) ?[時时시分분] ?(\d)", r"\1:\2"),
    (r"(\d) ?[分분秒초]$", r"\1"),
    (r"(\d) ?[時时시]$", r"\1:00"),
    (r"(?:上午|午前|오전) ?([\d:]+)", r"\1 am"),
    (r"(?:下午|午後|오후) ?([\d:]+)", r"\1 pm"),
    (" $", ""),
    # A period is placed at its start.
    (rf"^({_DATE}[t ]{_CLOCK}){_UNTIL}(?:{_DATE}[t ])?{_CLOCK}$", r"\1"),
    (rf"^({_DATE}){_UNTIL}(?:{YEAR}\D\d\d?\D\d\d?|\d\d?\D\w+\D{YEAR})$", r"\1"),
    (rf"^({YEAR}) ?[-/m年년] ?(0?[1-9]|1[0-2])[月월]?$", r"\1-\2-01"),
    (rf"^(0?[1-9]|1[0-2]|{ENGLISH_MONTH})[-/ ]({YEAR})$", r"\2-\1-01"),
    (rf"^({YEAR})[-/ ]({ENGLISH_MONTH})$", r"\1-\2-01"),
    (rf"^(q[1-4])[-/ ]?({YEAR})$", r"\2\1"),
    *((rf"^({YEAR})[-/ ]?q{quarter + 1}$", rf"\1-{3 * quarter + 1}-01") for quarter in range(4)),
    # The parts in another order, or with other marks between them.
    (rf"^(?:[a-z]+,? )?({ENGLISH_MONTH} \d\d?) (\d\d?:\d\d.*) (\d{{4}})$", r"\1 \3 \2"),
    (rf"^({_CLOCK}),? ({_DATE})$", r"\2 \1"),
    (r"^(\d+)(?: - |:)([^ :]+)(?: - |:)(\d+)( .*:|$)", r"\1-\2-\3\4"),
    (r"^(\d\d?)([a-z]{3})(\d\d)", r"\1-\2-\3"),
    (rf"^{_DATE_THEN}(\d\d?)[-:._h]?(\d\d)[-:._m]?(\d\d)", r"\1\2 \3:\4:\5"),
    (rf"^{_DATE_THEN}(\d\d?)[-:_h]?(\d\d)( ?[a-z]*)$", r"\1\2 \3:\4\5"),
    (rf"^({_DATE})[_t ](\d\d?)h?( ?[ap]m)?$", r"\1 \2:00\3"),
    (r"(:\d\d:\d\d):(\d{3})", r"\1.\2"),
    # Offsets.
    (r"(gmt|utc) ?([+-])(\d)(:\d\d)?$", r"\1\2~\3\4"),
    ("~", "0"),
    (r"(:[\d.]+ ?[+-]\d\d:?\d\d) [a-z]+$", r"\1"),
)
_STAMP = re.compile(STAMP, re.ASCII)
_SUFFIX = re.compile(r"(?:.*\d(?: ?[ap]m)?)( [^\d]+)")


def is_date(cell: str) -> bool:
    """Whether a cell is a date in some known spelling, with or without a clock."""
    (cell,), _ = _rewritten([cell.lower()])
    return bool(_STAMP.fullmatch(cell) or _STAMP.fullmatch(cell.removesuffix(_words_after(cell))))


def respell(text: pa.Array) -> pa.Array:
    """Lower-case cells in the usual spelling, as far as they have a known one."""
    if matches(text, COMPACT_MONTH).all():
        return pc.replace_substring_regex(text, f"^{COMPACT_MONTH}$", r"\1-\2-01")
    if matches(text, r"\d{5,6}").all():
        return pc.replace_substring_regex(pc.utf8_lpad(text, 6, "0"), r"(..)(..)(..)", r"\1-\2-\3")
    is_usual = to_arrow(matches(text, STAMP))
    unusual = spread_sample(text.filter(pc.invert(is_usual)), 200).to_pylist()
    rewritten = text
    for pattern, replacement in _rewritten(unusual)[1]:
        rewritten = pc.replace_substring_regex(rewritten, pattern, replacement)
    text = pc.if_else(is_usual, text, rewritten)
    # Words that every row ends in, such as a zone's long name, need no meaning.
    first = text[0].as_py()
    if not _STAMP.fullmatch(first) and (words := _words_after(first)) and pc.all(pc.ends_with(text, words)).as_py():
        return pc.utf8_slice_codeunits(text, 0, -len(words))
    return text


def _words_after(cell: str) -> str:
    return found[1] if (found := _SUFFIX.fullmatch(cell)) else ""


def _rewritten(cells: list[str]) -> tuple[list[str], list[tuple[str, str]]]:
    """The cells after the rewrites that they need, and those rewrites."""
    needed = []
    for pattern, replacement in _REWRITES:
        if all(map(_STAMP.fullmatch, cells)):
            break
        changed = [re.sub(pattern, replacement, cell, flags=re.ASCII) for cell in cells]
        if changed != cells:
            needed.append((pattern, replacement))
        cells = changed
    return cells, needed
