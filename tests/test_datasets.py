import functools
import hashlib
import http.server
import threading
import zipfile

import numpy as np
import pytest

from gafcnn.data.timeline import build_timeline
from gafcnn.errors import GafcnnError
from gafcnn.io import downloads
from gafcnn.io.demo import write_demo
from gafcnn.io.read import read_table
from gafcnn.io.timestamps import find_time_columns, parse_time

CONTENT = b"a,b\n1,2\n"


@pytest.fixture
def published(tmp_path, monkeypatch):
    """The path of an archive that a loopback server offers as the only data set."""
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/set.zip"
        download = downloads.Download(url, "set.csv", hashlib.sha256(CONTENT).hexdigest())
        monkeypatch.setattr(downloads, "REGISTRY", {"set": download})
        monkeypatch.setenv("GAFCNN_DATA", str(tmp_path / "data"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield tmp_path / "set.zip"
        server.shutdown()


def pack(path, content):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("set.csv", content)


def test_downloads_once_and_then_only_reads(published):
    pack(published, CONTENT)
    path = downloads.fetch("set")
    assert path.read_bytes() == CONTENT
    published.unlink()
    path.parent.chmod(0o555)
    assert downloads.fetch("set") == path
    path.parent.chmod(0o755)
    path.write_bytes(b"changed")
    with pytest.raises(GafcnnError, match="differs from the published"):
        downloads.fetch("set")


def test_a_failed_download_says_what_to_do_and_leaves_nothing(published, tmp_path):
    with pytest.raises(GafcnnError, match=r"Get http://127.*set\.csv in .*data.set"):
        downloads.fetch("set")
    pack(published, b"something else")
    with pytest.raises(GafcnnError, match="hash"):
        downloads.fetch("set")
    assert not list((tmp_path / "data" / "set").iterdir())


def test_the_registry_hash_fits_the_real_file(real_data):
    path = real_data("air_quality/AirQualityUCI.csv")
    assert hashlib.sha256(path.read_bytes()).hexdigest() == downloads.REGISTRY["air_quality"].sha256


def test_demo_is_repeatable_and_has_short_gaps(tmp_path):
    write_demo(tmp_path / "a.csv")
    write_demo(tmp_path / "b.csv")
    assert (tmp_path / "a.csv").read_bytes() == (tmp_path / "b.csv").read_bytes()
    table = read_table(tmp_path / "a.csv")
    timeline = build_timeline(table, parse_time(table, find_time_columns(table), None), None)
    assert 4000 < len(table) < timeline.n_slots and len(timeline.bounds) == 2
    assert all(0 < np.isnan(table.numbers(column)).mean() < 0.02 for column in table.columns[1:])
