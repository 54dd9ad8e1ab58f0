"""Further opinions that a band network trains beside its encoder, and that its blend weighs.

Each maps the band's channels, (channels, batch, time), to the targets' departures from their means in standard
deviations, (members, targets, batch, time).
"""

from collections.abc import Callable

from torch import Tensor, nn

from gafcnn.models.geometry import Geometry
from gafcnn.models.inputs import Inputs
from gafcnn.models.layers import Conv

_WIDTH = 32


class SingleRow(nn.Module):
    """Sees each row alone. Where events are few, a network that sees their context can memorise them."""

    def __init__(self, geometry: Geometry, inputs: Inputs, n_targets: int) -> None:
        super().__init__()
        self.of_row = inputs.of_row
        self.layers = nn.Sequential(
            geometry.pointwise(inputs.n_row_channels, _WIDTH),
            nn.ReLU(),
            geometry.pointwise(_WIDTH, _WIDTH),
            nn.ReLU(),
            Conv(geometry.members, _WIDTH, n_targets, gain=0.1),
        )

    def forward(self, channels: Tensor) -> Tensor:
        return self.layers(self.of_row(channels).unsqueeze(0))


COMPONENTS: dict[str, Callable[[Geometry, Inputs, int], nn.Module]] = {"row": SingleRow}
