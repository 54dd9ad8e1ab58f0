"""Prediction intervals from held-out errors, as wide as the errors were at each predicted level."""

import numpy as np

from gafcnn.config import Frozen

_COVERAGES = np.linspace(0.5, 0.99, 50)
_LEVEL_EDGES = (0.15, 0.3, 0.5, 0.7, 0.85, 0.95, 0.99)  # finer at the top, where bursts are
_FEWEST_CASES = 60


class Intervals(Frozen):
    """For one target, on its unit scale."""

    levels: tuple[float, ...]
    half_widths: tuple[tuple[float, ...], ...]  # for each level, at each of the coverages
    filled_factor: float  # how much larger errors were where inputs had been filled

    @classmethod
    def fit(cls, predicted: np.ndarray, labels: np.ndarray, was_filled: np.ndarray) -> "Intervals | None":
        """None if the target has no held-out label."""
        order = np.argsort(predicted, kind="stable")
        order = order[~np.isnan(labels[order])]
        predicted, errors, was_filled = predicted[order], np.abs(predicted - labels)[order], was_filled[order]
        if not len(errors):
            return None
        apart = was_filled & (min(was_filled.sum(), (~was_filled).sum()) >= _FEWEST_CASES)
        usual, cuts = np.flatnonzero(~apart), [0]
        for edge in _LEVEL_EDGES:
            if min((cut := int(edge * len(usual))) - cuts[-1], len(usual) - cut) >= _FEWEST_CASES:
                cuts.append(cut)
        bins = np.split(usual, cuts[1:])
        # The (n + 1) / n makes a quantile of few errors cover new ones as often as it claims.
        widths = [np.quantile(errors[it], np.minimum(_COVERAGES * (1 + 1 / len(it)), 1)).tolist() for it in bins]
        levels = tuple(np.median(predicted[it]) for it in bins)
        fitted = cls(levels=levels, half_widths=tuple(widths), filled_factor=1)
        if not apart.any():
            return fitted
        ratios = errors[apart] / (fitted.half_width(predicted[apart], 0.9, False) + 1e-9)
        return fitted.model_copy(update={"filled_factor": max(float(np.quantile(ratios, 0.9)), 1.0)})

    def half_width(self, predicted: np.ndarray, coverage: float, was_filled: np.ndarray | bool) -> np.ndarray:
        widths = [np.interp(coverage, _COVERAGES, by_coverage) for by_coverage in self.half_widths]
        return np.interp(predicted, self.levels, widths) * np.where(was_filled, self.filled_factor, 1.0)
