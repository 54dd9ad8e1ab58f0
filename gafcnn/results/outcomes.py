"""What scoring a model found, as the tables and the report need it."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

NETWORK = "gafcnn"


@dataclass(kw_only=True)
class Outcome:
    subset: str  # "test", or "validation" where a run has no test rows
    scores: dict[str, Any]
    columns: dict[str, Any]  # of predictions_test.csv
    comparison: dict[str, dict[str, Any]] = field(default_factory=dict)  # the network's and each baseline's scores
    images: dict[str, np.ndarray] = field(default_factory=dict)  # fields to show, by caption
    notes: list[str] = field(default_factory=list)


@dataclass(kw_only=True)
class RegressionOutcome(Outcome):
    """The arrays are (targets, rows), in the order of `axis`: times, or row numbers."""

    axis: np.ndarray
    axis_name: str
    truth: np.ndarray
    predicted: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    coverage: float
    importance: dict[str, float] = field(default_factory=dict)
