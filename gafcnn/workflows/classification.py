"""The classification study: samples and labels, training set-up, and scoring beside a nearest neighbour."""

import logging
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gafcnn.config import NewFile, Settings
from gafcnn.data.features import Features
from gafcnn.data.recording import Recording, Rows
from gafcnn.data.samples import (
    Spans,
    has_one_label_per_group,
    keeping_every_class,
    series_held_for_test,
    stratified_shares,
)
from gafcnn.data.split import held_for_test, progress, ranks_of, validation_blocks
from gafcnn.errors import GafcnnError
from gafcnn.fields import Encoding
from gafcnn.io.archive import find_splits
from gafcnn.models.build import check_memory, outline
from gafcnn.predictor.classifier import ClassificationSpec, Classifier
from gafcnn.results.baselines import nearest_neighbour
from gafcnn.results.outcomes import NETWORK, Outcome
from gafcnn.tasks.classification import ClassificationTask
from gafcnn.tasks.scores import classification_scores
from gafcnn.workflows.study import Study

log = logging.getLogger(__name__)
_LONGEST = {"band": 128, "square": 96}  # a longer series is shrunk to this, unless image_size says otherwise
_SHORTEST = 8
_CLASSES_SHOWN = 24


@dataclass(frozen=True)
class _Labelled:
    recording: Recording
    rows: Rows
    spans: Spans
    labels: list[str]

    @classmethod
    def among(cls, recording: Recording, rows: Rows, spans: Spans, column: str) -> "_Labelled":
        codes, names = spans.labels(recording, rows, column)
        return cls(recording, rows, spans.only(codes >= 0), [names[code] for code in codes[codes >= 0]])

    def only(self, mask: np.ndarray) -> "_Labelled":
        return _Labelled(
            self.recording, self.rows, self.spans.only(mask), [self.labels[at] for at in np.flatnonzero(mask)]
        )

    def samples(self, spec: ClassificationSpec) -> Tensor:
        return spec.samples(self.recording, self.rows, self.spans)[0]


