"""Which columns of a table are its features."""

import numpy as np

from gafcnn.config import DatasetSettings
from gafcnn.data.recording import Recording, Rows
from gafcnn.errors import GafcnnError
from gafcnn.io.time_kinds import kinds_of

MAX_FEATURES = 1000
MAX_CATEGORIES = 1000
_MAX_DEFAULT_CATEGORIES = 50
OFTEN_MISSING = 0.01  # of the rows


def choose_features(recording: Recording, dataset: DatasetSettings, training: Rows) -> tuple[list[str], dict[str, str]]:
    """The features, and the columns left out with the reason for each. Only training rows decide what is usable."""
    table = recording.table
    dropped = set(map(table.find, dataset.drop))
    predicted = {table.find(name) for name in ([dataset.label] if dataset.label else dataset.targets)}
    if dataset.features is not None:
        candidates = list(dict.fromkeys(map(table.find, dataset.features)))
        if not dataset.horizon and (both := sorted(predicted.intersection(candidates))):
            raise GafcnnError(f"'{both[0]}' is both a feature and what is predicted. Only a forecast may use its past.")
    else:
        structure = {*recording.axis.time, recording.axis.group} - {recording.times and recording.times.hour_column}
        taken = structure if dataset.horizon else structure | predicted
        candidates = [column for column in table.columns if column not in taken]
    candidates = [column for column in candidates if column not in dropped]
    if len(candidates) > MAX_FEATURES:
        raise GafcnnError(
            f"{len(candidates):,} features; the limit is {MAX_FEATURES:,}. List fewer in dataset.features."
        )
    left_out = {}
    for column in candidates:
        reason = _why_unusable(
            recording, column, training, is_named=dataset.features is not None or column in predicted
        )
        if reason and dataset.features is not None:
            raise GafcnnError(f"'{column}' cannot be a feature: {reason}.")
        if reason:
            left_out[column] = reason
    features = [column for column in candidates if column not in left_out]
    if not features and not dataset.calendar:
        reasons = "".join(f" '{column}': {reason}." for column, reason in list(left_out.items())[:5])
        raise GafcnnError(f"{table.name} has no column to use as a feature.{reasons}")
    return features, left_out


def category_counts(recording: Recording, column: str, rows: Rows) -> dict[str, int]:
    """How often each category occurs in these rows, commonest first."""
    codes, labels = recording.table.categories(column)
    codes = codes if rows.mask is None else codes[rows.mask[recording.timeline.slot]]
    counts = np.bincount(codes[codes >= 0], minlength=len(labels))
    return {labels[code]: int(counts[code]) for code in np.argsort(-counts, kind="stable") if counts[code]}


def is_often_blank(recording: Recording, counts: dict[str, int], rows: Rows) -> bool:
    """Whether a column with these categories is blank so often that a blank is a state, such as "no holiday"."""
    n_rows = len(recording.table) if rows.mask is None else rows.mask[recording.timeline.slot].sum()
    return bool(sum(counts.values()) < (1 - OFTEN_MISSING) * n_rows)


def _why_unusable(recording: Recording, column: str, training: Rows, is_named: bool) -> str | None:
    if not recording.table.holds_values(column):
        return "neither numbers nor text"
    if not is_named and kinds_of(recording.table, [column]).get(column) in ("date", "clock"):
        return "a date or a time"
    if recording.table.is_text(column):
        counts = category_counts(recording, column, training)
        if not is_named and len(counts) == 1 and not is_often_blank(recording, counts, training):
            return "constant"
        if len(counts) > (MAX_CATEGORIES if is_named else _MAX_DEFAULT_CATEGORIES):
            return f"text with {len(counts):,} different values"
        if not is_named and max(counts.values(), default=0) == 1:
            return "text that never repeats"
        return None if counts else "empty in the training rows"
    values = training.of(recording.numbers(column))
    if np.isnan(values).all():
        return "empty in the training rows"
    if is_named:
        return None
    if np.nanmin(values) == np.nanmax(values):
        return "constant"
    return "a row counter" if recording.table.is_counter(column) else None
