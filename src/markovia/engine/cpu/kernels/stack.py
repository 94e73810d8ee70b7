"""Forward-backward for a stack of models, one to a lane, through the kernels of a single model."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from markovia.core.jit import inlined, lean_kernel
from markovia.core.types import Floats, Ints
from markovia.engine.cpu.kernels.products import ByLane, lane_entry
from markovia.engine.cpu.kernels.recursion import sweep
from markovia.engine.cpu.kernels.smoothing import responsibilities
from markovia.engine.cpu.simd import operations as ops
from markovia.engine.cpu.simd.operations import (
    VECTOR,
    WIDTH,
    fill,
    get,
    load,
    load_floats,
    put,
    store,
)
from markovia.engine.cpu.simd.packing import from_logs
from markovia.engine.cpu.simd.semirings import Number, Scaled
from markovia.engine.cpu.simd.tiles import TILE, add_products, empty_tile
from markovia.engine.cpu.simd.vectors import INT32, Memory

INVALID = -1
_STRIP = 512
"""Columns taken at a time, so that every state finds them in the first-level cache."""


class Job(NamedTuple):
    """The fields of a `StackedTrellis`, and of the `StackedCounts` that are added to."""

    log_chains: Floats
    log_emissions: Floats
    distinct: Ints
    offsets: Ints
    weights: Floats
    firsts: Ints
    n_sequences: int
    log_likelihoods: Floats
    chains: Floats
    responsibilities: Floats


@lean_kernel
def count_in_lanes(
    dtype: Any, parts: int, fields: Any, group: int, begin: int, room: Floats, places: Ints
) -> int:
    """The E step of one group of models, on their sequences from the one numbered `begin`.

    Returns the first sequence that is not done, since the semiring could underflow on it; or
    `INVALID` for a log weight that is NaN or plus infinity.
    """
    job = Job(*fields)
    states, first = job.log_chains.shape[2], group * WIDTH
    n_lanes, edges = min(WIDTH, len(job.firsts) - first), states * states
    padded = states + -states % 4
    room, forward = _planes(room, parts, padded * states, WIDTH)
    room, backward = _planes(room, parts, padded * states, WIDTH)
    room, counts = _planes(room, 1, states + edges, WIDTH)
    room, ones = _planes(room, 1, states, WIDTH)
    room, by_lane = _planes(room, 3, 1, WIDTH)
    room, work = _planes(room, 3 * parts, padded, WIDTH)
    lengths, logs, nothing = by_lane[0], by_lane[1:].reshape(2, WIDTH), ones[:0]
    for entry in range(padded * states):
        store(ops.zero(dtype), forward, entry, 0)
        store(ops.zero(dtype), backward, entry, 0)
    for edge in range(edges):
        source, target = divmod(edge, states)
        for lane in range(WIDTH):
            put(logs, 0, lane, job.log_chains[first + min(lane, n_lanes - 1), 1 + source, target])
        weight = ops.from_log(dtype, load_floats(dtype, logs, 0, 0))
        store(weight, forward, lane_entry(states, source, target), 0)
        store(weight, backward, lane_entry(states, target, source), 0)
    for row in range(states + edges):
        store(fill(dtype, 0.0), counts, row, 0)
    for state in range(states):
        store(fill(dtype, 0.0), ones, state, 0)
    done = begin
    while done < job.n_sequences:
        steps = 1  # An odd count keeps the rows of a plane from falling into the same cache sets.
        for lane in range(WIDTH):
            sequence = job.firsts[first + min(lane, n_lanes - 1)] + done
            put(lengths, 0, lane, float(job.offsets[sequence + 1] - job.offsets[sequence]))
            steps = max(steps, int(get(lengths, 0, lane)) | 1)
        rest, gamma = _planes(room, parts, states, steps * WIDTH)
        rest, by_column = _planes(rest, 2, 1, steps * WIDTH)
        rest, alpha = _planes(rest, parts, states + 1, steps * WIDTH)
        rest, beta = _planes(rest, parts, states + 1, steps * WIDTH)
        shifts, weights = by_column[0, 0], by_column[1, 0]
        _lay_out(job, first, n_lanes, done, places, weights)
        for strip in range(0, len(weights), _STRIP):
            for state in range(states):
                for column in range(strip, min(strip + _STRIP, len(weights)), WIDTH):
                    store(
                        _gathered(dtype, job.log_emissions, state, places, column),
                        beta,
                        state,
                        column,
                    )
        # The start goes with the first emissions, since a 0 in it would fail the underflow check.
        for lane in range(WIDTH):
            model, is_single = first + min(lane, n_lanes - 1), get(lengths, 0, lane) == 1
            for state in range(states):
                beta[0, state, lane] += job.log_chains[model, 0, state]
                if is_single:  # Its one row is repeated in the last column, where it is scored.
                    beta[0, state, (steps - 1) * WIDTH + lane] = beta[0, state, lane]
        if not from_logs(dtype, beta[0, :states], gamma, shifts):
            return INVALID
        is_safe = True
        for is_backward in (True, False):
            is_safe = is_safe and sweep(
                dtype, ByLane(states, backward if is_backward else forward), None, is_backward,
                gamma, shifts, lengths, ones, nothing, logs, beta if is_backward else alpha,
                not is_backward, work.reshape(3, parts, padded, WIDTH),
            )  # fmt: skip
        if not (is_safe and responsibilities(dtype, alpha, beta, gamma, weights, gamma)):
            break
        _count(dtype, alpha, forward, beta, gamma, counts)
        for strip in range(0, len(weights), _STRIP):
            for state in range(states):
                for column in range(strip, min(strip + _STRIP, len(weights)), WIDTH):
                    own = load_floats(dtype, gamma, state, column)
                    _scatter_adding(own, job.responsibilities, state, places, column)
        for lane in range(n_lanes):
            if weights[lane]:
                job.log_likelihoods[first + lane] += weights[lane] * get(logs, 1, lane)
        done += 1
    for lane in range(n_lanes):
        for row in range(states + edges):
            job.chains[first + lane, row // states, row % states] += get(counts, row, lane)
    return done


@inlined
def _planes(room: Floats, parts: int, rows: int, columns: int) -> tuple[Floats, Floats]:
    """What is left of the room, and planes from its beginning."""
    size = parts * rows * columns
    return room[size:], room[:size].reshape(parts, rows, columns)


@inlined
def _lay_out(job: Job, first: int, n_lanes: int, rank: int, places: Ints, weights: Floats) -> None:
    """Each column's place in `job.log_emissions`, for its first state, and its weight."""
    states, n_distinct = job.log_chains.shape[2], job.log_emissions.shape[1]
    for lane in range(WIDTH):
        model = first + min(lane, n_lanes - 1)
        sequence, place = job.firsts[model] + rank, 0
        start, stop = job.offsets[sequence], job.offsets[sequence + 1]
        weight = job.weights[sequence] if lane < n_lanes else 0.0
        for step in range(stop - start):
            place = model * states * n_distinct + get(job.distinct, 0, start + step)
            put(places, 0, step * WIDTH + lane, place)
            put(weights, 0, step * WIDTH + lane, weight)
        for step in range(stop - start, len(weights) // WIDTH):
            put(places, 0, step * WIDTH + lane, place)
            put(weights, 0, step * WIDTH + lane, 0.0)


@inlined
def _count(
    dtype: Any, alpha: Floats, weights: Floats, beta: Floats, gamma: Floats, counts: Floats
) -> None:
    """Add each lane's expected first states, and then its expected transitions."""
    (parts, states, columns), mode = gamma.shape, ops.flush_denormals(dtype)
    for state in range(states):
        _add(load_floats(dtype, gamma, state, 0), counts, state)
    for strip in range(WIDTH, columns, _STRIP):
        stop = min(strip + _STRIP, columns)
        for source in range(states):
            # Ordinary floats can take a transition's weight after the sum, and so go in tiles.
            for first in range(0, states if parts == 1 else 0, TILE):
                tile = empty_tile(VECTOR)
                for column in range(strip, stop, WIDTH):
                    before = load(VECTOR, alpha, source, column - WIDTH)
                    tile = add_products(tile, before, beta, first, column)
                for at in range(min(TILE, states - first)):
                    weight = load(VECTOR, weights, lane_entry(states, source, first + at), 0)
                    _add(tile[at] * weight, counts, (1 + source) * states + first + at)
            for target in range(0 if parts == 1 else states):
                edge, total = lane_entry(states, source, target), fill(dtype, 0.0)
                for column in range(strip, stop, WIDTH):
                    later = load(dtype, weights, edge, 0) * load(dtype, beta, target, column)
                    total = total + ops.to_floats(
                        load(dtype, alpha, source, column - WIDTH) * later
                    )
                _add(total, counts, (1 + source) * states + target)
    ops.restore_denormals(dtype, mode)


@inlined
def _add(numbers: Any, plane: Floats, row: int) -> None:
    store(load_floats(numbers, plane, row, 0) + numbers, plane, row, 0)


@ops.floats
def _gathered(dtype: Number, table: Memory, row: Any, places: Memory, column: Any) -> Scaled:
    """In each lane, the entry that lies its place after the beginning of a row."""
    vector = dtype.parts[0].like(0)
    for lane, address in enumerate(_addresses(table, row, places, column)):
        vector.value = table.builder.insert_element(vector.value, table.get(address), INT32(lane))
    return Scaled(vector)


@ops.void
def _scatter_adding(numbers: Scaled, table: Memory, row: Any, places: Memory, column: Any) -> None:
    builder, vector = table.builder, numbers.as_floats().value
    for lane, address in enumerate(list(_addresses(table, row, places, column))):
        entry = builder.extract_element(vector, INT32(lane))
        table.put(address, builder.fadd(table.get(address), entry))


def _addresses(table: Memory, row: Any, places: Memory, column: Any) -> Iterator[Any]:
    for lane in range(WIDTH):
        yield table.address(row, places.get(places.address(places.plus(column, lane))))
