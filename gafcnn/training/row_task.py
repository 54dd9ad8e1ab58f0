"""Training a network to predict each row."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from gafcnn.data.cases import Examples
from gafcnn.fields import Columns
from gafcnn.models.network import NETWORK
from gafcnn.models.row_networks import Batch, RowNetwork
from gafcnn.models.windows import Series, take
from gafcnn.predictor.blend import Blend
from gafcnn.predictor.storage import Arrays
from gafcnn.training.task import Task

_HUBER_DELTA = 2.0  # in standard deviations
_RECENCY = 1.0  # the latest rows are drawn e to this power times as often as the earliest
_RARE_SHARE = 0.25  # of the windows are drawn where the targets are far from their mean
_FAULTY_WEIGHT = 0.05  # enough to learn what to do in an outage
_RUN = 128  # validation rows are thinned in runs of this many
_VALIDATION_ROWS = 8192
_VALIDATION_WINDOWS = 1024


class RowTask(Task):
    """`held_out` is (members, examples). `pasts` gives for each target the series that holds its own past, if any."""

    network: RowNetwork
    score_name = "nrmse"
    tolerance = 0.25

    def __init__(
        self,
        network: RowNetwork,
        examples: Examples,
        held_out: np.ndarray,
        batch_size: int,
        pasts: list[int | None],
        may_drift: bool,
    ) -> None:
        super().__init__()
        self.network, self.examples, self.blocks, self.batch_size, self.pasts = (
            network,
            examples,
            held_out,
            batch_size,
            pasts,
        )
        device = next(network.parameters()).device
        self.series = Series.from_numpy(examples.prepared.values, examples.prepared.bounds, device)
        self.labelled = torch.from_numpy(examples.places).long().to(device)
        self.labels, self.held_out = self._on_rows(examples.labels, np.nan), self._on_rows(held_out, False)
        self.std = self.labels.new_tensor([max(np.nanstd(row), 1e-3) for row in examples.labels]).view(-1, 1, 1)
        self.ages = self._on_rows(1 - examples.ranks if may_drift else 0 * examples.ranks, 0)
        self._plan_draws(torch.from_numpy(examples.ranks).to(device))
        self.row_weights *= self._on_rows(np.where(examples.is_sound, np.float32(1), _FAULTY_WEIGHT), 0)
        is_held = held_out.any(0)
        self.validated = self._thinned(
            np.flatnonzero(is_held & (examples.is_sound | ~examples.is_sound[is_held].any()))
        )

    def fit_statistics(self, most_windows: int) -> None:
        self.network.fit_statistics(self.examples, self.blocks, self.pasts, most_windows)

    def default_steps_per_epoch(self) -> int:
        return min(max(round(0.6 * math.sqrt(len(self.labelled))), 10), 300)

    def batches(self, steps: int, batch_size: int) -> Iterator[tuple[Tensor, ...]]:
        network, device = self.network, self.labels.device
        length, predicts_last_only = network.window, network.causal and network.reach is None
        # One draw from each slice of the rows, so that every batch spans the whole recording.
        strata = (torch.rand(steps, batch_size, dtype=torch.float64) + torch.arange(batch_size)) / batch_size
        drawn = torch.searchsorted(self.cumulative, strata.to(device)).clamp(max=len(self.labelled) - 1)
        starts_before = torch.randint(length, (steps, batch_size, 1), device=device)
        if predicts_last_only:
            starts_before.fill_(length - 1)
        time = torch.arange(length, device=device)
        for anchors, before in zip(self.labelled[drawn], starts_before, strict=True):
            # Each further row of `columns` is a diagonal wrapped around the image.
            wraps = torch.randperm(length - 1, device=device)[: network.off_diagonals] + 1
            columns = (time + functional.pad(wraps, (1, 0)).unsqueeze(1)) % length
            rows, inside = self.series.rows_at(anchors, time - before)
            labels = take(self.labels, rows)
            usable = (~take(self.held_out, rows) & inside).unsqueeze(1) & ~labels.isnan()
            weights = usable * self.row_weights[rows]
            if predicts_last_only:
                weights[..., -1] *= length  # that row counts as much as all others
            windows = network.cut(self.series, anchors, before, length)
            yield windows, columns, self.ages[anchors], labels.nan_to_num(), weights

    def forward(self, windows: Tensor, columns: Tensor, age: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
        network, scale = self.network, self.network.error_scale(self.std)
        components, field = network(Batch(windows, columns, age))
        terms = []
        if network.series_weight:
            errors = (torch.stack([it for it in components.values() if it.requires_grad]) - labels) / scale
            losses = functional.huber_loss(errors, torch.zeros_like(errors), reduction="none", delta=_HUBER_DELTA)
            terms.append(network.series_weight * _mean(losses.mean(0), weights))
        if network.image_weight:
            pairing = Columns(columns)
            errors = field - network.target_field.encode(labels, pairing).unsqueeze(1)
            if network.series_weight:  # brings the two terms to one scale
                errors = errors / (scale * network.target_field.slope).unsqueeze(-1)
            both_known = pairing.at_i(weights) * (pairing.at_j(weights) > 0)
            terms.append(network.image_weight * _mean(errors.square().mean(0), both_known))
        return sum(terms[1:], terms[0])

    def validate(self, network: RowNetwork) -> float:
        _, examples, components = self._held_out(network)
        errors = torch.from_numpy(components[NETWORK] - self.examples.labels[:, examples])
        return float((errors.square().nanmean(1).sqrt() / self.std.flatten().cpu()).nanmean())

    def finish(self) -> tuple[np.ndarray, np.ndarray, Arrays, Blend]:
        members, examples, components = self._held_out(self.network)
        variances = self.std.flatten().square().numpy(force=True)
        return members, examples, components, Blend.fit(components, self.examples.labels[:, examples], variances)

    @torch.inference_mode()
    def _held_out(self, network: RowNetwork) -> tuple[np.ndarray, np.ndarray, Arrays]:
        rows = self.examples.places[self.validated]
        predicted = network.eval().predict(self.series, rows, self.batch_size, _RUN, self.ages)
        members, places = self.blocks[:, self.validated].nonzero()
        return (
            members,
            self.validated[places],
            {name: it.numpy(force=True)[members, :, places].T for name, it in predicted.items()},
        )

    def _on_rows(self, values: np.ndarray, elsewhere: float) -> Tensor:
        """(..., examples) to (..., rows)."""
        if values.shape[-1] < len(self.series):
            spread = np.full((*values.shape[:-1], len(self.series)), elsewhere, values.dtype)
            spread[..., self.examples.places] = values
            values = spread
        return torch.from_numpy(values).to(self.labelled.device)

    def _plan_draws(self, ranks: Tensor) -> None:
        """Windows are drawn more often near rare values, and their rows weighted down to leave the fit unbiased."""
        surprise = torch.zeros(len(self.series), device=ranks.device)
        for labels, std in zip(self.labels, self.std.flatten(), strict=True):
            surprise += ((labels - labels.nanmean()) / std).square_().nan_to_num_()
        surprise = surprise[self.labelled]
        boost = 1 - _RARE_SHARE + _RARE_SHARE * surprise / surprise.mean().clamp(min=1e-12)
        chance = (boost * (_RECENCY * ranks).exp()).double().cumsum(0)
        self.cumulative = chance / chance[-1]
        # A row is seen whenever an anchor within a window of it is drawn: two box filters make that triangle.
        nearby = torch.zeros(2, len(self.series), device=ranks.device)
        nearby[0, self.labelled], nearby[1, self.labelled] = boost, 1.0
        half = self.network.window // 2
        for _ in range(2):
            nearby = functional.avg_pool1d(nearby, 2 * half + 1, 1, half)
        self.row_weights = (nearby[1] / nearby[0]).nan_to_num_()

    def _thinned(self, examples: np.ndarray) -> np.ndarray:
        limit = min(_VALIDATION_ROWS, _VALIDATION_WINDOWS * self.network.tiling(_RUN).stride)
        run = max(limit // 64, 1)
        return examples[np.arange(len(examples)) // run % math.ceil(len(examples) / limit) == 0]


def _mean(losses: Tensor, weights: Tensor) -> Tensor:
    """The weighted mean for each member and target, averaged: a target with few labels counts as much as any."""
    return ((losses * weights).flatten(2).sum(2) / weights.flatten(2).sum(2).clamp(min=1)).mean()
