"""Ridge regression along a path of penalties: for many rows, and for many features."""

import torch
from torch import Tensor


def ridge_without(
    design: Tensor, gram: Tensor, labels: Tensor, left_out: Tensor, penalties: Tensor
) -> tuple[Tensor, Tensor]:
    """Weights (penalties, columns) and biases, fitted on the rows of `design` (columns, rows) that are not `left_out`.

    Penalties are for each row. `gram`, design @ design.T, is shared by fits that leave out different rows.
    """
    unseen, count = design[:, left_out], int((~left_out).sum())
    mean, level = (design.sum(1) - unseen.sum(1)) / count, labels[~left_out].mean()
    variances, directions = torch.linalg.eigh((gram - unseen @ unseen.T) / count - torch.outer(mean, mean))
    projected = directions.T @ (design @ ((labels - level) * ~left_out)) / count
    weights = (projected / (variances.clamp(min=0) + penalties[:, None])) @ directions.T
    return weights, level - weights @ mean


def ridge_in_dual(kernel: Tensor, wanted: Tensor, penalties: Tensor) -> tuple[Tensor, Tensor]:
    """Dual coefficients and leave-one-out errors, both (penalties, samples, outputs)."""
    variances, directions = torch.linalg.eigh(kernel)
    inverses = 1 / (variances + penalties.unsqueeze(1))
    duals = directions @ (inverses.unsqueeze(2) * (directions.T @ wanted))
    return duals, duals / (inverses @ directions.square().T).unsqueeze(2)