class ClassificationStudy(Study):
    def __init__(self, settings: Settings, recording: Recording) -> None:
        dataset = settings.dataset
        self.column = recording.table.find(str(dataset.label))
        self.whole_groups = has_one_label_per_group(recording, self.column)
        self.split = dataset.split or ("group" if self.whole_groups else "time")
        self.test_file = find_splits(dataset.path)[1] if dataset.source == "archive" and dataset.path else None
        test_size = 0 if self.test_file else dataset.test_size
        if self.whole_groups:
            is_test = series_held_for_test(recording, self.column, test_size, self.split)
        else:
            is_test = held_for_test(recording, self.split, test_size)
        super().__init__(settings, recording, is_test)
        self._validated: tuple[np.ndarray, np.ndarray] | None = None

    @cached_property
    def labelled(self) -> _Labelled:
        window = self.settings.dataset.n_timestamps
        spans = Spans.of_windows(self.training, window, max(window // 4, 1))
        if self.whole_groups:
            spans = Spans.of_groups(self.recording, self.training)
        return _Labelled.among(self.recording, self.training, spans, self.column)

    @cached_property
    def classes(self) -> tuple[str, ...]:
        seen = set(self.labelled.labels)
        return tuple(name for name in self.recording.table.categories(self.column)[1] if name in seen)

    def check(self) -> None:
        if len(self.classes) < 2:
            advice = "" if self.whole_groups else " A shorter dataset.n_timestamps keeps brief labels apart."
            raise GafcnnError(
                f"Too few classes: the training series have {len(self.classes)} in '{self.column}'.{advice}"
            )

    def begin(self, features: Features, device: torch.device) -> tuple[Classifier, ClassificationTask]:
        settings, spans = self.settings, self.labelled.spans
        typical = int(np.median(spans.stops - spans.starts))
        spec = ClassificationSpec(
            settings=settings,
            axis=self.recording.axis,
            features=features,
            training_digest=self.digest(features, self.training),
            classes=self.classes,
            length=settings.transform.image_size or min(max(typical, _SHORTEST), _LONGEST[settings.model.form]),
            whole_groups=self.whole_groups,
        )
        check_memory(spec.window_bytes(), settings.trainer.train_batch_size)
        outline(spec.build)
        log.info(f"Series:    {len(spans):,} to train on, in {len(self.classes)} classes, at length {spec.length}")
        model = Classifier(spec, spec.build().to(device))
        codes = _codes(self.labelled, spec)
        # Windows overlap, so they are held out in stretches.
        position = self.training.of(progress(self.recording, self.split))[spans.starts]
        shares = ranks_of(stratified_shares(codes) if self.whole_groups else position)
        blocks = validation_blocks(shares, settings.model.members, settings.dataset.val_size)
        held_out = np.stack([keeping_every_class(block, codes) for block in blocks])
        samples = self.labelled.samples(spec).to(device)
        return model, ClassificationTask(model.network, samples, codes, held_out, model.batch_size)

    def finish(self, model: Classifier, task: ClassificationTask) -> tuple[Classifier, dict[str, Any]]:
        places, probabilities = (it.cpu().numpy() for it in task.held_out_probabilities())
        task.fit_ridge_head(torch.ones_like(task.held_out))
        if not task.held_out.any():
            return model, {"score": None}
        places, first = np.unique(places, return_index=True)
        self._validated = places, probabilities[first]
        scores = _scores(model, [self.labelled.labels[place] for place in places], probabilities[first].argmax(1))
        return model, {"score": 1 - scores["accuracy"], **scores}

    def assess(self, model: Classifier, other: Recording | None = None) -> Outcome | None:
        if other is None and self.test_file and self.settings.dataset.test_size:
            other = model.open(self.test_file, NewFile())
        if other is not None:
            return assess_series(model, self.settings, other, None, self.labelled)
        if self.is_test.any():
            return assess_series(model, self.settings, self.recording, self.is_test, self.labelled)
        if self._validated is None:
            return None
        places, probabilities = self._validated
        is_held = np.isin(np.arange(len(self.labelled.labels)), places)
        others = self.labelled.only(~is_held) if not is_held.all() else None
        return _outcome(model, self.settings, "validation", self.labelled.only(is_held), others, probabilities)


def assess_series(
    model: Classifier,
    settings: Settings,
    recording: Recording,
    scored: np.ndarray | None = None,
    training: _Labelled | None = None,
) -> Outcome | None:
    rows = recording.rows(scored)
    labelled = _Labelled.among(recording, rows, model.spec.spans(recording, rows), str(settings.dataset.label))
    if not labelled.labels and scored is None:
        raise GafcnnError(f"{recording.table.name} has no labels to score. Use predict for an unlabelled file.")
    return _outcome(model, settings, "test", labelled, training) if labelled.labels else None


def _outcome(
    model: Classifier,
    settings: Settings,
    subset: str,
    scored: _Labelled,
    training: _Labelled | None,
    probabilities: np.ndarray | None = None,
) -> Outcome:
    samples = scored.samples(model.spec)
    probabilities = model.probabilities(samples) if probabilities is None else probabilities
    scores = _scores(model, scored.labels, probabilities.argmax(1))
    columns = model.columns(scored.recording, scored.rows, scored.spans, probabilities, scored.labels)
    outcome = Outcome(subset=subset, scores=scores, columns=columns)
    if settings.baselines and training is not None:
        codes = _codes(training, model.spec)
        guesses = {
            "commonest class": np.full(len(scored.labels), np.bincount(codes).argmax()),
            "nearest neighbour": nearest_neighbour(training.samples(model.spec), codes, samples),
        }
        outcome.comparison = {NETWORK: scores} | {
            name: _scores(model, scored.labels, it) for name, it in guesses.items()
        }
    if settings.report:
        encoding, unit = Encoding.of_inputs(settings.transform), (torch.zeros(()), torch.ones(()))
        for name in [name for name in scores["classes"] if name in scored.labels][:_CLASSES_SHOWN]:
            series = samples[0, [label == name for label in scored.labels]][:64].clamp(0, 1)
            images = encoding.images(series, min(model.spec.length, 128), settings.transform.value_range, unit)
            outcome.images[f"class {name}"] = images.mean(0).numpy()
    return outcome


def _codes(labelled: _Labelled, spec: ClassificationSpec) -> np.ndarray:
    code_of = {name: code for code, name in enumerate(spec.classes)}
    return np.array([code_of[label] for label in labelled.labels])


def _scores(model: Classifier, truth: list[str], codes: np.ndarray) -> dict[str, Any]:
    return classification_scores(truth, [model.spec.classes[code] for code in codes], model.spec.classes)
