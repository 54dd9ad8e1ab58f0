"""Heads that decode an encoder's stages to entries of the targets' fields, (members, outputs, batch, columns, time)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from gafcnn.fields import Columns, level
from gafcnn.models.encoders import Decoder
from gafcnn.models.geometry import Geometry
from gafcnn.models.inputs import Channels
from gafcnn.models.layers import Conv


class BandHead(nn.Module):
    """Gives the main diagonal alone."""

    def __init__(self, geometry: Geometry, stage_widths: list[int], widths: Sequence[int], n_outputs: int) -> None:
        super().__init__()
        self.decoder = Decoder(geometry, stage_widths, widths)
        self.output = Conv(geometry.members, widths[-1], n_outputs, gain=0.1)

    def forward(self, stages: list[Tensor], channels: Channels, columns: Columns) -> Tensor:
        return self.output(self.decoder(stages)).unsqueeze(-2)


class SquareHead(nn.Module):
    """The full-resolution layers are 1×1, so only the pixels that are asked for are computed."""

    def __init__(
        self, geometry: Geometry, stage_widths: list[int], widths: Sequence[int], n_outputs: int, n_in: int, patch: int
    ) -> None:
        super().__init__()
        self.patch, width, coarse = patch, widths[-1], widths[:-1] or widths
        self.decoder = Decoder(geometry, stage_widths, coarse)
        self.from_decoder = geometry.pointwise(coarse[-1], width)
        self.from_pixels = geometry.pointwise(n_in, width)
        self.mix = geometry.pointwise(width, width)
        self.output = Conv(geometry.members, width, n_outputs, gain=0.1)

    def forward(self, stages: list[Tensor], channels: Channels, columns: Columns) -> Tensor:
        pixels = []
        if channels.image is not None:
            pixels.append(columns.of_image(channels.image))
        if channels.series is not None:
            pixels.append(level(channels.series, columns))
        cells = self.decoder(stages)
        time = torch.arange(columns.columns.shape[1], device=cells.device)
        cell_of_pixel = time // self.patch * cells.shape[3] + columns.columns // self.patch
        context = self.from_decoder(cells.flatten(2, 3).index_select(2, cell_of_pixel.flatten()))
        context = context.unflatten(2, cell_of_pixel.shape).movedim(-1, 2)
        return self.output(self.mix((self.from_pixels(torch.cat(pixels).unsqueeze(0)) + context).relu()).relu())
