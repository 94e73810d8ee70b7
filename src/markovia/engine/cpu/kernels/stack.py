"""Forward-backward for a stack of models, one to a lane, through the kernels of a single model."""

from typing import Any, NamedTuple

from markovia.core.jit import inlined, lean_kernel
from markovia.core.types import Floats, Ints
from markovia.engine.cpu.kernels.products import ByLane
from markovia.engine.cpu.kernels.recursion import sweep
from markovia.engine.cpu.kernels.smoothing import responsibilities
from markovia.engine.cpu.simd import operations as ops
from markovia.engine.cpu.simd.operations import WIDTH, fill, get, load, load_floats, put, store
from markovia.engine.cpu.simd.packing import from_logs

INVALID = -1
_STRIP = 64
"""Steps that are transposed at a time, so that every lane finds them in the first-level cache."""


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
    dtype: Any, parts: int, fields: Any, group: int, begin: int, room: Floats
) -> int:
    """The E step of one group of models, on their sequences from the one numbered `begin`.

    Returns the first sequence that is not done, since the semiring could underflow on it; or
    `INVALID` for a log weight that is NaN or plus infinity.
    """
    job = Job(*fields)
    states, first = job.log_chains.shape[2], group * WIDTH
    n_lanes, edges = min(WIDTH, len(job.firsts) - first), states * states
    room, forward = _planes(room, parts, edges, WIDTH)
    room, backward = _planes(room, parts, edges, WIDTH)
    room, counts = _planes(room, 1, states + edges, WIDTH)
    room, ones = _planes(room, 1, states, WIDTH)
    room, by_lane = _planes(room, 3, 1, WIDTH)
    room, work = _planes(room, 3 * parts, states, WIDTH)
    lengths, logs, nothing = by_lane[0], by_lane[1:].reshape(2, WIDTH), ones[:0]
    for edge in range(edges):
        source, target = divmod(edge, states)
        for lane in range(WIDTH):
            put(logs, 0, lane, job.log_chains[first + min(lane, n_lanes - 1), 1 + source, target])
        weight = ops.from_log(dtype, load_floats(dtype, logs, 0, 0))
        store(weight, forward, target * states + source, 0)
        store(weight, backward, edge, 0)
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
        _load(job, first, n_lanes, done, beta[0], weights)
        if not from_logs(dtype, beta[0, :states], gamma, shifts):
            return INVALID
        is_safe = True
        for is_backward in (True, False):
            is_safe = is_safe and sweep(
                dtype, ByLane(states, backward if is_backward else forward), None, is_backward,
                gamma, shifts, lengths, ones, nothing, logs, beta if is_backward else alpha,
                not is_backward, work.reshape(3, parts, states, WIDTH),
            )  # fmt: skip
        if not (is_safe and responsibilities(dtype, alpha, beta, gamma, weights, gamma)):
            break
        _count(dtype, alpha, backward, beta, gamma, counts)
        _unload(job, first, n_lanes, done, gamma[0])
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
def _load(job: Job, first: int, n_lanes: int, rank: int, logs: Floats, weights: Floats) -> None:
    """Each lane's log emissions, the first with the start, and the weight of each column."""
    states, steps = job.log_chains.shape[2], len(weights) // WIDTH
    for strip in range(0, steps, _STRIP):
        stop = min(strip + _STRIP, steps)
        for lane in range(WIDTH):
            model = first + min(lane, n_lanes - 1)
            sequence = job.firsts[model] + rank
            start, last = job.offsets[sequence], job.offsets[sequence + 1] - 1
            weight = job.weights[sequence]
            for step in range(strip, stop):
                column, at = step * WIDTH + lane, get(job.distinct, 0, min(start + step, last))
                put(weights, 0, column, weight if start + step <= last else 0.0)
                for state in range(states):
                    put(logs, state, column, get(job.log_emissions, model * states + state, at))
            # A sequence of one row repeats it to the last column, from which its score is read.
            for step in range(strip, stop if start == last else 1):
                for state in range(states):
                    logs[state, step * WIDTH + lane] += job.log_chains[model, 0, state]


@inlined
def _count(
    dtype: Any, alpha: Floats, weights: Floats, beta: Floats, gamma: Floats, counts: Floats
) -> None:
    """Add each lane's expected first states, and then its expected transitions."""
    states, mode = gamma.shape[1], ops.flush_denormals(dtype)
    for state in range(states):
        total = load_floats(dtype, counts, state, 0) + load_floats(dtype, gamma, state, 0)
        store(total, counts, state, 0)
    for column in range(WIDTH, gamma.shape[2], WIDTH):
        for source in range(states):
            earlier = load(dtype, alpha, source, column - WIDTH)
            for target in range(states):
                edge = source * states + target
                later = load(dtype, weights, edge, 0) * load(dtype, beta, target, column)
                total = load_floats(dtype, counts, states + edge, 0)
                store(total + ops.to_floats(earlier * later), counts, states + edge, 0)
    ops.restore_denormals(dtype, mode)


@inlined
def _unload(job: Job, first: int, n_lanes: int, rank: int, gamma: Floats) -> None:
    """Add each lane's responsibilities to its model's."""
    states, steps = len(gamma), gamma.shape[1] // WIDTH
    for strip in range(0, steps, _STRIP):
        for lane in range(n_lanes):
            sequence, rows = job.firsts[first + lane] + rank, (first + lane) * states
            start = job.offsets[sequence]
            for step in range(strip, min(strip + _STRIP, job.offsets[sequence + 1] - start)):
                at = get(job.distinct, 0, start + step)
                for state in range(states):
                    total = get(job.responsibilities, rows + state, at)
                    total += get(gamma, state, step * WIDTH + lane)
                    put(job.responsibilities, rows + state, at, total)
