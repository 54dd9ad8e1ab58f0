"""What an interrupted run continues from, saved after every epoch."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from torch import Tensor, nn

from gafcnn.errors import GafcnnError
from gafcnn.files import write_csv
from gafcnn.predictor.storage import load_tensors, save_tensors
from gafcnn.training.optimiser import AdamW

STATE_FILE = "resume.safetensors"
HISTORY_FILE = "history.csv"


class Epoch(NamedTuple):
    epoch: int
    train_loss: float
    validation: float
    learning_rate: float
    seconds: float


@dataclass(frozen=True)
class State:
    folder: Path
    identity: str  # of the data and the settings
    networks: dict[str, nn.Module]
    optimiser: AdamW

    def save(self, history: list[Epoch]) -> None:
        write_csv(self.folder / HISTORY_FILE, dict(zip(Epoch._fields, np.array(history).T, strict=True)))
        save_tensors(self.folder / STATE_FILE, self._tensors(), {"identity": self.identity, "history": history})

    def restore(self) -> list[Epoch]:
        """Loads the saved state in place and returns its epochs: none if nothing was saved."""
        if not (self.folder / STATE_FILE).exists():
            return []
        saved, details = load_tensors(self.folder / STATE_FILE)
        if details.get("identity") != self.identity:
            raise GafcnnError(f"The data or settings of {self.folder} have changed since it began. Start a new run.")
        for name, tensor in self._tensors().items():
            tensor.copy_(saved[name])
        return [Epoch(*epoch) for epoch in details["history"]]

    def _tensors(self) -> dict[str, Tensor]:
        tensors = {"momentum": self.optimiser.momentum, "variance": self.optimiser.variance}
        for name, network in self.networks.items():
            tensors |= network.state_dict(prefix=f"{name}.")
        return tensors


def read_history(folder: Path) -> list[Epoch]:
    """The epochs of the run in `folder`: none if it holds only a checkpoint."""
    try:
        rows = np.loadtxt(folder / HISTORY_FILE, delimiter=",", skiprows=1, ndmin=2)
        return [Epoch(int(epoch), *figures) for epoch, *figures in rows.tolist()]
    except (OSError, ValueError, TypeError):
        return []
