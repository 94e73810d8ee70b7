"""The recursion: forward, backward and Viterbi's are this one loop.

A block holds groups of pieces, one piece to a lane. The column of step `t` of a lane is
`(group * steps + t) * lanes + lane`. A piece shorter than `steps` idles on its last row.
"""

from typing import Any

from markovia.core.jit import lean_kernel
from markovia.core.types import Floats
from markovia.engine.cpu.kernels.products import propagate
from markovia.engine.cpu.simd.operations import (
    any_below,
    fill,
    flush_denormals,
    from_log,
    gauge,
    get,
    headroom,
    if_above,
    load,
    load_floats,
    restore_denormals,
    rough_sum,
    store,
    tidied,
    to_log,
    zero,
)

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
            One group may stand for them all.
        outgoing: (groups, slots, lanes) or empty; gets the message that arrives at the last row.
        logs: (2, pieces) gets the log factor taken out of `outgoing`, then the log total.
        kept: planes (parts, slots + 1, columns) or empty; gets the message at each row, before
            or after weighing, and in its last row the factor applied in the move to that row.
        work: planes (3, parts, padded slots, lanes).

    Returns:
        False, early, if anything came near underflow.
    """
    (groups, lanes), slots = lengths.shape, incoming.shape[1]
    steps = evidence.shape[2] // (groups * lanes)
    # The message is `moved` times `factor`, a product that is taken as it is weighed.
    moved, weighed, held = work[0], work[1], work[2]
    mode = flush_denormals(form)
    one, nothing = fill(form, 1.0), fill(form, 0.0)
    for group in range(groups):
        for slot in range(slots):
            log = load_floats(form, incoming, group % len(incoming) * slots + slot, 0)
            store(from_log(form, log), moved, slot, 0)
        length = load_floats(form, lengths, group, 0)
        gain, factor, later, shortest = nothing, from_log(form, nothing), steps, steps
        for lane in range(lanes):
            rows = int(get(lengths, group, lane))
            shortest = rows if rows < shortest else shortest
        for count in range(steps):
            step = steps - 1 - count if backward else count
            column = (group * steps + step) * lanes
            total, least = zero(form), one
            for slot in range(slots):
                arrived = load(form, moved, slot, 0)
                least = headroom(arrived, least)
                arrived = tidied(arrived * factor)
                joint = arrived * load(form, evidence, slot, column)
                store(joint, weighed, slot, 0)
                total = rough_sum(total, joint)
                if kept.size:
                    store(joint if keep_weighed else arrived, kept, slot, column)
            applied = factor
            if later >= shortest:  # A lane that did not move is neither checked nor counted.
                now = fill(form, float(later))
                least = if_above(least, length, now, one)
                applied = if_above(factor, length, now, zero(form))
            if any_below(headroom(total, least), SAFE):
                restore_denormals(form, mode)
                return False
            if kept.size:
                store(applied, kept, slots, column)
            shift = load_floats(form, shifts, 0, column) if shifts.size else nothing
            if count == steps - 1:
                store(gain, logs, 0, group * lanes)
                gain = gain + shift
                break
            later = step if backward else step + 1
            idlers = slots if later >= shortest else 0
            for slot in range(idlers):
                store(load(form, moved, slot, 0), held, slot, 0)
            propagate(operator, form, (group * steps + later) * lanes, weighed, moved)
            scale, removed = gauge(total)
            removed = removed + shift
            if idlers:
                now = fill(form, float(later))
                for slot in range(slots):
                    arrived, before = load(form, moved, slot, 0), load(form, held, slot, 0)
                    store(if_above(arrived, length, now, before), moved, slot, 0)
                scale = if_above(scale, length, now, factor)
                removed = if_above(removed, length, now, nothing)
            gain, factor = gain + removed, scale
        total = zero(form)
        for slot in range(slots):
            total = total + load(form, weighed, slot, 0)
            if outgoing.size:
                log = to_log(load(form, moved, slot, 0) * factor)
                store(log, outgoing, group * slots + slot, 0)
        store(gain + to_log(total), logs, 1, group * lanes)
    restore_denormals(form, mode)
    return True
