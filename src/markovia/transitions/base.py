"""`Transitions`, the protocol of a transition operator, and what the operators share."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from typing import Any, Self

import numpy as np

from markovia.chain.matrices import Matrix, dense, sparse, transition_matrix
from markovia.chain.simulation import walk
from markovia.core.checks import require, whole_number
from markovia.core.errors import ObservationError
from markovia.core.logs import log
from markovia.core.parameters import Frozen, Parametric
from markovia.core.priors import PseudoCountPrior, weight_per_distribution, weighted_logs
from markovia.core.statistics import Statistics
from markovia.core.types import Array, Bools, Floats, Ints
from markovia.data import Sequences
from markovia.data.covariates import numeric_covariate, resolve_covariates
from markovia.data.tables.table import matching
from markovia.engine import TransitionGraph, TransitionWeights
from markovia.engine.sampling import sample_walk
from markovia.engine.trellis import Summarise

MAX_EDGES = 5_000_000
"""The most transitions between the expanded states of an operator."""
MAX_AGES = 20_000
"""The most ages of a sojourn that an HSMM distinguishes in one state."""
COVARIATES_HINT = (
    "every transition needs its covariates, so fill it in, or end the sequence before it"
)
_PRIOR_ROWS = 32
"""The steps of the data at which a prior on time-varying transitions is placed."""


class Transitions(Parametric):
    """A transition operator: a model of how the hidden state changes.

    A subclass passes its constructor's arguments to `super().__init__`, and names those that are
    parameters in `domains`. Then it defines one of these sets of methods:

    - for a constant matrix, `state_matrix` and `update`;
    - for any graph of transitions, `weights` and `m_step`; if they vary with the step, also
      `encode` and `statistics`; and if they have memory, `state_of` and `log_start`.

    An operator with memory is a first-order chain on *expanded states*, several to a state.

    >>> import markovia as mk
    >>> class Switching(mk.Transitions):
    ...     def __init__(self, rate):
    ...         super().__init__(n_states=2, rate=rate)
    ...     def domains(self):
    ...         return {"rate": mk.domains.UNIT}
    ...     def state_matrix(self):
    ...         return [[1 - self.rate, self.rate], [self.rate, 1 - self.rate]]
    ...     def update(self, counts):
    ...         return {"rate": 1 - counts.trace() / counts.sum()}
    >>> mk.HMM(0, Switching(1), mk.Poisson([1, 5])).sample(4).states
    array([0, 1, 0, 1])
    """

    n_states: int
    covariates: tuple[str, ...] = ()
    """The covariates that `encode` reads."""
    lags: int = 0
    """How many earlier rows `encode` reads."""
    state_of: Ints | None = None
    """(expanded states,) the state of each, ascending; None if the states are not expanded."""
    is_continuous = False
    """Whether the transitions follow the time between two rows, so that no step is absent."""
    has_transition_counts = True
    """Whether a count of transitions between two states, as in a prior, has a meaning."""

    def __init__(self, n_states: int, **attributes: Any) -> None:
        """Store the attributes. Those that `domains` names become arrays of floats."""
        vars(self).update(attributes, n_states=whole_number(n_states, "n_states", 1))
        arrays = {name: np.array(attributes[name], np.float64) for name in self.domains()}
        for name, domain in self.domains().items():
            (low, high), values = domain.limits, arrays[name]
            require((values >= low) & (values <= high), values, name, f"from {low} to {high}")
        self._set(**attributes | arrays)

    # A constant matrix.

    def state_matrix(self) -> Any:
        """(states, states) the transition matrix, dense or sparse, if one holds at every step."""
        kind = type(self).__name__
        raise ValueError(f"with {kind} transitions, the states have no one transition matrix")

    def update(self, counts: Floats) -> dict[str, Any]:
        """The M step: parameters by name, from the (states, states) expected transition counts."""
        raise NotImplementedError(f"to be fitted, {type(self).__name__} needs update or m_step")

    # Any graph. The defaults serve a constant matrix.

    def encode(self, data: Sequences) -> Any:
        """A row for each step, of what the transitions depend on; it must not use parameters."""
        return None

    def weights(self, encoded: Any) -> TransitionWeights:
        """The graph and its log probabilities: (edges,), or a function of rows: (rows, edges)."""
        return self._weights

    def statistics(self, encoded: Any, rows: Ints, counts: Floats) -> Statistics:
        """Sufficient statistics, from the (rows, edges) expected transitions into these rows."""
        return None

    def counter(self, encoded: Any) -> tuple[Summarise, Callable[[Statistics], Statistics]]:
        """What an E step makes of each block's counts, and then of the sum of those results.

        It lets an operator put off work that is the same for every block.
        """
        return partial(self.statistics, encoded), lambda total: total

    def m_step(self, statistics: Statistics, frozen: Frozen) -> Self:
        """The M step, from each edge's expected count, or the sum of `statistics` if they vary.

        It need not improve for certain. A step that lowers the likelihood is halved.
        """
        estimates = self.update(count_matrix(self._matrix, statistics))
        return self._rebuilt(self.with_frozen(estimates, frozen), {})

    def log_start(self, start: Floats) -> Floats:
        """(..., expanded states) from the (..., states) distribution of the first state."""
        return log(start)

    @cached_property
    def _matrix(self) -> Floats:
        name = f"the state_matrix of {type(self).__name__}"
        matrix = dense(transition_matrix(self.state_matrix(), name), name)
        if len(matrix) != self.n_states:
            raise ValueError(f"{name} has {len(matrix)} rows, for {self.n_states} states")
        return matrix

    @cached_property
    def _weights(self) -> TransitionWeights:
        allowed = self._matrix > 0
        graph = graph_of(allowed.tobytes(), self.n_states)
        return TransitionWeights(graph, np.log(self._matrix[allowed]))

    # What follows from those. A subclass seldom changes any of it.

    @property
    def n_expanded(self) -> int:
        """The number of expanded states."""
        return self.n_states if self.state_of is None else len(self.state_of)

    def states_of(self, expanded: Ints) -> Ints:
        """The state of each of these expanded states."""
        return expanded if self.state_of is None else self.state_of[expanded]

    def shared(self) -> tuple[str, ...]:
        """The parameters that all states share: by default, those that are single numbers."""
        return tuple(name for name, values in self._own_parameters().items() if not values.ndim)

    def sample(
        self, start: Floats, steps: int, rng: np.random.Generator, covariates: Mapping[str, Floats]
    ) -> Ints:
        """(steps,) the states of one simulated sequence."""
        blank = Sequences(np.broadcast_to(0, steps), covariates=covariates)
        weights, log_start = self.weights(self.encode(blank)), self.log_start(start)
        if callable(weights.log_weights):
            return self.states_of(sample_walk(weights, log_start, steps, rng))
        return self.states_of(walk(expanded_matrix(weights), np.exp(log_start), steps, rng))

    def steady_matrix(self, covariates: Mapping[str, float]) -> Matrix:
        """The matrix on the expanded states, for as long as the covariates keep these values."""
        values, rows = self.steady_covariates(covariates), 2 + self.lags
        held = {name: np.full(rows, value) for name, value in values.items()}
        encoded = self.encode(Sequences(np.zeros(rows), covariates=held))
        return expanded_matrix(self.weights(encoded[self.lags :] if self.lags else encoded))

    def steady_covariates(self, given: Any) -> dict[str, Array]:
        """One value for each covariate, at which it is to stay."""
        need = "the future depends on the covariate"
        values = resolve_covariates(given, self.covariates, (), need)
        for name in given if isinstance(given, Mapping) else ():
            if not matching(str(name), self.covariates):
                raise ValueError(f"the transitions do not follow a covariate {name!r}")
        return values

    def score(self, statistics: Statistics) -> dict[str, Floats]:
        """The gradient of Σ expected transitions × log probabilities, in each parameter's shape.

        It is optional, as that of a family is. `statistics` are as in `m_step`.
        """
        raise NotImplementedError

    def separated(self, statistics: Statistics) -> Bools:
        """(states,) whose coefficients the likelihood alone would send to infinity."""
        return np.zeros(self.n_states, bool)

    @property
    def n_distributions(self) -> int:
        """The number of distributions of the next state that are learned separately."""
        return self.n_expanded

    def prior_from(self, counts: Floats, encoded: Any) -> PseudoCountPrior:
        """The prior of these (states, states) pseudo-counts, for data like `encoded`."""
        if not callable(self.weights(encoded).log_weights):
            return PseudoTransitions(counts)
        design = encoded[np.linspace(0, len(encoded) - 1, _PRIOR_ROWS).astype(np.int64)]
        return PseudoTransitions(counts / len(design), design)

    def weak_prior(self, encoded: Any, weight: float) -> PseudoCountPrior:
        """The default prior: about `weight` transitions out of each state, spread evenly."""
        graph, allowed = self.weights(encoded).graph, np.zeros((self.n_states,) * 2)
        allowed[self.states_of(graph.sources), self.states_of(graph.targets)] = 1
        counts = allowed / allowed.sum(axis=1, keepdims=True)
        counts *= weight_per_distribution(weight, self.n_distributions)
        return self.prior_from(counts, encoded)

    def _edge_counts(self, counts: Floats, graph: TransitionGraph) -> Floats:
        """(edges,) from (states, states) pseudo-counts."""
        return counts[self.states_of(graph.sources), self.states_of(graph.targets)]


@dataclass(frozen=True)
class PseudoTransitions(PseudoCountPrior):
    """Dirichlet(1 + counts) on each state's transitions. Forbidden ones stay forbidden.

    Transitions that vary by step get these counts at each row of an encoded `design`.
    """

    counts: Floats
    """(states, states)"""
    design: Any = None

    def _on_edges(self, operator: Transitions) -> tuple[Floats, Floats]:
        """([rows,] edges) the pseudo-counts and the log probabilities."""
        weights = operator.weights(self.design)
        logs = weights.log_weights
        logs = logs(np.arange(len(self.design))) if callable(logs) else logs
        return operator._edge_counts(self.counts, weights.graph) * (logs > -np.inf), logs

    def log_density(self, component: Transitions) -> float:
        return float(weighted_logs(*self._on_edges(component)).sum())

    def statistics(self, component: Transitions) -> Statistics:
        counts, _ = self._on_edges(component)
        if self.design is None:
            return counts
        return component.statistics(self.design, np.arange(len(counts)), counts)


@lru_cache(maxsize=64)
def graph_of(pattern: bytes, n_states: int) -> TransitionGraph:
    """The graph of a square array of flags. A fit asks for the same one at every iteration."""
    sources, targets = np.frombuffer(pattern, bool).reshape(n_states, -1).nonzero()
    return TransitionGraph(n_states, sources, targets)


def count_matrix(matrix: Floats, edge_counts: Floats) -> Floats:
    """The counts of a matrix's positive entries, in its shape."""
    if edge_counts.size == matrix.size:
        return edge_counts.reshape(matrix.shape)
    counts = np.zeros(matrix.shape)
    counts[matrix > 0] = edge_counts
    return counts


