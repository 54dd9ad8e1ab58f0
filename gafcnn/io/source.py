"""The one way in: whatever a user names as data becomes a Table here."""

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from gafcnn.config import SourceSettings
from gafcnn.errors import GafcnnError
from gafcnn.io.archive import SUFFIXES, archive_table, find_splits
from gafcnn.io.demo import demo_table
from gafcnn.io.downloads import fetch
from gafcnn.io.read import read_table
from gafcnn.io.table import Table

if TYPE_CHECKING:
    import pandas as pd

Source: TypeAlias = "str | os.PathLike[str] | pd.DataFrame"


def open_source(source: "Source | None", settings: SourceSettings) -> Table:
    """The table in `source`, or without one, the training data that `settings` name."""
    if source is None:
        if settings.source == "demo":
            return demo_table()
        if settings.path is None:
            raise GafcnnError("Name the data with dataset.path, or from Python, give a DataFrame as `data`.")
        source = fetch(settings.path) if settings.source == "download" else settings.path
    if not isinstance(source, str | os.PathLike):
        return read_table(source, settings)
    path = Path(source).expanduser()
    if settings.source == "archive" and path.suffix.lower() in SUFFIXES:
        return archive_table(path)
    if settings.source == "archive" and (path.is_dir() or str(source) == settings.path):
        return archive_table(find_splits(path)[0])
    return read_table(path, settings)


def separate_test_source(source: "Source | None", settings: SourceSettings) -> Path | None:
    """The file that a data set brings as its own test set, as the archives do."""
    folder = settings.path if source is None else source
    if settings.source == "archive" and isinstance(folder, str | os.PathLike) and Path(folder).expanduser().is_dir():
        return find_splits(Path(folder))[1]
    return None


def is_archive_file(source: Source) -> bool:
    """Whether a file is named as the archives name theirs."""
    return isinstance(source, str | os.PathLike) and bool(re.search(r"(?i)(\.ts|_(train|test)\.tsv)$", str(source)))
