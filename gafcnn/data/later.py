"""The time that a forecast is for."""

from typing import Any

import numpy as np
import pyarrow as pa

from gafcnn.data.recording import Recording
from gafcnn.files import to_arrow
from gafcnn.io.dates import DAY
from gafcnn.io.timestamps import TICKS_PER_UNIT


def forecast_identifiers(recording: Recording, lead: int) -> list[tuple[str, Any]]:
    """For each input row, the time that its forecast is for, then the columns of the row itself."""
    times, names, step = recording.times, recording.axis.time, recording.timeline.step
    origin = list(recording.identifiers().items())
    if times is None or step is None:
        groups = recording.groups()
        number = np.arange(len(groups)) - np.searchsorted(groups, groups) + 1
        return [("row", number[recording.timeline.slot] + lead), *origin]
    if not times.is_clock:
        later = to_arrow((times.instants + lead * step) / TICKS_PER_UNIT)
    else:
        zone = None if times.wall is times.instants else "UTC"
        later = to_arrow(_steps_later(times.instants, step, lead)).cast(pa.timestamp("ns", zone))
    kept = [(f"from_{name}" if name in names else name, cells) for name, cells in origin]
    return [(names[0] if len(names) == 1 else "time", later), *kept]


def _steps_later(instants: np.ndarray, step: int, count: int) -> np.ndarray:
    """A step of a month, quarter or year follows the calendar, and a month's last day stays a last day."""
    months = round(step / (30.44 * DAY))
    if not months or step % DAY or abs(step / DAY - 30.44 * months) > 2.3:
        return instants + count * step

    def start_of(month: np.ndarray) -> np.ndarray:
        return month.astype("datetime64[ns]").astype(np.int64)

    month = instants.astype("datetime64[ns]").astype("datetime64[M]")
    one = np.timedelta64(1, "M")
    later = month + count * months * one
    last_day = start_of(later + one) - DAY + instants % DAY
    same_day = np.minimum(start_of(later) + instants - start_of(month), last_day)
    return np.where(instants >= start_of(month + one) - DAY, last_day, same_day)
