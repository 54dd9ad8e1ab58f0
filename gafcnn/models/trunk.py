"""The DenseNet encoder and decoder, in any geometry."""

import torch
from torch import Tensor, nn

from gafcnn.config import ModelSettings
from gafcnn.models.blocks import block_named
from gafcnn.models.geometry import Geometry


class Encoder(nn.Module):
    """One block for each entry of `encode_channels`, each followed by a 1×1 transition."""

    def __init__(self, geometry: Geometry, model: ModelSettings) -> None:
        super().__init__()
        self.geometry, widths = geometry, model.encode_channels
        make_block = block_named(model.encode_block_type)
        blocks = [make_block(geometry, width, model.encode_block_dim) for width in widths]
        self.widths = [*widths[1:], widths[-1]]
        self.block_widths = [block.out_channels for block in blocks]
        self.blocks = nn.ModuleList(blocks)
        self.transitions = nn.ModuleList(map(geometry.pointwise, self.block_widths, self.widths))

    def forward(self, x: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        """What each stage passes on, and what its block computed."""
        stages: list[Tensor] = []
        computed = []
        active = x.relu()
        for block, transition in zip(self.blocks, self.transitions, strict=True):
            if stages and self.geometry.pools:
                x = self.geometry.shrink(x)
                active = x.relu()
            computed.append(block(active))
            change = transition(computed[-1])
            x = x + change if x.shape == change.shape else change
            active = x.relu()
            stages.append(active)
        return stages, computed


class Decoder(nn.Module):
    """One 1×1 layer for each width. Each joins the next finer encoder stage, and the last joins all that remain."""

    def __init__(self, geometry: Geometry, stage_widths: list[int], widths: tuple[int, ...]) -> None:
        super().__init__()
        self.geometry = geometry
        *skips, n_in = stage_widths
        self.joins = [min(1, max(len(skips) - index, 0)) for index in range(len(widths))]
        self.joins[-1] += len(skips) - sum(self.joins)
        self.layers = nn.ModuleList()
        for width, joins in zip(widths, self.joins, strict=True):
            self.layers.append(geometry.pointwise(n_in + sum(skips.pop() for _ in range(joins)), width))
            n_in = width

    def forward(self, stages: list[Tensor]) -> Tensor:
        *skips, x = stages
        for layer, joins in zip(self.layers, self.joins, strict=True):
            parts = [x, *(skips.pop() for _ in range(joins))]
            x = layer(torch.cat([self.geometry.grow(part, parts[-1]) for part in parts], 1)).relu()
        return x
