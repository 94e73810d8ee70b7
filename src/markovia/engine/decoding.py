"""The best path through each sequence."""

from functools import partial
from itertools import count
from typing import Any

import numpy as np

from markovia.core.threads import parallel_map
from markovia.core.types import Floats, Ints
from markovia.engine.block import Block, on_block
from markovia.engine.evaluation import require_possible
from markovia.engine.passes import Pass
from markovia.engine.plan import plan_for
from markovia.engine.seams import on_blocks, prepare, run
from markovia.engine.trellis import Trellis
from markovia.kernels.bridge import Form, form
from markovia.kernels.memory import empty, workspace
from markovia.kernels.numbers import Best
from markovia.kernels.operations import WIDTH
from markovia.kernels.tracing import trace_back


def _ways_back(block: Block) -> tuple[Form[Best], Any]:
    moves = block.trellis.moves
    if block.layout.lanes == WIDTH and moves.is_dense(block.form):
        return form(Best, WIDTH), (moves.arrivals, workspace(block.slots, WIDTH))
    weights = moves.planes(Best) if block.move_weights is None else block.move_weights
    return form(Best, 1), moves.edges(weights)


def best_paths(trellis: Trellis) -> tuple[Ints, Floats]:
    """The slot at each row (rows,), and each path's log weight (sequences,).

    Of equally good slots the first is chosen, from the last row backwards.
    """
    plan = plan_for(trellis.offsets, trellis.moves.graph)
    # The backward pass only tells each piece where its path is likely to end.
    forward, backward = (Pass(trellis, plan, direction, True) for direction in (False, True))
    path, first_slots = np.empty(plan.n_rows, np.int64), np.empty(plan.n_pieces + 1, np.int64)

    def job(block: Block) -> None:
        layout, scores = block.layout, block.planes()
        forward.sweep(block, scores, keep_weighed=True)
        ends, found = backward.messages_into(layout), empty(layout.columns).view(np.int64)
        trace_back(*_ways_back(block), scores[0], layout.lengths, ends, layout.starts, path, found)
        first_slots[layout.pieces] = found.reshape(layout.shape)[:, 0]

    prepare([forward, backward])
    run([forward], on_blocks(forward, job))
    totals = forward.log_totals()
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
