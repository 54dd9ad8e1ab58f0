import numpy as np
import pandas as pd
import pytest
from sources_support import opened, settings

from gafcnn.data.columns import choose_features
from gafcnn.errors import GafcnnError
from gafcnn.io.read import read_table
from gafcnn.io.timestamps import TICKS_PER_UNIT, find_time_columns, parse_time


def times_of(columns, named=None, dayfirst=None, hint=None):
    table = read_table(pd.DataFrame(columns))
    return parse_time(table, named or find_time_columns(table), dayfirst, hint)


def spelt(instants):
    return [str(instant) for instant in instants.view("M8[ns]").astype("M8[m]")]


@pytest.mark.parametrize(
    "columns",
    [
        {"t": "2024-03-15 18:30:00"},
        {"t": "2024/3/15 18:30"},
        {"t": "15/03/2024 18:30:00.000"},
        {"t": "3/15/24 6:30 PM"},
        {"t": "15-Mar-2024 18:30"},
        {"t": "March 15, 2024, 6:30pm"},
        {"t": "Fri, 15 Mar 2024 18:30:00 GMT"},
        {"t": "2024-03-16T00:00+05:30"},
        {"t": "15.03.2024 19:30 CET"},
        {"t": "2024-03-15 13:30:00 -0500"},
        {"t": "20240315T183000Z"},
        {"t": pd.Timestamp("2024-03-15 19:30", tz="Europe/Rome")},
        {"date": 202403151830},
        {"timestamp": 1710527400},
        {"time": 1710527400000.0},
        {"date": 45366.770833},
        {"Date": "15/03/2024", "Time": "18.30.00"},
        {"Date": "15.03.24", "Time": "18.30.00"},
        {"Time": "18:30", "Date": 20240315},
        {"Date": pd.Timestamp("2024-03-15"), "Time": pd.Timestamp("2024-03-15 18:30").time()},
        {"minute": 30, "Hour": 18, "Day": 15, "Month": 3, "Year": 2024},
    ],
    ids=str,
)
def test_forms_are_found_and_read(columns):
    assert spelt(times_of({"x": [1.5], **columns}).instants) == ["2024-03-15T18:30"]


def test_other_columns_are_not_times():
    frame = pd.DataFrame({"time": [0.5, 1.0], "version": "1.2.3", "id": 20240315, "year": 2024, "w": "1.25 kg"})
    assert find_time_columns(read_table(frame)) == ()


def test_the_whole_column_decides_day_or_month_first():
    early = ["01/02/2024"] * 500
    assert times_of({"t": [*early, "13/02/2024"]}, hint=False).dayfirst is True
    assert times_of({"t": [*early, "02/13/2024"]}).dayfirst is False
    assert spelt(times_of({"t": early[:1]}, hint=True).instants) == ["2024-02-01T00:00"]
    assert spelt(times_of({"t": early[:1]}, dayfirst=False, hint=True).instants) == ["2024-01-02T00:00"]
    assert spelt(times_of({"t": ["2024-03-05"]}, dayfirst=True).instants) == ["2024-03-05T00:00"]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["01/02/2024", "02/02/2024"], "two ways.*dataset.dayfirst"),
        (["13/02/2024", "14/02/2024", "02/15/2024"], "row 3.*day first"),
        (["2024-02-28", "2024-02-30", "2024-03-01"], "row 2.*not a date"),
        (["2024-02-28", None, "2024-03-01"], "row 2.*empty cell"),
        (["2024-02-28", "soon", "2024-03-01"], "row 2.*'soon'"),
        (["2024-02-28 10:00Z", "2024-02-28 11:00"], "row 2.*no time zone"),
        (["24/03/01", "24/03/02", "24/03/03"], "four digits"),
    ],
)
def test_bad_times_name_the_row(cells, message):
    with pytest.raises(GafcnnError, match=message):
        times_of({"t": cells})


def test_offsets_that_change_with_daylight_saving():
    times = times_of({"t": ["2024-10-27T02:00+02:00", "2024-10-27T02:00+01:00"]})
    assert spelt(times.instants) == ["2024-10-27T00:00", "2024-10-27T01:00"]
    assert spelt(times.wall) == ["2024-10-27T02:00"] * 2


def test_named_columns():
    times = times_of({"dteday": ["2024-03-15"] * 2, "hr": [23, 24]}, ["DTEDAY", "hr"])
    assert (spelt(times.instants), times.hour_column) == (["2024-03-15T23:00", "2024-03-16T00:00"], "hr")
    assert spelt(times_of({"J": [2024], "M": 3, "T": 15}, ["J", "M", "T"]).instants) == ["2024-03-15T00:00"]
    cycles = times_of({"cycle": [1, 2.5]}, ["cycle"])
    assert not cycles.is_clock and (cycles.instants / TICKS_PER_UNIT).tolist() == [1, 2.5]


