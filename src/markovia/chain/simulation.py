"""Simulation by the alias method (Walker, 1977), in which a step takes constant time."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from markovia.chain.analysis.pagerank import DampedMatrix
from markovia.chain.matrices import Matrix
from markovia.core.jit import IS_INTERPRETED, lean_kernel
from markovia.core.threads import parallel_map
from markovia.core.types import Array, Bools, Floats, Ints

MAX_STEPS = 2_000_000_000
MIN_PARALLEL_STEPS = 50_000
LANES = 8

_ALIAS_ENTRY = np.dtype([("threshold", np.uint64), ("kept", np.uint32), ("alias", np.uint32)])
_ONE = 2.0**63
_GAMMA = np.uint64(0x9E3779B97F4A7C15)

_AliasTable = tuple[Ints, Array, int]
"""Where each row's entries begin, the entries, and the length of a row, or 0 if they are sparse."""
_Source = tuple[Array, Floats, Floats, Ints]
"""What a table is built from: the successors, their weights, and two arrays of scratch."""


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
    paths, teleport = np.empty((count, steps), np.int64), -1
    if not steps:
        return paths
    if isinstance(transitions, DampedMatrix):
        teleport, transitions = len(start), transitions.augmented
    size = transitions.shape[0]
    if isinstance(transitions, np.ndarray):
        width, weights = size, transitions.ravel()
        indptr, successors = np.arange(0, size * size + 1, size), np.arange(size, dtype=np.int32)
    else:
        width, weights = 0, transitions.data[:]
        indptr, successors = transitions.indptr.astype(np.int64), transitions.indices[:]
    successors = successors.astype(np.int32, copy=False)
    weights.setflags(write=False)  # One compiled loop then serves every caller.
    successors.setflags(write=False)
    cumulative = start.cumsum()
    paths[:, 0] = cumulative.searchsorted(rng.random(count) * cumulative[-1], "right")
    table = indptr, np.empty(len(weights), _ALIAS_ENTRY), width
    source = successors, weights, np.empty(size), np.empty(size, np.int64)
    seed = rng.integers(2**64, dtype=np.uint64)
    if teleport >= 0 or steps < MIN_PARALLEL_STEPS or count * steps < len(weights):
        _walk(table, source, np.zeros(size, np.bool_), teleport, seed, paths)
        return paths
    _build_all(table, source)
    for number, path in enumerate(paths):
        counter = np.uint64((int(seed) + number * (steps - 1) * int(_GAMMA)) % 2**64)
        _walk_in_parallel(table, counter, path)
    return paths


def _walk_in_parallel(table: _AliasTable, seed: np.uint64, path: Ints) -> None:
    """Simulate many subsequences at once, each from a guessed state, then repair the boundaries.

    A step's random bits depend only on its number. So once the true path meets a guessed one they
    are coupled, and the result is the one that simulating in order gives.
    """
    groups = len(path) // MIN_PARALLEL_STEPS
    length = (len(path) - 1) // (groups * LANES)
    length -= 1 - length % 2  # Lanes a power of two apart would share a line of the cache.
    firsts = range(1, groups * LANES * length, LANES * length)
    parallel_map(lambda first: _walk_lanes(table, seed, first, length, path), firsts)
    _repair_boundaries(table, seed, length, groups * LANES, path)


@lean_kernel
def _build_row(table: _AliasTable, source: _Source, state: int) -> None:
    """Vose's (1991) construction: each entry has equal mass, split between two successors."""
    (indptr, entries, width), (successors, weights, mass, queue) = table, source
    row = slice(indptr[state], indptr[state + 1])
    weights, entries = weights[row], entries[row]
    successors = successors if width else successors[row]
    size, total = len(weights), 0.0
    for weight in weights:
        total += weight
    scale, n_small, large = size / total, 0, size
    for at in range(size):
        mass[at] = weights[at] * scale
        queue[n_small] = queue[large - 1] = at
        n_small += mass[at] < 1
        large -= mass[at] >= 1
    # The small entries stand before `large` in the queue, and a spent large one joins them.
    for turn in range(size):
        at, entry = queue[turn], entries[queue[turn]]
        entry["kept"] = successors[at]
        if turn < large < size:
            donor = queue[large]
            entry["threshold"], entry["alias"] = np.uint64(mass[at] * _ONE), successors[donor]
            mass[donor] = (mass[donor] + mass[at]) - 1
            large += mass[donor] < 1
        else:
            entry["threshold"], entry["alias"] = np.uint64(_ONE), successors[at]


