"""Offsets in a target that its features do not explain: a slow one over time, and one for each group."""

import numpy as np
import torch
from torch import Tensor

from gafcnn.data.cases import Examples
from gafcnn.data.lags import LagColumns, evenly
from gafcnn.models.closed_form import slow_means
from gafcnn.models.ridge import ridge_over_blocks
from gafcnn.models.windows import Series

_KNOTS = np.linspace(0, 1, 5)
_LAGS, _TIME_CONSTANTS = (1, 2, 4, 8, 16), (16.0, 64.0, 256.0, 1024.0)
_MOST_ROWS, _MOST_AVERAGED = 20_000, 30
_CLEAR, _DOUBTFUL = 0.4, 0.7  # a line's held-out squared error with the offsets, over that without


class Offsets:
    """Judges by a line on short lags and slow means, so that a long response is not mistaken for an offset."""

    def __init__(self, examples: Examples, n_lagged: int, causal: bool) -> None:
        data, sound = examples.prepared, np.flatnonzero(examples.is_sound)
        self.examples, self.chosen = examples, sound[evenly(len(sound), _MOST_ROWS)]
        rows, n_averaged = examples.places[self.chosen], min(n_lagged, _MOST_AVERAGED)
        lagged = LagColumns.within_limit(len(data.values), n_lagged, _LAGS, causal).design(
            data.values, data.bounds, rows
        )
        centre = torch.from_numpy(lagged[:n_averaged].mean(1)).float().view(-1, 1, 1)
        constants = torch.tensor([it for it in _TIME_CONSTANTS if it <= data.bounds[-1] / 16])
        means = slow_means(
            Series.from_numpy(data.values, data.bounds), rows, constants, lambda x: x[:n_averaged] - centre
        )
        self.design = torch.cat([torch.from_numpy(lagged).float(), means])
        self.design /= self.design.std(1, correction=0, keepdim=True) + 0.003

    def drift(self, target: int) -> np.ndarray:
        """At each example: piecewise linear in time, zero at the end, and zero throughout unless it is clear."""
        known, design, labels = self._of(target)
        ranks, levels = self.examples.ranks[known], np.zeros(len(_KNOTS))
        if len(known) >= 10 * len(_KNOTS):
            # Large, so that the penalty falls on the features instead.
            hats = 30 * np.stack([np.interp(ranks, _KNOTS, it) for it in np.eye(len(_KNOTS))[:-1]])
            tenths = np.argsort(np.argsort(ranks, kind="stable")) * 10 // len(ranks)
            blocks = [np.flatnonzero(tenths % 5 == it) for it in range(5)]
            weights, error = ridge_over_blocks(torch.cat([torch.from_numpy(hats).float(), design]), labels, blocks)
            share = np.interp(float(error / ridge_over_blocks(design, labels, blocks)[1]), (_CLEAR, _DOUBTFUL), (1, 0))
            levels[:-1] = 30 * share * weights[-1, 0, : len(hats)].numpy()
        return np.interp(self.examples.ranks, _KNOTS, levels).astype(np.float32)

    def of_groups(self, target: int, codes: np.ndarray, is_judged: np.ndarray, n_groups: int) -> np.ndarray | None:
        """For each group, if they help on the judged examples. Those give an offset only to a group with no others."""
        known, design, labels = self._of(target)
        groups, is_judged = torch.from_numpy(codes[known]).long(), is_judged[known]
        blocks = [*np.array_split(np.flatnonzero(~is_judged), 3), np.flatnonzero(is_judged)]
        has_early = torch.bincount(groups[~is_judged], minlength=n_groups) > 0
        is_counted = torch.from_numpy(~is_judged) | ~has_early[groups]
        if not len(fair := np.flatnonzero(~is_counted)) or has_early.sum() < 2:
            return None

        def group_means(x: Tensor) -> Tensor:
            sums = x.new_zeros(len(x), n_groups).index_add_(1, groups[is_counted], x[:, is_counted])
            return sums / torch.bincount(groups[is_counted], minlength=n_groups).clamp(min=1)

        def misses(weights: Tensor) -> Tensor:
            return labels - weights[0, :, :-1].float() @ design - weights[0, :, -1:]

        design_within, labels_within = (it - group_means(it)[:, groups] for it in (design, labels))
        left = misses(ridge_over_blocks(design_within, labels_within, blocks)[0]).float()
        offsets, pooled = (
            group_means(left - left[:, is_counted].mean()),
            misses(ridge_over_blocks(design, labels, blocks)[0]),
        )
        error = (left - left[:, is_counted].mean() - offsets[:, groups])[:, fair].square().mean()
        return offsets[0].numpy() if error < _DOUBTFUL * pooled[:, fair].square().mean() else None

    def _of(self, target: int) -> tuple[np.ndarray, Tensor, Tensor]:
        is_known = ~np.isnan(self.examples.labels[target, self.chosen])
        known = self.chosen[is_known]
        return known, self.design[:, is_known], torch.from_numpy(self.examples.labels[None, target, known])


def is_mostly_at_rest(labels: np.ndarray) -> bool:
    """With few events, a recent one would be taken for drift and predicted from then on."""
    known = labels[~np.isnan(labels)]
    low, high = np.quantile(known[evenly(len(known), 100_000)], [0.1, 0.9])
    return bool(high - low < 0.25 * known.std())
