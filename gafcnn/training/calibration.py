"""Intervals from held-out rows: as they are, with each feature absent, and with the rows after them cut off."""

import numpy as np
import torch

from gafcnn.data.cases import Examples
from gafcnn.data.health import spread_to
from gafcnn.data.lags import cut_short, evenly
from gafcnn.data.recording import Recording, Rows
from gafcnn.models.row_networks import RowNetwork
from gafcnn.models.windows import Series
from gafcnn.predictor.intervals import Intervals, end_class
from gafcnn.predictor.model import HeldOut, Spec

_CUTS = 200
_RUN, _RUNS = 32, 32  # the held-out rows that each feature is taken from come in runs, to share their context
_MOST_CELLS = 2**19  # runs × features × features


class Calibration:
    """`held_out` has the labels as the network learnt them."""

    def __init__(self, spec: Spec, network: RowNetwork, batch_size: int, examples: Examples, held_out: HeldOut) -> None:
        self.spec, self.network, self.batch_size, self.prepared = spec, network, batch_size, examples.prepared
        self.rows, first = np.unique(examples.places[held_out.examples], return_index=True)
        self.members, self.labels = held_out.members[first], held_out.labels[:, first]
        self.outputs = held_out.outputs[:, first]

    def intervals(self, recording: Recording, training: Rows) -> tuple[Intervals | None, ...]:
        is_doubted = np.zeros(len(self.rows), bool)
        for doubt in self.prepared.doubts.values():
            is_doubted |= np.isin(self.rows, doubt.rows)
        *feature_costs, cost_of_all = self._feature_costs(recording, training)
        end_costs, fitted = self._end_costs(), []
        for at, (outputs, labels) in enumerate(zip(self.outputs, self.labels, strict=True)):
            costs = {
                "feature_costs": {
                    it: cost[at] for it, cost in zip(self.spec.features.columns, feature_costs, strict=True)
                },
                "cost_of_all_features": cost_of_all[at],
                "end_costs": tuple(cost[at] for cost in end_costs),
            }
            usual = Intervals.fit(outputs, labels, is_doubted)
            fitted.append(usual and usual.model_copy(update=costs))
        return tuple(fitted)

    def _feature_costs(self, recording: Recording, training: Rows) -> list[list[float]]:
        """Only the chosen rows and their context are prepared again, however long the recording is."""
        n_runs = min(max(_MOST_CELLS // (8 * len(self.prepared.values) ** 2), 4), _RUNS)
        run = min(_RUN, 8 * self.network.tiling(_RUN).stride)
        chosen = np.unique((evenly(len(self.rows), n_runs)[:, None] + np.arange(run)).clip(max=len(self.rows) - 1))
        is_chosen = np.zeros(len(training), bool)
        is_chosen[self.rows[chosen]] = True
        is_needed = spread_to(is_chosen, training.bounds, *self.network.context)
        mask = np.zeros(recording.timeline.n_slots, bool)
        mask[training.mask if training.mask is not None else slice(None)] = is_needed
        excerpt, rows = recording.rows(mask), np.flatnonzero(is_chosen[is_needed])
        usual = self._squared_errors(self.spec.features.apply(recording, excerpt).values, excerpt.bounds, rows, chosen)
        variants = self.spec.features.without_each(recording, excerpt)
        return [_cost(self._squared_errors(values, excerpt.bounds, rows, chosen), usual) for values in variants]

    def _end_costs(self) -> list[list[float]]:
        """Each cut shows what it costs the held-out rows before it."""
        before, after = self.network.context
        if not after:
            return []
        cuts = self.rows[evenly(len(self.rows), _CUTS)]
        taken, bounds = cut_short(self.prepared.bounds, cuts, before + after)
        n_later = np.repeat(cuts, np.diff(bounds)) - taken
        rows = np.flatnonzero((n_later < after) & np.isin(taken, self.rows))
        chosen, classes = np.searchsorted(self.rows, taken[rows]), end_class(n_later[rows])
        cut = self._squared_errors(self.prepared.values[:, taken], bounds, rows, chosen, after)
        whole = self._squared_errors(
            self.prepared.values, self.prepared.bounds, self.rows, np.arange(len(self.rows)), 128
        )
        return [_cost(cut[:, classes == it], whole[:, chosen[classes == it]]) for it in range(classes.max() + 1)]

    @torch.inference_mode()
    def _squared_errors(
        self, values: np.ndarray, bounds: np.ndarray, rows: np.ndarray, chosen: np.ndarray, run: int = _RUN
    ) -> np.ndarray:
        """At `rows` of these series, which stand for the `chosen` held-out rows, by the members that held them out."""
        series = Series.from_numpy(values, bounds, next(self.network.parameters()).device)
        components = self.network.predict(series, rows, self.batch_size, run)
        picked = {
            name: it.numpy(force=True)[self.members[chosen], :, np.arange(len(rows))].T
            for name, it in components.items()
        }
        return np.square(self.spec.targets.within_bounds(self.spec.blend(picked)) - self.labels[:, chosen])


def _cost(with_lack: np.ndarray, without: np.ndarray) -> list[float]:
    counts = np.count_nonzero(~np.isnan(without), axis=1).clip(min=1)
    return np.sqrt((np.nansum(with_lack - without, axis=1) / counts).clip(min=0)).tolist()
