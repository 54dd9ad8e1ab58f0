"""From a path, a list, a glob or a folder to the inputs that it names, each with its own settings."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from gafcnn.arguments import text_value
from gafcnn.config import ReadSettings, SourceSettings, validated
from gafcnn.errors import GafcnnError, suggest
from gafcnn.io.assembly import Clock
from gafcnn.io.read import read_table
from gafcnn.io.table import Table

if TYPE_CHECKING:
    import pandas as pd

Item: TypeAlias = "str | os.PathLike[str] | pd.DataFrame | Table"
Source: TypeAlias = "Item | Sequence[Item]"

MAX_FILES = 200_000
_STUDIED_FILES = 20
_GLANCE_LINES = 30
_NOT_DATA = re.compile(
    r"(?i)(\.|~\$|__MACOSX).*|(read.?me|licen[cs]e|notes?|changelog)(\..*)?|thumbs\.db|.*~"
    r"|.*\.(md|rst|pdf|docx?|pptx?|html?|png|jpe?g|gif|svg|json|ya?ml|toml|ini|xml|py|ipynb|r|m|sh|bak|npz)"
)
_CLOCK_KEYS = tuple(Clock.model_fields)
_LAYOUT_KEYS = tuple(key for key in ReadSettings.model_fields if not key.startswith("na_"))


@dataclass(frozen=True)
class Input:
    content: "Path | pd.DataFrame | Table"
    place: int
    name: str  # the path below the folder that all the inputs share; for a DataFrame, its place in the list
    layout: ReadSettings
    clock: Clock

    @property
    def stem(self) -> str:
        return without_suffixes(self.name.rpartition("/")[2])

    @property
    def folders(self) -> list[str]:
        return self.name.split("/")[:-1]


def without_suffixes(name: str) -> str:
    return re.sub(r"(\.[A-Za-z]\w{0,6})?(\.(gz|bz2|xz|zst|zip))?$", "", name, count=1)


def is_on_disk(source: "Source | None") -> bool:
    items = _items(source)
    return bool(items) and all(isinstance(item, str | os.PathLike) for item in items)


def files_in(source: "Source | None") -> list[Path]:
    """The files that `source` names now, which no output may replace."""
    return [path for item in _items(source) if isinstance(item, str | os.PathLike) for path in _expand(item)]


def list_inputs(source: Source, settings: SourceSettings, remembered: Sequence[str] = ()) -> list[Input]:
    """`remembered` are a trained model's entries of dataset.files, which need not fit any of these."""
    contents = _contents(source, settings.labels)
    paths = [os.path.abspath(it) for it in contents if isinstance(it, Path)]  # noqa: PTH100 (it must drop "..")
    root = os.path.commonpath([path.rpartition(os.sep)[0] + os.sep for path in paths]) if paths else ""
    relative = (path[len(root) :].lstrip(os.sep).replace(os.sep, "/") for path in paths)
    names = [next(relative) if isinstance(it, Path) else str(place) for place, it in enumerate(contents, start=1)]
    own: list[dict[str, Any]] = [{} for _ in contents]
    for entry in (*remembered, *settings.files):
        pattern, key, value = _parse_entry(entry)
        fitting = [keys for keys, name, it in zip(own, names, contents, strict=True) if _fits(pattern, name, it)]
        if not fitting and entry in settings.files:
            raise GafcnnError(f"dataset.files names '{pattern}', which is not an input. {suggest(pattern, names)}")
        for keys in fitting:
            keys[key] = value
    return [Input(it, place, names[place], *_settings_of(own[place], settings)) for place, it in enumerate(contents)]


def read_inputs(inputs: Sequence[Input]) -> list[Table]:
    tables: list[Table] = []
    for source in inputs:
        tables.append(_read(source, tables[-1].columns if len(tables) >= _STUDIED_FILES else None))
        if len(inputs) > 1 and not isinstance(source.content, Path):
            tables[-1].name = f"DataFrame {source.name}"
    return tables


def _read(source: Input, expected: list[str] | None) -> Table:
    """Finding a small file's layout takes longer than parsing it, so a glance must do if it gives the usual columns."""
    if isinstance(source.content, Table):
        return source.content
    if expected is not None:
        with suppress(GafcnnError):
            if (table := read_table(source.content, source.layout, _GLANCE_LINES)).columns == expected:
                return table
    return read_table(source.content, source.layout)


