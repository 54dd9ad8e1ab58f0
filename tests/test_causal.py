"""Causal prediction, forecasts and streams."""

import itertools

import numpy as np
import pandas as pd
import pytest
from support import plant, train

import gafcnn


def gappy(rows=260):
    frame = plant(rows, seed=3)
    frame.loc[:2, "b"] = np.nan
    frame.loc[96:104, "a"] = np.nan
    return frame


@pytest.mark.parametrize(
    "keys",
    [{"model": "band"}, {"model": "band", "transform": "gaf_mtf"}, {"model": "densenet"}, {"model": "original"}],
    ids=str,
)
def test_later_rows_change_no_earlier_prediction(keys):
    run, frame = train(plant(), causal=True, steps=6, n_timestamps=24, **keys), gappy(160).drop(index=[99, 100])
    changed = frame.copy()
    changed.loc[101:, ["a", "b"]] += 3
    before, after, cut = (run.model.predict(it).y for it in (frame, changed, frame.loc[:98]))
    np.testing.assert_array_equal(before.loc[:98], after.loc[:98])
    np.testing.assert_allclose(before.loc[:98], cut, rtol=1e-5)
    assert not np.allclose(before.loc[101:], after.loc[101:])
    scored = gafcnn.evaluate(run, changed, baselines=False, report=False)
    np.testing.assert_allclose(pd.read_csv(scored.folder / "predictions_test.csv").y_pred, after)


def test_a_model_that_is_not_causal_does_look_ahead_and_will_not_stream():
    model, frame = train(plant()).model, plant()
    assert not np.allclose(model.predict(frame).y[:100], model.predict(frame[:100]).y, rtol=1e-5)
    with pytest.raises(gafcnn.GafcnnError, match="causal"):
        model.stream()


def test_causal_baselines_see_no_later_row():
    frame = plant(600).assign(y=lambda it: it.b.shift(-1))
    free, causal = (
        train(frame, causal=it, baselines=True).metrics["baselines"]["ridge on lags"] for it in (False, True)
    )
    assert free["nrmse"] < 0.05 and causal["nrmse"] > 0.8


def test_a_forecast_is_labelled_with_the_time_that_it_is_for():
    frame = plant(500).assign(y=np.sin(np.arange(500) / 5))
    run = train(frame, horizon=6, steps=30, baselines=True)
    assert "y" in run.model.spec.features.columns
    forecast = run.model.predict(frame)
    assert (forecast.time == frame.time + pd.Timedelta(hours=6)).all() and (forecast.from_time == frame.time).all()
    assert np.abs(forecast.y[60:-6] - frame.y[66:].to_numpy()).mean() < 0.04  # one step off would give 0.13
    tested = pd.read_csv(run.folder / "predictions_test.csv", parse_dates=["time"])
    assert tested.time.tolist() == frame.time[400:].tolist()
    np.testing.assert_allclose(tested.y_pred, forecast.y[394:-6], atol=1e-5)
    persistence = run.metrics["baselines"]["persistence"]["targets"]["y"]["rmse"]
    assert persistence == pytest.approx((frame.y.diff(6)[400:] ** 2).mean() ** 0.5)


@pytest.mark.parametrize("frequency", ["MS", "ME", "QS"])
def test_monthly_forecasts_follow_the_calendar(frequency):
    months = pd.date_range("1990-01-01", periods=122, freq=frequency)
    frame = plant(120).assign(time=months[:120])
    assert train(frame, horizon=2).model.predict(frame).time.tolist() == months[2:].tolist()


@pytest.mark.parametrize(
    "keys", [{"model": "band"}, {"model": "densenet", "n_timestamps": 16}, {"horizon": 2, "time": []}], ids=str
)
def test_a_stream_matches_batch_prediction(keys):
    def site(frame, name):
        return frame.assign(site=name, mode=np.where(frame.index % 3, "x", "y"))

    model = train(site(plant(), "p"), **{"causal": True, "group": "site", "steps": 10} | keys).model
    silent = gappy(420)
    silent.loc[20:330, "b"] = np.nan  # for longer than the stream keeps rows
    frame = pd.concat([site(silent, "p"), site(gappy(420).drop(index=[*range(150, 155), *range(200, 260)]), "q")])
    frame = frame.sort_values("time", kind="stable").reset_index(drop=True)
    stream, edges = model.stream(), [0, 1, 2, 3, 50, 51, *range(90, 700, 61), 701, 702, len(frame)]
    live = pd.concat(stream.update(frame[start:stop]) for start, stop in itertools.pairwise(edges))
    pd.testing.assert_frame_equal(live, model.predict(frame), rtol=1e-5, check_dtype=False)
    assert sum(map(len, stream._tails.values())) < 400


def test_a_stream_refuses_a_late_row_and_carries_on():
    model, frame = train(plant(), causal=True).model, plant()
    stream = model.stream()
    stream.update(frame[:50])
    with pytest.raises(gafcnn.GafcnnError, match="older"):
        stream.update(frame[10:11])
    assert stream.update(frame[50:51]).y.item() == pytest.approx(model.predict(frame).y[50], rel=1e-5)


def test_a_forecast_of_a_random_walk_is_no_worse_than_persistence():
    frame = plant(800).assign(y=np.random.default_rng(1).normal(size=800).cumsum())
    metrics = train(frame, horizon=4, steps=50, epochs=2, baselines=True).metrics
    assert metrics["test"]["nrmse"] < 1.05 * metrics["baselines"]["persistence"]["nrmse"]


def test_rows_that_share_a_step_show_a_causal_model_nothing_later():
    model, frame = train(plant(), causal=True).model, plant(60, seed=2)
    frame.loc[30, "time"] = frame.time[29]
    predicted = model.predict(frame)
    assert predicted.y[29] == pytest.approx(model.predict(frame[:30]).y[29], rel=1e-6)
    assert predicted["flags"].str.contains("merged").to_numpy().nonzero()[0].tolist() == [30]


def test_a_stream_takes_timestamps_after_times_as_text():
    model, frame = train(plant(), causal=True).model, plant(50, seed=2)
    stream = model.stream()
    stream.update(frame[:49].astype({"time": str}))
    assert stream.update(frame[49:]).y.item() == pytest.approx(model.predict(frame).y[49], rel=1e-5)
