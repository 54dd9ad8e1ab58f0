"""Files with different columns, joined by time; averaging; zones and clocks."""

import logging

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sources_support import assert_same, hourly_reference, joined, logger, opened, save

from gafcnn import GafcnnError
from gafcnn.io import join

SENSOR = logger(60 * 48)
REF = {"targets": ["ref"]}
ENDS = {"closed": "right", "label": "right"}


@pytest.fixture
def notes(caplog):
    caplog.set_level(logging.WARNING, "gafcnn")
    return caplog


def test_sensors_are_averaged_to_the_references_step():
    table = joined([hourly_reference(SENSOR), SENSOR], **REF)
    assert_same(table[["raw", "rh"]], SENSOR.set_index("time").resample("h").mean())
    np.testing.assert_allclose(table.ref, 2 * table.raw)


@pytest.mark.parametrize("keys", [{"stamp": "end"}, {"causal": True}])
def test_a_stamp_may_end_its_period_and_does_in_a_causal_model(keys):
    table = joined([SENSOR, hourly_reference(SENSOR, **ENDS)], **REF, **keys)
    assert_same(table[["raw", "rh"]], SENSOR.set_index("time").resample("h", **ENDS).mean()[1:])
    np.testing.assert_allclose(table.ref, 2 * table.raw)


def test_a_causal_row_bears_the_end_of_a_period_that_is_stamped_at_its_start():
    table = joined([SENSOR, hourly_reference(SENSOR)], **REF, causal=True, stamp="start")
    assert_same(table[["raw", "rh"]], SENSOR.set_index("time").resample("h", label="right").mean())
    np.testing.assert_allclose(table.ref, 2 * table.raw)


def test_one_file_may_stamp_the_other_side():
    table = joined([SENSOR, hourly_reference(SENSOR, label="right")], **REF, files=["2:stamp=end"])
    np.testing.assert_allclose(table.ref, 2 * table.raw)


def test_the_grid_follows_a_reference_at_half_past():
    table = joined([SENSOR, hourly_reference(SENSOR, offset="30min")], **REF)
    assert set(table.index.minute) == {30}
    np.testing.assert_allclose(table.ref, 2 * table.raw)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.sampled_from(["5min", "20min", "1h", "3h"]), st.integers(0, 300), st.integers(0, 200), st.booleans())
def test_averages_match_pandas_where_enough_is_present(step, start, length, ends):
    frame = SENSOR[:900].copy()
    frame.loc[start : start + length, "rh"] = np.nan
    steps = frame.set_index("time").resample(step, **ENDS if ends else {})
    expected = steps.mean().where(steps.count() >= 0.7425 * pd.Timedelta(step) / pd.Timedelta("1min"))
    assert_same(joined(frame, step=step, stamp="end" if ends else "start"), expected.dropna(how="all"))


def test_completeness_can_be_relaxed():
    assert len(joined(SENSOR[:150], step="1h")) == 2 and len(joined(SENSOR[:150], step="1h", completeness=0.5)) == 3


def test_a_logger_that_slows_down_still_fills_its_steps():
    frame = pd.concat([SENSOR[:2400], SENSOR[2400::15]])
    assert len(joined(frame, step="1h")) >= 47


def test_constants_stay_constant_and_text_takes_its_commonest_value():
    frame = SENSOR[:120].assign(level=0.1, mode=["a"] * 20 + ["b"] * 60 + ["c"] * 40)
    table = joined(frame, step=pd.Timedelta("1h"))
    assert table.level.tolist() == [0.1, 0.1] and table["mode"].tolist() == ["b", "c"]


def test_days_and_months_follow_the_local_calendar():
    frame = logger(24 * 91, "h", start="2024-02-01")
    frame["time"] = pd.date_range("2024-02-01", periods=len(frame), freq="h", tz="Europe/Berlin")[: len(frame)]
    frame = frame[frame.time.dt.month < 5]
    for step, rule in (("1d", "D"), ("1mo", "MS")):
        assert_same(joined(frame, step=step), frame.set_index("time").resample(rule).mean().tz_localize(None))


