"""A chain as the solvers see it, whether its time is discrete or continuous."""

from functools import cached_property

import numpy as np

from markovia.chain.analysis import graph
from markovia.chain.analysis.pagerank import DampedMatrix
from markovia.chain.matrices import Matrix, sparse
from markovia.chain.solvers.choice import solve
from markovia.core.types import Array, Bools, Floats, Ints


class Network:
    """Probabilities or rates of moving between states.

    The solvers ignore the diagonal, and a row over its total is the jump chain's row, so both
    kinds of time have the same equations. A damped chain gains a last state, its hub.
    """

    def __init__(self, matrix: Matrix) -> None:
        self.weights: Matrix = matrix.with_hub if isinstance(matrix, DampedMatrix) else matrix
        self.size: int = self.weights.shape[0]
        self.nowhere: Bools = np.zeros(self.size, np.bool_)
        self._timed: int = matrix.shape[0]

    @cached_property
    def clock(self) -> Floats:
        """1 where time passes, and 0 at a hub."""
        return self.padded(np.ones(self._timed))

    @cached_property
    def _successors(self) -> tuple[Array, Array]:
        return graph.edges(self.weights)

    @cached_property
    def _predecessors(self) -> tuple[Array, Array]:
        turned = self.weights.T
        return graph.edges(turned if isinstance(turned, np.ndarray) else sparse(turned))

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
    def destination(self) -> Ints:
        """For each state its number among the closed classes, or -1 if it is transient."""
        closed = self.classes.closed
        return np.asarray((closed.cumsum() * closed - 1)[self.classes.of_state])

    def leading_to(self, targets: Bools, blocked: Bools) -> Bools:
        """The targets, and the states with a route to one that enters no blocked state."""
        return graph.reached(self._predecessors, targets, blocked)

    def reached_from(self, origins: Bools) -> Bools:
        """The origins, and the states that they lead to."""
        return graph.reached(self._successors, origins, self.nowhere)

    def padded(self, values: Floats) -> Floats:
        """A value per state, with 0 for a hub."""
        return values if len(values) == self.size else np.append(values, 0.0)

    def gathered(self, inside: Bools, gains: Floats, leak: float = 0.0) -> Floats:
        """From each state, the expected total of `gains` per unit time until leaving `inside`.

        `gains` is (size,) or (size, columns). The walk is also cut short at the rate `leak`.
        """
        return self._solved(inside, gains, leak, left=False)

    def occupied(self, inside: Bools, start: Floats) -> Floats:
        """The expected time spent in each state until leaving `inside`."""
        return self._solved(inside, start, 0.0, left=True)

    def _solved(self, inside: Bools, sources: Floats, leak: float, left: bool) -> Floats:
        values, states = np.zeros(sources.shape), inside.nonzero()[0]
        if len(states):
            leaks = self.clock * leak if leak else np.zeros(self.size)
            values[states] = solve(self.weights, states, ~inside, leaks, sources[states], left)
        return values
