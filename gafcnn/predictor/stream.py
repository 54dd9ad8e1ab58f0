"""Live prediction: a causal model fed rows as they arrive."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from gafcnn.config import Request
from gafcnn.data.cases import Cases
from gafcnn.data.recording import Recording
from gafcnn.errors import GafcnnError
from gafcnn.files import to_arrow
from gafcnn.io.source import Source
from gafcnn.io.table import Table
from gafcnn.predictor.intake import Intake

if TYPE_CHECKING:
    import pandas as pd

    from gafcnn.predictor.model import Predictor

_GROUP, _INSTANT, _WALL = "\0group", "\0instant", "\0wall"  # no feature has such a name


@dataclass(frozen=True)
class _Tail:
    """A group's latest input rows, already parsed, and what the `n_dropped` before them left behind."""

    rows: dict[str, np.ndarray]
    carried: dict[str, np.ndarray]
    n_dropped: int = 0

    def __len__(self) -> int:
        return len(self.rows[_GROUP])


class Stream:
    """Keeps, for each group, only the rows that later predictions depend on, so an update costs the same forever."""

    def __init__(self, model: "Predictor", asked: Request) -> None:
        self._model, self._asked = model, asked
        self._tails: dict[str, _Tail] = {}
        self._intake = Intake(model, asked.dataset)

    def update(self, rows: Source) -> "pd.DataFrame":
        """Predictions for `rows`, as `predict` would give them with all earlier rows before them."""
        new = self._intake.open(rows, restart=self._tails.clear)
        return self._intake.no_predictions() if new is None else self._predict(new, rows)

    def _predict(self, new: Recording, rows: Source) -> "pd.DataFrame":
        model = self._model
        names, parsed = new.timeline.group_names or [""], self._parsed(new)
        tails = {name: self._tails[name] for name in names if name in self._tails}
        if any(tail.rows.keys() != parsed.keys() for tail in tails.values()):
            raise GafcnnError("These rows have other time or group columns than the stream's earlier rows.")
        columns = {key: np.concatenate([*(it.rows[key] for it in tails.values()), parsed[key]]) for key in parsed}
        joined, n_kept = self._placed(columns, new), sum(map(len, tails.values()))
        timeline, groups = joined.timeline, joined.groups()[joined.timeline.slot]
        self._refuse_late_rows(timeline.slot, groups, n_kept)

        carried = model.spec.features.nothing_carried(len(timeline.bounds) - 1)
        for group, name in enumerate(names):
            for column, state in tails[name].carried.items() if name in tails else ():
                carried[column][np.searchsorted(timeline.segment_group, group)] = state
        cases = replace(Cases.to_predict(model.spec.targets, new), places=timeline.slot[n_kept:])
        is_merged = timeline.is_merged(causal=True)[n_kept:]
        prepared = model.prepare(joined, joined.rows(), carried)
        frame = model.as_frame(model.tabulate(prepared, cases, is_merged, self._asked.coverage), rows, new)
        n_dropped = np.array([tails[name].n_dropped if name in tails else 0 for name in names])
        if model.spec.targets.lead and new.times is None:  # its rows are numbered from the group's first
            frame["row"] += (n_dropped + np.bincount(groups[:n_kept], minlength=len(names)))[groups[n_kept:]]

        starts = self._first_needed(timeline.slot, groups)
        left = model.spec.features.carry(joined, carried, starts)
        for group, name in enumerate(names):
            is_kept = (groups == group) & (timeline.slot >= starts[group])
            self._tails[name] = _Tail(
                {key: values[is_kept] for key, values in columns.items()},
                {column: values[group] for column, values in left.items()},
                n_dropped[group] + np.count_nonzero(groups == group) - np.count_nonzero(is_kept),
            )
        return frame

    def _parsed(self, new: Recording) -> dict[str, np.ndarray]:
        features, table = self._model.spec.features, new.table
        columns = {_GROUP: np.array(new.timeline.group_names or [""], object)[new.groups()[new.timeline.slot]]}
        if new.times is not None:
            columns |= {_INSTANT: new.times.instants, _WALL: new.times.wall}
        columns |= {name: table.numbers(name) for name in features.numeric}
        for name in features.categories:
            codes, labels = table.categories(name)
            columns[name] = np.array([*labels, ""], object)[codes]
        return columns

    def _placed(self, columns: dict[str, np.ndarray], new: Recording) -> Recording:
        table = Table("The stream", list(columns), [to_arrow(values) for values in columns.values()])
        times = new.times and replace(new.times, instants=columns[_INSTANT], wall=columns[_WALL])
        axis = self._model.spec.axis.model_copy(update={"group": _GROUP if new.axis.group else None})
        return Recording.on_axis(table, times, axis, self._model.spec.source.max_gap)

    def _refuse_late_rows(self, slots: np.ndarray, groups: np.ndarray, n_kept: int) -> None:
        latest = np.full(groups.max() + 1, -1)
        np.maximum.at(latest, groups[:n_kept], slots[:n_kept])
        if (slots[n_kept:] < latest[groups[n_kept:]]).any():
            raise GafcnnError(
                "A row is older than one that the stream has already seen. Start a new stream to redo it."
            )

    def _first_needed(self, slots: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """For each group, the last grid row with a reading that is out of its latest row's reach, or else its first."""
        latest, first = np.zeros(groups.max() + 1, np.int64), np.full(groups.max() + 1, slots.max())
        np.maximum.at(latest, groups, slots)
        np.minimum.at(first, groups, slots)
        is_old = slots <= latest[groups] - self._model.backend.context[0]
        np.maximum.at(first, groups[is_old], slots[is_old])
        return first
