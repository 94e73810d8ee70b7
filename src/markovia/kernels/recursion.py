"""The recursion: forward, backward and Viterbi's are this one loop.

A block holds groups of pieces, one piece to a lane. The column of step `t` of a lane is
`(group * steps + t) * lanes + lane`. A piece shorter than `steps` idles on its last row.
"""

from typing import Any

from markovia.core.types import Floats
from markovia.kernels.compiling import lean_kernel
from markovia.kernels.operations import (
    any_below,
    fill,
    flush_denormals,
    from_log,
    gauge,
    headroom,
    if_above,
    load,
    load_floats,
    restore_denormals,
    store,
    tidied,
    to_log,
    zero,
)
from markovia.kernels.operators import propagate

SAFE = 1e-90
"""The proof that `Scaled` lost nothing. Underflow drops less than 1e-307 from a sum, so a sum
that still reaches this much is right to 200 digits. Three such factors cannot overflow."""


@lean_kernel
def sweep(
    form: Any,
    operator: Any,
    backward: bool,
    evidence: Floats,
    shifts: Floats,
    lengths: Floats,
    incoming: Floats,
    outgoing: Floats,
    logs: Floats,
    kept: Floats,
    keep_weighed: bool,
    work: Floats,
) -> bool:
    """Carry a message across each piece: weigh it by a row's evidence, move it, and repeat.

    Args:
        evidence, shifts: planes of the evidence, and (columns,) or (0,) the log factor taken out.
        lengths: (groups, lanes) the rows in each piece.
        incoming: (groups, slots, lanes) the log message that arrives at the piece's first row.
        outgoing: the same shape or empty; gets the message that arrives at its last row.
        logs: (2, pieces) gets the log factor taken out of `outgoing`, then the log total.
        kept: planes (parts, slots + 1, columns) or empty; gets the message at each row, before
            or after weighing, and in its last row the factor applied in the move to that row.
        work: planes (3, parts, padded slots, lanes).

    Returns:
        False, early, if anything came near underflow.
    """
    groups, slots, lanes = incoming.shape
    steps = evidence.shape[2] // (groups * lanes)
    message, weighed, moved = work[0], work[1], work[2]
    mode = flush_denormals(form)
    one, nothing = fill(form, 1.0), fill(form, 0.0)
    for group in range(groups):
        for slot in range(slots):
            log = load_floats(form, incoming, group * slots + slot, 0)
            store(from_log(form, log), message, slot, 0)
        length = load_floats(form, lengths, group, 0)
        gain, factor = nothing, zero(form)
        for count in range(steps):
            step = steps - 1 - count if backward else count
            column = (group * steps + step) * lanes
            total = zero(form)
            for slot in range(slots):
                arrived = load(form, message, slot, 0)
                joint = arrived * load(form, evidence, slot, column)
                store(joint, weighed, slot, 0)
                total = total + joint
                if kept.size:
                    store(joint if keep_weighed else arrived, kept, slot, column)
            if kept.size:
                store(factor, kept, slots, column)
            shift = load_floats(form, shifts, 0, column) if shifts.size else nothing
            least = headroom(total, one)
            if count == steps - 1:
                store(gain, logs, 0, group * lanes)
                store(gain + shift + to_log(total), logs, 1, group * lanes)
            else:
                later = step if backward else step + 1
                propagate(operator, form, (group * steps + later) * lanes, weighed, moved)
                factor, removed = gauge(total)
                now = fill(form, float(later))
                for slot in range(slots):
                    arrived = load(form, moved, slot, 0)
                    least = headroom(arrived, least)
                    held = load(form, message, slot, 0)
                    store(if_above(tidied(arrived * factor), length, now, held), message, slot, 0)
                gain = gain + if_above(shift + removed, length, now, nothing)
                factor = if_above(factor, length, now, zero(form))
                least = if_above(least, length, now, one)
            if any_below(least, SAFE):
                restore_denormals(form, mode)
                return False
        for slot in range(slots if outgoing.size else 0):
            store(to_log(load(form, message, slot, 0)), outgoing, group * slots + slot, 0)
    restore_denormals(form, mode)
    return True
