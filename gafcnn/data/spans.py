"""Whole series as spans of rows, (spans, 2) of start and stop: whole groups, or windows of a long recording."""

import numpy as np

from gafcnn.data.recording import Recording, Rows
from gafcnn.errors import GafcnnError

MAX_CLASSES = 1000


def group_spans(recording: Recording, rows: Rows) -> np.ndarray:
    groups = rows.of(recording.groups())
    starts = np.flatnonzero(np.diff(groups, prepend=-1))
    return np.stack([starts, np.append(starts[1:], len(groups))], 1)


def window_spans(rows: Rows, length: int, stride: int) -> np.ndarray:
    """Windows that cover each segment. The last is moved back to end with it; a short segment is one window."""
    firsts, ends = rows.bounds[:-1], rows.bounds[1:]
    counts = 1 + np.ceil(np.maximum(ends - firsts - length, 0) / stride).astype(np.int64)
    number = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
    firsts, ends = np.repeat(firsts, counts), np.repeat(ends, counts)
    stops = np.minimum(firsts + number * stride + length, ends)
    return np.stack([np.maximum(stops - length, firsts), stops], 1)


def count_in(spans: np.ndarray, is_true: np.ndarray) -> np.ndarray:
    """How many rows of each span are true."""
    return np.diff(np.searchsorted(np.flatnonzero(is_true), spans))[:, 0]


def input_rows_of(spans: np.ndarray, recording: Recording, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
    """The first and the last row of the file in each span."""
    slots = rows.of(np.arange(recording.timeline.n_slots))
    by_slot = np.argsort(recording.timeline.slot, kind="stable")
    sorted_slots = recording.timeline.slot[by_slot]
    first = np.searchsorted(sorted_slots, slots[spans[:, 0]])
    last = np.searchsorted(sorted_slots, slots[spans[:, 1] - 1], side="right") - 1
    return by_slot.take(first, mode="clip"), by_slot[last]


def labels_of(spans: np.ndarray, recording: Recording, rows: Rows, column: str) -> tuple[np.ndarray, list[str]]:
    """The code of each span's commonest label, -1 where it has none, and the labels."""
    codes, names = recording.table.categories(column)
    if len(names) > MAX_CLASSES:
        raise GafcnnError(f"'{column}' has {len(names):,} classes; the limit is {MAX_CLASSES:,}. Is it a target?")
    on_grid = np.full(recording.timeline.n_slots, -1, codes.dtype)
    np.maximum.at(on_grid, recording.timeline.slot, codes)
    on_grid = rows.of(on_grid)
    commonest, most = np.full(len(spans), -1), np.zeros(len(spans), np.int64)
    for code in range(len(names)):
        count = count_in(spans, on_grid == code)
        commonest[count > most], most = code, np.maximum(count, most)
    return commonest, names


def has_one_label_per_group(recording: Recording, rows: Rows, column: str) -> bool:
    codes, slots = recording.table.categories(column)[0], recording.timeline.slot
    counted = (codes >= 0) if rows.mask is None else (codes >= 0) & rows.mask[slots]
    groups, codes = recording.groups()[slots][counted], codes[counted]
    some_label = np.zeros(len(recording.timeline.group_names) or 1, codes.dtype)
    some_label[groups] = codes
    return recording.axis.group is not None and bool((some_label[groups] == codes).all())
