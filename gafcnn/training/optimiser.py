"""AdamW on all of a network's weights as one vector.

For networks this small, that is several times quicker than updating each tensor, and it spares every run the
seconds that torch.optim spends importing the compiler.
"""

import torch
from torch import Tensor, nn

_BETAS = (0.9, 0.99)
_WARM_UP, _COOL_DOWN = 0.05, 0.7  # shares of the run


def as_one_vector(network: nn.Module) -> Tensor:
    """Makes the network's parameters views of the vector that is returned."""
    vector = nn.utils.parameters_to_vector(network.parameters()).detach()
    nn.utils.vector_to_parameters(vector, network.parameters())
    return vector


def schedule(step: int, total: int) -> float:
    """The share of the learning rate at a step, counted from 1: a short rise, a plateau, and a long linear fall."""
    return min(step / (_WARM_UP * total), 1.0, (1 - step / total) / _COOL_DOWN + 0.02)


class AdamW:
    def __init__(self, network: nn.Module, weight_decay: float) -> None:
        self.parameters = list(network.parameters())
        self.weights, self.weight_decay = as_one_vector(network), weight_decay
        self.momentum, self.variance = torch.zeros_like(self.weights), torch.zeros_like(self.weights)

    @torch.no_grad()
    def step(self, step: int, rate: float) -> None:
        """Applies and clears the gradients. `step` counts from 1."""
        gradient = torch.cat([parameter.grad.flatten() for parameter in self.parameters if parameter.grad is not None])
        for parameter in self.parameters:
            parameter.grad = None
        self.momentum.lerp_(gradient, 1 - _BETAS[0])
        self.variance.lerp_(gradient.square_(), 1 - _BETAS[1])
        scale = (self.variance / (1 - _BETAS[1] ** step)).sqrt_().add_(1e-8)
        self.weights.mul_(1 - rate * self.weight_decay)
        self.weights.addcdiv_(self.momentum, scale, value=-rate / (1 - _BETAS[0] ** step))
