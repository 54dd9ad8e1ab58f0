"""Scores of predictions, in real units."""

from typing import Any

import numpy as np


def regression_scores(truth: np.ndarray, predicted: np.ndarray, stds: dict[str, float]) -> dict[str, Any]:
    """Scores for each of the (targets, rows), and their mean nRMSE. `stds` are the targets' in the training rows.

    Rows where either side is missing are left out. A score that is undefined, such as R² of a constant, is None.
    """
    targets = {}
    for (name, std), actual, estimate in zip(stds.items(), truth, predicted, strict=True):
        errors = estimate - actual
        known = ~np.isnan(errors)
        scores: dict[str, Any] = dict.fromkeys(("rmse", "mae", "r2", "bias", "nrmse")) | {"rows": int(known.sum())}
        if known.any():
            errors, variance = errors[known], actual[known].var() if np.ptp(actual[known]) else 0.0
            rmse = float(np.sqrt(np.mean(errors**2)))
            scores |= {"rmse": rmse, "mae": float(np.abs(errors).mean()), "bias": float(errors.mean())}
            scores |= {"r2": float(1 - rmse**2 / variance) if variance else None, "nrmse": rmse / std if std else None}
        targets[name] = scores
    return {"nrmse": mean_of_known([scores["nrmse"] for scores in targets.values()]), "targets": targets}


def mean_of_known(values: list[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return sum(known) / len(known) if known else None


def classification_scores(truth: list[str], predicted: list[str], classes: tuple[str, ...]) -> dict[str, Any]:
    """The confusion matrix has a row for each true class. A class that training never saw is listed last."""
    names = list(dict.fromkeys([*classes, *truth]))
    index = {name: code for code, name in enumerate(names)}
    confusion = np.zeros((len(names), len(names)), int)
    np.add.at(confusion, ([index[name] for name in truth], [index[name] for name in predicted]), 1)
    hits, actual, claimed = confusion.diagonal(), confusion.sum(1), confusion.sum(0)
    occurs = actual + claimed > 0
    return {
        "accuracy": float(hits.sum() / len(truth)),
        "balanced_accuracy": float(np.mean(hits[actual > 0] / actual[actual > 0])),
        "macro_f1": float(np.mean(2 * hits[occurs] / (actual + claimed)[occurs])),
        "series": len(truth),
        "classes": names,
        "confusion": confusion.tolist(),
    }
