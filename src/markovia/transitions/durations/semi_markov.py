"""The hidden semi-Markov model (HSMM), as a first-order chain on expanded states.

An expanded state is a state and the age of the sojourn in it (Langrock and Zucchini, 2011). At each
age the sojourn ends with some probability, its hazard, or continues. So the last sojourn is
right-censored, and each path of states is one path of expanded states, which keeps Viterbi exact.
"""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, Self

import numpy as np

from markovia.chain.matrices import dense, transition_matrix
from markovia.core.checks import probabilities as distributions
from markovia.core.checks import whole_number
from markovia.core.display import Table
from markovia.core.domains import SIMPLEX, Domain, restricted
from markovia.core.logs import log, log_gradient
from markovia.core.parameters import Frozen
from markovia.core.statistics import Statistics
from markovia.core.types import Bools, Floats, Ints
from markovia.engine import TransitionGraph, TransitionWeights
from markovia.transitions.base import MAX_AGES, MAX_EDGES, Transitions, proportions


class _Expansion(NamedTuple):
    """The expanded states, and their edges: first one from each to the next age, then the jumps."""

    state_of: Ints
    ages: Ints
    """(expanded states,) from 0."""
    leaving: Ints
    """(jump edges,) the expanded state that each leaves."""
    entered: Ints
    """(jump edges,) the state that each enters."""
    graph: TransitionGraph


@lru_cache(maxsize=16)
def _expand(pattern: bytes, n_ages: tuple[int, ...]) -> _Expansion:
    sizes, jumps = np.array(n_ages), np.frombuffer(pattern, bool).reshape(len(n_ages), -1)
    state_of, firsts = np.repeat(np.arange(len(sizes)), sizes), sizes.cumsum() - sizes
    expanded = np.arange(len(state_of))
    ages = expanded - firsts[state_of]
    older = expanded + (ages + 1 < sizes[state_of])
    leaving, entered = jumps[state_of].nonzero()
    edges = np.append(expanded, leaving), np.append(older, firsts[entered])
    graph = TransitionGraph(len(expanded), *edges, max_duration=max(n_ages))
    return _Expansion(state_of, ages, leaving, entered, graph)


def log_hazards(log_masses: Floats, log_beyond: Floats | float) -> tuple[Floats, Floats]:
    """(..., ages) the log probabilities that a sojourn ends, and that it continues, at each age.

    From the log probability of each sojourn time, and (..., 1) that of all longer ones.
    """
    beyond = np.broadcast_to(log_beyond, (*log_masses.shape[:-1], 1))
    backwards = np.concatenate((beyond, log_masses[..., ::-1]), axis=-1)
    log_survival = np.logaddexp.accumulate(backwards, axis=-1)[..., ::-1]
    is_reached = log_survival[..., :-1] > -np.inf
    reached = np.where(is_reached, log_survival[..., :-1], 0)
    return np.where(is_reached, log_masses - reached, 0), log_survival[..., 1:] - reached


