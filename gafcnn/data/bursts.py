"""Tells real, very rare events from glitches, so that scaling keeps the first and sets the second aside."""

from collections.abc import Iterable

import numpy as np

from gafcnn.data.recording import Recording, Rows
from gafcnn.data.scale import Scale, usual_range

_FEWEST_ROWS = 2


def find_bursts(recording: Recording, training: Rows, targets: Iterable[str], features: Iterable[str]) -> np.ndarray:
    """The training rows on which a target is wild while a feature is extreme too, if that happens more than once."""

    def numeric(columns: Iterable[str]) -> Iterable[np.ndarray]:
        every = (training.of(recording.numbers(it)) for it in columns if not recording.table.is_text(it))
        return (values for values in every if not np.isnan(values).all())

    wild = []
    for target in numeric(targets):
        if len(rows := np.flatnonzero(Scale.fit(target).is_outside(target))) >= _FEWEST_ROWS:
            wild.append((rows, target[rows]))
    bursts = [np.zeros(0, np.int64)]
    for feature in numeric(features if wild else ()):
        low, high = usual_range(np.sort(feature[~np.isnan(feature)]))
        for rows, values in wild:
            # The same value in both is a logger's marker, or a forecast's own past.
            together = ((feature[rows] < low) | (feature[rows] > high)) & (feature[rows] != values)
            if together.sum() >= _FEWEST_ROWS:
                bursts.append(rows[together])
    return np.unique(np.concatenate(bursts))
