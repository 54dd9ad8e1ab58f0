import re

import numpy as np
import pytest
from support import plant, train

from gafcnn.results.outcomes import ClassOutcome


@pytest.mark.parametrize("model", ["band", "densenet"])
def test_the_report_is_one_file_with_every_figure(model):
    run = train(plant(), model=model, report=True, baselines=True)
    page = (run.folder / "report.html").read_text(encoding="utf-8")
    assert {it.stem for it in (run.folder / "figures").iterdir()} == {
        "predictions",
        "scatter",
        "drift",
        "importance",
        "fields",
        "learning",
    }
    assert re.findall(r'(?:src|href)="(.{10})', page) == ["data:image"] * 6
    assert f"Test nRMSE is {run.metrics['test']['nrmse']:.3f}" in page and "boosting on lags" in page


def test_importance_finds_the_feature_that_matters(monkeypatch):
    seen = []
    monkeypatch.setattr("gafcnn.results.report.write_report", lambda *given: seen.append(given[2]))
    train(plant().assign(y=lambda it: it.b), report=True)
    assert list(seen[0].importance) == ["b", "a"] and seen[0].importance["b"] > 1 > 0.05 > abs(seen[0].importance["a"])
    true, predicted = seen[0].images["true: y"], seen[0].images["predicted: y"]
    np.testing.assert_allclose(predicted, true, atol=0.1)


def test_baselines_and_report_can_be_turned_off():
    run = train(plant())
    assert run.metrics["baselines"] == {} and not (run.folder / "report.html").exists()


def test_a_winning_baseline_is_named(capsys):
    train(plant(), model="original", baselines=True, verbose=True)
    assert re.search("A baseline wins: (ridge|boosting) on lags", capsys.readouterr().out)


@pytest.mark.parametrize(
    ("ours", "words"), [(0.9, "beats the best baseline, b"), (0.8, "about level"), (0.7, "A baseline wins: b")]
)
def test_verdicts(ours, words):
    comparison = {"gafcnn": {"accuracy": ours}, "a": {"accuracy": 0.5}, "b": {"accuracy": 0.8}}
    assert words in ClassOutcome(subset="test", scores=comparison["gafcnn"], comparison=comparison).verdict()
