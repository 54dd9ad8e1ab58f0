"""From a recording and its split to a trained model. Nothing here needs a folder."""

import copy
import logging
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from gafcnn.backends.in_torch import TorchBackend, windows_that_fit
from gafcnn.config import Settings, SourceSettings
from gafcnn.data.bursts import find_bursts
from gafcnn.data.cases import Examples
from gafcnn.data.columns import choose_features, codes_in
from gafcnn.data.features import Features
from gafcnn.data.recording import Recording, Rows
from gafcnn.data.spans import class_codes
from gafcnn.data.split import Split
from gafcnn.data.summary import summary
from gafcnn.data.targets import FEWEST_LABELS, Targets, target_columns
from gafcnn.models.build import architecture_for, build, check_memory, check_settings, outline, window_bytes
from gafcnn.predictor.model import HeldOut, Predictor, Record, Spec
from gafcnn.training import processes
from gafcnn.training.calibration import Calibration
from gafcnn.training.drift import drift_of, is_mostly_at_rest
from gafcnn.training.loop import best_epoch, seeded, train_network
from gafcnn.training.row_task import RowTask
from gafcnn.training.series_task import SeriesTask
from gafcnn.training.state import Checkpointer, Identity
from gafcnn.training.task import Task

log = logging.getLogger(__name__)
_STATISTICS_WINDOWS = 256


def fit(
    settings: Settings,
    recording: Recording,
    split: Split,
    *,
    init: Predictor | None = None,
    checkpointer: Checkpointer | None = None,
    device: torch.device | None = None,
    fewest_labels: int = FEWEST_LABELS,
) -> Predictor:
    """Learns from the split's training rows alone. With `init`, a copy of that model is trained further, and keeps
    its features, scales and input statistics. A `checkpointer` saves each epoch, and continues from what it has.
    """
    check_settings(settings)
    device, training = device or processes.choose_device(settings.trainer.device), recording.rows(split.training)
    recording = replace(recording, codes=init.spec.codes if init else codes_in(recording, settings.dataset, training))
    spec, left_out = (init.spec, {}) if init else _plan(settings, recording, training, fewest_labels)
    parts = spec.architecture, spec.features, spec.targets
    log.info(described := summary(recording, split, spec.features, spec.targets, left_out))
    check_memory(window_bytes(*parts), settings.trainer.train_batch_size)
    outline(*parts)
    with seeded(settings.seed):
        network = copy.deepcopy(init.backend.network) if init else build(*parts)  # type: ignore[attr-defined]
    backend = TorchBackend.of(spec, network.to(device))
    examples = Examples.of(spec.features, spec.targets, recording, split)
    may_drift = spec.targets.per == "row" and split.rule != "group" and not any(map(is_mostly_at_rest, examples.labels))
    drifts = _drifts(spec, examples) if may_drift else {}
    for target, drift in drifts.items():
        examples.labels[target] -= drift
    task = _task(spec, backend, examples, settings.dataset.val_size, may_drift)
    if init is None:
        task.fit_statistics(min(2 * windows_that_fit(spec), _STATISTICS_WINDOWS))
    n_weights = sum(parameter.numel() for parameter in network.parameters())
    log.info(
        f"Model:     {settings.model.name} on {settings.transform.x_transformation}, {n_weights:,} weights, {device}\n"
    )
    identity = Identity(settings, digest(spec, recording, recording.rows()) if checkpointer else "")
    history = train_network(task, settings.trainer, settings.seed, checkpointer, identity)

    members, chosen, components, blend = task.finish()
    spec = spec.model_copy(update={"blend": blend})
    held_out = HeldOut(chosen, members, examples.labels[:, chosen], spec.targets.within_bounds(blend(components)))
    if spec.targets.numbers:
        calibration = Calibration(spec, task.network, backend.batch_size, examples, held_out)
        spec = spec.model_copy(update={"intervals": calibration.intervals(recording, training)})
    for target, drift in drifts.items():  # old rows are judged at the level that they had
        held_out.labels[target] += drift[chosen]
        held_out.outputs[target] += drift[chosen]
    moments = training.of(recording.moments())
    record = Record(
        settings=settings.model_dump(mode="json"),
        training_digest=digest(spec, recording, training),
        training_period=(moments.min(), moments.max()),
        best_epoch=best_epoch(history, task.tolerance).epoch,
    )
    return Predictor(spec, backend, record, described, held_out)


def digest(spec: Spec, recording: Recording, rows: Rows) -> str:
    return replace(recording, codes=spec.codes).digest(
        [*spec.features.columns, *spec.targets.columns], rows, spec.features.calendar
    )


def _drifts(spec: Spec, examples: Examples) -> dict[int, np.ndarray]:
    """By the number of each target that drifts. One that rests at a bound cannot."""
    free = (at for at, number in enumerate(spec.targets.numbers) if number.bounds == (None, None))
    drifts = {at: drift_of(examples, at, spec.features.n_fielded, spec.features.causal) for at in free}
    drifts = {at: drift for at, drift in drifts.items() if drift.any()}
    if drifts:
        names = ", ".join(spec.targets.columns[at] for at in drifts)
        log.info(f"Drift:     {names} moved slowly against the features; predictions are for the latest level")
    return drifts


def _plan(settings: Settings, recording: Recording, training: Rows, fewest_labels: int) -> tuple[Spec, dict[str, str]]:
    """The untrained model's spec, and the columns that it leaves out with the reason for each."""
    dataset, predicted = settings.dataset, target_columns(recording, settings.dataset)
    columns, left_out = choose_features(recording, dataset, training)
    bursts = None if dataset.is_classification else find_bursts(recording, training, predicted, columns)
    targets = Targets.fit(recording, training, dataset, bursts, fewest_labels)
    length = int(np.median(np.diff(targets.places(recording, training)))) if targets.per == "series" else None
    if targets.label is None:
        is_labelled = np.logical_or.reduce([~np.isnan(training.of(recording.numbers(it))) for it in predicted])
    else:
        is_labelled = class_codes(recording, training, targets.label)[0] >= 0
    spec = Spec(
        source=SourceSettings(**dataset.model_dump(include=set(SourceSettings.model_fields) - {"path"})),
        axis=recording.axis,
        codes={it: codes for it, codes in recording.codes.items() if it in (*columns, *predicted)},
        features=Features.fit(recording, columns, training, dataset, bursts, is_labelled),
        targets=targets,
        architecture=architecture_for(settings, length),
        coverage=settings.coverage,
    )
    return spec, left_out


def _task(spec: Spec, backend: TorchBackend, examples: Examples, val_size: float, may_drift: bool) -> Task:
    network: Any = backend.network
    held_out = examples.held_out(network.members, val_size, bool(spec.targets.classes))
    if spec.targets.per == "series":
        sizes = f"in {len(spec.targets.classes)} classes, at length {spec.architecture.length}"
        log.info(f"Series:    {len(examples.places):,} to train on, {sizes}")
        return SeriesTask(network, examples, held_out, backend.batch_size)
    numeric = [] if spec.features.projection else list(spec.features.numeric)
    pasts = [numeric.index(column) if column in numeric else None for column in spec.targets.columns]
    return RowTask(network, examples, held_out, backend.batch_size, pasts, may_drift)
