"""Numbers as exports write them: with thousands marks and units, and with words where there is no value."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gafcnn.errors import GafcnnError
from gafcnn.files import to_arrow
from gafcnn.io.cells import (
    ANY_NUMBER,
    DECORATED_NUMBER,
    GROUPING,
    MISSING_NUMBER,
    MISSING_WORDS,
    NUMBER,
    Cells,
    Decimal,
    in_ascii_digits,
    is_among,
    matches,
    spread_sample,
    to_numpy,
)

_CURRENCY = re.compile(r"-?([$€£¥]|eur|usd|gbp|chf|jpy|cny)\s?-?[\d.,]")
_UNIT = re.compile(rf"{ANY_NUMBER}\s?((?:[^\d\s.,:+)*-]|1/)(?:[^\d:]|[1-3](?!\d)){{0,15}})$")
_STATUS_NAME = re.compile("(?i)status|flag|(?<![a-z])(code|qc|state|mode|alarm|error)s?(?![a-z])")
_FEW = 12  # distinct values, as a status has
_PLAIN = f"{ANY_NUMBER}|true|false"


@dataclass(frozen=True)
class Numerals:
    """How one table writes numbers. `decimal` is the mark that the user set, and `usual_decimal` the file's."""

    markers: frozenset[str]
    decimal: Decimal | None
    usual_decimal: Decimal | None

    def is_missing(self, lowered: Cells) -> np.ndarray:
        markers = MISSING_NUMBER | {marker.lower() for marker in self.markers}
        return is_among(lowered, markers) | to_numpy(lowered.is_null(), bool) | matches(lowered, MISSING_WORDS)

    def are_words(self, cells: Cells, name: str) -> bool:
        """Whether a column of text holds categories, codes or dates, rather than numbers with some junk."""
        counted = pc.value_counts(spread_sample(cells, 5000).drop_null())
        if len(counted) <= _FEW:  # so the rare values matter
            counted = pc.value_counts(cells.drop_null())
        with suppress(pa.ArrowInvalid):  # the usual case
            counted.field("values").cast(pa.float64())
            return False
        lowered = pc.utf8_lower(pc.utf8_trim_whitespace(counted.field("values")))
        present = ~self.is_missing(lowered)
        if not present.any():
            return bool(
                (matches(lowered, "none") | matches(lowered, MISSING_WORDS) & matches(lowered, ".*[a-z]{3}.*")).any()
            )
        written, counts = lowered.filter(to_arrow(present)), to_numpy(counted.field("counts"), np.int64)[present]
        is_plain, is_number = matches(bare(written), _PLAIN), matches(written, f"{DECORATED_NUMBER}|true|false")
        if is_plain.all():
            return len(written) <= _FEW and bool(matches(written, r"\d+[a-z]").all())  # 1A and 2A are names
        if len(written) == 1:
            return True
        is_number |= is_plain
        if not matches(written, r".*\d[.,]\d.*").any():  # whole numbers among words may be status codes
            is_code = ~is_number & matches(written, r".*\d.*")
            is_status = len(written) <= _FEW and (is_code.any() or counts[~is_plain].sum() >= 3)
            if is_status or (_STATUS_NAME.search(name) and len(written) <= 4 * _FEW) or is_code.mean() >= 0.2:
                return True
        is_measured = is_number.sum() >= max(10, 3 * (~is_number).sum())
        return not is_measured and bool(counts[is_number].sum() * 2 < counts.sum())

    def unknown_words(self, lowered: Cells) -> np.ndarray:
        """Which cells are neither missing nor numbers."""
        present = ~self.is_missing(lowered)
        present[present] = ~matches(bare(lowered.filter(to_arrow(present))), _PLAIN)
        return present

    def parse(self, text: Cells, error_at: Callable[[int, str], GafcnnError], advice: Callable[[], str]) -> np.ndarray:
        text = pc.utf8_lower(text)
        values = np.full(len(text), np.nan)
        true, false = is_among(text, ["true"]), is_among(text, ["false"])
        values[true], values[false] = 1, 0
        rows = np.flatnonzero(~(self.is_missing(text) | true | false))
        text = bare(text.take(to_arrow(rows)))
        fits = {mark: matches(text, pattern) for mark, pattern in NUMBER.items()}
        lead = int(fits["point"].sum()) - int(fits["comma"].sum())
        decimal = self.decimal or ("point" if lead > 0 else "comma" if lead else self.usual_decimal)
        if not decimal and (unclear := fits["point"] & fits["comma"] & matches(text, ".*,.*")).any():
            keys = "Set dataset.decimal=comma if it is a fraction, or dataset.decimal=point if it is thousands."
            raise error_at(rows[np.argmax(unclear)], f"can be read two ways. {keys}")
        decimal = decimal or "point"
        if not fits[decimal].all():
            first = int(np.argmin(fits[decimal]))
            if fits["point"][first] or fits["comma"][first]:
                raise error_at(rows[first], f"is not a number with a decimal {decimal} (dataset.decimal).")
            raise error_at(rows[first], f"is not a number. {advice()}")
        text = pc.replace_substring_regex(text, f"[{',' if decimal == 'point' else '.'}{GROUPING}+]", "")
        values[rows] = to_numpy(pc.replace_substring(pc.replace_substring(text, ",", "."), "−", "-"), np.float64)
        return values


def bare(text: Cells) -> Cells:
    """Numbers without the unit or currency that they all share, and with (0.2) and 0.2- as -0.2."""
    if not len(text):
        return text
    text = in_ascii_digits(text)
    if pc.any(pc.or_(pc.starts_with(text, "("), pc.ends_with(text, "-"))).as_py():
        text = pc.replace_substring_regex(text, r"^(?:\(([^()]*\d[^()]*)\)|([\d.,]+)-$)", r"-\1\2")
    first = text[0].as_py()
    if (currency := _CURRENCY.match(first)) and pc.all(pc.match_substring(text, currency[1])).as_py():
        return pc.replace_substring_regex(text, f"{re.escape(currency[1])}[ \u00a0]?", "")
    if (unit := _UNIT.search(first)) and pc.all(pc.ends_with(text, unit[1])).as_py():
        return pc.utf8_rtrim_whitespace(pc.utf8_slice_codeunits(text, 0, -len(unit[1])))
    return text


def advise_on(words: Iterable[str]) -> str:
    """The key that makes all of these words missing, as it is typed in a shell."""
    words = list(dict.fromkeys(word[:40] for word in words))
    if sum(bool(re.search(r"\d", word)) for word in words) > 5:
        return "A unit is dropped only if every cell has the same, and dataset.na_values lists what means missing."
    listed = ",".join(word if re.fullmatch(r"[\w./-]+", word) else f'"{word}"' for word in words[:20])
    more = f", and {len(words) - 20:,} more" if len(words) > 20 else ""
    return f"If {'these mean' if len(words) > 1 else 'it means'} missing, set 'dataset.na_values=[{listed}]'{more}."
