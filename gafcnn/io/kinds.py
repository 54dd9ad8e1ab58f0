"""Which files are stacked because they have the same columns, and what the columns are called once joined."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import Any

from gafcnn.errors import GafcnnError
from gafcnn.io.assembly import Assembly, Clock, Kind
from gafcnn.io.sheets import Sheet
from gafcnn.io.table import fold

Sorted = list[tuple[Kind, list[Sheet]]]


def sort_into_kinds(sheets: Sequence[Sheet], assembly: Assembly) -> Sorted:
    """The kinds that hold no answer come first."""
    present = {fold(column) for sheet in sheets for column in sheet.columns}
    absent = {fold(answer) for answer in assembly.answers} - present
    # Files called after the one thing that each holds, as in flow.csv with the columns time and value.
    by_stem = any(len(sheet.columns) == 1 and fold(sheet.input.stem) in absent for sheet in sheets)
    alike: dict[Any, list[Sheet]] = defaultdict(list)
    for sheet in sheets:
        columns = frozenset(map(fold, sheet.table.columns if sheet.is_long else sheet.columns))
        if assembly.is_settled:
            known = _recognised(sheet.columns, sheet.input.stem, assembly.kinds)
            apart = known.stem if known and any(kind.renamed for kind in assembly.kinds) else None
        else:
            is_singled_out = (by_stem and len(sheet.columns) == 1) or _qualified_answers(sheet, absent)
            apart = sheet.input.stem if is_singled_out else None
        alike[columns, apart].append(sheet)
    stacks = _merged_across_changes(alike)
    if assembly.is_settled:
        return [(_as_remembered(stack, assembly.kinds), stack) for stack in stacks]
    stacks.sort(key=lambda stack: _holds_answer(stack, absent, assembly))
    return _named_apart(stacks, by_stem, absent, assembly)


def stack_as_recordings(sheets: Sequence[Sheet], assembly: Assembly) -> Sorted:
    """Recordings are all of one kind, but for a reference, so one that lacks a column of most others is at fault."""
    references = [sheet for sheet in sheets if assembly.targets and any(map(assembly.is_answer, sheet.columns))]
    if references and len(references) < len(sheets) and all(sheet.times for sheet in sheets):
        other = next(sheet for sheet in sheets if not any(map(assembly.is_answer, sheet.columns)))
        if not set(other.columns) <= set(references[0].columns):
            return sort_into_kinds(sheets, assembly)
    wide = [sheet for sheet in sheets if not sheet.is_long]
    for usual, _ in Counter(tuple(sheet.columns) for sheet in wide).most_common(1):
        for sheet in wide:
            for column in filter(assembly.is_feature, usual):
                sheet.table.find(column)
    stack = list(sheets)
    return [(_as_remembered(stack, assembly.kinds) if assembly.is_settled else _kind_of(stack, {}), stack)]


def columns_of(stack: Sequence[Sheet]) -> tuple[str, ...]:
    spellings: dict[str, str] = {}
    for column in dict.fromkeys(column for sheet in stack for column in sheet.columns):
        spellings.setdefault(fold(column), column)
    return tuple(spellings.values())


def _qualified_answers(sheet: Sheet, absent: set[str]) -> list[str]:
    return [column for column in sheet.columns if fold(f"{sheet.input.stem}.{column}") in absent] if absent else []


def _holds_answer(stack: list[Sheet], absent: set[str], assembly: Assembly) -> bool:
    is_called_so = fold(stack[0].input.stem) in absent or _qualified_answers(stack[0], absent)
    return bool(is_called_so) or any(map(assembly.is_answer, columns_of(stack)))


def _merged_across_changes(alike: dict[Any, list[Sheet]]) -> list[list[Sheet]]:
    """A logger's files stay one stack when a column is empty for a day, or is added or dropped for good."""
    merged: list[tuple[frozenset[str], str | None, list[Sheet]]] = []
    for (columns, apart), sheets in sorted(alike.items(), key=lambda item: -len(item[0][0])):
        for known, known_apart, stack in merged:
            has_them_empty = columns <= known and all(map(sheets[0].table.has, known))
            is_similar = 2 * len(columns & known) >= len(known) and sheets[0].is_long == stack[0].is_long
            if apart == known_apart and (has_them_empty or is_similar) and not _run_together(sheets, stack):
                stack += sheets
                break
        else:
            merged.append((columns, apart, list(sheets)))
    stacks = [sorted(stack, key=lambda sheet: sheet.input.place) for *_, stack in merged]
    return sorted(stacks, key=lambda stack: stack[0].input.place)


