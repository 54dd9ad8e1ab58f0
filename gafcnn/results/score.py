"""Scoring a model beside its baselines. Nothing here needs a folder."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gafcnn.data.cases import Cases, Examples, flags_at
from gafcnn.data.features import Prepared
from gafcnn.data.lags import evenly
from gafcnn.data.recording import Recording
from gafcnn.data.split import Split
from gafcnn.data.targets import Targets
from gafcnn.errors import GafcnnError
from gafcnn.predictor.model import Predictor, named_apart
from gafcnn.results import baselines, insight
from gafcnn.results.measures import classification_scores, mean_of_known, regression_scores
from gafcnn.results.outcomes import OURS, ClassOutcome, NumberOutcome, Outcome

_COMPARED_ROWS = 50_000
_ENOUGH_HELD_OUT = 50


def score(
    model: Predictor,
    recording: Recording,
    rows: np.ndarray | None = None,
    *,
    training: tuple[Recording, Split] | None = None,
    coverage: float | None = None,
    explain: bool = False,
) -> Outcome | None:
    """Scores the grid's `rows`, a mask, or by default all. None if they hold no labelled series.

    Baselines are fitted on the `training` rows, if those are given. `explain` adds what a report shows.
    """
    spec = model.spec
    cases = Cases.to_score(spec.targets, recording, rows)
    if rows is None and not (cases.truth == cases.truth).any():
        wanted = "labels" if spec.targets.classes else "target values"
        raise GafcnnError(f"{recording.table.name} has no {wanted} to score. Use predict for an unlabelled file.")
    if not len(cases.places):
        return None
    prepared = model.prepare(recording, cases.rows)
    examples = training and Examples.of(spec.features, spec.targets, *training)
    scoring = _Scoring(model, recording, prepared, cases, model.outputs(prepared, cases.places), examples, explain)
    return scoring.outcome("test", coverage)


def score_held_out(
    model: Predictor, recording: Recording, split: Split, *, with_baselines: bool = False, explain: bool = False
) -> Outcome | None:
    """For a fit with no test rows: scores the latest validation block, or as many as it takes to have enough cases."""
    held, targets = model.held_out, model.spec.targets
    if held is None or not len(held.examples):
        return None
    examples = Examples.of(model.spec.features, targets, recording, split)
    is_wanted = held.members <= np.sort(held.members)[:_ENOUGH_HELD_OUT][-1]
    chosen, first = np.unique(held.examples[is_wanted], return_index=True)
    cases = Cases(
        recording.rows(split.training), examples.places[chosen], truth=_truth(targets, examples.labels[:, chosen])
    )
    others = examples.without(chosen) if with_baselines and len(chosen) < len(examples.places) else None
    outputs = held.outputs[:, is_wanted][:, first]
    return _Scoring(model, recording, examples.prepared, cases, outputs, others, explain).outcome("validation")


def validation_scores(model: Predictor) -> dict[str, Any]:
    """Of single members, on what each held out. `score` is the one to minimise."""
    held, targets = model.held_out, model.spec.targets
    if held is None or not len(held.examples):
        return {"score": None}
    scores = _scores(targets, _truth(targets, held.labels), held.outputs.argmax(0) if targets.classes else held.outputs)
    if targets.classes:
        return {"score": 1 - scores["accuracy"], **scores}
    return {"score": scores["nrmse"], **scores, "network_weights": model.components["network"]}


def _truth(targets: Targets, labels: np.ndarray) -> np.ndarray:
    return np.array(targets.classes, object)[labels.astype(int)] if targets.classes else targets.to_real(labels)


def _scores(targets: Targets, truth: np.ndarray, predicted: np.ndarray) -> dict[str, Any]:
    """`predicted` is class codes, or numbers on the unit scale."""
    if targets.classes:
        return classification_scores(truth[0].tolist(), [targets.classes[code] for code in predicted], targets.classes)
    return regression_scores(truth, targets.to_real(predicted), {it.column: it.scale.std for it in targets.numbers})


@dataclass(frozen=True)
class _Scoring:
    model: Predictor
    recording: Recording
    prepared: Prepared
    cases: Cases
    outputs: np.ndarray
    training: Examples | None
    explain: bool

    def outcome(self, subset: str, coverage: float | None = None) -> Outcome:
        if self.model.spec.targets.classes:
            return self._of_classes(subset)
        return self._of_numbers(subset, coverage or self.model.spec.coverage)

    def _of_classes(self, subset: str) -> Outcome:
        targets, cases, samples = self.model.spec.targets, self.cases, insight.network_of(self.model).samples
        columns = [*cases.identifiers, ("label_true", cases.truth[0].tolist()), *targets.named_classes(self.outputs)]
        scores = _scores(targets, cases.truth, self.outputs.argmax(0))
        outcome = ClassOutcome(subset=subset, scores=scores, columns=named_apart(columns))
        if self.training is not None:
            guesses = baselines.for_series(samples, self.training, self.prepared, cases.places)
            outcome.comparison = {OURS: scores} | {
                name: _scores(targets, cases.truth, it) for name, it in guesses.items()
            }
        if self.explain:
            outcome.images = insight.class_images(self.model, self.prepared, cases, scores["classes"])
            outcome.about_images = "Each class's mean field, for the first feature."
        return outcome

    def _of_numbers(self, subset: str, coverage: float) -> Outcome:
        model, targets, places, truth = self.model, self.model.spec.targets, self.cases.places, self.cases.truth
        value, lower, upper = model.estimate(self.outputs, flags_at(self.prepared.flags, places), coverage)
        scores = _scores(targets, truth, self.outputs)
        for at, target in enumerate(scores["targets"].values()):
            known = ~np.isnan(truth[at] + lower[at]) & (subset == "test")  # validation errors set the widths
            inside = (lower[at] <= truth[at]) & (truth[at] <= upper[at])
            target["coverage"] = float(inside[known].mean()) if known.any() else None
        scores["coverage"] = mean_of_known([target["coverage"] for target in scores["targets"].values()])
        parts = targets.named({"_true": truth, "_pred": value, "_lower": lower, "_upper": upper})
        order, timeline = np.argsort(places, kind="stable"), self.recording.timeline
        axis, axis_name = np.arange(len(order)), "scored rows" + (", group by group" if timeline.group_names else "")
        if self.recording.is_clock and timeline.wall is not None and len(timeline.group_names) < 2:
            axis, axis_name = self.cases.rows.of(timeline.wall)[places[order] + targets.lead].astype("M8[ns]"), "time"
        outcome = NumberOutcome(
            subset=subset,
            scores=scores,
            columns=named_apart([*self.cases.identifiers, *parts]),
            axis=axis,
            axis_name=axis_name,
            truth=truth[:, order],
            predicted=value[:, order],
            lower=lower[:, order],
            upper=upper[:, order],
            coverage=coverage,
        )
        if np.isnan(truth).all():
            outcome.notes.append("The test rows hold no target values, so they could not be scored.")
            return outcome
        if self.training is not None:
            self._compare_numbers(outcome, self.training)
        if self.explain:
            rows, labels = places[order], targets.to_unit(outcome.truth)
            outcome.importance = insight.importance(model, self.prepared, rows, labels)
            outcome.images, outcome.about_images = insight.field_images(model, self.prepared, rows, labels)
        return outcome

    def _compare_numbers(self, outcome: Outcome, training: Examples) -> None:
        spec, labelled = self.model.spec, np.flatnonzero(~np.isnan(self.cases.truth).all(0))
        compared = labelled[evenly(len(labelled), _COMPARED_ROWS)]
        estimates, notes = baselines.for_rows(
            spec, training, self.recording, self.prepared, self.cases.places[compared]
        )
        estimates = {OURS: self.outputs[:, compared]} | estimates
        outcome.comparison = {
            name: _scores(spec.targets, self.cases.truth[:, compared], it) for name, it in estimates.items()
        }
        outcome.notes += notes
        if len(compared) < len(labelled):
            outcome.notes.append(f"The comparison scores every model on the same {len(compared):,} evenly spaced rows.")
