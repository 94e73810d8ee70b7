"""Running a job on every subsequence at once, although each depends on the one before.

Most models forget their start within some dozens of steps. So a short warm-up before each boundary
gives a guess at its message, and every guess is checked once the job has run.
"""

from collections.abc import Callable
from functools import partial, reduce
from operator import call

import numpy as np

from markovia.core.statistics import Statistics, add
from markovia.core.threads import parallel_map
from markovia.core.types import Ints
from markovia.engine.cpu.blocks import Block, on_block
from markovia.engine.cpu.passes import Pass, agree, normalised
from markovia.engine.cpu.plan import Layout
from markovia.engine.cpu.simd.operations import WIDTH


def _steps_to_forget(lead: Pass) -> int | None:
    """How long two different starts take to agree, at a few places. None if too long."""
    plan, states = lead.plan, lead.plan.size.states
    incoming = np.zeros((1, states, WIDTH))
    incoming[0, :, 1::2] = -5 * np.arange(states)[:, None] / states

    def steps_that_agree(block: Block) -> Ints:
        stored = block.planes()
        block.sweep(lead.backward, incoming, stored=stored)
        # Only some dozen steps are compared, since logarithms take longer than the sweep.
        steps = np.arange(0, block.layout.steps, max(block.layout.steps // 16, 1))
        by_step = stored.reshape(*stored.shape[:2], -1, WIDTH)
        sampled = by_step.take(-1 - steps if lead.backward else steps, axis=2)
        logs, _ = normalised(block.logs(sampled.reshape(*stored.shape[:2], -1))[:-1], axis=0)
        same = agree(logs[:, ::2], logs[:, 1::2]).all(axis=0).reshape(-1, WIDTH // 2).all(axis=1)
        return steps[same]

    for limit in 96, 512, 4096:
        agreed = on_block(lead.trellis, plan.trial(limit), steps_that_agree, lead.best)
        if len(agreed):
            return int(agreed[0])
        if plan.trial(limit).lengths.max() < limit:
            break
    return None


def sweep_and_repair(one: Pass) -> None:
    one.sweep_all(one.plan.layouts)
    one.repair()


def initialise(passes: list[Pass]) -> bool:
    """Give every subsequence a message. Returns whether that took a full and exact sweep."""
    lead, plan = passes[0], passes[0].plan
    if not plan.has_boundaries:
        return False
    if lead.trellis.transitions.graph.is_left_to_right or not plan.can_guess:
        parallel_map(lambda one: one.sweep_in_order(np.arange(plan.n_subsequences)), passes)
        return True
    if (steps := _steps_to_forget(lead)) is None:
        parallel_map(sweep_and_repair, passes)
        return True
    # A wrong guess costs far more than a generous warm-up.
    steps = 2 * steps + 8 if lead.best else 3 * steps // 2 + 8
    steps = max(steps, int(plan.lengths[plan.boundaries[0]]) // 32)
    tasks = [
        partial(on_block, one.trellis, layout, one.guess, one.best)
        for one in passes
        for layout in plan.warm_ups(steps, one.backward)
    ]
    parallel_map(call, tasks)
    return False


def sum_over_blocks(passes: list[Pass], job: Callable[[Block], Statistics]) -> Statistics:
    """Run a job, which sweeps `passes`, on every block. Returns the sum of its results, or None.

    A batch whose guesses prove wrong is done again, so the job must be safe to repeat.
    """
    trellis, plan, best = passes[0].trellis, passes[0].plan, passes[0].best

    def on_batch(layouts: list[Layout]) -> Statistics:
        total = None
        for layout in layouts:
            total = add(total, on_block(trellis, layout, job, best))
        return total

    sums = parallel_map(on_batch, plan.batches)
    if plan.has_boundaries:
        is_stale = np.zeros(plan.n_subsequences + 1, bool)
        for one in passes:
            is_stale[one.repair()] = True
        stale = [
            at
            for at, batch in enumerate(plan.batches if is_stale.any() else ())
            if any(is_stale[layout.subsequences].any() for layout in batch)
        ]
        redone = parallel_map(on_batch, [plan.batches[at] for at in stale])
        for at, result in zip(stale, redone, strict=True):
            sums[at] = result
    return reduce(add, sums)
