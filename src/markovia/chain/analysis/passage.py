"""Mean passage times between every pair of states, in cubic time and without subtraction.

The textbook takes differences of entries of a fundamental matrix, which rare moves make huge.
Here each half of the states is eliminated in turn, and the other half solved the same way.
"""

import numpy as np

from markovia.chain.analysis import hitting
from markovia.chain.analysis.network import Network
from markovia.chain.matrices import dense
from markovia.chain.solvers.choice import LONGEST_STAY
from markovia.chain.solvers.dense import DenseFactors, invert
from markovia.core.jit import lean_kernel
from markovia.core.types import Floats

FEW = 16


def mean_times(network: Network) -> Floats:
    """(size, size) the mean time from the row's state to the column's; 0 on the diagonal."""
    weights, size = dense(network.weights, "a passage time for every pair"), network.size
    if network.n_closed == 1 and network.recurrent.all():
        with np.errstate(all="ignore"):
            times = _within(weights, network.clock)
        pending = ~(times.max(axis=0) < LONGEST_STAY)
    else:
        times, pending = np.full((size, size), np.inf), ~network.recurrent
        for number in range(network.n_closed):
            own = network.destination == number
            others = network.leading_to(network.recurrent & ~own, network.nowhere)
            inner, sure = np.ix_(own, own), ~others & ~own
            with np.errstate(all="ignore"):
                times[inner] = _within(weights[inner], network.clock[own])
            if not times[inner].max() < LONGEST_STAY:
                pending |= own
            elif sure.any():
                gains = network.clock[:, None] + weights[:, own] @ times[inner]
                times[np.ix_(sure, own)] = network.gathered(sure, gains)[sure]
    for state in pending.nonzero()[0]:
        times[:, state] = hitting.totals(network, network.clock, np.arange(size) == state)
    return times


def _within(weights: Floats, clock: Floats) -> Floats:
    size = len(clock)
    times = np.zeros((size, size))
    if size <= FEW:
        _one_by_one(np.array(weights), clock.copy(), np.empty((size - 1, size)), times)
        return times
    halves = slice(size // 2), slice(size // 2, size)
    for kept, gone in (halves, halves[::-1]):
        leaving, entering = weights[gone, kept], weights[kept, gone]
        factors = DenseFactors(np.column_stack((weights[gone, gone], leaving.sum(axis=1))))
        solved = factors.solve(np.column_stack((leaving, clock[gone])))
        landings, delays = solved[:, :-1], solved[:, -1]
        censored = weights[kept, kept] + entering @ landings
        times[kept, kept] = _within(censored, clock[kept] + entering @ delays)
        times[gone, kept] = delays[:, None] + landings @ times[kept, kept]
    return times


@lean_kernel
def _one_by_one(weights: Floats, clock: Floats, table: Floats, times: Floats) -> None:
    last = len(clock) - 1
    for target in range(last + 1):
        # The target changes places with the last state, whose column is the exit.
        for row in range(last):
            for column in range(last + 1):
                other = last if column == target else target if column == last else column
                table[row, column] = weights[last if row == target else row, other]
        invert(table)
        for row in range(last):
            for column in range(last):
                stay = table[row, column] * clock[last if column == target else column]
                times[last if row == target else row, target] += stay
