"""The input's rows laid on a regular grid, by group and then by time."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from gafcnn.errors import GafcnnError
from gafcnn.io.cells import encode
from gafcnn.io.dates import DAY, HOUR, MINUTE, SECOND
from gafcnn.io.table import Table
from gafcnn.io.timestamps import TICKS_PER_UNIT, Times, part_named

_SAMPLE = 100_000
_UNITS = (("d", DAY), ("h", HOUR), ("min", MINUTE), ("s", SECOND), ("ms", 10**6), ("µs", 10**3), ("ns", 1))


@dataclass(frozen=True)
class Timeline:
    slot: np.ndarray  # the grid row of each input row
    n_slots: int
    bounds: np.ndarray  # segment i is grid rows bounds[i]:bounds[i + 1]
    segment_group: np.ndarray  # index into group_names; all 0 without groups
    group_names: list[str]  # empty without groups
    instants: np.ndarray | None  # per grid row
    wall: np.ndarray | None
    step: int | None  # None without times, or with only one instant in each group
    repeats: np.ndarray  # the input rows that share a slot with an earlier one
    is_identity: bool

    @property
    def merged(self) -> int:
        return len(self.repeats)

    def is_merged(self, causal: bool) -> np.ndarray:
        """For each input row, whether its slot's values are not simply its own."""
        merged = np.zeros(len(self.slot), bool)
        merged[self.repeats] = True
        return merged if causal or not self.merged else np.isin(self.slot, self.slot[merged])

    def gather(self, values: np.ndarray, causal: bool = False) -> np.ndarray:
        """One value per input row to one per grid row: the mean of those present, or NaN.

        With `causal`, the earliest row's value, as a mean would let it see the later ones.
        """
        if self.is_identity:
            return values
        if not self.merged:
            grid = np.full(self.n_slots, np.nan, values.dtype if values.dtype.kind == "f" else np.float64)
            grid[self.slot] = values
            return grid
        present = ~np.isnan(values)
        present[self.repeats] &= not causal
        slots = self.slot[present]
        with np.errstate(invalid="ignore"):
            means = np.bincount(slots, values[present], self.n_slots) / np.bincount(slots, minlength=self.n_slots)
        return means.astype(values.dtype, copy=False) if values.dtype.kind == "f" else means


def build_timeline(
    table: Table, times: Times | None, group: str | None, *, step: int | None = None, max_gap: int = 12
) -> Timeline:
    """`step` is a trained model's; without it, the file's own is measured. Longer gaps than `max_gap` split."""
    codes, names = (np.zeros(len(table), np.int32), []) if group is None else table.categories(group)
    if group is not None and codes.min() < 0:
        raise table.error_at(int(codes.argmin()), group, "names no group.")
    order = _order(codes, None if times is None else times.instants)

    def ordered(values: np.ndarray) -> np.ndarray:
        return values if order is None else values[order]

    codes = ordered(codes)
    breaks = codes[1:] != codes[:-1]
    advance = np.ones(len(table) - 1, np.int64)
    if times is not None:
        instants = ordered(times.instants)
        intervals = np.diff(instants)
        intervals[breaks] = -1
        _refuse_mostly_repeated(table, times, group, intervals, order)
        step = _settle_step(intervals, step, times.is_clock, table.name)
        advance = _advance(instants, intervals, step or 1)
        breaks |= advance > max_gap + 1
        advance[breaks] = 1
    position = np.concatenate([[0], np.cumsum(advance)])
    n_slots = int(position[-1]) + 1
    repeats = np.flatnonzero(advance == 0) + 1
    starts = np.concatenate([[0], np.flatnonzero(breaks) + 1])
    slot = position
    if order is not None:
        slot = np.empty_like(position)
        slot[order] = position
    grid_instants = grid_wall = None
    if times is not None:
        grid_instants = grid_wall = _on_grid(instants, position, advance, step or 1)
        if times.wall is not times.instants:
            grid_wall = _on_grid(ordered(times.wall), position, advance, step or 1)
    return Timeline(
        slot=slot,
        n_slots=n_slots,
        bounds=np.append(position[starts], n_slots),
        segment_group=codes[starts],
        group_names=names,
        instants=grid_instants,
        wall=grid_wall,
        step=None if times is None else step,
        repeats=repeats if order is None else order[repeats],
        is_identity=order is None and not len(repeats) and n_slots == len(table),
    )


def describe_step(step: int, is_clock: bool = True) -> str:
    if not is_clock:
        return f"{step / TICKS_PER_UNIT:g}"
    name, length = next((unit for unit in _UNITS if step >= unit[1] * 0.9995), _UNITS[-1])
    return f"{step / length:.3g} {name}" if step < 1000 * length else f"{step // length} {name}"


def describe_instant(instant: int, is_clock: bool = True) -> str:
    if not is_clock:
        return f"{instant / TICKS_PER_UNIT:.12g}"
    return str(np.datetime64(int(instant), "ns").astype("datetime64[s]")).replace("T", " ").removesuffix(":00")


