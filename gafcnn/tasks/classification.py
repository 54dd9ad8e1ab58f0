"""Training a network to classify series."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from gafcnn.models.classifier import ClassNetwork
from gafcnn.models.inputs import fit_inputs

_SMOOTHING = 0.1
_WARP = 0.02  # of the length
_GAIN_NOISE = 0.1
_RIDGE_SAMPLES = 2000
_VALIDATION_SAMPLES = 2000
_PENALTIES = (1e-3, 1e-2, 3e-2, 0.1, 0.3, 1.0, 3.0)
_SHARPNESSES = (2.0, 3.0, 4.0, 6.0, 8.0, 12.0, 16.0, 24.0)


class ClassificationTask:
    """`samples` is (series, samples, time), and `held_out` (members, samples) says who does not train on which."""

    score_name = "log_loss"
    tolerance = 0.5

    def __init__(
        self, network: ClassNetwork, samples: Tensor, labels: np.ndarray, held_out: np.ndarray, batch_size: int
    ) -> None:
        self.network, self.samples, self.batch_size = network, samples, batch_size
        self.labels = torch.from_numpy(labels).to(samples.device)
        self.held_out = torch.from_numpy(held_out).to(samples.device)
        everything = torch.arange(len(labels), device=samples.device)
        # With one example of every class there is nothing to hold out, and the training loss has to do.
        self.scored = self.held_out if held_out.any() else torch.ones_like(self.held_out)
        self.validation = _at_most(everything[self.scored.any(0)], _VALIDATION_SAMPLES)
        network.fit_timestamps(samples)
        fit_inputs(network, network.channels, samples[:, _at_most(everything, 8 * batch_size)])

    def default_steps_per_epoch(self) -> int:
        return min(15 + len(self.labels) // 3, 200)

    def batches(self, steps: int, batch_size: int) -> Iterator[tuple[Tensor, ...]]:
        (_, count, length), device = self.samples.shape, self.samples.device
        passes = [torch.randperm(count, device=device) for _ in range(-(-steps * batch_size // count))]
        time = torch.arange(length, device=device)
        for drawn in torch.cat(passes)[: steps * batch_size].view(steps, batch_size):
            knots = torch.randn(batch_size, 1, 4, device=device) + torch.randn(batch_size, 1, 1, device=device)
            drift = functional.interpolate(knots * _WARP * length, length, mode="linear", align_corners=True)
            warp = (time + drift.squeeze(1)).round().long().clamp(0, length - 1)
            gain = 1 + _GAIN_NOISE * torch.randn(batch_size, 1, device=device)
            yield self.samples[:, drawn], warp, gain, self.labels[drawn], ~self.held_out[:, drawn]

    def loss(self, network: nn.Module, batch: tuple[Tensor, ...]) -> Tensor:
        *inputs, labels, usable = batch
        return _mean_loss(network(*inputs), labels, usable, _SMOOTHING)

    def validate(self, network: ClassNetwork) -> float:
        chosen = self.validation
        logits, _ = outputs_of(network, self.samples[:, chosen], self.batch_size)
        return float(_mean_loss(logits, self.labels[chosen], self.scored[:, chosen], 0.0))

    def held_out_probabilities(self) -> tuple[Tensor, Tensor]:
        """Samples, and the probabilities that both heads give them without having seen them. Fits the ridge head."""
        self.fit_ridge_head(~self.held_out)
        logits, pooled = outputs_of(self.network, self.samples[:, self.validation], self.batch_size)
        member, place = self.scored[:, self.validation].nonzero().T
        return self.validation[place], self.network.probabilities(logits, pooled)[member, place]

    def fit_ridge_head(self, usable: Tensor) -> None:
        """Fits each member's second head on its `usable` (members, samples)."""
        network = self.network
        chosen = _at_most(self.labels.argsort(stable=True), _RIDGE_SAMPLES)
        _, pooled = outputs_of(network, self.samples[:, chosen], self.batch_size)
        for member, mask in enumerate(usable[:, chosen]):
            fitted = _ridge(pooled[member, mask].double(), self.labels[chosen][mask], network.ridge_bias.shape[-1])
            network.ridge_weight[member], network.ridge_bias[member, 0] = fitted


@torch.no_grad()
def outputs_of(network: ClassNetwork, samples: Tensor, batch_size: int) -> tuple[Tensor, Tensor]:
    logits, pooled = zip(*(network.eval().pooled(batch) for batch in samples.split(batch_size, 1)), strict=True)
    return torch.cat(logits, 1), torch.cat(pooled, 1)


@torch.no_grad()
def predict_probabilities(network: ClassNetwork, samples: Tensor, batch_size: int) -> np.ndarray:
    """(samples, classes)."""
    batches = samples.split(batch_size, 1)
    return torch.cat([network.probabilities(*network.eval().pooled(batch)).mean(0) for batch in batches]).cpu().numpy()


def _at_most(items: Tensor, count: int) -> Tensor:
    if len(items) <= count:
        return items
    return items[torch.arange(count, device=items.device) * len(items) // count]


def _mean_loss(logits: Tensor, labels: Tensor, usable: Tensor, smoothing: float) -> Tensor:
    losses = functional.cross_entropy(
        logits.mT, labels.expand(len(logits), -1), reduction="none", label_smoothing=smoothing
    )
    return (losses * usable).sum() / usable.sum().clamp(min=1)


def _ridge(features: Tensor, labels: Tensor, n_classes: int) -> tuple[Tensor, Tensor]:
    """Weights and biases that give logits. Leave-one-out errors choose the penalty and the logits' scale."""
    spread, centre = torch.std_mean(features, 0, correction=0)
    spread = (spread + 0.05 * spread.mean() + 1e-9) * math.sqrt(features.shape[1])
    features = (features - centre) / spread
    wanted = functional.one_hot(labels, n_classes).to(features)
    shares = wanted.mean(0)
    # The added constant stands for an intercept, which each left-out fit then estimates for itself.
    variances, directions = torch.linalg.eigh(features @ features.T + 10)
    inverses = 1 / (variances + features.new_tensor(_PENALTIES).unsqueeze(1))
    duals = directions @ (inverses.unsqueeze(2) * (directions.T @ (wanted - shares)))
    misses = duals / (inverses @ directions.square().T).unsqueeze(2)
    best = misses.square().mean((1, 2)).argmin()
    left_out = wanted - misses[best]
    sharpness = min(_SHARPNESSES, key=lambda scale: float(functional.cross_entropy(scale * left_out, labels)))
    weights = features.T @ duals[best] / spread.unsqueeze(1)
    return sharpness * weights, sharpness * (shares - centre @ weights)
