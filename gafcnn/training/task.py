"""What the training loop needs of a task."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from torch import Tensor, nn

from gafcnn.predictor.blend import Blend
from gafcnn.predictor.storage import Arrays


class Task(nn.Module):
    """Calling it on a batch gives the loss. Its only parameters are its network's."""

    network: Any
    score_name: str
    tolerance: float  # by what share a validation score may exceed the lowest, and still be only noise

    def fit_statistics(self, most_windows: int) -> None:
        """Sets what the network does not learn by gradient descent. A network that is trained further keeps its own."""
        raise NotImplementedError

    def default_steps_per_epoch(self) -> int:
        raise NotImplementedError

    def batches(self, steps: int, batch_size: int) -> Iterator[tuple[Tensor, ...]]:
        """Random batches, drawn from torch's generators, on the training device."""
        raise NotImplementedError

    def validate(self, network: Any) -> float:
        """The score of a copy of the network on each member's held-out examples. Lower is better."""
        raise NotImplementedError

    def finish(self) -> tuple[np.ndarray, np.ndarray, Arrays, Blend]:
        """Held-out members and examples, each component's (outputs, examples) for those pairs, and their blend."""
        raise NotImplementedError
