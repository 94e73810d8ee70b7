"""The Viterbi algorithm (Viterbi, 1967): the forward recursion in max-plus, then a trace-back.

A left-to-right chain never forgets how far behind its earlier states are, so no guess at a boundary
equals the true message. It is enough that each guess is an upper bound on it, and equals it in the
state through which the decoded path goes. That path then has its true weight, and no path has more.
"""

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
from markovia.engine.cpu.passes import Pass, agree, initialise, sum_over_blocks, warm_up
from markovia.engine.cpu.plan import Plan, plan_for
from markovia.engine.cpu.simd.intrinsics import vector_type
from markovia.engine.cpu.simd.memory import empty, workspace
from markovia.engine.cpu.simd.semirings import MaxPlus
from markovia.engine.trellis import Trellis
from markovia.engine.uncompiled import dispatch

_LEAST_FOR_BOUNDS = 1 << 14
"""In fewer rows, a left-to-right chain is decoded faster in order."""
_BOUNDING_STEPS = 256


def viterbi(trellis: Trellis) -> tuple[Ints, Floats]:
    """The expanded state at each row (rows,), and each path's log weight (sequences,).

    Of equally good states the first is chosen, from the last row backwards.
    """
    path, log_weights = _viterbi(trellis)
    require_possible(trellis, log_weights)
    return path, log_weights


@dispatch(uncompiled.viterbi)
def _viterbi(trellis: Trellis) -> tuple[Ints, Floats]:
    graph = trellis.transitions.graph
    plan = plan_for(trellis.offsets, graph, max_plus=True)
    path = np.empty(plan.n_rows, np.int64)
    if plan.n_rows >= _LEAST_FOR_BOUNDS and graph.is_left_to_right:
        log_weights = _by_bounds(trellis, plan, path)
        if log_weights is not None:
            return path, log_weights
    if not plan.is_single:
        passes = [Pass(trellis, plan, backward, True) for backward in (False, True)]
        initialise(passes)
        return path, _in_subsequences(path, *passes)
    block = Block(trellis, plan.layouts[0], MaxPlus)
    delta = _room_for_scores(block)
    log_weights = block.forward(delta)
    path[0] = _trace_back(block, delta, np.zeros((1, block.states, 1)), path)[0]
    return path, log_weights


def _by_bounds(trellis: Trellis, whole: Plan, path: Ints) -> Floats | None:
    """Decode a left-to-right chain in subsequences; or None, if that would be no faster."""
    if whole.layouts[0].lanes > 1 and not whole.has_boundaries:
        return None
    plan = plan_for(trellis.offsets, trellis.transitions.graph, keeps_messages=False)
    if not (plan.has_boundaries and plan.can_guess):
        return None
    forward, backward = (Pass(trellis, plan, direction, True) for direction in (False, True))
    warm_up([forward, backward], _BOUNDING_STEPS)
    # Where the data goes back to earlier states, which the chain cannot, most guesses would fail.
    changes = np.count_nonzero(np.diff(forward.incoming[forward.receivers].argmax(axis=1)))
    if changes > plan.states * (len(plan.bounds) - 1) + len(plan.boundaries) // 16:
        return None
    forward.accepts_bounds = True
    return _in_subsequences(path, forward, backward)


def _in_subsequences(path: Ints, forward: Pass, backward: Pass) -> Floats:
    """Trace back every subsequence at once, then redo those that do not meet the next one.

    The backward pass only tells each subsequence in which state its path is likely to end.
    """
    trellis, plan = forward.trellis, forward.plan
    first_states = np.empty(plan.n_subsequences + 1, np.int64)

    def job(block: Block) -> None:
        layout, delta = block.layout, _room_for_scores(block)
        forward.sweep(block, delta, with_emissions=True)
        states = _trace_back(block, delta, backward.messages_into(layout), path)
        first_states[layout.subsequences] = states.reshape(layout.shape)[:, 0]

    sum_over_blocks([forward], job)
    for attempt in count():
        log_weights = forward.log_likelihoods()
        if not plan.has_boundaries or log_weights.min() == -np.inf:
            break
        if not len(wrong := _tighten(forward, first_states, attempt > 2)):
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


def _tighten(forward: Pass, first_states: Ints, wholly: bool) -> Ints:
    """Correct the bounds that are loose where the path crosses them; or `wholly`, all bounds.

    Returns the subsequences whose message has changed.
    """
    if not forward.accepts_bounds:
        return first_states[:0]
    later, states = forward.receivers, first_states[forward.receivers]
    loose = later[~agree(forward.incoming[later, states], forward.outgoing[later - 1, states])]
    if not len(loose):
        return loose
    forward.incoming[loose] = forward.outgoing[loose - 1]
    forward.sweep_all(forward.plan.arrange(loose))
    forward.accepts_bounds = not wholly
    return np.union1d(loose, forward.repair())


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
