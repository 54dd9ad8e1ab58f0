"""Where the table starts among a file's first rows, and what its columns are called.

The rule: the data are the rows that hold numbers and dates, and the header is the row above them with the most names.
"""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property

from gafcnn.errors import GafcnnError
from gafcnn.io.cells import TIME_NAME, Kind, kind_of

MAX_COLUMNS = 10_000
_PADDING = ' \t"\ufeff'
_YEAR = re.compile(r"(19|20)\d\d")
_UNIT = re.compile(
    r"[\[(].*[\])]|[°%].*|\S{1,4}/\S{1,4}|[kmµμnhMG]?(?:m|s|g|l|V|A|W|Wh|Pa|Hz|bar)[23²³]?"
    r"|(?i:pp[mb]|deg ?[CF]?|rpm|lux|min|sec|units?|utc|yyyy.*|dd.mm.*|hh.mm.*)|[CFKh]"
    r"|(?i:volts?|amps?|watts?|celsius|fahrenheit|kelvin|percent|degrees|seconds|met(?:er|re)s)"
)


@dataclass(frozen=True)
class Layout:
    names: list[str]  # one for each cell of a data row; "" where the header gives none
    start: int  # index of the first row of data
    fewest_cells: int  # a shorter row has lost a cell, and the others may have shifted
    kinds: list[Kind]  # what each column mostly holds
    has_header: bool = False
    preamble: frozenset[tuple[str, ...]] = frozenset()  # the outlines of the header and the rows around it

    @cached_property
    def _openings(self) -> set[str]:
        return {outline[0][:1] for outline in self.preamble}

    def is_preamble(self, row: list[str]) -> bool:
        """Whether a row among the data repeats one from above them, as loggers do when they restart."""
        return row[0].lstrip(_PADDING)[:1] in self._openings and _outline(row) in self.preamble


def _outline(row: list[str]) -> tuple[str, ...]:
    """A row's cells without their numbers, such as the date in a title, and without empty ones at the end."""
    cells = [re.sub(r"\d+", "0", cell.strip(_PADDING)) for cell in row]
    return tuple(cells[: max((at + 1 for at, cell in enumerate(cells) if cell), default=1)])


def check_width(columns: int, name: str) -> None:
    if columns > MAX_COLUMNS:
        raise GafcnnError(f"{name} has {columns:,} columns; the limit is {MAX_COLUMNS:,}.")


def find_layout(
    rows: list[list[str]], header: int | None, name: str, *, spaced: bool, remembered: tuple[str, ...] | None
) -> Layout:
    """`header` is the header's index if the user gave it, or -1 for none. `spaced` rows have no empty cells.

    `remembered` is the header that the user pointed to in training, or empty if they said that there was none.
    """
    check_width(max(map(len, rows), default=0), name)
    if header is None and (known := set(remembered or ()) - {""}):
        header = next((at for at, row in enumerate(rows) if len(known.intersection(row)) * 2 > len(known)), None)
    head = _Head(rows, spaced, below=-1 if header is None else header)
    if not head.body:
        raise GafcnnError(f"{name} has no rows of data.")
    if header is None:
        header = head.find_header(name, expects_none=remembered == ())
    if header < 0:
        first = next((index for index in head.filled if head.has_values(index)), 0)
        return Layout([str(at + 1) for at in range(head.width)], first, head.fewest_cells, head.column_kinds)
    names = head.names_in(header)
    if head.has_row_names(names):
        names = ["", *names]
    if "number" in head.column_kinds[len(names) :]:  # as when decimal commas are also taken for separators
        raise GafcnnError(
            f"{name}: the header has {len(names)} names but the rows have {head.used} cells. "
            "Name every column, or set dataset.separator or dataset.header_line."
        )
    start = next((index for index in head.filled if index > header and not head.is_units(index)), None)
    if start is None:
        raise GafcnnError(f"{name} has no rows of data.")
    while start - 1 > header and not any(rows[start - 1]):  # the first rows of data may be empty
        start -= 1
    preamble = {_outline(rows[at]) for at in range(start) if head.is_unlike_data(at)}
    names += [""] * (head.width - len(names))
    return Layout(names, start, head.fewest_cells, head.column_kinds, True, frozenset(preamble))


