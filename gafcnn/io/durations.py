"""Lengths of time and instants, as users write and read them."""

import re

import numpy as np

from gafcnn.errors import GafcnnError
from gafcnn.io.dates import DAY, HOUR, MINUTE, SECOND
from gafcnn.io.timestamps import TICKS_PER_UNIT

MONTH = 2_629_746 * SECOND  # on average
FIRST_MONDAY = 4 * DAY
_UNITS = (("d", DAY), ("h", HOUR), ("min", MINUTE), ("s", SECOND), ("ms", 10**6), ("µs", 10**3), ("ns", 1))
_SPELLINGS = {
    "us|µs": 10**3,
    "ms": 10**6,
    "s|secs?|seconds?": SECOND,
    "m|T|mins?|minutes?": MINUTE,
    "[hH]|hrs?|hours?": HOUR,
    "[dD]|days?": DAY,
    "[wW]|weeks?": 7 * DAY,
    "mo|months?": MONTH,
    "y|years?": 12 * MONTH,
}


def parse_duration(text: str, key: str, is_clock: bool = True) -> int:
    """`90s`, `1.5h` or `-05:30` in nanoseconds; or for a time column of plain numbers, a number in ticks."""
    if is_clock and (clock := re.fullmatch(r"([+-]?)(\d\d?):(\d\d)", text)):
        return int(clock[1] + "1") * (int(clock[2]) * HOUR + int(clock[3]) * MINUTE)
    if found := re.fullmatch(r"([+-]?(?:\d+\.?\d*|\.\d+))? ?([a-zA-Zµ]*)", text):
        spellings = _SPELLINGS if is_clock else {"": TICKS_PER_UNIT}
        for spelling, unit in spellings.items():
            if re.fullmatch(spelling, found[2]) and abs(length := round(float(found[1] or 1) * unit)) < 1200 * MONTH:
                return length
    wanted = "a duration such as 30s, 15min, 1h, 1d or 1mo" if is_clock else "a plain number, as the time column is"
    raise GafcnnError(f"{key}={text} must be {wanted}.")


def describe_step(step: int, is_clock: bool = True) -> str:
    if not is_clock:
        return f"{step / TICKS_PER_UNIT:g}"
    name, length = next((unit for unit in _UNITS if step >= unit[1] * 0.9995), _UNITS[-1])
    return f"{step / length:.3g} {name}" if step < 1000 * length else f"{step // length} {name}"


def describe_instant(instant: int, is_clock: bool = True) -> str:
    if not is_clock:
        return f"{instant / TICKS_PER_UNIT:.12g}"
    return str(np.datetime64(int(instant), "ns").astype("datetime64[s]")).replace("T", " ").removesuffix(":00")
