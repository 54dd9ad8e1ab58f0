"""What a regression run learns, and what it must not."""

import json
import shutil
import threading
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from support import LONE, plant, same_weights, train

import gafcnn
from gafcnn.files import write_csv
from gafcnn.models.row_networks import RowNetwork
from gafcnn.training.row_task import RowTask

FORMS = ["densenet", "band"]


@pytest.mark.parametrize("model", FORMS)
def test_learns_what_a_linear_model_cannot(model):
    metrics = train(plant(1200), model={"name": model, "components": []}, steps=100, epochs=2, baselines=True).metrics
    assert metrics["test"]["nrmse"] < 0.6 * metrics["baselines"]["ridge on lags"]["nrmse"]


def test_default_model_extrapolates_half_a_range():
    x = np.random.default_rng(0).uniform(0, 10, 600)
    model = gafcnn.train(
        pd.DataFrame({"x": x, "y": 2 * x}), targets="y", trainer="quick", baselines=False, report=False
    ).model
    for later in (np.linspace(-5, 15, 200), np.full(50, 15.0), np.full(50, -5.0), np.tile([-5.0, 15], 30)):
        predicted = model.predict(pd.DataFrame({"x": later}))
        assert np.abs(predicted.y - 2 * later).max() < 0.1 * 20
        assert predicted["flags"].str.contains("out_of_range")[(later < 0) | (later > 10)].all()


@pytest.mark.parametrize("model", [*FORMS, "original"])
def test_absurd_inputs_give_finite_predictions(model):
    predictor = train(plant(), model=model).model
    assert np.isfinite(predictor.predict(plant().assign(a=[1e30, -1e90] * 200, b=np.nan)).y).all()


@pytest.mark.parametrize("model", [*FORMS, "original"])
def test_a_feature_that_is_all_missing_stands_at_its_training_median_and_is_flagged(model):
    frame = plant()
    predictor = train(frame, model=model).model
    missing, usual = (predictor.predict(frame.assign(b=it)) for it in (np.nan, np.sort(frame.b[:320])[160]))
    np.testing.assert_allclose(missing.y, usual.y, rtol=1e-5)
    assert missing["flags"].str.contains("filled").all() and not usual["flags"].str.contains("filled").any()


@pytest.mark.parametrize("keys", [{"model": "densenet"}, {"pca": 2}, {"horizon": 5}, {"model": "original"}], ids=str)
def test_test_rows_influence_nothing(keys):
    frame = plant().assign(kind=["p", "q"] * 200)
    frame.loc[316:319, "a"] = np.nan  # a gap that the first test row would close
    changed = frame.copy()
    changed.loc[320:, ["a", "b", "y"]] = changed.loc[320:, ["a", "b", "y"]] * -100 + 7
    changed.loc[330:, "kind"] = "another"
    first, second = (train(it, epochs=2, **keys) for it in (frame, changed))
    assert (first.folder / "model.safetensors").read_bytes() == (second.folder / "model.safetensors").read_bytes()
    assert first.metrics["test"] != second.metrics["test"]


def test_held_out_predictions_come_before_their_labels_are_learnt():
    frame = plant()
    changed = frame.copy()
    changed.loc[250:309, "y"] = frame.y[250:310].to_numpy()[::-1]  # among the judged rows, with the same range
    model = {"name": "band", "components": ["memory"]}
    first, second = (train(it, steps=10, epochs=2, model=model).model for it in (frame, changed))
    assert first.held_out.examples.tolist() == list(range(240, 320))
    assert not np.allclose(first.only("memory").predict(frame).y, second.only("memory").predict(frame).y, atol=0.1)
    errors = [np.abs(it.held_out.outputs - it.held_out.labels)[0, 10:70].mean() for it in (first, second)]
    assert errors[1] > 3 * errors[0]


def test_a_seed_repeats_a_run_exactly():
    first, again, other = (train(plant(), epochs=2, seed=seed) for seed in (3, 3, 4))
    assert same_weights(first, again) and not same_weights(first, other)


