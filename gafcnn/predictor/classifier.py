"""A trained model that classifies series."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field
from torch import Tensor

from gafcnn.config import MAX_WINDOW, NewFile
from gafcnn.data.features import Flag
from gafcnn.data.recording import Recording, Rows
from gafcnn.data.samples import Spans
from gafcnn.errors import GafcnnError
from gafcnn.fields import scale_between
from gafcnn.io.archive import SUFFIXES, archive_table
from gafcnn.models.build import check_memory, window_bytes
from gafcnn.models.classifier import ClassNetwork
from gafcnn.predictor.base import Prediction, Predictor, Source, Spec, named_apart, prediction_batch_size
from gafcnn.tasks.classification import predict_probabilities


class ClassificationSpec(Spec):
    classes: tuple[str, ...] = Field(min_length=2)
    length: int = Field(ge=1, le=MAX_WINDOW)  # that every series is brought to
    whole_groups: bool  # or else windows of `n_timestamps`

    def build(self) -> ClassNetwork:
        check_memory(self.window_bytes(), 1)
        shape = (len(self.features.names), self.features.n_fielded, self.length, len(self.classes))
        return ClassNetwork(self.settings, *shape)

    def window_bytes(self) -> int:
        return window_bytes(self.settings, len(self.features.names), 0, self.length)

    def spans(self, recording: Recording, rows: Rows) -> Spans:
        window = self.settings.dataset.n_timestamps
        return Spans.of_groups(recording, rows) if self.whole_groups else Spans.of_windows(rows, window, window)

    def samples(self, recording: Recording, rows: Rows, spans: Spans) -> tuple[Tensor, np.ndarray]:
        """The network's input, (series, samples, length), and each sample's flags."""
        values, row_flags = self.features.apply(recording, rows)
        samples = spans.cut(values, self.length)
        if self.settings.transform.scaling == "sample":
            fielded = samples[: self.features.n_fielded]
            fielded.copy_(scale_between(fielded, (0, 1)))
        flags = np.zeros(len(spans), np.uint8)
        for flag in Flag:
            places = np.flatnonzero(row_flags & flag)
            flags[np.searchsorted(places, spans.starts) < np.searchsorted(places, spans.stops)] |= np.uint8(flag)
        return samples, flags


class Classifier(Predictor[ClassificationSpec, ClassNetwork]):
    task = "classification"

    @property
    def batch_size(self) -> int:
        size = prediction_batch_size(self.settings, self.spec.window_bytes())
        return size if self.device.type == "cuda" else min(size, 32)  # so that activations stay in the cache

    def open(self, source: Source, given: NewFile) -> Recording:
        dataset = self.dataset_for(given)
        if (
            dataset.source == "archive"
            and isinstance(source, str | os.PathLike)
            and Path(source).suffix.lower() in SUFFIXES
        ):
            recording = Recording.open(archive_table(source), dataset, self.spec.axis)
        else:
            recording = super().open(source, given)
        if self.spec.whole_groups and recording.axis.group is None:
            raise GafcnnError(
                f"{recording.table.name} has no column '{dataset.group}' to tell its series apart. "
                "Add it, even for one series, or name another with dataset.group."
            )
        return recording

    def probabilities(self, samples: Tensor) -> np.ndarray:
        return predict_probabilities(self.network, samples.to(self.device), self.batch_size)

    def prediction(self, recording: Recording, coverage: float | None = None) -> Prediction:
        rows = recording.rows()
        spans = self.spec.spans(recording, rows)
        samples, flags = self.spec.samples(recording, rows, spans)
        return Prediction(self.columns(recording, rows, spans, self.probabilities(samples)), flags)

    def columns(
        self, recording: Recording, rows: Rows, spans: Spans, probabilities: np.ndarray, truth: list[str] | None = None
    ) -> dict[str, Any]:
        """One row for each series, in the order that they start in the file."""
        first, last = spans.input_rows(recording, rows)
        order = np.argsort(first, kind="stable")
        first, last, probabilities = first[order], last[order], probabilities[order]
        group = recording.axis.group
        columns = [(group, recording.cells(group, first))] if group else []
        for edge, input_rows in () if self.spec.whole_groups else (("first", first), ("last", last)):
            times = [(f"{edge}_{name}", recording.cells(name, input_rows)) for name in recording.axis.time]
            columns += times or [(f"{edge}_row", input_rows + 1)]
        if truth is not None:
            columns.append(("label_true", [truth[index] for index in order]))
        columns.append(("label", [self.spec.classes[code] for code in probabilities.argmax(1)]))
        columns += [(f"p_{name}", column) for name, column in zip(self.spec.classes, probabilities.T, strict=True)]
        return named_apart(columns)
