"""A trained model that predicts series."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import torch

from gafcnn.data.features import Flag
from gafcnn.data.recording import Recording
from gafcnn.data.scale import Scale
from gafcnn.data.windows import Series
from gafcnn.errors import GafcnnError
from gafcnn.files import to_arrow
from gafcnn.io.dates import DAY
from gafcnn.io.timestamps import TICKS_PER_UNIT
from gafcnn.models.build import REGRESSORS, check_memory, window_bytes
from gafcnn.models.regressors import FieldRegressor
from gafcnn.predictor.base import (
    Prediction,
    Predictor,
    Source,
    Spec,
    flag_names,
    named_apart,
    prediction_batch_size,
    with_index_of,
)
from gafcnn.predictor.intervals import Intervals
from gafcnn.predictor.stream import Stream
from gafcnn.tasks.stitching import predict_mean

if TYPE_CHECKING:
    import pandas as pd

_SHORT_CONTEXT = 16  # rows: the nearest ones carry most of what a prediction draws on


class RegressionSpec(Spec):
    targets: dict[str, Scale]
    intervals: dict[str, Intervals | None]

    def build(self) -> FieldRegressor:
        check_memory(self.window_bytes(), 1)
        shape = (len(self.features.names), self.features.n_fielded, len(self.targets))
        return REGRESSORS[self.settings.model.form](self.settings, *shape)

    def window_bytes(self) -> int:
        length = self.settings.dataset.n_timestamps
        return window_bytes(self.settings, len(self.features.names), len(self.targets), length)


@dataclass(frozen=True)
class Estimate:
    """(targets, rows) in real units."""

    value: np.ndarray
    lower: np.ndarray
    upper: np.ndarray


class Regressor(Predictor[RegressionSpec, FieldRegressor]):
    task = "regression"

    @property
    def batch_size(self) -> int:
        return prediction_batch_size(self.settings, self.spec.window_bytes())

    def predict(self, data: Source, *, coverage: float | None = None, **dataset: Any) -> "pd.DataFrame":
        return with_index_of(data, super().predict(data, coverage=coverage, **dataset))

    def stream(self, *, coverage: float | None = None, **dataset: Any) -> Stream:
        """A live predictor: give its `update` the new rows as they arrive."""
        if not self.settings.dataset.is_causal:
            raise GafcnnError("This model looks at later rows. Train with dataset.causal=true to predict live.")
        return Stream(self, self.network.context()[0], coverage, dataset)

    def prediction(self, recording: Recording, coverage: float | None = None, first_row: int = 0) -> Prediction:
        """One row for each input row from `first_row` on."""
        series, flags = self.series_of(recording)
        slots = recording.timeline.slot[first_row:]
        estimate = self.estimate(series, flags, slots, coverage)
        input_rows = np.arange(first_row, len(recording.table)) if first_row else None
        columns = list(recording.identifiers(input_rows).items())
        if self.settings.dataset.horizon:
            columns = self._forecast_identifiers(recording, columns, first_row)
        for index, name in enumerate(self.spec.targets):
            columns.append((name, estimate.value[index]))
            columns += [(f"{name}_lower", estimate.lower[index]), (f"{name}_upper", estimate.upper[index])]
        is_merged = recording.timeline.is_merged(self.settings.dataset.is_causal)[first_row:]
        flags = flags[slots] | is_merged * np.uint8(Flag.merged)
        return Prediction(named_apart([*columns, ("flags", flag_names(flags))]), flags)

    def series_of(self, recording: Recording) -> tuple[Series, np.ndarray]:
        """The network's input and the flags, for every row of the grid."""
        bounds = recording.timeline.bounds
        values, flags = self.spec.features.apply(recording, recording.rows())
        before, after = (min(side, _SHORT_CONTEXT) for side in self.network.context())
        firsts, lasts = bounds[:-1, None], bounds[1:, None] - 1
        for near_edge in (firsts + np.arange(before), lasts - np.arange(after)):
            flags[near_edge.clip(firsts, lasts)] |= np.uint8(Flag.short_context)
        return Series.from_numpy(values, bounds, self.device), flags

    def estimate(
        self,
        series: Series,
        flags: np.ndarray,
        slots: np.ndarray,
        coverage: float | None = None,
        member: int | None = None,
    ) -> Estimate:
        """What the model, or one `member` of it, predicts from these rows of the grid, in any order."""
        wanted = np.zeros(len(series), bool)
        wanted[slots] = True
        unit = predict_mean(self.network, series, torch.from_numpy(np.flatnonzero(wanted)), self.batch_size, member)
        place, was_filled = np.cumsum(wanted)[slots] - 1, flags[slots] & Flag.filled > 0
        estimates = np.empty((3, len(unit), len(slots)))
        for index, (name, scale) in enumerate(self.spec.targets.items()):
            predicted, intervals = unit[index].numpy()[place], self.spec.intervals.get(name)
            half: np.ndarray | float = np.nan
            if intervals is not None:
                half = intervals.half_width(predicted, coverage or self.settings.coverage, was_filled)
            for row, values in zip(estimates[:, index], (predicted, predicted - half, predicted + half), strict=True):
                row[:] = scale.rounded(scale.from_unit(values))
        return Estimate(*estimates)

    def _forecast_identifiers(
        self, recording: Recording, origin: list[tuple[str, Any]], first_row: int
    ) -> list[tuple[str, Any]]:
        """The time that each forecast is for, then the columns of the row that it was made from."""
        horizon, times, names = self.settings.dataset.horizon, recording.times, recording.axis.time
        step = recording.timeline.step
        if times is None or step is None:
            groups = recording.groups()
            number = np.arange(len(groups)) - np.searchsorted(groups, groups) + 1
            return [("row", number[recording.timeline.slot[first_row:]] + horizon), *origin]
        instants = times.instants[first_row:]
        if not times.is_clock:
            later = to_arrow((instants + horizon * step) / TICKS_PER_UNIT)
        else:
            zone = None if times.wall is times.instants else "UTC"
            later = to_arrow(_steps_later(instants, step, horizon)).cast(pa.timestamp("ns", zone))
        kept = [(f"from_{name}" if name in names else name, cells) for name, cells in origin]
        return [(names[0] if len(names) == 1 else "time", later), *kept]


def _steps_later(instants: np.ndarray, step: int, count: int) -> np.ndarray:
    """A step of a month, quarter or year follows the calendar, and a month's last day stays a last day."""
    months = round(step / (30.44 * DAY))
    if not months or step % DAY or abs(step / DAY - 30.44 * months) > 2.3:
        return instants + count * step

    def start_of(month: np.ndarray) -> np.ndarray:
        return month.astype("datetime64[ns]").astype(np.int64)

    month = instants.astype("datetime64[ns]").astype("datetime64[M]")
    one = np.timedelta64(1, "M")
    later = month + count * months * one
    last_day = start_of(later + one) - DAY + instants % DAY
    same_day = np.minimum(start_of(later) + instants - start_of(month), last_day)
    return np.where(instants >= start_of(month + one) - DAY, last_day, same_day)
