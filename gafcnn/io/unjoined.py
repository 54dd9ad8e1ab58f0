"""Missing-value codes in readings that are not yet averaged or held, which would hide them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gafcnn.io.assembly import Assembly
from gafcnn.io.codes import CodesByColumn, find_codes, is_among_codes, is_plainly_code
from gafcnn.io.stack import Block
from gafcnn.io.table import fold

_FEW = 200_000  # readings that are compared with another block's


def training_readings(block: Block, series: np.ndarray, instants: np.ndarray) -> Block:
    """Those within the period that the training rows, of these `series` and `instants`, cover in their series."""
    own, series = (block.series, series) if block.has_series else (0, np.zeros_like(series))
    count, limits = max(np.max(own), series.max()) + 1, np.iinfo(np.int64)
    first, last = np.full(count, limits.max), np.full(count, limits.min)
    np.minimum.at(first, series, instants)
    np.maximum.at(last, series, instants)
    block = block.only((block.instants >= first[own]) & (block.instants <= last[own]))
    return block.only(block.order())


def codes_of(blocks: Sequence[Block], text: Sequence[str], real: Sequence[float]) -> CodesByColumn:
    holder = {name: block for block in blocks for name in block.values if name not in text}

    def beside(column: str, other: str) -> tuple[np.ndarray, np.ndarray]:
        here, there = holder[column], holder[other]
        if here is there:
            return here.values[column], here.values[other]
        here, there = here.only(slice(_FEW)), there.only(slice(_FEW))
        return here.values[column], np.append(there.values[other], np.nan)[_latest(there, here)]

    return find_codes(holder, lambda column: holder[column].values[column], real, beside)


def counted(blocks: Sequence[Block], codes: CodesByColumn) -> dict[str, dict[float, int]]:
    columns = ((name, values) for block in blocks for name, values in block.values.items() if name in codes)
    return {name: {it: int(is_among_codes(values, [it]).sum()) for it in codes[name]} for name, values in columns}


def without_codes(block: Block, assembly: Assembly) -> Block:
    """Also without plain codes that training never saw, if they lie beyond the model's fences."""
    codes, fences = ({fold(name): it for name, it in known.items()} for known in (assembly.codes, assembly.fences))
    values = dict(block.values)
    for name, readings in block.values.items():
        low, high = fences.get(fold(name), (-np.inf, np.inf))
        far = np.unique(readings[(readings < low) | (readings > high)]).tolist()
        unseen = [it for it in far if is_plainly_code(it) and it not in assembly.real_values]
        if (is_code := is_among_codes(readings, [*codes.get(fold(name), ()), *unseen])).any():
            values[name] = np.where(is_code, np.nan, readings)
    return replace(block, values=values)


def _latest(block: Block, at: Block) -> np.ndarray:
    """For each row of `at`, the row of `block` that is in force, or -1."""
    series = np.concatenate([block.series, at.series]) * (block.has_series and at.has_series)
    order, count = np.lexsort((np.concatenate([block.instants, at.instants]), series)), len(block.instants)
    rows = np.empty(len(order), np.int64)
    rows[order] = order[np.maximum.accumulate(np.where(order < count, np.arange(len(order)), 0))]
    return np.where((rows < count) & (series[rows] == series), rows, -1)[count:]
