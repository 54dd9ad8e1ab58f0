"""Run folders: making them, finding them, and logging to them."""

import itertools
import json
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from gafcnn.config import CONFIG_FILE, Settings, validated
from gafcnn.errors import GafcnnError
from gafcnn.files import atomic_write

OUTPUTS = Path("outputs")
MODEL_FILE, METRICS_FILE = "model.safetensors", "metrics.json"
PathLike = str | os.PathLike[str]


@contextmanager
def output_folder(command: str, chosen: PathLike | None = None) -> Iterator[Path]:
    """The `chosen` folder or a new timestamped one. A new one that a mistake leaves empty is removed."""
    try:
        if chosen is None:
            OUTPUTS.mkdir(exist_ok=True)
            folder = _claim(f"{datetime.now():%Y-%m-%d_%H-%M-%S}_{command}")
        else:
            folder = Path(chosen).expanduser()
            folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise GafcnnError(f"Cannot make the folder {chosen or OUTPUTS.absolute()}: {error.strerror}.") from error
    try:
        yield folder
    except GafcnnError:
        if chosen is None:
            with suppress(OSError):
                folder.rmdir()
        raise


def _claim(name: str) -> Path:
    for attempt in itertools.count(1):
        folder = OUTPUTS / (name if attempt == 1 else f"{name}-{attempt}")
        with suppress(FileExistsError):  # another command began in the same second
            folder.mkdir()
            break
    return folder


def refuse_if_holds_run(folder: PathLike | None) -> None:
    if folder is not None and any(Path(folder).expanduser().glob("*.safetensors")):
        raise GafcnnError(f"{folder} already holds a run. Choose another folder, or continue it with resume={folder}.")


def refuse_if_holds(folder: PathLike | None, *names: str) -> None:
    for name in names:
        if folder is not None and Path(folder, name).expanduser().exists():
            advice = f", or if a run stopped there, use resume={folder}" if name == CONFIG_FILE else ""
            raise GafcnnError(f"A run in {folder} would overwrite its {name}. Choose another folder{advice}.")


def find_in_run(run: PathLike, name: str) -> Path:
    """The file `name` of a run, given as its folder, its checkpoint or `latest`."""
    path = Path(run).expanduser()
    if str(run) == "latest" and not path.exists():
        found = [*OUTPUTS.glob(f"*/{name}"), *OUTPUTS.glob(f"*/*/{name}")]
        if not found:
            raise GafcnnError(f"There is no trained run under {OUTPUTS.absolute()}. Train one, or give its folder.")
        return max(found, key=lambda file: file.stat().st_mtime_ns)
    if not path.exists():
        raise GafcnnError(f"There is no run at {path}.")
    if path.is_file() and name == MODEL_FILE:
        return path
    folder = path.parent if path.is_file() else path
    if not (folder / name).is_file():
        advice = f" Finish it with: gafcnn train resume={folder}" if (folder / CONFIG_FILE).exists() else ""
        raise GafcnnError(f"{folder} holds no {name}.{advice}")
    return folder / name


def refuse_overwriting(output: PathLike, *inputs: Any) -> None:
    for source in inputs:
        with suppress(OSError, TypeError):
            if Path(output).expanduser().samefile(Path(source).expanduser()):
                raise GafcnnError(f"Writing {output} would overwrite {source}. Choose another name.")


def settings_as_yaml(settings: Settings) -> str:
    import yaml

    return yaml.safe_dump(
        settings.model_dump(mode="json"), sort_keys=False, allow_unicode=True, default_flow_style=None
    )


def read_settings(config: Path) -> Settings:
    import yaml

    try:
        return validated(Settings, yaml.safe_load(config.read_bytes()))
    except (OSError, yaml.YAMLError, GafcnnError) as error:
        raise GafcnnError(f"{config} is not the config of a gafcnn run: {str(error).splitlines()[0]}") from error


def write_text(path: Path, text: str) -> None:
    with atomic_write(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=2, ensure_ascii=False) + "\n")


@contextmanager
def logging_to(handler: logging.Handler, level: int) -> Iterator[None]:
    logger = logging.getLogger("gafcnn")
    before = logger.level, logger.propagate
    handler.setLevel(level)
    logger.addHandler(handler)
    logger.setLevel(logging.DEBUG)
    logger.propagate = False
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(before[0])
        logger.propagate = before[1]


def console(verbose: bool = True) -> AbstractContextManager[None]:
    """Prints the log, unless a caller already does."""
    if any(handler.name == "console" for handler in logging.getLogger("gafcnn").handlers):
        return nullcontext()
    handler = logging.StreamHandler(sys.stdout)
    handler.name = "console"
    return logging_to(handler, logging.INFO if verbose else logging.ERROR)