@lean_kernel
def _build_all(table: _AliasTable, source: _Source) -> None:
    for state in range(len(table[0]) - 1):
        _build_row(table, source, state)


@lean_kernel
def _random_bits(counter: np.uint64) -> np.uint64:
    """SplitMix64 (Steele, Lea and Flood, 2014)."""
    bits = (counter ^ (counter >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@intrinsic  # type: ignore[untyped-decorator]
def _compiled_high_product(_: Any, first: Any, second: Any) -> Any:
    """The upper 64 bits of the product of two unsigned integers."""

    def emit(context: Any, builder: Any, signature: Any, factors: Any) -> Any:
        int128 = ir.IntType(128)
        product = builder.mul(*(builder.zext(factor, int128) for factor in factors))
        return builder.trunc(builder.lshr(product, int128(64)), ir.IntType(64))

    return types.uint64(types.uint64, types.uint64), emit


_high_product = (lambda a, b: int(a) * int(b) >> 64) if IS_INTERPRETED else _compiled_high_product


@lean_kernel
def _step(table: _AliasTable, state: int, bits: np.uint64) -> np.int64:
    """The next state. Random bits times the row's length give an entry and a fraction of it."""
    indptr, entries, width = table
    begin = state * width if width else indptr[np.uint64(state)]
    length = np.uint64(width if width else indptr[np.uint64(state + 1)] - begin)
    entry = entries[np.uint64(begin) + _high_product(bits, length)]
    # Arithmetic, since a branch here would be mispredicted half of the time.
    is_kept = np.int64((bits * length >> np.uint64(1)) - entry["threshold"]) >> 63
    return np.int64(entry["alias"]) ^ (np.int64(entry["alias"] ^ entry["kept"]) & is_kept)


@lean_kernel
def _walk(
    table: _AliasTable, source: _Source, built: Bools, hidden: int, counter: np.uint64, paths: Ints
) -> None:
    """Fill each path in order, skipping the `hidden` state. A row is built when first needed."""
    for path in paths:
        state, step = path[0], 1
        while step < len(path):
            if not built[state]:
                _build_row(table, source, state)
                built[state] = True
            counter += _GAMMA
            state = path[step] = _step(table, state, _random_bits(counter))
            step += state != hidden


@lean_kernel
def _walk_lanes(table: _AliasTable, seed: np.uint64, first: int, length: int, path: Ints) -> None:
    """The path first holds each step's random bits, which are faster to draw in their own loop."""
    for step in range(first, first + LANES * length):
        path[np.uint64(step)] = np.int64(_random_bits(seed + np.uint64(step) * _GAMMA))
    for step in range(first, first + LANES * length, length):
        path[step] = _step(table, path[0], np.uint64(path[step]))
    for step_in_lane in range(first + 1, first + length):
        for lane in range(LANES):
            at = np.uint64(step_in_lane + lane * length)
            path[at] = _step(table, path[at - np.uint64(1)], np.uint64(path[at]))


@lean_kernel
def _repair_boundaries(
    table: _AliasTable, seed: np.uint64, length: int, n_subsequences: int, path: Ints
) -> None:
    for subsequence in range(1, n_subsequences + 1):
        first, is_guessed = 1 + subsequence * length, subsequence < n_subsequences
        state = path[first - 1]
        for step in range(first, first + length if is_guessed else len(path)):
            state = _step(table, state, _random_bits(seed + np.uint64(step) * _GAMMA))
            if is_guessed and state == path[step]:
                break
            path[step] = state
