"""Training a network to predict series."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from gafcnn.config import Settings
from gafcnn.data.scale import FENCE
from gafcnn.data.split import validation_blocks
from gafcnn.data.windows import Series, take
from gafcnn.fields import Columns
from gafcnn.models.inputs import fit_inputs
from gafcnn.models.regressors import CorrectedLinear, FieldRegressor
from gafcnn.tasks.stitching import predict_rows

_HUBER_DELTA = 2.0  # in standard deviations
_RECENCY = 1.0  # the latest rows are drawn e to this power times as often as the earliest
_RARE_SHARE = 0.25  # of the windows are drawn where the targets are far from their mean
_RUN = 128  # validation rows are thinned in runs of this many
_VALIDATION_ROWS = 8192
_VALIDATION_WINDOWS = 1024


class RegressionTask:
    """`labels` is (targets, rows) on the targets' unit scale, NaN where missing. `shares` places each labelled row
    in (0, 1), rising toward the test rows. `own` gives for each target the series that holds its own past, if any.
    """

    score_name = "nrmse"
    tolerance = 0.25

    def __init__(
        self,
        settings: Settings,
        network: FieldRegressor,
        series: Series,
        labels: np.ndarray,
        shares: np.ndarray,
        own: list[int | None],
        batch_size: int,
    ) -> None:
        self.network, self.series, self.batch_size = network, series, batch_size
        device = series.values.device
        labels = labels.clip(-FENCE, 1 + FENCE)
        self.labels = torch.from_numpy(labels).to(device)
        self.labelled = torch.from_numpy(np.flatnonzero(~np.isnan(shares))).to(device)
        blocks = validation_blocks(shares, network.members, settings.dataset.val_size)
        self.held_out = torch.from_numpy(blocks).to(device)
        self.std = self.labels.new_tensor([max(np.nanstd(row), 1e-3) for row in labels]).view(-1, 1, 1)
        self.spread = self.std.clone()  # of what the network has to explain
        self.shares = torch.from_numpy(shares).to(device)
        # With few events, a recent one would be taken for drift and predicted from then on.
        self.may_drift = settings.dataset.split != "group" and not any(map(_is_mostly_at_rest, labels))
        self._plan_draws(self.shares)
        self.validation_rows = self._thinned(self.held_out.any(0).nonzero().squeeze(1))
        self._fit_statistics(own)

    def default_steps_per_epoch(self) -> int:
        return min(max(round(0.6 * math.sqrt(len(self.labelled))), 10), 300)

    def batches(self, steps: int, batch_size: int) -> Iterator[tuple[Tensor, ...]]:
        network, device = self.network, self.labels.device
        length = network.window
        # One draw from each slice of the rows, so that every batch spans the whole recording.
        strata = (torch.rand(steps, batch_size, dtype=torch.float64) + torch.arange(batch_size)) / batch_size
        drawn = torch.searchsorted(self.cumulative, strata.to(device)).clamp(max=len(self.labelled) - 1)
        lead = torch.randint(length, (steps, batch_size, 1), device=device)
        if network.causal and network.sees_whole_window:
            lead.fill_(length - 1)
        time = torch.arange(length, device=device)
        offsets = torch.arange(-network.halo[0], length + network.halo[1], device=device)
        for anchors, before in zip(self.labelled[drawn], lead, strict=True):
            # Each further row of `columns` is a diagonal wrapped around the image.
            wraps = torch.randperm(length - 1, device=device)[: network.off_diagonals] + 1
            columns = (time + functional.pad(wraps, (1, 0)).unsqueeze(1)) % length
            rows, inside = self.series.rows_at(anchors, time - before)
            labels = take(self.labels, rows)
            usable = (~take(self.held_out, rows) & inside).unsqueeze(1) & ~labels.isnan()
            weights = usable * self.row_weights[rows]
            if network.causal and network.sees_whole_window:
                weights[..., -1] *= length  # the only row that is used in prediction counts as much as all others
            age = (1 - self.shares[anchors]) * self.may_drift
            yield self.series.windows(anchors, offsets - before), columns, age, labels.nan_to_num(), weights

    def loss(self, network: nn.Module, batch: tuple[Tensor, ...]) -> Tensor:
        windows, columns, age, labels, weights = batch
        own, entries = self.network, network(windows, columns, age)
        weights = weights.repeat(entries.shape[1] // own.members, 1, 1, 1)
        terms = []
        if own.series_weight:
            errors = (own.invert(entries) - labels) / self.spread
            losses = functional.huber_loss(errors, torch.zeros_like(errors), reduction="none", delta=_HUBER_DELTA)
            terms.append(own.series_weight * _mean(losses, weights))
        if own.image_weight:
            pairing = Columns(columns)
            errors = entries - own.target_field.encode(labels, pairing).unsqueeze(1)
            if own.series_weight:  # brings the two terms to one scale
                errors = errors / (self.spread * own.target_field.slope).unsqueeze(-1)
            both_known = pairing.at_i(weights) * (pairing.at_j(weights) > 0)
            terms.append(own.image_weight * _mean(errors.square().mean(0), both_known))
        return sum(terms[1:], terms[0])

    def held_out_predictions(self, network: FieldRegressor) -> tuple[Tensor, Tensor, Tensor]:
        """Rows, and their predictions and labels as (targets, rows), from members that did not train on them."""
        rows = self.validation_rows
        predicted = predict_rows(network, self.series, rows, self.batch_size, _RUN).transpose(0, 1)
        member, place = self.held_out[:, rows].nonzero().T
        return rows[place], predicted[:, member, place], self.labels[:, rows[place]]

    def validate(self, network: FieldRegressor) -> float:
        _, predicted, labels = self.held_out_predictions(network)
        return float(((predicted - labels).square().nanmean(1).sqrt() / self.std.flatten()).nanmean())

    def weigh_parts(self) -> list[float]:
        """Lets held-out rows decide how far the network corrects its linear path, and how far the row head counts.

        A network that forecasts a slow series can memorise its training period. Returns the corrections' weights.
        """
        network = self.network
        if not (isinstance(network, CorrectedLinear) and network.inputs.uses_series):
            return [1.0] * len(self.labels)
        # These are single members' errors. Averaging the members removes some noise, so each weight leans their way.
        weights = (2 * self._best_step(network.spread, self.spread) - 0.5).nan_to_num(1).clamp(0, 1)
        weights[network.linear.ceded.flatten(1).any(0)] = 1  # the linear path cannot stand alone there
        network.spread.copy_(self.spread * weights)
        if network.row is not None:
            network.row.share.copy_(self._best_step(network.row.share, 1).nan_to_num(0).clamp(0, 1) / 2)
        return weights.flatten().tolist()

    def _best_step(self, setting: Tensor, end: Tensor | float) -> Tensor:
        """For each target, the share of the way from zero to `end` at which held-out errors are least.

        It is NaN where the held-out rows show little of the target's variation, as when they miss its rare events.
        """
        setting.zero_()
        _, first, labels = self.held_out_predictions(self.network)
        setting[:] = end
        change = (self.held_out_predictions(self.network)[1] - first).masked_fill(labels.isnan(), 0)
        step = (change * (labels - first)).nansum(1) / change.square().sum(1)
        variance = (labels - labels.nanmean(1, keepdim=True)).square().nanmean(1)
        return step.masked_fill(variance < 0.1 * self.std.flatten() ** 2, torch.nan).view(-1, 1, 1)

    def _plan_draws(self, shares: Tensor) -> None:
        """Windows are drawn more often near rare values, and their rows weighted down to leave the fit unbiased."""
        surprise = torch.zeros(len(shares), device=shares.device)
        for labels, std in zip(self.labels, self.std.flatten(), strict=True):
            surprise += ((labels - labels.nanmean()) / std).square_().nan_to_num_()
        surprise = surprise[self.labelled]
        boost = 1 - _RARE_SHARE + _RARE_SHARE * surprise / surprise.mean().clamp(min=1e-12)
        chance = (boost * (_RECENCY * shares[self.labelled]).exp()).double().cumsum(0)
        self.cumulative = chance / chance[-1]
        # A row is seen whenever an anchor within a window of it is drawn: two box filters make that triangle.
        nearby = torch.zeros(2, len(shares), device=shares.device)
        nearby[0, self.labelled], nearby[1, self.labelled] = boost, 1.0
        half = self.network.window // 2
        for _ in range(2):
            nearby = functional.avg_pool1d(nearby, 2 * half + 1, 1, half)
        self.row_weights = (nearby[1] / nearby[0]).nan_to_num_()

    def _thinned(self, rows: Tensor) -> Tensor:
        limit = min(_VALIDATION_ROWS, _VALIDATION_WINDOWS * self.network.tiling(_RUN).stride)
        run = max(limit // 64, 1)
        every = -(-len(rows) // limit)
        return rows[torch.arange(len(rows), device=rows.device) // run % every == 0]

    def _fit_statistics(self, own: list[int | None]) -> None:
        network, device = self.network, self.labels.device
        if not isinstance(network, CorrectedLinear):
            return
        count = min(self.batch_size * 2, 256)
        anchors = torch.linspace(0, len(self.series) - 1, count, dtype=torch.float64).long().to(device)
        offsets = torch.arange(-network.halo[0], network.window + network.halo[1], device=device) - network.window // 2
        fit_inputs(network, network.channels, self.series.windows(anchors, offsets))
        network.centre.copy_(self.labels.nanmean(1).view(-1, 1, 1))
        for target, labels in enumerate(self.labels if network.inputs.uses_series else ()):
            rows = (~labels.isnan()).nonzero().squeeze(1)
            left = network.linear.fit(self.series, rows, labels[rows], self.held_out[:, rows], target, own[target])
            self.spread[target] = left.clamp(min=1e-3)
        network.spread.copy_(self.spread)
        if network.row is not None:
            network.row.std.copy_(self.std)


def _is_mostly_at_rest(labels: np.ndarray) -> bool:
    known = labels[~np.isnan(labels)]
    low, high = np.quantile(known[:: len(known) // 100_000 + 1], [0.1, 0.9])
    return bool(high - low < 0.25 * known.std())


def _mean(losses: Tensor, weights: Tensor) -> Tensor:
    """The weighted mean for each member and target, averaged: a target with few labels counts as much as any."""
    return ((losses * weights).flatten(2).sum(2) / weights.flatten(2).sum(2).clamp(min=1)).mean()
