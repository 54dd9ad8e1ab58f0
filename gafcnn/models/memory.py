"""A dense block whose layers filter by learnt modes where the band's convolve, and so remember thousands of rows."""

import math
from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional

from gafcnn.fields import Band, gadf, gasf
from gafcnn.models.components import Component, Sizes
from gafcnn.models.inputs import QUANTILE_POINTS, Standardise, fit_quantiles, quantiles_of
from gafcnn.models.modes import BLOCK, Modes

_MODES, _GROWTH, _DEPTH = 32, 16, 3
_LAGS = (1, 2, 4)
_LONGEST_AT_FIRST = 512


class _Pointwise(nn.Module):
    def __init__(self, n_in: int, n_out: int, gain: float = 1.0) -> None:
        super().__init__()
        weight = torch.empty(n_out, n_in)
        self.weight = nn.Parameter(weight if weight.is_meta else weight.normal_().mul_(gain / math.sqrt(n_in)))
        self.bias = nn.Parameter(torch.zeros(n_out, 1))

    def forward(self, x: Tensor) -> Tensor:
        return torch.addmm(self.bias, self.weight, x.flatten(1)).view(-1, *x.shape[1:])


class MemoryNetwork(Component):
    """Reads each series' value, training quantile, GASF diagonal and GADF near it. If it `builds_on` another
    component, it reads that one's output too, and predicts what that leaves.
    """

    state_size = _MODES * _DEPTH
    quantiles: Tensor
    centre: Tensor
    spread: Tensor

    def __init__(self, sizes: Sizes, prior: float, builds_on: str | None = None) -> None:
        super().__init__()
        self.sizes, self.prior, self.builds_on, self.dropout = sizes, prior, builds_on, 0.0
        self.band = Band(tuple(sign * lag for lag in _LAGS for sign in ((-1,) if sizes.causal else (-1, 1))))
        self.halo = (max(_LAGS), 0 if sizes.causal else max(_LAGS))
        n_in = sizes.n_series + sizes.n_fielded * (2 + len(self.band.lags)) + (sizes.n_targets if builds_on else 0)
        self.standardise, self.stem = Standardise(n_in), _Pointwise(n_in, 2 * _GROWTH)
        self.drives = nn.ModuleList(
            _Pointwise(_GROWTH * (at + 1) + (0 if at else n_in), _MODES) for at in range(_DEPTH)
        )
        self.modes = nn.ModuleList(Modes(_MODES) for _ in range(_DEPTH))
        self.mixes = nn.ModuleList(_Pointwise(2 * _MODES, 2 * _GROWTH) for _ in range(_DEPTH))
        self.output = _Pointwise(_GROWTH * (_DEPTH + 1), sizes.n_targets, gain=0.1)
        self.register_buffer("quantiles", torch.zeros(sizes.n_fielded, QUANTILE_POINTS))
        self.register_buffer("centre", torch.zeros(sizes.n_targets, 1, 1))
        self.register_buffer("spread", torch.ones(sizes.n_targets, 1, 1))  # of what it has to explain

    @torch.no_grad()
    def fit_statistics(self, windows: Tensor, earlier: Mapping[str, Tensor]) -> None:
        self.quantiles = fit_quantiles(windows[: self.sizes.n_fielded])
        self.standardise.fit(x := self._channels(windows, earlier))
        # Each layer's modes are set from what reaches them, just before they run.
        longest = min(_LONGEST_AT_FIRST, max(self.sizes.n_rows / 8, 2))
        hooks = [it.register_forward_pre_hook(lambda modes, given: modes.fit(given[0], longest)) for it in self.modes]
        self._layers(self.standardise(x), torch.zeros(self.state_size, x.shape[1], dtype=torch.complex64).to(x.device))
        for hook in hooks:
            hook.remove()

    def forward(self, windows: Tensor, state: Tensor, earlier: Mapping[str, Tensor]) -> tuple[Tensor, Tensor]:
        output, state = self._layers(self.standardise(self._channels(windows, earlier)), state)
        return torch.addcmul(earlier[self.builds_on] if self.builds_on else self.centre, self.spread, output), state

    def _channels(self, windows: Tensor, earlier: Mapping[str, Tensor]) -> Tensor:
        unit, proper = (
            windows[: self.sizes.n_fielded].clamp(0, 1),
            slice(self.halo[0], windows.shape[-1] - self.halo[1]),
        )
        series = 0.05 + 0.9 * unit
        if self.sizes.uses_fields:
            fields = [*gadf(series, self.band).unbind(-2), gasf(series, Band((0,))).squeeze(-2)]
        else:
            fields = [*(self.band.at_j(series) - self.band.at_i(series)).unbind(-2), series]
        channels = [it[..., proper] for it in (windows, quantiles_of(unit, self.quantiles), *fields)]
        return torch.cat([*channels, earlier[self.builds_on]] if self.builds_on else channels)

    def _layers(self, x: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        hidden = self._gated(self.stem(x))
        states: list[Tensor] = []
        for drive, modes, mix, before in zip(self.drives, self.modes, self.mixes, state.chunk(_DEPTH), strict=True):
            driving = drive(hidden if states else torch.cat([hidden, x]))
            remembered, after = modes(driving, before)
            hidden = torch.cat([hidden, self._gated(mix(torch.cat([driving, remembered])))])
            states.append(after)
        return self.output(hidden), torch.cat(states)

    def _gated(self, x: Tensor) -> Tensor:
        x = functional.glu(x, 0)
        if not self.training or not self.dropout:
            return x
        blocks = x.unflatten(2, (-1, BLOCK))  # neighbouring rows would stand in for one that was dropped alone
        return (blocks * functional.dropout(torch.ones_like(blocks[..., :1]), self.dropout)).flatten(2)
