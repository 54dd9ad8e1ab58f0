"""Scoring a saved model on its own test rows, or on another labelled file."""

import logging
from pathlib import Path
from typing import Any

from gafcnn.config import Device, Settings
from gafcnn.errors import GafcnnError
from gafcnn.predictor.base import Source, request
from gafcnn.predictor.classifier import Classifier
from gafcnn.predictor.regressor import Regressor
from gafcnn.results.outcomes import Outcome
from gafcnn.training.state import read_history
from gafcnn.workflows.classification import assess_series
from gafcnn.workflows.folders import (
    MODEL_FILE,
    PathLike,
    console,
    find_in_run,
    output_folder,
    refuse_if_holds_run,
    refuse_overwriting,
)
from gafcnn.workflows.outputs import PREDICTIONS_FILE, Run, write_results
from gafcnn.workflows.predict import load
from gafcnn.workflows.regression import assess_rows
from gafcnn.workflows.study import Study
from gafcnn.workflows.train import open_study

log = logging.getLogger(__name__)


def evaluate(
    run: PathLike,
    data: "Source | None" = None,
    *,
    output: PathLike | None = None,
    baselines: bool = True,
    report: bool = True,
    coverage: float | None = None,
    device: Device = "auto",
    verbose: bool = True,
    **dataset: Any,
) -> Run:
    """Scores as `gafcnn eval` does: the run's test rows, or every row of `data`. Other keywords say how to read it."""
    asked, checkpoint = request(dataset, coverage), find_in_run(run, MODEL_FILE)
    model = load(checkpoint, device)
    changes = {"baselines": baselines, "report": report, "coverage": asked.coverage or model.settings.coverage}
    settings = model.settings.model_copy(update=changes)
    if data is None and not settings.dataset.test_size:
        raise GafcnnError("This run has no test rows (dataset.test_size=0). Give a labelled file with input=FILE.")
    if data is None and dataset:
        raise GafcnnError(f"dataset.{next(iter(dataset))} says how to read input=FILE, and there is none.")
    refuse_if_holds_run(output)
    with console(verbose), output_folder("eval", output) as folder:
        refuse_overwriting(folder / PREDICTIONS_FILE, data)
        other = None if data is None else model.open(data, asked.dataset)
        outcome: Outcome | None
        try:
            study = _training_study(model, settings, folder) if other is None or baselines else None
        except GafcnnError as error:
            if other is None:
                raise GafcnnError(f"{error} To score another file, give it as input=FILE.") from error
            log.info(f"No baselines, since they are fitted on the training data: {error}")
            study = None
        if study is not None:
            outcome = study.assess(model, other)
        elif other is not None:
            outcome = (
                assess_rows(model, settings, other)
                if isinstance(model, Regressor)
                else assess_series(model, settings, other)
            )
        summary = f"Model: {checkpoint}\nData:  {other.table.name if other else 'its test rows'}"
        log.info(summary)
        metrics = write_results(folder, settings, outcome, {}, read_history(checkpoint.parent), summary)
        log.info(f"\nSaved to {folder}")
    return Run(folder, model, metrics)


def _training_study(model: Regressor | Classifier, settings: Settings, folder: Path) -> Study:
    if settings.dataset.source == "file" and settings.dataset.path is None:
        raise GafcnnError("This run was trained on a DataFrame, which it does not keep.")
    study = open_study(settings, folder)
    if study.digest(model.spec.features, study.training) != model.spec.training_digest:
        raise GafcnnError(f"{study.recording.table.name} has changed since training, so its split is not the run's.")
    return study
