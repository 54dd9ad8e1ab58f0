"""What is predicted: for each row or each series, numbers at some lead or a class."""

from collections.abc import Iterable, Iterator
from typing import Any, Literal

import numpy as np

from gafcnn.config import DatasetSettings, Frozen
from gafcnn.data.lags import shifted
from gafcnn.data.recording import Recording, Rows
from gafcnn.data.scale import FENCE, Scale
from gafcnn.data.spans import group_spans, has_one_label_per_group, labels_of, window_spans
from gafcnn.errors import GafcnnError

FEWEST_LABELS = 20


class Number(Frozen):
    """A column's value, `lead` rows later."""

    column: str
    lead: int
    scale: Scale


class Targets(Frozen):
    """A model's outputs are one for each of `numbers`, on its unit scale, or a probability for each of `classes`.

    What gets one prediction has a place: a row of the grid, or for a series, its span (see `data.spans`).
    """

    per: Literal["row", "series"]
    window: int | None = None  # how many rows make a series, unless each group is one
    numbers: tuple[Number, ...] = ()
    label: str | None = None
    classes: tuple[str, ...] = ()

    @classmethod
    def fit(
        cls, recording: Recording, training: Rows, dataset: DatasetSettings, bursts: np.ndarray | None, fewest: int
    ) -> "Targets":
        """Refuses a number with under `fewest` training values, and a label with under two classes."""
        columns = target_columns(recording, dataset)
        if dataset.label is None:
            numbers = (_fit_number(recording, training, it, dataset.horizon, bursts, fewest) for it in columns)
            return cls(per="row", numbers=tuple(numbers))
        window = None if has_one_label_per_group(recording, training, columns[0]) else dataset.n_timestamps
        targets = cls(per="series", window=window, label=columns[0])
        codes, names = labels_of(targets.places(recording, training, overlap=4), recording, training, columns[0])
        classes = tuple(names[code] for code in np.unique(codes[codes >= 0]))
        if len(classes) < 2:
            advice = " A shorter dataset.n_timestamps keeps brief labels apart." if window else ""
            raise GafcnnError(f"Too few classes: the training series have {len(classes)} in '{columns[0]}'.{advice}")
        return targets.model_copy(update={"classes": classes})

    @property
    def columns(self) -> list[str]:
        return [self.label] if self.label else [number.column for number in self.numbers]

    @property
    def n_outputs(self) -> int:
        return len(self.numbers) + len(self.classes)

    @property
    def lead(self) -> int:
        """The longest."""
        return max((number.lead for number in self.numbers), default=0)

    def places(self, recording: Recording, rows: Rows, overlap: int = 1) -> np.ndarray:
        """Every row or series among `rows`. Each row lies in about `overlap` windows."""
        if self.per == "row":
            return np.arange(len(rows), dtype=np.int32)
        if self.window is None:
            return group_spans(recording, rows)
        return window_spans(rows, self.window, max(self.window // overlap, 1))

    def labels(self, recording: Recording, rows: Rows, places: np.ndarray) -> np.ndarray:
        """What to learn, (columns, places): numbers on their unit scale, or a class's code. NaN where unknown."""
        if self.label is not None:
            codes, names = labels_of(places, recording, rows, self.label)
            code_of = {name: code for code, name in enumerate(self.classes)}
            return np.array([[*(code_of.get(name, np.nan) for name in names), np.nan]], np.float32)[:, codes]
        labels = np.empty((len(self.numbers), len(places)), np.float32)
        for row, number in zip(labels, self.numbers, strict=True):
            values = _ahead(rows.of(recording.numbers(number.column)), rows, number.lead)
            row[:] = number.scale.to_unit(values)[places].clip(-FENCE, 1 + FENCE)
        return labels

    def to_unit(self, real: Iterable[np.ndarray]) -> np.ndarray:
        return np.stack([number.scale.to_unit(row) for number, row in zip(self.numbers, real, strict=True)])

    def to_real(self, unit: np.ndarray) -> np.ndarray:
        return np.stack([number.scale.from_unit(row) for number, row in zip(self.numbers, unit, strict=True)])

    def named(self, parts: dict[str, np.ndarray]) -> Iterator[tuple[str, Any]]:
        """Output columns for each number, from (numbers, cases) arrays by the suffix of their name."""
        for index, number in enumerate(self.numbers):
            yield from ((number.column + suffix, values[index]) for suffix, values in parts.items())

    def named_classes(self, probabilities: np.ndarray) -> Iterator[tuple[str, Any]]:
        yield "label", [self.classes[code] for code in probabilities.argmax(0)]
        yield from ((f"p_{name}", row) for name, row in zip(self.classes, probabilities, strict=True))


def target_columns(recording: Recording, dataset: DatasetSettings) -> list[str]:
    return list(dict.fromkeys(map(recording.table.find, [dataset.label] if dataset.label else dataset.targets)))


def _ahead(values: np.ndarray, rows: Rows, lead: int) -> np.ndarray:
    """The rows' own bounds stop a forecast's label from reaching into the test period."""
    if not lead:
        return values
    later, inside = shifted(rows.bounds, np.arange(len(rows)), lead)
    return np.where(inside, values[later], np.nan)


def _fit_number(
    recording: Recording, training: Rows, column: str, lead: int, bursts: np.ndarray | None, fewest: int
) -> Number:
    if recording.table.is_text(column):
        raise GafcnnError(f"The target '{column}' holds text. To classify by it, use dataset.label instead.")
    values = training.of(recording.numbers(column))
    if (count := np.count_nonzero(~np.isnan(_ahead(values, training, lead)))) < fewest:
        raise GafcnnError(f"Too few rows: '{column}' has {count} values to train on, and needs at least {fewest}.")
    return Number(column=column, lead=lead, scale=Scale.fit(values, bursts))
