"""Encoders, and the decoder, in any geometry. They know nothing of what is predicted."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from gafcnn.models.blocks import MakeBlock
from gafcnn.models.geometry import Geometry


class Encoded(NamedTuple):
    stages: list[Tensor]  # what each stage passes on, from fine to coarse
    computed: list[Tensor]  # the activations that a closed-form head may pool


class Encoder(nn.Module):
    """Maps the stem's output to `Encoded`, whose tensors have these numbers of channels."""

    stage_widths: list[int]
    computed_widths: list[int]


class StagedEncoder(Encoder):
    """One block for each of the `widths`, each followed by a 1×1 transition."""

    def __init__(self, geometry: Geometry, widths: Sequence[int], make_block: MakeBlock, depth: int) -> None:
        super().__init__()
        self.geometry = geometry
        blocks = [make_block(geometry, width, depth) for width in widths]
        self.stage_widths = [*widths[1:], widths[-1]]
        self.computed_widths = [block.out_channels for block in blocks]
        self.blocks = nn.ModuleList(blocks)
        self.transitions = nn.ModuleList(map(geometry.pointwise, self.computed_widths, self.stage_widths))

    def forward(self, x: Tensor) -> Encoded:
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
        return Encoded(stages, computed)


ENCODERS: dict[str, Callable[[Geometry, Sequence[int], MakeBlock, int], Encoder]] = {"staged": StagedEncoder}


class Decoder(nn.Module):
    """One 1×1 layer for each width. Each joins the next finer encoder stage, and the last joins all that remain."""

    def __init__(self, geometry: Geometry, stage_widths: list[int], widths: Sequence[int]) -> None:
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
