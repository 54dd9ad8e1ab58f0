"""Scaled series on the training device, and the windows cut from them one batch at a time."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from gafcnn.errors import GafcnnError
from gafcnn.fields import Band, recurrence, resize

MAX_SAMPLE_CELLS = 1_000_000_000


@dataclass(frozen=True)
class Series:
    values: Tensor  # (attributes, rows)
    bounds: Tensor  # segment i is rows bounds[i]:bounds[i + 1]

    @classmethod
    def from_numpy(cls, values: np.ndarray, bounds: np.ndarray, device: torch.device | str = "cpu") -> "Series":
        return cls(torch.from_numpy(values).to(device), torch.from_numpy(bounds).to(device))

    def __len__(self) -> int:
        return self.values.shape[1]

    @cached_property
    def typical_length(self) -> int:
        return int(self.bounds.diff().median())

    def segment_of(self, rows: Tensor) -> Tensor:
        return torch.searchsorted(self.bounds, rows, right=True) - 1

    def rows_at(self, anchors: Tensor, offsets: Tensor) -> tuple[Tensor, Tensor]:
        """The rows at `offsets` from each anchor, held at the ends of its segment, and whether each lies inside."""
        segment = self.segment_of(anchors).unsqueeze(-1)
        wanted = anchors.unsqueeze(-1) + offsets
        rows = wanted.clamp(self.bounds[segment], self.bounds[segment + 1] - 1)
        return rows, rows == wanted

    def windows(self, anchors: Tensor, offsets: Tensor) -> Tensor:
        """(attributes, anchors, offsets). A segment's first and last values stand in beyond its ends."""
        return take(self.values, self.rows_at(anchors, offsets)[0])


def take(values: Tensor, rows: Tensor) -> Tensor:
    """`values[:, rows]`, by the quickest route on a CPU."""
    return values.gather(1, rows.reshape(1, -1).expand(len(values), -1)).unflatten(1, rows.shape)


def cut_spans(
    values: np.ndarray, spans: np.ndarray, length: int, n_detailed: int = 0, detail_lags: Sequence[int] = ()
) -> Tensor:
    """(series, rows) to (series, spans, length): each span is shrunk or stretched to that length.

    Averaging erases whatever is fast. So after the series come the diagonals of the first `n_detailed` ones' recurrence
    plots at the `detail_lags`, which are encoded first and averaged afterwards.
    """
    n_series = len(values) + n_detailed * len(detail_lags)
    if (cells := n_series * len(spans) * length) > MAX_SAMPLE_CELLS:
        raise GafcnnError(f"The series make {cells:,} values; the limit is {MAX_SAMPLE_CELLS:,}. Lower image_size.")
    samples = torch.empty(n_series, len(spans), length, dtype=torch.from_numpy(values).dtype)
    sizes = spans[:, 1] - spans[:, 0]
    for size in np.unique(sizes).tolist():
        alike = np.flatnonzero(sizes == size)
        windows = torch.from_numpy(np.lib.stride_tricks.sliding_window_view(values, size, axis=1)[:, spans[alike, 0]])
        details = (recurrence(windows[:n_detailed], Band((lag,))).squeeze(-2) for lag in detail_lags)
        samples[:, alike] = torch.cat([resize(it, length) for it in itertools.chain([windows], details)])
    return samples
