"""Where training runs: the device, and under torchrun, this process's place among the others."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import torch
from torch import distributed, nn

from gafcnn.errors import GafcnnError

Value = TypeVar("Value")


def choose_device(name: str) -> torch.device:
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    if not torch.cuda.is_available():
        raise GafcnnError("device=cuda, but PyTorch finds no CUDA GPU. Use trainer.device=cpu, or auto.")
    return torch.device("cuda", int(os.environ.get("LOCAL_RANK", torch.cuda.current_device())))


def _is_shared() -> bool:
    return distributed.is_available() and distributed.is_initialized()


def rank() -> int:
    return distributed.get_rank() if _is_shared() else 0


def count() -> int:
    return distributed.get_world_size() if _is_shared() else 1


@contextmanager
def joined(device: torch.device) -> Iterator[None]:
    """Joins the other processes, if torchrun started several."""
    if _is_shared() or "LOCAL_RANK" not in os.environ or int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield
        return
    if device.type == "cuda":
        torch.cuda.set_device(device)
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield
    finally:
        distributed.destroy_process_group()


def from_first(make: Callable[[], Value]) -> Value:
    """Runs `make` in the first process alone, and gives its result to all."""
    box = [make() if rank() == 0 else None]
    if _is_shared():
        distributed.broadcast_object_list(box)
    return box[0]  # type: ignore[return-value]


def sharing_gradients(network: nn.Module) -> nn.Module:
    if not _is_shared():
        return network
    # Only batch norm's buffers change, and only the first process's are saved.
    return nn.parallel.DistributedDataParallel(network, broadcast_buffers=False)


@contextmanager
def quiet_unless_first() -> Iterator[None]:
    before = logging.root.manager.disable
    logging.disable(logging.INFO if rank() > 0 else before)
    try:
        yield
    finally:
        logging.disable(before)
