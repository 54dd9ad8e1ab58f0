"""A data set read and split, as training and evaluation both begin, and what they tell the user about it."""

import logging
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from gafcnn.config import Settings
from gafcnn.data.bursts import find_bursts
from gafcnn.data.columns import choose_features
from gafcnn.data.features import Features
from gafcnn.data.recording import Recording, Rows
from gafcnn.data.scale import Scale
from gafcnn.data.timeline import describe_instant, describe_step
from gafcnn.io.demo import write_demo
from gafcnn.io.source import open_source
from gafcnn.predictor.base import Source
from gafcnn.results.outcomes import Outcome
from gafcnn.tasks.base import Task
from gafcnn.training import processes

log = logging.getLogger(__name__)
DEMO_FILE = "demo.csv"
_LISTED = 30


def open_training_data(settings: Settings, folder: Path, data: "Source | None") -> Recording:
    dataset = settings.dataset
    if data is None and dataset.source == "demo":
        processes.from_first(lambda: write_demo(folder / DEMO_FILE))
    return Recording.open(open_source(data, dataset), dataset)


@dataclass
class Study:
    """The part of training and evaluation that depends on the task."""

    settings: Settings
    recording: Recording
    is_test: np.ndarray

    def __post_init__(self) -> None:
        self.training = self.recording.rows(~self.is_test if self.is_test.any() else None)

    @property
    def answers(self) -> list[str]:
        """The columns that are predicted."""
        dataset = self.settings.dataset
        return list(
            dict.fromkeys(map(self.recording.table.find, [dataset.label] if dataset.label else dataset.targets))
        )

    @cached_property
    def chosen(self) -> tuple[list[str], dict[str, str]]:
        """The feature columns, and those left out with the reason for each."""
        return choose_features(self.recording, self.settings.dataset, self.training)

    @cached_property
    def bursts(self) -> np.ndarray | None:
        if self.settings.dataset.is_classification:
            return None
        return find_bursts(self.recording, self.training, self.answers, self.chosen[0])

    def fit_features(self) -> Features:
        return Features.fit(self.recording, self.chosen[0], self.training, self.settings.dataset, self.bursts)

    def scales(self, features: Features) -> dict[str, Scale]:
        return features.numeric

    def digest(self, features: Features, rows: Rows) -> str:
        return self.recording.digest([*features.columns, *self.answers], rows, features.calendar)

    def check(self) -> None:
        """Refuses training rows that have too little to learn from."""
        raise NotImplementedError

    def begin(self, features: Features, device: torch.device) -> tuple[Any, Task]:
        """The untrained model, and the task that trains its network."""
        raise NotImplementedError

    def finish(self, model: Any, task: Any) -> tuple[Any, dict[str, Any]]:
        """The finished model and its validation scores. `score` is the one to minimise."""
        raise NotImplementedError

    def assess(self, model: Any, other: Recording | None = None) -> Outcome | None:
        """Scores the model on the test rows, or on all of an `other` recording. None if there is nothing to score."""
        raise NotImplementedError

    def describe(self, features: Features) -> None:
        recording, dataset = self.recording, self.settings.dataset
        timeline, axis = recording.timeline, recording.axis
        lines = {"Data": f"{recording.table.name}: {len(recording.table):,} rows"}
        if dataset.source == "demo":
            lines["Data"] += " (simulated)"
        lines["Time"] = "none; rows are taken in file order"
        if axis.time:
            step = f", step {describe_step(axis.step, recording.is_clock)}" if axis.step else ""
            lines["Time"] = f"{', '.join(axis.time)}: {self._period(np.ones_like(self.is_test))}{step}"
        structure = {
            "groups": len(timeline.group_names),
            "long gaps": len(timeline.bounds) - 1 - (len(timeline.group_names) or 1),
            "rows added in short gaps": timeline.n_slots - len(recording.table) + timeline.merged,
            "repeated timestamps merged": timeline.merged,
        }
        lines["Structure"] = ", ".join(f"{name}: {count:,}" for name, count in structure.items() if count)
        lines["Features"] = _listed([*map(self._with_missing, features.columns), *(["calendar"] * features.calendar)])
        if features.projection:
            lines["PCA"] = f"{features.n_fielded} components"
        lines["Label" if dataset.label else "Targets"] = _listed(list(map(self._with_missing, self.answers)))
        lines["Left out"] = _listed([f"{name} ({reason})" for name, reason in self.chosen[1].items()])
        wild = {
            name: int(scale.is_outside(self.training.of(recording.numbers(name))).sum())
            for name, scale in self.scales(features).items()
        }
        lines["Outliers"] = _listed([f"{name} ({count:,} capped)" for name, count in wild.items() if count])
        for name, mask in (("Training", ~self.is_test), ("Test", self.is_test)):
            if count := int(mask[timeline.slot].sum()):
                lines[name] = f"{count:,} rows" + (f", {self._period(mask)}" if axis.time else "")
        log.info("\n".join(f"{name + ':':<11}{text}" for name, text in lines.items() if text))

    def _period(self, mask: np.ndarray) -> str:
        wall = np.asarray(self.recording.timeline.wall)[mask]
        return " to ".join(describe_instant(int(it), self.recording.is_clock) for it in (wall.min(), wall.max()))

    def _with_missing(self, column: str) -> str:
        table = self.recording.table
        is_category = table.is_text(column) or column == self.settings.dataset.label
        missing = int((table.categories(column)[0] < 0 if is_category else np.isnan(table.numbers(column))).sum())
        details = ["categories"] * is_category + [f"{missing:,} missing, {missing / len(table):.1%}"] * bool(missing)
        return f"{column} ({'; '.join(details)})" if details else column


def _listed(items: list[str]) -> str:
    return ", ".join(items[:_LISTED]) + (f" and {len(items) - _LISTED} more" if len(items) > _LISTED else "")
