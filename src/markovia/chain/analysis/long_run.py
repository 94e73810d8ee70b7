"""Stationary distributions, and where a chain ends up from a given start."""

from math import lcm

import numpy as np

from markovia.chain.analysis.network import Network
from markovia.chain.matrices import sparse
from markovia.chain.solvers.choice import solve
from markovia.core.types import Array, Floats, Ints

SAME = 1e-11
"""Computed probabilities this close, relatively, are taken to be equal."""
MAX_PHASES = 5_000_000


def class_shares(network: Network) -> Floats:
    """Each state's stationary probability within its own closed class; 0 if it is transient.

    A class's distribution is in proportion to the time spent in each state between two visits
    to any one of them, its anchor. That is one system for all the classes.
    """
    destination, shares = network.destination, network.recurrent.astype(np.float64)
    sizes = np.bincount(destination + 1)
    sizes[0] = 0
    inside = sizes[destination + 1] > 1
    if len(states := inside.nonzero()[0]):
        groups = destination[states]
        anchors = states[_busiest(network, states, groups)]
        exiting, start = ~inside, np.zeros(network.size)
        exiting[anchors] = start[anchors] = 1
        times = solve(network.weights, states, exiting, start * 0, start[states], True, groups)
        times *= network.clock[states]
        shares[states] = times / np.bincount(groups, times)[groups]
    return shares


def _busiest(network: Network, states: Ints, groups: Ints) -> Ints:
    """In each group, where the most flows in. A rarely seen anchor would make more work."""
    inflow = (network.recurrent @ network.weights - network.weights.diagonal())[states]
    if network.n_closed == 1:
        return np.array([inflow.argmax()])
    order = np.lexsort((-inflow, groups))
    return order[np.unique(groups[order], return_index=True)[1]]


def class_weights(network: Network, start: Floats) -> Array:
    """(closed classes,) the probability of ending in each."""
    if network.n_closed == 1:
        return np.ones(1)
    transient = network.reached_from(start > 0) & ~network.recurrent
    arrivals = start + network.occupied(transient, start) @ network.weights
    return np.bincount(network.destination + 1, arrivals)[1:]


def time_average(network: Network, shares: Floats, start: Floats) -> Floats:
    """The share of all time that is spent in each state, which exists even where no limit does."""
    return np.asarray(shares * class_weights(network, start)[network.destination])


def lasting_phase(network: Network, average: Floats, start: Floats) -> Floats:
    """What the distribution tends to at multiples of the period: `average`, unless it cycles."""
    size, average, start = len(start), network.padded(average), network.padded(start)
    periods = network.classes.periods[network.classes.of_state[average > 0]]
    if periods.max() == 1 or np.allclose(start, average, SAME, 0):
        return average[:size]
    period = lcm(*np.unique(periods).tolist())
    if period * network.size > MAX_PHASES:
        raise ValueError(
            f"a period of {period:,} over {size:,} states is above the limit of {MAX_PHASES:,} "
            "pairs of state and phase; long_run() gives the average over time"
        )
    from scipy.sparse import kron

    # Pair each state with the step number modulo the period.
    ticks = sparse((np.ones(period), (np.arange(period), (np.arange(period) + 1) % period)))
    timed = Network(sparse(kron(ticks, sparse(network.weights), format="csr")))
    first = np.pad(start, (0, timed.size - network.size))
    return period * time_average(timed, class_shares(timed), first)[:size]
