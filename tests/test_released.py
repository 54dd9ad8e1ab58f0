"""tests/released/format_1 was written by the first release. It is never regenerated."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gafcnn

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
    resumed = gafcnn.resume("stopped", "data.csv")  # training has changed since, so it begins again
    assert len(pd.read_csv("stopped/history.csv")) == 2 and resumed.metrics["test"]["nrmse"] < 0.5
