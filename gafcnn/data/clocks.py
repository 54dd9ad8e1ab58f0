"""Noticing that the clocks of two joined files differ, from the delay at which their columns agree best."""

import logging
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gafcnn.data.recording import Recording
from gafcnn.errors import GafcnnError
from gafcnn.io.assembly import Assembled
from gafcnn.io.dates import HOUR
from gafcnn.io.durations import describe_step

log = logging.getLogger(__name__)
_FURTHEST = 26 * HOUR  # time zones lie no further apart
_MOST_STEPS = 2**17
_MOST_COLUMNS = 30
_FEWEST_PAIRS = 30


class Shift(NamedTuple):
    """The `feature` agrees best with the `target` of this many `steps` earlier."""

    feature: str
    target: str
    steps: float
    correlation: float
    unshifted: float


def note_clock_shift(recording: Recording, training: np.ndarray) -> None:
    """Only the `training` rows are read, since the user will act on what is said."""
    table, step = recording.table, recording.timeline.step
    if not isinstance(table, Assembled) or step is None or (shift := find_shift(recording, table, training)) is None:
        return
    files, amount = table.provenance.files, describe_step(round(abs(shift.steps) * step), recording.is_clock)
    setting = f"{files[shift.target]}:shift={'+' if shift.steps > 0 else '-'}{amount.replace(' ', '')}"
    is_period = abs(shift.steps) == 1 and table.provenance.assembly.averages
    log.warning(
        f"Note: the clocks of {files[shift.feature]} and {files[shift.target]} seem shifted by {amount}: "
        f"'{shift.feature}' follows '{shift.target}' best that much {'later' if shift.steps > 0 else 'earlier'} "
        f"(correlation {shift.correlation:.2f}, against {shift.unshifted:.2f}). "
        f"Unless that is a real delay, set 'dataset.files=[{setting}]'"
        + (f" or dataset.stamp={'start' if shift.steps > 0 else 'end'}." if is_period else ".")
    )


def find_shift(recording: Recording, table: Assembled, training: np.ndarray) -> Shift | None:
    files, assembly = table.provenance.files, table.provenance.assembly
    for target in [it for it in files if assembly.is_answer(it) and not table.is_text(it)][:3]:
        others = [it for it in table.columns if files.get(it) not in (None, files[target]) and assembly.is_feature(it)]
        truth, features = _laid_out(recording, training, target, others[:_MOST_COLUMNS])
        reach = min(_FURTHEST // (recording.timeline.step or 1) + 1, len(truth) // 4)
        for file in dict.fromkeys(files[it] for it in features) if reach > 1 else ():
            own = {name: values for name, values in features.items() if files[name] == file}
            if shift := next(_shifts(own, target, truth, reach), None):
                return shift
    return None


def _laid_out(
    recording: Recording, training: np.ndarray, target: str, features: list[str]
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """The group with the most labels, with a place for every step, so that a delay is a fixed number of places."""
    timeline, groups = recording.timeline, recording.groups()
    columns = {}
    for name in (target, *features):
        try:
            columns[name] = recording.numbers(name)
        except GafcnnError:  # text, or junk that is reported if the column is used
            continue
    labelled = np.flatnonzero(training & ~np.isnan(columns.get(target, np.nan)))
    if len(labelled) < _FEWEST_PAIRS or len(columns) < 2 or timeline.instants is None:
        return np.empty(0), {}
    group = np.bincount(groups[labelled]).argmax()
    rows = np.flatnonzero(training & (groups == group))
    places = np.rint((timeline.instants[rows] - timeline.instants[rows[0]]) / (timeline.step or 1)).astype(np.int64)
    places -= max(places[np.isin(rows, labelled).argmax()] - _MOST_STEPS // 8, 0)
    rows, places = (it[(places >= 0) & (places < _MOST_STEPS)] for it in (rows, places))
    laid_out = np.full((len(columns), places[-1] + 1), np.nan)
    laid_out[:, places] = [values[rows] for values in columns.values()]
    return laid_out[0], dict(zip(list(columns)[1:], laid_out[1:], strict=True))


def _shifts(features: dict[str, np.ndarray], target: str, truth: np.ndarray, reach: int) -> Iterator[Shift]:
    """Levels show a shift through noise, and changes show a small one in slow series."""
    lags = np.arange(-reach, reach + 1)
    for order in (0, 1) if reach > 2 else (0,):  # from one day to the next, changes have causes of their own
        signed = np.array([_correlations(np.diff(it, order), np.diff(truth, order), lags) for it in features.values()])
        strengths = np.abs(signed)
        is_peak = np.pad(
            (strengths[:, 1:-1] >= strengths[:, :-2]) & (strengths[:, 1:-1] >= strengths[:, 2:]), [(0, 0), (1, 1)]
        )
        # A daily cycle repeats every peak, so the nearest of equal ones is taken.
        row, at = np.unravel_index(np.argmax(is_peak * (strengths - 0.01 * np.abs(lags) / reach)), strengths.shape)
        best, unshifted = strengths[row, at], strengths[:, reach].max()
        is_clear = (
            best >= 0.45 and best > 2 * unshifted if order else best >= 0.7 and 1 - best**2 < (1 - unshifted**2) / 2
        )
        if is_clear and best - unshifted > 0.015 and is_peak[row, at] and lags[at]:
            before, after = best - strengths[row, at - 1], best - strengths[row, at + 1]
            half = 0.5 * ((after < before / 8) * 1 - (before < after / 8))  # two neighbours tie
            yield Shift(list(features)[row], target, float(lags[at] + half), signed[row, at], signed[row, reach])


def _correlations(later: np.ndarray, earlier: np.ndarray, lags: np.ndarray) -> np.ndarray:
    """Of later[t + lag] with earlier[t], over the pairs that are present. Outliers are clipped."""
    size = 1 << (len(later) + int(lags[-1])).bit_length()

    def spectra(values: np.ndarray) -> np.ndarray:
        present = ~np.isnan(values)
        low, middle, high = np.quantile(values[present], [0.01, 0.5, 0.99]) if present.any() else (0, 0, 0)
        centred = np.where(present, values.clip(low, high) - middle, 0)
        return np.fft.rfft([present, centred, centred**2], size)

    x, y = spectra(later), spectra(earlier).conj()
    pairs = ((0, 0), (1, 0), (0, 1), (2, 0), (0, 2), (1, 1))
    n, sum_x, sum_y, sum_xx, sum_yy, sum_xy = (np.fft.irfft(x[i] * y[j], size)[lags] for i, j in pairs)
    spread = (n * sum_xx - sum_x**2) * (n * sum_yy - sum_y**2)
    is_known = (n > max(_FEWEST_PAIRS - 0.5, n.max() / 4)) & (spread > 1e-9 * spread.max()) & (spread > 0)
    return np.where(is_known, (n * sum_xy - sum_x * sum_y) / np.sqrt(np.where(is_known, spread, 1)), 0).clip(-1, 1)