class _Head:
    """A file's first rows, each compared with the body: the later ones among those richest in values."""

    def __init__(self, rows: list[list[str]], spaced: bool, below: int) -> None:
        self.rows, self.spaced = rows, spaced
        self.kinds = [[kind_of(cell) for cell in row] for row in rows]
        self.filled = [index for index, row in enumerate(rows) if any(row) and index > below]
        values = {index: sum(kind not in ("empty", "text") for kind in self.kinds[index]) for index in self.filled}
        ranked = sorted(values.values())
        typical = ranked[len(ranked) * 9 // 10] if ranked else 0
        rich = [index for index in self.filled if values[index] * 2 >= typical]
        self.body = rich[len(rich) // 2 :]
        lengths = sorted(len(rows[index]) for index in self.body) or [0]
        self.width = lengths[len(lengths) // 2] if spaced else lengths[len(lengths) * 9 // 10]
        self.column_kinds = [self._usual_kind(position) for position in range(self.width)]
        self.used = max((at + 1 for at, kind in enumerate(self.column_kinds) if kind != "empty"), default=0)
        # Some exporters leave off empty cells at the end of a row; that shows as a habit, not once.
        self.fewest_cells = self.width if spaced else min(lengths[len(lengths) // 10], self.used)

    def _column(self, position: int) -> list[str]:
        return [self.rows[index][position] for index in self.body if position < len(self.rows[index])]

    def _usual_kind(self, position: int) -> Kind:
        seen = Counter(self.kinds[index][position] for index in self.body if position < len(self.kinds[index]))
        kinds: tuple[Kind, ...] = ("number", "time", "text")
        usual = max(kinds, key=seen.__getitem__)
        return usual if seen[usual] else "missing" if seen["missing"] else "empty"

    def _compare(self, index: int) -> tuple[list[Kind], list[Kind]]:
        """The kinds of the value columns in which this row fits, and of those in which it clashes."""
        pairs: list[tuple[Kind, Kind]] = [
            (kind, usual)
            for kind, usual in zip(self.kinds[index], self.column_kinds, strict=False)
            if usual in ("number", "time", "missing") and kind not in ("empty", "missing")
        ]
        clashes = [usual for kind, usual in pairs if kind != usual and (usual != "missing" or kind == "text")]
        return [usual for kind, usual in pairs if kind == usual], clashes

    def _is_full(self, index: int) -> bool:
        row = self.rows[index]
        present = sum(map(bool, row)) + (not row[0])
        return present * 2 > sum(kind != "empty" for kind in self.column_kinds)

    def has_values(self, index: int) -> bool:
        fits = bool(self._compare(index)[0]) and self._is_full(index) and len(self.rows[index]) >= self.fewest_cells
        return fits or self._is_data(index)

    def is_unlike_data(self, index: int) -> bool:
        return "text" in self.kinds[index] and not self._is_data(index)

    def _is_labelled(self, index: int) -> bool:
        """A row such as "Samples,240,240" above data whose first cells are empty."""
        return (self.kinds[index][:1], self.column_kinds[:1]) == (["text"], ["empty"])

    def _is_data(self, index: int) -> bool:
        fitting, clashing = self._compare(index)
        has_values = bool(fitting) or "missing" in self.kinds[index]
        return (
            has_values and not clashing and not self._is_labelled(index) and len(self.rows[index]) >= self.fewest_cells
        )

    def _is_spoilt_data(self, index: int) -> bool:
        """A row of data with junk in it, which must not pass for a header or a title."""
        fitting, clashing = self._compare(index)
        has_fraction = any(re.fullmatch(r"-?\d*[.,]\d+", cell) for cell in self.rows[index])
        mostly_fits = len(fitting) > len(clashing) and has_fraction and "time" not in clashing
        return self._is_full(index) and ("time" in fitting or mostly_fits)

    def is_units(self, index: int) -> bool:
        fitting, _ = self._compare(index)
        cells = zip(self.rows[index], self.kinds[index], self.column_kinds, strict=False)
        words = {cell for cell, kind, usual in cells if kind == "text" != usual}
        if fitting:
            return False
        marks = set(self.rows[index]) - {""}
        is_rule = not "".join(marks).strip("-") and all(marks.isdisjoint(row) for row in self.rows[index + 1 :])
        if "time" in self.column_kinds:  # which a row of data would have filled
            return bool(words) or is_rule or "-" in self.rows[index]
        return is_rule or len(words) > 1 or any(map(_UNIT.fullmatch, words))

    def names_in(self, index: int) -> list[str]:
        first, *others = self.rows[index] or [""]
        if self.spaced and first == "#":  # as NumPy and gnuplot write a header
            return others
        return [first.removeprefix("# "), *others]

    def has_row_names(self, names: list[str]) -> bool:
        """R writes no name for its first column."""
        if len(names) != self.width - 1 or self.used != self.width:
            return False
        first = self._column(0)
        is_label = len(set(first)) == len(first) and not any(re.fullmatch(r"-?\d*[.,]\d+\S*", cell) for cell in first)
        if self.column_kinds[0] == "time":  # which the first name may be meant for
            return self.column_kinds[1:2] == ["time"] or not (names and TIME_NAME.fullmatch(names[0]))
        return is_label

    def find_header(self, name: str, expects_none: bool) -> int:
        full = [index for index in self.filled if self._is_full(index)]
        first_data = next((index for index in full if self._is_data(index)), None)
        if first_data is None:
            return (full or self.filled)[0]
        candidates = [index for index in full if index < first_data and self._could_be_header(index)]
        if candidates:
            return max(candidates, key=lambda index: (self._name_score(index, index == candidates[-1]), index))
        if not expects_none and self._could_be_numbered_header(first_data):
            raise GafcnnError(
                f"{name}: line {first_data + 1} could be column names or data. "
                f"Set dataset.header_line={first_data + 1} for names, or dataset.header_line=0 for data."
            )
        return -1

    def _could_be_header(self, index: int) -> bool:
        names = self.names_in(index)
        fits = len(names) == self.width if self.spaced else len(names) >= self.used - 1
        return (fits or self.has_row_names(names)) and not self._is_spoilt_data(index)

    def _name_score(self, index: int, is_last: bool) -> tuple[bool, float]:
        names = self.names_in(index)
        names = ["", *names] if self.has_row_names(names) else names
        scores = [1 if kind_of(cell) == "text" and not _UNIT.fullmatch(cell) else 0.6 for cell in set(names) if cell]
        scores.append(0.9 if names[:1] == [""] else 0)  # an index needs no name
        # Export details, such as "Site,North,52.1", seldom have the table's own width. A header may be wider, if
        # the rows leave off a last column that is empty.
        is_only_names = is_last and "number" not in self.kinds[index] and "time" not in self.kinds[index]
        return is_only_names or not any(names[self.width :]), sum(scores)

    def _could_be_numbered_header(self, index: int) -> bool:
        """Rising whole numbers, such as 0, 1, 2 or years, that are unlike the columns below them."""
        row = self.rows[index]
        positions = [at for at, kind in enumerate(self.kinds[index][: self.width]) if kind == "number"]
        if not positions or "time" in self.kinds[index] or not all(row[at].isdecimal() for at in positions):
            return False
        numbers = [float(row[at]) for at in positions]
        if numbers != sorted(set(numbers)):
            return False
        below = [self._column(at) for at in positions]
        if all(_YEAR.fullmatch(row[at]) for at in positions):
            return not any(_YEAR.fullmatch(cell) for column in below for cell in column)
        is_range = len(numbers) > 2 and numbers == list(range(len(numbers))) and index not in self.body
        return is_range or (len(numbers) > 1 and all(re.search("[.,]", "".join(column)) for column in below))
