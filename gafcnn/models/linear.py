"""The linear path: ridge regression on lagged values, fitted in closed form before the network trains.

It carries predictions beyond the training range, where the fields, and so the rest of the network, saturate.
"""

import numpy as np
import torch
from torch import Tensor, nn

from gafcnn.data.lags import LagColumns, evenly
from gafcnn.data.prepared import Prepared
from gafcnn.models.layers import convolve
from gafcnn.models.ridge import ridge_without

_MAX_CELLS = 12_000_000
_FIRST_LAGS = (1, 2, 4, 8, 16, 3, 6, 12, 24)
_PENALTIES = (1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 3e-2, 1e-1, 3e-1, 1.0, 10.0)
_TOLERANCE = 1.15  # of the best held-out error: a stronger penalty that comes this close suits drift better


class LinearPath(nn.Module):
    weight: Tensor
    bias: Tensor

    def __init__(self, members: int, n_series: int, n_lagged: int, n_targets: int, causal: bool) -> None:
        super().__init__()
        self.before, self.after = (48, 0) if causal else (24, 24)
        sizes = dict.fromkeys([*_FIRST_LAGS, *range(1, self.before + 1)])
        self.columns = LagColumns.within_limit(n_series, n_lagged, sizes, causal)
        self.register_buffer("weight", torch.zeros(members, n_targets, n_series, self.before + 1 + self.after))
        self.register_buffer("bias", torch.zeros(members, n_targets, 1, 1))

    def forward(self, windows: Tensor) -> Tensor:
        """(series, batch, before + time + after) to (members, targets, batch, time)."""
        return convolve(windows, self.weight.flatten(0, 1)).unflatten(0, self.weight.shape[:2]) + self.bias

    def fit(
        self, target: int, data: Prepared, rows: np.ndarray, values: np.ndarray, held_out: np.ndarray, past: int | None
    ) -> float:
        """Fits one target's `values` at `rows`, and returns the deviation of what is left for the network to explain.

        Each member leaves out its `held_out` (members, rows), which then choose the penalty.
        If series `past` is the target's own past, the penalty pulls toward its last value instead of toward zero.
        """
        chosen = evenly(len(rows), _MAX_CELLS // len(self.columns.lags))
        design = torch.from_numpy(self.columns.design(data.values, data.bounds, rows[chosen])).double()
        labels, blocks = torch.from_numpy(values[chosen]).double(), torch.from_numpy(held_out[:, chosen])
        prior = torch.from_numpy((self.columns.series == past) & (self.columns.lags == 0)).double()
        variance = labels.var(correction=0)
        labels = labels - prior @ design
        spread, centre = torch.std_mean(design, 1, correction=0)
        spread = spread + 0.003
        design = design.sub_(centre[:, None]).div_(spread[:, None])
        gram, penalties = design @ design.T, design.new_tensor(_PENALTIES)
        solutions, held_errors, fitted_errors = [], torch.zeros_like(penalties), torch.zeros_like(penalties)
        for held in blocks:
            held = held & ~held.all()
            weights, biases = ridge_without(design, gram, labels, held, penalties)
            misses = (weights @ design + biases[:, None] - labels).square_()
            held_errors += misses[:, held].sum(1) / blocks.sum().clamp(min=1)
            fitted_errors += misses[:, ~held].mean(1) / len(blocks)
            solutions.append((weights / spread, biases))
        errors = held_errors.maximum(fitted_errors)  # the held-out blocks may have missed every rare event
        best = int((errors <= errors.min() * _TOLERANCE).nonzero().max())
        taps = self.columns.lags + self.before
        for member, (weights, biases) in enumerate(solutions):
            self.weight[member, target, self.columns.series, taps] = (weights[best] + prior).to(self.weight)
            self.bias[member, target] = float(biases[best] - weights[best] @ centre)
        return float(errors[best].minimum(variance).sqrt())
