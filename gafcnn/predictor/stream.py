"""Live prediction: a causal model fed rows as they arrive."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from gafcnn.data.fill import fill
from gafcnn.data.recording import Recording
from gafcnn.errors import GafcnnError
from gafcnn.files import to_arrow
from gafcnn.io.read import read_table
from gafcnn.io.table import Table
from gafcnn.predictor.base import Source, request, with_index_of

if TYPE_CHECKING:
    import pandas as pd

    from gafcnn.predictor.regressor import Regressor


class Stream:
    """Keeps, for each group, only the rows that later predictions depend on, so an update costs the same forever."""

    def __init__(self, model: "Regressor", context: int, coverage: float | None, dataset: dict[str, Any]) -> None:
        asked = request(dataset, coverage)
        self._model, self._context, self._coverage = model, context, asked.coverage
        self._dataset = model.dataset_for(asked.dataset)
        self._kept: dict[str, pa.Array] = {}
        self._dropped: dict[str, int] = {}  # how many rows each group has left behind

    def update(self, rows: Source) -> "pd.DataFrame":
        """Predictions for `rows`, as `predict` would give them with all earlier rows before them."""
        spec = self._model.spec
        new = Recording.open(read_table(rows, self._dataset), self._dataset, spec.axis)
        columns = {name: _whole(cells) for name, cells in new.identifiers().items()}
        columns |= {name: to_arrow(new.table.numbers(name)) for name in spec.features.numeric}
        for name in spec.features.categories:
            codes, labels = new.table.categories(name)
            columns[name] = to_arrow([*labels, ""]).take(to_arrow(codes % (len(labels) + 1)))
        if self._kept:
            if columns.keys() != self._kept.keys():
                raise GafcnnError("These rows have other time or group columns than the stream's earlier rows.")
            columns = {name: _joined(self._kept[name], cells) for name, cells in columns.items()}
        recording = Recording.open(Table("The stream", list(columns), list(columns.values())), self._dataset, spec.axis)
        first_row = len(recording.table) - len(new.table)
        self._refuse_late_rows(recording, first_row)
        frame = self._model.prediction(recording, self._coverage, first_row).to_frame()
        groups = recording.groups()[recording.timeline.slot]
        names = recording.timeline.group_names or [""]
        if self._model.settings.dataset.horizon and recording.times is None:
            frame["row"] += [self._dropped.get(names[group], 0) for group in groups[first_row:]]
        keep = self._still_needed(recording, groups)
        for name, count in zip(names, np.bincount(groups[~keep], minlength=len(names)).tolist(), strict=True):
            self._dropped[name] = self._dropped.get(name, 0) + count
        self._kept = self._carried(recording, columns, keep)
        return with_index_of(rows, frame)

    def _refuse_late_rows(self, recording: Recording, first_row: int) -> None:
        slots = recording.timeline.slot
        groups = recording.groups()[slots]
        latest = np.full(groups.max() + 1, -1)
        np.maximum.at(latest, groups[:first_row], slots[:first_row])
        if (slots[first_row:] < latest[groups[first_row:]]).any():
            raise GafcnnError(
                "A row is older than one that the stream has already seen. Start a new stream to redo it."
            )

    def _still_needed(self, recording: Recording, groups: np.ndarray) -> np.ndarray:
        """The rows within reach of each group's latest, and the last before them, which any gap is filled from."""
        slots = recording.timeline.slot
        latest, oldest = np.zeros((2, groups.max() + 1), np.int64)
        np.maximum.at(latest, groups, slots)
        is_old = slots <= latest[groups] - self._context
        np.maximum.at(oldest, groups[is_old], slots[is_old])
        return slots >= oldest[groups]

    def _carried(self, recording: Recording, columns: dict[str, pa.Array], keep: np.ndarray) -> dict[str, pa.Array]:
        """The kept rows. Each group's first holds the last known values, as a sensor may have long been silent."""
        timeline = recording.timeline
        is_kept = np.zeros(timeline.n_slots, bool)
        is_kept[timeline.slot[keep]] = True
        kept_slots = np.flatnonzero(is_kept)
        first_slots = kept_slots[np.diff(recording.groups()[kept_slots], prepend=-1) != 0]
        is_first = np.isin(timeline.slot, first_slots)
        for name in self._model.spec.features.numeric:
            values = recording.table.numbers(name)
            if np.isnan(values[is_first]).any():
                known = fill(timeline.gather(values, causal=True), timeline.bounds, np.nan, causal=True)
                columns[name] = to_arrow(np.where(is_first, known[timeline.slot], values))
        return {name: cells.filter(to_arrow(keep)) for name, cells in columns.items()}


def _joined(earlier: pa.Array, later: pa.Array) -> pa.Array:
    """History read from a file may have times as text, and live rows as timestamps."""
    return pa.concat_arrays([it if earlier.type == later.type else it.cast(pa.string()) for it in (earlier, later)])


def _whole(cells: pa.Array | pa.ChunkedArray) -> pa.Array:
    cells = cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
    return cells.cast(pa.timestamp("ns", cells.type.tz)) if pa.types.is_timestamp(cells.type) else cells
