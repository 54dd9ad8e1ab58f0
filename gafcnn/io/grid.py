"""One column's readings brought to the steps of a grid: averaged, or held from each change to the next."""

from dataclasses import dataclass

import numpy as np

from gafcnn.io.dates import DAY, HOUR, MINUTE, SECOND
from gafcnn.io.durations import FIRST_MONDAY, MONTH
from gafcnn.io.zones import LocalClock

FAR_APART = 1.5  # two intervals are different rates if one is this many times the other
_SAMPLE = 100_000
_JITTER = 0.12
_ROUND_STEPS = np.array(
    [count * 10**power for power in range(9) for count in (1, 2, 5)]
    + [count * unit for unit in (SECOND, MINUTE) for count in (1, 2, 5, 10, 15, 30)]
    + [count * HOUR for count in (1, 2, 3, 6, 12, 24, 7 * 24)]
)


@dataclass(frozen=True)
class Rhythm:
    """How often something is recorded."""

    interval: int = 0  # the usual one; 0 if there is only one instant
    longest: int = 0  # the longest that is no outage
    steadiness: float = 0  # the share of the intervals that are the usual one, but for jitter
    is_punctual: bool = False

    @classmethod
    def of(cls, intervals: np.ndarray) -> "Rhythm":
        intervals = intervals[intervals > 0]
        if not len(intervals):
            return cls()
        sample = np.sort(intervals[:: len(intervals) // _SAMPLE + 1])
        usual, longest = int(sample[(len(sample) - 1) // 2]), int(FAR_APART * sample[(len(sample) - 1) * 9 // 10])
        deviations = np.abs(sample / usual - 1)
        return cls(usual, longest, float(np.mean(deviations < _JITTER)), bool(np.mean(deviations < 0.01) >= 0.5))

    def is_finer_than(self, step: int) -> bool:
        return 0 < self.interval * FAR_APART <= step

    def is_coarser_than(self, step: int) -> bool:
        return not self.interval or self.interval >= step * FAR_APART

    def keeps(self, step: int) -> bool:
        return self.steadiness >= 0.5 and abs(self.interval / step - 1) < _JITTER

    def round_step(self) -> int:
        """A clock's interval without its jitter, or for irregular readings, the round step just below."""
        below = int(_ROUND_STEPS[self.interval * 1.02 >= _ROUND_STEPS][-1])
        return self.interval if self.steadiness >= 0.75 and self.interval > below * 1.02 else below


class Grid:
    """Numbered instants: the sorted `anchors`, and whole steps between and beyond them."""

    def __init__(self, step: int, anchors: np.ndarray) -> None:
        self.step, self._anchors = step, anchors
        self._numbers = np.concatenate([[0], np.cumsum(np.maximum((np.diff(anchors) + step // 2) // step, 1))])
        self._ends = np.append(self._numbers[1:] - 1, np.iinfo(np.int64).max)

    @classmethod
    def on_round_times(cls, step: int, first: int, last: int, clock: LocalClock) -> "Grid":
        """Whole hours, midnights, Mondays or first days of the month on the local clock."""
        first, last = clock.wall(np.array([first, last])).tolist()
        if not clock.is_clock or step < DAY:
            wall = np.array([first // step * step])
        elif step % MONTH == 0:
            months = step // MONTH
            low, high = np.array([first, last], "datetime64[ns]").astype("datetime64[M]").astype(np.int64)
            starts = np.arange(low // months * months, high + months + 1, months).astype("datetime64[M]")
            wall = starts.astype("datetime64[ns]").astype(np.int64)
        else:
            wall = np.arange((first - FIRST_MONDAY) // step * step + FIRST_MONDAY, last + step + 1, step)
        return cls(step, clock.instants(wall))

    def floor(self, instants: np.ndarray) -> np.ndarray:
        at = np.searchsorted(self._anchors[1:], instants, side="right")
        return np.minimum(self._numbers[at] + (instants - self._anchors[at]) // self.step, self._ends[at])

    def ceil(self, instants: np.ndarray) -> np.ndarray:
        return self.floor(instants - 1) + 1

    def nearest(self, instants: np.ndarray) -> np.ndarray:
        below = self.floor(instants)
        return below + (self.instants(below + 1) - instants < instants - self.instants(below))

    def instants(self, numbers: np.ndarray) -> np.ndarray:
        at = np.searchsorted(self._numbers[1:], numbers, side="right")
        return self._anchors[at] + (numbers - self._numbers[at]) * self.step


def time_covered(instants: np.ndarray, step: int) -> np.ndarray:
    """The time that each of these sorted readings stands for: that since the last, unless there was an outage."""
    intervals = np.diff(instants)
    rhythm = Rhythm.of(intervals)
    if not rhythm.is_finer_than(step) or rhythm.longest >= step:
        return np.full(len(instants), np.inf)
    is_usual = intervals <= rhythm.longest
    is_usual[1:] |= np.abs(np.diff(intervals)) < _JITTER * intervals[1:]  # the logger has been set to a slower rate
    return np.concatenate([[rhythm.interval], np.where(is_usual, intervals, rhythm.interval)])


def mean_by_row(rows: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    """`rows` are sorted. A row's first value is taken out of its sum, so that a constant stays exactly that."""
    means = np.full(count, np.nan)
    starts = np.flatnonzero(np.diff(rows, prepend=-1))
    sizes = np.diff(starts, append=len(rows))
    means[rows[starts]] = values[starts] + np.add.reduceat(values - np.repeat(values[starts], sizes), starts) / sizes
    return means


def commonest_by_row(rows: np.ndarray, codes: np.ndarray, count: int) -> np.ndarray:
    """Of codes that are as common as each other, the one that comes last."""
    width = int(codes.max()) + 1
    pairs, from_end, sizes = np.unique((rows * width + codes.astype(np.int64))[::-1], True, False, True)
    pairs = pairs[np.lexsort((-from_end, sizes, pairs // width))]
    winners = pairs[np.diff(pairs // width, append=-1) != 0]
    commonest = np.full(count, np.nan)
    commonest[winners // width] = winners % width
    return commonest


def value_in_force(instants: np.ndarray, values: np.ndarray, at: np.ndarray) -> np.ndarray:
    return np.concatenate([[np.nan], values])[np.searchsorted(instants, at, side="right")]


def mean_in_force(instants: np.ndarray, values: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """The mean over each period of a value that holds until the next record. A NaN holds too, and is left out."""
    rows = np.searchsorted(starts, instants) - 1  # of the period that starts before each record
    inside = np.flatnonzero((rows >= 0) & (instants < ends[rows]))
    rows, opening = rows[inside], value_in_force(instants, values, starts)
    share_left = (ends[rows] - instants[inside]) / (ends - starts)[rows]

    def averaged(at_start: np.ndarray, at_records: np.ndarray) -> np.ndarray:
        return at_start + np.bincount(rows, np.diff(at_records, prepend=0)[inside] * share_left, len(starts))

    known = averaged(1.0 - np.isnan(opening), 1.0 - np.isnan(values))
    return averaged(np.nan_to_num(opening), np.nan_to_num(values)) / np.where(known > 1e-9, known, np.nan)
