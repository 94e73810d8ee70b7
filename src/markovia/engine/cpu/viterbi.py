"""The Viterbi algorithm (Viterbi, 1967): the forward recursion in max-plus, then a trace-back."""

from functools import partial
from itertools import count
from typing import Any

import numpy as np

from markovia.core.threads import parallel_map
from markovia.core.types import Floats, Ints
from markovia.engine import uncompiled
from markovia.engine.cpu.blocks import Block, on_block
from markovia.engine.cpu.forward import require_possible
from markovia.engine.cpu.kernels.traceback import trace_back
from markovia.engine.cpu.passes import Pass, initialise, sum_over_blocks
from markovia.engine.cpu.plan import Plan, plan_for
from markovia.engine.cpu.simd.intrinsics import vector_type
from markovia.engine.cpu.simd.memory import empty, workspace
from markovia.engine.cpu.simd.semirings import MaxPlus
from markovia.engine.trellis import Trellis
from markovia.engine.uncompiled import dispatch

_MAX_SCORES = 1 << 25
"""A job keeps up to this many at once, where cutting it would triple the work and fill no lanes."""


def viterbi(trellis: Trellis) -> tuple[Ints, Floats]:
    """The expanded state at each row (rows,), and each path's log weight (sequences,).

    Of equally good states the first is chosen, from the last row backwards.
    """
    path, log_weights = _viterbi(trellis)
    require_possible(trellis, log_weights)
    return path, log_weights


@dispatch(uncompiled.viterbi)
def _viterbi(trellis: Trellis) -> tuple[Ints, Floats]:
    plan = plan_for(trellis.offsets, trellis.transitions.graph, room=_MAX_SCORES)
    path = np.empty(plan.n_rows, np.int64)
    if not plan.is_single:
        return path, _in_subsequences(trellis, plan, path)
    block = Block(trellis, plan.layouts[0], MaxPlus)
    delta = _room_for_scores(block)
    log_weights = block.forward(delta)
    path[0] = _trace_back(block, delta, np.zeros((1, block.states, 1)), path)[0]
    return path, log_weights


def _in_subsequences(trellis: Trellis, plan: Plan, path: Ints) -> Floats:
    """Trace back every subsequence at once, then redo those that do not meet the next one."""
    # The backward pass only tells each subsequence in which state its path is likely to end.
    forward, backward = (Pass(trellis, plan, direction, True) for direction in (False, True))
    first_states = np.empty(plan.n_subsequences + 1, np.int64)

    def job(block: Block) -> None:
        layout, delta = block.layout, _room_for_scores(block)
        forward.sweep(block, delta, with_emissions=True)
        states = _trace_back(block, delta, backward.messages_into(layout), path)
        first_states[layout.subsequences] = states.reshape(layout.shape)[:, 0]

    initialise([forward, backward])
    sum_over_blocks([forward], job)
    log_weights = forward.log_likelihoods()
    for attempt in count() if plan.has_boundaries and log_weights.min() > -np.inf else ():
        later = plan.boundaries + 1
        wrong = plan.boundaries[path[plan.starts[later]] != first_states[later]]
        if not len(wrong):
            break
        if attempt > 2:  # One repair may undo the next, so work back from each sequence's end.
            wrong = wrong[np.diff(plan.sequence_of[wrong], append=-1) != 0]
        backward.incoming[wrong] = -np.inf
        backward.incoming[wrong, first_states[wrong + 1]] = 0
        parallel_map(partial(on_block, trellis, job=job, max_plus=True), plan.arrange(wrong))
    path[trellis.offsets[:-1]] = first_states[plan.bounds[:-1]]
    return log_weights


def _room_for_scores(block: Block) -> Floats:
    return block.planes() if not block.is_tall else empty(len(block.rows), block.states + 1, 1).T


def _trace_back(block: Block, delta: Floats, ends: Floats, path: Ints) -> Ints:
    """(columns,) the state in each. `path` gets them by row, but for each subsequence's first."""
    layout, transitions = block.layout, block.trellis.transitions
    incoming: tuple[Any, ...]
    if (lanes := layout.lanes) > 1 and transitions.is_dense(block.dtype):
        incoming = transitions.log_matrix_by_target, workspace(block.states, lanes)
    else:
        weights = transitions.planes(MaxPlus) if block.transitions is None else block.transitions
        lanes, incoming = 1, (*transitions.graph.incoming, weights)
    states = empty(len(block.rows), dtype=np.int64)
    max_plus = vector_type(MaxPlus, lanes)
    powers = block.powers(backward=False)
    trace_back(max_plus, incoming, powers, delta, layout.lengths, ends, layout.starts, path, states)
    return states
