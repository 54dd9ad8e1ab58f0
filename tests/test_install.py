"""The package works when installed away from its checkout."""

import os
import shutil
import sys
from pathlib import Path

from support import ROOT, shell


def test_a_built_wheel_trains_in_any_folder():
    for name in ("gafcnn", "conf"):
        shutil.copytree(ROOT / name, Path("source", name))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, "source")
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "--no-build-isolation"]
    installed = shell("--target", "site", "./source", command=pip)
    assert installed.returncode == 0, installed.stderr
    shutil.rmtree("source")

    site = Path("site").resolve()
    options = {"env": os.environ | {"PYTHONPATH": str(site)}}
    where = shell("-c", "import gafcnn.conf as it; print(*it.__path__)", command=[sys.executable], **options)
    assert where.stdout.startswith(str(site)) and (site / "gafcnn" / "py.typed").exists()
    keys = ("trainer=quick", "trainer.steps_per_epoch=2", "baselines=false", "hydra.run.dir=run")
    trained = shell("train", *keys, command=[site / "bin" / "gafcnn"], **options)
    assert trained.returncode == 0 and Path("run/report.html").exists(), trained.stderr
