"""A chain as a weighted directed graph: its classes, first-step analysis, and the long run.

A hitting probability, hitting time or total reward is the least non-negative solution of
x = r + P x outside the targets (Norris, 1997, section 1.3). The graph alone decides which entries
are 0, 1 or infinite; only the rest are solved for.
"""

from functools import cached_property
from math import lcm

import numpy as np

from markovia.chain.analysis.pagerank import DampedMatrix
from markovia.chain.matrices import Matrix, scale_rows, sparse, transposed
from markovia.chain.solvers import graph
from markovia.chain.solvers.dispatch import solve
from markovia.core.types import Bools, Floats, Ints

TOLERANCE = 1e-11
"""Computed probabilities this close, relatively, are taken to be equal."""
MAX_PHASES = 5_000_000


class ChainGraph:
    """The states of a chain, joined by edges weighted with its probabilities or rates.

    The solvers ignore the diagonal, so P - I and a generator Q have the same equations. A damped
    chain gains a last state, the teleport state, in which no time passes.
    """

    def __init__(self, matrix: Matrix) -> None:
        self.weights: Matrix = matrix.augmented if isinstance(matrix, DampedMatrix) else matrix
        self.size: int = self.weights.shape[0]
        self.no_states: Bools = np.zeros(self.size, np.bool_)
        self._n_states: int = matrix.shape[0]

    @cached_property
    def clock(self) -> Floats:
        """The rate at which time passes in each state: 1, or 0 in the teleport state."""
        return self.padded(np.ones(self._n_states))

    @cached_property
    def _successors(self) -> graph.Adjacency:
        return graph.adjacency(self.weights)

    @cached_property
    def _predecessors(self) -> graph.Adjacency:
        return graph.adjacency(transposed(self.weights))

    @cached_property
    def classes(self) -> graph.Classes:
        return graph.classes(self._successors)

    @cached_property
    def recurrent(self) -> Bools:
        """Which states are in closed classes."""
        return self.classes.closed[self.classes.of_state]

    @cached_property
    def n_closed(self) -> int:
        return int(np.count_nonzero(self.classes.closed))

    @cached_property
    def closed_class(self) -> Ints:
        """The number of each state's closed class, or -1 if it is transient."""
        closed = self.classes.closed
        return np.asarray((closed.cumsum() * closed - 1)[self.classes.of_state])

    def leading_to(self, targets: Bools, blocked: Bools) -> Bools:
        """The targets, and the states with a path to one that enters no blocked state."""
        return graph.reachable(self._predecessors, targets, blocked)

    def reachable_from(self, origins: Bools) -> Bools:
        """The origins, and the states that they lead to."""
        return graph.reachable(self._successors, origins, self.no_states)

    def padded(self, values: Floats) -> Floats:
        """A value per state, with 0 for the teleport state."""
        return values if len(values) == self.size else np.append(values, 0.0)

    def total_until_exit(
        self, inside: Bools, rhs: Floats, killing: float = 0.0, left: bool = False
    ) -> Floats:
        """From each state, the mean total of the rewards `rhs` per unit time while `inside`.

        With `left`, `rhs` is a start, and the result is the mean time spent in each state. `rhs` is
        (size,) or (size, columns). The chain is also killed at the rate `killing`.
        """
        solution, states = np.zeros(rhs.shape), inside.nonzero()[0]
        if len(states):
            rates = self.clock * killing if killing else np.zeros(self.size)
            solution[states] = solve((self.weights, states, ~inside, rates), rhs[states], left)
        return solution

    def hitting_probabilities(self, targets: Bools, avoided: Bools) -> Floats:
        """From each state, the probability of reaching `targets` before any `avoided` state."""
        possible = self.leading_to(targets, avoided)
        uncertain = self.leading_to(~possible, targets)
        certain = (~uncertain).astype(np.float64)
        solved = self.total_until_exit(possible & uncertain, self.weights.dot(certain))
        return np.minimum(solved + certain, 1.0)

    def total_reward(self, rewards: Floats, targets: Bools) -> Floats:
        """From each state, the mean total of non-negative `rewards` before reaching `targets`."""
        positive = self.leading_to((rewards > 0) & ~targets, targets)
        trapped = ~self.leading_to(~positive, self.no_states)
        infinite = self.leading_to(trapped, targets)
        totals = self.total_until_exit(positive & ~infinite, rewards)
        totals[infinite] = np.inf
        return totals

    def net_reward(self, rewards: Floats, targets: Bools, discount: float) -> Floats:
        """(states,) as `total_reward`, for rewards of either sign, at the rate `discount`."""
        rewards = self.padded(rewards)
        signed = np.maximum([rewards, -rewards], 0)
        if discount:
            gains, losses = self.total_until_exit(~targets, signed.T, discount).T
        else:
            gains, losses = (self.total_reward(amounts, targets) for amounts in signed)
        if (np.isinf(gains) & np.isinf(losses)).any():
            raise ValueError(
                "gains and losses both go on for ever, so they have no total; discount them, or "
                "give an end. Their average is chain.long_run() @ rewards"
            )
        return np.asarray(gains - losses)[: self._n_states]

    def occupation_times(self, start: Floats, targets: Bools) -> Floats:
        """(states,) the mean time spent in each before reaching `targets`."""
        stopped = ChainGraph(scale_rows(self.weights, ~targets)) if targets.any() else self
        start = self.padded(start)
        reached = stopped.reachable_from(start > 0) & ~targets
        times = stopped.total_until_exit(reached & ~stopped.recurrent, start, left=True)
        times[reached & stopped.recurrent] = np.inf
        return times[: self._n_states]

    def stationary(self) -> Floats:
        """Each state's stationary probability within its own closed class; 0 if it is transient.

        It is proportional to the time spent in the state between two visits to a reference state of
        the class (Norris, 1997, section 1.7). One linear system gives that for all the classes.
        """
        stationary, sizes = self.recurrent.astype(np.float64), np.bincount(self.closed_class + 1)
        inside = self.recurrent & (sizes[self.closed_class + 1] > 1)
        if len(states := inside.nonzero()[0]):
            classes = self.closed_class[states]
            # The reference has the largest inflow, since a rarely visited one makes more work.
            inflow = (self.recurrent @ self.weights - self.weights.diagonal())[states]
            references = states[inflow.argmax()]
            if self.n_closed > 1:
                order = np.lexsort((-inflow, classes))
                references = states[order[np.unique(classes[order], return_index=True)[1]]]
            exiting, start = ~inside, np.zeros(self.size)
            exiting[references] = start[references] = 1
            times = solve((self.weights, states, exiting, start * 0), start[states], True, classes)
            times *= self.clock[states]
            stationary[states] = times / np.bincount(classes, times)[classes]
        return stationary

    def time_average(self, stationary: Floats, start: Floats) -> Floats:
        """The Cesàro limit: `stationary`, weighted by the probability of ending in each class."""
        stationary, start = self.padded(stationary), self.padded(start)
        if self.n_closed == 1:
            return stationary.copy()
        transient = self.reachable_from(start > 0) & ~self.recurrent
        entries = start + self.total_until_exit(transient, start, left=True) @ self.weights
        return stationary * np.bincount(self.closed_class + 1, entries)[1:][self.closed_class]

    def periodic_limit(self, average: Floats, start: Floats) -> Floats:
        """(states,) the limit along multiples of the period: `average`, unless it cycles."""
        periods = self.classes.periods[self.classes.of_state[self.padded(average) > 0]]
        if periods.max() == 1 or np.allclose(start, average, TOLERANCE, 0):
            return average
        period = lcm(*np.unique(periods).tolist())
        if period * self.size > MAX_PHASES:
            raise ValueError(
                f"a period of {period:,} over {len(start):,} states is above the limit of "
                f"{MAX_PHASES:,} pairs of state and phase; long_run() gives the average over time"
            )
        from scipy.sparse import kron

        # Pair each state with its phase, the step number modulo the period.
        phases = sparse((np.ones(period), (np.arange(period), (np.arange(period) + 1) % period)))
        paired = ChainGraph(sparse(kron(phases, sparse(self.weights), format="csr")))
        paired_start = np.pad(start, (0, paired.size - len(start)))
        return period * paired.time_average(paired.stationary(), paired_start)[: len(start)]
