"""Networks that predict each row: windows of features in, the targets' fields out."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from gafcnn.data.cases import Examples
from gafcnn.data.lags import evenly
from gafcnn.fields import Columns
from gafcnn.fields.targets import TargetField
from gafcnn.models.encoders import Encoder
from gafcnn.models.inputs import LAGS, Channels, Pick, Reader
from gafcnn.models.layers import mixed_precision
from gafcnn.models.linear import LinearPath
from gafcnn.models.network import NETWORK, Network
from gafcnn.models.stems import Stem
from gafcnn.models.tiling import Tiling
from gafcnn.models.windows import Series

LINEAR = "linear"
_INPUT_NOISE = 0.15
_CHUNK_ROWS = 2**15


class Batch(NamedTuple):
    windows: Tensor  # (series, batch, halo + time + halo)
    columns: Tensor  # which entries of the fields to compute (see `fields.Columns`); row 0 is the diagonal
    age: Tensor  # (batch,): see `Drift`


class Output(NamedTuple):
    components: dict[str, Tensor]  # each (members, targets, batch, time), on the targets' unit scale
    field: Tensor  # the network's: (field channels, members, targets, batch, columns, time)


class RowNetwork(Network):
    """Maps a `Batch` to an `Output`. With a `reach`, a row's output depends only on rows that near, beside the halo.
    Without, it depends on its whole window, even when `causal` is set.
    """

    halo = (0, 0)
    off_diagonals = 0  # how many other rows of `columns` a training step draws
    image_weight, series_weight = 0.0, 1.0

    def __init__(
        self, target_field: TargetField, members: int, window: int, causal: bool, reach: int | None = None
    ) -> None:
        super().__init__()
        self.target_field, self.members, self.window, self.causal = target_field, members, window, causal
        self.reach = reach

    @property
    def context(self) -> tuple[int, int]:  # type: ignore[override]
        reach = self.window - 1 if self.reach is None else self.reach
        return self.halo[0] + reach, self.halo[1] + (0 if self.causal else reach)

    @property
    def places_at_once(self) -> int:  # type: ignore[override]
        tiling = self.tiling(_CHUNK_ROWS)
        return _CHUNK_ROWS * tiling.stride // tiling.length

    def tiling(self, run_length: int) -> Tiling:
        """For rows that typically come `run_length` in a row."""
        if self.reach is not None:
            return Tiling(min(run_length, 1024), self.reach, 0 if self.causal else self.reach)
        if self.causal:
            return Tiling(stride=1, before=self.window - 1)
        margin = self.window // 10
        stride = self.window - 2 * margin
        return Tiling(stride, margin, margin, shifts=tuple(dict.fromkeys((0, min(stride // 2 + 2, stride - 1)))))

    def cut(self, series: Series, anchors: Tensor, starts_before: Tensor | int, length: int) -> Tensor:
        """Windows of `length` rows, with their halo."""
        offsets = torch.arange(-self.halo[0], length + self.halo[1], device=anchors.device)
        return series.windows(anchors, offsets - starts_before)

    def fit_statistics(self, examples: Examples, held_out: np.ndarray, pasts: list[int | None], count: int) -> None:
        """Sets what is not learnt by gradient descent, from about `count` windows."""

    def error_scale(self, std: Tensor) -> Tensor:
        """The deviation of what the network has to explain, given the targets' own."""
        return std

    def predict(
        self,
        series: Series,
        places: np.ndarray,
        batch_size: int,
        run_length: int | None = None,
        ages: Tensor | None = None,
    ) -> dict[str, Tensor]:
        """Without the rows' `ages`, all are taken to be as new as the latest training rows."""
        tiling, device = self.tiling(run_length or series.typical_length), series.values.device
        names: list[str] = []
        diagonal = torch.arange(tiling.length, device=device).unsqueeze(0)

        def run(anchors: Tensor, starts_before: Tensor) -> Tensor:
            windows = self.cut(series, anchors, starts_before, tiling.length)
            age = windows.new_zeros(len(anchors)) if ages is None else ages[anchors]
            components = self(Batch(windows, diagonal, age)).components
            names[:] = components
            return torch.stack(list(components.values()))

        stacked = tiling.predict(run, series, torch.from_numpy(places).long().to(device), batch_size)
        return dict(zip(names, stacked, strict=True))


