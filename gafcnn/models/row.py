"""A second opinion from each row alone. Where events are few, a network that sees their context can memorise them."""

import torch
from torch import Tensor, nn

from gafcnn.models.geometry import Geometry
from gafcnn.models.layers import Conv

_WIDTH = 32


class RowHead(nn.Module):
    """Maps (channels, batch, time) to each target's departure from its mean, (members, targets, batch, time).

    `share` is how much of each target's prediction it supplies, and `std` the targets' scale. Training sets both.
    """

    share: Tensor
    std: Tensor

    def __init__(self, geometry: Geometry, n_channels: int, n_targets: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            geometry.pointwise(n_channels, _WIDTH),
            nn.ReLU(),
            geometry.pointwise(_WIDTH, _WIDTH),
            nn.ReLU(),
            Conv(geometry.members, _WIDTH, n_targets, gain=0.1),
        )
        self.register_buffer("share", torch.zeros(n_targets, 1, 1))
        self.register_buffer("std", torch.ones(n_targets, 1, 1))

    def forward(self, channels: Tensor) -> Tensor:
        return self.std * self.layers(channels.unsqueeze(0))
