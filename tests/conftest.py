import logging
import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def real_data():
    """Finds a public data file under GAFCNN_DATA, or skips the test."""

    def find(relative):
        path = Path(os.environ.get("GAFCNN_DATA", "no-data")) / relative
        if not path.exists():
            pytest.skip(f"needs {relative} under GAFCNN_DATA")
        return path

    return find


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def cli(capsys, monkeypatch):
    """Runs a command in this process, and returns what it printed. `fails=True` expects one short error line."""
    from gafcnn.cli import main

    def run(*arguments, fails=False):
        with monkeypatch.context() as patch:
            patch.setattr(logging.root, "handlers", [])  # a sweep leaves Hydra's there, on this test's output
            status = main([str(argument) for argument in arguments])
        printed = capsys.readouterr()
        assert status == int(fails), printed.out + printed.err
        if fails:
            assert printed.err.startswith("error: ") and printed.err.count("\n") == 1 and len(printed.err) < 500
        return printed.err if fails else printed.out

    return run
