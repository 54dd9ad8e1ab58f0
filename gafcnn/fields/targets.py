"""The fields that a network predicts: only encodings whose diagonal returns any value, sign included."""

from dataclasses import dataclass

import torch
from torch import Tensor

from gafcnn.errors import GafcnnError
from gafcnn.fields.gramian import gadf, gasf, invert_gasf, level
from gafcnn.fields.pairing import Pairing

# A target's training range, [0, 1], is moved here: far from zero, where the inverse is ill-conditioned.
_LOW, _SPAN = 0.5, 0.4


@dataclass(frozen=True)
class TargetField:
    name: str

    def __post_init__(self) -> None:
        if self.name not in ("gasf", "rgb"):
            raise GafcnnError(
                f"transform.y_transformation={self.name} cannot be inverted to the target's values. Use gasf or rgb."
            )

    @property
    def n_channels(self) -> int:
        return 1 if self.name == "gasf" else 3

    @property
    def slope(self) -> float:
        """About how far the diagonal moves as the series crosses its training range."""
        return _SPAN * (4 * (_LOW + _SPAN / 2) if self.name == "gasf" else 1)

    def encode(self, series: Tensor, pairing: Pairing) -> Tensor:
        """The entries, with the channels as a new first axis. The last channel is the one that `invert` reads."""
        series = _LOW + _SPAN * series
        if self.name == "gasf":
            return gasf(series, pairing, floor=_LOW).unsqueeze(0)
        return torch.stack([gasf(series, pairing), gadf(series, pairing), level(series, pairing)])

    def invert(self, diagonal: Tensor) -> Tensor:
        """The series from the diagonal's entries, shaped (channels, ...)."""
        series = invert_gasf(diagonal[-1], floor=_LOW) if self.name == "gasf" else diagonal[-1]
        return (series - _LOW) / _SPAN
