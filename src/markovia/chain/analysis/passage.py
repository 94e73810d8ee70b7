"""Mean first passage times between every pair of states, in cubic time and without subtraction.

The textbook formula takes differences of entries of a fundamental matrix, which rare transitions
make huge. Here each half of the states is eliminated in turn, which leaves the censored chain on
the other half (its stochastic complement: Meyer, 1989), and that is solved in the same way.
"""

import numpy as np

from markovia.chain.analysis.chain_graph import ChainGraph
from markovia.chain.matrices import dense
from markovia.chain.solvers.dense import DenseFactors, invert
from markovia.chain.solvers.dispatch import MAX_EXIT_TIME
from markovia.core import progress
from markovia.core.jit import lean_kernel
from markovia.core.types import Floats

BASE_CASE_SIZE = 16


@progress.shown("Computing mean first passage times")
@np.errstate(all="ignore")
def mean_times(graph: ChainGraph) -> Floats:
    """(size, size) the mean time from the row's state to the column's; 0 on the diagonal."""
    weights, size = dense(graph.weights, "a passage time for every pair"), graph.size
    if graph.n_closed == 1 and graph.recurrent.all():
        times = _irreducible(weights, graph.clock)
        unsolved = ~(times.max(axis=0) < MAX_EXIT_TIME)
    else:
        times, unsolved = np.full((size, size), np.inf), ~graph.recurrent
        for number in range(graph.n_closed):
            members = graph.closed_class == number
            may_miss = graph.leading_to(graph.recurrent & ~members, graph.no_states)
            block, basin = np.ix_(members, members), ~may_miss & ~members
            times[block] = _irreducible(weights[block], graph.clock[members])
            if not times[block].max() < MAX_EXIT_TIME:
                unsolved |= members
            elif basin.any():
                rewards = graph.clock[:, None] + weights[:, members] @ times[block]
                times[np.ix_(basin, members)] = graph.total_until_exit(basin, rewards)[basin]
    for state in unsolved.nonzero()[0]:
        times[:, state] = graph.total_reward(graph.clock, np.arange(size) == state)
    return times


def _irreducible(weights: Floats, clock: Floats) -> Floats:
    size = len(clock)
    times = np.zeros((size, size))
    if size <= BASE_CASE_SIZE:
        _target_by_target(np.array(weights), clock.copy(), np.empty((size - 1, size)), times)
        return times
    halves = slice(size // 2), slice(size // 2, size)
    for kept, removed in (halves, halves[::-1]):
        inward, outward = weights[removed, kept], weights[kept, removed]
        factors = DenseFactors(np.column_stack((weights[removed, removed], inward.sum(axis=1))))
        solution = factors.solve(np.column_stack((inward, clock[removed])))
        entry_probabilities, entry_times = solution[:, :-1], solution[:, -1]
        censored = weights[kept, kept] + outward @ entry_probabilities
        times[kept, kept] = _irreducible(censored, clock[kept] + outward @ entry_times)
        times[removed, kept] = entry_times[:, None] + entry_probabilities @ times[kept, kept]
    return times


@lean_kernel
def _target_by_target(weights: Floats, clock: Floats, table: Floats, times: Floats) -> None:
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
                occupation = table[row, column] * clock[last if column == target else column]
                times[last if row == target else row, target] += occupation
