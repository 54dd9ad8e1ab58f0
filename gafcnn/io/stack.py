"""Files of one kind laid end to end: which series each belongs to, and rows that several repeat counted once."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Generic, TypeVar

import numpy as np

from gafcnn.errors import GafcnnError
from gafcnn.files import to_arrow
from gafcnn.io.assembly import Kind, is_among_names
from gafcnn.io.cells import Cells
from gafcnn.io.kinds import mostly_overlap
from gafcnn.io.sheets import Piece, Sheet
from gafcnn.io.table import fold

Naming = Callable[[Sheet], str]
Key = TypeVar("Key")
_DATE = re.compile(r"[-_ .]?((19|20)\d\d([-_.]?\d\d){1,2}([-_T ]?\d{4,6})?|(?i:day|week|part)[-_ ]?\d+)")
_COMPARED_ROWS = 200
_FILES_THAT_VOTE = 15


class Codes(dict[Key, int], Generic[Key]):
    """Numbers things in the order in which they turn up."""

    def of(self, keys: Iterable[Key]) -> np.ndarray:
        return np.array([self.setdefault(key, len(self)) for key in keys], np.int32)


@dataclass(frozen=True)
class Block:
    """Columns that share their instants. Text is held as codes, so that every column is floats with NaN for missing."""

    kind: int
    name: str  # of its files, for messages
    is_tag: bool  # a name of a long table, which has records of its own
    has_series: bool  # without, it applies to every series of the other blocks
    series: np.ndarray
    instants: np.ndarray
    values: dict[str, np.ndarray]

    def only(self, rows: np.ndarray | slice) -> "Block":
        values = {name: column[rows] for name, column in self.values.items()}
        return replace(self, series=self.series[rows], instants=self.instants[rows], values=values)

    def order(self) -> np.ndarray | slice:
        """By series, and then by time."""
        change = np.diff(self.series)
        is_sorted = ((change > 0) | ((change == 0) & (np.diff(self.instants) >= 0))).all()
        return slice(None) if is_sorted else np.lexsort((self.instants, self.series))

    def intervals(self) -> np.ndarray:
        return np.diff(self.instants)[np.diff(self.series) == 0]


class Stacker:
    """Turns sheets into blocks. It keeps the codes of series and of words, so that its blocks can be combined."""

    def __init__(self, categorical: tuple[str, ...]) -> None:
        self._categorical = categorical  # columns whose numbers are labels
        self.series: Codes[tuple[str, str]] = Codes()  # the name that files give a series, and its group
        self.words: dict[str, Codes[str]] = {}
        self.faults: dict[str, GafcnnError] = {}

    def blocks(self, number: int, kind: Kind, sheets: Sequence[Sheet], naming: Naming) -> list[Block]:
        together: dict[str, list[tuple[Sheet, Piece, np.ndarray]]] = defaultdict(list)
        for sheet in sheets:
            series = self.series.of((naming(sheet), group) for group in sheet.group_names)[sheet.groups]
            for piece in sheet.pieces:
                together[_key(sheet, piece)].append((sheet, piece, series))
        has_series = any(sheet.group or naming(sheet) for sheet in sheets)
        is_tag = sheets[0].is_long or kind.stem in kind.renamed.values()
        blocks = []
        for key, members in together.items():
            pieces = [piece for _, piece, _ in members]
            columns = pieces[0].columns if key else kind.columns
            names = {column: kind.renamed.get(fold(column), column) for column in columns}
            block = Block(
                kind=number,
                name=describe_files(sheets),
                is_tag=is_tag,
                has_series=has_series,
                series=np.concatenate([series[piece.rows] for _, piece, series in members]),
                instants=np.concatenate([sheet.instants[piece.rows] for sheet, piece, _ in members]),
                values={name: self._column(name, column, pieces) for column, name in names.items()},
            )
            blocks.append(without_repeats(block, [len(piece) for piece in pieces]))
        return blocks

    def cells(self, name: str, values: np.ndarray) -> Cells:
        if name not in self.words:
            return to_arrow(values)
        return to_arrow([*self.words[name], ""]).take(to_arrow(values).cast("int32"))

    def _column(self, name: str, column: str, pieces: list[Piece]) -> np.ndarray:
        holders = [piece for piece in pieces if piece.table.has(column)]
        try:
            spread = holders[:: len(holders) // _FILES_THAT_VOTE + 1]
            votes = [it.table.is_text(column) for it in spread if it.table.find(column) in it.columns]
            if is_among_names(name, self._categorical) or 2 * sum(votes) > len(votes):
                self.words.setdefault(name, Codes())
            return np.concatenate([self._values(name, column, piece) for piece in pieces])
        except GafcnnError as error:
            self.faults[name] = error
            self.words.pop(name, None)
            return np.full(sum(map(len, pieces)), np.nan)

    def _values(self, name: str, column: str, piece: Piece) -> np.ndarray:
        if not piece.table.has(column):
            return np.full(len(piece), np.nan)
        if name not in self.words:
            return piece.table.numbers(column)[piece.own_rows]
        codes, labels = piece.table.categories(column)
        return np.append(self.words[name].of(labels), np.nan)[codes[piece.own_rows]]


def without_repeats(block: Block, sizes: Sequence[int]) -> Block:
    """`block` is parts of these sizes. The last part with an instant counts, and the others fill its blanks."""
    if len(sizes) == 1:
        return block
    order = block.order()
    block, part = block.only(order), np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)[order]
    ends = np.flatnonzero(np.append((np.diff(block.instants) != 0) | (np.diff(block.series) != 0), True))
    if len(ends) == len(part):
        return block
    last = np.repeat(ends, np.diff(ends, prepend=-1))
    repeats = np.flatnonzero(part != part[last])
    for values in block.values.values():
        filling = repeats[np.isnan(values[last[repeats]]) & ~np.isnan(values[repeats])]
        values[last[filling]] = values[filling]
    return block.only(part == part[last])


def describe_files(sheets: Sequence[Sheet]) -> str:
    more = len(sheets) - 1
    return sheets[0].table.name + (f" and {more:,} more like it" if more else "")


def by_file(sheet: Sheet) -> str:
    return sheet.input.name


def as_one(sheet: Sheet) -> str:
    return ""


def choose_naming(sheets: Sequence[Sheet]) -> Naming:
    """Files that cover the same time with other values are different series: by folder, by name, or one each."""
    if len(sheets) == 1:
        return as_one
    namings: list[Naming] = [
        as_one,
        lambda sheet: "/".join(sheet.input.folders[:1]) or ".",
        lambda sheet: _DATE.sub("", sheet.input.stem) or ".",
    ]
    if sheets[0].times is None:  # only a group column can tell that rows in different files belong together
        return as_one if sheets[0].group and not _share_groups(sheets) else by_file
    return next((naming for naming in namings if not _have_rivals(sheets, naming)), by_file)


def _key(sheet: Sheet, piece: Piece) -> str:
    return fold(piece.columns[0]) if sheet.is_long else ""


def _share_groups(sheets: Sequence[Sheet]) -> bool:
    names = [name for sheet in sheets for name in sheet.group_names]
    return len(set(names)) < len(names)


@dataclass(frozen=True)
class _Run:
    """One group's rows in a piece, in the order of time."""

    piece: Piece
    rows: np.ndarray
    instants: np.ndarray

    @property
    def span(self) -> tuple[int, int]:
        return int(self.instants[0]), int(self.instants[-1])

    def numbers(self, column: str, places: np.ndarray) -> np.ndarray:
        return self.piece.table.numbers(column)[self.piece.own_rows][self.rows[places]]


