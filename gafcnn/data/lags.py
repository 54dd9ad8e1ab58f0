"""Rows at a distance from other rows, and the lagged designs that closed-form models are fitted on."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

_MAX_COLUMNS = 600


class LagColumns(NamedTuple):
    """Column i of a design is `series[i]` at `lags[i]` rows later."""

    series: np.ndarray
    lags: np.ndarray

    @classmethod
    def within_limit(cls, n_series: int, n_lagged: int, sizes: Iterable[int], causal: bool) -> "LagColumns":
        """Every series now, and the first `n_lagged` at as many of the `sizes` back and ahead as fit."""
        lags = [sign * size for size in sizes for sign in ((-1,) if causal else (-1, 1))]
        lags = lags[: max(_MAX_COLUMNS - n_series, 0) // n_lagged]
        pairs = [(index, 0) for index in range(n_series)] + [(index, lag) for lag in lags for index in range(n_lagged)]
        return cls(*np.array(pairs).T)

    def design(self, values: np.ndarray, bounds: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """(columns, rows) in float64. A segment's first and last values stand in beyond its ends."""
        design = np.empty((len(self.lags), len(rows)))
        for lag in np.unique(self.lags).tolist():
            design[self.lags == lag] = values[np.ix_(self.series[self.lags == lag], shifted(bounds, rows, lag)[0])]
        return design


def shifted(bounds: np.ndarray, rows: np.ndarray, shift: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows `shift` later, held at the ends of their segments, and whether each lies inside."""
    segment = np.searchsorted(bounds, rows, side="right") - 1
    held = (rows + shift).clip(bounds[segment], bounds[segment + 1] - 1)
    return held, held == rows + shift


def evenly(count: int, limit: int) -> np.ndarray:
    """The places of at most `limit` of `count` items, evenly spaced."""
    return np.arange(min(count, limit)) * count // max(min(count, limit), 1)


def cut_short(bounds: np.ndarray, ends: np.ndarray, length: int) -> tuple[np.ndarray, np.ndarray]:
    """Rows and bounds of segments that stop at each of the `ends`, with up to `length` rows before it."""
    sizes = ends + 1 - shifted(bounds, ends, -length)[0]
    new_bounds = np.concatenate([[0], np.cumsum(sizes)])
    return np.arange(new_bounds[-1]) + np.repeat(ends + 1 - new_bounds[1:], sizes), new_bounds
