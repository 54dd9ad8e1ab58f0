"""Long tables."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sources_support import assert_same, joined, logger, opened, save

from gafcnn import GafcnnError

WIDE = logger(100, columns=["raw", "rh", "ref"])
LONG = WIDE.melt("time", var_name="tag")
STAGGERED = LONG.assign(time=LONG.time + pd.to_timedelta(LONG.tag.map({"raw": 5, "rh": 25, "ref": 45}), "s"))
KEYS = {"pivot": ["tag", "value"], "targets": ["ref"]}


def changes_only(wide):
    long = wide.melt("time", var_name="tag")
    return long[long.groupby("tag").value.diff() != 0].sort_values("time")


@pytest.mark.parametrize("long", [LONG, LONG.sample(frac=1, random_state=0), STAGGERED, [LONG[:170], LONG[150:]]])
def test_names_become_columns(long):
    assert_same(joined(long, **KEYS)[["raw", "rh", "ref"]], WIDE.set_index("time"))


def test_jitter_around_a_round_time_loses_no_row():
    jitter = pd.to_timedelta(np.random.default_rng(0).integers(-2, 3, len(LONG)), "s")
    assert_same(joined(LONG.assign(time=LONG.time + jitter), **KEYS)[["raw", "rh", "ref"]], WIDE.set_index("time"))


@pytest.mark.parametrize("causal", [False, True])
def test_changes_are_held_and_lab_values_are_not(causal):
    wide = logger(300).assign(rh=lambda it: it.rh // 2, setpoint=5.0)
    lab = pd.DataFrame({"time": wide.time[[20, 95, 130, 270]], "tag": "ref", "value": [1.0, 2, 3, 4]})
    table = joined(pd.concat([changes_only(wide), lab]), **KEYS, causal=causal)
    assert_same(table[["raw", "rh", "setpoint"]], wide.set_index("time"))
    assert table.ref.dropna().to_dict() == dict(zip(lab.time, lab.value, strict=True))


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 1000))
def test_a_held_value_is_weighted_by_how_long_it_stood(seed):
    rng = np.random.default_rng(seed)
    wide = logger(1200, "s", columns=[])
    for name in ("a", "b"):
        wide[name] = (rng.normal(size=1200) * (rng.random(1200) < 0.05)).cumsum()
    table = joined(changes_only(wide), pivot=["tag", "value"], step="1min")
    assert len(table) > 15
    assert_same(table, wide.set_index("time").resample("min").mean()[: len(table)])


def test_an_outage_is_not_filled_with_held_values():
    wide = logger(3000).assign(raw=lambda it: it.raw // 1, rh=lambda it: it.rh // 1)
    long = changes_only(wide.drop(range(1000, 2000)))
    timeline = opened(long, pivot=["tag", "value"]).recording.timeline
    assert len(timeline.bounds) == 3 and timeline.n_slots < 2200


def test_words_among_the_values():
    states = pd.DataFrame({"time": WIDE.time[[0, 30, 45]], "tag": "pump", "value": ["on", "off", "on"]})
    long = pd.concat([LONG.astype({"value": object}), states], ignore_index=True)
    long.loc[3, "value"] = "Bad Input"
    table = joined(save(long, "long.csv"), **KEYS, na_values=["Bad Input"])
    assert table.pump.tolist() == ["on"] * 30 + ["off"] * 15 + ["on"] * 55
    assert np.flatnonzero(table.raw.isna()).tolist() == [3]
    long.loc[205, "value"] = "oops"
    with pytest.raises(GafcnnError, match="line 207, column 'ref'"):
        opened(save(long, "long.csv"), **KEYS).recording.numbers("ref")


def test_several_sites_need_a_key():
    both = pd.concat([LONG.assign(site="n"), LONG.assign(site="s", value=LONG.value + 1)])
    with pytest.raises(GafcnnError, match=r"dataset\.group"):
        joined(both, **KEYS)
    assert joined(both, **KEYS, group="site").ref.tolist() == [*WIDE.ref, *(WIDE.ref + 1)]
    assert joined(both, **KEYS, where=["site=s"]).ref.tolist() == (WIDE.ref + 1).tolist()
    assert joined(both, pivot=["site", "tag", "value"])["s ref"].tolist() == (WIDE.ref + 1).tolist()


@pytest.mark.parametrize(
    ("long", "target", "advice"),
    [
        (LONG.assign(quality=192), "ref", "tag,value"),
        (LONG, "value", "tag,value"),
        (STAGGERED.rename(columns={"tag": "what", "value": "x"}).sample(frac=0.7, random_state=0), "x", "what,x"),
        (STAGGERED.assign(tag=STAGGERED.tag.map({"raw": 7, "rh": 8, "ref": 9})), "value", "tag,value"),
        ([logger(100, columns=["wind"]), STAGGERED], "ref", "tag,value"),
    ],
)
def test_a_long_table_is_never_one_series(long, target, advice):
    with pytest.raises(GafcnnError, match=rf"dataset\.pivot=\[{advice}\]"):
        opened(long, targets=[target])


def test_a_series_with_a_category_is_not_taken_for_a_long_table():
    frame = logger(100, "B", columns=["value"]).assign(weekday=lambda it: it.time.dt.day_name())
    assert len(joined(frame, targets=["value"], horizon=1)) == 100
    assert len(joined(LONG, targets=["value"], horizon=1, group="tag")) == 300


def test_a_pivot_that_does_not_fit():
    with pytest.raises(GafcnnError, match="Did you mean 'tag'"):
        joined(LONG, pivot=["tags", "value"])


def test_a_long_table_with_a_second_number_is_not_one_series():
    long = logger(200, "h").melt("time", var_name="tag")
    long = long.assign(
        time=long.time + pd.to_timedelta(30 * (long.tag == "rh"), "min"), uncertainty=long.value.abs() / 9
    )
    with pytest.raises(GafcnnError, match=r"dataset\.pivot=\[tag,value\]"):
        opened(long, targets=["value"])
