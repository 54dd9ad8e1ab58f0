"""The data that a run's settings name, read and split as training and evaluation both need it."""

from dataclasses import dataclass, replace
from pathlib import Path

from gafcnn.config import DatasetSettings, NewFile, Settings
from gafcnn.data.clocks import note_clock_shift
from gafcnn.data.recording import Recording
from gafcnn.data.split import Split
from gafcnn.io.source import Source, open_source, separate_test_source
from gafcnn.io.table import Table
from gafcnn.predictor.model import Predictor
from gafcnn.results.outcomes import Outcome
from gafcnn.results.score import score, score_held_out
from gafcnn.training.fit import digest


@dataclass(frozen=True)
class TrainingData:
    recording: Recording
    split: Split
    test_file: Path | None
    table: Table
    dataset: DatasetSettings

    @classmethod
    def open(cls, dataset: DatasetSettings, data: "Source | None" = None) -> "TrainingData":
        table = open_source(data, dataset)
        recording = Recording.open(table, dataset)
        if test_file := separate_test_source(data, dataset) if dataset.test_size else None:
            dataset = dataset.model_copy(update={"test_size": 0})
        split = Split.of(recording, dataset)
        note_clock_shift(recording, split.training)
        return cls(recording, split, test_file, table, dataset)

    def as_trained(self, model: Predictor) -> "TrainingData | None":
        """On the grid and with the split that `model` learnt from, which for a stored run may not be today's defaults.
        None if the data has changed.
        """
        spec, recording = model.spec, self.recording
        if not spec.axis.time and not spec.axis.calendar:
            recording = Recording.on_axis(self.table, None, spec.axis, self.dataset.max_gap)
        elif recording.axis != spec.axis:
            recording = Recording.open(self.table, self.dataset, spec.axis)
        for rule in dict.fromkeys([self.dataset.split, "time", "each_group"]):
            split = Split.of(recording, self.dataset.model_copy(update={"split": rule}), not spec.targets.window)
            if digest(spec, recording, recording.rows(split.training)) == model.record.training_digest:
                return replace(self, recording=recording, split=split)
        return None

    def score(self, model: Predictor, settings: Settings) -> Outcome | None:
        """On the test rows, or failing those on the validation rows."""
        if not (self.test_file or self.split.test.any()):
            options = {"with_baselines": settings.baselines, "explain": settings.report}
            return score_held_out(model, self.recording, self.split, **options)
        tested = (model.open(self.test_file, NewFile()), None) if self.test_file else (self.recording, self.split.test)
        training = (self.recording, self.split) if settings.baselines else None
        return score(model, *tested, training=training, coverage=settings.coverage, explain=settings.report)
