"""Gradient descent on one objective, with a running average of its weights."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw
from torch.optim.swa_utils import get_ema_multi_avg_fn

from gafcnn.config import TrainerSettings
from gafcnn.training import processes
from gafcnn.training.task import Objective

_WARM_UP = 0.05  # of the run
_KINDS = ("momentum", "variance", "steps")
_ADAM = {"beta1": 0.9, "beta2": 0.99, "eps": 1e-8, "fused": True, "amsgrad": False, "maximize": False}


class AdamW:
    """torch's function rather than its class, which spends a second importing the compiler. Only weights decay."""

    def __init__(self, network: nn.Module) -> None:
        self.parameters = dict(network.named_parameters())
        self.state: dict[str, Tensor] = {}
        for name, it in self.parameters.items():
            self.state |= {f"{kind}.{name}": torch.zeros_like(it) for kind in ("momentum", "variance")}
            self.state[f"steps.{name}"] = it.new_zeros(())

    @torch.no_grad()
    def step(self, rate: float, weight_decay: float) -> None:
        """Applies and clears the gradients."""
        for decay, are_weights in ((weight_decay, True), (0.0, False)):
            names = [
                name
                for name, it in self.parameters.items()
                if it.grad is not None and name.endswith("weight") == are_weights
            ]
            chosen: list[Any] = [self.parameters[name] for name in names]
            momenta, variances, steps = ([self.state[f"{kind}.{name}"] for name in names] for kind in _KINDS)
            settings: dict[str, Any] = {"lr": rate, "weight_decay": decay, **_ADAM}
            adamw(chosen, [it.grad for it in chosen], momenta, variances, [], steps, **settings)
            for it in chosen:
                it.grad = None


class Descent:
    def __init__(self, objective: Objective, averaged: nn.Module, trainer: TrainerSettings) -> None:
        self.objective, self.averaged, self.trainer = objective, averaged, trainer
        self.steps = trainer.steps_per_epoch or objective.default_steps_per_epoch()
        self.optimiser, self.shared = AdamW(objective.part), processes.sharing_gradients(objective)
        self.n_done = torch.zeros((), dtype=torch.int64)

    def state(self) -> dict[str, Tensor]:
        """Beside the weights."""
        state = self.optimiser.state | self.objective.state() | {"done": self.n_done}
        return {f"{self.objective.name}.{name}": tensor for name, tensor in state.items()}

    def run(self, steps: int, start: float, stop: float, on_step: Callable[[], object]) -> tuple[float, float]:
        """From `start` to `stop`, which count epochs and set the rate. Returns the mean loss and the last rate."""
        objective, trainer = self.objective.train(), self.trainer
        weights, average = list(objective.part.parameters()), list(self.averaged.parameters())
        summed, planned = weights[0].new_zeros(()), self.steps * objective.rounds * trainer.num_epochs
        for number, batch in enumerate(
            objective.batches(steps, math.ceil(trainer.train_batch_size / processes.count())), 1
        ):
            loss = self.shared(*batch)
            loss.backward()
            if objective.most_gradient:
                nn.utils.clip_grad_norm_(weights, objective.most_gradient, foreach=True)
            done = (start + (stop - start) * number / steps) / trainer.num_epochs
            rate = (
                trainer.learning_rate
                * objective.rate_scale
                * min(done / _WARM_UP, 1, (1 - done) / objective.cool_down + 0.02)
            )
            self.optimiser.step(rate, trainer.weight_decay * objective.decay_scale)
            pull = min(max(2 / (int(self.n_done.add_(1)) + 1), 1 / (objective.averaged_share * planned)), 1.0)
            get_ema_multi_avg_fn(1 - pull)(average, weights, None)
            summed += loss.detach()  # read once, as reading waits for a GPU
            on_step()
        return float(summed) / steps, rate
