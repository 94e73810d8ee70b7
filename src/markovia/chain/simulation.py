"""Random walks, by Walker's alias method: a step costs the same however many states there are."""

import numpy as np

from markovia.chain.damping import DampedMatrix
from markovia.chain.matrices import Matrix
from markovia.core.types import Array, Floats, Ints
from markovia.kernels.compiling import lean_kernel

MOST_STEPS = 2_000_000_000

_SLOT = np.dtype([("chance", np.uint64), ("kept", np.uint32), ("alias", np.uint32)])
_ONE = 2.0**63


def walk(transitions: Matrix, start: Floats, steps: int, rng: np.random.Generator) -> Ints:
    """(steps,) state indices of one walk on a dense or CSR matrix, the first drawn from `start`.

    >>> walk(np.array([[0.0, 1], [1, 0]]), np.array([0.0, 1]), 3, np.random.default_rng(0))
    array([1, 0, 1])
    """
    return walks(transitions, start, 1, steps, rng).ravel()


def walks(
    transitions: Matrix, start: Floats, count: int, steps: int, rng: np.random.Generator
) -> Ints:
    """(count, steps) state indices of independent walks."""
    if count * steps > MOST_STEPS:
        raise ValueError(f"{count * steps:,} steps in all is above the limit of {MOST_STEPS:,}")
    paths, hub = np.empty((count, steps), np.int64), -1
    if not steps:
        return paths
    if isinstance(transitions, DampedMatrix):
        hub, transitions = len(start), transitions.with_hub
    size = transitions.shape[0]
    if isinstance(transitions, np.ndarray):
        width, weights = size, transitions.ravel()
        begins, successors = np.arange(0, size * size + 1, size), np.arange(size, dtype=np.int32)
    else:
        width, weights = 0, transitions.data[:]
        begins, successors = transitions.indptr.astype(np.int64), transitions.indices[:]
    successors = successors.astype(np.int32, copy=False)
    weights.setflags(write=False)  # One compiled loop then serves every caller.
    successors.setflags(write=False)
    cumulative = start.cumsum()
    paths[:, 0] = cumulative.searchsorted(rng.random(count) * cumulative[-1], "right")
    tables = np.empty(len(weights), _SLOT), np.zeros(size, np.bool_)
    scratch = np.empty(size), np.empty(size, np.int64)
    seed = np.uint64(rng.bit_generator.random_raw())
    _walk((begins, successors, weights), width, hub, tables, scratch, seed, paths)
    return paths


@lean_kernel
def _build_row(weights: Floats, successors: Array, slots: Array, left: Floats, queue: Ints) -> None:
    """Give every slot an equal share of the row: part of one successor, and the rest of another."""
    size, total = len(weights), 0.0
    for weight in weights:
        total += weight
    scale, n_small, large = size / total, 0, size
    for at in range(size):
        left[at] = weights[at] * scale
        queue[n_small] = queue[large - 1] = at
        n_small += left[at] < 1
        large -= left[at] >= 1
    # The small entries stand before `large` in the queue, and a spent large one joins them.
    for turn in range(size):
        at, slot = queue[turn], slots[queue[turn]]
        slot.kept = successors[at]
        if turn < large < size:
            donor = queue[large]
            slot.chance, slot.alias = np.uint64(left[at] * _ONE), successors[donor]
            left[donor] = (left[donor] + left[at]) - 1
            large += left[donor] < 1
        else:
            slot.chance, slot.alias = np.uint64(_ONE), successors[at]


@lean_kernel
def _scrambled(counter: np.uint64) -> np.uint64:
    """SplitMix64's output function."""
    bits = (counter ^ (counter >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@lean_kernel
def _walk(
    rows: tuple[Ints, Array, Floats],
    width: int,
    hub: int,
    tables: tuple[Array, Array],
    scratch: tuple[Floats, Ints],
    counter: np.uint64,
    paths: Ints,
) -> None:
    """Fill each path from its first state, building a row's table when it is first needed.

    `width` is the length of every row, or 0 if they are sparse. Visits to `hub` are left out.
    """
    (begins, successors, weights), (slots, built) = rows, tables
    stride = np.uint64(0x9E3779B97F4A7C15)
    for path in paths:
        state, step = np.uint32(path[0]), 1
        while step < len(path):
            begin, end = begins[state], begins[state + 1]
            if not built[state]:
                targets = successors[0 if width else begin :]
                _build_row(weights[begin:end], targets, slots[begin:end], scratch[0], scratch[1])
                built[state] = True
            counter += stride + stride
            where = (_scrambled(counter - stride) >> np.uint64(11)) * 2.0**-53
            if width:
                slot = slots[np.uint64(state * width + np.int64(where * width))]
            else:
                slot = slots[np.uint64(begin + np.int64(where * (end - begin)))]
            kept, alias = slot.kept, slot.alias
            state = kept if _scrambled(counter) >> np.uint64(1) < slot.chance else alias
            path[np.uint64(step)] = state
            step += state != hub
