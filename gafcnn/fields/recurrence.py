"""Recurrence plots: the distance between xi and xj."""

import torch
from torch import Tensor

from gafcnn.fields.pairing import SQUARE, Pairing


def recurrence(series: Tensor, pairing: Pairing = SQUARE, threshold: float | None = None) -> Tensor:
    """The distances, or with `threshold`, 1 where the distance is below it and 0 elsewhere."""
    distances = torch.sub(pairing.at_i(series), pairing.at_j(series), out=pairing.out).abs_()
    return distances if threshold is None else distances.lt_(threshold)
