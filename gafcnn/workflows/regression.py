"""The regression study: labels, training set-up, intervals, and scoring beside the baselines."""

import logging
from functools import cached_property
from typing import Any

import numpy as np
import torch

from gafcnn.config import Settings
from gafcnn.data.features import Features, Flag
from gafcnn.data.fill import fill
from gafcnn.data.recording import Recording
from gafcnn.data.scale import Scale
from gafcnn.data.split import held_for_test, progress, ranks_of, validation_blocks
from gafcnn.data.windows import Series, shifted_rows
from gafcnn.errors import GafcnnError
from gafcnn.models.build import check_memory, outline
from gafcnn.predictor.base import named_apart
from gafcnn.predictor.intervals import Intervals
from gafcnn.predictor.regressor import RegressionSpec, Regressor
from gafcnn.results import baselines, insight
from gafcnn.results.outcomes import NETWORK, RegressionOutcome
from gafcnn.tasks.regression import RegressionTask
from gafcnn.tasks.scores import mean_of_known, regression_scores
from gafcnn.workflows.study import Study

log = logging.getLogger(__name__)
FEWEST_LABELS = 20
_COMPARED_ROWS = 50_000


class RegressionStudy(Study):
    def __init__(self, settings: Settings, recording: Recording) -> None:
        self.split = settings.dataset.split or "time"
        super().__init__(settings, recording, held_for_test(recording, self.split, settings.dataset.test_size))
        self._inputs: tuple[Series, np.ndarray] | None = None

    @cached_property
    def labelled(self) -> tuple[dict[str, Scale], np.ndarray]:
        """Each target's scale, and the (targets, training rows) that each row should predict, NaN where unknown."""
        horizon, bounds, scales = self.settings.dataset.horizon, self.training.bounds, {}
        labels = np.empty((len(self.answers), bounds[-1]), np.float32)
        # The training rows' own bounds stop a forecast's label from reaching into the test period.
        later, inside = shifted_rows(bounds, np.arange(bounds[-1]), horizon) if horizon else (slice(None), True)
        for row, name in zip(labels, self.answers, strict=True):
            if self.recording.table.is_text(name):
                raise GafcnnError(f"The target '{name}' holds text. To classify by it, use dataset.label instead.")
            values = self.training.of(self.recording.numbers(name))
            wanted = np.where(inside, values[later], np.nan)
            if (count := int(np.count_nonzero(~np.isnan(wanted)))) < FEWEST_LABELS:
                raise GafcnnError(
                    f"Too few rows: '{name}' has {count} values to train on, and needs at least {FEWEST_LABELS}."
                )
            scales[name] = Scale.fit(values, self.bursts)
            row[:] = scales[name].to_unit(wanted)
        return scales, labels

    @cached_property
    def shares(self) -> np.ndarray:
        """Each training row's place among the labelled ones, NaN if it has no label."""
        has_label = ~np.isnan(self.labelled[1]).all(0)
        shares = np.full(len(has_label), np.nan, np.float32)
        shares[has_label] = ranks_of(self.training.of(progress(self.recording, self.split))[has_label])
        return shares

    def check(self) -> None:
        _ = self.labelled

    def scales(self, features: Features) -> dict[str, Scale]:
        return features.numeric | self.labelled[0]

    def inputs(self, features: Features, device: torch.device) -> tuple[Series, np.ndarray]:
        """The training rows' series and flags. They are filled apart from the test rows."""
        if self._inputs is None:
            values, flags = features.apply(self.recording, self.training)
            self._inputs = Series.from_numpy(values, self.training.bounds, device), flags
        return self._inputs

    def begin(self, features: Features, device: torch.device) -> tuple[Regressor, RegressionTask]:
        scales, labels = self.labelled
        spec = RegressionSpec(
            settings=self.settings,
            axis=self.recording.axis,
            features=features,
            training_digest=self.digest(features, self.training),
            targets=scales,
            intervals={},
        )
        check_memory(spec.window_bytes(), self.settings.trainer.train_batch_size)
        outline(spec.build)
        model = Regressor(spec, spec.build().to(device))
        numeric = [] if features.projection else list(features.numeric)
        own = [numeric.index(name) if name in numeric else None for name in scales]
        series = self.inputs(features, device)[0]
        return model, RegressionTask(self.settings, model.network, series, labels, self.shares, own, model.batch_size)

    def finish(self, model: Regressor, task: RegressionTask) -> tuple[Regressor, dict[str, Any]]:
        weights = dict(zip(model.spec.targets, task.weigh_parts(), strict=True))
        if weak := [f"{name} ({weight:.0%})" for name, weight in weights.items() if weight < 0.5]:
            log.info(f"The network adds little to its linear path, and is weighted down, for: {', '.join(weak)}")
        rows, predicted, labels = (it.cpu().numpy() for it in task.held_out_predictions(model.network))
        was_filled = self.inputs(model.spec.features, model.device)[1][rows] & Flag.filled > 0
        intervals = {
            name: Intervals.fit(predicted[at], labels[at], was_filled) for at, name in enumerate(model.spec.targets)
        }
        scores = _scores(model, _real(model, labels), _real(model, predicted))
        finished = Regressor(model.spec.model_copy(update={"intervals": intervals}), model.network)
        return finished, {"score": scores["nrmse"], **scores, "network_weights": weights}

    def assess(self, model: Regressor, other: Recording | None = None) -> RegressionOutcome:
        labels = self.labelled[1]
        if other is not None:
            return assess_rows(model, self.settings, other, None, (self, labels))
        if self.is_test.any():
            return assess_rows(model, self.settings, self.recording, self.is_test, (self, labels))
        held = validation_blocks(self.shares, model.network.members, self.settings.dataset.val_size)[0]
        scored = np.zeros(len(held), bool)
        scored[np.flatnonzero(held) + self.settings.dataset.horizon] = True
        return assess_rows(model, self.settings, self.recording, scored, (self, np.where(held, np.nan, labels)), 0)