def test_a_time_of_plain_numbers_takes_a_plain_step():
    frame = SENSOR[:100].assign(time=np.arange(100) / 10)
    np.testing.assert_allclose(joined(frame, step=1).raw, frame.raw.to_numpy().reshape(10, 10).mean(1))


@pytest.mark.parametrize("minutes", [np.arange(3, 2880, 240), np.array([7, 100, 350, 420, 1000, 1900, 2011, 2800])])
def test_lab_values_stay_sparse_on_the_sensors_grid(minutes):
    lab = pd.DataFrame({"sampled": SENSOR.time[minutes] + pd.Timedelta("10s"), "ref": minutes / 7, "ph": minutes / 9})
    table = joined([SENSOR, lab], **REF)
    assert list(table) == ["raw", "rh", "ref"]
    assert_same(table[["raw", "rh"]], SENSOR.set_index("time"))
    assert np.flatnonzero(table.ref.notna()).tolist() == minutes.tolist()


def test_a_slower_feature_is_held_for_its_own_interval():
    weather = logger(24, "h", columns=["wind"])
    table = joined([SENSOR.rename(columns={"rh": "ref"}), weather], **REF)
    assert table.wind[:1440].tolist() == weather.wind.repeat(60).tolist() and table.wind[1500:].isna().all()


def test_jittered_stamps_meet_and_keep_the_sensors_rows():
    sensor, reference = logger(100, "h"), logger(100, "h", seed=1, columns=["ref"])
    sensor["time"] += pd.to_timedelta(np.random.default_rng(0).integers(-20, 20, 100), "s")
    assert_same(joined([sensor, reference], **REF), sensor.assign(ref=reference.ref).set_index("time"))


@pytest.mark.parametrize("labelled", [slice(0, 100), slice(900, 1000)])
def test_the_test_rows_are_the_last_of_the_references_period(labelled):
    data = opened([logger(1000, "D"), logger(1000, "D", columns=["ref"])[labelled]], **REF)
    known = ~np.isnan(data.recording.numbers("ref"))
    assert (len(known), known[data.split.training].sum(), known[data.split.test].sum()) == (1000, 80, 20)


def test_one_reference_serves_several_sensors():
    reference = hourly_reference(SENSOR)
    table = joined([SENSOR, logger(60 * 48, seed=1), reference], **REF)
    assert table.file.tolist() == [1] * 48 + [2] * 48 and table.ref.tolist() == reference.ref.tolist() * 2


def test_groups_are_joined_each_with_its_own():
    sensors = {site: logger(600, seed=seed) for seed, site in enumerate("ab")}
    references = pd.concat([hourly_reference(it).assign(site=site) for site, it in reversed(sensors.items())])
    table = joined([pd.concat([it.assign(site=site) for site, it in sensors.items()]), references], **REF, group="site")
    assert len(table) == 20
    np.testing.assert_allclose(table.ref, 2 * table.raw)


def test_a_name_in_two_files():
    files = [
        save(logger(50, "h", columns=["o3", "t"]), "low.csv"),
        save(logger(50, "h", seed=1, columns=["o3"]), "ref.csv"),
    ]
    with pytest.raises(GafcnnError, match=r"low\.o3 or ref\.o3"):
        joined(files, targets=["o3"])
    assert list(joined(files, targets=["ref.o3"])) == ["o3", "t", "ref.o3"]


def test_files_that_are_called_after_what_they_hold():
    frames = {name: logger(50, "h", seed=seed, columns=["value"]) for seed, name in enumerate(["flow", "heat", "ref"])}
    table = joined([save(frame, f"{name}.csv") for name, frame in frames.items()], **REF)
    assert {name: table[name].tolist() for name in table} == {name: it.value.tolist() for name, it in frames.items()}


