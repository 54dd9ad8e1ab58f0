"""Which columns of a table are its features."""

from contextlib import suppress

import numpy as np

from gafcnn.config import DatasetSettings
from gafcnn.data.recording import Recording, Rows
from gafcnn.errors import GafcnnError
from gafcnn.io.codes import find_codes
from gafcnn.io.time_kinds import kinds_of

MAX_FEATURES = 1000
MAX_CATEGORIES = 1000
_MAX_DEFAULT_CATEGORIES = 50
OFTEN_MISSING = 0.01  # of the rows
_FEWEST_STEPS = 8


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
    if dataset.features is None:
        within_groups = not dataset.is_classification and dataset.split != "group"
        one_way = [
            it for it in features if it not in predicted and _runs_one_way(recording, it, training, within_groups)
        ]
        if len(one_way) < len(features):  # a sweep of the only input is an experiment
            left_out |= dict.fromkeys(one_way, "only rises or falls")
            features = [column for column in features if column not in one_way]
    if not features and not dataset.calendar:
        reasons = "".join(f" '{column}': {reason}." for column, reason in list(left_out.items())[:5])
        raise GafcnnError(f"{table.name} has no column to use as a feature.{reasons}")
    return features, left_out


def codes_in(recording: Recording, dataset: DatasetSettings, training: Rows) -> dict[str, tuple[float, ...]]:
    """Each column's missing-value codes, as the training rows show them."""
    table, structure = recording.table, (*recording.axis.time, recording.axis.group, dataset.label)
    is_training = slice(None) if training.mask is None else training.mask[recording.timeline.slot]
    named = table.columns if dataset.features is None else map(table.find, (*dataset.features, *dataset.targets))
    columns = []
    for column in (it for it in named if it not in structure and not table.is_text(it)):
        with suppress(GafcnnError):  # junk in a column matters only once that is used
            table.numbers(column)
            columns.append(column)
    return find_codes(columns, lambda column: table.numbers(column)[is_training], dataset.real_values)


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


def _runs_one_way(recording: Recording, column: str, training: Rows, within_groups: bool) -> bool:
    """Whether later rows are bound to leave its range: through the file or `within_groups`, but for one reset."""
    if recording.table.is_text(column):
        return False
    values = training.of(recording.numbers(column))
    is_present = ~np.isnan(values)
    steps, groups = np.diff(values[is_present]), training.of(recording.groups())[is_present]
    for counted in (steps, steps[np.diff(groups) == 0]) if within_groups else (steps,):
        fewer, more = sorted([np.count_nonzero(counted < 0), np.count_nonzero(counted > 0)])
        if more >= _FEWEST_STEPS and fewer <= (more >= 100):
            return True
    return False
