"""A file's usual interval, and the errors for times that have none or not the model's."""

import numpy as np
import pyarrow as pa

from gafcnn.errors import GafcnnError
from gafcnn.io.cells import encode, to_numpy
from gafcnn.io.dates import DAY
from gafcnn.io.durations import describe_step
from gafcnn.io.table import Table
from gafcnn.io.time_kinds import mentions_time
from gafcnn.io.time_parts import part_named
from gafcnn.io.timestamps import Times, counts_periods

_SAMPLE = 100_000
_COLUMNS_TRIED = 200


class FinerThanStep(GafcnnError):
    """The rows are closer together than a model's, so that they must be averaged."""


def sample_intervals(table: Table, intervals: np.ndarray, order: np.ndarray | None) -> np.ndarray:
    """A sorted sample of the intervals between readings. `intervals` is negative where a new group starts.

    Rows of lab values between regular readings would hide the readings' step, so they are passed over.
    """
    sample = _sorted_sample(intervals)
    if len(sample) < 10 or _share_near(sample, usual_step(sample)) >= 0.75:
        return sample
    partial = [cells for cells in map(table.original, table.columns) if cells.null_count]
    fullest = min(partial, key=lambda cells: cells.null_count, default=None)
    if fullest is None or fullest.null_count > 0.55 * len(table):
        return sample
    is_reading = to_numpy(fullest.is_valid(), bool)
    rows = np.flatnonzero(is_reading if order is None else is_reading[order])
    elapsed, group = (np.append(0, np.cumsum(it))[rows] for it in (intervals.clip(0), intervals < 0))
    readings = _sorted_sample(np.diff(elapsed)[np.diff(group) == 0])
    return readings if len(readings) and _share_near(readings, usual_step(readings)) >= 0.75 else sample


def _sorted_sample(intervals: np.ndarray) -> np.ndarray:
    positive = intervals[intervals > 0]
    return np.sort(positive[np.linspace(0, len(positive) - 1, min(len(positive), _SAMPLE)).astype(int)])


def _share_near(sample: np.ndarray, length: int) -> float:
    return float(np.mean(np.abs(sample / length - 1) < 0.12))


def usual_step(sample: np.ndarray) -> int:
    lengths, counts = np.unique(sample, return_counts=True)
    median, commonest = int(sample[(len(sample) - 1) // 2]), int(lengths[counts.argmax()])
    # Many missing rows lengthen the median, but leave the true step the commonest.
    return min(median, commonest) if counts.max() >= max(len(sample) / 4, 2) else median


def refuse_other_step(sample: np.ndarray, expected: int, is_clock: bool, name: str) -> None:
    if len(sample) < 3:  # one or two intervals may be gaps
        return
    own, fitting = usual_step(sample), _share_near(sample, expected)
    is_regular = _share_near(sample, own) >= 0.75
    is_far_off = len(sample) >= 10 and not 0.5 < own / expected < 2  # which alone tells irregular sampling apart
    if (is_regular and fitting < 0.25) or (is_far_off and (own < expected or fitting < 0.1)):
        raise (FinerThanStep if own < expected else GafcnnError)(
            f"{name} has a row every {describe_step(own, is_clock)}, but the model was trained on one every "
            f"{describe_step(expected, is_clock)}. Resample the file, or train on data at this rate."
        )


def refuse_mostly_repeated(
    table: Table, times: Times, group: str | None, intervals: np.ndarray, order: np.ndarray | None
) -> None:
    repeats = intervals == 0
    n_repeats = int(repeats.sum())
    repeated_instants = n_repeats - int((repeats[1:] & repeats[:-1]).sum())
    if n_repeats < 3 or repeated_instants * 2 <= len(table) - n_repeats:
        return
    rows = np.arange(min(len(table), _SAMPLE)) if order is None else order[:_SAMPLE]
    instant_number = np.concatenate([[0], np.cumsum(~repeats[: len(rows) - 1])])
    if _rows_complete_each_other(table, times, rows, instant_number):
        return
    column = _column_that_separates(table, rows, instant_number)
    if column and part_named(column) in ("hour", "minute", "second"):
        advice = f"Add '{column}' to the time columns: dataset.time=[{','.join([*times.columns, column])}]."
    elif column and times.is_clock and not (times.wall % DAY).any() and counts_periods(table, column):
        advice = f"If '{column}' counts each day's periods, set dataset.time=[{','.join([*times.columns, column])}]."
        advice += f" If it names series, set dataset.group={column}." * (group is None)
    elif column and mentions_time(column):
        advice = f"'{column}' tells them apart, but is not a time of day in the same zone. Set dataset.time."
    elif column and group is None:
        advice = f"If the file holds several series, name the column that tells them apart: dataset.group={column}."
        advice += " If it names different quantities, set dataset.pivot."
    else:
        advice = "Set dataset.group to the column that tells its series apart, or add an hour column to dataset.time."
    if not times.is_clock:
        advice += f" If '{times.columns[0]}' is not the time, set dataset.time=[]."
    raise GafcnnError(f"Most timestamps in {table.name} repeat. {advice}")


def _rows_complete_each_other(table: Table, times: Times, rows: np.ndarray, instant_number: np.ndarray) -> bool:
    """Whether the rows of an instant fill different columns, as a sensor's and a lab's do, and never disagree."""
    measured = [it for it in table.columns[:_COLUMNS_TRIED] if it not in times.columns and not table.is_text(it)]
    for column in measured:
        codes = encode(table.original(column))[0][rows]
        codes, instants = codes[codes >= 0], instant_number[codes >= 0]
        if np.count_nonzero((np.diff(instants) == 0) & (np.diff(codes) != 0)) > 0.01 * len(codes):
            return False
    return any(table.original(column).null_count * 3 > len(table) for column in measured)


def _column_that_separates(table: Table, rows: np.ndarray, instant_number: np.ndarray) -> str | None:
    """A column whose values differ within each instant: a part of the time, text, or else the least varied."""
    ranked = []
    for column in table.columns[:_COLUMNS_TRIED]:
        cells = table.original(column)
        if pa.types.is_nested(cells.type) or pa.types.is_null(cells.type):
            continue
        codes = encode(cells)[0][rows].astype(np.int64) + 1
        variety = len(np.unique(codes))
        separates = len(np.unique(instant_number * (codes.max() + 1) + codes)) > 0.9 * len(rows)
        if separates and (part_named(column) or variety * 2 <= len(rows)):
            ranked.append((part_named(column) is None, not table.is_text(column), variety, column))
    return min(ranked)[-1] if ranked else None
