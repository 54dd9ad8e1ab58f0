"""From a recording's feature columns to the scaled, gap-free series that a network reads."""

from collections.abc import Iterator
from enum import IntFlag
from typing import NamedTuple

import numpy as np

from gafcnn.config import DatasetSettings, Frozen
from gafcnn.data.columns import OFTEN_MISSING, category_counts, is_often_blank
from gafcnn.data.fill import fill
from gafcnn.data.recording import Recording, Rows
from gafcnn.data.scale import Projection, Scale, compress_wild
from gafcnn.errors import GafcnnError
from gafcnn.io.dates import DAY

MAX_SERIES_CELLS = 1_000_000_000
_ENCODED_CATEGORIES = 32  # the commonest of each column; the others share the all-zero code
_CALENDAR = ("hour of day", "hour of day", "weekday", "weekday", "weekday")


class Flag(IntFlag):
    """Why a row's prediction deserves less trust."""

    filled = 1
    out_of_range = 2
    short_context = 4
    new_category = 8
    merged = 16


class Prepared(NamedTuple):
    values: np.ndarray  # (series, rows) in float32
    bounds: np.ndarray
    flags: np.ndarray  # of each row


# What rows that a stream has dropped leave behind: each column's last reading before each segment, or NaN.
Carried = dict[str, np.ndarray]