@pytest.mark.parametrize("model", [*FORMS, "original"])
def test_a_moved_checkpoint_predicts_what_the_run_reported(model):
    frame = plant()
    frame.loc[::7, "y"] = np.nan
    run = train(frame, model=model, steps=8)
    reported = pd.read_csv(run.folder / "predictions_test.csv")
    shutil.move(run.folder / "model.safetensors", "alone.safetensors")
    shutil.rmtree(run.folder)
    loaded = gafcnn.load("alone.safetensors")
    for size in (1, 3, 500):
        resized = replace(loaded, backend=replace(loaded.backend, batch_size=size))
        np.testing.assert_allclose(resized.predict(frame[["b", "a"]]).y[320:], reported.y_pred, rtol=1e-5)
    scores = run.metrics["test"]["targets"]["y"]
    assert scores["rows"] == frame.y[320:].count() == reported.y_true.count()
    assert scores["nrmse"] == pytest.approx(
        ((reported.y_pred - reported.y_true) ** 2).mean() ** 0.5 / frame.y[:320].std(ddof=0)
    )


@pytest.mark.parametrize("model", [*FORMS, "original"])
def test_every_row_of_any_length_is_predicted(model):
    predictor = train(plant(), model=model).model
    for rows in (1, 2, 39, 41, 133):
        predicted = predictor.predict(plant(rows))
        assert len(predicted) == rows and ((predicted.y_lower < predicted.y) & (predicted.y < predicted.y_upper)).all()


def test_the_band_networks_predictions_do_not_depend_on_where_a_file_starts():
    model, frame = train(plant(), steps=20, model=LONE).model, plant(2500)
    np.testing.assert_allclose(model.predict(frame[333:]).y[100:], model.predict(frame).y[433:], rtol=1e-5)


def test_row_order_does_not_matter():
    frame = plant()
    shuffled = frame.sample(frac=1, random_state=0)
    run = train(frame)
    assert same_weights(run, train(shuffled))
    for other in (shuffled, frame[::-1]):
        pd.testing.assert_frame_equal(run.model.predict(other), run.model.predict(frame).loc[other.index])


@pytest.mark.parametrize("model", FORMS)
def test_short_rare_bursts_survive(model):
    rng = np.random.default_rng(0)
    burst = np.zeros(4000)
    for start in range(100, 4000, 330):
        burst[start : start + 3] = 1500
    other = 800 * (np.sin(np.arange(4000) / 40) > 0.3)
    frame = pd.DataFrame({"meter": burst + other + rng.normal(300, 20, 4000), "y": burst})
    tested = pd.read_csv(train(frame, model=model, steps=40, epochs=3).folder / "predictions_test.csv")
    is_on = tested.y_true > 0
    assert tested.y_pred[is_on].min() > 1100 and tested.y_pred[~is_on].abs().max() < 200


@pytest.mark.parametrize("model", FORMS)
def test_a_target_measured_on_one_row_in_fifty_trains(model):
    frame = plant(5000)
    truth, frame["y"] = frame.y.copy(), frame.y.where(frame.index % 50 == 0)
    predicted = train(frame, model=model, steps=15, epochs=3).model.predict(frame).y
    assert ((predicted - truth)[4000:] ** 2).mean() ** 0.5 < 0.5 * truth.std()


def test_one_wild_target_value_does_not_spoil_the_fit():
    frame = plant(800)
    frame.loc[100, ["a", "y"]] = 9999, -99999
    assert train(frame, steps=60).metrics["test"]["targets"]["y"]["rmse"] < 2.5


def test_patience_ends_the_judged_epochs_and_the_closing_ones_follow(monkeypatch):
    scores = iter([0.9, 0.5, 0.6, 0.7, 0.1])
    monkeypatch.setattr(RowTask, "errors", lambda *_: dict.fromkeys(["blend", "network"], next(scores)))
    run = train(plant(), epochs=10, trainer={"patience": 2}, model=LONE)
    history = pd.read_csv(run.folder / "history.csv")
    assert history.validation.fillna(-1).tolist() == [0.9, 0.5, 0.6, 0.7, -1, -1, -1, -1]
    assert run.metrics["best_epoch"] == 8 and history.learning_rate.iloc[-1] < 0.05 * history.learning_rate.max()


@pytest.mark.parametrize("model", [{"name": "band", "members": 1}, "band", "densenet"], ids=str)
@pytest.mark.parametrize("drift", [np.linspace(0, 20, 1500).clip(max=16), np.arange(1500).clip(300, 600) / 20])
def test_a_drifting_offset_is_predicted_at_its_latest_level_and_judged_at_its_own(model, drift):
    run = train(plant(1500).assign(y=lambda it: it.y + drift), steps=80, model=model)
    tested = pd.read_csv(run.folder / "predictions_test.csv")
    assert abs(run.metrics["test"]["targets"]["y"]["bias"]) < 1  # the mean level would miss by 6 or 8
    assert run.metrics["validation"]["targets"]["y"]["rmse"] < 2 and (tested.y_upper - tested.y_lower).median() < 6


