"""Training many combinations of settings, and ranking them."""

import logging
import math
import traceback
from collections.abc import Callable, Sequence
from pathlib import Path

from gafcnn import compose
from gafcnn.config import Settings
from gafcnn.errors import GafcnnError
from gafcnn.workflows.compare import ERROR_FILE, write_comparison
from gafcnn.workflows.folders import PathLike, console, output_folder, write_text

log = logging.getLogger(__name__)


def sweep(overrides: Sequence[str], config_dir: Path | None, output: PathLike | None) -> None:
    if output is not None and any(Path(output).expanduser().glob("*/*.safetensors")):
        raise GafcnnError(f"{output} already holds runs. Choose another folder.")
    with output_folder("sweep", output) as folder:
        compose.sweep(overrides, config_dir, folder, run_job)
    failures = sorted(folder.glob(f"*/{ERROR_FILE}"))
    if any(folder.glob("*/metrics.json")):
        write_comparison((folder,), folder)
    if failures:
        reason = failures[0].read_text(encoding="utf-8").strip().splitlines()[-1]
        raise GafcnnError(f"{len(failures)} of the jobs failed. The first, {failures[0].parent}: {reason}")


def run_job(settings: Callable[[], Settings], folder: Path, threads: int | None) -> float:
    """The validation score, for a sweeper to minimise. A job that fails scores infinity, and the others go on."""
    import torch

    from gafcnn.workflows.train import start

    if threads is not None:
        torch.set_num_threads(threads)
    with console():
        try:
            (folder / ERROR_FILE).unlink(missing_ok=True)
            score = start(settings(), folder).metrics["validation"]["score"]
        except Exception as error:
            log.error(f"Job {folder.name} failed: {error}")
            write_text(folder / ERROR_FILE, f"{error}\n" if isinstance(error, GafcnnError) else traceback.format_exc())
            return math.inf
    return math.inf if score is None else score
