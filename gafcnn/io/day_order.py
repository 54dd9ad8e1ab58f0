"""Which of a date's three numbers is its day, its month and its year."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from gafcnn.config import Dialect

Order = Literal["dmy", "mdy", "ymd"]
Require = Callable[[np.ndarray, str], None]

FORMAT_ADVICE = "Give the pattern, as in dataset.time_format='%y-%m-%d %H:%M'"
_DAYFIRST_ADVICE = "Set dataset.dayfirst=true for day/month, or dataset.dayfirst=false for month/day."


def civil_days(year: np.ndarray, month: np.ndarray, day: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Days since 1970, and whether each date exists and fits in 64-bit nanoseconds."""
    months = ((full_year(year) - 1970) * 12 + month - 1).astype("datetime64[M]")
    days = months.astype("datetime64[D]") + (day - 1).astype("timedelta64[D]")
    fits = (full_year(year) > 1677) & (year < 2262)
    return days.astype(np.int64), (days.astype("datetime64[M]") == months) & (month >= 1) & (month <= 12) & fits


def full_year(year: np.ndarray) -> np.ndarray:
    return year + (year < 100) * np.where(year < 69, 2000, 1900)


@dataclass(frozen=True)
class WrittenDates:
    """The distinct dates of a column as they first appear, each as three numbers in the order written."""

    first: np.ndarray
    middle: np.ndarray
    last: np.ndarray
    named_month: np.ndarray  # 1 or 2 where the first or the middle was a month's name, and otherwise 0
    has_dots: bool
    has_clock: bool  # several rows share each date, so the dates should be consecutive

    @property
    def is_open(self) -> np.ndarray:
        return (self.first < 100) & (self.named_month == 0)

    def read(self, order: Order) -> tuple[np.ndarray, np.ndarray]:
        """The days, and which exist. Dates that show their own order keep it."""
        year_leads = (self.first > 99) | (order == "ymd")
        day_leads = (self.named_month == 2) | ((self.named_month == 0) & (order == "dmy"))
        return civil_days(
            np.where(year_leads, self.first, self.last),
            np.where(year_leads | day_leads, self.middle, self.first),
            np.where(year_leads, self.last, np.where(day_leads, self.first, self.middle)),
        )


def settle_order(dates: WrittenDates, dayfirst: bool | None, trained: Dialect, check: Require) -> Order | None:
    """The order in which the dates exist and are regular, or else the training file's. None if all agree."""
    orders = _possible_orders(dates, dayfirst)
    expected: Order | None = None if trained.dayfirst is None else "dmy" if trained.dayfirst else "mdy"
    expected = "ymd" if trained.yearfirst else expected
    if len(orders) > 1 and (expected not in orders or len(dates.first) > 2):
        for arranged in (np.sort, np.asarray):  # by the dates that there are, and then by the order that they come in
            readings = {order: dates.read(order) for order in orders}
            fill = {order: _fill(arranged(days[valid]), dates.has_clock) for order, (days, valid) in readings.items()}
            if (best := max(fill.values())) >= 0.5:
                orders = [order for order in orders if fill[order] > best / 2]
    if expected in orders:
        return expected
    if len(orders) > 1 and "ymd" in orders:
        first, middle, last = (len(np.unique(part)) for part in (dates.first, dates.middle, dates.last))
        if last > max(first, middle):
            check(np.zeros(len(dates.first), bool), f"may start with its year. {FORMAT_ADVICE}, or write four digits.")
        orders.remove("ymd")
    if len(orders) > 1:
        problem = f"can be read two ways, like every date here. {_DAYFIRST_ADVICE}"
        check(~dates.is_open | (dates.first == dates.middle), problem)
        return None
    return orders[0]


def _possible_orders(dates: WrittenDates, dayfirst: bool | None) -> list[Order]:
    for_day, for_month = (int((dates.is_open & (part > 12)).sum()) for part in (dates.first, dates.middle))
    if dayfirst is None and (for_day or for_month or dates.has_dots):  # nobody writes month.day.year with dots
        orders: list[Order] = ["dmy" if for_day >= for_month else "mdy"]
    else:
        orders = ["dmy", "mdy"] if dayfirst is None else ["dmy" if dayfirst else "mdy"]
    is_short = (dates.first < 100) & (dates.last < 100) & (dates.named_month != 1)
    if dayfirst or not (is_short & dates.read("ymd")[1]).all():
        return orders
    return ["ymd"] if (dates.first > 31).mean() > 0.1 else [*orders, "ymd"]


def _fill(days: np.ndarray, are_consecutive: bool) -> float:
    """The share of a regular axis that these days take up."""
    intervals = np.abs(np.diff(days))
    if not intervals.any():
        return 1.0
    step = 1 if are_consecutive else intervals[intervals > 0].min()
    return float(np.count_nonzero(intervals) * step / intervals.sum())


def unswapped(days: np.ndarray) -> np.ndarray | None:
    """The days as they were before a spreadsheet swapped day and month wherever it could, if their order shows that."""
    starts = np.append(0, np.flatnonzero(days[1:] != days[:-1]) + 1)
    dates = days[starts].astype("datetime64[D]")
    months = dates.astype("datetime64[M]")
    day, (year, month) = (dates - months).astype(np.int64) + 1, np.divmod(months.astype(np.int64), 12)
    can_swap = day <= 12
    if can_swap.all() or len(dates) < 6:
        return None
    swapped = np.where(can_swap, civil_days(year + 1970, day, month + 1)[0], days[starts])

    def turns(values: np.ndarray) -> int:
        rises = np.diff(values[:100_000]) > 0
        return int(min(rises.sum(), (~rises).sum()))

    is_smoother = np.abs(np.diff(swapped)).sum() * 2 < np.abs(np.diff(days[starts])).sum()
    if not is_smoother or turns(swapped) * 2 > turns(days[starts]):
        return None
    return np.repeat(swapped, np.diff(starts, append=len(days)))
