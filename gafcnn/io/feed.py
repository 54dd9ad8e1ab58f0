"""Rows that arrive a few at a time, long or finer than a model's step, turned into the steps that they complete."""

from dataclasses import replace

import numpy as np

from gafcnn.config import SourceSettings
from gafcnn.errors import GafcnnError
from gafcnn.io.assemble import Assembler
from gafcnn.io.assembly import Assembled, Assembly
from gafcnn.io.listing import Source, list_inputs, read_inputs
from gafcnn.io.stack import Block, without_repeats
from gafcnn.io.table import fold

_EARLIER_READINGS = 64  # kept beyond the open step, to show how often each column is recorded
_NEVER = np.iinfo(np.int64).min


class Feed:
    """Keeps the readings of each series' open step and a few before, so that an update costs the same forever."""

    def __init__(self, settings: SourceSettings, assembly: Assembly) -> None:
        self._settings, self._assembly = settings, assembly
        self._assembler = Assembler(settings, assembly)
        self._kept: dict[frozenset[str], Block] = {}
        self._done: dict[int, int] = {}  # the time of each series' last complete step

    def update(self, rows: Source) -> Assembled | None:
        """The steps that have ended by the latest of these rows, if there are any."""
        assembler, inputs = self._assembler, list_inputs(rows, self._settings, self._assembly.files)
        assembler.assembly, kept = self._assembly, dict(self._kept)
        assembler.stacker.faults.clear()
        for block in assembler.stack(inputs, read_inputs(inputs)):
            if values := {name: it for name, it in block.values.items() if self._assembly.is_feature(name)}:
                self._add(kept, replace(block, kind=0, values=values))
        if not kept:
            return None
        blocks = list(kept.values())
        joined = assembler.join(blocks, self._done)
        joined = joined.only(joined.instants <= self._complete_until(blocks)[joined.series])
        self._done |= dict(zip(joined.series.tolist(), joined.instants.tolist(), strict=True))
        self._kept = {names: self._still_needed(block) for names, block in kept.items()}
        if not len(joined.instants):
            return None
        silent = {fold(name): name for name in self._assembly.features or ()}
        for name in joined.values:
            silent.pop(fold(name), None)
        if any(block.is_tag for block in blocks):  # a name that has not been heard from yet is missing, not absent
            joined.values.update({name: np.full(len(joined.instants), np.nan) for name in silent.values()})
        return assembler.table(joined, blocks)

    def _add(self, kept: dict[frozenset[str], Block], new: Block) -> None:
        for name in new.values:
            if name in self._assembler.stacker.faults:
                raise self._assembler.stacker.faults[name]
        if (new.instants < self._done_by_row(new)).any() and not new.is_tag:
            raise GafcnnError("A row is older than a step that is already predicted. Start a new stream to redo it.")
        names = frozenset(new.values)
        for other in [it for it in kept if it != names and it & names]:  # the columns now come in other company
            del kept[other]
        if (old := kept.get(names)) is not None:
            values = {name: np.concatenate([old.values[name], it]) for name, it in new.values.items()}
            series, instants = np.concatenate([old.series, new.series]), np.concatenate([old.instants, new.instants])
            both = replace(new, series=series, instants=instants, values=values)
            new = without_repeats(both, [len(old.instants), len(new.instants)])
        kept[names] = new.only(new.order())

    def _done_by_row(self, block: Block) -> np.ndarray:
        return np.array([self._done.get(code, _NEVER) for code in range(len(self._assembler.stacker.series))])[
            block.series
        ]

    def _complete_until(self, blocks: list[Block]) -> np.ndarray:
        """For each series: a step has ended once every column has reached its end, or any has gone past it."""
        count = len(self._assembler.stacker.series)
        latest, earliest = np.full((len(blocks), count), _NEVER), np.full(count, np.iinfo(np.int64).max)
        for row, block in zip(latest, blocks, strict=True):
            np.maximum.at(row, block.series, block.instants)
            np.minimum.at(earliest, block.series, block.instants)
            row[:] = row if block.has_series else row.max()
        until = latest.max(0) - (latest.min(0) < latest.max(0))
        return np.where(earliest < latest.max(0), until, _NEVER)  # one reading cannot show what a step should hold

    def _still_needed(self, block: Block) -> Block:
        if block.has_series:
            is_old = block.instants <= self._done_by_row(block)
        else:
            is_old = block.instants <= min(self._done.values(), default=_NEVER)
        later = slice(_EARLIER_READINGS, None)
        is_spare = np.zeros(len(is_old), bool)
        is_spare[:-_EARLIER_READINGS] = is_old[later] & (block.series[later] == block.series[:-_EARLIER_READINGS])
        return block.only(~is_spare)
