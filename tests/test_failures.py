"""A full disk, too little memory, a closed pipe and numbers too large to square."""

import errno
import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch
from support import COMMAND, on_csv, plant, same_weights, train

from gafcnn.training.descent import AdamW

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.mark.parametrize(
    "name", ["history.csv", "resume.safetensors", "model.safetensors", "metrics.json", "predictions_test.csv"]
)
def test_a_run_goes_on_after_any_failed_write(cli, monkeypatch, name):
    arguments, replace = on_csv(plant(), "model.members=1"), Path.replace

    def replace_or_fail(path, target):
        if target.name == name:
            raise OSError(errno.ENOSPC, "full")
        return replace(path, target)

    cli(*arguments, "hydra.run.dir=whole")
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", replace_or_fail)
        assert "resume=broken" in cli(*arguments, "hydra.run.dir=broken", fails=True)
    cli("train", "resume=latest")
    whole, broken = (json.loads(Path(it, "metrics.json").read_text()) | {"seconds": 0} for it in ("whole", "broken"))
    assert same_weights("whole", "broken") and whole == broken
    assert sorted(os.listdir("whole")) == sorted(os.listdir("broken"))  # noqa: PTH208


def fail_to_import():
    raise ImportError("libtorch_cpu.so: failed to map segment from shared object")


@pytest.mark.parametrize(
    "allocate",
    [
        lambda: bytearray(2**60),
        lambda: np.empty(2**60, np.uint8),
        lambda: torch.empty(2**60, dtype=torch.uint8),
        lambda: pa.allocate_buffer(2**60),
        fail_to_import,
    ],
)
def test_too_little_memory_gives_one_line_and_frees_the_folder(cli, monkeypatch, allocate):
    monkeypatch.setattr(AdamW, "step", lambda *_: allocate())
    assert "Out of memory" in cli(*on_csv(plant(), "hydra.run.dir=run"), fails=True)
    assert not list(Path("run").iterdir())
    assert "saved nothing" in cli("predict", "run=latest", "input=data.csv", fails=True)


def test_a_sweep_finishes_after_its_pipe_is_closed():
    reader, writer = os.pipe()
    os.close(reader)
    command = [*COMMAND, *on_csv(plant(), "-m", "hydra.sweep.dir=sweep")]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, text=True, timeout=400)
    os.close(writer)
    assert done.returncode == 0 and done.stderr.count("\n") == 1, done.stderr
    assert "Test nRMSE" in Path("sweep/0/train.log").read_text()


@pytest.mark.parametrize("column", ["a", "y"])
def test_a_column_of_huge_numbers_is_refused_by_name(cli, column):
    train(plant(), output="run")
    training = on_csv(plant().assign(**{column: lambda it: it[column] * 1e200}))
    for command in (training, ["eval", "run=run", "input=data.csv"], ["encode", "input=data.csv"]):
        assert f"column '{column}'" in cli(*command, fails=True)


def test_stray_huge_numbers_are_missing():
    huge, blank = plant(), plant()
    for row, column, value in ((50, "a", 1e200), (60, "y", -1e200), (380, "b", -1.7e308), (390, "y", 3e199)):
        huge.loc[row, column], blank.loc[row, column] = value, np.nan
    one, other = train(huge), train(blank)
    assert one.metrics["test"] == other.metrics["test"] and one.metrics["test"]["targets"]["y"]["rows"] == 79
    pd.testing.assert_frame_equal(one.model.predict(huge), other.model.predict(blank))
