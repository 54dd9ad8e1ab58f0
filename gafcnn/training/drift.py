"""A slow offset in a target that its features do not explain. Models learn the labels at the latest level."""

import numpy as np
import torch

from gafcnn.data.cases import Examples
from gafcnn.data.lags import LagColumns, evenly
from gafcnn.data.split import validation_blocks
from gafcnn.models.ridge import ridge_without

_KNOTS = np.linspace(0, 1, 5)
_LAGS = (1, 2, 4, 8, 16)
_PENALTIES = (1e-4, 1e-2, 0.1, 1.0)
_MOST_CELLS = 3_000_000
_CLEAR, _DOUBTFUL = 0.4, 0.7  # a line's held-out squared error with the offset, over that without


def drift_of(examples: Examples, target: int, n_lagged: int, causal: bool) -> np.ndarray:
    """The offset at each example: piecewise linear in time, zero at the end, and zero throughout unless it is clear."""
    data = examples.prepared
    columns = LagColumns.within_limit(len(data.values), n_lagged, _LAGS, causal)
    known = np.flatnonzero(~np.isnan(examples.labels[target]) & examples.is_sound)
    known = known[evenly(len(known), _MOST_CELLS // len(columns.lags))]
    if len(known) < 10 * len(_KNOTS):
        return np.zeros(len(examples.ranks), np.float32)
    lagged = columns.design(data.values, data.bounds, examples.places[known])
    lagged = (lagged - lagged.mean(1, keepdims=True)) / (lagged.std(1, keepdims=True) + 0.003)
    # Large, so that the penalty falls on the features instead.
    hats = 30 * np.stack([np.interp(examples.ranks[known], _KNOTS, it) for it in np.eye(len(_KNOTS))[:-1]])
    labels = torch.from_numpy(examples.labels[target, known]).double()
    blocks = torch.from_numpy(validation_blocks(examples.ranks[known], 5, 0.1))

    def fitted(design: torch.Tensor) -> tuple[float, np.ndarray]:
        gram, penalties = design @ design.T, design.new_tensor(_PENALTIES)
        solutions = [ridge_without(design, gram, labels, held & ~held.all(), penalties) for held in blocks]
        misses = [
            w @ design[:, held] + b[:, None] - labels[held] for (w, b), held in zip(solutions, blocks, strict=True)
        ]
        error, best = torch.cat(misses, 1).square().sum(1).min(0)
        return float(error) + 1e-9, torch.stack([weights[best] for weights, _ in solutions]).mean(0).numpy()

    (with_offset, weights), (without, _) = (fitted(torch.from_numpy(it)) for it in (np.vstack([hats, lagged]), lagged))
    share = np.interp(with_offset / without, (_CLEAR, _DOUBTFUL), (1, 0))
    return np.interp(examples.ranks, _KNOTS, [*(30 * share * weights[: len(hats)]), 0]).astype(np.float32)


def is_mostly_at_rest(labels: np.ndarray) -> bool:
    """With few events, a recent one would be taken for drift and predicted from then on."""
    known = labels[~np.isnan(labels)]
    low, high = np.quantile(known[evenly(len(known), 100_000)], [0.1, 0.9])
    return bool(high - low < 0.25 * known.std())
