"""Training into a folder, from the start or from where a run stopped."""

import io
import logging
import os
import shlex
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import torch

from gafcnn.config import Device, Settings
from gafcnn.errors import GafcnnError
from gafcnn.io.demo import write_demo
from gafcnn.io.source import Source
from gafcnn.models.build import check_settings
from gafcnn.results.score import validation_scores
from gafcnn.training import processes
from gafcnn.training.fit import fit
from gafcnn.training.state import HISTORY_FILE, STATE_FILE, Checkpointer, read_history
from gafcnn.workflows.folders import (
    CONFIG_FILE,
    METRICS_FILE,
    MODEL_FILE,
    PathLike,
    console,
    find_in_run,
    logging_to,
    output_folder,
    read_settings,
    refuse_if_holds,
    refuse_if_holds_run,
    settings_as_yaml,
    write_text,
)
from gafcnn.workflows.outputs import PREDICTIONS_FILE, Run, write_results
from gafcnn.workflows.training_data import TrainingData

log = logging.getLogger(__name__)
LOG_FILE, DEMO_FILE = "train.log", "demo.csv"
_WRITTEN = (CONFIG_FILE, HISTORY_FILE, METRICS_FILE, PREDICTIONS_FILE, LOG_FILE, "report.html", "figures")


def train(data: "Source | None" = None, *, output: PathLike | None = None, verbose: bool = True, **keys: Any) -> Run:
    """Trains as `gafcnn train` does, on a DataFrame or file, or on the data set that `dataset` names.

    `dataset`, `transform`, `model` and `trainer` each take a choice, or a dict of keys with the choice as `name`.
    `seed`, `coverage`, `baselines` and `report` are plain values, and any other keyword is a dataset key:

        gafcnn.train(frame, targets=["CO"], causal=True, model="band", trainer={"num_epochs": 20}, seed=1)
    """
    from gafcnn.compose import from_keywords

    choices = {} if data is None else {"dataset": "csv"}
    if isinstance(data, str | os.PathLike):
        keys["path"], data = data, None
    settings = from_keywords(choices, keys)
    with console(verbose):
        return start(settings, output, data)


def start(settings: Settings, output: PathLike | None = None, data: "Source | None" = None) -> Run:
    check_settings(settings)
    device = processes.choose_device(settings.trainer.device)
    samples = [DEMO_FILE] if settings.dataset.source == "demo" else []
    refuse_if_holds_run(output)
    refuse_if_holds(output, *_WRITTEN, *samples)
    with processes.joined(device), ExitStack() as stack:
        folder = processes.from_first(lambda: stack.enter_context(output_folder("train", output)))
        if processes.rank() == 0:
            write_text(folder / CONFIG_FILE, settings_as_yaml(settings))
            for name in samples:
                write_demo(folder / name)
        try:
            return _run(settings, folder, data, device)
        except GafcnnError:
            if not (folder / STATE_FILE).exists():  # nothing was learnt, so leave nothing that looks like a run
                for name in (CONFIG_FILE, *samples):
                    (folder / name).unlink(missing_ok=True)
            raise


def resume(run: PathLike, data: "Source | None" = None, *, device: Device | None = None, verbose: bool = True) -> Run:
    """Continues a stopped run in its own folder. `data` is for a run on a DataFrame, or on a file that has moved."""
    config = find_in_run(run, CONFIG_FILE)
    settings, folder = read_settings(config), config.parent
    chosen = processes.choose_device(device or settings.trainer.device)
    with console(verbose), processes.joined(chosen):
        return _run(settings, folder, data, chosen)


@contextmanager
def _resumable(folder: Path) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt as interrupt:
        interrupt.add_note(f"Continue with: gafcnn train {shlex.quote(f'resume={folder}')}")
        raise


def _run(settings: Settings, folder: Path, data: "Source | None", device: torch.device) -> Run:
    started, transcript = time.perf_counter(), io.StringIO()
    recorded = logging_to(logging.StreamHandler(transcript), logging.DEBUG)
    with recorded, processes.quiet_unless_first(), _resumable(folder):
        log.info(f"Folder:    {folder}")
        opened = TrainingData.open(settings.dataset, data)
        model = fit(settings, opened.recording, opened.split, checkpointer=Checkpointer(folder), device=device)
        if processes.rank() > 0:
            return Run(folder, model, {})
        model.save(folder / MODEL_FILE)
        metrics = {
            "validation": validation_scores(model),
            "best_epoch": model.record.best_epoch,
            "components": model.components,
            "seconds": round(time.perf_counter() - started, 2),
            "threads": torch.get_num_threads(),
            "processes": processes.count(),
            "data": model.record.training_digest[:12],
        }
        metrics = write_results(
            folder, settings, opened.score(model, settings), metrics, read_history(folder), model.summary
        )
        log.info(f"\nSaved to {folder}")
    write_text(folder / LOG_FILE, transcript.getvalue())
    return Run(folder, model, metrics)