def proportions(counts: Array, otherwise: Floats) -> Floats:
    """Counts as distributions along the last axis, with `otherwise` where there are none."""
    totals = counts.sum(axis=-1, keepdims=True)
    return np.asarray(np.divide(counts, totals, out=otherwise.copy(), where=totals > 0))


def expanded_matrix(weights: TransitionWeights) -> Matrix:
    """The sparse transition matrix on the expanded states; if it varies, the one into row 1."""
    graph, logs = weights.graph, weights.log_weights
    entries = np.exp(logs(np.array([1]))[0] if callable(logs) else logs)
    matrix = sparse((entries, (graph.sources, graph.targets)), (graph.n_expanded, graph.n_expanded))
    matrix.eliminate_zeros()
    return matrix


def covariate_column(data: Sequences, name: str, filler: float) -> Floats:
    """(steps,) a covariate, with `filler` if missing at a first step, which no transition enters.

    A value that is there is kept, since two slices of a sequence must agree on a row they share.
    """
    if name not in data.covariates:
        raise ValueError(f"the transitions need the covariate {name!r}")
    column = numeric_covariate(name, data.covariates[name]).copy()
    firsts = data.offsets[:-1]
    column[firsts[~np.isfinite(column[firsts])]] = filler
    if not (finite := np.isfinite(column)).all():
        step = int(finite.argmin())
        problem = "missing" if np.isnan(column[step]) else "infinite"
        raise ObservationError(step, f"the covariate {name!r} is {problem}", COVARIATES_HINT)
    return column