class Durations(Transitions):
    """Sojourns of random length, with a jump to another state after each.

    The first sojourn begins at the first step, and the last may continue after the data ends.
    """

    jumps: Floats
    """(states, states) the embedded chain. A state with a 1 on the diagonal is absorbing."""
    has_transition_counts = False
    _prior_lengths = np.array([0.5])
    """The probability of each length of a pseudo-sojourn; the rest are censored after those."""
    _leaves: Bools
    _expansion: _Expansion
    _weights: TransitionWeights

    def _set_jumps(self, jumps: Any) -> None:
        matrix = dense(transition_matrix(jumps, "jumps"), "jumps")
        leaves = np.count_nonzero(matrix, axis=1) > (matrix.diagonal() > 0)
        if (wrong := leaves & (matrix.diagonal() > 0)).any():
            raise ValueError(
                f"jumps[{wrong.argmax()}, {wrong.argmax()}] must be 0, since the durations say how "
                "long a state lasts; or 1, for a state that is never left"
            )
        self._set(jumps=matrix, n_states=len(matrix), _leaves=leaves)

    def _set_hazards(self, ends: Floats, continues: Floats, n_ages: Ints) -> None:
        """From `log_hazards` (states, any). A state's oldest age leads to itself."""
        allowed = (self.jumps > 0) & self._leaves[:, None]
        n_ages = np.where(self._leaves, n_ages, 1)
        _check_size(n_ages, allowed)
        expansion = _expand(allowed.tobytes(), tuple(n_ages.tolist()))
        state_of, ages, leaving, entered, graph = expansion
        staying = np.where(self._leaves[state_of], continues[state_of, ages], 0)
        jumping = ends[state_of, ages][leaving] + log(self.jumps)[state_of[leaving], entered]
        weights = TransitionWeights(graph, np.minimum(np.append(staying, jumping), 0))
        self._set(state_of=state_of, _expansion=expansion, _weights=weights)

    def _fit_times(self, ended: Floats, continued: Floats, frozen: Frozen) -> dict[str, Floats]:
        """The M step, from the expected sojourns that ended and continued, (states, ages)."""
        raise NotImplementedError

    def _score_times(self, ended: Floats, continued: Floats) -> dict[str, Floats]:
        """The gradient in the parameters of the sojourn times, from the same counts."""
        raise NotImplementedError

    def log_start(self, start: Floats) -> Floats:
        return np.where(self._expansion.ages == 0, log(start)[..., self.state_of], -np.inf)

    def _counts(self, statistics: Statistics) -> tuple[Floats, Floats, Floats]:
        """The expected jumps (states, states), and the sojourns that ended and continued."""
        (state_of, ages, leaving, entered, _), count = self._expansion, self.n_states
        staying, jumping = np.split(statistics, [len(ages)])
        jumps = np.bincount(state_of[leaving] * count + entered, jumping, count**2)
        ended, continued = np.zeros((2, count, ages.max() + 1))
        ended[state_of, ages] = np.bincount(leaving, jumping, len(ages))
        continued[state_of, ages] = staying * self._leaves[state_of]
        return np.asarray(jumps, np.float64).reshape(count, count), ended, continued

    def m_step(self, statistics: Statistics, frozen: Frozen) -> Self:
        jumps, ended, continued = self._counts(statistics)
        new = self._fit_times(ended, continued, frozen) | {"jumps": proportions(jumps, self.jumps)}
        return self.replace(**self.with_frozen(new, frozen))

    def score(self, statistics: Statistics) -> dict[str, Floats]:
        jumps, ended, continued = self._counts(statistics)
        return self._score_times(ended, continued) | {"jumps": log_gradient(jumps, self.jumps)}

    @property
    def n_distributions(self) -> int:
        return self.n_states

    def _edge_counts(self, counts: Floats, graph: TransitionGraph) -> Floats:
        """Each transition to another state is a sojourn, of a length from `_prior_lengths`."""
        state_of, ages, leaving, entered, _ = self._expansion
        sojourns = counts * (1 - np.eye(self.n_states))
        ends = np.pad(self._prior_lengths, (0, ages.max() + 1))
        continues = (1 - ends.cumsum()).clip(0) * (ends > 0)
        return np.append(
            sojourns.sum(axis=1)[state_of] * continues[ages],
            sojourns[state_of[leaving], entered] * ends[ages[leaving]],
        )

    def reordered(self, order: Ints) -> Self:
        new = {name: values[order] for name, values in self._own_parameters().items()}
        jumps = np.where(self._leaves[order, None], new["jumps"][:, order], np.eye(len(order)))
        return self.replace(**new | {"jumps": proportions(jumps, np.eye(len(order)))})

    def tables(self, states: Sequence[Any], columns: Sequence[str] | None = None) -> list[Table]:
        return [
            Table(
                "jumps at the end of a sojourn", states, states, self.jumps, are_probabilities=True
            )
        ]

    def state_matrix(self) -> Any:
        raise ValueError(
            "with explicit durations a transition depends on the time spent in the state, so the "
            "states alone are no Markov chain; model.transitions.jumps is the embedded chain"
        )


def _check_size(n_ages: Any, jumps: Bools) -> None:
    """Refuse more ages than `MAX_AGES`, or than the jumps from each leave room for."""
    whole_number(int(np.max(n_ages)), "the longest duration", 1, MAX_AGES)
    edges = int((n_ages * (1 + jumps.sum(axis=1))).sum())
    whole_number(edges, "the longest duration × the allowed jumps", 1, MAX_EDGES)


