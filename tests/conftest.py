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
