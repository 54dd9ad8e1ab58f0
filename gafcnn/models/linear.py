"""The linear path: ridge regression on lagged values, fitted in closed form before the network trains.

It carries predictions beyond the training range, where the fields, and so the rest of the network, saturate.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from gafcnn.data.windows import Series

_MAX_COLUMNS = 600
_MAX_CELLS = 12_000_000
_FIRST_LAGS = (0, 1, 2, 4, 8, 16, 3, 6, 12, 24)
_PENALTIES = (1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 3e-2, 1e-1, 3e-1, 1.0, 10.0)
_TOLERANCE = 1.15  # of the best held-out error: a stronger penalty that comes this close suits drift better
_GOOD_FIT, _POOR_FIT = (0.05, 0.15)  # shares of a target's variance that the line leaves unexplained


class LinearPath(nn.Module):
    weight: Tensor
    bias: Tensor
    ceded: Tensor

    def __init__(self, members: int, n_series: int, n_fielded: int, n_targets: int, causal: bool) -> None:
        super().__init__()
        self.before, self.after = (48, 0) if causal else (24, 24)
        self.n_fielded = n_fielded
        self.register_buffer("weight", torch.zeros(members, n_targets, n_series, self.before + 1 + self.after))
        self.register_buffer("bias", torch.zeros(members, n_targets, 1, 1))
        self.register_buffer("ceded", torch.zeros(members, n_targets, 1, 1))

    def forward(self, windows: Tensor) -> tuple[Tensor, Tensor]:
        """(series, batch, before + time + after) to the path's series, and the part of it that is due to values
        beyond the training range. Both are (members, targets, batch, time).
        """
        both = torch.cat([windows, windows.clamp(0, 1)], 1).transpose(0, 1)
        exact = torch.float64 if windows.is_cuda else both.dtype  # cuDNN would round float32 to TF32's ten bits
        lagged = functional.conv1d(both.to(exact), self.weight.flatten(0, 1).to(exact)).to(both.dtype).transpose(0, 1)
        whole, within_range = lagged.unflatten(0, self.weight.shape[:2]).chunk(2, 2)
        return torch.addcmul(whole + self.bias, self.ceded, within_range, value=-1), whole - within_range

    def fit(
        self, series: Series, rows: Tensor, labels: Tensor, held_out: Tensor, target: int, own: int | None
    ) -> Tensor:
        """Fits one target, and returns the standard deviation of what is left for the network to explain.

        Each member leaves out its `held_out` (members, rows), which then choose the penalty.
        If the target's own past is series `own`, the penalty pulls toward its last value instead of toward zero.
        """
        attribute, tap = self._columns()
        every = -(-len(rows) * len(tap) // _MAX_CELLS)
        rows, labels, held_out = rows[::every].contiguous(), labels[::every].double(), held_out[:, ::every]
        lags, lag_of_column = (tap - self.before).unique(return_inverse=True)
        design = series.windows(rows, lags)[attribute, :, lag_of_column].double()
        prior = ((attribute == own) & (tap == self.before)).double() if own is not None else 0 * design[:, 0]
        variance, usual = torch.var_mean(labels, correction=0)
        labels = labels - prior @ design
        spread, centre = torch.std_mean(design, 1, correction=0)
        spread = spread + 0.003
        design = design.sub_(centre[:, None]).div_(spread[:, None])
        gram, penalties = design @ design.T, design.new_tensor(_PENALTIES)
        solutions, errors, own_errors = [], torch.zeros_like(penalties), torch.zeros_like(penalties)
        for held in held_out:
            held = held & ~held.all()
            unseen, count = design[:, held], int((~held).sum())
            mean, level = (design.sum(1) - unseen.sum(1)) / count, labels[~held].mean()
            variances, directions = torch.linalg.eigh((gram - unseen @ unseen.T) / count - torch.outer(mean, mean))
            projected = directions.T @ (design @ ((labels - level) * ~held)) / count
            weights = (projected / (variances.clamp(min=0) + penalties[:, None])) @ directions.T
            biases = level - weights @ mean
            misses = (weights @ design + biases[:, None] - labels).square_()
            errors += misses[:, held].sum(1) / held_out.sum().clamp(min=1)
            own_errors += misses[:, ~held].mean(1) / len(held_out)
            solutions.append((weights / spread, biases))
        errors = errors.maximum(own_errors)  # the held-out blocks may have missed every rare event
        chosen = int((errors <= errors.min() * _TOLERANCE).nonzero().max())
        unexplained = (errors[chosen] / (variance + 1e-12)).clamp(max=1)
        # A line that fits poorly is a bias that the network would have to undo, as with an appliance that is mostly
        # off. So the members cede from all to none of it within the training range. Beyond that, all keep its slope.
        most = ((unexplained - _GOOD_FIT) / (_POOR_FIT - _GOOD_FIT)).clamp(0, 1) * (own is None)
        shares = most * torch.linspace(1, 0, len(solutions)).to(most)
        for member, ((weights, biases), share) in enumerate(zip(solutions, shares, strict=True)):
            self.weight[member, target, attribute, tap] = (weights[chosen] + prior).float()
            self.bias[member, target] = (biases[chosen] - weights[chosen] @ centre).lerp(usual, share)
            self.ceded[member, target] = share
        return (variance * (unexplained + most**2 * (1 - unexplained))).sqrt()

    def _columns(self) -> tuple[Tensor, Tensor]:
        """The series and tap of each column: every series now, and the fielded ones at as many lags as fit."""
        n_series = self.weight.shape[2]
        sizes = dict.fromkeys([*_FIRST_LAGS[1:], *range(1, self.before + 1)])
        lags = [lag for size in sizes for lag in (-size, size) if lag <= self.after]
        lags = lags[: max(_MAX_COLUMNS - n_series, 0) // self.n_fielded]
        columns = [(index, 0) for index in range(n_series)]
        columns += [(index, lag) for lag in lags for index in range(self.n_fielded)]
        attribute, lag = torch.tensor(columns, device=self.weight.device).T
        return attribute, lag + self.before
