"""Lists, globs and folders of files with the same columns."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sources_support import assert_same, joined, logger, opened, save

from gafcnn import GafcnnError
from gafcnn.io import listing


def daily_logs(frame, **options):
    for day, rows in frame.groupby(frame.time.dt.day):
        save(rows, f"logs/day{day}.csv", **options)


@pytest.mark.parametrize("source", ["logs", "logs/*.csv", "**/day*", ["logs/day3.csv", "logs", "logs/day[12].csv"]])
def test_daily_logs_are_one_series(source):
    frame = logger(72, "h")
    daily_logs(frame)
    for junk in ("README.md", ".DS_Store", "plot.png", "~$day1.xlsx"):
        Path("logs", junk).write_bytes(b"\0\0\0")
    assert_same(joined(source), frame.set_index("time"))


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.integers(0, 50), st.integers(1, 40)), min_size=1, max_size=4))
def test_overlaps_count_once(cuts):
    frame = logger(90, "h")
    parts = [frame[start : start + length] for start, length in [(0, 30), *cuts]]
    assert_same(joined(parts), pd.concat(parts).drop_duplicates().sort_index().set_index("time"))


def test_a_later_file_revises_an_overlap_but_leaves_no_blank():
    frame = logger(60, "h")
    later = frame[28:].copy()
    later.loc[28, "raw"], later.loc[29, "rh"] = 99, np.nan
    frame.loc[28, "raw"] = 99
    assert_same(joined([logger(60, "h")[:30], later]), frame.set_index("time"))


def test_each_file_has_its_own_dialect():
    frame = logger(60, "h", start="2024-03-20")
    save(frame[:20], "a.csv")
    german = (
        frame[20:40][["rh", "raw"]].assign(Datum=frame.time.dt.strftime("%d.%m.%Y %H:%M")).rename(columns=str.upper)
    )
    save(german, "b.csv", sep=";", decimal=",", encoding="utf-16")
    frame[40:].to_parquet("c.parquet")
    assert_same(joined(["a.csv", "b.csv", "c.parquet"]), frame.set_index("time"))


def test_a_file_takes_keys_of_its_own():
    frame = logger(40, "h").rename(columns={"rh": "湿度"})
    save(frame[:20], "a.csv")
    save(frame[20:], "b.csv", encoding="gb18030")
    assert_same(joined(["a.csv", "b.csv"], files=["b:encoding=gb18030"]), frame.set_index("time"))
    for entry, message in {"c.csv:sheet=1": "not an input", "b:shfit=1h": "shift", "b": "entries such as"}.items():
        with pytest.raises(GafcnnError, match=message):
            joined(["a.csv", "b.csv"], files=[entry])


def test_one_day_follows_the_order_of_dates_that_another_shows():
    frame = logger(72, "h", start="2024-03-11")
    daily_logs(frame, date_format="%d/%m/%Y %H:%M")
    assert_same(joined("logs"), frame.set_index("time"))


def test_a_column_may_be_empty_for_a_day_or_be_added():
    frame = logger(72, "h", columns=("a", "b", "c"))
    frame.loc[24:47, ["a", "b"]] = np.nan
    frame.loc[:23, "c"] = np.nan
    daily_logs(frame)
    save(frame[:24].drop(columns="c"), "logs/day1.csv")
    assert_same(joined("logs")[["a", "b", "c"]], frame.set_index("time"))


def test_row_numbers_that_restart_are_no_feature():
    frame = logger(72, "h")
    daily_logs(frame.assign(record=np.arange(72) % 24, mode=["on", "off"] * 36))
    table = joined("logs")
    assert list(table) == ["raw", "rh", "mode"] and table["mode"].tolist() == ["on", "off"] * 36


@pytest.mark.parametrize(
    ("name", "series"),
    [
        ("{unit}/{day}.csv", ["A", "B"]),
        ("{unit}_2024-03-0{day}.csv", ["A", "B"]),
        ("{day}{unit}.csv", ["1A", "1B", "2A", "2B"]),
    ],
)
def test_files_that_cover_the_same_time_are_different_series(name, series):
    units = {unit: logger(48, "h", seed=seed) for seed, unit in enumerate("AB")}
    for unit, frame in units.items():
        for day, rows in frame.groupby(frame.time.dt.day):
            save(rows, "logs/" + name.format(unit=unit, day=day))
    table = joined("logs")
    assert sorted(set(table.file)) == series
    assert table[table.file.str.contains("B")].raw.tolist() == units["B"].raw.tolist()


def test_a_group_column_goes_on_across_files():
    frame = pd.concat([logger(48, "h", seed=seed).assign(unit=unit) for seed, unit in enumerate(["NA", "EU"])])
    daily_logs(frame)
    timeline = opened("logs", group="unit").recording.timeline
    assert timeline.group_names == ["EU", "NA"] and timeline.bounds.tolist() == [0, 48, 96]


def test_files_without_a_time_are_kept_apart():
    frames = [logger(30, seed=seed).drop(columns="time") for seed in range(2)]
    assert opened(frames).recording.timeline.bounds.tolist() == [0, 30, 60]


def test_offsets_that_change_between_files_are_one_zone():
    frame = logger(72, "h", start="2024-03-30")
    frame["time"] = frame.time.dt.tz_localize("UTC").dt.tz_convert("Europe/Berlin")
    daily_logs(frame)
    assert joined("logs").index.tolist() == frame.time.dt.tz_localize(None).tolist()


@pytest.mark.parametrize("content", [b"", b"\0\1\0\2", b"some words\nand more\n", b"time,raw,rh\nsoon,1,2\n"])
def test_a_bad_file_is_named(content):
    daily_logs(logger(72, "h"))
    Path("logs/day2.csv").write_bytes(content)
    with pytest.raises(GafcnnError, match=r"day2\.csv"):
        joined("logs", targets=["raw"])


def test_a_bad_cell_is_named_only_if_its_column_is_used():
    frame = logger(72, "h").astype({"rh": object})
    frame.loc[30, "rh"] = "oops"
    daily_logs(frame)
    table = opened("logs").recording.table
    assert table.numbers("raw").tolist() == frame.raw.tolist()
    with pytest.raises(GafcnnError, match=r"day2\.csv, line 8, column 'rh'"):
        table.numbers("rh")


def test_nothing_to_read_or_too_much(monkeypatch):
    daily_logs(logger(72, "h"))
    Path("empty").mkdir()
    monkeypatch.setattr(listing, "MAX_FILES", 2)
    for source, message in [("empty", "no data files"), ("*.tsv", "No file matches"), ([], "empty"), ("logs", "limit")]:
        with pytest.raises(GafcnnError, match=message):
            opened(source)


def test_among_many_files_one_may_have_a_long_title():
    frame = logger(25 * 24, "h")
    daily_logs(frame)
    Path("logs/day24.csv").write_text("Exported by the logger\n" * 40 + Path("logs/day24.csv").read_text())
    assert_same(joined("logs"), frame.set_index("time"))