def test_zones_and_shifts():
    sensor = logger(96, "h", start="2024-10-26")  # in UTC, over the end of summer time
    local = sensor.time.dt.tz_localize("UTC").dt.tz_convert("Europe/Berlin")
    reference = pd.DataFrame({"time": local.dt.tz_localize(None), "ref": sensor.raw})
    late = sensor.assign(time=sensor.time + pd.Timedelta("17min"))
    for frames, keys in [
        ([sensor.assign(time=local), reference], {}),
        ([sensor, reference], {"files": ["1:zone=UTC", "2:zone=Europe/Berlin"]}),
        ([sensor.rename(columns={"time": "time_utc"}), reference], {"zone": "Europe/Berlin"}),
        ([sensor.assign(time=sensor.time.astype("datetime64[s]").astype(int)), reference.assign(time=local)], {}),
        ([late, reference.assign(time=local)], {"files": ["1:zone=+00:00", "1:shift=-17min"]}),
    ]:
        table = joined(frames, **REF, **keys)
        assert table.ref.tolist() == table.raw.tolist() == sensor.raw.tolist()


def test_of_local_and_utc_columns_the_local_ones_meet_a_local_clock():
    reference = hourly_reference(SENSOR)
    both = {"Time (UTC)": reference.time + pd.Timedelta("5h"), "Time (LST)": reference.time, "ref": reference.ref}
    table = joined([SENSOR, pd.DataFrame(both)], **REF)
    np.testing.assert_allclose(table.ref, 2 * table.raw)


def daily_cycle(hours=400):
    rng = np.random.default_rng(0)
    sensor = logger(hours * 6, "10min")
    gas = np.sin(np.arange(len(sensor)) * 2 * np.pi / 144) + np.convolve(
        rng.normal(size=len(sensor)), np.ones(30) / 12, "same"
    )
    reference = hourly_reference(sensor.assign(raw=gas))
    return sensor.assign(raw=gas + 0.2 * rng.normal(size=len(gas))), reference


@pytest.mark.parametrize(("hours", "advice"), [(-5, "+5h"), (1, "-1h"), (12, "-12h"), (5.5, "-5.5h")])
def test_shifted_clocks_are_noticed_and_the_advice_mends_them(notes, hours, advice):
    sensor, reference = daily_cycle()
    sensor["time"] -= pd.Timedelta(hours=hours)
    opened([sensor, reference], **REF)
    assert f"shifted by {abs(hours)} h" in notes.text and f"dataset.files=[2:shift={advice}]" in notes.text
    notes.clear()
    opened([sensor, reference], **REF, files=[f"2:shift={advice}"])
    assert not notes.text


def test_no_shift_is_seen_in_unrelated_series_or_in_the_test_rows(notes):
    sensor, reference = daily_cycle()
    for seed in range(5):
        opened([logger(400, "h", seed=seed), reference], **REF)
    reference.loc[100:, "ref"] = reference.ref.shift(4)
    opened([sensor, reference], **REF, test_size=0.75)
    assert not notes.text


@pytest.mark.parametrize(
    ("other", "keys", "message"),
    [
        (logger(48, "h", "2025-01-01", columns=["ref"]), {}, "no time or group in common"),
        (pd.DataFrame({"ref": [1.5, 0.5, 2.5]}), {}, "DataFrame 2 shows no time column"),
        (pd.DataFrame({"time": range(30), "ref": 1.5}), {}, "plain number"),
        (hourly_reference(SENSOR), {"step": "5"}, "dataset.step=5 must be a duration"),
        (hourly_reference(SENSOR), {"step": "0s"}, "more than zero"),
        (hourly_reference(SENSOR), {"step": "1s"}, "a row every 1 min, but dataset.step"),
        (hourly_reference(SENSOR), {"step": "1mo"}, "dataset.completeness"),
        (hourly_reference(SENSOR), {"zone": "Mars/Olympus"}, "no time zone 'Mars/Olympus'"),
    ],
)
def test_what_cannot_be_joined(other, keys, message):
    with pytest.raises(GafcnnError, match=message):
        joined([SENSOR, other], **REF, **keys)


