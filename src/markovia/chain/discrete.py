"""The Markov chain in discrete time."""

from math import exp, lcm, prod
from numbers import Real
from operator import matmul
from typing import Any, Self

import numpy as np

from markovia.chain import likelihood, matrices, simulation
from markovia.chain.analysis import chain_graph, mixing, powers
from markovia.chain.analysis.embedding import Embedding, nearest_generator
from markovia.chain.analysis.pagerank import DampedMatrix
from markovia.chain.base import BaseChain, as_rate, requires_named_discount
from markovia.chain.edges import edge_matrix, labelled
from markovia.chain.matrices import Matrix, normalised, transition_matrix, weight_matrix
from markovia.chain.states import Names, note_assumed_start, per_state, start_vector
from markovia.core.checks import generator, numbers, require, whole_number
from markovia.core.display import Table
from markovia.core.errors import UnknownNameError, listing
from markovia.core.labels import MISSING, Labels
from markovia.core.logs import weighted_sum
from markovia.core.notes import note, option
from markovia.core.types import Array, Data, Floats, Label, Seed
from markovia.core.value import Value
from markovia.data import as_sequences
from markovia.data.time.steps import ROW, multiple_of, step_name

MAX_STEPS = 10**100


class MarkovChain(BaseChain, Value):
    """A Markov chain in discrete time: P[i, j] is the probability that state j follows state i.

    Args:
        transitions: (states, states) probabilities whose rows sum to 1: an array, a SciPy sparse
            matrix, a labelled data frame, or {from: {to: probability}}.
        states: their names; 0, 1, ... if not given.
        start: a state, a distribution or {state: probability}; uniform if not given.
        step: the time that one transition takes, such as "1 month", or "row". Data with times is
            read on this grid, and results that are times count these steps.
        dead_ends: the positions of absorbing states that a fit saw too seldom to know that they
            are never left. Results on the long run then come with a note.

    Methods take a `start` in the same forms, and a set of states as one name or a list of them.

    >>> weather = MarkovChain([[0.5, 0.5], [1.0, 0.0]], states=["sunny", "rainy"])
    >>> weather.distribution("sunny", steps=2)
    array([0.75, 0.25])
    >>> weather.stationary().round(4)
    array([0.6667, 0.3333])
    >>> weather.hitting_times("rainy")
    array([2., 0.])
    """

    transitions: Matrix
    step: str | None
    dead_ends: tuple[int, ...] | None

    def __init__(
        self,
        transitions: Any,
        states: Names = None,
        start: Any = None,
        step: Any = None,
        dead_ends: Any = None,
    ) -> None:
        if not isinstance(transitions, DampedMatrix):
            transitions, states = labelled(transitions, states)
            transitions = transition_matrix(transitions, remedy="use MarkovChain.from_columns")
        labels = Labels.of(states, transitions.shape[0], "state")
        start = start_vector(start, labels)
        self._set(transitions=transitions, _weights=transitions, states=labels, start=start)
        ends = () if dead_ends is None else numbers(dead_ends, "dead_ends", 1).tolist()
        positions = (whole_number(int(at), "a dead end", 0, len(labels) - 1) for at in ends)
        absorbing = tuple(at for at in positions if transitions[at, at] == 1)
        self._set(step=step_name(step), dead_ends=absorbing or None)

    @classmethod
    def from_columns(cls, transitions: Any, states: Names = None, start: Any = None) -> Self:
        """From a matrix whose columns sum to 1, each giving the transitions out of one state."""
        matrix, states = labelled(transitions, states)
        transposed = weight_matrix(matrix, "transitions").T
        remedy = "the matrix has rows that sum to 1, so use MarkovChain itself"
        return cls(transition_matrix(transposed, "the transposed matrix", remedy), states, start)

    @classmethod
    def from_counts(cls, counts: Any, states: Names = None, start: Any = None) -> Self:
        """From transition counts or weights, by row. A state with an empty row is absorbing."""
        matrix, states = labelled(counts, states, allow_partial=True)
        return cls(normalised(weight_matrix(matrix, "counts")), states, start)

    @classmethod
    def from_edges(
        cls,
        edges: Any,
        states: Names = None,
        start: Any = None,
        *,
        directed: bool = True,
        damping: float = 1.0,
    ) -> Self:
        """The sparse random walk on rows of (source, target) or (source, target, weight).

        Repeated edges add up. A state with no edge out is absorbing, unless `damping` is below 1:
        then the walk teleports to `start` from there, and with probability 1 - `damping` from
        anywhere, and `stationary()` is PageRank.

        >>> web = MarkovChain.from_edges([("a", "b"), ("a", "c"), ("b", "c")], damping=0.85)
        >>> web.stationary().round(3)
        array([0.198, 0.282, 0.521])
        """
        links, labels = edge_matrix(edges, states, directed)
        if isinstance(damping, Real) and damping == 1:
            return cls.from_counts(links, labels, start)
        return cls(DampedMatrix(links, damping, start_vector(start, labels)), labels, start)

    def _from_weights(self, weights: Matrix, states: Labels, start: Floats) -> Any:
        return MarkovChain(weights, states, start, self.step)

    @property
    def _timing(self) -> str:
        return in_steps_of(self.step)

    def _sections(self) -> list[str | Table]:
        return self._tables("Markov chain", "Transitions", self.transitions)

    def _note_dead_ends(self) -> None:
        if self.dead_ends:
            names = listing(self.states[at] for at in self.dead_ends)
            note(
                f"the long run ends in {names} only because the data saw it seldom, and never saw "
                f"it left; to leave it as any other, fit with {option('dead_ends', 'restart')}"
            )

    def transition_probability(self, source: Label, target: Label) -> float:
        """The probability of one step from `source` to `target`."""
        pair = (np.array([self.states.position(state, "state")]) for state in (source, target))
        return float(self.transitions[tuple(pair)][0])

    def distribution(self, start: Any = None, steps: int = 1) -> Floats:
        """(states,) the probability of each state after `steps` steps."""
        return powers.distribution_after(self._initial(start), self.transitions, _checked(steps))

    def forecast(self, start: Any = None, steps: int = 1) -> Floats:
        """(steps + 1, states) the distribution now, in row 0, and after each step.

        With no `start` it takes the chain's own, and notes it if that is only the uniform default.
        """
        note_assumed_start(start, self.start)
        initial, matrix, steps = self._initial(start), self.transitions, _checked(steps)
        matrices.require_dense_size(steps + 1, self.n_states, "a forecast")
        powers.require_step_limit(matrix, steps)
        rows = np.empty((steps + 1, self.n_states))
        for step, row in enumerate(powers.iterates(initial, lambda row: row @ matrix, steps)):
            rows[step] = row
        rows[step + 1 :] = row
        return rows

    def power(self, steps: int) -> Matrix:
        """(states, states) the `steps`-step transition matrix; sparse if the chain is."""
        return powers.power(self.transitions, _checked(steps))

    def embedding(self) -> Embedding:
        """The generator whose transitions over one step come nearest to these, and its error."""
        return nearest_generator(matrices.dense(self.transitions, "a generator"))

    def at_interval(self, steps: float) -> "MarkovChain":
        """The chain of the states at intervals of so many steps, such as 1 / 12 of a year.

        A fraction comes from the `embedding`, with a note of its error unless there is none.

        >>> MarkovChain([[0.25, 0.75], [0, 1]], step="year").at_interval(1 / 2).transitions
        array([[0.5, 0.5],
               [0. , 1. ]])
        """
        length = numbers(steps, "the interval", 0)
        require(length > 0, length, "the interval", "above 0")
        whole, fraction = divmod(float(length), 1)
        matrix = self.power(int(whole))
        if fraction:
            matrix = matrix @ self.embedding().noted().after(fraction)
        return self.replace(transitions=matrix, step=multiple_of(self.step, float(length)))

    def limit(self, start: Any = None) -> Floats:
        """(states,) the limiting distribution; an error if periodicity prevents one."""
        average = self.long_run(start)
        limit = self._graph.periodic_limit(average, self._initial(start))
        if not np.allclose(limit, average, chain_graph.TOLERANCE, 0):
            raise ValueError(
                f"the chain has period {self.period}, and from this start its distribution has no "
                "limit; long_run() gives the average over time"
            )
        return average

    @property
    def periods(self) -> list[int]:
        """For each of `communicating_classes`, the gcd of its return times; 0 if there are none."""
        return list(self._graph.classes.periods.tolist())

    @property
    def period(self) -> int:
        """The least common multiple of the periods of the closed classes."""
        classes = self._graph.classes
        return lcm(*set(classes.periods[classes.closed].tolist()))

    @property
    def is_ergodic(self) -> bool:
        """Whether the chain is irreducible and has period 1."""
        return self.is_irreducible and self.period == 1

    def passage_distribution(self, targets: Any, start: Any = None, *, steps: int) -> Floats:
        """(steps + 1,) the distribution of the first passage time to `targets`, after step 0.

        From a target, this is the distribution of the return time.
        """
        hit = self._mask(targets, "targets")[: self.n_states].astype(np.float64)
        current, matrix, steps = self._initial(start), self.transitions, _checked(steps)
        powers.require_step_limit(matrix, steps)
        probabilities, missed = np.zeros(steps + 1), 1 - hit
        multiply = np.dot if isinstance(matrix, np.ndarray) else matmul
        for step in range(1, steps + 1):
            current = multiply(current, matrix)
            probabilities[step] = current.dot(hit)
            current *= missed
        return probabilities

    def passage_probabilities(self, targets: Any, steps: int) -> Floats:
        """(steps + 1, states) from each state, the probability of reaching `targets` by each step.

        For a rating matrix, it is the cumulative probability of default by year and rating.

        >>> MarkovChain([[0.9, 0.1], [0, 1]], ["B", "D"]).passage_probabilities("D", 2)[:, 0]
        array([0.  , 0.1 , 0.19])
        """
        hit, steps = self._mask(targets, "targets")[: self.n_states], _checked(steps)
        matrices.require_dense_size(steps + 1, self.n_states, "these probabilities")
        powers.require_step_limit(self.transitions, steps)
        rows = [hit * 1.0]
        for _ in range(steps):
            rows.append(np.where(hit, 1, self.transitions @ rows[-1]))
        return np.array(rows)

    def expected_visits(
        self, start: Any = None, steps: int | None = None, until: Any = ()
    ) -> Floats:
        """(states,) the mean number of visits, counting step 0; infinite where they never end.

        Counting stops after `steps` states have been visited, or on reaching one in `until`.
        """
        if steps is None:
            return self._graph.occupation_times(self._initial(start), self._mask(until))
        survival = 1.0 - self._mask(until)[: self.n_states]
        initial = self._initial(start) * survival
        return powers.series(initial, self.transitions, survival, _checked(steps), left=True)

    @requires_named_discount
    def expected_rewards(
        self,
        rewards: Any,
        steps: int | None = None,
        until: Any = (),
        *,
        discount_rate: float | None = None,
        discount_factor: float | None = None,
    ) -> Floats:
        """(states,) the mean total, from each state, of a reward for each visit, step 0 included.

        Args:
            steps, until: end the total, as in `expected_visits`.
            discount_rate: per step, such as 0.06 for 6%. Its factor is 1 / (1 + rate).
            discount_factor: instead of a rate; the reward of step t is multiplied by factor ** t.

        >>> annuity = MarkovChain([[1.0]])
        >>> annuity.expected_rewards([60], discount_rate=0.06)
        array([1060.])
        >>> annuity.expected_rewards([60], discount_factor=0.94)
        array([1000.])
        """
        rewards = per_state(rewards, self.states, "rewards")
        rate = as_rate(discount_rate, discount_factor, lambda factor: (1 - factor) / factor)
        if steps is None:
            return self._graph.net_reward(rewards, self._mask(until), rate) * (1 + rate)
        survival = 1.0 - self._mask(until)[: self.n_states]
        rewards, survival = rewards * survival, survival / (1 + rate)
        return powers.series(rewards, self.transitions, survival, _checked(steps), left=False)

    def spectral_gap(self) -> float:
        """1 minus the second largest modulus of an eigenvalue; 0 if the chain does not mix."""
        if self._graph.n_closed > 1 or self.period > 1:
            return 0.0
        small = self.n_states <= mixing.MAX_DENSE or not isinstance(self.transitions, DampedMatrix)
        return mixing.spectral_gap(self.transitions, self._stationary, small and self.is_reversible)

    def mixing_time(self, start: Any = None, distance: float = 0.25) -> float:
        """The steps until within this total variation `distance` of the stationary distribution.

        Without a `start`, from the worst state. Infinite if a period keeps it further away.

        >>> MarkovChain([[0.9, 0.1], [0.1, 0.9]]).mixing_time(distance=0.01)
        18
        """
        if not isinstance(distance, Real) or not 1e-12 <= distance < 1:
            raise ValueError(f"distance must be at least 1e-12 and below 1, not {distance!r}")
        initial = None if start is None else self._initial(start)
        target = self.stationary()
        if self.period > 1:
            least_distance = 1 - 1 / self.period
            if initial is not None:
                limit = self._graph.periodic_limit(target, initial)
                least_distance = np.abs(limit - target).sum() / 2
            if least_distance > distance:
                return np.inf
        return mixing.mixing_time(self.transitions, target, initial, distance)

    def entropy_rate(self) -> float:
        """The entropy of the next state given the present one, at stationarity, in nats."""
        return float(self.stationary() @ mixing.row_entropies(self.transitions))

    def log_likelihoods(self, data: Data, unknown: str = "error") -> Floats:
        """(sequences,) the log probability of each, its first state included.

        Missing and absent steps are summed over, as are unknown states with `unknown="missing"`.
        """
        sequences = as_sequences(data, step=self.step)
        codes, offsets = likelihood.encoded(sequences, self.states, unknown), sequences.offsets
        if sequences.gaps is not None or codes.min() == MISSING:
            steps = codes, likelihood.gaps_of(sequences), offsets
            state_of = np.arange(self.n_states)
            return likelihood.forward(self.transitions, self.start, steps, state_of)[0]
        factors, firsts = np.empty(len(codes)), offsets[:-1]
        if len(codes) > 1:
            factors[1:] = self.transitions[codes[:-1], codes[1:]]
        factors[firsts] = self.start[codes[firsts]]
        with np.errstate(divide="ignore"):
            return np.add.reduceat(np.log(factors, out=factors), firsts)

    def log_likelihood(self, data: Data, unknown: str = "error") -> float:
        """The weighted sum over the sequences; minus infinity if one is impossible."""
        sequences = as_sequences(data, step=self.step)
        return weighted_sum(self.log_likelihoods(sequences, unknown), sequences.weights)

    def probability(self, data: Data) -> float:
        """The probability of a short sequence, its first state included."""
        matrix, is_short = self.transitions, type(data) is list and 0 < len(data) <= 200
        if is_short and isinstance(matrix, np.ndarray):  # A plain product is faster than encoding.
            try:
                codes = [self.states.position(state, "state") for state in data]
                return float(self.start[codes[0]] * prod(map(matrix.item, codes[:-1], codes[1:])))
            except UnknownNameError:
                pass  # A missing step, or a list of sequences.
        return exp(self.log_likelihood(data))

    def predict(self, history: Data) -> Floats:
        """(states,) the probability of each next state, after one sequence."""
        codes, gaps = likelihood.encoded_history(history, self.states, self.step)
        seen = (codes >= 0).nonzero()[0]
        if not len(seen):
            return self.distribution(None, len(codes) + gaps.sum())
        steps = len(codes) - seen[-1] + gaps[seen[-1] + 1 :].sum()
        return self.distribution(self.states[codes[seen[-1]]], steps)

    def sample(self, steps: int, *, start: Any = None, seed: Seed = None) -> Array:
        """(steps,) the states of one simulated path, the first drawn from `start`.

        >>> MarkovChain([[0, 1], [1, 0]], ["on", "off"]).sample(3, start="off", seed=0).tolist()
        ['off', 'on', 'off']
        """
        return self.sample_paths(1, steps, start=start, seed=seed).reshape(-1)

    def sample_paths(
        self, count: int, steps: int, *, start: Any = None, seed: Seed = None
    ) -> Array:
        """(count, steps) the states of independent simulated paths."""
        shape, rng = (whole_number(count, "count", 1), _checked(steps)), generator(seed)
        paths = simulation.walks(self.transitions, self._initial(start), *shape, rng)
        return self.states.take(paths)


def in_steps_of(step: str | None) -> str:
    """The end of a heading, for a chain with this step."""
    return "" if step in (None, ROW) else f", in steps of {step}"


def _checked(steps: int) -> int:
    return whole_number(steps, "steps", 0, MAX_STEPS)
