"""Random walks, by Walker's alias method: a step costs the same however many states there are."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from markovia.chain.analysis.pagerank import DampedMatrix
from markovia.chain.matrices import Matrix
from markovia.core.jit import lean_kernel
from markovia.core.threads import parallel_map
from markovia.core.types import Array, Bools, Floats, Ints

MAX_STEPS = 2_000_000_000
LONG = 50_000
LANES = 8

_SLOT = np.dtype([("chance", np.uint64), ("kept", np.uint32), ("alias", np.uint32)])
_ONE = 2.0**63
_STRIDE = np.uint64(0x9E3779B97F4A7C15)

Rows = tuple[Ints, Array, Floats]
Table = tuple[Ints, Array, int]
"""Where each row's slots begin, the slots, and the length of every row or 0 if they are sparse."""
Scratch = tuple[Floats, Ints]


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
    if count * steps > MAX_STEPS:
        raise ValueError(f"{count * steps:,} steps in all is above the limit of {MAX_STEPS:,}")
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
    rows, slots = (begins, successors, weights), np.empty(len(weights), _SLOT)
    built, scratch = np.zeros(size, np.bool_), (np.empty(size), np.empty(size, np.int64))
    seed = rng.integers(2**64, dtype=np.uint64)
    if hub >= 0 or steps < LONG or count * steps < len(weights):
        _walk(rows, width, hub, slots, built, scratch, seed, paths)
        return paths
    _build_all(rows, width, slots, scratch)
    for number, path in enumerate(paths):
        counter = np.uint64((int(seed) + number * (steps - 1) * int(_STRIDE)) % 2**64)
        _walk_in_stretches((begins, slots, width), counter, path)
    return paths


def _walk_in_stretches(table: Table, seed: np.uint64, path: Ints) -> None:
    """Walk many stretches at once, each from a guess, and then mend where they join.

    A step's random bits depend only on its number. So once the true walk meets a guessed one,
    they stay together, and the result is the one that walking in order gives.
    """
    groups = len(path) // LONG
    length = (len(path) - 1) // (groups * LANES)
    length -= 1 - length % 2  # Lanes a power of two apart would share a line of the cache.
    firsts = range(1, groups * LANES * length, LANES * length)
    parallel_map(lambda first: _walk_lanes(table, seed, first, length, path), firsts)
    _mend(table, seed, length, groups * LANES, path)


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
def _build_at(rows: Rows, width: int, state: int, slots: Array, scratch: Scratch) -> None:
    begins, successors, weights = rows
    begin, end = begins[state], begins[state + 1]
    targets = successors[0 if width else begin :]
    _build_row(weights[begin:end], targets, slots[begin:end], scratch[0], scratch[1])


@lean_kernel
def _build_all(rows: Rows, width: int, slots: Array, scratch: Scratch) -> None:
    for state in range(len(rows[0]) - 1):
        _build_at(rows, width, state, slots, scratch)


@lean_kernel
def _random_bits(counter: np.uint64) -> np.uint64:
    """SplitMix64."""
    bits = (counter ^ (counter >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@intrinsic  # type: ignore[untyped-decorator]
def _high_product(_: Any, first: Any, second: Any) -> Any:
    """The upper 64 bits of the product of two unsigned integers."""

    def emit(context: Any, builder: Any, signature: Any, factors: Any) -> Any:
        wide = ir.IntType(128)
        product = builder.mul(*(builder.zext(factor, wide) for factor in factors))
        return builder.trunc(builder.lshr(product, wide(64)), ir.IntType(64))

    return types.uint64(types.uint64, types.uint64), emit


@lean_kernel
def _step(table: Table, state: int, bits: np.uint64) -> np.int64:
    """The next state. Random bits times the row's length are a slot, and a fraction of it."""
    begins, slots, width = table
    begin = state * width if width else begins[np.uint64(state)]
    length = np.uint64(width if width else begins[np.uint64(state + 1)] - begin)
    slot = slots[np.uint64(begin) + _high_product(bits, length)]
    # Arithmetic, since a branch here would be mispredicted half of the time.
    is_kept = np.int64((bits * length >> np.uint64(1)) - slot.chance) >> 63
    return np.int64(slot.alias) ^ (np.int64(slot.alias ^ slot.kept) & is_kept)


@lean_kernel
def _walk(
    rows: Rows,
    width: int,
    hub: int,
    slots: Array,
    built: Bools,
    scratch: Scratch,
    counter: np.uint64,
    paths: Ints,
) -> None:
    """Fill each path in order, building a row's table when it is first needed.

    Visits to `hub` are left out.
    """
    for path in paths:
        state, step = path[0], 1
        while step < len(path):
            if not built[state]:
                _build_at(rows, width, state, slots, scratch)
                built[state] = True
            counter += _STRIDE
            state = path[step] = _step((rows[0], slots, width), state, _random_bits(counter))
            step += state != hub


@lean_kernel
def _walk_lanes(table: Table, seed: np.uint64, first: int, length: int, path: Ints) -> None:
    """Each step's bits wait in its own place, since drawing them apart from the walk is quicker."""
    for step in range(first, first + LANES * length):
        path[np.uint64(step)] = _random_bits(seed + np.uint64(step) * _STRIDE)
    for step in range(first, first + LANES * length, length):
        path[step] = _step(table, path[0], np.uint64(path[step]))
    for along in range(first + 1, first + length):
        for lane in range(LANES):
            at = np.uint64(along + lane * length)
            path[at] = _step(table, path[at - np.uint64(1)], np.uint64(path[at]))


@lean_kernel
def _mend(table: Table, seed: np.uint64, length: int, random_slices: int, path: Ints) -> None:
    for stretch in range(1, random_slices + 1):
        first, is_guessed = 1 + stretch * length, stretch < random_slices
        state = path[first - 1]
        for step in range(first, first + length if is_guessed else len(path)):
            state = _step(table, state, _random_bits(seed + np.uint64(step) * _STRIDE))
            if is_guessed and state == path[step]:
                break
            path[step] = state
