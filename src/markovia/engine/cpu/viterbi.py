"""The best path through each sequence."""

from functools import partial
from itertools import count
from typing import Any

import numpy as np

from markovia.core.threads import parallel_map
from markovia.core.types import Floats, Ints
from markovia.engine.cpu.blocks import Block, on_block
from markovia.engine.cpu.boundaries import on_blocks, prepare, run
from markovia.engine.cpu.forward import require_possible
from markovia.engine.cpu.kernels.traceback import trace_back
from markovia.engine.cpu.passes import Pass
from markovia.engine.cpu.plan import Layout, plan_for
from markovia.engine.cpu.simd.intrinsics import Form, form
from markovia.engine.cpu.simd.memory import empty, workspace
from markovia.engine.cpu.simd.operations import WIDTH
from markovia.engine.cpu.simd.semirings import MaxPlus
from markovia.engine.trellis import Trellis


def _ways_back(block: Block) -> tuple[Form[MaxPlus], Any]:
    moves = block.trellis.transitions
    if block.layout.lanes == WIDTH and moves.is_dense(block.form):
        return form(MaxPlus, WIDTH), (moves.arrivals, workspace(block.slots, WIDTH))
    weights = block.move_weights
    return form(MaxPlus, 1), moves.ways_in if weights is None else tuple(moves.edges(weights))


def _traced(block: Block, scores: Floats, ends: Floats, path: Ints) -> Ints:
    """(columns,) the slot in each. `path` gets them by row, except at each piece's first."""
    layout, found = block.layout, empty(len(block.rows), dtype=np.int64)
    trace_back(*_ways_back(block), scores, layout.lengths, ends, layout.starts, path, found)
    return found


def _lone_path(trellis: Trellis, layout: Layout, path: Ints) -> tuple[Ints, Floats]:
    block = Block(trellis, layout, MaxPlus, layout.rows())
    scores = block.planes()
    totals = block.from_start(scores)
    if totals[0] == -np.inf:
        require_possible(trellis, totals)
    path[0] = _traced(block, scores, np.zeros((1, block.slots, 1)), path)[0]
    return path, totals


def viterbi(trellis: Trellis) -> tuple[Ints, Floats]:
    """The slot at each row (rows,), and each path's log weight (sequences,).

    Of equally good slots the first is chosen, from the last row backwards.
    """
    plan = plan_for(trellis.offsets, trellis.transitions.graph)
    path = np.empty(plan.n_rows, np.int64)
    if plan.is_lone and trellis.has_shared_ends:
        return _lone_path(trellis, plan.layouts[0], path)
    # The backward pass only tells each piece where its path is likely to end.
    forward, backward = (Pass(trellis, plan, direction, True) for direction in (False, True))
    first_slots = np.empty(plan.n_pieces + 1, np.int64)

    def job(block: Block) -> None:
        layout, scores = block.layout, block.planes()
        forward.sweep(block, scores, keep_weighed=True)
        found = _traced(block, scores, backward.messages_into(layout), path)
        first_slots[layout.pieces] = found.reshape(layout.shape)[:, 0]

    prepare([forward, backward])
    run([forward], on_blocks(forward, job))
    totals = forward.log_likelihoods()
    require_possible(trellis, totals)
    for attempt in count() if plan.has_seams else ():
        wrong = plan.seams[path[plan.starts[plan.seams + 1]] != first_slots[plan.seams + 1]]
        if not len(wrong):
            break
        if attempt > 2:  # One repair may undo the next: settle each sequence from its end.
            wrong = wrong[np.diff(plan.owners[wrong], append=-1) != 0]
        backward.incoming[wrong] = -np.inf
        backward.incoming[wrong, first_slots[wrong + 1]] = 0
        parallel_map(partial(on_block, trellis, job=job, best=True), plan.arrange(wrong))
    path[trellis.offsets[:-1]] = first_slots[plan.bounds[:-1]]
    return path, totals
