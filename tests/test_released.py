"""tests/released/format_1 was written by the first release. It is never regenerated."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gafcnn
from gafcnn.config import SourceSettings
from gafcnn.data.recording import Axis, Recording
from gafcnn.io.read import read_table
from gafcnn.training import state

RELEASED = Path(__file__).parent / "released" / "format_1"
MODELS = sorted(it.parent.name for it in RELEASED.glob("*/expected.csv"))


@pytest.fixture(autouse=True)
def _copied():
    shutil.copytree(RELEASED, ".", dirs_exist_ok=True)


@pytest.mark.parametrize("name", MODELS)
def test_a_model_predicts_as_it_did_and_again_once_saved_anew(name):
    expected, model = pd.read_csv(f"{name}/expected.csv").select_dtypes("float"), gafcnn.load(name)
    model.save("anew.safetensors")
    for predicted in (it.predict("data.csv") for it in (model, gafcnn.load("anew.safetensors"))):
        np.testing.assert_allclose(predicted[expected.columns], expected, rtol=1e-5, atol=1e-4)


@pytest.mark.parametrize("name", ["on_demo", "band"])
def test_a_run_scores_as_it_did(name):
    before = json.loads(Path(name, "metrics.json").read_text())["test"]
    if name == "on_demo":
        scored = gafcnn.evaluate(name).metrics["test"]["nrmse"]
    else:  # its DataFrame was not kept
        rows = pd.read_csv(gafcnn.evaluate(name, "data.csv").folder / "predictions_test.csv")[96:]
        scored = before["nrmse"] * ((rows.y_pred - rows.y_true) ** 2).mean() ** 0.5 / before["targets"]["y"]["rmse"]
    assert scored == pytest.approx(before["nrmse"], rel=1e-4)


def test_runs_are_compared():
    stored = [json.loads(Path(it, "metrics.json").read_text())["validation"]["score"] for it in ("band", "on_demo")]
    assert gafcnn.compare("band", "on_demo").validation_mean.tolist() == sorted(stored)


def test_a_finished_run_and_a_stopped_one_resume():
    assert gafcnn.resume("band", "data.csv").metrics["best_epoch"] == 1
    (first,) = pd.read_csv("stopped/history.csv").itertuples()
    gafcnn.resume("stopped", "data.csv")
    kept, second = pd.read_csv("stopped/history.csv").itertuples()
    assert kept == first and second.train_loss < first.train_loss


def test_a_run_that_died_after_saving_its_model_keeps_it():
    model, before = Path("band/model.safetensors").read_bytes(), json.loads(Path("band/metrics.json").read_text())
    Path("band/metrics.json").unlink()
    assert gafcnn.resume("band", "data.csv").metrics["test"]["nrmse"] == pytest.approx(before["test"]["nrmse"], 1e-4)
    assert Path("band/model.safetensors").read_bytes() == model and len(gafcnn.compare("band")) == 1


@pytest.mark.parametrize("change", ["hash", "shapes"])
def test_a_stopped_run_whose_state_no_longer_fits_is_trained_again(cli, monkeypatch, change):
    data, migrate = pd.read_csv("data.csv"), state.migrate_network
    if change == "hash":
        data.assign(b=data.b + 1).to_csv("data.csv", index=False)
    else:
        monkeypatch.setattr(state, "migrate_network", lambda *it: {k: v[None] for k, v in migrate(*it).items()})
    assert "trained again" in (printed := cli("train", "resume=stopped", "input=data.csv"))
    assert "epoch 1/2" in printed and Path("stopped/model.safetensors").exists()


@pytest.mark.parametrize(
    ("name", "pattern", "is_time"),
    [("at", "%a %b %d %H:%M:%S %Y", False), ("Zeit", "%Y年%m月%d日 %H:%M", False), ("at", "%Y-%m-%d %H:%M", True)],
)
def test_a_model_without_a_time_reads_only_the_times_that_it_did(name, pattern, is_time):
    stamps = pd.date_range("2024-03-01", periods=30, freq="h").strftime(pattern)
    table = read_table(pd.DataFrame({name: stamps, "a": np.arange(30) % 7}))
    axis = Axis(time=(), group=None, step=None, dayfirst=None)
    assert (Recording.open(table, SourceSettings(), axis).times is not None) == is_time
