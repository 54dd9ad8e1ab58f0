"""The square and band encoders with a class head."""

import torch
from torch import Tensor, nn

from gafcnn.config import Settings
from gafcnn.fields import Band
from gafcnn.models.geometry import BandGeometry, Geometry, SquareGeometry
from gafcnn.models.inputs import Inputs, Standardise
from gafcnn.models.layers import Conv, mixed_precision
from gafcnn.models.stems import SquareStem
from gafcnn.models.trunk import Encoder

_MAX_CELLS = 12  # along each side of the square network's first stage
_QUARTERS = 4
_SHAPE_CHANNELS = 5


class ClassNetwork(nn.Module):
    """Maps (series, batch, time) to the logits of each member, (members, batch, classes).

    It has two heads. Gradient descent trains the first with the encoder. The second, a ridge regression on pooled
    activations of every layer, is solved afterwards: it needs far fewer examples.
    """

    typical: Tensor
    variation: Tensor
    ridge_weight: Tensor
    ridge_bias: Tensor

    def __init__(self, settings: Settings, n_series: int, n_fielded: int, length: int, n_classes: int) -> None:
        super().__init__()
        model, self.members, self.n_fielded = settings.model, settings.model.members, n_fielded
        self.inputs = Inputs(settings, n_series, n_fielded)
        n_extra = self.inputs.uses_series * (_SHAPE_CHANNELS * n_fielded + 1)
        self.geometry: Geometry
        self.stem: nn.Module
        self.detail: nn.Module | None = None
        n_detail = 0
        if model.form == "band":
            self.geometry = BandGeometry(self.members, [2, 5], pools=True)
            n_channels = self.inputs.n_band_channels + n_extra
            self.stem = self.geometry.pointwise(n_channels, model.encode_channels[0])
        else:
            self.geometry = SquareGeometry(self.members)
            n_channels = self.inputs.n_series_channels + n_extra
            patch = -(-length // _MAX_CELLS)
            n_detail = 2 * model.encode_channels[0] * self.inputs.uses_series
            self.detail = self.geometry.pointwise(n_channels, n_detail) if n_detail else None
            self.stem = SquareStem(self.geometry, self.inputs, n_detail, patch, model.encode_channels[0])
        self.standardise = Standardise(n_channels)
        self.encoder = Encoder(self.geometry, model)
        widths = [self.encoder.widths[-1], *(2 * width for width in model.decode_channels)]
        self.neck = nn.ModuleList(map(self.geometry.pointwise, widths, widths[1:]))
        self.head = Conv(self.members, 2 * widths[-1], n_classes, gain=0.1)
        n_pooled = (3 + _QUARTERS) * (n_detail + sum(self.encoder.block_widths) + widths[-1])
        self.register_buffer("typical", torch.zeros(n_fielded, 1, length))
        self.register_buffer("variation", torch.ones(n_fielded, 1, length))
        self.register_buffer("ridge_weight", torch.zeros(self.members, n_pooled, n_classes))
        self.register_buffer("ridge_bias", torch.zeros(self.members, 1, n_classes))

    def fit_timestamps(self, samples: Tensor) -> None:
        """Each timestamp's mean and spread: classes can differ by far less than a series varies along itself."""
        spread, self.typical = torch.std_mean(samples[: self.n_fielded], 1, correction=0, keepdim=True)
        self.variation = spread + 0.1 * spread.mean(-1, keepdim=True) + 1e-6

    def forward(self, samples: Tensor, warp: Tensor | None = None, gain: Tensor | None = None) -> Tensor:
        """Training varies each sample by a `warp` (batch, time) of its timestamps and a `gain` (batch, 1)."""
        return self._logits(self._activations(samples, warp, gain)[-1])

    def pooled(self, samples: Tensor) -> tuple[Tensor, Tensor]:
        """The trained head's logits, and what the ridge head reads: (members, batch, features)."""
        activations = self._activations(samples)
        summaries = []
        for x in activations:
            quarters = nn.functional.adaptive_avg_pool1d(x.flatten(0, 1), _QUARTERS).unflatten(0, x.shape[:2])
            summaries += [x.mean(-1), x.amax(-1), x.sign().mean(-1), *quarters.unbind(-1)]
        return self._logits(activations[-1]), torch.cat(summaries, 1).mT

    def probabilities(self, logits: Tensor, pooled: Tensor) -> Tensor:
        """Both heads' mean, (members, batch, classes)."""
        return (logits.softmax(-1) + torch.baddbmm(self.ridge_bias, pooled, self.ridge_weight).softmax(-1)) / 2

    def _logits(self, last: Tensor) -> Tensor:
        return self.head(torch.cat([last.mean(-1), last.amax(-1)], 1).float()).mT

    def channels(self, samples: Tensor, warp: Tensor | None = None) -> tuple[Tensor | None, Tensor | None]:
        """The standardised images and series that the stem reads. `warp` picks the timestamp at each position."""

        def warped(x: Tensor) -> Tensor:
            return x if warp is None else x.gather(-1, warp.expand_as(x))

        channels = [self._shape(samples)] if self.inputs.uses_series else []
        if not isinstance(self.stem, SquareStem):
            return None, warped(self.standardise(torch.cat([*channels, self.inputs.band(samples)])))
        series = warped(self.standardise(torch.cat([*channels, self.inputs.series(samples)]))) if channels else None
        return self.stem.image(warped(samples), self.inputs), series

    def _activations(self, samples: Tensor, warp: Tensor | None = None, gain: Tensor | None = None) -> list[Tensor]:
        """Each block's output and the neck's, as (members, channels, batch, positions)."""
        image, series = self.channels(samples, warp)
        if series is not None and gain is not None:
            series = series * gain
        is_square = isinstance(self.stem, SquareStem)
        with mixed_precision(self, samples):
            series = None if series is None else series.unsqueeze(0)
            details = []
            if self.detail is not None:  # patches would blur what only the full resolution shows
                series = self.detail(series).relu()
                details.append(series)
            x = self.stem(image, series) if is_square else self.stem(series)
            (*_, x), computed = self.encoder(x)
            for layer in self.neck:
                x = layer(x).relu()
        return [*details, *(x.flatten(2, 3).mT if is_square else x for x in (*computed, x))]

    def _shape(self, samples: Tensor) -> Tensor:
        """Position, departure from the typical series and its slope, and curvature at three scales."""
        values = samples[: self.n_fielded]
        departure = ((values - self.typical) / self.variation).clamp(-10, 10)
        around = Band((-1, -2, -4, 1, 2, 4)).at_j(values).movedim(-2, 0)
        curvature = (around[:3] + around[3:] - 2 * values).flatten(0, 1)
        position = torch.linspace(0, 1, values.shape[-1], device=values.device).expand(1, *values.shape[1:])
        return torch.cat([position, departure, departure.diff(prepend=departure[..., :1]), curvature])