def _items(source: "Source | None") -> list[Any]:
    return [] if source is None else list(source) if isinstance(source, list | tuple) else [source]


def _contents(source: Source, labels: str | None) -> list[Any]:
    contents: dict[Any, Any] = {}
    for place, item in enumerate(_items(source)):
        if not isinstance(item, str | os.PathLike):
            contents[place] = item
            continue
        paths = _expand(item)
        if labels is not None and paths != [Path(item).expanduser()]:
            paths = [path for path in paths if path.name != Path(labels).name]
        if not paths:
            raise GafcnnError(f"{item} holds no data files." if Path(item).is_dir() else f"No file matches {item}.")
        contents |= {os.path.realpath(path): path for path in paths}  # a file that is named twice counts once
    if not contents:
        raise GafcnnError("The list of files is empty.")
    return list(contents.values())


def _expand(item: "str | os.PathLike[str]") -> list[Path]:
    path = Path(item).expanduser()
    if os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises for a name that is too long)
        found = _walk(path)
    elif os.path.lexists(path) or not re.search(r"[*?]|\[.+\]", str(path)):
        return [path]
    else:
        # The folder above the pattern may have brackets in its own name.
        root = next(parent for parent in path.parents if os.path.isdir(parent))  # noqa: PTH112
        matched = (root / it for it in glob.iglob(str(path.relative_to(root)), root_dir=root, recursive=True))  # noqa: PTH207
        found = (file for it in matched if not _NOT_DATA.fullmatch(it.name) for file in _walk(it))
    files: set[Path] = set()
    for file in found:
        files.add(file)
        if len(files) > MAX_FILES:
            raise GafcnnError(f"{item} has more than {MAX_FILES:,} files, which is the limit.")
    return sorted(files, key=_numbers_by_value)


def _walk(path: Path) -> Iterator[Path]:
    """A file, or those below a folder, without documents, pictures, hidden files and gafcnn's own results."""
    if not path.is_dir():
        yield path
        return

    def refuse(error: OSError) -> None:
        raise GafcnnError(f"Cannot read {error.filename}: {error.strerror}.")

    for folder, subfolders, names in os.walk(path, onerror=refuse, followlinks=True):
        if folder != str(path) and {"metrics.json", "resume.safetensors"} & set(names):
            subfolders.clear()
            continue
        subfolders[:] = [name for name in subfolders if name != "outputs" and not re.match(r"\.|__MACOSX", name)]
        yield from (Path(folder, name) for name in names if not _NOT_DATA.fullmatch(name))


def _numbers_by_value(path: Path) -> tuple[str, str]:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path)), str(path)


def _parse_entry(entry: str) -> tuple[str, str, Any]:
    found = re.fullmatch(r"(.+?):\s*(\w+)\s*=(.*)", entry, re.DOTALL)
    if not found:
        raise GafcnnError(f"dataset.files takes entries such as sensor.csv:shift=-1h, not '{entry}'.")
    pattern, key, text = found.groups()
    if key not in (known := (*_CLOCK_KEYS, *_LAYOUT_KEYS)):
        raise GafcnnError(f"dataset.files cannot set '{key}'. {suggest(key, known)}")
    return pattern, key, text_value(text, is_list=key == "time")


def _fits(pattern: str, name: str, content: Any) -> bool:
    spellings = {name, name.rpartition("/")[2]}
    spellings |= {*map(without_suffixes, spellings)}
    if isinstance(content, Path):
        spellings |= {content.as_posix()}
    return any(it == pattern or fnmatchcase(it, pattern) or fnmatchcase(it, f"*/{pattern}") for it in spellings)


def _settings_of(keys: dict[str, Any], settings: SourceSettings) -> tuple[ReadSettings, Clock]:
    layout: ReadSettings = settings
    if changes := {key: value for key, value in keys.items() if key in _LAYOUT_KEYS}:
        given = validated(ReadSettings, changes, "dataset.files: ")
        layout = settings.model_copy(update=given.model_dump(exclude_unset=True))
    clock = {key: value for key, value in keys.items() if key in _CLOCK_KEYS}
    return layout, validated(Clock, clock, "dataset.files: ")
