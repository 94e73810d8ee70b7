"""A chain as a weighted directed graph: its classes, and the linear systems on its states."""

from functools import cached_property

import numpy as np

from markovia.chain.analysis.pagerank import DampedMatrix
from markovia.chain.matrices import Matrix, sparse
from markovia.chain.solvers import graph
from markovia.chain.solvers.dispatch import solve
from markovia.core.types import Bools, Floats, Ints


class TransitionGraph:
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
        reverse = self.weights.T
        return graph.adjacency(reverse if isinstance(reverse, np.ndarray) else sparse(reverse))

    @cached_property
    def classes(self) -> graph.Classes:
        """The communicating classes."""
        return graph.classes(self._successors)

    @cached_property
    def recurrent(self) -> Bools:
        """Which states are in closed classes."""
        return self.classes.closed[self.classes.of_state]

    @cached_property
    def n_closed(self) -> int:
        """The number of closed classes."""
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

    def reward_until_exit(self, inside: Bools, rewards: Floats, killing: float = 0.0) -> Floats:
        """From each state, the expected total of `rewards` per unit time until leaving `inside`.

        `rewards` is (size,) or (size, columns). The chain is also killed at the rate `killing`.
        """
        return self._solve(inside, rewards, killing, left=False)

    def occupation_until_exit(self, inside: Bools, start: Floats) -> Floats:
        """The expected time spent in each state until leaving `inside`."""
        return self._solve(inside, start, 0.0, left=True)

    def _solve(self, inside: Bools, rhs: Floats, killing: float, left: bool) -> Floats:
        solution, states = np.zeros(rhs.shape), inside.nonzero()[0]
        if len(states):
            rates = self.clock * killing if killing else np.zeros(self.size)
            solution[states] = solve(self.weights, states, ~inside, rates, rhs[states], left)
        return solution
