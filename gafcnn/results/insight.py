"""A look inside a model: which features matter, and the fields that it reads and writes."""

from typing import Any

import numpy as np
import torch

from gafcnn.data.cases import Cases
from gafcnn.data.prepared import Prepared
from gafcnn.fields import Encoding, Square
from gafcnn.models.row_networks import Batch
from gafcnn.models.windows import Series
from gafcnn.predictor.model import Predictor
from gafcnn.predictor.storage import Arrays

_MOST_ROWS, _MOST_WINDOWS, _MOST_CELLS = 3000, 300, 3_000_000
_SHOWN = 3  # features and targets
_CLASSES_SHOWN = 24
_LARGEST_IMAGE = 256


def network_of(model: Predictor) -> Any:
    return model.backend.network  # type: ignore[attr-defined]


def importance(model: Predictor, prepared: Prepared, rows: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    """How much nRMSE rises when a feature is moved out of step with the rest, largest first.

    `labels` (targets, rows) are on the unit scale. Only the last stretch of the rising `rows` is used.
    """
    names, (before, after) = model.spec.features.names, model.backend.context
    stride = network_of(model).core.tiling(_MOST_ROWS).stride
    length = min(_MOST_ROWS, _MOST_WINDOWS * stride, max(_MOST_CELLS // len(names) ** 2, 32))
    last = rows[~np.isnan(labels).all(0)][-1]
    recent = (rows > last - length) & (rows <= last)
    start, stop = max(rows[recent][0] - max(before, model.spec.history), 0), min(last + after + 1, prepared.bounds[-1])
    excerpt, bounds = prepared.values[:, start:stop], np.unique(prepared.bounds.clip(start, stop) - start)
    scales = [number.scale for number in model.spec.targets.numbers]
    stds = torch.tensor([scale.std / (scale.high - scale.low or np.inf) or np.nan for scale in scales])

    def nrmse(values: np.ndarray) -> float:
        predicted = model.blended(values, bounds, rows[recent] - start)
        return float((torch.from_numpy(predicted - labels[:, recent]).square().nanmean(1).sqrt() / stds).nanmean())

    intact, rises = nrmse(excerpt), {}
    for name in dict.fromkeys(names):
        values, is_moved = excerpt.copy(), np.array(names) == name
        values[is_moved] = np.roll(values[is_moved], int((stop - start) * 0.382), 1)  # to miss a daily cycle
        rises[name] = nrmse(values) - intact
    return dict(sorted(rises.items(), key=lambda item: -item[1]))


@torch.inference_mode()
def field_images(model: Predictor, prepared: Prepared, rows: np.ndarray, labels: np.ndarray) -> tuple[Arrays, str]:
    """Input, true and predicted fields of the window that has the most labels, by caption, and what they show."""
    network, features = network_of(model).core, model.spec.features
    size, device = min(network.window, _LARGEST_IMAGE), next(network.parameters()).device
    known = np.concatenate([[0], np.cumsum(~np.isnan(labels[0]))])
    counts = known[np.searchsorted(rows, rows + size)] - known[:-1]
    fullest = np.flatnonzero(counts == counts.max())
    start = int(rows[fullest[len(fullest) // 2]])
    truth = np.full((len(labels), size), np.nan, np.float32)
    inside = (rows >= start) & (rows < start + size)
    truth[:, rows[inside] - start] = labels[:, inside]

    window = network.cut(Series.from_numpy(prepared.values, prepared.bounds), torch.tensor([start]), 0, network.window)
    about = "One window's input fields, and each target's true and predicted field. Blank rows are missing."
    if network.off_diagonals:
        columns = torch.arange(size, device=device)[:, None].expand(-1, network.window)
        field = network(Batch(window.to(device), columns)).field
        predicted = field[-1].mean(0)[:, 0, :, :size].mT.cpu()
    else:
        about += " The band network predicts the diagonal; the rest of its field is drawn from that."
        shown = np.arange(start, start + size).clip(max=prepared.bounds[-1] - 1)
        predicted = network.target_field.encode(torch.from_numpy(model.outputs(prepared, shown).value), Square())[-1]
    inputs = _input_fields(model, window[: min(features.n_fielded, _SHOWN), 0, network.halo[0] :][:, :size], size)
    images = {f"input: {name}": image for name, image in zip(features.names, inputs, strict=False)}
    true_fields = network.target_field.encode(torch.from_numpy(truth), Square())[-1]
    for name, true, estimate in zip(model.spec.targets.columns[:_SHOWN], true_fields, predicted, strict=False):
        images |= {f"true: {name}": true[None].numpy(), f"predicted: {name}": estimate[None].numpy()}
    return images, about


def class_images(model: Predictor, prepared: Prepared, cases: Cases, classes: list[str]) -> Arrays:
    images = {}
    for name in [name for name in classes if name in cases.truth][:_CLASSES_SHOWN]:
        series = network_of(model).samples(prepared.values, cases.places[cases.truth[0] == name][:64])[0].cpu()
        images[f"class {name}"] = _input_fields(model, series, min(series.shape[-1], 128)).mean(0)
    return images


def _input_fields(model: Predictor, series: torch.Tensor, size: int) -> np.ndarray:
    transform, unit = model.spec.architecture.transform, (torch.zeros(()), torch.ones(()))
    return Encoding.of_inputs(transform).images(series.clamp(0, 1), size, transform.value_range, unit).numpy()
