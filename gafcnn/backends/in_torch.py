"""A network in torch, on any device."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from gafcnn.models.build import outline, window_bytes
from gafcnn.models.network import Network
from gafcnn.models.windows import Series
from gafcnn.predictor.model import Spec
from gafcnn.predictor.storage import Arrays

_BATCH_BYTES = 2**30
_GPU_CHUNKS = 8  # of a core's, at a time


@dataclass(frozen=True)
class TorchBackend:
    network: Network
    batch_size: int

    @classmethod
    def of(cls, spec: Spec, network: Network) -> "TorchBackend":
        return cls(network.eval(), min(spec.architecture.batch_size, windows_that_fit(spec)))

    @classmethod
    def restore(cls, spec: Spec, arrays: Arrays, device: torch.device) -> "TorchBackend":
        """The network is outlined first and then given the arrays, so a spec alone allocates nothing."""
        network = outline(spec.architecture, spec.features, spec.targets)
        try:
            network.load_state_dict({name: torch.tensor(array) for name, array in arrays.items()}, assign=True)
        except RuntimeError as error:
            raise ValueError("its weights do not fit its settings") from error
        return cls.of(spec, network.to(device))

    @property
    def context(self) -> tuple[int, int]:
        return self.network.context

    @property
    def device(self) -> torch.device:
        return next(self.network.parameters()).device

    def arrays(self) -> Arrays:
        return {name: tensor.numpy(force=True) for name, tensor in self.network.state_dict().items()}

    def predict(self, values: np.ndarray, bounds: np.ndarray, places: np.ndarray) -> Arrays:
        series, threads = Series.from_numpy(values, bounds, self.device), torch.get_num_threads()

        @torch.inference_mode()
        def predict(chunk: np.ndarray) -> dict[str, Tensor]:
            return {name: it.mean(0).cpu() for name, it in self.network.predict(series, chunk, self.batch_size).items()}

        size = self.network.places_at_once * (_GPU_CHUNKS if series.values.is_cuda else 1)
        chunks = np.split(places, range(size, len(places), size))
        if series.values.is_cuda or len(chunks) < 2:
            parts = list(map(predict, chunks))
        else:
            # The layers are too small to split between cores, so each core takes whole chunks. Once it has freed a
            # block this large, glibc reuses each batch's memory instead of returning it to the system.
            torch.empty(31 * 2**20, dtype=torch.uint8)
            try:
                with ThreadPoolExecutor(threads, initializer=torch.set_num_threads, initargs=(1,)) as pool:
                    parts = list(pool.map(predict, chunks))
            finally:
                torch.set_num_threads(threads)
        return {name: torch.cat([part[name] for part in parts], 1).numpy() for name in parts[0]}


def windows_that_fit(spec: Spec) -> int:
    return max(_BATCH_BYTES // window_bytes(spec.architecture, spec.features, spec.targets), 1)
