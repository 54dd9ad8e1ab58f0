"""The series to classify: whole groups, or windows of a long recording, all brought to one length."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from gafcnn.data.recording import Recording, Rows
from gafcnn.data.split import first_test_rank, shuffled_ranks
from gafcnn.errors import GafcnnError
from gafcnn.fields import resize

MAX_CLASSES = 1000
MAX_SAMPLE_CELLS = 1_000_000_000


@dataclass(frozen=True)
class Spans:
    """Sample i is the rows starts[i]:stops[i] of some `Rows`."""

    starts: np.ndarray
    stops: np.ndarray

    @classmethod
    def of_groups(cls, recording: Recording, rows: Rows) -> "Spans":
        groups = rows.of(recording.groups())
        starts = np.flatnonzero(np.diff(groups, prepend=-1))
        return cls(starts, np.append(starts[1:], len(groups)))

    @classmethod
    def of_windows(cls, rows: Rows, length: int, stride: int) -> "Spans":
        """Windows that cover each segment. The last is moved back to end with it; a short segment is one window."""
        firsts, ends = rows.bounds[:-1], rows.bounds[1:]
        counts = 1 + -(-np.maximum(ends - firsts - length, 0) // stride)
        number = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
        firsts, ends = np.repeat(firsts, counts), np.repeat(ends, counts)
        stops = np.minimum(firsts + number * stride + length, ends)
        return cls(np.maximum(stops - length, firsts), stops)

    def __len__(self) -> int:
        return len(self.starts)

    def input_rows(self, recording: Recording, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """The first and the last row of the file in each sample."""
        slots = rows.of(np.arange(recording.timeline.n_slots))
        by_slot = np.argsort(recording.timeline.slot, kind="stable")
        sorted_slots = recording.timeline.slot[by_slot]
        first = np.searchsorted(sorted_slots, slots[self.starts])
        last = np.searchsorted(sorted_slots, slots[self.stops - 1], side="right") - 1
        return by_slot.take(first, mode="clip"), by_slot[last]

    def only(self, mask: np.ndarray | slice) -> "Spans":
        return Spans(self.starts[mask], self.stops[mask])

    def cut(self, values: np.ndarray, length: int) -> Tensor:
        """(series, rows) to (series, samples, length)."""
        if (cells := len(values) * len(self) * length) > MAX_SAMPLE_CELLS:
            raise GafcnnError(f"The series make {cells:,} values; the limit is {MAX_SAMPLE_CELLS:,}. Lower image_size.")
        samples = torch.empty(len(values), len(self), length, dtype=torch.from_numpy(values).dtype)
        sizes = self.stops - self.starts
        for size in np.unique(sizes).tolist():
            alike = np.flatnonzero(sizes == size)
            windows = np.lib.stride_tricks.sliding_window_view(values, size, axis=1)
            samples[:, alike] = resize(torch.from_numpy(windows[:, self.starts[alike]]), length)
        return samples

    def labels(self, recording: Recording, rows: Rows, column: str) -> tuple[np.ndarray, list[str]]:
        """The code of each sample's commonest label, -1 where it has none, and the labels."""
        codes, names = recording.table.categories(column)
        if len(names) > MAX_CLASSES:
            raise GafcnnError(f"'{column}' has {len(names):,} classes; the limit is {MAX_CLASSES:,}. Is it a target?")
        on_grid = np.full(recording.timeline.n_slots, -1, codes.dtype)
        np.maximum.at(on_grid, recording.timeline.slot, codes)
        on_grid = rows.of(on_grid)
        commonest, most = np.full(len(self), -1), np.zeros(len(self), np.int64)
        for code in range(len(names)):
            places = np.flatnonzero(on_grid == code)
            count = np.searchsorted(places, self.stops) - np.searchsorted(places, self.starts)
            commonest[count > most], most = code, np.maximum(count, most)
        return commonest, names


def has_one_label_per_group(recording: Recording, column: str) -> bool:
    codes = recording.table.categories(column)[0]
    groups, codes = recording.groups()[recording.timeline.slot][codes >= 0], codes[codes >= 0]
    some_label = np.zeros(len(recording.timeline.group_names) or 1, codes.dtype)
    some_label[groups] = codes
    return recording.axis.group is not None and bool((some_label[groups] == codes).all())


def stratified_shares(labels: np.ndarray) -> np.ndarray:
    """Places samples in (0, 1) so that any stretch of that range holds each class in proportion."""
    order = np.lexsort((shuffled_ranks(len(labels)), labels))
    _, codes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    rank = np.empty(len(labels))
    rank[order] = np.arange(len(labels)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    # Staggered, or classes of one size would all enter a stretch together.
    return (rank + ((shuffled_ranks(len(sizes)) + 0.5) / len(sizes))[codes]) / sizes[codes]


def keeping_every_class(held: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """`held` without the classes that it would take whole."""
    return held & np.isin(labels, labels[~held])


def series_held_for_test(recording: Recording, column: str, test_size: float, split: str) -> np.ndarray:
    """True at the rows of the held-out series: a share of each class, or with `split="time"`, the latest to start."""
    rows = recording.rows()
    spans = Spans.of_groups(recording, rows)
    held = np.zeros(len(spans), bool)
    if test_size and len(spans) > 1:
        labels = spans.labels(recording, rows, column)[0]
        order = stratified_shares(labels)
        if split == "time":
            if recording.timeline.instants is None:
                raise GafcnnError("dataset.split=time needs a time column to tell which series are the latest.")
            order = recording.timeline.instants[spans.starts]
        held[np.argsort(order, kind="stable")[first_test_rank(len(spans), test_size) :]] = True
        held = keeping_every_class(held, labels)
    return np.repeat(held, spans.stops - spans.starts)
