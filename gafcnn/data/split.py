"""Which rows are held out: the test rows, and each ensemble member's validation block."""

import numpy as np

from gafcnn.data.recording import Recording
from gafcnn.errors import GafcnnError


def progress(recording: Recording, split: str) -> np.ndarray:
    """A number for each row of the grid that rises toward the test rows."""
    timeline = recording.timeline
    if len(timeline.group_names) < 2:
        return np.arange(timeline.n_slots)
    if split == "time" and recording.is_clock and timeline.instants is not None:
        return timeline.instants
    groups = recording.groups()
    sizes = np.bincount(groups)
    within = (np.arange(len(groups)) - (np.cumsum(sizes) - sizes)[groups]) / sizes[groups]
    return within if split == "time" else shuffled_ranks(len(sizes))[groups] + within


def shuffled_ranks(count: int) -> np.ndarray:
    """An order that owes nothing to names or to the run's seed, so that runs share their test groups."""
    return np.random.RandomState(0).permutation(count)  # the legacy generator's stream never changes


def first_test_rank(count: int, test_size: float) -> int:
    """Where the test share of `count` ordered things starts. Both sides get at least one."""
    return min(max(int(count * (1 - test_size) + 1e-6), 1), count - 1)


def held_for_test(recording: Recording, split: str, test_size: float) -> np.ndarray:
    """True at the grid's test rows: the latest, or those of whole groups."""
    timeline = recording.timeline
    if not test_size or timeline.n_slots < 2:
        return np.zeros(timeline.n_slots, bool)
    position = progress(recording, split)
    if split == "group":
        if len(timeline.group_names) < 2:
            raise GafcnnError("dataset.split=group needs a dataset.group column with at least two groups.")
        return position >= first_test_rank(len(timeline.group_names), test_size)
    observed = np.zeros(timeline.n_slots, bool)
    observed[timeline.slot] = True
    positions = position[observed]
    rank = first_test_rank(len(positions), test_size)
    return position >= np.partition(positions, rank)[rank]


def ranks_of(position: np.ndarray) -> np.ndarray:
    """Each item's place in the order of `position`, as a share in (0, 1)."""
    shares = np.empty(len(position), np.float32)
    shares[np.argsort(position, kind="stable")] = (np.arange(len(position)) + 0.5) / len(position)
    return shares


def validation_blocks(shares: np.ndarray, members: int, val_size: float) -> np.ndarray:
    """(members, items): True where a member does not train. Member 0 has the latest block.

    The blocks are spread evenly from the start. On drifting data the latest rows are worth the most, so no block
    takes them unless the blocks fill the whole period.
    """
    val_size = max(val_size, min(1.01 / np.count_nonzero(~np.isnan(shares)), 0.5))  # at least one item
    starts = np.arange(members)[::-1] * min(1 / members, (1 - val_size) / max(members - 1, 1))
    return np.stack([(shares >= start) & (shares < start + val_size) for start in starts.tolist()])
