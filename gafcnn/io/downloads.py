"""Public data sets, fetched once from their publisher and checked by hash."""

import hashlib
import os
import tempfile
import zipfile
from dataclasses import dataclass
from pathlib import Path

from gafcnn.errors import GafcnnError, look_up
from gafcnn.files import atomic_write
from gafcnn.io.content import reading


@dataclass(frozen=True)
class Download:
    url: str  # of a zip archive
    member: str
    sha256: str  # of the member, so that a copy put in place by hand is checked too


REGISTRY = {
    "air_quality": Download(
        url="https://archive.ics.uci.edu/static/public/360/air+quality.zip",
        member="AirQualityUCI.csv",
        sha256="13277ae5d8581e80b7be09d47c7d3d06fe9b8e957078f2cf6e859f955e62f996",
    ),
}


def data_folder() -> Path:
    if folder := os.environ.get("GAFCNN_DATA"):
        return Path(folder).expanduser()
    import pooch

    return Path(pooch.os_cache("gafcnn"))


def fetch(name: str) -> Path:
    """The data set's file, downloaded unless it is already there. Nothing is written if it is."""
    download = look_up("data set to download called", name, REGISTRY)
    path = data_folder() / name / download.member
    with reading(path):
        if path.exists():
            if hashlib.sha256(path.read_bytes()).hexdigest() != download.sha256:
                raise GafcnnError(f"{path} differs from the published file. Delete it, or read it with dataset=csv.")
            return path
    with atomic_write(path) as temporary:
        temporary.write_bytes(_download(download, path))
    return path


def _download(download: Download, path: Path) -> bytes:
    import pooch

    advice = f"Get {download.url} and put its {download.member} in {path.parent} (GAFCNN_DATA moves that folder)."
    with tempfile.TemporaryDirectory() as folder:
        archive = Path(folder) / "download.zip"
        try:
            pooch.HTTPDownloader(timeout=30)(download.url, str(archive), None)
            with zipfile.ZipFile(archive) as opened:
                content = opened.read(download.member)
        except (OSError, zipfile.BadZipFile, KeyError) as error:
            raise GafcnnError(f"The download failed ({type(error).__name__}). {advice}") from error
    if hashlib.sha256(content).hexdigest() != download.sha256:
        raise GafcnnError(f"The download does not have the expected hash. {advice}")
    return content
