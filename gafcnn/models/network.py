"""What every network offers, whatever it predicts."""

import numpy as np
from torch import Tensor, nn

from gafcnn.models.windows import Series

NETWORK = "network"  # the component that the encoder and its trained head make


class Network(nn.Module):
    members: int
    context = (0, 0)  # how many rows before and after its place a prediction can depend on
    places_at_once = 1024  # a share of a long job that is worth a core of its own

    def predict(self, series: Series, places: np.ndarray, batch_size: int) -> dict[str, Tensor]:
        """Each component's (members, outputs, places). Rows must rise."""
        raise NotImplementedError
