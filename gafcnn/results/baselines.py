"""The simpler models that a network has to beat. They get its examples, and predict on its unit scale."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from gafcnn.data.cases import Examples
from gafcnn.data.features import Prepared
from gafcnn.data.fill import fill
from gafcnn.data.lags import LagColumns, evenly
from gafcnn.data.recording import Recording
from gafcnn.predictor.model import Spec
from gafcnn.predictor.storage import Arrays

LAGS = (1, 2, 3, 4, 6, 8, 12, 16, 20)
_FIT_CELLS, _FEWEST_ROWS, _MOST_ROWS = 6_000_000, 2000, 50_000
_PREDICT_CELLS = 20_000_000
_NEIGHBOUR_SAMPLES = 10_000


def ridge() -> Any:
    from sklearn.linear_model import RidgeCV
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    return make_pipeline(StandardScaler(), RidgeCV(np.logspace(-2, 4, 7)))


def boosting() -> Any:
    from sklearn.ensemble import HistGradientBoostingRegressor

    return HistGradientBoostingRegressor(random_state=0)


LAG_MODELS: dict[str, Callable[[], Any]] = {"ridge on lags": ridge, "boosting on lags": boosting}


def for_rows(
    spec: Spec, training: Examples, recording: Recording, prepared: Prepared, rows: np.ndarray
) -> tuple[Arrays, list[str]]:
    """Each baseline's (targets, rows), and notes on how they were fitted."""
    means = np.nanmean(training.labels, 1, keepdims=True)
    estimates = {"mean": means.repeat(len(rows), 1)}
    if spec.targets.lead:
        latest = spec.targets.to_unit([recording.numbers(column, causal=True) for column in spec.targets.columns])
        pairs = zip(latest, means[:, 0], strict=True)
        estimates["persistence"] = np.stack([fill(it, prepared.bounds, mean, True)[rows] for it, mean in pairs])
    columns = LagColumns.within_limit(len(prepared.values), len(prepared.values), LAGS, spec.architecture.causal)
    # Few enough rows to keep the baselines a small share of a run.
    limit = min(max(_FIT_CELLS // (len(columns.lags) * len(means)), _FEWEST_ROWS), _MOST_ROWS)
    for name, make in LAG_MODELS.items():
        estimates[name] = predict_on_lags(make, columns, training, prepared, rows, limit)
    available = int((~np.isnan(training.labels)).sum(1).max())
    note = f"Ridge and boosting were fitted on {limit:,} of the {available:,} labelled training rows."
    return estimates, [note] if available > limit else []


def predict_on_lags(
    make: Callable[[], Any], columns: LagColumns, training: Examples, prepared: Prepared, rows: np.ndarray, limit: int
) -> np.ndarray:
    """Fits one model for each target, on at most `limit` rows."""
    models = []
    for labels in training.labels:
        known = np.flatnonzero(~np.isnan(labels))
        known = known[evenly(len(known), limit)]
        design = columns.design(training.prepared.values, training.prepared.bounds, training.places[known])
        models.append(make().fit(design.T, labels[known]) if len(known) > 1 else None)
    chunks = np.array_split(rows, math.ceil(len(rows) * len(columns.lags) / _PREDICT_CELLS))
    designs = (columns.design(prepared.values, prepared.bounds, chunk).T for chunk in chunks)
    return np.hstack([[it.predict(design) if it else design[:, 0] * np.nan for it in models] for design in designs])


def for_series(
    samples: Callable[[np.ndarray, np.ndarray], torch.Tensor], training: Examples, prepared: Prepared, spans: np.ndarray
) -> Arrays:
    """Each baseline's class codes. `samples` cuts spans as the network reads them."""
    codes, chosen = training.labels[0].astype(int), evenly(len(training.places), _NEIGHBOUR_SAMPLES)
    both = samples(training.prepared.values, training.places[chosen]), samples(prepared.values, spans)
    known, asked = (it[: len(prepared.values)].transpose(0, 1).flatten(1).double().cpu() for it in both)
    nearest = torch.cat([torch.cdist(batch, known).argmin(1) for batch in asked.split(1024)]).numpy()
    return {
        "commonest class": np.full(len(spans), np.bincount(codes).argmax()),
        "nearest neighbour": codes[chosen][nearest],
    }