def assess_rows(
    model: Regressor,
    settings: Settings,
    recording: Recording,
    scored: np.ndarray | None = None,
    fitted_on: tuple[RegressionStudy, np.ndarray] | None = None,
    member: int | None = None,
) -> RegressionOutcome:
    """Scores the `scored` rows of the grid, by default all. Baselines are fitted on a study's rows and these labels.

    With `member`, the rows are that member's validation block, and it alone predicts them.
    """
    timeline, targets = recording.timeline, model.spec.targets
    input_rows = np.arange(len(recording.table)) if scored is None else np.flatnonzero(scored[timeline.slot])
    origins, reachable = shifted_rows(timeline.bounds, timeline.slot[input_rows], -settings.dataset.horizon)
    input_rows, origins = input_rows[reachable], origins[reachable]
    truth = np.stack([recording.table.numbers(name)[input_rows] for name in targets])
    if scored is None and np.isnan(truth).all():
        raise GafcnnError(f"{recording.table.name} has no target values to score. Use predict for an unlabelled file.")
    if not len(origins):
        raise GafcnnError("No test row lies dataset.horizon steps after an earlier row. Shorten the horizon.")
    series, flags = model.series_of(recording)
    estimate = model.estimate(series, flags, origins, settings.coverage, member)
    scores = _scores(model, truth, estimate.value)
    columns = [*([] if recording.axis.time else [("row", input_rows + 1)]), *recording.identifiers(input_rows).items()]
    for at, name in enumerate(targets):
        parts = {"true": truth, "pred": estimate.value, "lower": estimate.lower, "upper": estimate.upper}
        columns += [(f"{name}_{suffix}", values[at]) for suffix, values in parts.items()]
        known = ~np.isnan(truth[at] + estimate.lower[at]) & (member is None)  # validation errors set the widths
        inside = (estimate.lower[at] <= truth[at]) & (truth[at] <= estimate.upper[at])
        scores["targets"][name]["coverage"] = float(inside[known].mean()) if known.any() else None
    scores["coverage"] = mean_of_known([target["coverage"] for target in scores["targets"].values()])

    order = np.argsort(origins, kind="stable")
    input_rows, origins, truth, predicted = input_rows[order], origins[order], truth[:, order], estimate.value[:, order]
    has_times = recording.is_clock and len(timeline.group_names) < 2
    outcome = RegressionOutcome(
        subset="test" if member is None else "validation",
        scores=scores,
        columns=named_apart(columns),
        axis=recording.times.wall[input_rows].astype("datetime64[ns]")
        if recording.times and has_times
        else np.arange(len(order)),
        axis_name="time" if has_times else "scored rows" + (", group by group" if timeline.group_names else ""),
        truth=truth,
        predicted=predicted,
        lower=estimate.lower[:, order],
        upper=estimate.upper[:, order],
        coverage=settings.coverage,
    )
    if np.isnan(truth).all():
        outcome.notes.append("The test rows hold no target values, so they could not be scored.")
        return outcome
    if settings.baselines and fitted_on is not None:
        _compare(outcome, model, recording, series, origins, *fitted_on)
    if settings.report:
        unit = np.stack([scale.to_unit(row) for scale, row in zip(targets.values(), truth, strict=True)])
        outcome.importance = insight.importance(model, series, origins, unit)
        outcome.images = insight.field_images(model, series, origins, unit)
    return outcome


def _compare(
    outcome: RegressionOutcome,
    model: Regressor,
    recording: Recording,
    series: Series,
    origins: np.ndarray,
    study: RegressionStudy,
    labels: np.ndarray,
) -> None:
    dataset = model.settings.dataset
    labelled = np.flatnonzero(~np.isnan(outcome.truth).all(0))
    compared = baselines.evenly(labelled, _COMPARED_ROWS)
    rows, means = origins[compared], np.nanmean(labels, 1, keepdims=True)
    estimates = {NETWORK: outcome.predicted[:, compared], "mean": _real(model, means.repeat(len(rows), 1))}
    if dataset.horizon:
        pairs = zip(model.spec.targets, _real(model, means)[:, 0], strict=True)
        bounds = recording.timeline.bounds
        estimates["persistence"] = np.stack(
            [fill(recording.numbers(name, causal=True), bounds, mean, True)[rows] for name, mean in pairs]
        )
    training = study.inputs(model.spec.features, model.device)[0]
    lags = baselines.lags_for(len(series.values), dataset.is_causal)
    limit = baselines.row_limit(len(lags) * len(series.values), len(labels))
    for name, make in baselines.LAG_MODELS.items():
        estimates[name] = _real(model, baselines.predict_on_lags(make, lags, training, labels, series, rows, limit))
    outcome.comparison = {
        name: _scores(model, outcome.truth[:, compared], values) for name, values in estimates.items()
    }
    if (available := int((~np.isnan(labels)).sum(1).max())) > limit:
        outcome.notes.append(
            f"Ridge and boosting were fitted on {limit:,} of the {available:,} labelled training rows."
        )
    if len(compared) < len(labelled):
        outcome.notes.append(f"The comparison scores every model on the same {len(compared):,} evenly spaced rows.")


def _real(model: Regressor, unit: np.ndarray) -> np.ndarray:
    return np.stack([scale.from_unit(row) for scale, row in zip(model.spec.targets.values(), unit, strict=True)])


def _scores(model: Regressor, truth: np.ndarray, predicted: np.ndarray) -> dict[str, Any]:
    return regression_scores(truth, predicted, {name: scale.std for name, scale in model.spec.targets.items()})
