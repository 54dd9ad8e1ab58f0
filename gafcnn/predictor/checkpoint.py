"""Opening a saved model."""

from pathlib import Path
from typing import Any

import torch
from pydantic import ValidationError

from gafcnn.models.build import check_settings, outline
from gafcnn.predictor.base import Spec
from gafcnn.predictor.classifier import ClassificationSpec, Classifier
from gafcnn.predictor.regressor import RegressionSpec, Regressor
from gafcnn.predictor.storage import damaged, load_tensors

_TASKS: dict[str, tuple[type[Spec], Any]] = {
    Regressor.task: (RegressionSpec, Regressor),
    Classifier.task: (ClassificationSpec, Classifier),
}


def load_checkpoint(path: Path, device: torch.device) -> Regressor | Classifier:
    """The network is outlined first and then given the file's tensors, so metadata alone allocates nothing."""
    tensors, details = load_tensors(path)
    try:
        spec_type, predictor_type = _TASKS[details["task"]]
        spec = spec_type.model_validate(details["spec"])
    except (KeyError, TypeError, ValidationError) as error:
        raise damaged(path, "its settings are invalid or past the limits") from error
    check_settings(spec.settings)
    network = outline(spec.build)
    try:
        network.load_state_dict(tensors, assign=True)
    except RuntimeError as error:
        raise damaged(path, "its weights do not fit its settings") from error
    return predictor_type(spec, network.to(device).eval())