def _run_together(some: list[Sheet], others: list[Sheet]) -> bool:
    """Whether the first of some files mostly covers the time that one of the others does."""
    if some[0].times is None or others[0].times is None:
        return False
    return any(mostly_overlap(some[0].span, other.span) for other in others)


def mostly_overlap(one: tuple[int, int], other: tuple[int, int]) -> bool:
    return 2 * (min(one[1], other[1]) - max(one[0], other[0])) > min(one[1] - one[0], other[1] - other[0])


def _kind_of(stack: list[Sheet], renamed: dict[str, str]) -> Kind:
    first = stack[0]
    shared = first.input.clock if all(sheet.input.clock == first.input.clock for sheet in stack) else Clock()
    return Kind(
        stem=first.input.stem,
        columns=columns_of(stack),
        renamed=renamed,
        clock=shared.model_copy(update={"time": first.times.columns if first.times else None}),
        dayfirst=first.times.dayfirst if first.times else None,
    )


def _named_apart(stacks: list[list[Sheet]], by_stem: bool, absent: set[str], assembly: Assembly) -> Sorted:
    """The first kind that has a column keeps its name, since a new file often comes without the others."""
    uses = Counter(fold(column) for stack in stacks for column in columns_of(stack))
    taken: set[str] = set()
    kinds = []
    for stack in stacks:
        stem, columns, renamed = stack[0].input.stem, columns_of(stack), {}
        for column in columns:
            if uses[fold(column)] > 1 and assembly.is_answer(column):
                holders = [it[0].input.stem for it in stacks if fold(column) in map(fold, columns_of(it))]
                choices = " or ".join(f"{holder}.{column}" for holder in holders[:3])
                raise GafcnnError(f"Several files have a column '{column}'. Say which one is predicted: {choices}.")
            if by_stem and len(columns) == 1:
                renamed[fold(column)] = stem
            elif fold(column) in taken or column in _qualified_answers(stack[0], absent):
                renamed[fold(column)] = f"{stem}.{column}"
            name = renamed.get(fold(column), column)
            if fold(name) in taken:
                raise GafcnnError(f"{stack[0].table.name} and another file both have '{name}'. Rename one file.")
            taken.add(fold(name))
        kinds.append((_kind_of(stack, renamed), stack))
    return kinds


def _recognised(columns: Sequence[str], stem: str, known: Sequence[Kind]) -> Kind | None:
    """The kind with the most similar columns, and of equals, that with the most similar name."""
    own = set(map(fold, columns))

    def likeness(kind: Kind) -> tuple[float, float]:
        theirs = set(map(fold, kind.columns))
        return len(own & theirs) / len(own | theirs), SequenceMatcher(None, stem, kind.stem).ratio()

    is_joined = any(fold(name) in own for kind in known for name in kind.renamed.values())
    best = max(known, key=likeness, default=None)
    return best if best is not None and likeness(best)[0] and not is_joined else None


def _as_remembered(stack: list[Sheet], known: Sequence[Kind]) -> Kind:
    kind = _recognised(columns_of(stack), stack[0].input.stem, known)
    fresh = _kind_of(stack, kind.renamed if kind else {})
    return fresh.model_copy(update={"clock": kind.clock}) if kind else fresh
