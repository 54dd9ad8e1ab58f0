"""Networks from settings, checked for sense and size before anything is allocated."""

from collections.abc import Callable
from typing import TypeVar

import torch
from torch import nn

from gafcnn.config import Settings
from gafcnn.errors import GafcnnError
from gafcnn.fields import Encoding
from gafcnn.fields.targets import TargetField
from gafcnn.models.blocks import block_named
from gafcnn.models.original import OriginalRegressor
from gafcnn.models.regressors import BandRegressor, FieldRegressor, SquareRegressor

MAX_PARAMETERS = 200_000_000
MAX_BATCH_BYTES = 16 * 2**30
REGRESSORS: dict[str, Callable[[Settings, int, int, int], FieldRegressor]] = {
    "square": SquareRegressor,
    "band": BandRegressor,
    "original": OriginalRegressor,
}

Network = TypeVar("Network", bound=nn.Module)


def check_settings(settings: Settings) -> None:
    """Refuses what cannot work whatever the data."""
    dataset, transform, model = settings.dataset, settings.transform, settings.model
    Encoding.of_inputs(transform)
    TargetField(transform.y_transformation)
    block_named(model.encode_block_type)
    if dataset.is_classification:
        if dataset.targets:
            raise GafcnnError("Set dataset.targets to predict series, or a label to classify them, not both.")
        if model.form == "original":
            raise GafcnnError("model=original does not classify. Use model=band or model=densenet.")
        if dataset.horizon:
            raise GafcnnError("dataset.horizon forecasts dataset.targets; it does not apply to classification.")
        return
    if not dataset.targets:
        raise GafcnnError("Name the columns to predict with 'dataset.targets=[A,B]', or a class with dataset.label.")
    if transform.image_size not in (None, dataset.n_timestamps):
        raise GafcnnError(
            "transform.image_size averages timestamps together, which loses the targets' values. "
            "For a smaller image, set dataset.n_timestamps."
        )
    if transform.scaling == "sample":
        raise GafcnnError("transform.scaling=sample loses the targets' values. It is for classification and encode.")
    if model.form == "band" and dataset.n_timestamps < 8:
        raise GafcnnError("model=band learns from neighbouring rows: set dataset.n_timestamps to 8 or more.")


def outline(make: Callable[[], Network]) -> Network:
    """The network with shapes but no storage."""
    with torch.device("meta"):
        network = make()
    if (count := sum(tensor.numel() for tensor in network.state_dict().values())) > MAX_PARAMETERS:
        raise GafcnnError(f"The network would have {count:,} weights; the limit is {MAX_PARAMETERS:,}.")
    return network


def window_bytes(settings: Settings, n_series: int, n_outputs: int, length: int) -> int:
    """A generous estimate of the memory that one window of `length` rows needs in a training step."""
    model = settings.model
    fields = n_series * len(Encoding.of_inputs(settings.transform).channels)
    depth = model.encode_block_dim
    hidden = model.members * (sum(model.encode_channels) * (depth + 2) ** 2 // 2 + 3 * sum(model.decode_channels))
    if model.form == "band":
        return 4 * length * (30 * (fields + n_series) + hidden + 30 * model.members * n_outputs)
    cells = length**2 // (4 if model.form == "original" else 16)
    if settings.dataset.is_classification:
        cells = min(cells, 256)
    return 4 * (length**2 * 4 * (fields + n_outputs) + cells * hidden + length * (60 * n_series + hidden))


def check_memory(bytes_per_window: int, batch_size: int) -> None:
    if (needed := bytes_per_window * batch_size) > MAX_BATCH_BYTES:
        raise GafcnnError(
            f"One batch would need about {needed / 2**30:,.0f} GiB; the limit is {MAX_BATCH_BYTES // 2**30} GiB. "
            "Lower dataset.n_timestamps or trainer.train_batch_size, or use model=band."
        )
