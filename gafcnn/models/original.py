"""The network of Eliot Walt's gaf-cnn, trained on the mean squared error of its images."""

import itertools

import torch
from torch import Tensor, nn
from torch.nn import functional

from gafcnn.config import Settings
from gafcnn.errors import GafcnnError
from gafcnn.fields import Columns, Square
from gafcnn.models.blocks import block_named
from gafcnn.models.inputs import Inputs
from gafcnn.models.layers import mixed_precision
from gafcnn.models.regressors import FieldRegressor


class _Layers:
    def spatial(self, n_in: int, n_out: int, groups: int = 1) -> nn.Module:
        return nn.Sequential(nn.BatchNorm2d(n_in), nn.ReLU(), nn.Conv2d(n_in, n_out, 3, padding=1, groups=groups))

    def pointwise(self, n_in: int, n_out: int) -> nn.Module:
        return nn.Conv2d(n_in, n_out, 1)

    def growth(self, channels: int) -> int:
        return channels


class OriginalRegressor(FieldRegressor):
    image_weight, series_weight = 1.0, 0.0

    def __init__(self, settings: Settings, n_series: int, n_fielded: int, n_targets: int) -> None:
        super().__init__(settings)
        model = settings.model
        if model.members != 1 or model.inputs != "fields":
            raise GafcnnError("model=original is one network that reads fields: members=1 and inputs=fields.")
        # The first pool halves the image. Each later stage halves it rounding up, then halves it again.
        smallest = 2 * (2 * 4 ** (len(model.encode_channels) - 1) + 1) // 3
        if self.window < smallest:
            raise GafcnnError(
                f"model=original with {len(model.encode_channels)} encode_channels pools an image of {self.window} "
                f"timestamps away. Set dataset.n_timestamps to {smallest} or more, or use fewer encode_channels."
            )
        self.off_diagonals = self.window - 1
        self.inputs = Inputs(settings, n_series, n_fielded)
        first = nn.Conv2d(self.inputs.n_field_channels, model.encode_channels[0], 5, padding=2)
        self.encoder = nn.Sequential(first, nn.ReLU(), nn.MaxPool2d(2))
        for n_in, n_out in itertools.pairwise(model.encode_channels):
            block = block_named(model.encode_block_type)(_Layers(), n_in, model.encode_block_dim)
            halve = nn.Conv2d(block.out_channels, n_out, 3, stride=2, padding=1)
            self.encoder.extend([block, halve, nn.ReLU(), nn.MaxPool2d(2)])
        widths = [model.encode_channels[-1], *model.decode_channels, self.target_field.n_channels * n_targets]
        layers: list[nn.Module] = []
        for n_in, n_out in itertools.pairwise(widths):
            layers += [nn.ConvTranspose2d(n_in, n_out, 4, stride=2, padding=1), nn.ReLU()]
        self.decoder = nn.Sequential(*layers[:-1])
        doubling = 2 ** (len(widths) - 1)
        if doubling > max(4 * self.window, 16):
            raise GafcnnError(
                f"model=original with {len(model.decode_channels)} decode_channels enlarges one pixel to {doubling}, "
                f"far past an image of {self.window} timestamps. Use fewer, or a larger dataset.n_timestamps."
            )
        self.upsampled = -(-self.window // doubling)

    def forward(self, windows: Tensor, columns: Tensor, age: Tensor | None = None) -> Tensor:
        image = self.inputs.fields(windows, Square()).transpose(0, 1).contiguous(memory_format=torch.channels_last)
        with mixed_precision(self, image):
            image = self.decoder(functional.interpolate(self.encoder(image), self.upsampled))
        entries = Columns(columns).of_image(image[..., : self.window, : self.window].float())
        return entries.transpose(0, 1).unflatten(0, (self.target_field.n_channels, 1, -1))
