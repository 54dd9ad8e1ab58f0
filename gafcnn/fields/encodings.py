"""The named encodings: each is a list of channels, and each channel one field."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor

from gafcnn.config import TransformSettings
from gafcnn.errors import look_up
from gafcnn.fields.gramian import gadf, gasf, level
from gafcnn.fields.markov import MarkovChain, mtf
from gafcnn.fields.pairing import Pairing, Square
from gafcnn.fields.recurrence import recurrence
from gafcnn.fields.series import resize, scale_between

_LARGE = 64
# Fields that need no settings. "gasf", "mtf", "recurrence" and "zero" are channels too.
PLAIN_FIELDS: dict[str, Callable[[Tensor, Pairing], Tensor]] = {"gadf": gadf, "level": level}
ENCODINGS = {
    "gasf": ("gasf",),
    "gadf": ("gadf",),
    "rgb": ("gasf", "gadf", "third"),
    "mtf": ("mtf",),
    "recurrence": ("recurrence",),
    "gaf_mtf": ("gasf", "mtf"),
}


@dataclass(frozen=True)
class Encoding:
    channels: tuple[str, ...]
    n_bins: int = 8
    threshold: float | None = None
    floor: float | None = None  # see `gasf`

    @classmethod
    def named(
        cls, name: str, third_channel: str = "zero", n_bins: int = 8, threshold: float | None = None
    ) -> "Encoding":
        channels = tuple(third_channel if it == "third" else it for it in look_up("encoding", name, ENCODINGS))
        return cls(channels, n_bins, threshold)

    @classmethod
    def of_inputs(cls, transform: TransformSettings) -> "Encoding":
        return cls.named(transform.x_transformation, transform.third_channel, transform.n_bins, transform.threshold)

    def entries(self, series: Tensor, pairing: Pairing, chain: MarkovChain | None = None) -> list[Tensor]:
        """Each channel's entries, for series that are already scaled. A zero channel is left out."""
        return [self._field(channel, series, pairing, chain) for channel in self.channels if channel != "zero"]

    def images(
        self,
        series: Tensor,
        image_size: int | None = None,
        value_range: tuple[float, float] | None = None,
        bounds: tuple[Tensor, Tensor] | None = None,
        out: Tensor | None = None,
    ) -> Tensor:
        """Series (..., N) to images (..., channels, size, size), written into `out` if that is given.

        After shrinking, `bounds` (by default each series' own extremes) are scaled to `value_range`, if there is one.
        """
        size = image_size or series.shape[-1]
        scaled = resize(series, size)
        if value_range is not None:
            scaled = scale_between(scaled, value_range, bounds)
        if out is None:
            out = series.new_empty(*series.shape[:-1], len(self.channels), size, size)
        for channel, image in zip(self.channels, out.unbind(-3), strict=True):
            # Into one channel of several, torch multiplies sample by sample, which pays only for large images.
            direct = Square(image if image.is_contiguous() or size >= _LARGE else None)
            if channel == "zero":
                image.zero_()
            elif channel == "mtf":  # counts the steps of the series itself, not of its averages
                image.copy_(mtf(series, direct, self.n_bins, size))
            else:
                image.copy_(self._field(channel, scaled, direct))
        return out

    def _field(self, channel: str, series: Tensor, pairing: Pairing, chain: MarkovChain | None = None) -> Tensor:
        if channel == "mtf":
            return mtf(series, pairing, self.n_bins, chain=chain)
        if channel == "recurrence":
            return recurrence(series, pairing, self.threshold)
        if channel == "gasf":
            return gasf(series, pairing, self.floor)
        return PLAIN_FIELDS[channel](series, pairing)
