"""Numbers that loggers write in place of a reading, such as -999 and 32767."""

import re
from collections.abc import Callable, Collection, Iterable

import numpy as np

_MOST_AT_AN_END = 3
_FEWEST_LEVELS = 10  # a column with fewer is one of states, which explains nothing and has no usual spacing
_ENDS_OF_INTEGERS = {str(2**bits + more) for bits in (7, 8, 15, 16, 31, 32) for more in (-2, -1, 0)}
_SAMPLE = 100_000

CodesByColumn = dict[str, tuple[float, ...]]


def is_plainly_code(value: float) -> bool:
    """No real plateau lies at -99, 999.9, -999.25, 32767 or 1e30."""
    digits = _digits(value)
    nines = r"99|\d?999+|999+\d\d?" if value < 0 else r"9999+8?"
    return bool(re.fullmatch(nines, digits)) or (digits in _ENDS_OF_INTEGERS and len(digits) > 3) or abs(value) >= 1e20


def looks_like_code(value: float) -> bool:
    """Also what a reading could be: 99, 255, 8888, a negative whole number, or something very large."""
    digits = _digits(value)
    is_spelt_so = digits in _ENDS_OF_INTEGERS or re.fullmatch(r"99|\d?999+8?|888+|777+|1111+|10{5,}", digits)
    return is_plainly_code(value) or bool(is_spelt_so) or (value < 0 and value % 1 == 0) or abs(value) >= 1e9


def _digits(value: float) -> str:
    return f"{abs(value):.7g}".replace(".", "") if value % 1 else f"{abs(value):.0f}"


def is_among_codes(values: np.ndarray, codes: Iterable[float]) -> np.ndarray:
    is_code = np.zeros(len(values), bool)
    for code in codes:
        is_code |= np.abs(values - code) <= 1e-7 * abs(code)  # in float32, 9999.9 is not quite that
    return is_code


def find_codes(
    columns: Iterable[str],
    values_of: Callable[[str], np.ndarray],
    real: Collection[float] = (),
    beside: Callable[[str, str], tuple[np.ndarray, np.ndarray]] | None = None,
) -> CodesByColumn:
    """Each column's codes: values that look like one, repeat, lie far from all others, and are not explained by
    another column. A logger uses its code everywhere, so it then counts in any column whose readings it lies outside.

    Columns that do not share their rows need `beside`, which gives one and what another read at the same times.
    """
    ends = {column: _ends(values_of(column)) for column in columns}
    suspects = {column: [it for it in _far_and_repeated(*ends[column]) if it not in real] for column in ends}

    def explains(other: str, column: str, code: float) -> bool:
        own, values = beside(column, other) if beside else (values_of(column), values_of(other))
        return _explains(np.where(np.isin(values, suspects[other]), np.nan, values), own == code)

    found: list[float] = []
    for column, own in suspects.items():
        for code in (it for it in own if it not in found):
            if is_plainly_code(code) or not any(explains(it, column, code) for it in ends if it != column):
                found.append(code)
    found.sort()
    codes = {}
    for column, (levels, _) in ends.items() if found else ():
        readings = levels[~np.isin(levels, found)]
        low, high = readings.min(initial=np.inf), readings.max(initial=-np.inf)
        if outside := tuple(code for code in found if not low <= code <= high):
            codes[column] = outside
    return codes


def _ends(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct values and their counts, thinned in the middle where there are very many."""
    levels, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    kept = np.arange(len(levels))
    is_kept = (kept % (len(levels) // _SAMPLE + 1) == 0) | (np.minimum(kept, kept[::-1]) <= _MOST_AT_AN_END)
    return levels[is_kept], counts[is_kept]


def _far_and_repeated(levels: np.ndarray, counts: np.ndarray) -> list[float]:
    found = []
    for inward, repeats in ((levels, counts), (levels[::-1], counts[::-1])):
        for depth in range(min(_MOST_AT_AN_END, len(levels) - 2), 0, -1):
            others = inward[depth:]
            if len(others) < _FEWEST_LEVELS:
                usual = 10 * abs(others[-1] - others[0])
            else:  # the width of the nearest twentieth of the other values, so that a long tail needs a long gap
                usual = 2 * abs(others[max(len(others) // 20, 3)] - others[len(others) // 200])
            if abs(others[0] - inward[depth - 1]) > usual:
                outer = zip(inward[:depth].tolist(), repeats, strict=False)
                found += [value for value, count in outer if count > 1 and looks_like_code(value)]
                break
    return found


def _explains(values: np.ndarray, is_at: np.ndarray) -> bool:
    """Whether a measured column is high, or low, on just those rows, or else jumps where they start and end."""
    edges = np.diff(1 * is_at)
    if np.count_nonzero(edges > 0) < 3:  # any trend would explain one or two spells
        return False
    return _tells_apart(values, is_at) or _tells_apart(np.diff(values) * np.where(edges < 0, -1, 1), edges != 0)


def _tells_apart(values: np.ndarray, is_at: np.ndarray) -> bool:
    """Whether the values are nearly always higher, or lower, on those rows than on the others."""
    is_reading = ~np.isnan(values)
    there, elsewhere = values[is_reading & is_at][:_SAMPLE], np.sort(values[is_reading & ~is_at][:_SAMPLE])
    if len(np.unique(there)) < 3 or len(np.unique(elsewhere)) < _FEWEST_LEVELS:
        return False
    ranks = (np.searchsorted(elsewhere, there) + np.searchsorted(elsewhere, there, side="right")) / 2
    return bool(abs(ranks.mean() / len(elsewhere) - 0.5) > 0.45)
