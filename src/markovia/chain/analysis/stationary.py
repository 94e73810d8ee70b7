"""Stationary distributions, which satisfy π P = π or π Q = 0, and limits from a given start."""

from math import lcm

import numpy as np

from markovia.chain.analysis.transition_graph import TransitionGraph
from markovia.chain.matrices import sparse
from markovia.chain.solvers.dispatch import solve
from markovia.core.types import Floats, Ints

TOLERANCE = 1e-11
"""Computed probabilities this close, relatively, are taken to be equal."""
MAX_PHASES = 5_000_000


def within_classes(graph: TransitionGraph) -> Floats:
    """Each state's stationary probability within its own closed class; 0 if it is transient.

    It is proportional to the time spent in the state between two visits to a reference state of
    the class (Norris, 1997, section 1.7). One linear system gives that for all the classes.
    """
    stationary, sizes = graph.recurrent.astype(np.float64), np.bincount(graph.closed_class + 1)
    sizes[0] = 0
    inside = sizes[graph.closed_class + 1] > 1
    if len(states := inside.nonzero()[0]):
        classes = graph.closed_class[states]
        references = states[_reference_states(graph, states, classes)]
        exiting, start = ~inside, np.zeros(graph.size)
        exiting[references] = start[references] = 1
        times = solve(graph.weights, states, exiting, start * 0, start[states], True, classes)
        times *= graph.clock[states]
        stationary[states] = times / np.bincount(classes, times)[classes]
    return stationary


def _reference_states(graph: TransitionGraph, states: Ints, classes: Ints) -> Ints:
    """The state of each class with the largest inflow. A rarely visited one makes more work."""
    inflow = (graph.recurrent @ graph.weights - graph.weights.diagonal())[states]
    if graph.n_closed == 1:
        return np.array([inflow.argmax()])
    order = np.lexsort((-inflow, classes))
    return order[np.unique(classes[order], return_index=True)[1]]


def time_average(graph: TransitionGraph, stationary: Floats, start: Floats) -> Floats:
    """The Cesàro limit: `within_classes`, weighted by the probability of ending in each class."""
    if graph.n_closed == 1:
        return stationary.copy()
    transient = graph.reachable_from(start > 0) & ~graph.recurrent
    entries = start + graph.occupation_until_exit(transient, start) @ graph.weights
    return stationary * np.bincount(graph.closed_class + 1, entries)[1:][graph.closed_class]


def periodic_limit(graph: TransitionGraph, average: Floats, start: Floats) -> Floats:
    """The limit of the distribution along multiples of the period: `average`, unless it cycles."""
    size, average, start = len(start), graph.padded(average), graph.padded(start)
    periods = graph.classes.periods[graph.classes.of_state[average > 0]]
    if periods.max() == 1 or np.allclose(start, average, TOLERANCE, 0):
        return average[:size]
    period = lcm(*np.unique(periods).tolist())
    if period * graph.size > MAX_PHASES:
        raise ValueError(
            f"a period of {period:,} over {size:,} states is above the limit of {MAX_PHASES:,} "
            "pairs of state and phase; long_run() gives the average over time"
        )
    from scipy.sparse import kron

    # Pair each state with its phase, the step number modulo the period.
    phases = sparse((np.ones(period), (np.arange(period), (np.arange(period) + 1) % period)))
    paired = TransitionGraph(sparse(kron(phases, sparse(graph.weights), format="csr")))
    start = np.pad(start, (0, paired.size - graph.size))
    return period * time_average(paired, within_classes(paired), start)[:size]
