"""The square network's first layer."""

from torch import Tensor, nn

from gafcnn.fields import Square
from gafcnn.models.geometry import Geometry, pad_to_multiple
from gafcnn.models.inputs import Inputs, Standardise


class SquareStem(nn.Module):
    """A convolution whose stride is its size, `patch`, from the field images to (members, width, cells, cells, batch).

    A series channel stands for the image (xi + xj) / 2. That image is never built: convolving it is the same as
    convolving the series and adding the result along rows and columns.
    """

    def __init__(self, geometry: Geometry, inputs: Inputs, n_series_channels: int, patch: int, width: int) -> None:
        super().__init__()
        self.patch = patch
        self.standardise = Standardise(inputs.n_field_channels)
        self.of_image = geometry.pointwise(inputs.n_field_channels * patch**2, width) if inputs.uses_fields else None
        self.of_series = geometry.pointwise(n_series_channels * patch, 2 * width) if inputs.uses_series else None

    def image(self, windows: Tensor, inputs: Inputs) -> Tensor | None:
        """The standardised fields, (channels, batch, N, N), if the network reads any."""
        return self.standardise(inputs.fields(windows, Square())) if inputs.uses_fields else None

    def forward(self, image: Tensor | None, series: Tensor | None) -> Tensor:
        """`series` is (members or 1, channels, batch, N)."""
        terms = []
        if image is not None and self.of_image is not None:
            patches = self._cut(self._cut(image, 3), 2).permute(0, 3, 5, 2, 4, 1)
            terms.append(self.of_image(patches.flatten(0, 2).unsqueeze(0)))
        if series is not None and self.of_series is not None:
            pieces = self._cut(series, 3).permute(0, 1, 4, 3, 2)
            along_rows, along_columns = self.of_series(pieces.flatten(1, 2)).chunk(2, 1)
            terms.append(along_rows.unsqueeze(3) + along_columns.unsqueeze(2))
        return sum(terms[1:], terms[0])

    def _cut(self, x: Tensor, axis: int) -> Tensor:
        return pad_to_multiple(x, axis, self.patch).unflatten(axis, (-1, self.patch))
