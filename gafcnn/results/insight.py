"""A look inside a regression model: which features matter, and the fields that it reads and writes."""

import numpy as np
import torch

from gafcnn.data.windows import Series
from gafcnn.fields import Encoding, Square
from gafcnn.predictor.regressor import Regressor
from gafcnn.tasks.stitching import predict_mean

_MOST_ROWS, _MOST_WINDOWS, _MOST_CELLS = 3000, 300, 3_000_000
_SHOWN = 3  # features and targets
_LARGEST_IMAGE = 256


def importance(model: Regressor, series: Series, origins: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    """How much nRMSE rises when a feature is moved out of step with the rest, largest first.

    `labels` (targets, origins) are on the unit scale. Only the last stretch of the rising `origins` is used.
    """
    names, reach = model.spec.features.names, model.network.context()
    stride = model.network.tiling(_MOST_ROWS).stride
    length = min(_MOST_ROWS, _MOST_WINDOWS * stride, max(_MOST_CELLS // len(names) ** 2, 32))
    last = origins[~np.isnan(labels).all(0)][-1]
    recent = (origins > last - length) & (origins <= last)
    start = max(int(origins[recent][0]) - reach[0], 0)
    excerpt = series.between(start, min(int(last) + reach[1] + 1, len(series)))
    rows = torch.from_numpy(origins[recent] - start)
    stds = torch.tensor(
        [scale.std / (scale.high - scale.low or np.inf) or np.nan for scale in model.spec.targets.values()]
    )

    def nrmse(values: torch.Tensor) -> float:
        errors = predict_mean(model.network, Series(values, excerpt.bounds), rows, model.batch_size)
        errors = errors - torch.from_numpy(labels[:, recent])
        return float((errors.square().nanmean(1).sqrt() / stds).nanmean())

    intact, rises = nrmse(excerpt.values), {}
    for name in dict.fromkeys(names):
        own = [index for index, other in enumerate(names) if other == name]
        values = excerpt.values.clone()
        values[own] = values[own].roll(int(len(excerpt) * 0.382), 1)  # no simple fraction, to miss a daily cycle
        rises[name] = nrmse(values) - intact
    return dict(sorted(rises.items(), key=lambda item: -item[1]))


@torch.inference_mode()
def field_images(model: Regressor, series: Series, origins: np.ndarray, labels: np.ndarray) -> dict[str, np.ndarray]:
    """Input, true and predicted fields of the window that has the most labels, by caption."""
    network, features = model.network, model.spec.features
    size = min(network.window, _LARGEST_IMAGE)
    known = np.concatenate([[0], np.cumsum(~np.isnan(labels[0]))])
    counts = known[np.searchsorted(origins, origins + size)] - known[:-1]
    fullest = np.flatnonzero(counts == counts.max())
    start = int(origins[fullest[len(fullest) // 2]])
    truth = np.full((len(labels), size), np.nan, np.float32)
    inside = (origins >= start) & (origins < start + size)
    truth[:, origins[inside] - start] = labels[:, inside]

    time = torch.arange(network.window, device=model.device)
    offsets = torch.arange(-network.halo[0], network.window + network.halo[1], device=model.device)
    window = series.windows(time[:1] + start, offsets)
    if network.off_diagonals:
        predicted = network(window, time[:size, None].expand(-1, len(time)))[-1].mean(0)[:, 0, :, :size].mT
    else:  # the band network predicts only the diagonal, which determines the rest
        predicted = network.invert(network(window, time[None])).mean(0)[:, 0, :size]
        predicted = network.target_field.encode(predicted, Square())[-1]
    inputs = window[: min(features.n_fielded, _SHOWN), 0, network.halo[0] :][:, :size].clamp(0, 1)
    transform, unit = model.settings.transform, (inputs.new_zeros(()), inputs.new_ones(()))
    encoded = Encoding.of_inputs(transform).images(inputs, None, transform.value_range, unit)
    images = {f"input: {name}": image for name, image in zip(features.names, encoded.cpu().numpy(), strict=False)}
    true_fields = network.target_field.encode(torch.from_numpy(truth), Square())[-1]
    for name, true, estimate in zip(list(model.spec.targets)[:_SHOWN], true_fields, predicted.cpu(), strict=False):
        images |= {f"true: {name}": true[None].numpy(), f"predicted: {name}": estimate[None].numpy()}
    return images