def _order(codes: np.ndarray, instants: np.ndarray | None) -> np.ndarray | None:
    """The rows by group and then time, or None if they already are."""
    backwards = codes[1:] < codes[:-1]
    if instants is not None:
        backwards |= (codes[1:] == codes[:-1]) & (instants[1:] < instants[:-1])
    if not backwards.any():
        return None
    narrow = codes.astype(np.min_scalar_type(codes.max()))  # NumPy sorts 16-bit keys in linear time
    if instants is None:
        return np.argsort(narrow, kind="stable")
    by_time = np.argsort(instants, kind="stable")
    return by_time[np.argsort(narrow[by_time], kind="stable")]


def _settle_step(intervals: np.ndarray, expected: int | None, is_clock: bool, name: str) -> int | None:
    positive = intervals[intervals > 0]
    if not len(positive):
        return expected
    sample = np.sort(positive[np.linspace(0, len(positive) - 1, min(len(positive), _SAMPLE)).astype(int)])
    lengths, counts = np.unique(sample, return_counts=True)
    median, commonest = int(sample[(len(sample) - 1) // 2]), int(lengths[counts.argmax()])
    # Many missing rows lengthen the median, but leave the true step the commonest.
    own = min(median, commonest) if counts.max() >= max(len(sample) / 4, 2) else median
    if expected is None:
        return own

    def share_near(length: int) -> float:
        return float(np.mean(np.abs(sample / length - 1) < 0.12))

    # One or two intervals may be gaps, and irregular sampling is only told apart when it is far off.
    is_regular = len(sample) >= 3 and share_near(own) >= 0.75
    is_far_off = len(sample) >= 10 and not 0.5 < own / expected < 2
    if (is_regular and share_near(expected) < 0.25) or (is_far_off and (own < expected or share_near(expected) < 0.1)):
        raise GafcnnError(
            f"{name} has a row every {describe_step(own, is_clock)}, but the model was trained on one every "
            f"{describe_step(expected, is_clock)}. Resample the file, or train on data at this rate."
        )
    return expected


def _advance(instants: np.ndarray, intervals: np.ndarray, step: int) -> np.ndarray:
    """How many grid rows each row lies after the one before it.

    Rounding each interval, rather than the time since the start, absorbs jitter, a drifting clock and months of
    unequal length, and never looks ahead.
    """
    advance = (intervals + (step - 1) // 2) // step
    crowded = np.flatnonzero((advance == 0) & (intervals >= 0))
    if len(crowded):
        # A burst of close rows is measured from its first, or it would collapse into one slot however long it ran.
        opens_burst = np.diff(crowded, prepend=-2) > 1
        anchor = instants[crowded[opens_burst]][np.cumsum(opens_burst) - 1] - (step - 1) // 2
        advance[crowded] = (instants[crowded + 1] - anchor) // step - (instants[crowded] - anchor) // step
    return advance


def _on_grid(instants: np.ndarray, position: np.ndarray, advance: np.ndarray, step: int) -> np.ndarray:
    """A slot has the time of its first row; an empty slot is a step after the one before it."""
    if (advance == 1).all():
        return instants
    first_in_slot = np.concatenate([[True], advance > 0])
    occupied, n_slots = position[first_in_slot], position[-1] + 1
    spans = np.diff(occupied, append=n_slots)
    return np.repeat(instants[first_in_slot], spans) + (np.arange(n_slots) - np.repeat(occupied, spans)) * step


def _refuse_mostly_repeated(
    table: Table, times: Times, group: str | None, intervals: np.ndarray, order: np.ndarray | None
) -> None:
    repeats = intervals == 0
    n_repeats = int(repeats.sum())
    repeated_instants = n_repeats - int((repeats[1:] & repeats[:-1]).sum())
    if n_repeats < 3 or repeated_instants * 2 <= len(table) - n_repeats:
        return
    rows = np.arange(min(len(table), _SAMPLE)) if order is None else order[:_SAMPLE]
    instant_number = np.concatenate([[0], np.cumsum(~repeats[: len(rows) - 1])])
    column = _column_that_separates(table, rows, instant_number)
    if column and part_named(column) in ("hour", "minute", "second"):
        advice = f"Add '{column}' to the time columns: dataset.time=[{','.join([*times.columns, column])}]."
    elif column and group is None:
        advice = f"If the file holds several series, name the column that tells them apart: dataset.group={column}."
    else:
        advice = "Set dataset.group to the column that tells its series apart, or add an hour column to dataset.time."
    raise GafcnnError(f"Most timestamps in {table.name} repeat. {advice}")


def _column_that_separates(table: Table, rows: np.ndarray, instant_number: np.ndarray) -> str | None:
    """A column whose values differ within each instant: a part of the time, text, or else the least varied."""
    ranked = []
    for column in table.columns[:200]:
        cells = table.original(column)
        if pa.types.is_nested(cells.type) or pa.types.is_null(cells.type):
            continue
        codes = encode(cells)[0][rows].astype(np.int64) + 1
        variety = len(np.unique(codes))
        separates = len(np.unique(instant_number * (codes.max() + 1) + codes)) > 0.9 * len(rows)
        if separates and (part_named(column) or variety * 2 <= len(rows)):
            ranked.append((part_named(column) is None, not table.is_text(column), variety, column))
    return min(ranked)[-1] if ranked else None
