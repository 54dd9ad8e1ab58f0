"""The channels that a network reads: fields of the series, and the series themselves."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from gafcnn.config import Settings
from gafcnn.fields import Band, Encoding, MarkovChain, Pairing, level

LAGS = (1, 2, 4, 8)
_QUANTILE_STEPS = 1024
_RAMPS = 4
_HEADROOM = 0.05  # of the value range, at each end: the angle's slope is infinite at ±1


class Standardise(nn.Module):
    """Centres and scales each channel, the first axis, by the first tensor that it sees after `reset`."""

    mean: Tensor
    gain: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(channels))
        self.register_buffer("gain", torch.ones(channels))
        self._is_fitted = True

    def reset(self) -> None:
        self._is_fitted = False

    def forward(self, x: Tensor) -> Tensor:
        if not self._is_fitted:
            std, mean = torch.std_mean(x.flatten(1), 1, correction=0)
            # The floor keeps a channel that barely moved in the sample from being blown up later.
            self.mean, self.gain, self._is_fitted = mean, 1 / (std + 0.003), True
        shape = (-1, *[1] * (x.dim() - 1))
        return torch.addcmul((-self.mean * self.gain).view(shape), x, self.gain.view(shape))


class Inputs(nn.Module):
    """Makes channels, always on the first axis, from windows of (series, batch, time) scaled to about [0, 1].

    The first `n_fielded` series are encoded as fields. The others are indicators, which are passed on as they are.
    """

    quantiles: Tensor
    edges: Tensor
    transitions: Tensor

    def __init__(self, settings: Settings, n_series: int, n_fielded: int, shared_chain: bool = False) -> None:
        super().__init__()
        self.encoding = Encoding.of_inputs(settings.transform)
        self.n_fielded = n_fielded
        low, high = settings.transform.value_range
        self.value_range = (low + _HEADROOM * (high - low), high - _HEADROOM * (high - low))
        signs = (-1,) if settings.dataset.is_causal else (-1, 1)
        self.lags = tuple(sign * lag for lag in LAGS for sign in signs)
        self.uses_fields, self.uses_series = settings.model.inputs != "series", settings.model.inputs != "fields"
        drawn = sum(channel != "zero" for channel in self.encoding.channels)
        self.n_field_channels = self.uses_fields * (drawn * n_fielded + (not self.uses_series) * (n_series - n_fielded))
        self.n_series_channels = self.uses_series * (n_series + n_fielded * (1 + _RAMPS + len(self.lags)))
        self.has_chain = shared_chain and "mtf" in self.encoding.channels
        n_bins = self.encoding.n_bins if self.has_chain else 1
        self.register_buffer("quantiles", torch.zeros(n_fielded, _QUANTILE_STEPS + 2))
        self.register_buffer("edges", torch.zeros(n_fielded, 1, n_bins - 1))
        self.register_buffer("transitions", torch.zeros(n_fielded, 1, n_bins, n_bins))

    def fit(self, windows: Tensor) -> None:
        values = windows[: self.n_fielded].flatten(1).clamp(0, 1)
        ordered = values.sort().values
        grid = (torch.arange(_QUANTILE_STEPS + 2).to(values) / _QUANTILE_STEPS).expand(len(values), -1).contiguous()
        ranks = torch.searchsorted(ordered, grid) + torch.searchsorted(ordered, grid, right=True)
        self.quantiles = ranks / (2 * values.shape[1])
        if self.has_chain:
            self.edges, self.transitions = MarkovChain.fit(self._in_range(values).unsqueeze(1), self.encoding.n_bins)

    def fields(self, windows: Tensor, pairing: Pairing) -> Tensor:
        """(channels, batch, *the pairing's axes)."""
        series = self._in_range(windows.clamp(0, 1))
        chain = MarkovChain(self.edges, self.transitions) if self.has_chain else None
        channels = self.encoding.entries(series[: self.n_fielded], pairing, chain)
        if not self.uses_series and len(series) > self.n_fielded:
            channels.append(level(series[self.n_fielded :], pairing))
        return torch.cat(channels) if len(channels) > 1 else channels[0]

    def series(self, windows: Tensor) -> Tensor:
        """(channels, batch, time): each value, its training quantile, its change at each lag, and its ramps."""
        windows = windows.clamp(0, 1)
        values = windows[: self.n_fielded]
        position = values.flatten(1) * _QUANTILE_STEPS
        below = position.long()
        quantile = self.quantiles.gather(1, below).lerp(self.quantiles[:, 1:].gather(1, below), position.frac())
        changes = Band(self.lags).at_j(values).movedim(-2, 0) - values
        quantile = quantile.view_as(values)
        # Each ramp rises over one slice of the quantiles, which makes a tree's thresholds easy to learn.
        ramps = (quantile * _RAMPS - torch.arange(_RAMPS, device=values.device).view(-1, 1, 1, 1)).clamp_(0, 1)
        return torch.cat([windows, quantile, changes.flatten(0, 1), ramps.flatten(0, 1)])

    @property
    def n_row_channels(self) -> int:
        return self.n_series_channels - self.n_fielded * len(self.lags)

    def of_row(self, channels: Tensor) -> Tensor:
        """Those of the `series` or `band` channels that tell of no other row."""
        first_ramp = self.n_series_channels - self.n_fielded * _RAMPS
        first_change = first_ramp - self.n_fielded * len(self.lags)
        return torch.cat([channels[:first_change], channels[first_ramp : self.n_series_channels]])

    @property
    def n_band_channels(self) -> int:
        return self.n_series_channels + self.n_field_channels * (1 + len(self.lags))

    def band(self, windows: Tensor) -> Tensor:
        """(channels, batch, time): the series' channels, then the fields' diagonals."""
        channels = [self.series(windows)] if self.uses_series else []
        if self.uses_fields:
            channels += self.fields(windows, Band((0, *self.lags))).unbind(-2)
        return torch.cat(channels)

    def _in_range(self, unit: Tensor) -> Tensor:
        low, high = self.value_range
        return low + unit * (high - low)


def fit_inputs(network: nn.Module, channels: Callable[[Tensor], object], sample: Tensor) -> None:
    """Sets every input statistic of `network` as it makes its `channels` of a sample of training windows."""
    for module in network.eval().modules():
        if isinstance(module, Inputs):
            module.fit(sample)
        elif isinstance(module, Standardise):
            module.reset()
    channels(sample)
