"""The total weight of all paths, and the messages that add up to it."""

from typing import NamedTuple

import numpy as np

from markovia.core.errors import ImpossibleDataError
from markovia.core.types import Floats
from markovia.engine.cpu.blocks import Block, on_block
from markovia.engine.cpu.boundaries import on_blocks, prepare, run
from markovia.engine.cpu.passes import Pass
from markovia.engine.cpu.plan import plan_for
from markovia.engine.cpu.simd.operations import VECTOR
from markovia.engine.cpu.simd.packing import scatter
from markovia.engine.trellis import Trellis


class BoundaryMessage(NamedTuple):
    """What one stretch of data hands to its neighbour."""

    log_likelihoods: Floats
    """(sequences,) as `log_likelihoods` gives them. Meaningful only forwards."""
    message: Floats
    """(slots,) the neighbour's `entry`, or going backward its `exit`."""
    log_gain: float
    """What the neighbour's total lacks of the sequence that they share."""


class Messages(NamedTuple):
    """The log weight of all that comes before each row, or after it, but not of its evidence."""

    relative: Floats
    """(rows, slots) up to a constant in each row, which keeps their differences precise."""
    constants: Floats
    """(rows,) those constants."""


def _swept(each: Pass) -> Pass:
    if not prepare([each]):
        each.sweep_all(each.plan.layouts)
        each.settle()
    return each


def log_likelihoods(trellis: Trellis) -> Floats:
    """(sequences,) the log of the summed weight of all paths."""
    plan = plan_for(trellis.offsets, trellis.transitions.graph, keeps_messages=False)
    if plan.is_lone and trellis.has_shared_ends:
        return on_block(trellis, plan.layouts[0], Block.from_start)
    return _swept(Pass(trellis, plan, False, False)).log_likelihoods()


def boundary_message(
    trellis: Trellis, backward: bool = False, best: bool = False
) -> BoundaryMessage:
    """Bring a message to the last row, or backward to the first, to go on from there.

    With `best`, the message and the totals are those of the best path.
    """
    plan = plan_for(trellis.offsets, trellis.transitions.graph, keeps_messages=False)
    each = _swept(Pass(trellis, plan, backward, best, carries=True))
    first, stop = plan.bounds[:2] if backward else plan.bounds[-2:]
    message = each.outgoing[first if backward else stop - 1].copy()
    return BoundaryMessage(each.log_likelihoods(), message, float(each.gains[first:stop].sum()))


def log_messages(trellis: Trellis, backward: bool = False, best: bool = False) -> Messages:
    """The message that arrives at every row: summed over paths, or that of the `best` path."""
    plan = plan_for(trellis.offsets, trellis.transitions.graph)
    each = Pass(trellis, plan, backward, best)
    relative, constants = np.empty((plan.n_rows, plan.size.slots)), np.empty((plan.n_rows, 1))
    direction = slice(None, None, -1 if backward else 1)

    def job(block: Block) -> None:
        layout, kept = block.layout, block.planes()
        each.sweep(block, kept)
        logs = block.logs(kept)
        factors = logs[-1].reshape(layout.shape)[:, direction][:, 1:]
        shifts = block.shifts if block.shifts.size else np.zeros(layout.columns)
        taken = shifts.reshape(layout.shape)[:, direction][:, :-1]
        gains = np.zeros(layout.shape)
        with np.errstate(over="ignore"):  # Only where a sequence has become impossible.
            gains[:, direction][:, 1:] = np.where(factors > -np.inf, taken - factors, 0).cumsum(1)
        by_column = gains.reshape(1, -1)
        if block.move_weights is not None and not backward:
            by_column += block.move_shifts
        counts = layout.counts(plan.opens)
        scatter(VECTOR, relative, block.rows, counts, logs)
        scatter(VECTOR, constants, block.rows, counts, by_column)

    prepare([each])
    run([each], on_blocks(each, job))
    if plan.has_seams:
        before = np.zeros(plan.n_pieces)
        for giver, taker in zip(each.givers[direction], each.takers[direction], strict=True):
            before[taker] = before[giver] + each.gains[giver]
        with np.errstate(over="ignore"):
            constants[:, 0] += np.repeat(before, plan.lengths - (plan.opens[:-1] == 0))
    return Messages(relative, constants[:, 0])


def log_messages_with_emissions(
    trellis: Trellis, backward: bool = False, best: bool = False
) -> Floats:
    """(rows, slots) the relative `log_messages`, with each row's own evidence."""
    return add_log_emissions(trellis, log_messages(trellis, backward, best).relative)


def add_log_emissions(trellis: Trellis, logs: Floats) -> Floats:
    """Add each row's evidence to (rows, slots) logs, in place."""
    size = max((1 << 17) // logs.shape[1], 1)
    for first in range(0, len(logs), size):
        part = logs[first : first + size]
        part += trellis.log_emissions_at(np.arange(first, first + len(part)))
    return logs


def require_possible(trellis: Trellis, totals: Floats) -> None:
    """Raise `ImpossibleDataError`, at the first row that no path reaches, if any total is minus infinity."""
    index = totals.argmin()
    if totals[index] > -np.inf:
        return
    rows = np.arange(*trellis.offsets[index : index + 2])
    reached = log_messages(trellis).relative[rows] + trellis.log_emissions_at(rows)
    raise ImpossibleDataError(int(rows[(reached == -np.inf).all(axis=1).argmax()]))
