"""Running a job on every piece at once, although each piece depends on the one before.

Most models forget where they started within some dozens of steps. So a short run-up before each
seam gives a guess at its message, and every guess is checked once the job has run.
"""

from collections.abc import Callable
from functools import partial
from operator import call
from typing import TypeVar

import numpy as np

from markovia.core.threads import parallel_map
from markovia.core.types import Ints
from markovia.engine.cpu.blocks import Block, on_block
from markovia.engine.cpu.passes import Pass, agree, normalised
from markovia.engine.cpu.plan import Layout
from markovia.engine.cpu.simd.operations import WIDTH

Result = TypeVar("Result")


def _steps_to_forget(forward: Pass) -> int | None:
    """How long two different starts take to agree, at a few places. None if too long."""
    plan = forward.plan
    if forward.trellis.transitions.graph.is_left_to_right or not plan.can_guess:
        return None
    incoming = np.zeros((1, plan.size.slots, WIDTH))
    incoming[0, :, 1::2] = -5 * np.arange(plan.size.slots)[:, None] / plan.size.slots

    def agreement(block: Block) -> Ints:
        kept = block.planes()
        block.sweep(forward.backward, incoming, kept=kept)
        # Some dozen steps are compared, since logarithms take longer than the sweep.
        counts = np.arange(0, block.layout.steps, max(block.layout.steps // 16, 1))
        by_step = kept.reshape(*kept.shape[:2], -1, WIDTH)
        sampled = by_step.take(-1 - counts if forward.backward else counts, axis=2)
        logs, _ = normalised(block.logs(sampled.reshape(*kept.shape[:2], -1))[:-1], axis=0)
        same = agree(logs[:, ::2], logs[:, 1::2]).all(axis=0).reshape(-1, WIDTH // 2).all(axis=1)
        return counts[same]

    for steps in 96, 512, 4096:
        agreed = on_block(forward.trellis, plan.trial(steps), agreement, forward.best)
        if len(agreed):
            return int(agreed[0])
        if plan.trial(steps).lengths.max() < steps:
            break
    return None


def _sweep_exactly(each: Pass) -> None:
    if each.trellis.transitions.graph.is_left_to_right or not each.plan.can_guess:
        each.in_order(np.arange(each.plan.n_pieces))
    else:
        each.sweep_all(each.plan.layouts)
        each.settle()


def prepare(passes: list[Pass]) -> bool:
    """Give every piece a message. Returns whether the passes had to be swept in full for it."""
    plan = passes[0].plan
    if not plan.has_seams:
        return False
    steps = _steps_to_forget(passes[0])
    if steps is None:
        parallel_map(_sweep_exactly, passes)
        return True
    # A wrong guess costs far more than a generous run-up.
    steps = 2 * steps + 8 if passes[0].best else 3 * steps // 2 + 8
    steps = max(steps, int(plan.lengths[plan.seams[0]]) // 32)
    tasks = [
        partial(on_block, each.trellis, layout, each.guess, each.best)
        for each in passes
        for layout in plan.run_ups(steps, each.backward)
    ]
    parallel_map(call, tasks)
    return False


def run(passes: list[Pass], job: Callable[[list[Layout]], Result]) -> list[Result]:
    """The results of a job that sweeps `passes` over a batch of blocks, for every batch.

    A batch whose guesses prove wrong is done again, so a job must not mind being repeated.
    """
    plan = passes[0].plan
    results = parallel_map(job, plan.batches)
    if plan.has_seams:
        stale = np.zeros(plan.n_pieces + 1, bool)
        for each in passes:
            stale[each.settle()] = True
        if stale.any():
            batches = enumerate(plan.batches)
            again = [at for at, batch in batches if any(stale[each.pieces].any() for each in batch)]
            redone = parallel_map(job, [plan.batches[at] for at in again])
            for at, result in zip(again, redone, strict=True):
                results[at] = result
    return results


def on_blocks(lead: Pass, job: Callable[[Block], None]) -> Callable[[list[Layout]], None]:
    """A job for `run` that does the same to each block."""

    def on_batch(layouts: list[Layout]) -> None:
        for layout in layouts:
            on_block(lead.trellis, layout, job, lead.best)

    return on_batch
