"""Gramian angular fields: a value x is read as the angle arccos x."""

import torch
from torch import Tensor

from gafcnn.fields.pairing import SQUARE, Pairing

# The slope of the diagonal, 2x² − 1, at x = 1: the field goes on past its bounds along this line.
EDGE_SLOPE = 4.0


def _cosine_and_sine(series: Tensor) -> tuple[Tensor, Tensor]:
    cosine = series.clamp(-1, 1)
    return cosine, ((1 - cosine) * (1 + cosine)).sqrt_()


def gasf(series: Tensor, pairing: Pairing = SQUARE, floor: float | None = None) -> Tensor:
    """The summation field, cos(φi + φj). Values outside [−1, 1] are clipped.

    With `floor`, values outside [floor, 1] continue the field linearly instead, and `invert_gasf` returns them.
    """
    if floor is None:
        cosine, sine = _cosine_and_sine(series)
        return pairing.product(torch.stack([cosine, -sine], -2), torch.stack([cosine, sine], -2))
    cosine, sine = _cosine_and_sine(series.clamp(min=floor))
    excess, ones = (series - cosine) * (EDGE_SLOPE / 2), torch.ones_like(series)
    return pairing.product(
        torch.stack([cosine, -sine, excess, ones], -2), torch.stack([cosine, sine, ones, excess], -2)
    )


def invert_gasf(diagonal: Tensor, floor: float = 0.0) -> Tensor:
    """The series whose `gasf(series, floor=floor)` has this diagonal. Values and gradients are always finite."""
    inside = diagonal.clamp(2 * floor**2 - 1, 1)
    square = ((inside + 1) / 2).clamp(min=torch.finfo(diagonal.dtype).tiny)
    return square.sqrt() + (diagonal - inside) / EDGE_SLOPE


def gadf(series: Tensor, pairing: Pairing = SQUARE) -> Tensor:
    """The difference field, sin(φi − φj). Values outside [−1, 1] are clipped."""
    cosine, sine = _cosine_and_sine(series)
    return pairing.product(torch.stack([sine, -cosine], -2), torch.stack([cosine, sine], -2))


def level(series: Tensor, pairing: Pairing = SQUARE) -> Tensor:
    """The field (xi + xj) / 2, whose diagonal is the series itself."""
    half = series / 2
    return torch.add(pairing.at_i(half), pairing.at_j(half), out=pairing.out)


def invert_rgb(image: Tensor) -> Tensor:
    """The series on [−1, 1], sign included, from the GASF and GADF in channels 0 and 1 of (..., channels, N, N).

    A constant series has a zero GADF, which leaves its sign open: it comes back positive.
    """
    summation, difference = image[..., 0, :, :], image[..., 1, :, :]
    diagonal = summation.diagonal(dim1=-2, dim2=-1).clamp(-1, 1)
    sine, size = ((1 - diagonal) / 2).sqrt(), ((1 + diagonal) / 2).sqrt()
    # G + s·sᵀ = x·xᵀ: the row of the largest value gives every sign relative to that value's.
    pivot = size.argmax(-1, keepdim=True)
    row = summation.take_along_dim(pivot.unsqueeze(-1), -2).squeeze(-2) + sine * sine.gather(-1, pivot)
    series = size.copysign(row)
    agreement = (sine.unsqueeze(-2) @ difference @ series.unsqueeze(-1)).squeeze(-1)
    rounding = torch.finfo(image.dtype).eps * series.shape[-1] ** 2
    return torch.where(agreement < -rounding, -series, series)
