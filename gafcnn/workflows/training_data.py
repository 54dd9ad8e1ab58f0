"""The data that a run's settings name, read and split as training and evaluation both need it."""

from dataclasses import dataclass
from pathlib import Path

from gafcnn.config import DatasetSettings, NewFile, Settings
from gafcnn.data.clocks import note_clock_shift
from gafcnn.data.recording import Recording
from gafcnn.data.split import Split
from gafcnn.io.source import Source, open_source, separate_test_source
from gafcnn.predictor.model import Predictor
from gafcnn.results.outcomes import Outcome
from gafcnn.results.score import score, score_held_out
from gafcnn.training.fit import digest


@dataclass(frozen=True)
class TrainingData:
    recording: Recording
    split: Split
    test_file: Path | None

    @classmethod
    def open(cls, dataset: DatasetSettings, data: "Source | None" = None) -> "TrainingData":
        recording = Recording.open(open_source(data, dataset), dataset)
        test_file = separate_test_source(data, dataset) if dataset.test_size else None
        split = Split.of(recording, dataset, 0 if test_file else dataset.test_size)
        note_clock_shift(recording, split.training)
        return cls(recording, split, test_file)

    def trained(self, model: Predictor) -> bool:
        """Whether these training rows are the ones that `model` learnt from."""
        return (
            digest(model.spec, self.recording, self.recording.rows(self.split.training)) == model.record.training_digest
        )

    def score(self, model: Predictor, settings: Settings) -> Outcome | None:
        """On the test rows, or failing those on the validation rows."""
        if not (self.test_file or self.split.test.any()):
            options = {"with_baselines": settings.baselines, "explain": settings.report}
            return score_held_out(model, self.recording, self.split, **options)
        tested = (model.open(self.test_file, NewFile()), None) if self.test_file else (self.recording, self.split.test)
        training = (self.recording, self.split) if settings.baselines else None
        return score(model, *tested, training=training, coverage=settings.coverage, explain=settings.report)
