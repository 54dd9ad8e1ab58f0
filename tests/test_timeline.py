import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from gafcnn.data.timeline import build_timeline
from gafcnn.errors import GafcnnError
from gafcnn.io.dates import HOUR
from gafcnn.io.durations import describe_instant, describe_step
from gafcnn.io.read import read_table
from gafcnn.io.timestamps import parse_time


def lay(times, group=None, step=None, **columns):
    if not isinstance(times, pd.DatetimeIndex):
        times = pd.Timestamp("2024-01-01") + pd.to_timedelta(times, unit="h")
    table = read_table(pd.DataFrame({"time": times, **columns}))
    return build_timeline(table, parse_time(table, ["time"], None), group, step=step)


def test_a_regular_file_is_not_copied():
    timeline, values = lay(range(5)), np.arange(5.0)
    assert timeline.gather(values) is values
    assert (describe_step(timeline.step), describe_instant(timeline.instants[-1])) == ("1 h", "2024-01-01 04:00")


def test_gaps_and_repeats():
    timeline = lay([0, 1, 1, 1, 2, 5, 6, 20, 21])
    assert (timeline.bounds.tolist(), timeline.merged) == ([0, 7, 9], 2)
    assert_array_equal((timeline.instants - timeline.instants[0]) / HOUR, [0, 1, 2, 3, 4, 5, 6, 20, 21])
    gathered = timeline.gather(np.array([0, 1, np.nan, 3, 4, 5, 6, 7, 8]))
    assert_array_equal(gathered, [0, 2, 4, np.nan, np.nan, 5, 6, 7, 8])
    assert len(lay([0, 1, 2, 15]).bounds) == 2


def test_row_order_does_not_matter():
    hours, units = np.tile([0, 1, 2, 4], 3), np.repeat([10, 2, 1], 4)
    order = np.random.default_rng(0).permutation(12)
    straight, shuffled = lay(hours, "unit", unit=units), lay(hours[order], "unit", unit=units[order])
    assert_array_equal(shuffled.slot, straight.slot[order])
    assert (shuffled.group_names, shuffled.bounds.tolist()) == (["1", "2", "10"], [0, 5, 10, 15])


def test_groups_without_times_keep_file_order():
    timeline = build_timeline(read_table(pd.DataFrame({"unit": list("baba")})), None, "unit")
    assert (timeline.slot.tolist(), timeline.segment_group.tolist(), timeline.step) == ([2, 0, 3, 1], [0, 1], None)


def test_jitter_drift_and_months_land_on_the_grid():
    assert lay(np.arange(500) + np.random.default_rng(0).uniform(-0.1, 0.1, 500)).is_identity
    assert lay(np.arange(500) * 1.02, step=HOUR).is_identity
    assert lay(pd.date_range("2000-01-01", periods=200, freq="MS")).is_identity


def test_daylight_saving():
    year = pd.date_range("2024-01-01", "2024-12-31", freq="h", tz="Europe/Rome")
    assert lay(year).is_identity
    naive = lay(year.tz_localize(None))
    assert (naive.merged, naive.n_slots, len(naive.bounds)) == (1, len(year), 2)


def test_irregular_rows_never_depend_on_later_ones():
    hours = np.cumsum(np.random.default_rng(0).exponential(1.3, 200))
    whole = lay(hours, step=HOUR)
    assert whole.n_slots == pytest.approx(hours[-1], rel=0.1)
    for end in (1, 2, 50, 123):
        assert_array_equal(lay(hours[:end], step=HOUR).slot, whole.slot[:end])


def test_a_burst_of_close_rows_keeps_its_duration():
    assert lay([*range(50), *(49 + np.arange(1, 21) / 4)]).n_slots == 55


@pytest.mark.parametrize("hours", [0.25, 0.75, 2, 24])
def test_another_rate_is_refused(hours):
    with pytest.raises(GafcnnError, match="trained on one every 1 h"):
        lay(np.arange(6) * hours, step=HOUR)


def test_mostly_repeated_times_suggest_the_cure():
    with pytest.raises(GafcnnError, match=r"dataset\.group=device"):
        lay(np.repeat(range(10), 2), x=np.arange(20.0), device=["a", "b"] * 10)
    with pytest.raises(GafcnnError, match=r"dataset\.time=\[time,hr\]"):
        lay(np.repeat([0, 24], 24), hr=np.tile(range(24), 2))
    with pytest.raises(GafcnnError, match=r"row 2.*names no group"):
        lay([0, 1], "device", device=["a", None])


def test_rows_of_one_step_are_merged_column_by_column():
    timeline = lay([1.1, 0, 1, 0.95, 2, 3, 4, 5, 6, 3.05])
    values = np.array([7, 0, 5, np.nan, 2, 3, 4, 5, 6, 9])
    assert_array_equal(timeline.gather(values), [0, 6, 2, 6, 4, 5, 6])
    assert_array_equal(timeline.gather(values, causal=True), [0, 5, 2, 3, 4, 5, 6])


@pytest.mark.parametrize("every", [1, 2, 5])
@pytest.mark.parametrize("minutes", [-5, 0, 5, 20])
def test_lab_rows_between_readings_leave_their_grid(every, minutes):
    readings = pd.DataFrame({"hours": np.arange(40.0), "x": np.arange(40.0) ** 2})
    lab = pd.DataFrame({"hours": np.arange(0, 40, every) + minutes / 60, "y": 2.5})
    rows = pd.concat([lab, readings], ignore_index=True)
    timeline = lay(rows.hours.to_numpy(), x=rows.x, y=rows.y)
    assert timeline.step == HOUR
    assert_array_equal(timeline.gather(rows.x.to_numpy(), causal=True), readings.x)
