"""What gafcnn understood of the training data, in words."""

import numpy as np

from gafcnn.data.features import Features
from gafcnn.data.recording import Recording
from gafcnn.data.split import Split
from gafcnn.data.targets import Targets
from gafcnn.io.durations import describe_instant

_LISTED = 30


def summary(recording: Recording, split: Split, features: Features, targets: Targets, left_out: dict[str, str]) -> str:
    timeline, axis = recording.timeline, recording.axis
    lines = {"Data": f"{recording.table.name}: {len(recording.table):,} rows"}
    lines["Time"] = "none; rows are taken in file order"
    if axis.time:
        step = f", step {timeline.describe_step(recording.is_clock)}" if axis.step else ""
        lines["Time"] = f"{', '.join(axis.time)}: {_period(recording, slice(None))}{step}"
    structure = {
        "groups": len(timeline.group_names),
        "long gaps": len(timeline.bounds) - 1 - (len(timeline.group_names) or 1),
        "rows added in short gaps": timeline.n_slots - len(recording.table) + timeline.merged,
        "repeated timestamps merged": timeline.merged,
    }
    lines["Structure"] = ", ".join(f"{name}: {count:,}" for name, count in structure.items() if count)
    named = [_with_missing(recording, column, column in features.categories) for column in features.columns]
    lines["Features"] = _listed([*named, "calendar"] if features.calendar else named)
    if features.projection:
        lines["PCA"] = f"{features.n_fielded} components"
    predicted = [_with_missing(recording, column, column == targets.label) for column in targets.columns]
    lines["Label" if targets.label else "Targets"] = _listed(predicted)
    lines["Left out"] = _listed([f"{name} ({reason})" for name, reason in left_out.items()])
    scales = features.numeric | {number.column: number.scale for number in targets.numbers}
    wild = {
        name: int(scale.is_outside(recording.numbers(name)[split.training]).sum()) for name, scale in scales.items()
    }
    lines["Outliers"] = _listed([f"{name} ({count:,} capped)" for name, count in wild.items() if count])
    for name, mask in (("Training", split.training), ("Test", split.test)):
        if count := int(mask[timeline.slot].sum()):
            lines[name] = f"{count:,} rows" + (f", {_period(recording, mask)}" if axis.time else "")
    return "\n".join(f"{name + ':':<11}{text}" for name, text in lines.items() if text)


def _period(recording: Recording, rows: np.ndarray | slice) -> str:
    wall = np.asarray(recording.timeline.wall)[rows]
    return " to ".join(describe_instant(int(it), recording.is_clock) for it in (wall.min(), wall.max()))


def _with_missing(recording: Recording, column: str, is_category: bool) -> str:
    table = recording.table
    missing = int((table.categories(column)[0] < 0 if is_category else np.isnan(table.numbers(column))).sum())
    details = ["categories"] if is_category else []
    if missing:
        details.append(f"{missing:,} missing, {missing / len(table):.1%}")
    return f"{column} ({'; '.join(details)})" if details else column


def _listed(items: list[str]) -> str:
    return ", ".join(items[:_LISTED]) + (f" and {len(items) - _LISTED} more" if len(items) > _LISTED else "")
