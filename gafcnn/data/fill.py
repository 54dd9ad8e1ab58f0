"""Missing feature values, filled from their own segment."""

import numpy as np


def fill(values: np.ndarray, bounds: np.ndarray, fallback: float | np.ndarray, causal: bool) -> np.ndarray:
    """Interpolates linearly, or with `causal` repeats the last value.

    `fallback`, one for all segments or one for each, stands in where there is none.
    """
    is_missing = np.isnan(values)
    if not is_missing.any():
        return values
    missing = np.flatnonzero(is_missing)
    present = np.concatenate([[-1], np.flatnonzero(~is_missing), [len(values)]])
    following = np.searchsorted(present, missing)
    before, after = present[following - 1], present[following]
    segment = np.searchsorted(bounds, missing, side="right") - 1
    has_before = before >= bounds[segment]
    has_after = (after < bounds[segment + 1]) & (not causal)
    start, end = values.take(before, mode="clip"), values.take(after, mode="clip")
    between = start + (end - start) * (missing - before) / (after - before)
    filled, fallback = values.copy(), np.broadcast_to(fallback, len(bounds) - 1)[segment]
    filled[missing] = np.select([has_before & has_after, has_before, has_after], [between, start, end], fallback)
    return filled
