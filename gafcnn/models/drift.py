"""Lets a network explain slow drift by when a row was recorded, rather than by whatever feature moved with it."""

import math

import torch
from torch import Tensor, nn

_GAIN = 4.0
_EVERY = 2


class Drift(nn.Module):
    """Shifts a layer in proportion to a training window's age. Prediction is for age zero: the latest rows.

    Only every other member has it, since on steady data it is one more way to memorise.
    """

    def __init__(self, members: int, channels: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(math.ceil(members / _EVERY), channels, 1))

    def forward(self, x: Tensor, age: Tensor) -> Tensor:
        """`x` is (members, channels, batch, ...), and `age` (batch,) is in training periods."""
        shift = x.new_zeros(x.shape[:3])
        shift[::_EVERY] = self.weight * (_GAIN * age)
        return x + shift.view(*shift.shape, *[1] * (x.dim() - 3))
