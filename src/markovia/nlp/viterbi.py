"""The engine's Viterbi kernels, called from compiled code on one lane.

A sentence is decoded in less time than Python takes to build its `Trellis`.
"""

from typing import TypeAlias

import numpy as np

from markovia.core.jit import spliced
from markovia.core.types import Floats, Ints
from markovia.engine.cpu.kernels.products import Edges
from markovia.engine.cpu.kernels.recursion import sweep
from markovia.engine.cpu.kernels.traceback import trace_back
from markovia.engine.cpu.simd.operations import ONE_MAX_PLUS
from markovia.engine.graph import TransitionGraph

Incoming: TypeAlias = tuple[Ints, Ints, Ints, Ints]

_NO_SHIFTS, _FIRST_ROW = np.empty(0), np.zeros((1, 1), np.int64)


def incoming_edges(graph: TransitionGraph) -> Incoming:
    """The fields of `Edges` but for the weights, in the order of the states."""
    return *graph.incoming, np.arange(graph.n_expanded)


@spliced
def best_path(graph: Incoming, emissions: Floats, transitions: Floats, ends: Floats) -> Ints:
    """(steps,) the expanded states of the Viterbi path. All weights are logarithms.

    Args:
        emissions, transitions: (1, states, steps), and (1, edges, steps) into each step.
        ends: (3, states, 1) the start and the end weights; and room for the message that arrives
            at the last step, which is the start of a piece that continues from that step.
    """
    _, n_states, steps = emissions.shape
    edges = Edges(graph[0], graph[1], graph[2], transitions, graph[3])
    scores, work = np.empty((1, n_states + 1, steps)), np.empty((3, 1, n_states + 1, 1))
    small, states = np.empty((3, 1)), np.empty((2, steps), np.int64)
    lengths, logs = small[:1], small[1:]
    lengths[0, 0] = steps
    sweep(
        ONE_MAX_PLUS, edges, None, False, emissions, _NO_SHIFTS, lengths, ends[:1], ends[2:], logs,
        scores, True, work,
    )  # fmt: skip
    trace_back(
        ONE_MAX_PLUS, edges, None, scores, lengths, ends[1:2], _FIRST_ROW, states[1], states[0]
    )
    return states[0, :]
