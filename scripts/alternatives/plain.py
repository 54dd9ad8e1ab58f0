"""The method as it is usually written: the original network, with each sample encoded in NumPy as it is drawn."""

import itertools
import time
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset

BATCH_SIZE = 32


def gasf(series: np.ndarray) -> np.ndarray:
    angles = np.arccos(series)
    return np.cos(angles[:, :, None] + angles[:, None, :])


class Images(Dataset):
    """`features` and `targets` are (attributes, rows) in [0, 1]."""

    def __init__(self, features: np.ndarray, targets: np.ndarray, length: int, stride: int = 1) -> None:
        self.features, self.targets = features.astype(np.float32), targets.astype(np.float32)
        self.length, self.starts = length, range(0, features.shape[1] - length + 1, stride)

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        window = slice(self.starts[index], self.starts[index] + self.length)
        return gasf(self.features[:, window]), gasf(self.targets[:, window])


class Network(nn.Module):
    def __init__(self, n_features: int, n_targets: int, length: int) -> None:
        super().__init__()
        self.first = nn.Sequential(nn.Conv2d(n_features, 32, 5, padding=2), nn.ReLU(), nn.MaxPool2d(2))
        self.dense = nn.ModuleList(
            nn.Sequential(nn.BatchNorm2d(width), nn.ReLU(), nn.Conv2d(width, 32, 3, padding=1))
            for width in (32, 64, 96)
        )
        self.rest = nn.Sequential(nn.Conv2d(128, 64, 3, stride=2, padding=1), nn.ReLU(), nn.MaxPool2d(2))
        self.rest.append(nn.Upsample(length // 8))
        for n_in, n_out in ((64, 32), (32, 16)):
            self.rest.extend([nn.ConvTranspose2d(n_in, n_out, 4, stride=2, padding=1), nn.ReLU()])
        self.rest.append(nn.ConvTranspose2d(16, n_targets, 4, stride=2, padding=1))

    def forward(self, x: Tensor) -> Tensor:
        x = self.first(x)
        for layer in self.dense:
            x = torch.cat([x, layer(x)], 1)
        return self.rest(x)


def training(features: np.ndarray, targets: np.ndarray, length: int, every: int) -> Iterator[tuple[Network, float]]:
    """Yields the network, and the seconds spent training it so far, after `every` further steps."""
    torch.manual_seed(0)
    network = Network(len(features), len(targets), length)
    optimiser = torch.optim.Adam(network.parameters(), 1e-3)
    loader = DataLoader(Images(features, targets, length), BATCH_SIZE, shuffle=True, drop_last=True)
    batches, seconds = itertools.chain.from_iterable(itertools.repeat(loader)), 0.0
    while True:
        started = time.perf_counter()
        network.train()
        for inputs, wanted in itertools.islice(batches, every):
            optimiser.zero_grad()
            nn.functional.mse_loss(network(inputs), wanted).backward()
            optimiser.step()
        seconds += time.perf_counter() - started
        yield network, seconds
