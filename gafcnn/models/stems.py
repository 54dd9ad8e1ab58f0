"""First layers: from `Channels` to the input of an encoder, in the band's or the square's geometry."""

from torch import Tensor, nn

from gafcnn.models.geometry import Geometry, pad_to_multiple
from gafcnn.models.inputs import Channels


class Stem(nn.Module):
    """Returns the encoder's input, and any activations at full resolution, which have `detail_widths` channels."""

    detail_widths: tuple[int, ...] = ()


class BandStem(Stem):
    def __init__(self, geometry: Geometry, n_channels: int, width: int) -> None:
        super().__init__()
        self.of_series = geometry.pointwise(n_channels, width)

    def forward(self, channels: Channels) -> tuple[Tensor, list[Tensor]]:
        assert channels.series is not None
        return self.of_series(channels.series.unsqueeze(0)), []


class SquareStem(Stem):
    """A convolution whose stride is its size, `patch`, from the field images to (members, width, cells, cells, batch).

    A series channel stands for the image (xi + xj) / 2. That image is never built: convolving it is the same as
    convolving the series and adding the result along rows and columns. With `n_details`, the series first pass a
    1×1 layer, as patches would blur what only the full resolution shows.
    """

    def __init__(
        self, geometry: Geometry, n_series: int, n_images: int, width: int, patch: int, n_details: int = 0
    ) -> None:
        super().__init__()
        self.patch, self.detail = patch, None
        if n_series and n_details:
            self.detail, self.detail_widths, n_series = geometry.pointwise(n_series, n_details), (n_details,), n_details
        self.of_image = geometry.pointwise(n_images * patch**2, width) if n_images else None
        self.of_series = geometry.pointwise(n_series * patch, 2 * width) if n_series else None

    def forward(self, channels: Channels) -> tuple[Tensor, list[Tensor]]:
        terms, details = [], []
        if channels.image is not None and self.of_image is not None:
            patches = self._cut(self._cut(channels.image, 3), 2).permute(0, 3, 5, 2, 4, 1)
            terms.append(self.of_image(patches.flatten(0, 2).unsqueeze(0)))
        if channels.series is not None and self.of_series is not None:
            series = channels.series.unsqueeze(0)
            if self.detail is not None:
                details.append(series := self.detail(series).relu())
            pieces = self._cut(series, 3).permute(0, 1, 4, 3, 2)
            along_rows, along_columns = self.of_series(pieces.flatten(1, 2)).chunk(2, 1)
            terms.append(along_rows.unsqueeze(3) + along_columns.unsqueeze(2))
        return sum(terms[1:], terms[0]), details

    def _cut(self, x: Tensor, axis: int) -> Tensor:
        return pad_to_multiple(x, axis, self.patch).unflatten(axis, (-1, self.patch))
