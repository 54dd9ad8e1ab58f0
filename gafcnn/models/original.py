"""The network of Eliot Walt's gaf-cnn, trained on the mean squared error of its images."""

import itertools
import math
from collections.abc import Sequence

import torch
from torch import nn
from torch.nn import functional

from gafcnn.errors import GafcnnError
from gafcnn.fields import Columns, Square
from gafcnn.fields.targets import TargetField
from gafcnn.models.blocks import MakeBlock
from gafcnn.models.inputs import Inputs
from gafcnn.models.layers import mixed_precision
from gafcnn.models.network import NETWORK
from gafcnn.models.row_networks import Batch, Output, RowNetwork


class _Layers:
    def spatial(self, n_in: int, n_out: int, groups: int = 1) -> nn.Module:
        return nn.Sequential(nn.BatchNorm2d(n_in), nn.ReLU(), nn.Conv2d(n_in, n_out, 3, padding=1, groups=groups))

    def pointwise(self, n_in: int, n_out: int) -> nn.Module:
        return nn.Conv2d(n_in, n_out, 1)

    def growth(self, channels: int) -> int:
        return channels


class OriginalNetwork(RowNetwork):
    image_weight, series_weight = 1.0, 0.0

    def __init__(
        self,
        inputs: Inputs,
        target_field: TargetField,
        n_targets: int,
        window: int,
        encode_channels: Sequence[int],
        decode_channels: Sequence[int],
        make_block: MakeBlock,
        depth: int,
    ) -> None:
        super().__init__(target_field, 1, window, inputs.causal)
        # The first pool halves the image. Each later stage halves it rounding up, then halves it again.
        smallest = 2 * (2 * 4 ** (len(encode_channels) - 1) + 1) // 3
        if self.window < smallest:
            raise GafcnnError(
                f"model=original with {len(encode_channels)} encode_channels pools an image of {self.window} "
                f"timestamps away. Set dataset.n_timestamps to {smallest} or more, or use fewer encode_channels."
            )
        self.off_diagonals = self.window - 1
        self.inputs = inputs
        first = nn.Conv2d(self.inputs.n_field_channels, encode_channels[0], 5, padding=2)
        self.encoder = nn.Sequential(first, nn.ReLU(), nn.MaxPool2d(2))
        for n_in, n_out in itertools.pairwise(encode_channels):
            block = make_block(_Layers(), n_in, depth)
            halve = nn.Conv2d(block.out_channels, n_out, 3, stride=2, padding=1)
            self.encoder.extend([block, halve, nn.ReLU(), nn.MaxPool2d(2)])
        widths = [encode_channels[-1], *decode_channels, self.target_field.n_channels * n_targets]
        layers: list[nn.Module] = []
        for n_in, n_out in itertools.pairwise(widths):
            layers += [nn.ConvTranspose2d(n_in, n_out, 4, stride=2, padding=1), nn.ReLU()]
        self.decoder = nn.Sequential(*layers[:-1])
        doubling = 2 ** (len(widths) - 1)
        if doubling > max(4 * self.window, 16):
            raise GafcnnError(
                f"model=original with {len(decode_channels)} decode_channels enlarges one pixel to {doubling}, "
                f"far past an image of {self.window} timestamps. Use fewer, or a larger dataset.n_timestamps."
            )
        self.upsampled = math.ceil(self.window / doubling)

    def forward(self, batch: Batch) -> Output:
        image = self.inputs.fields(batch.windows, Square())
        image = image.transpose(0, 1).contiguous(memory_format=torch.channels_last)
        with mixed_precision(self, image):
            image = self.decoder(functional.interpolate(self.encoder(image), self.upsampled))
        entries = Columns(batch.columns).of_image(image[..., : self.window, : self.window].float())
        field = entries.transpose(0, 1).unflatten(0, (self.target_field.n_channels, 1, -1))
        return Output({NETWORK: self.target_field.invert(field[..., 0, :])}, field)
