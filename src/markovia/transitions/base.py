"""The protocol of a transition operator: a model of moves, given to the engine as a graph."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

import numpy as np

from markovia.chain.matrices import Matrix, sparse
from markovia.chain.simulation import walk
from markovia.core.checks import numbers
from markovia.core.display import Table
from markovia.core.domains import Domain
from markovia.core.errors import ObservationError
from markovia.core.logs import log
from markovia.core.notes import option
from markovia.core.parameters import Frozen, Parametric
from markovia.core.priors import Conjugate, divided, weighted_logs
from markovia.core.statistics import Statistics
from markovia.core.types import Array, Bools, Floats, Ints
from markovia.data import Sequences
from markovia.engine import TransitionGraph, TransitionWeights
from markovia.engine.sampling import sample_walk

MAX_EDGES = 5_000_000
"""Between the slots of an operator with memory."""
MAX_PRIOR_ROWS = 32
"""The steps of the data at which a prior on varying transitions is placed."""


class Transitions(Parametric):
    """How the hidden state moves.

    An operator with memory spreads each state over several *slots*, among which it is an
    ordinary Markov chain. It stores its parameters with `_set`, `n_states` too.

    >>> import markovia as mk
    >>> shifts = mk.TableDurations([[0, 1], [1, 0]], [[0, 1], [1, 0]])
    >>> mk.HMM(0, shifts, mk.Poisson([1, 5])).sample(6).states
    array([0, 0, 1, 0, 0, 1])
    """

    n_states: int
    covariates: tuple[str, ...] = ()
    """The covariates that `encode` reads."""
    state_of: Ints | None = None
    """(slots,) the state of each slot, ascending, unless the slots are the states."""
    has_transition_counts = True
    """Whether a count of moves between two states, as in a prior, has a meaning."""

    def encode(self, data: Sequences) -> Any:
        """What the moves depend on in the data. It holds for every operator of the same shape."""
        return None

    def weights(self, encoded: Any) -> TransitionWeights:
        """The edges between slots and their log probabilities, constant or into each row."""
        raise NotImplementedError

    def log_start(self, start: Floats) -> Floats:
        """(slots,) from the (states,) distribution of the first state."""
        return log(start)

    def statistics(self, encoded: Any, rows: Ints, counts: Floats) -> Statistics:
        """For moves that vary: what `updated` needs of the (rows, edges) moves into these rows."""
        return None

    def updated(self, statistics: Statistics, frozen: Frozen) -> Self:
        """The M step: from each edge's expected count, or the sum of `statistics` if moves vary.

        It need not improve for certain. A step that lowers the likelihood is halved.
        """
        raise NotImplementedError

    def prior_from(self, counts: Floats, encoded: Any) -> Conjugate:
        """The prior that is worth these (states, states) transitions, for data like `encoded`."""
        if not callable(self.weights(encoded).log_weights):
            return PseudoTransitions(counts)
        design = encoded[np.linspace(0, len(encoded) - 1, MAX_PRIOR_ROWS).astype(np.int64)]
        return PseudoTransitions(counts / len(design), design)

    def weak_prior(self, encoded: Any, weight: float) -> Conjugate:
        """The default prior: about `weight` transitions out of each state, spread evenly."""
        graph, allowed = self.weights(encoded).graph, np.zeros((self.n_states,) * 2)
        allowed[self.states_of(graph.sources), self.states_of(graph.targets)] = 1
        counts = allowed / allowed.sum(axis=1, keepdims=True)
        return self.prior_from(counts * divided(weight, self.n_distributions), encoded)

    @property
    def n_distributions(self) -> int:
        """The distributions of the next state that are learned separately."""
        return self.n_states if self.state_of is None else len(self.state_of)

    def on_edges(self, counts: Floats, graph: TransitionGraph) -> Floats:
        """(edges,) from (states, states) counts of transitions."""
        return counts[self.states_of(graph.sources), self.states_of(graph.targets)]

    def separated(self, statistics: Statistics) -> Bools:
        """(states,) whose coefficients the likelihood alone would send to infinity."""
        return np.zeros(self.n_states, bool)

    def sample(
        self, start: Floats, steps: int, rng: np.random.Generator, covariates: Mapping[str, Floats]
    ) -> Ints:
        """(steps,) the states of one sequence."""
        blank = Sequences(np.broadcast_to(0, steps), covariates=covariates)
        moves, log_start = self.weights(self.encode(blank)), self.log_start(start)
        if callable(moves.log_weights):
            return self.states_of(sample_walk(moves, log_start, steps, rng))
        return self.states_of(walk(expanded_matrix(moves), np.exp(log_start), steps, rng))

    @property
    def n_expanded(self) -> int:
        """The number of expanded states."""
        return self.n_states if self.state_of is None else len(self.state_of)

    def states_of(self, slots: Ints) -> Ints:
        """The state of each of these slots."""
        return slots if self.state_of is None else self.state_of[slots]

    def steady_matrix(self, covariates: Mapping[str, float]) -> Matrix:
        """(slots, slots) the matrix that holds for as long as the covariates keep these values."""
        for name in covariates:
            if name not in self.covariates:
                raise ValueError(f"the transitions do not follow a covariate {name!r}")
        if lacking := [name for name in self.covariates if name not in covariates]:
            raise ValueError(
                f"the future depends on the covariate {lacking[0]!r}; "
                f"say at what value it stays, with {option('covariates')}"
            )
        held = {name: np.full(2, numbers(value, name, 0)) for name, value in covariates.items()}
        return expanded_matrix(self.weights(self.encode(Sequences(np.zeros(2), covariates=held))))

    def tables(self, states: Sequence[Any], columns: Sequence[str] | None = None) -> list[Table]:
        return [Table("transitions", states, states, self.state_matrix())]

    def state_matrix(self) -> Any:
        """(states, states) the constant matrix, dense or sparse, where the states have one."""
        kind = type(self).__name__
        raise ValueError(f"with {kind} transitions, the states have no one transition matrix")


@dataclass(frozen=True)
class PseudoTransitions(Conjugate):
    """Dirichlet(1 + counts) on each state's transitions. Forbidden ones stay forbidden.

    Transitions that vary by step get these counts at each row of an encoded `design`.
    """

    counts: Floats
    """(states, states)"""
    design: Any = None

    def _on_edges(self, owner: Transitions) -> tuple[Floats, Floats]:
        """([rows,] edges) the pseudo-counts and the log probabilities."""
        moves = owner.weights(self.design)
        logs = moves.log_weights
        logs = logs(np.arange(len(self.design))) if callable(logs) else logs
        return owner.on_edges(self.counts, moves.graph) * (logs > -np.inf), logs

    def log_density(self, owner: Transitions) -> float:
        return weighted_logs(*self._on_edges(owner))

    def statistics(self, owner: Transitions) -> Statistics:
        counts, _ = self._on_edges(owner)
        if self.design is None:
            return counts
        return owner.statistics(self.design, np.arange(len(counts)), counts)


@lru_cache(maxsize=64)
def graph_of(pattern: bytes, n_states: int) -> TransitionGraph:
    """The graph of a square array of flags. A fit asks for the same one at every step."""
    sources, targets = np.frombuffer(pattern, bool).reshape(n_states, -1).nonzero()
    return TransitionGraph(n_states, sources, targets)


def shares(counts: Array, otherwise: Floats) -> Floats:
    """Counts as distributions along the last axis, with `otherwise` where there are none."""
    totals = counts.sum(axis=-1, keepdims=True)
    return np.asarray(np.divide(counts, totals, out=otherwise.copy(), where=totals > 0))


def expanded_matrix(moves: TransitionWeights) -> Matrix:
    """(slots, slots) the sparse matrix of constant moves; of varying ones, that into row 1."""
    graph, logs = moves.graph, moves.log_weights
    chances = np.exp(logs(np.array([1]))[0] if callable(logs) else logs)
    matrix = sparse((chances, (graph.sources, graph.targets)), (graph.n_expanded, graph.n_expanded))
    matrix.eliminate_zeros()
    return matrix


def only(domain: Domain, entries: Bools) -> Domain:
    """The domain, for a parameter of which only these entries have any effect."""
    limited: Any = copy.copy(domain)
    limited.movable = lambda values: domain.movable(values) & entries
    return limited  # type: ignore[no-any-return]


def driving(data: Sequences, name: str, filler: float) -> Floats:
    """(steps,) a covariate, with `filler` if missing at a first step, which no move enters.

    A value that is there stays, since windows of one sequence must agree on the row they share.
    """
    if name not in data.covariates:
        raise ValueError(f"the transitions need the covariate {name!r}")
    column = data.covariates[name].copy()
    firsts = data.offsets[:-1]
    column[firsts[~np.isfinite(column[firsts])]] = filler
    if not (finite := np.isfinite(column)).all():
        step = int(finite.argmin())
        problem = "missing" if np.isnan(column[step]) else "infinite"
        hint = "every move needs its covariates, so fill it in, or end the sequence before it"
        raise ObservationError(step, f"the covariate {name!r} is {problem}", hint)
    return column
