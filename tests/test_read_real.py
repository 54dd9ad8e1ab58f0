import numpy as np
import pytest

from gafcnn.config import ReadSettings
from gafcnn.data.timeline import build_timeline
from gafcnn.io.durations import describe_step
from gafcnn.io.read import read_table
from gafcnn.io.timestamps import find_time_columns, parse_time


@pytest.mark.parametrize(
    ("file", "rows", "columns", "time", "step", "merged"),
    [
        ("air_quality/AirQualityUCI.csv", 9357, 15, ("Date", "Time"), "1 h", 0),
        ("air_quality/AirQualityUCI.xlsx", 9357, 15, ("Date", "Time"), "1 h", 0),
        ("sru/SRU_data.txt", 10081, 7, (), None, 0),
        ("beijing_pm25/pollution.csv", 43824, 13, ("year", "month", "day", "hour"), "1 h", 0),
        ("gas_turbine/gt_2015.csv", 7384, 11, (), None, 0),
        ("metro_traffic/Metro_Interstate_Traffic_Volume.csv", 48204, 9, ("date_time",), "1 h", 7629),
        ("occupancy/datatraining.txt", 8143, 7, ("date",), "1 min", 0),
        ("cmapss/train_FD001.txt", 20631, 26, (), None, 0),
        ("redd/redd_house1_4.csv", 56399, 7, (), None, 0),
        ("ett/ETTh1.csv", 17420, 8, ("date",), "1 h", 0),
    ],
)
def test_real_files(real_data, file, rows, columns, time, step, merged):
    table = read_table(real_data(file), ReadSettings(na_values=("-200",)))
    assert (len(table), len(table.columns), find_time_columns(table)) == (rows, columns, time)
    for column in table.columns:
        assert table.is_text(column) or np.nanmin(table.numbers(column)) > -200
    if time:
        timeline = build_timeline(table, parse_time(table, time, None), None)
        assert (describe_step(timeline.step), timeline.merged) == (step, merged)
        assert merged or timeline.is_identity


def test_daily_dates_on_hourly_rows_take_the_hour(real_data):
    assert find_time_columns(read_table(real_data("bike_sharing/hour.csv"))) == ("dteday", "hr")
