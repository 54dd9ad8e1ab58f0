"""AdamW and its schedule."""

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

_WARM_UP, _COOL_DOWN = 0.05, 0.7  # shares of the run


def schedule(step: int, total: int) -> float:
    """The share of the learning rate at a step, counted from 1: a short rise, a plateau, and a long linear fall."""
    return min(step / (_WARM_UP * total), 1.0, (1 - step / total) / _COOL_DOWN + 0.02)


class AdamW:
    """torch's function rather than its class, which spends a second importing the compiler. Biases do not decay."""

    def __init__(self, network: nn.Module, weight_decay: float) -> None:
        self.parameters, self.weight_decay = dict(network.named_parameters()), weight_decay
        self.state: dict[str, Tensor] = {}
        for name, it in self.parameters.items():
            self.state |= {f"{kind}.{name}": torch.zeros_like(it) for kind in ("momentum", "variance")}
            self.state[f"steps.{name}"] = it.new_zeros(())

    @torch.no_grad()
    def step(self, rate: float) -> None:
        """Applies and clears the gradients."""
        for decay, are_biases in ((self.weight_decay, False), (0.0, True)):
            chosen = {
                name: (it, it.grad)
                for name, it in self.parameters.items()
                if it.grad is not None and name.endswith("bias") == are_biases
            }
            weights, gradients = ([pair[side] for pair in chosen.values()] for side in (0, 1))
            *moments, steps = (
                [self.state[f"{it}.{name}"] for name in chosen] for it in ("momentum", "variance", "steps")
            )
            settings = {"beta1": 0.9, "beta2": 0.99, "eps": 1e-8, "lr": rate, "weight_decay": decay}
            adamw(weights, gradients, *moments, [], steps, fused=True, amsgrad=False, maximize=False, **settings)  # type: ignore
            for it in weights:
                it.grad = None
