"""The forward algorithm: the log-likelihood, and the messages in either direction."""

from dataclasses import replace

import numpy as np

from markovia.core.errors import ImpossibleDataError
from markovia.core.types import Floats
from markovia.engine import uncompiled
from markovia.engine.cpu.blocks import Block, on_block
from markovia.engine.cpu.passes import Pass, initialise, normalised, sum_over_blocks
from markovia.engine.cpu.plan import plan_for
from markovia.engine.cpu.simd.operations import VECTOR
from markovia.engine.cpu.simd.packing import scatter
from markovia.engine.trellis import BoundaryMessage, Messages, Trellis
from markovia.engine.uncompiled import dispatch


def _completed(one: Pass) -> Pass:
    if not initialise([one]):
        one.sweep_and_repair()
    return one


@dispatch(uncompiled.log_likelihoods)
def log_likelihoods(trellis: Trellis) -> Floats:
    """(sequences,) the log of the summed weight of all paths, with their ends."""
    plan = plan_for(trellis.offsets, trellis.transitions.graph, keeps_messages=False)
    if plan.is_single:
        return on_block(trellis, plan.layouts[0], Block.forward)
    return _completed(Pass(trellis, plan, False, False)).log_likelihoods()


@dispatch(uncompiled.boundary_message)
def boundary_message(
    trellis: Trellis, backward: bool = False, max_plus: bool = False
) -> BoundaryMessage:
    """The message at the last row, or backward at the first, from which other data can go on.

    With `max_plus`, the message and the log-likelihoods are those of the best path.
    """
    plan = plan_for(trellis.offsets, trellis.transitions.graph, keeps_messages=False)
    one = _completed(Pass(trellis, plan, backward, max_plus, track=True))
    first, stop = plan.bounds[:2] if backward else plan.bounds[-2:]
    edge, initial = (first, trellis.log_end) if backward else (stop - 1, trellis.log_start)
    message, log_scale = one.outgoing[edge].copy(), one.log_scales[first:stop].sum()
    if plan.lengths[edge] == 1:
        if initial is not None:  # As in `log_messages`.
            message, log_scale = normalised(np.atleast_2d(initial)[0 if backward else -1])
    elif not backward and callable(log_weights := trellis.transitions.log_weights):
        # The shift of the last transition went with the last emission, which the message lacks.
        log_scale += log_weights(trellis.offsets[-1:] - 1).max()
    return BoundaryMessage(one.log_likelihoods(), message, float(log_scale))


@dispatch(uncompiled.log_messages)
def log_messages(trellis: Trellis, backward: bool = False, max_plus: bool = False) -> Messages:
    """The message that arrives at every row: summed over paths, or that of the `max_plus` path.

    Forward messages begin from the start and leave out the end; backward ones begin from the end.
    """
    if not backward and trellis.log_end is not None:
        trellis = replace(trellis, log_end=None)
    plan = plan_for(trellis.offsets, trellis.transitions.graph)
    one = Pass(trellis, plan, backward, max_plus)
    relative, constants = np.empty((plan.n_rows, plan.states)), np.empty((plan.n_rows, 1))
    # In the order of the pass: all steps but the last, and all but the first.
    earlier, later = np.s_[:0:-1, -2::-1] if backward else np.s_[:-1, 1:]

    def job(block: Block) -> None:
        layout, stored = block.layout, block.planes()
        one.sweep(block, stored)
        logs = block.logs(stored)
        factors = logs[-1].reshape(layout.shape)[:, later]
        shifts = block.shifts.reshape(layout.shape)[:, earlier] if block.shifts.size else 0.0
        scales = np.zeros(layout.shape)
        with np.errstate(over="ignore"):  # Only where a sequence has become impossible.
            np.where(factors > -np.inf, shifts - factors, 0.0).cumsum(1, out=scales[:, later])
        by_column = scales.reshape(1, -1)
        if block.transitions is not None and not backward:
            by_column += block.transition_shifts
        is_counted = layout.column_weights(plan.is_first)
        scatter(VECTOR, relative, block.rows, is_counted, logs)
        scatter(VECTOR, constants, block.rows, is_counted, by_column)

    initialise([one])
    sum_over_blocks([one], job)
    if plan.has_boundaries:
        carried, order = np.zeros(plan.n_subsequences), -1 if backward else 1
        for sender, receiver in zip(one.senders[::order], one.receivers[::order], strict=True):
            carried[receiver] = carried[sender] + one.log_scales[sender]
        with np.errstate(over="ignore"):
            constants[:, 0] += np.repeat(carried, plan.lengths - (plan.is_first[:-1] == 0))
    # Copy each first message: scaling may have lost small entries, and the end was in an emission.
    if not backward:
        relative[trellis.offsets[:-1]] = trellis.log_start
    elif trellis.log_end is not None:
        relative[trellis.offsets[1:] - 1] = trellis.log_end
    return Messages(relative, constants[:, 0])


def log_messages_with_emissions(
    trellis: Trellis, backward: bool = False, max_plus: bool = False
) -> Floats:
    """(rows, states) the relative `log_messages`, with each row's own emission."""
    return add_log_emissions(trellis, log_messages(trellis, backward, max_plus).relative)


def add_log_emissions(trellis: Trellis, logs: Floats) -> Floats:
    """Add each row's emission log-likelihoods to (rows, states) logs, in place."""
    size = max((1 << 17) // logs.shape[1], 1)
    for first in range(0, len(logs), size):
        stop = min(first + size, len(logs))
        logs[first:stop] += trellis.log_emissions_at(np.arange(first, stop))
    return logs


def require_possible(trellis: Trellis, log_likelihoods: Floats) -> None:
    """Raise `ImpossibleDataError` if any log-likelihood is minus infinity.

    It names the first row that no path reaches, or the last row if no path can end there.
    """
    sequence = log_likelihoods.argmin()
    if log_likelihoods[sequence] > -np.inf:
        return
    rows = np.arange(*trellis.offsets[sequence : sequence + 2])
    log_alpha = log_messages(trellis).relative[rows] + trellis.log_emissions_at(rows)
    log_alpha[-1] = -np.inf
    raise ImpossibleDataError(int(rows[(log_alpha == -np.inf).all(axis=1).argmax()]))