def _runs(sheet: Sheet, piece: Piece) -> Iterator[tuple[str, _Run]]:
    groups, instants = sheet.groups[piece.rows], sheet.instants[piece.rows]
    order = np.lexsort((instants, groups))
    for rows in np.split(order, np.flatnonzero(np.diff(groups[order])) + 1):
        yield sheet.group_names[groups[rows[0]]], _Run(piece, rows, instants[rows])


def _have_rivals(sheets: Sequence[Sheet], naming: Naming) -> bool:
    series: dict[tuple[str, str, str], list[_Run]] = defaultdict(list)
    for sheet in sheets:
        for piece in sheet.pieces:
            for group, run in _runs(sheet, piece):
                series[naming(sheet), group, _key(sheet, piece)].append(run)
    for runs in series.values():
        runs.sort(key=lambda run: run.span)
        for earlier, later in pairwise(runs):
            if mostly_overlap(earlier.span, later.span) and _disagree(earlier, later):
                return True
    return False


def _disagree(one: _Run, other: _Run) -> bool:
    """Whether they have different instants while both run, or mostly different values at the first that they share."""
    _, here, there = np.intersect1d(one.instants, other.instants, return_indices=True)
    start, end = max(one.span[0], other.span[0]), min(one.span[1], other.span[1])
    if 2 * len(here) < min(np.count_nonzero((run.instants >= start) & (run.instants <= end)) for run in (one, other)):
        return True
    here, there = here[:_COMPARED_ROWS], there[:_COMPARED_ROWS]
    differs = np.zeros(len(here), bool)
    for column in one.piece.columns:
        try:
            if not one.piece.table.is_text(column) and not one.piece.table.is_counter(column):
                ours, theirs = one.numbers(column, here), other.numbers(column, there)
                differs |= np.abs(ours - theirs) > 1e-4 * np.abs(ours)
        except GafcnnError:  # reported if the column is used
            continue
    return 2 * int(differs.sum()) > len(differs)
