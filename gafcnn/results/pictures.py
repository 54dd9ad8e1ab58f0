"""Fields as pictures."""

import math
from pathlib import Path

import numpy as np

from gafcnn.files import atomic_write

_SIGNED = ("gasf", "gadf", "level")
_SMALLEST_SIDE = 256


def colours(image: np.ndarray, channels: tuple[str, ...]) -> np.ndarray:
    """(channels, N, N) to (N, N, 3) in [0, 1]. Three channels are red, green and blue; one gets a colour map."""
    from matplotlib import colormaps

    unit = np.stack(
        [(it + 1) / 2 if name in _SIGNED else it / max(it.max(), 1) for it, name in zip(image, channels, strict=True)]
    )
    if len(channels) == 1:
        return colormaps["RdBu_r" if channels[0] in _SIGNED else "viridis"](unit[0])[..., :3]
    return np.pad(unit.clip(0, 1), [(0, 3 - len(channels)), (0, 0), (0, 0)]).transpose(1, 2, 0)


def save_picture(path: Path, image: np.ndarray, channels: tuple[str, ...]) -> None:
    from matplotlib.image import imsave

    zoom = math.ceil(_SMALLEST_SIDE / image.shape[-1])
    with atomic_write(path) as temporary:
        imsave(temporary, colours(image, channels).repeat(zoom, 0).repeat(zoom, 1), metadata={"Software": "gafcnn"})
