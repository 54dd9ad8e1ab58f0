import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from gafcnn.config import SourceSettings
from gafcnn.data.later import forecast_identifiers
from gafcnn.data.recording import Axis, Recording
from gafcnn.errors import GafcnnError
from gafcnn.io.read import read_table

HOURS = pd.date_range("2024-01-01", "2024-12-31", freq="h")
DAYS = pd.date_range("2022-01-03", "2024-12-31")
QUARTERS = pd.date_range("2024-02-01", "2024-04-30", freq="15min")
NEW_YORK = pd.date_range("2024-01-01", "2024-12-31", freq="30min", tz="America/New_York")
CALENDARS = {
    "business days": DAYS[DAYS.day_of_week < 5],
    "six days": DAYS[DAYS.day_of_week < 6] + pd.Timedelta(hours=16),
    "Sunday to Thursday": DAYS[~DAYS.day_of_week.isin([4, 5])],
    "three days a week": DAYS[DAYS.day_of_week.isin([0, 2, 4])],
    "opening hours": HOURS[HOURS.hour.isin(range(8, 18))],
    "ten days of opening hours": HOURS[HOURS.hour.isin(range(8, 18))][:100],
    "night shift": HOURS[~HOURS.hour.isin(range(6, 22))],
    "weekdays around the clock": HOURS[HOURS.day_of_week < 5],
    "short Saturdays": HOURS[(HOURS.hour >= 9) & (HOURS.hour < np.array([18] * 5 + [13, 0])[HOURS.day_of_week])],
    "lunch break": QUARTERS[QUARTERS.hour.isin([9, 10, 11, 13, 14]) & (QUARTERS.day_of_week < 5)],
    "an exchange": NEW_YORK[NEW_YORK.day_of_week < 5].to_series().between_time("09:30", "15:30").index,
    "local days": pd.date_range("2024-01-01", periods=400, freq="D", tz="Europe/Rome"),
    "thirty days": pd.date_range("2010-01-01", periods=90, freq="30D"),
    "thirteen weeks": pd.date_range("2010-01-01", periods=60, freq="91D"),
    "365 days": pd.date_range("1980-01-01", periods=40, freq="365D"),
    "months": pd.date_range("2010-01-01", periods=90, freq="MS", tz="Europe/Rome"),
    "quarter ends": pd.date_range("2000-01-01", periods=60, freq="QE"),
    "years": pd.date_range("1980-01-01", periods=40, freq="YS"),
}


def opened(times, trained=None, **columns):
    table = read_table(pd.DataFrame({"time": times, "x": 1.5, **columns}))
    return Recording.open(table, SourceSettings(group="unit" if columns else None), trained)


def stored(recording):
    return Axis.model_validate_json(recording.axis.model_dump_json())


def later(recording, lead):
    return pd.DatetimeIndex(forecast_identifiers(recording, lead)[0][1].to_pandas())


@pytest.mark.parametrize("name", CALENDARS)
def test_no_rows_are_invented_and_forecasts_are_for_the_next_rows(name):
    times = CALENDARS[name]
    recording = opened(times)
    assert recording.timeline.is_identity and len(recording.timeline.bounds) == 2
    for lead in (1, 7):
        assert later(recording, lead)[:-lead].tolist() == times[lead:].tolist()
    assert str(later(recording, 1).tz) == str(times.tz)
    axis = stored(recording)
    for start in range(3, 22):
        pair = opened(times[start : start + 2], axis)
        assert (pair.timeline.n_slots, len(pair.timeline.bounds)) == (2, 2)
        assert later(pair, 1).tolist() == times[start + 1 : start + 3].tolist()


@pytest.mark.parametrize("name", ["business days", "opening hours", "short Saturdays", "an exchange"])
def test_holidays_and_jitter_leave_the_calendar_as_it_is(name):
    times, rng = CALENDARS[name], np.random.default_rng(0)
    kept = (rng.random(len(times)) > 0.05) | np.isin(np.arange(len(times)), [0, len(times) - 1])
    timeline = opened(times[kept]).timeline
    assert_array_equal(timeline.instants, times.as_unit("ns").asi8)
    shaky = times[kept] + pd.to_timedelta(rng.integers(-20, 20, kept.sum()), unit="s")
    assert_array_equal(opened(shaky).timeline.slot, np.flatnonzero(kept))


@pytest.mark.parametrize("missing", [0.1, 0.3, 0.6])
def test_rows_lost_at_random_make_no_calendar(missing):
    for seed in range(40):
        rng = np.random.default_rng(seed)
        times = (HOURS, DAYS, QUARTERS)[seed % 3][: rng.integers(20, 900)]
        assert opened(times[rng.random(len(times)) > missing]).axis.calendar.week is None


def test_outages_and_a_nightly_check_make_no_calendar():
    assert opened(HOURS[HOURS.hour != 3]).axis.calendar.week is None
    one_weekend_off = HOURS[:240][HOURS[:240].day_of_week < 5]
    units = np.repeat(range(8), len(one_weekend_off))
    assert opened(np.tile(one_weekend_off, 8), unit=units).axis.calendar.week is None


def test_a_row_on_a_closed_day_keeps_its_own_step():
    axis = stored(opened(CALENDARS["business days"]))
    recording = opened(pd.to_datetime(["2025-03-07", "2025-03-08", "2025-03-10", "2025-03-12"]), axis)
    assert recording.timeline.slot.tolist() == [0, 1, 2, 4]
    assert later(recording, 1).day.tolist() == [10, 10, 11, 13]
    assert recording.timeline.describe_step(True) == "1 d (Mon Tue Wed Thu Fri)"
    with pytest.raises(GafcnnError, match="trained on one every 1 d"):
        opened(HOURS[:50], axis)


def test_an_axis_of_format_1_keeps_every_step():
    times = CALENDARS["business days"][:10]
    axis = Axis(time=("time",), group=None, step=86_400 * 10**9, dayfirst=None)
    assert opened(times, axis).timeline.n_slots == 12
    timeless = Axis(time=(), group=None, step=None, dayfirst=None)
    assert opened(CALENDARS["business days"][:50], timeless).timeline.n_slots == 68
    months = read_table(pd.DataFrame({"date": [202403, 202404, 202405, 202406]}))
    counted = Axis(time=("date",), group=None, step=10**6, dayfirst=None)
    assert Recording.open(months, SourceSettings(), counted).timeline.is_identity


@pytest.mark.parametrize("spell", [lambda times: times, lambda times: times.astype(str)], ids=["typed", "written"])
def test_the_wall_clock_is_the_training_zones(spell):
    axis = stored(opened(spell(NEW_YORK)))
    summer = NEW_YORK[9000:9004]
    for times in (summer.tz_convert("UTC"), summer.tz_convert("Asia/Kolkata"), summer.tz_localize(None)):
        assert_array_equal(opened(spell(times), axis).timeline.wall, summer.tz_localize(None).as_unit("ns").asi8)
    assert str(later(opened(spell(summer.tz_convert("UTC")), axis), 1).tz) == "UTC"
    assert str(later(opened(spell(summer), axis), 1).tz) == "America/New_York"


def test_one_seasons_offset_does_not_shift_the_other_season():
    axis, summer = stored(opened(NEW_YORK[:100].astype(str))), NEW_YORK[9000:9004]
    assert_array_equal(opened(summer.astype(str), axis).timeline.wall, summer.tz_localize(None).as_unit("ns").asi8)
