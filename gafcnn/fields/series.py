"""What happens to a series before it is encoded: resizing and scaling."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional


def resize(series: Tensor, size: int) -> Tensor:
    """Shrinks the last axis by averaging `size` nearly equal pieces, or stretches it by linear interpolation."""
    length = series.shape[-1]
    if size == length:
        return series
    if size > length:
        stretched = functional.interpolate(series.reshape(-1, 1, length), size, mode="linear", align_corners=True)
        return stretched.view(*series.shape[:-1], size)
    widths = torch.from_numpy(np.diff(np.linspace(0, length, size + 1).astype(np.int64))).to(series.device)
    piece = torch.repeat_interleave(widths, output_size=length)
    return series.new_zeros(*series.shape[:-1], size).index_add_(-1, piece, series).div_(widths)


def scale_between(
    series: Tensor, value_range: tuple[float, float], bounds: tuple[Tensor, Tensor] | None = None
) -> Tensor:
    """Maps `bounds`, by default each series' own minimum and maximum, to `value_range`."""
    low, high = bounds or (series.amin(-1, keepdim=True), series.amax(-1, keepdim=True))
    span = torch.where(high > low, high - low, 1.0)
    return (series - low).div_(span).mul_(value_range[1] - value_range[0]).add_(value_range[0])
