"""Whole exports: which columns are the time, what it is, and which are left as features."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from gafcnn.compose import compose
from gafcnn.data.columns import choose_features
from gafcnn.data.recording import Axis, Recording
from gafcnn.errors import GafcnnError
from gafcnn.io.read import read_table

HOURS = pd.date_range("2023-12-27", periods=200, freq="h")
DAYS = pd.date_range("2021-05-01", periods=400)
MONTHS = pd.date_range("2001-01-01", periods=60, freq="MS")
DATASET = compose(["dataset=csv", "dataset.path=a.csv", "dataset.targets=[y]"]).dataset


@pytest.fixture
def opened(tmp_path):
    def open_columns(columns, trained=None, **keys):
        frame = pd.DataFrame(columns)
        noise = np.random.default_rng(0).normal(size=(2, len(frame))).round(2)
        frame.assign(x=noise[0], y=noise[1]).to_csv(tmp_path / "a.csv", index=False)
        dataset = DATASET.model_copy(update=keys)
        axis = trained and Axis.model_validate_json(trained.axis.model_dump_json())
        return Recording.open(read_table(tmp_path / "a.csv", dataset), dataset, axis)

    return open_columns


def assert_times(recording, times):
    assert_array_equal(recording.times.wall.view("M8[ns]"), times.to_numpy())


def features(recording):
    return choose_features(recording, DATASET, recording.rows())


def spelt(times, pattern):
    """Like strftime, where {y}, {m}, {d} and {h} have no leading zero and {e} is an hour later."""
    later = times + pd.Timedelta(hours=1)
    return [
        it.strftime(pattern.format(y=it.year, m=it.month, d=it.day, h=it.hour, e=e))
        for it, e in zip(times, later, strict=True)
    ]


@pytest.mark.parametrize(
    "pattern",
    [
        *(
            "%y-%m-%d %H:%M",
            "%y/%m/%d %H:%M:%S",
            "%y.%m.%d %H:%M",
            "%d/%m/%y %H:%M",
            "%m/%d/%y %H:%M",
            "%d-%b-%y %H:%M",
        ),
        *("{y}年{m}月{d}日 {h}時%M分", "{y}年%m月%d日(水) %H:%M", "{y}년 {m}월 {d}일 %H:%M", "{y}年{m}月{d}日{h}时"),
        *("%a %b %e %H:%M:%S %Y", "%a %b %d %H:%M:%S CET %Y", "%H:%M %d.%m.%Y", "%I:%M %p, %b %d %Y"),
        *("%d/%b/%Y:%H:%M:%S +0100", "[%d/%b/%Y:%H:%M:%S]", "%d%b%Y:%H:%M:%S", "%Y:%m:%d %H:%M:%S"),
        *("%Y-%m-%d_%H-%M-%S", "%Y-%m-%d-%H.%M.%S", "%Y-%m-%d %H%M", "%d.%m.%Y %H", "%d/%m/%Y %Hh%M", "%m/%d/%Y %I %p"),
        *("%Y%m%d %H:%M", "%Y%m%d%H", "%Y%m%d-%H%M%S", "%Y-%m-%d %H:%M:%S:000", "%d.%m.%Y - %H:%M", "'%Y-%m-%d %H:%M"),
        *("%a %b %d %Y %H:%M:%S GMT+0100 (Central European Time)", "%Y-%m-%dT%H:%M+01:00[Europe/Paris]"),
        *("%Y-%m-%d %H:%M:%S +0000 UTC", "%Y-%m-%d %H:%M GMT+2", "%Y-%m-%d %H:%M LST", "%Y-%m-%d %H:%M Europe/Oslo"),
        *(
            "%d.%m.%Y %H:%M Uhr",
            "Mi., %d.%m.%Y %H:%M",
            "%B {d}th, %Y at %I:%M\u202f%p",
            "%m/%d/%Y %I:%M %p Pacific Time",
        ),
        *("%Y-%m-%d %H:%M - {e:%H:%M}", "%Y-%m-%d %H:%M-{e:%H:%M}", "%d/%m/%Y %H:%M to {e:%d/%m/%Y %H:%M}"),
        *("%Y-%m-%dT%H:%MZ/{e:%Y-%m-%dT%H:%M}Z", "%d.%m.%Y %H:%M - {e:%d.%m.%Y %H:%M} (CET)"),
    ],
)
def test_spellings_of_a_timestamp(opened, pattern):
    newest_first = HOURS[::-1]
    recording = opened({"k": spelt(newest_first, pattern)})
    assert_times(recording, newest_first)
    assert (recording.timeline.n_slots, features(recording)[0]) == (len(HOURS), ["x"])
    assert_times(opened({"k": spelt(HOURS[130:131], pattern)}, recording), HOURS[130:131])


@pytest.mark.parametrize(
    "names",
    [
        "Jan Feb Mär Apr Mai Jun Jul Aug Sep Okt Nov Dez",
        "janv. févr. mars avr. mai juin juil. août sept. oct. nov. déc.",
        "enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre diciembre",
        "янв фев мар апр мая июн июл авг сен окт ноя дек",
        "一月 二月 三月 四月 五月 六月 七月 八月 九月 十月 十一月 十二月",
    ],
)
def test_months_in_other_languages(opened, names):
    assert_times(opened({"k": [f"{it.day} {names.split()[it.month - 1]} {it.year}" for it in DAYS]}), DAYS)


@pytest.mark.parametrize(
    ("times", "patterns"),
    [
        (MONTHS, {"period": "%Y%m"}),
        (MONTHS, {"k": "%YM%m"}),
        (MONTHS, {"k": "{m}/%Y"}),
        (MONTHS, {"k": "%d/%m/%Y"}),
        (MONTHS, {"Year": "%Y", "Month": "{m}"}),
        (DAYS, {"Datum": "%y%m%d"}),
        (DAYS, {"date": "%d%m%y"}),
        (DAYS, {"k": "%Y%m%d"}),
        (DAYS, {"k": "%y-%m-%d"}),
        (DAYS, {"year": "%Y", "day_of_year": "%j"}),
        (DAYS, {"exported": "2024-05-05", "k": "%Y-%m-%d", "hour": "7"}),
        (HOURS, {"Date": "%m/%d/%Y", "Hour": "{h}"}),
        (HOURS, {"Date": "%m/%d/%Y 12:00:00 AM", "Time": "%H:%M"}),
        (HOURS, {"Date": "%Y%m%d", "Time": "{h}00"}),
        (HOURS, {"Date": "%Y%m%d", "Time": "{h}0000"}),
        (HOURS, {"Date": "%d.%m.%Y", "Hours": "%H - {e:%H}"}),
        (HOURS, {"Datum": "%d.%m.%Y", "Uhrzeit": "%H:%M-{e:%H:%M}"}),
        (HOURS, {"Year": "%Y", "JDay": "%j", "Hour": "{h}00"}),
        (HOURS, {"Jahr": "%Y", "Monat": "%m", "Tag": "%d", "Stunde": "%H"}),
        (HOURS + pd.Timedelta(minutes=10), {"#YY": "%Y", "MM": "%m", "DD": "%d", "hh": "%H", "mm": "%M"}),
        (HOURS, {"day": "%Y-%m-%d", "k": "%Y-%m-%d %H:%M"}),
        (HOURS, {"DateUTC": "{e:%Y-%m-%d}", "LocalTime": "%H:%M", "LocalDate": "%Y-%m-%d"}),
        (HOURS, {"Date": "%Y-%m-%d", "Time (UTC)": "{e:%H:%M}", "Time": "%H:%M"}),
    ],
    ids=lambda it: str(it) if isinstance(it, dict) else "",
)
def test_dates_and_their_parts(opened, times, patterns):
    def columns(times):
        return {name: spelt(times, pattern) for name, pattern in patterns.items()}

    recording = opened(columns(times))
    assert_times(recording, times)
    assert set(features(recording)[0]) - {recording.times.hour_column} == {"x"}
    assert_times(opened(columns(times[24:25]), recording), times[24:25])


def test_quarters(opened):
    quarters = pd.period_range("2001Q1", periods=30, freq="Q")
    assert_times(opened({"k": quarters.astype(str)}), quarters.to_timestamp())


def test_the_most_regular_column_is_the_time(opened):
    uploaded = HOURS + pd.to_timedelta(np.random.default_rng(0).integers(0, 9000, len(HOURS)), unit="s")
    assert opened({"uploaded": uploaded, "measured": HOURS}).axis.time == ("measured",)
    with pytest.raises(GafcnnError, match=r"different orders.*dataset\.time"):
        opened({"a": HOURS, "b": HOURS[::-1]})


def test_a_utc_date_is_not_paired_with_a_local_clock(opened):
    with pytest.raises(GafcnnError, match="same zone"):
        opened({"Date (GMT)": (HOURS + pd.Timedelta(hours=5)).date, "Time": HOURS.time})


def test_day_numbers_and_uptime(opened):
    assert_times(opened({"time": 45_287 + np.arange(30) / 4}), HOURS[:180:6])
    uptime = 5 * 10**13 + np.tile(np.arange(30), 2) * 20_000_000
    timeline = opened({"timestamp": uptime, "user": np.repeat([1, 2], 30)}, group="user").timeline
    assert timeline.is_identity and timeline.describe_step(is_clock=True) == "20 ms"


def test_regularity_tells_day_from_month(opened):
    march, april = (pd.date_range(start, periods=100, freq="h") for start in ("2024-03-01", "2024-04-02"))
    trained = opened({"k": march.strftime("%d/%m/%Y %H:%M")})
    assert_times(trained, march)
    assert_times(opened({"k": april.strftime("%m/%d/%Y %H:%M")}, trained), april)
    with pytest.raises(GafcnnError, match=r"dataset\.dayfirst"):
        opened({"k": DAYS[:10].strftime("%d/%m/%Y")})


@pytest.mark.parametrize("later_days", ["%d/%m/%Y", "%Y-%m-%d"])
def test_days_and_months_that_a_spreadsheet_swapped(opened, later_days):
    assert_times(opened({"k": [it.strftime("%Y-%d-%m" if it.day <= 12 else later_days) for it in DAYS]}), DAYS)


def test_sound_dates_are_not_swapped_in_any_order(opened):
    for seed in range(30):
        rng = np.random.default_rng(seed)
        days = DAYS[np.sort(rng.choice(len(DAYS), rng.integers(6, 200), replace=False))]
        for times in (
            days[rng.permutation(len(days))],
            days[::-1],
            days[len(days) // 2 :].append(days[: len(days) // 2]),
        ):
            assert_times(opened({"k": times}), times)


@pytest.mark.parametrize(
    ("times", "patterns"),
    [
        (HOURS, {"Time": "%j/%Y/%H"}),
        (HOURS, {"k": "day %j of %Y, %H:%M"}),
        (HOURS, {"k": "%Y.%j.%H:%M:%S.%f%z"}),
        (pd.date_range("2021-01-04", periods=80, freq="7D"), {"k": "%G-W%V"}),
        (DAYS, {"date": "%m%d%Y"}),
        (DAYS, {"Date": "%Y-%j"}),
        (MONTHS, {"k": "%b-%y"}),
        (pd.date_range("1900-03-01", periods=90, freq="h"), {"k": "%b %d %H:%M:%S"}),
    ],
    ids=lambda it: str(it) if isinstance(it, dict) else "",
)
def test_an_unread_time_stops_the_run_until_its_pattern_is_given(opened, times, patterns):
    ((name, pattern),) = patterns.items()
    cells = times.tz_localize("Asia/Tokyo").strftime(pattern)
    with pytest.raises(GafcnnError, match=r"dataset\.time_format"):
        opened({name: cells})
    assert opened({name: cells}, time=()).times is None
    trained = opened({name: cells}, time_format=pattern)
    assert_times(trained, times)
    assert_times(opened({name: cells[:2]}, trained), times[:2])
    assert_times(opened({name: times}, trained), times)


def test_a_pattern_needs_no_quoting_but_the_shells():
    overrides = ["dataset=csv", "dataset.path=a.csv", "dataset.targets=[y]", "dataset.time_format=%b %d, %Y (%H)"]
    assert compose(overrides).dataset.time_format == "%b %d, %Y (%H)"


def test_a_pattern_over_two_columns_and_one_that_does_not_fit(opened):
    columns = {"a": HOURS.strftime("%Y|%j"), "b": HOURS.strftime("%Hh")}
    assert_times(opened(columns, time_format="%Y|%j %Hh"), HOURS)
    assert_times(opened(columns | {"b": HOURS.strftime("%H:%M")}, time_format="%Y|%j"), HOURS)
    for pattern in ("%d %B", "%Q"):
        with pytest.raises(GafcnnError, match=r"dataset\.time_format"):
            opened({"k": HOURS}, time_format=pattern)


@pytest.mark.parametrize("name", ["time", "Time [ms]", "t", "elapsed_s"])
def test_a_time_that_restarts_in_each_group(opened, name):
    columns = {name: np.tile(np.arange(30) / 4, 3), "run": np.repeat([1, 2, 3], 30)}
    for frame in (pd.DataFrame(columns), pd.DataFrame(columns).sort_values(name)):
        recording = opened(frame, group="run")
        assert (recording.axis.time, features(recording)[0]) == ((name,), ["x"])


def test_numbers_called_time_are_read_or_stop_the_run(opened):
    rng = np.random.default_rng(0)
    assert opened({"time": rng.permutation(50)}).timeline.n_slots == 50
    for values in (np.r_[0:100, 0:20], rng.random(50)):
        with pytest.raises(GafcnnError, match=r"back and forth.*dataset\.time=\[\]"):
            opened({"time": values})
        trained = opened({"time": values}, features=("time", "x"))
        assert trained.times is None and opened({"time": values}, trained).times is None


@pytest.mark.parametrize(
    "cells",
    [
        1_710_000_000 + np.arange(40) * 60,
        1_710_000_000_000 + np.arange(40) * 250,
        pd.timedelta_range(0, periods=40, freq="h").astype(str),
        [f"{hour}:00:00" for hour in range(40)],
        HOURS[:40].strftime("%H:%M"),
    ],
)
def test_unnamed_columns_that_run_like_a_time(opened, cells):
    assert opened({"k": cells[::-1]}).timeline.slot.tolist() == list(range(40))[::-1]


def test_columns_that_are_no_time(opened):
    rng = np.random.default_rng(0)
    columns = {
        "total": 1.5e9 + rng.integers(0, 900, 60).cumsum(),
        "lap_time": rng.random(60),
        "time zone": ["CET", "CEST"] * 30,
        "T": rng.normal(size=60).cumsum(),
        "day": np.arange(60) % 7,
        "serial": [f"A-{n % 3}-17" for n in range(60)],
        "date": "2024-05-05",
    }
    assert opened(columns).times is None


def test_indexes_of_periods_and_durations(tmp_path):
    frame = pd.DataFrame({"x": np.arange(60) % 7}, index=MONTHS.to_period())
    frame.to_parquet(tmp_path / "a.parquet")
    for source in (frame, frame.rename_axis("month").reset_index(), tmp_path / "a.parquet"):
        assert_times(Recording.open(read_table(source), DATASET), MONTHS)
    for name in (None, "since"):
        index = pd.timedelta_range(0, periods=60, freq="20ms", name=name)[::-1]
        timeline = Recording.open(read_table(frame.set_axis(index)), DATASET).timeline
        assert (timeline.slot[0], timeline.describe_step(is_clock=False)) == (59, "0.02")


def test_unnamed_columns_that_cannot_be_features_are_left_out():
    rows = range(200)
    columns = {"x": np.sin(rows), "y": 1.5, "serial": "BOX", "span": "1 HOUR", "holiday": ["yes", None] * 100}
    columns |= {"tags": [[row] for row in rows], "meta": [{"a": row} for row in rows], "raw": b"\xff"}
    kept, left_out = features(Recording.open(read_table(pd.DataFrame(columns)), DATASET))
    assert kept == ["x", "holiday"]
    assert (left_out["serial"], left_out["span"], left_out["meta"]) == (
        "constant",
        "constant",
        "neither numbers nor text",
    )