def jumps_and_means(matrix: Floats) -> tuple[Floats, Floats]:
    """The embedded chain of a transition matrix, and its mean sojourn times: 2 if absorbing."""
    away = matrix - np.diag(matrix.diagonal())
    leaving = away.sum(axis=1)
    means = 1 / np.where(leaving > 0, leaving.clip(1e-300, 1), 0.5)
    return proportions(away, np.eye(len(matrix))), means


class TableDurations(Durations):
    """An HSMM whose sojourn times have any distribution, up to a longest.

    Args:
        jumps: (states, states) the next state after a sojourn. The diagonal is 0, or 1 for an
            absorbing state.
        probabilities: (states, longest) of a sojourn of 1, 2, ... steps.

    >>> import markovia as mk
    >>> shifts = TableDurations([[0, 1], [1, 0]], [[0, 0, 1], [0, 1, 0]])
    >>> mk.HMM([1, 0], shifts, mk.Poisson([1, 5])).sample(7).states
    array([0, 0, 0, 1, 1, 0, 0])
    """

    probabilities: Floats
    _hazards: tuple[Floats, Floats]

    def __init__(self, jumps: Any, probabilities: Any) -> None:
        self._set_jumps(jumps)
        table = distributions(probabilities, "probabilities", 2)
        if len(table) != self.n_states:
            raise ValueError(f"probabilities needs a row for each of the {self.n_states} states")
        longest, hazards = table.shape[1], log_hazards(log(table), -np.inf)
        self._set(probabilities=table, _hazards=hazards, _prior_lengths=np.ones(longest) / longest)
        self._set_hazards(*hazards, longest - (table > 0)[:, ::-1].argmax(axis=1))

    @classmethod
    def like(cls, matrix: Floats, longest: int) -> Self:
        """The geometric sojourn times of this matrix, mixed with a tenth of the uniform."""
        jumps, means = jumps_and_means(matrix)
        _check_size(longest, jumps > 0)
        table = (1 - 1 / means[:, None]) ** np.arange(longest)
        return cls(jumps, 0.9 * table / table.sum(axis=1, keepdims=True) + 0.1 / longest)

    @cached_property
    def means(self) -> Floats:
        """(states,) the mean sojourn time."""
        means = self.probabilities @ np.arange(1, self.probabilities.shape[1] + 1)
        return np.where(self._leaves, means, np.inf)

    def domains(self) -> dict[str, Domain]:
        return {"jumps": SIMPLEX, "probabilities": restricted(SIMPLEX, self._leaves[:, None])}

    def _fit_times(self, ended: Floats, continued: Floats, frozen: Frozen) -> dict[str, Floats]:
        """The product-limit estimate (Kaplan and Meier, 1958)."""
        hazards, width = np.exp(np.dstack(self._hazards)), ended.shape[1]
        hazards[:, :width] = proportions(np.dstack((ended, continued)), hazards[:, :width])
        table = hazards[..., 0]
        table[:, 1:] *= hazards[:, :-1, 1].cumprod(axis=1)
        return {"probabilities": np.where(self._leaves[:, None], table, self.probabilities)}

    def _score_times(self, ended: Floats, continued: Floats) -> dict[str, Floats]:
        """A hazard is the probability of an age over that of reaching it: of it or a later one."""
        table, width = self.probabilities, ended.shape[1]
        in_masses, in_survival = np.zeros((2, self.n_states, table.shape[1] + 1))
        in_masses[:, :width], in_survival[:, 1 : width + 1] = ended, continued
        in_survival[:, :width] -= ended + continued
        survival = table[:, ::-1].cumsum(axis=1)[:, ::-1]
        through_survival = log_gradient(in_survival[:, :-1], survival).cumsum(axis=1)
        return {"probabilities": log_gradient(in_masses[:, :-1], table) + through_survival}

    def tables(self, states: Sequence[Any], columns: Sequence[str] | None = None) -> list[Table]:
        lengths = range(1, self.probabilities.shape[1] + 1)
        return [
            *super().tables(states),
            Table("sojourn time", states, lengths, self.probabilities, are_probabilities=True),
        ]
