"""The simpler models that a network has to beat."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gafcnn.data.windows import Series

LAGS = (1, 2, 3, 4, 6, 8, 12, 16, 20)
_MAX_COLUMNS = 600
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


def lags_for(n_series: int, causal: bool) -> list[int]:
    """The current row and its neighbours: fewer of them if there are very many features."""
    lags = [0, *(sign * lag for lag in LAGS for sign in ((-1,) if causal else (-1, 1)))]
    return lags[: max(_MAX_COLUMNS // n_series, 1)]


def row_limit(n_columns: int, n_targets: int) -> int:
    """How many rows a baseline is fitted on, to keep it a small share of a run."""
    return min(max(_FIT_CELLS // (n_columns * n_targets), _FEWEST_ROWS), _MOST_ROWS)


def evenly(items: np.ndarray, limit: int | None) -> np.ndarray:
    return items if limit is None or len(items) <= limit else items[np.arange(limit) * len(items) // limit]


def predict_on_lags(
    make: Callable[[], Any],
    lags: Sequence[int],
    training: Series,
    labels: np.ndarray,
    series: Series,
    rows: np.ndarray,
    limit: int | None = None,
) -> np.ndarray:
    """Fits one model for each of the (targets, training rows) `labels`, and predicts `rows` of `series`."""
    models = []
    for target in labels:
        known = evenly(np.flatnonzero(~np.isnan(target)), limit)
        models.append(make().fit(_lagged(training, known, lags), target[known]) if len(known) > 1 else None)
    chunks = np.array_split(rows, -(-len(rows) * len(lags) * len(series.values) // _PREDICT_CELLS))
    designs = (_lagged(series, chunk, lags) for chunk in chunks)
    return np.hstack([[it.predict(design) if it else design[:, 0] * np.nan for it in models] for design in designs])


def nearest_neighbour(training: Tensor, labels: np.ndarray, samples: Tensor) -> np.ndarray:
    """The label of the closest training sample, by Euclidean distance. Both are (series, samples, time)."""
    chosen = evenly(np.arange(len(labels)), _NEIGHBOUR_SAMPLES)
    known, asked = (it.transpose(0, 1).flatten(1).double() for it in (training[:, chosen], samples))
    return labels[chosen][torch.cat([torch.cdist(batch, known).argmin(1) for batch in asked.split(1024)]).numpy()]


def _lagged(series: Series, rows: np.ndarray, lags: Sequence[int]) -> np.ndarray:
    device = series.values.device
    windows = series.windows(torch.from_numpy(rows).to(device), torch.tensor(lags, device=device))
    return windows.transpose(0, 1).flatten(1).double().cpu().numpy()
