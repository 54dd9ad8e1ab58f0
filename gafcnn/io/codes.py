"""Numbers that loggers write in place of a reading, such as -999 and 32767."""

import re
from collections.abc import Callable, Collection, Iterable

import numpy as np

_MOST_AT_AN_END = 3
_FEWEST_LEVELS = 10  # a column with fewer is one of states, which explains nothing and has no usual spacing
_ENDS_OF_INTEGERS = {str(2**bits + more) for bits in (7, 8, 15, 16, 31, 32) for more in (-1, 0)}
_SAMPLE = 100_000


def looks_like_code(value: float) -> bool:
    """Repeated nines or eights, the end of an integer type, a negative whole number, or something enormous."""
    digits = f"{abs(value):.7g}".replace(".", "") if value % 1 else f"{abs(value):.0f}"
    is_spelt_so = digits in _ENDS_OF_INTEGERS or re.fullmatch(r"99|\d?999+8?|888+|777+", digits)
    return bool(is_spelt_so) or (value < 0 and value % 1 == 0) or abs(value) >= 1e9


def find_codes(
    columns: Iterable[str], values_of: Callable[[str], np.ndarray], real: Collection[float] = ()
) -> dict[str, tuple[float, ...]]:
    """Each column's codes: values that look like one, repeat, lie far from all others, and are not explained by
    another column. A logger uses its code everywhere, so it then counts in any column whose readings it lies outside.
    """
    ends = {column: _ends(values_of(column)) for column in columns}
    suspects = {column: [it for it in _far_and_repeated(*ends[column]) if it not in real] for column in ends}

    def is_explained(column: str, code: float) -> bool:
        is_at = values_of(column) == code
        if np.count_nonzero(is_at[1:] & ~is_at[:-1]) < 3:  # any trend would explain one or two spells
            return False
        others = (it for it in ends if it != column)
        return any(_tells_apart(values_of(it), suspects[it], is_at) for it in others)

    found = sorted({code for column, codes in suspects.items() for code in codes if not is_explained(column, code)})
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


def _tells_apart(values: np.ndarray, suspects: list[float], is_at: np.ndarray) -> bool:
    """Whether a measured column is nearly always higher, or lower, on those rows than on the others."""
    is_reading = ~np.isnan(values) & ~np.isin(values, suspects)
    there, elsewhere = values[is_reading & is_at][:_SAMPLE], np.sort(values[is_reading & ~is_at][:_SAMPLE])
    if len(np.unique(there)) < 3 or len(np.unique(elsewhere)) < _FEWEST_LEVELS:
        return False
    return bool(abs(np.searchsorted(elsewhere, there).mean() / len(elsewhere) - 0.5) > 0.45)