def test_no_test_rows():
    run = train(plant(), test_size=0, baselines=True, report=True)
    assert json.loads((run.folder / "metrics.json").read_text())["test"] is None
    assert "validation rows" in (run.folder / "report.html").read_text(encoding="utf-8")
    with pytest.raises(gafcnn.GafcnnError, match="input="):
        gafcnn.evaluate(run)
    assert gafcnn.evaluate(run, plant(seed=1), report=False).metrics["test"]["targets"]["y"]["rows"] == 400


def test_intervals_cover_and_widen_with_the_error():
    rng = np.random.default_rng(0)
    x = rng.uniform(1, 10, 5000)
    run = train(pd.DataFrame({"x": x, "y": x + 0.05 * x * rng.normal(size=5000)}), steps=20)
    assert 0.86 < run.metrics["test"]["coverage"] < 0.94
    wide, narrow = (
        run.model.predict(pd.DataFrame({"x": x}), coverage=it).eval("y_upper - y_lower") for it in (0.9, 0.5)
    )
    assert wide[x > 9].mean() > 3 * wide[x < 2].mean() and (narrow < 0.6 * wide).all()


def test_flags_mark_the_right_rows():
    frame = plant()
    model = train(frame, test_size=0).model
    frame.loc[100, "a"], frame.loc[200, "b"] = np.nan, 50
    flags = model.predict(frame)["flags"]
    around = dict.fromkeys(range(176, 225), "near_outlier")
    assert flags[16:-16][flags != ""].to_dict() == around | {100: "filled", 200: "out_of_range|wild|near_outlier"}
    assert (flags[:16] == "short_context").all() and (flags[-16:] == "short_context").all()


def test_the_api_leaves_no_global_state():
    import logging

    import torch
    from hydra.core.global_hydra import GlobalHydra

    before = torch.get_rng_state()
    run = train(plant())
    assert torch.equal(before, torch.get_rng_state()) and not GlobalHydra.instance().is_initialized()
    assert not logging.getLogger("gafcnn").handlers and Path(run).is_dir()


def test_a_long_file_predicted_on_several_threads_equals_its_parts(monkeypatch):
    model, frame = train(plant()).model, plant(3000)
    whole = model.predict(frame)
    workers, predict, threads = set(), RowNetwork.predict, torch.get_num_threads()
    both_at_work = threading.Barrier(2, timeout=60)

    def watched(*arguments):
        if threading.get_ident() not in workers:
            workers.add(threading.get_ident())
            both_at_work.wait()
        return predict(*arguments)

    monkeypatch.setattr(RowNetwork, "predict", watched)
    monkeypatch.setattr("gafcnn.models.row_model._CHUNK_ROWS", 700)
    monkeypatch.setattr("gafcnn.files._ROWS_AT_ONCE", 700)
    torch.set_num_threads(2)
    try:
        write_csv("parts.csv", model.predict(frame)[["y"]].to_dict("series"))
        assert torch.get_num_threads() == 2 == len(workers)
    finally:
        torch.set_num_threads(threads)
    np.testing.assert_allclose(pd.read_csv("parts.csv").y, whole.y, rtol=1e-5)


def test_bursts_too_rare_for_the_usual_range_survive():
    rng, is_on = np.random.default_rng(0), np.arange(10_000) % 2000 == 1000
    frame = pd.DataFrame({"mains": rng.normal(100, 5, 10_000), "y": rng.normal(5, 1, 10_000)}).add(1500 * is_on, axis=0)
    predicted = train(frame, steps=30).model.predict(frame).y
    assert predicted[9000] == pytest.approx(1505, rel=0.1) and predicted[~is_on].max() < 100


def test_a_wild_target_value_is_counted_and_does_not_flatter_the_score(capsys):
    frame = plant().assign(y=np.random.default_rng(1).normal(size=400))
    frame.loc[[50], "y"] = -9999
    assert train(frame, verbose=True).metrics["test"]["nrmse"] > 0.8
    assert "y (1 set aside)" in capsys.readouterr().out


def test_a_validation_share_under_one_row_and_a_footer_in_a_frame():
    run = train(plant(60), val_size=0.005)
    assert run.metrics["validation"]["targets"]["y"]["rows"] == 1
    assert run.model.predict(plant(60), footer_rows=1).index.tolist() == list(range(59))
