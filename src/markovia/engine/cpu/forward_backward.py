"""Forward-backward: the filter and the posterior state probabilities."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from markovia.core.statistics import Statistics
from markovia.core.types import Floats
from markovia.engine import uncompiled
from markovia.engine.cpu.blocks import NO_PLANES, Block, Underflow, on_block
from markovia.engine.cpu.boundaries import initialise, sum_over_blocks
from markovia.engine.cpu.forward import require_possible
from markovia.engine.cpu.kernels.smoothing import combine
from markovia.engine.cpu.passes import Pass
from markovia.engine.cpu.plan import Plan, plan_for
from markovia.engine.cpu.simd.intrinsics import form
from markovia.engine.cpu.simd.operations import VECTOR, WIDTH
from markovia.engine.cpu.simd.packing import scatter
from markovia.engine.trellis import Trellis
from markovia.engine.uncompiled import dispatch

Job = Callable[[Block, Floats, Floats], Statistics]
"""Takes a block, and the planes of its α and its β."""


def forward_backward(
    trellis: Trellis, plan: Plan, job: Job, look_ahead: bool = True
) -> tuple[Floats, Statistics]:
    """Each sequence's log-likelihood, and the sum of a job's results. β needs `look_ahead`."""

    def on_single(block: Block) -> tuple[Floats, Statistics]:
        alpha, beta = block.planes(lead=True), block.planes() if look_ahead else NO_PLANES
        log_likelihoods = block.forward(alpha)
        if look_ahead:
            block.sweep(True, np.zeros((1, block.states, 1)), NO_PLANES, beta)
        return log_likelihoods, job(block, alpha, beta)

    if plan.is_single:
        return on_block(trellis, plan.layouts[0], on_single)
    passes = [Pass(trellis, plan, backward, False) for backward in (False, True)[: 1 + look_ahead]]
    initialise(passes)
    total = sum_over_blocks(passes, partial(sweep_then, passes, job))
    return passes[0].log_likelihoods(), total


def sweep_then(passes: list[Pass], job: Job, block: Block) -> Statistics:
    """Sweep a block forward, and backward if there is a second pass, and then do the job."""
    alpha, beta = block.planes(lead=True), NO_PLANES
    passes[0].sweep(block, alpha, with_emissions=True)
    if len(passes) > 1:
        passes[1].sweep(block, beta := block.planes())
    return job(block, alpha, beta)


def smooth(block: Block, *planes: Floats) -> None:
    """γ from α and β, by `kernels.smoothing.combine`."""
    if not combine(form(block.semiring, WIDTH), *planes):
        raise Underflow


def posterior(trellis: Trellis, look_ahead: bool = True) -> Floats:
    """(rows, states) each state's probability, with its expanded states added up.

    Without `look_ahead` it is the filter, which is given neither later rows nor the end.
    """
    if not look_ahead and trellis.log_end is not None:
        trellis = replace(trellis, log_end=None)
    probabilities, log_likelihoods = _posterior(trellis, look_ahead)
    require_possible(trellis, log_likelihoods)
    return probabilities


@dispatch(uncompiled.posterior)
def _posterior(trellis: Trellis, look_ahead: bool) -> tuple[Floats, Floats]:
    plan = plan_for(trellis.offsets, trellis.transitions.graph)
    states = plan.size.states if trellis.state_of is None else trellis.state_of[-1] + 1
    probabilities = np.empty((plan.n_rows, states))

    def job(block: Block, alpha: Floats, beta: Floats) -> None:
        is_counted = block.layout.column_weights(plan.is_first)
        smooth(block, alpha, beta, NO_PLANES, is_counted, alpha)
        gamma = trellis.by_state(alpha[0, : block.states])
        scatter(VECTOR, probabilities, block.rows, is_counted, gamma)

    return probabilities, forward_backward(trellis, plan, job, look_ahead)[0]
