"""What the training loop needs of a task."""

from collections.abc import Iterator
from typing import Any, Protocol

from torch import Tensor, nn


class Task(Protocol):
    score_name: str
    tolerance: float  # by what share a validation score may exceed the lowest, and still be only noise

    @property
    def network(self) -> nn.Module: ...

    def default_steps_per_epoch(self) -> int: ...

    def batches(self, steps: int, batch_size: int) -> Iterator[tuple[Tensor, ...]]:
        """Random batches, drawn from torch's generators, on the training device."""

    def loss(self, network: nn.Module, batch: tuple[Tensor, ...]) -> Tensor:
        """`network` is the task's own, or a wrapper that shares its gradients between processes."""

    def validate(self, network: Any) -> float:
        """The score of a copy of the network on each member's held-out rows. Lower is better."""