class Features(Frozen):
    """The series are, in order: the numeric features or their components, which fields are made of; one indicator
    for each category; the calendar; and for each feature that is often missing, an indicator of where it was filled.
    """

    numeric: dict[str, Scale]
    projection: Projection | None
    categories: dict[str, tuple[str, ...]]
    often_blank: tuple[str, ...]  # of the categories: there a blank is a state, such as "no holiday", and is not filled
    calendar: bool
    often_missing: tuple[str, ...]
    causal: bool

    @classmethod
    def fit(
        cls,
        recording: Recording,
        columns: list[str],
        training: Rows,
        dataset: DatasetSettings,
        bursts: np.ndarray | None,
    ) -> "Features":
        numeric, categories, often_missing, often_blank = {}, {}, [], []
        for column in columns:
            if recording.table.is_text(column):
                counts = category_counts(recording, column, training)
                categories[column] = tuple(counts)
                if is_often_blank(recording, counts, training):
                    often_blank.append(column)
                continue
            values = training.of(recording.numbers(column))
            numeric[column] = Scale.fit(values, bursts)
            if np.isnan(values).mean() > OFTEN_MISSING:
                often_missing.append(column)
        features = cls(
            numeric=numeric,
            projection=None,
            categories=categories,
            often_blank=tuple(often_blank),
            calendar=dataset.calendar,
            often_missing=() if dataset.pca else tuple(often_missing),
            causal=dataset.is_causal,
        )
        if dataset.pca is None:
            return features
        if not numeric:
            raise GafcnnError("dataset.pca needs numeric features.")
        scaled = features.apply(recording, training).values[: len(numeric)]
        return features.model_copy(update={"projection": Projection.fit(scaled, dataset.pca)})

    @property
    def columns(self) -> list[str]:
        return [*self.numeric, *self.categories]

    @property
    def names(self) -> list[str]:
        """For each series, the feature that it stands for."""
        numeric = list(self.numeric)
        if self.projection:
            numeric = [f"component {number + 1}" for number in range(len(self.projection.offsets))]
        indicators = [name for name, labels in self.categories.items() for _ in labels[:_ENCODED_CATEGORIES]]
        return [*numeric, *indicators, *(_CALENDAR if self.calendar else ()), *self.often_missing]

    @property
    def n_fielded(self) -> int:
        """How many series, from the first, are encoded as fields: the numeric ones, or all if there are none."""
        return (len(self.projection.offsets) if self.projection else len(self.numeric)) or len(self.names)

    def apply(self, recording: Recording, rows: Rows, carried: Carried | None = None) -> Prepared:
        """The one preparation, for training, prediction and streams alike."""
        for column in self.columns:
            recording.table.find(column)
        n_series, n_rows = len(self.names), len(rows)
        if (cells := max(n_series, len(self.numeric)) * n_rows) > MAX_SERIES_CELLS:
            raise GafcnnError(f"Rows times features make {cells:,} values; the limit is {MAX_SERIES_CELLS:,}.")
        carried = carried or self.nothing_carried(len(rows.bounds) - 1)
        values, flags = np.empty((n_series, n_rows), np.float32), np.zeros(n_rows, np.uint8)
        scaled = np.empty((len(self.numeric), n_rows), np.float32) if self.projection else values
        was_filled = dict(zip(self.often_missing, values[n_series - len(self.often_missing) :], strict=True))
        for index, (column, scale) in enumerate(self.numeric.items()):
            raw = rows.of(recording.numbers(column, self.causal))
            is_missing = np.isnan(raw)
            flags |= is_missing * np.uint8(Flag.filled) | scale.is_outside(raw) * np.uint8(Flag.out_of_range)
            earlier = compress_wild(scale.to_unit(np.nan_to_num(carried[column], nan=scale.median)))
            scaled[index] = fill(compress_wild(scale.to_unit(raw)), rows.bounds, earlier, self.causal)
            if column in was_filled:
                was_filled[column][:] = is_missing
        first = len(self.numeric)
        if self.projection:
            first = self.n_fielded
            values[:first] = self.projection.apply(scaled)
        for index, series in enumerate(self._indicators_and_calendar(recording, rows, carried, flags), start=first):
            values[index] = series
        return Prepared(values, rows.bounds, flags)

    def nothing_carried(self, n_segments: int) -> Carried:
        return {column: np.full(n_segments, np.nan) for column in self.columns}

    def carry(self, recording: Recording, carried: Carried, slots: np.ndarray) -> Carried:
        """What the rows before each of these grid rows leave for it, given what was `carried` into their segments."""
        bounds, left = recording.timeline.bounds, {}
        segments = np.searchsorted(bounds, slots, side="right") - 1
        for column, earlier in carried.items():
            readings = recording.table.numbers(column) if column in self.numeric else self._places(recording, column)
            known = fill(recording.timeline.gather(readings, causal=True), bounds, earlier, causal=True)
            left[column] = np.where(slots > bounds[segments], known[slots - 1], earlier[segments])
        return left

    def _places(self, recording: Recording, column: str) -> np.ndarray:
        """Each input row's place among the known categories: one past them if it is new, and NaN if it is missing."""
        codes, labels = recording.table.categories(column)
        place = {label: index for index, label in enumerate(self.categories[column])}
        blank = -1 if column in self.often_blank else np.nan
        return np.array([*(place.get(label, len(place)) for label in labels), blank], np.float32)[codes]

    def _indicators_and_calendar(
        self, recording: Recording, rows: Rows, carried: Carried, flags: np.ndarray
    ) -> Iterator[np.ndarray]:
        def indicator(places: np.ndarray, place: int) -> np.ndarray:
            return rows.of(recording.timeline.gather(np.where(np.isnan(places), places, places == place), self.causal))

        for column, known in self.categories.items():
            places = self._places(recording, column)
            is_new = indicator(places, len(known))
            flags |= (is_new > 0) * np.uint8(Flag.new_category) | np.isnan(is_new) * np.uint8(Flag.filled)
            for place in range(min(len(known), _ENCODED_CATEGORIES)):
                yield fill(indicator(places, place), rows.bounds, carried[column] == place, self.causal)
        if self.calendar:
            if not recording.is_clock or recording.timeline.wall is None:
                raise GafcnnError(f"dataset.calendar needs dates and times, and {recording.table.name} shows none.")
            days, time_of_day = np.divmod(rows.of(recording.timeline.wall), DAY)
            weekday = (days + 3) % 7  # 1 January 1970 was a Thursday
            for turns in (time_of_day / DAY, weekday / 7):
                yield (1 + np.sin(2 * np.pi * turns)) / 2
                yield (1 + np.cos(2 * np.pi * turns)) / 2
            yield weekday >= 5
