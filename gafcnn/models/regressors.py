"""The square and band networks for regression: windows of features in, entries of the targets' fields out."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from gafcnn.config import Settings
from gafcnn.fields import Columns, level
from gafcnn.fields.targets import TargetField
from gafcnn.models.drift import Drift
from gafcnn.models.geometry import BandGeometry, SquareGeometry
from gafcnn.models.inputs import LAGS, Inputs, Standardise
from gafcnn.models.layers import Conv, mixed_precision
from gafcnn.models.linear import LinearPath
from gafcnn.models.row import RowHead
from gafcnn.models.stems import SquareStem
from gafcnn.models.trunk import Decoder, Encoder

_INPUT_NOISE = 0.15
_PATCH = 4


@dataclass(frozen=True)
class Tiling:
    """How windows cover a series for prediction. Each yields `stride` rows, after `lead` and before `trail` others.

    The series is covered once for each of `shifts`, and the passes are averaged.
    """

    stride: int
    lead: int = 0
    trail: int = 0
    shifts: tuple[int, ...] = (0,)

    @property
    def length(self) -> int:
        return self.lead + self.stride + self.trail


class FieldRegressor(nn.Module):
    """Maps (series, batch, halo + time + halo) to the targets' fields at `columns` (see `fields.Columns`).

    The result is (field channels, members, targets, batch, len(columns), time). Row 0 of `columns` is the diagonal.
    Training also passes each window's `age` (see `Drift`), and then gets any `RowHead`s as further members.
    """

    halo = (0, 0)
    off_diagonals = 0  # how many other rows of `columns` a training step draws
    image_weight, series_weight = 0.0, 1.0

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.members, self.window = settings.model.members, settings.dataset.n_timestamps
        self.causal = settings.dataset.is_causal
        self.target_field = TargetField(settings.transform.y_transformation)

    @property
    def sees_whole_window(self) -> bool:
        """Whether a row's output depends on later rows of its window even when `causal` is set."""
        return True

    def tiling(self, typical_length: int) -> Tiling:
        if self.causal:
            return Tiling(stride=1, lead=self.window - 1)
        margin = self.window // 10
        stride = self.window - 2 * margin
        return Tiling(stride, margin, margin, shifts=tuple(dict.fromkeys((0, min(stride // 2 + 2, stride - 1)))))

    def context(self) -> tuple[int, int]:
        """How many rows before and after it a row's prediction can depend on."""
        return self.halo[0] + self.window - 1, self.halo[1] + (0 if self.causal else self.window - 1)

    def invert(self, entries: Tensor) -> Tensor:
        """(members, targets, batch, time), on the targets' unit scale."""
        return self.target_field.invert(entries[..., 0, :])


class CorrectedLinear(FieldRegressor):
    """The output is the field of the linear path's series, plus the encoder-decoder's correction."""

    centre: Tensor
    spread: Tensor

    def __init__(self, settings: Settings, n_series: int, n_fielded: int, n_targets: int, shared_chain: bool) -> None:
        super().__init__(settings)
        self.inputs = Inputs(settings, n_series, n_fielded, shared_chain)
        self.linear = LinearPath(self.members, n_series, n_fielded, n_targets, self.causal)
        if self.inputs.uses_series:
            self.halo = (self.linear.before, self.linear.after)
        else:
            self.halo = (max(LAGS), 0 if self.causal else max(LAGS))
        self.n_outputs = self.target_field.n_channels * n_targets
        self.output = Conv(self.members, settings.model.decode_channels[-1], self.n_outputs, gain=0.1)
        self.row: RowHead | None = None
        self.register_buffer("centre", torch.ones(n_targets, 1, 1))
        self.register_buffer("spread", torch.ones(n_targets, 1, 1))

    def channels(self, windows: Tensor) -> Any:
        """The standardised input of the encoder."""
        raise NotImplementedError

    def hidden(self, channels: Any, columns: Columns, age: Tensor | None) -> Tensor:
        """The decoder's last layer, (members, channels, batch, len(columns), time)."""
        raise NotImplementedError

    def forward(self, windows: Tensor, columns: Tensor, age: Tensor | None = None) -> Tensor:
        pairing = Columns(columns)
        channels = self.channels(windows)
        hidden = self.hidden(channels, pairing, age)
        with mixed_precision(self, hidden):
            correction = self.output(hidden)
        correction = correction.float().unflatten(1, (self.target_field.n_channels, -1)).transpose(0, 1)
        if self.inputs.uses_series:
            base, beyond = self.linear(windows)
        else:
            base = self.centre.expand(self.members, -1, windows.shape[1], columns.shape[1])
        scale = (self.spread * self.target_field.slope).unsqueeze(-1)
        if self.row is not None:
            alone = self.centre + self.row(self.inputs.of_row(channels)) + beyond
            if age is None:
                base, scale = base.lerp(alone, self.row.share), scale * (1 - self.row.share.unsqueeze(-1))
            else:
                base, correction = torch.cat([base, alone]), torch.cat([correction, torch.zeros_like(correction)], 1)
        return torch.addcmul(self.target_field.encode(base, pairing), correction, scale)

    def _near(self, windows: Tensor) -> tuple[Tensor, slice]:
        """The windows with only as much halo as the lags need, and where the window proper lies in them."""
        before, after = (min(side, max(LAGS)) for side in self.halo)
        near = windows[..., self.halo[0] - before : windows.shape[-1] - self.halo[1] + after]
        return near, slice(before, near.shape[-1] - after)

    def _with_noise(self, channels: Tensor) -> Tensor:
        """One offset for each channel of each window, as a drifting sensor would give."""
        if not self.training:
            return channels
        shape = (*channels.shape[:2], *[1] * (channels.dim() - 2))
        return channels.add_(torch.randn(shape, device=channels.device), alpha=_INPUT_NOISE)


class BandRegressor(CorrectedLinear):
    """Convolves the fields' near diagonals along time, and predicts the main diagonal of the targets' fields."""

    def __init__(self, settings: Settings, n_series: int, n_fielded: int, n_targets: int) -> None:
        # A chain fitted to each window would make a row's prediction depend on where its window starts.
        super().__init__(settings, n_series, n_fielded, n_targets, shared_chain=True)
        model = settings.model
        # A tap that reaches much further would mostly read a training window's padding.
        widest = max(self.window // (8 if self.causal else 4), 1)
        dilations = [2**power for power in range(widest.bit_length())]
        self.geometry = BandGeometry(self.members, dilations, pools=False, causal=self.causal)
        self.standardise = Standardise(self.inputs.n_band_channels)
        self.stem = self.geometry.pointwise(self.inputs.n_band_channels, model.encode_channels[0])
        self.drift = Drift(self.members, model.encode_channels[0])
        self.encoder = Encoder(self.geometry, model)
        self.decoder = Decoder(self.geometry, self.encoder.widths, model.decode_channels)
        # A forecast has its linear path to fall back on, and one network alone is the choice for speed.
        if self.inputs.uses_series and not settings.dataset.horizon and self.members > 1:
            self.row = RowHead(self.geometry, self.inputs.n_row_channels, n_targets)

    @property
    def sees_whole_window(self) -> bool:
        return False

    def tiling(self, typical_length: int) -> Tiling:
        reach = self.geometry.reach
        return Tiling(stride=min(typical_length, 1024), lead=reach, trail=0 if self.causal else reach)

    def context(self) -> tuple[int, int]:
        tiling = self.tiling(1)
        return self.halo[0] + tiling.lead, self.halo[1] + tiling.trail

    def channels(self, windows: Tensor) -> Tensor:
        near, proper = self._near(windows)
        return self._with_noise(self.standardise(self.inputs.band(near)[..., proper]))

    def hidden(self, channels: Tensor, columns: Columns, age: Tensor | None) -> Tensor:
        with mixed_precision(self, channels):
            x = self.drift(self.stem(channels.unsqueeze(0)), age)
            return self.decoder(self.encoder(x)[0]).unsqueeze(-2)


class SquareRegressor(CorrectedLinear):
    """Image to image. The full-resolution layers are 1×1, so only the pixels that are asked for are computed."""

    off_diagonals = 1
    image_weight = 0.1

    def __init__(self, settings: Settings, n_series: int, n_fielded: int, n_targets: int) -> None:
        super().__init__(settings, n_series, n_fielded, n_targets, shared_chain=False)
        model, geometry = settings.model, SquareGeometry(self.members)
        *coarse, width = model.decode_channels
        self.stem = SquareStem(geometry, self.inputs, self.inputs.n_series_channels, _PATCH, model.encode_channels[0])
        self.standardise = Standardise(self.inputs.n_series_channels)
        self.encoder = Encoder(geometry, model)
        self.decoder = Decoder(geometry, self.encoder.widths, tuple(coarse or [width]))
        self.from_decoder = geometry.pointwise((coarse or [width])[-1], width)
        self.from_pixels = geometry.pointwise(self.inputs.n_field_channels + self.inputs.n_series_channels, width)
        self.drift = Drift(self.members, width)
        self.mix = geometry.pointwise(width, width)

    def channels(self, windows: Tensor) -> tuple[Tensor | None, Tensor | None]:
        near, proper = self._near(windows)
        image = self.stem.image(near[..., proper], self.inputs)
        if not self.inputs.uses_series:
            return image, None
        return image, self._with_noise(self.standardise(self.inputs.series(near)[..., proper]))

    def hidden(self, channels: tuple[Tensor | None, Tensor | None], columns: Columns, age: Tensor | None) -> Tensor:
        image, series = channels
        pixels = []
        if image is not None:
            pixels.append(columns.of_image(image))
        if series is not None:
            pixels.append(level(series, columns))
        with mixed_precision(self, columns.columns):
            cells = self.decoder(self.encoder(self.stem(image, None if series is None else series.unsqueeze(0)))[0])
            time = torch.arange(self.window, device=columns.columns.device)
            cell_of_pixel = time // _PATCH * cells.shape[3] + columns.columns // _PATCH
            context = self.from_decoder(cells.flatten(2, 3).index_select(2, cell_of_pixel.flatten()))
            context = self.drift(context.unflatten(2, cell_of_pixel.shape).movedim(-1, 2), age)
            return self.mix((self.from_pixels(torch.cat(pixels).unsqueeze(0)) + context).relu()).relu()
