import json
import os
import shutil
from pathlib import Path

import pandas as pd
import pytest
from support import on_csv, plant, train

import gafcnn
from gafcnn.cli import main
from gafcnn.training.state import Checkpointer
from gafcnn.workflows.latest import POINTER

PREDICT = ["predict", "run=latest", "input=data.csv"]
SWEEP = ["-m", "trainer.learning_rate=1e-6,0.02,1e-5", "model.members=1"]


def latest(cli, command=PREDICT):
    return Path(cli(*command).splitlines()[0].removeprefix("Model: ")).parent


def interrupt_in(patch, name):
    save = Checkpointer.save

    def save_then_stop(checkpointer, *state):
        save(checkpointer, *state)
        if checkpointer.folder.name == name:
            raise KeyboardInterrupt

    patch.setattr(Checkpointer, "save", save_then_stop)


def stop(monkeypatch, name, arguments):
    with monkeypatch.context() as patch:
        interrupt_in(patch, name)
        assert main(arguments) == 130


def test_latest_is_the_last_training_wherever_it_was_saved(cli, tmp_path_factory):
    cli(*on_csv(plant()))
    (first,) = Path("outputs").iterdir()
    far = train("data.csv", output=tmp_path_factory.mktemp("far")).folder
    assert latest(cli) == far == latest(cli, ["eval", "run=latest", "report=false", "baselines=false"])
    assert pd.read_csv(gafcnn.compare("latest").best_run[0] + "/history.csv").epoch.tolist() == [1]

    cli(*on_csv(plant(), targets="absent"), fails=True)
    cli(*on_csv(plant(), "-m", "seed=0,1", targets="absent"), fails=True)
    cli("train", f"resume={first}")  # it is finished, so nothing is trained
    assert latest(cli) == far

    shutil.rmtree(far)
    assert "was removed" in cli(*PREDICT, fails=True)


def test_the_working_folder_can_be_moved(cli, monkeypatch, tmp_path):
    Path("before").mkdir()
    monkeypatch.chdir("before")
    cli(*on_csv(plant(), f"hydra.run.dir={Path.cwd() / 'run'}"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.chdir(Path("before").rename("after"))
    assert latest(cli) == Path("run")


@pytest.mark.parametrize("has_pointer", [True, False])
def test_an_unfinished_run_is_an_error_until_it_is_resumed(cli, capsys, monkeypatch, has_pointer):
    cli(*on_csv(plant()))
    stop(monkeypatch, "cut", on_csv(plant(), "hydra.run.dir=outputs/cut"))
    capsys.readouterr()
    if not has_pointer:
        POINTER.unlink()
    assert f"resume={Path('outputs/cut')}" in cli(*PREDICT, fails=True)
    cli("train", "resume=latest")
    assert latest(cli) == Path("outputs/cut")


def test_resuming_an_older_run_makes_it_the_latest(cli, monkeypatch):
    stop(monkeypatch, "older", on_csv(plant(), "hydra.run.dir=older"))
    cli(*on_csv(plant()))
    cli("train", "resume=older")
    assert latest(cli) == Path("older")


def test_after_a_sweep_it_is_the_best_job(cli):
    cli(*on_csv(plant(), *SWEEP))
    (sweep,) = Path("outputs").iterdir()
    scores = {it.parent: json.loads(it.read_text())["validation"]["score"] for it in sweep.glob("*/metrics.json")}
    assert latest(cli) == min(scores, key=scores.get) == sweep / "1"
    POINTER.unlink()
    assert latest(cli) == sweep / "1"


def test_an_unfinished_sweep_is_an_error_until_its_job_is_resumed(cli, capsys, monkeypatch):
    stop(monkeypatch, "2", on_csv(plant(), *SWEEP, "hydra.sweep.dir=sweep"))
    capsys.readouterr()
    assert f"resume={Path('sweep/2')}" in cli(*PREDICT, fails=True)
    cli("train", "resume=sweep/2")
    assert latest(cli) == Path("sweep/1")


def test_released_folders_are_found_by_when_they_began(cli):
    released = Path(__file__).parent / "released" / "format_1"
    shutil.copy(released / "data.csv", ".")
    for began, name in enumerate(("on_demo", "band")):
        os.utime(shutil.copytree(released / name, Path("outputs", name)) / "config.yaml", (began, began))
    Path("outputs/on_demo/model.safetensors").touch()
    assert latest(cli) == Path("outputs/band")
