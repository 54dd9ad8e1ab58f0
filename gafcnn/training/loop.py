"""The training loop."""

import copy
import logging
import math
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch.optim.swa_utils import get_ema_multi_avg_fn
from tqdm import tqdm

from gafcnn.config import TrainerSettings
from gafcnn.errors import GafcnnError
from gafcnn.training import processes
from gafcnn.training.optimiser import AdamW, schedule
from gafcnn.training.state import Checkpointer, Epoch, Identity
from gafcnn.training.task import Task

log = logging.getLogger(__name__)
_AVERAGED_SHARE = 0.1  # of the run's steps, about, make up the averaged weights


@contextmanager
def seeded(*key: int) -> Iterator[None]:
    """Seeds torch from `key`, and afterwards gives the caller's generators back as they were."""
    with torch.random.fork_rng([torch.cuda.current_device()] if torch.cuda.is_initialized() else []):
        torch.manual_seed(int(np.random.SeedSequence(key).generate_state(1)[0]))
        yield


def train_network(
    task: Task, trainer: TrainerSettings, seed: int, checkpointer: Checkpointer | None, identity: Identity
) -> list[Epoch]:
    """Trains from the checkpointer's state, if any, and leaves the best averaged weights in the task's network.

    Every epoch draws from its own seed, so a resumed run needs no generator state to match an unbroken one.
    """
    network = task.network
    averaged, best = copy.deepcopy(network), copy.deepcopy(network)
    weights, average = list(network.parameters()), list(averaged.parameters())
    optimiser = AdamW(network, trainer.weight_decay)
    state = dict(optimiser.state)
    for name, module in {"network": network, "averaged": averaged, "best": best}.items():
        state |= module.state_dict(prefix=f"{name}.")
    history = checkpointer.restore(identity, state) if checkpointer else []
    shared = processes.sharing_gradients(task)
    steps = trainer.steps_per_epoch or task.default_steps_per_epoch()
    total = steps * trainer.num_epochs
    batch_size = math.ceil(trainer.train_batch_size / processes.count())
    is_verbose = any(handler.level == logging.INFO for handler in logging.getLogger("gafcnn").handlers)
    shows_bar = is_verbose and processes.rank() == 0 and (sys.stderr.isatty() or "ipykernel" in sys.modules)

    with tqdm(total=total, initial=len(history) * steps, unit="step", leave=False, disable=not shows_bar) as bar:
        while len(history) < trainer.num_epochs and not _is_out_of_patience(history, trainer.patience):
            started, summed = time.perf_counter(), weights[0].new_zeros(())
            network.train()
            with seeded(seed, len(history) + 1, processes.rank()):
                for step, batch in enumerate(task.batches(steps, batch_size), start=len(history) * steps + 1):
                    loss = shared(*batch)
                    loss.backward()
                    rate = trainer.learning_rate * schedule(step, total)
                    optimiser.step(rate)
                    pull = min(max(2 / (step + 1), 1 / (_AVERAGED_SHARE * total)), 1.0)
                    get_ema_multi_avg_fn(1 - pull)(average, weights, None)
                    summed += loss.detach()  # read once an epoch, as reading waits for a GPU
                    bar.update()
            for ours, theirs in zip(averaged.buffers(), network.buffers(), strict=True):
                ours.copy_(theirs)
            score = processes.from_first(lambda: task.validate(averaged))
            epoch = Epoch(len(history) + 1, float(summed) / steps, score, rate, time.perf_counter() - started)
            if not math.isfinite(epoch.train_loss + epoch.validation):
                raise GafcnnError(
                    f"The loss became NaN or infinite in epoch {epoch.epoch}. "
                    f"Lower trainer.learning_rate (now {trainer.learning_rate:g}), and check the data for wild values."
                )
            history.append(epoch)
            if best_epoch(history, task.tolerance) is epoch:
                best.load_state_dict(averaged.state_dict())
            if checkpointer and processes.rank() == 0:
                checkpointer.save(identity, state, history)
            summary = f"loss {epoch.train_loss:.4f}, validation {task.score_name} {score:.4f}"
            bar.set_postfix_str(summary)
            log.log(
                logging.DEBUG if shows_bar else logging.INFO, f"epoch {epoch.epoch}/{trainer.num_epochs}: {summary}"
            )
    network.load_state_dict(best.state_dict())
    network.eval()
    return history


def best_epoch(history: list[Epoch], tolerance: float = 0.0) -> Epoch:
    """The latest epoch within `tolerance` of the lowest score: short validation blocks favour early ones by chance."""
    limit = min(epoch.validation for epoch in history) * (1 + tolerance)
    return next(epoch for epoch in reversed(history) if epoch.validation <= limit)


def _is_out_of_patience(history: list[Epoch], patience: int | None) -> bool:
    return bool(history) and patience is not None and len(history) - best_epoch(history).epoch >= patience
