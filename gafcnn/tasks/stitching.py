"""Predicting rows of long series: cut windows, run the network, invert its output and join the pieces."""

from concurrent.futures import ThreadPoolExecutor

import torch
from torch import Tensor

from gafcnn.data.windows import Series
from gafcnn.models.regressors import FieldRegressor

_GPU_CHUNK_ROWS, _CPU_CHUNK_ROWS = 2**18, 2**15
_CPU_BATCH_ROWS = 5120  # a batch's activations stay in the processor's cache


@torch.inference_mode()
def predict_rows(
    network: FieldRegressor, series: Series, rows: Tensor, batch_size: int, run_length: int | None = None
) -> Tensor:
    """Every member's prediction at `rows`, which rise, as (members, targets, rows) on the targets' unit scale.

    Windows are placed from the start of each segment, so a row's result does not depend on the other `rows`.
    `run_length` says how many of them are typically consecutive, where that is less than a whole segment.
    """
    network.eval()
    tiling = network.tiling(run_length or series.typical_length)
    if not rows.is_cuda:
        batch_size = min(batch_size, max(_CPU_BATCH_ROWS // tiling.length, 1))
    diagonal = torch.arange(tiling.length, device=rows.device).unsqueeze(0)
    offsets = torch.arange(-network.halo[0], tiling.length + network.halo[1], device=rows.device) - tiling.lead
    segment_starts = series.bounds[series.segment_of(rows)]
    passes = []
    for shift in tiling.shifts:
        place = (rows - segment_starts + shift) % tiling.stride
        # A shifted first window starts before its segment, so each window is anchored on a row that it yields.
        _, counts = torch.maximum(rows - place, segment_starts).unique_consecutive(return_counts=True)
        first = counts.cumsum(0) - counts
        anchors, anchor_places = rows[first], place[first].unsqueeze(1)
        wanted = torch.repeat_interleave(counts) * tiling.stride + place
        edges = [*first[::batch_size].tolist(), len(rows)]
        pieces = []
        for number, start in enumerate(range(0, len(anchors), batch_size)):
            batch = slice(start, start + batch_size)
            windows = series.windows(anchors[batch], offsets - anchor_places[batch])
            kept = network.invert(network(windows, diagonal)).narrow(-1, tiling.lead, tiling.stride).flatten(2)
            pieces.append(kept.index_select(2, wanted[edges[number] : edges[number + 1]] - start * tiling.stride))
        passes.append(torch.cat(pieces, 2))
    return torch.stack(passes).mean(0)


def predict_mean(
    network: FieldRegressor, series: Series, rows: Tensor, batch_size: int, member: int | None = None
) -> Tensor:
    """The ensemble's prediction, or one member's, as (targets, rows) on the CPU, in bounded memory."""
    chosen = slice(None) if member is None else slice(member, member + 1)

    def predict(chunk: Tensor) -> Tensor:
        return predict_rows(network, series, chunk.to(series.values.device), batch_size)[chosen].mean(0).cpu()

    tiling, threads = network.tiling(_CPU_CHUNK_ROWS), torch.get_num_threads()
    chunks = rows.split(_GPU_CHUNK_ROWS if series.values.is_cuda else _CPU_CHUNK_ROWS * tiling.stride // tiling.length)
    if series.values.is_cuda or len(chunks) < 2:
        return torch.cat(list(map(predict, chunks)), 1)
    # The layers are too small to split between cores, so each core takes whole chunks.
    # Once it has freed a block this large, glibc reuses each batch's memory instead of returning it to the system.
    torch.empty(31 * 2**20, dtype=torch.uint8)
    try:
        with ThreadPoolExecutor(threads, initializer=torch.set_num_threads, initargs=(1,)) as pool:
            return torch.cat(list(pool.map(predict, chunks)), 1)
    finally:
        torch.set_num_threads(threads)
