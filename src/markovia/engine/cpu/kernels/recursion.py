"""The forward, backward and Viterbi recursions (Rabiner, 1989), as one loop over a semiring.

A block holds groups of subsequences, one subsequence to a lane. The column of step `t` of a lane
is `(group * steps + t) * lanes + lane`. A subsequence shorter than `steps` idles on its last row.

Why underflow never changes a result
------------------------------------
A block is first tried in the scaled semiring, which is ordinary floats. Transition and emission
weights are at most 1, and each step divides the message by a power of two near its sum, which
rounds nothing. No term is negative, so beyond ordinary rounding there is one possible error: a
product below 2e-308 becomes 0. That takes less than about 1e-307 from each term of a sum.

So at every step the loop checks that each state's predicted weight, and the sum over the states
after the emissions, is at least `SAFE`. Whatever underflow took from such a sum is then some 200
digits below it, far under its rounding error. Every entry of the next message is therefore as
accurate as if floats had no lower limit, and by induction so are all later ones.

That covers the likelihood. A posterior probability is α β over its sum, and `smoothing.py` checks
that the sum is at least `SAFE` squared. So it is right to rounding error, or to within about 1e-120
if it is smaller than that; expected transitions are built from the same products.

If a check fails, even on a true zero, `sweep` returns False, and the caller does the block again
in the extended-exponent semiring, which cannot underflow. Nor can max-plus, which adds logarithms.
"""

from typing import Any

from markovia.core.jit import lean_kernel
from markovia.core.types import Floats
from markovia.engine.cpu.kernels.products import propagate, propagate_by_powers
from markovia.engine.cpu.simd import operations as ops
from markovia.engine.cpu.simd.operations import fill, get, load, load_floats, store

SAFE = 1e-90
"""The least sum that is trusted. The reciprocals of three such sums multiply without overflow."""


@lean_kernel
def sweep(
    dtype: Any,
    packed: Any,
    powers: Any,
    backward: bool,
    emissions: Floats,
    shifts: Floats,
    lengths: Floats,
    incoming: Floats,
    outgoing: Floats,
    logs: Floats,
    stored: Floats,
    with_emissions: bool,
    work: Floats,
) -> bool:
    """Carry a message along each subsequence: multiply by a row's emissions, propagate, repeat.

    Args:
        packed, powers: the transitions, and None or their `Powers` across long gaps.
        emissions, shifts: planes of the emission weights, and (columns,) or (0,) the log factor
            that was taken out of each column.
        lengths: (groups, lanes) the rows in each subsequence.
        incoming: (groups, states, lanes) the log message that arrives at the first row. One group
            may stand for them all.
        outgoing: (groups, states, lanes) or empty; gets the message that arrives at the last row.
        logs: (2, subsequences) gets the log scale of `outgoing`, then the log weight of all paths.
        stored: planes (parts, states + 1, columns) or empty; gets the message at each row, times
            the emissions if `with_emissions`, and in its last row that row's scaling factor.
        work: planes (3, parts, padded states, lanes).

    Returns:
        False, early, if a sum fell below `SAFE`.
    """
    groups, lanes, states = len(lengths), ops.lane_count(dtype), incoming.shape[1]
    steps = emissions.shape[2] // (groups * lanes)
    # The message is `predicted` times `factor`. That product is taken along with the emissions.
    predicted, joint, previous = work[0], work[1], work[2]
    mode = ops.flush_denormals(dtype)
    ones, zeros = fill(dtype, 1.0), fill(dtype, 0.0)
    for group in range(groups):
        for state in range(states):
            log = load_floats(dtype, incoming, group % len(incoming) * states + state, 0)
            store(ops.from_log(dtype, log), predicted, state, 0)
        length = load_floats(dtype, lengths, group, 0)
        log_scale, factor, later, shortest = zeros, ops.from_log(dtype, zeros), steps, steps
        for lane in range(lanes):
            rows = int(get(lengths, group, lane))
            shortest = rows if rows < shortest else shortest
        for count in range(steps):
            step = steps - 1 - count if backward else count
            column = (group * steps + step) * lanes
            total, margin = ops.zero(dtype), ones
            for state in range(states):
                message = load(dtype, predicted, state, 0)
                margin = ops.underflow_margin(message, margin)
                weight = ops.normalised(message * factor) * load(dtype, emissions, state, column)
                store(weight, joint, state, 0)
                total = ops.rough_sum(total, weight)
            applied = factor
            if later >= shortest:  # An idle lane is neither checked nor counted.
                now = fill(dtype, float(later))
                margin = ops.if_above(margin, length, now, ones)
                applied = ops.if_above(factor, length, now, ops.zero(dtype))
            if ops.any_below(ops.underflow_margin(total, margin), SAFE):
                ops.restore_denormals(dtype, mode)
                return False
            if stored.size:
                for state in range(states if with_emissions else 0):
                    store(load(dtype, joint, state, 0), stored, state, column)
                for state in range(0 if with_emissions else states):
                    message = ops.normalised(load(dtype, predicted, state, 0) * factor)
                    store(message, stored, state, column)
                store(applied, stored, states, column)
            shift = load_floats(dtype, shifts, 0, column) if shifts.size else zeros
            if count == steps - 1:
                store(log_scale, logs, 0, group * lanes)
                log_scale = log_scale + shift
                break
            later = step if backward else step + 1
            n_held = states if later >= shortest else 0
            for state in range(n_held):
                store(load(dtype, predicted, state, 0), previous, state, 0)
            entered = (group * steps + later) * lanes
            propagate(packed, dtype, entered, joint, predicted)
            if powers is not None:
                propagate_by_powers(powers, states, entered, joint, predicted)
            scale, removed = ops.rescaling(total)
            removed = removed + shift
            if n_held:
                now = fill(dtype, float(later))
                for state in range(states):
                    new, old = load(dtype, predicted, state, 0), load(dtype, previous, state, 0)
                    store(ops.if_above(new, length, now, old), predicted, state, 0)
                scale = ops.if_above(scale, length, now, factor)
                removed = ops.if_above(removed, length, now, zeros)
            log_scale, factor = log_scale + removed, scale
        total = ops.zero(dtype)
        for state in range(states):
            total = total + load(dtype, joint, state, 0)
            if outgoing.size:
                log = ops.to_log(load(dtype, predicted, state, 0) * factor)
                store(log, outgoing, group * states + state, 0)
        store(log_scale + ops.to_log(total), logs, 1, group * lanes)
    ops.restore_denormals(dtype, mode)
    return True