def test_months_and_bare_clock_times():
    assert spelt(times_of({"month": ["2024-03"]}).instants) == spelt(times_of({"m": ["Mar 2024"]}).instants)
    assert np.diff(times_of({"time": ["23:59", "00:00", "00:01"]}).instants).tolist() == [60 * 10**9] * 2


def test_numbers_called_time():
    day_shares = times_of({"time": 45366 + np.arange(5) / 24})
    assert spelt(day_shares.instants)[:2] == ["2024-03-15T00:00", "2024-03-15T01:00"]
    seconds = times_of({"Time (s)": [36000.3, 36000.2, 36000.1, 36000.0]})
    assert not seconds.is_clock and np.diff(seconds.instants).tolist() == [-TICKS_PER_UNIT // 10] * 3
    others = pd.DataFrame({"time_to_failure": [4.0, 3, 2, 1], "time": [3.0, 1, 4, 2]})
    assert find_time_columns(read_table(others)) == ()


@pytest.mark.parametrize("hours", [[18.0, 18.15, 18.3, 18.45], [18.0, 18.25, 18.5, 18.75]])
def test_an_hour_column_with_minutes_or_fractions(hours):
    times = times_of({"date": ["2024-03-15"] * 4, "hour": hours}, ["date", "hour"])
    assert [it[-5:] for it in spelt(times.instants)] == ["18:00", "18:15", "18:30", "18:45"]


@pytest.mark.parametrize(("name", "count"), [("Settlement Period", 48), ("ISP", 96)])
def test_a_date_and_the_number_of_its_period(name, count):
    wanted = pd.date_range("2024-03-01", periods=5 * count, freq=pd.Timedelta(days=1) / count)
    columns = {"date": wanted.strftime("%Y-%m-%d"), name: np.arange(len(wanted)) % count + 1, "y": 1.5}
    assert (
        opened(pd.DataFrame(columns), targets=["y"]).recording.times.wall.tolist() == wanted.as_unit("ns").asi8.tolist()
    )
    with pytest.raises(GafcnnError, match=r"periods, set dataset.time=\[date,n\]"):
        opened(pd.DataFrame(columns).rename(columns={name: "n"}), targets=["y"])


@pytest.mark.parametrize(
    ("rush", "keys", "is_kept"), [(0, {}, False), (3, {}, True), (0, {"time": ["date", "hour"]}, True)]
)
def test_an_hour_is_a_feature_if_it_is_named_or_tells_something(rush, keys, is_kept):
    times, noise = pd.date_range("2024-03-01", periods=480, freq="h"), np.random.default_rng(0).normal(size=(2, 480))
    x = np.sin(times.hour / 4) + noise[0]
    frame = pd.DataFrame(
        {"date": times.date, "hour": times.hour, "x": x, "y": 5 * x + noise[1] + rush * (times.hour > 15)}
    )
    recording = opened(frame, targets=["y"], **keys).recording
    assert ("hour" in choose_features(recording, settings(targets=["y"], **keys), recording.rows())[0]) == is_kept


@pytest.mark.parametrize(
    ("columns", "wanted"),
    [
        ({"Year": [2021, 2020, 2020], "Week": [1, 53, 1]}, ["2021-01-04", "2020-12-28", "2019-12-30"]),
        ({"year": [2021, 2020, 2020], "qtr": [1, 4, 3]}, ["2021-01-01", "2020-10-01", "2020-07-01"]),
    ],
)
def test_a_year_with_its_week_or_quarter(columns, wanted):
    assert [it[:10] for it in spelt(times_of(columns).instants)] == wanted


def test_days_under_an_astronomers_name_are_sorted():
    frame = pd.DataFrame({"MJD": 60_000 - np.arange(40) / 24, "y": np.arange(40) % 7})
    assert opened(frame, targets=["y"]).recording.timeline.slot.tolist() == list(range(39, -1, -1))


@pytest.mark.parametrize(("name", "pattern"), [("Time", "%y%m%d%H%M"), ("k", "%Y_%m_%d_%H_%M")])
def test_a_time_in_an_unknown_form_is_neither_passed_over_nor_taken_for_unix_time(name, pattern):
    wanted = pd.date_range("2024-03-01", periods=90, freq="h")
    frame = pd.DataFrame({name: wanted.strftime(pattern), "y": np.arange(90) % 7})
    with pytest.raises(GafcnnError, match=r"dataset\.time_format"):
        opened(frame, targets=["y"])
    assert opened(frame, targets=["y"], time_format=pattern).recording.times.wall[-1] == wanted[-1].as_unit("ns").value