class CorrectedLine(RowNetwork):
    """The network's field is that of the linear path's series, plus the encoder-decoder's correction."""

    centre: Tensor
    std: Tensor
    spread: Tensor  # of the correction

    def __init__(
        self,
        reader: Reader,
        stem: Stem,
        encoder: Encoder,
        head: nn.Module,
        components: Mapping[str, nn.Module],
        target_field: TargetField,
        *,
        members: int,
        n_targets: int,
        window: int,
        reach: int | None,
    ) -> None:
        inputs = reader.inputs
        super().__init__(target_field, members, window, inputs.causal, reach)
        self.reader, self.stem, self.encoder, self.head = reader, stem, encoder, head
        self.components = nn.ModuleDict(components)
        self.linear, self.halo = None, (max(LAGS), 0 if self.causal else max(LAGS))
        if inputs.uses_series:
            self.linear = LinearPath(members, inputs.n_series, inputs.n_fielded, n_targets, self.causal)
            self.halo = (self.linear.before, self.linear.after)
        if not reader.as_band:
            self.off_diagonals, self.image_weight = 1, 0.1
        for name in ("centre", "std", "spread"):
            self.register_buffer(name, torch.ones(n_targets, 1, 1))

    def fit_statistics(self, examples: Examples, held_out: np.ndarray, pasts: list[int | None], count: int) -> None:
        data = examples.prepared
        series = Series.from_numpy(data.values, data.bounds)
        windows = self.cut(series, torch.from_numpy(evenly(len(series), count)), self.window // 2, self.window)
        self.reader.fit(*self._near(windows.to(self.centre.device)))
        for target, labels in enumerate(examples.labels):
            known = ~np.isnan(labels) & examples.is_sound
            spread = std = float(labels[known].std())
            if self.linear is not None:
                rows = examples.places[known]
                spread = self.linear.fit(target, data, rows, labels[known], held_out[:, known], pasts[target])
            self.centre[target] = float(labels[known].mean())
            self.std[target], self.spread[target] = max(std, 1e-3), max(spread, 1e-3)

    def error_scale(self, std: Tensor) -> Tensor:
        return self.spread

    def forward(self, batch: Batch) -> Output:
        pairing, channels = Columns(batch.columns), self._with_noise(self.reader(*self._near(batch.windows)))
        with mixed_precision(self, batch.windows):
            stages = self.encoder(self.stem(channels, batch.age)[0]).stages
            correction = self.head(stages, channels, pairing, batch.age)
        correction = correction.float().unflatten(1, (self.target_field.n_channels, -1)).transpose(0, 1)
        others, beyond = {}, 0.0
        if self.linear is not None:
            others[LINEAR], beyond = self.linear(batch.windows)
        for name, component in self.components.items():
            others[name] = torch.addcmul(self.centre + beyond, self.std, component(channels.series))
        base = self._base(others).expand_as(correction[0, ..., 0, :])
        scale = (self.spread * self.target_field.slope).unsqueeze(-1)
        field = torch.addcmul(self.target_field.encode(base, pairing), correction, scale)
        return Output({NETWORK: self.target_field.invert(field[..., 0, :]), **others}, field)

    def _base(self, others: dict[str, Tensor]) -> Tensor:
        return others.get(LINEAR, self.centre)

    def _near(self, windows: Tensor) -> tuple[Tensor, Pick]:
        """The windows with only as much halo as the lags need, and how to crop that."""
        before, after = (min(side, max(LAGS)) for side in self.halo)
        near = windows[..., self.halo[0] - before : windows.shape[-1] - self.halo[1] + after]
        return near, lambda x: x[..., before : x.shape[-1] - after]

    def _with_noise(self, channels: Channels) -> Channels:
        """One offset for each channel of each window, as a drifting sensor would give."""
        if self.training and channels.series is not None:
            channels.series.add_(torch.randn_like(channels.series[..., :1]), alpha=_INPUT_NOISE)
        return channels