def test_a_grid_past_the_limit(monkeypatch):
    monkeypatch.setattr(join, "MAX_GRID_CELLS", 50)
    with pytest.raises(GafcnnError, match=r"longer dataset.step"):
        joined(SENSOR, step="1h")


def test_each_file_as_a_series_beside_one_reference():
    table = joined([SENSOR[:1440], SENSOR[1440:], hourly_reference(SENSOR)], **REF, group="file")
    assert table.file.tolist() == [1] * 24 + [2] * 24
    np.testing.assert_allclose(table.ref, 2 * table.raw)


def test_a_monthly_reference_meets_calendar_months():
    days = logger(731, "D", start="2023-01-01").set_index("time")
    reference = days.raw.resample("ME").mean().rename("ref").to_frame()[:18]
    table = joined([days, reference], **REF, step="1mo")
    assert_same(table[["raw", "rh"]], days.resample("MS").mean())
    np.testing.assert_allclose(table.ref[:18], reference.ref)


@pytest.mark.parametrize(
    ("folder", "keys", "rows", "twin"),
    [
        ("epa_toucan", {"pivot": ["Param", "Value"], "targets": ["O3"]}, 2143, "O3 (ppb)"),
        ("groundwater_germany", {"targets": ["head"]}, 11688, None),
    ],
)
def test_public_folders(real_data, notes, folder, keys, rows, twin):
    table = joined(real_data(folder), **keys)
    assert len(table) == rows and not notes.text
    assert twin is None or all(rows[twin].corr(rows.O3) > 0.95 for _, rows in table.groupby("file"))


@pytest.mark.parametrize("form", ["wide", "long", "step"])
def test_codes_are_missing_before_readings_are_averaged(form):
    blank = SENSOR.assign(raw=SENSOR.raw.mask(SENSOR.index % 50 == 7), rh=SENSOR.rh.mask(SENSOR.index % 200 < 3))
    reference = hourly_reference(SENSOR)

    def table(sensor):
        if form == "step":
            return joined(sensor, targets=["rh"], step="1h")
        return joined([sensor if form == "wide" else sensor.melt("time"), reference], **REF, **keys)

    keys = {"pivot": ["variable", "value"]} if form == "long" else {}
    assert_same(table(blank.fillna({"raw": -200, "rh": 9999.9})), table(blank))


def test_a_slower_reference_does_not_explain_a_loggers_dead_hours():
    dead = SENSOR.assign(raw=SENSOR.raw.mask(SENSOR.index % (len(SENSOR) // 6) < 100, -200))
    assert opened([dead, hourly_reference(SENSOR)], **REF).recording.axis.assembly.codes["raw"] == (-200,)


def test_the_test_rows_show_no_code_and_another_files_column_can_explain_one():
    late = SENSOR.assign(raw=SENSOR.raw.mask((SENSOR.index > 0.9 * len(SENSOR)) & (SENSOR.index % 9 == 0), -999))
    assert opened([late, hourly_reference(SENSOR)], **REF).recording.axis.assembly.codes == {}
    is_charging = SENSOR.index % 100 < 20
    battery = SENSOR[["time"]].assign(battery=np.where(is_charging, -2000, SENSOR.raw))
    grid = SENSOR[["time"]].assign(grid=2000 * is_charging + SENSOR.rh)
    assert opened([battery, grid, hourly_reference(SENSOR)], **REF).recording.axis.assembly.codes == {}
    assert opened([battery, hourly_reference(SENSOR)], **REF).recording.axis.assembly.codes["battery"] == (-2000,)
