"""Explicit durations: the hidden semi-Markov model.

A slot is a state and the age of the stay in it. At each age the stay ends with some chance, its
*hazard*, or goes on. So a last stay counts as unfinished, and each path has one route through the
slots, which keeps Viterbi's answer exact.
"""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, Self

import numpy as np

from markovia.chain.matrices import dense, transition_matrix
from markovia.core.checks import probabilities as distributions
from markovia.core.checks import whole_number
from markovia.core.display import Table
from markovia.core.domains import SIMPLEX, Domain
from markovia.core.logs import log
from markovia.core.parameters import Frozen
from markovia.core.statistics import Statistics
from markovia.core.types import Bools, Floats, Ints
from markovia.engine import TransitionGraph, TransitionWeights
from markovia.transitions.base import MAX_EDGES, Transitions, only, shares

LONGEST = 20_000
"""The most ages that are told apart in one state."""


class Ages(NamedTuple):
    """The slots, and their edges: first one from each to the next age, then the jumps."""

    state_of: Ints
    ages: Ints
    """(slots,) from 0."""
    graph: TransitionGraph


@lru_cache(maxsize=16)
def _laid_out(pattern: bytes, counts: tuple[int, ...]) -> Ages:
    sizes, jumps = np.array(counts), np.frombuffer(pattern, bool).reshape(len(counts), -1)
    owners, firsts = np.repeat(np.arange(len(sizes)), sizes), sizes.cumsum() - sizes
    slots = np.arange(len(owners))
    ages = slots - firsts[owners]
    older = slots + (ages + 1 < sizes[owners])
    leaving, entered = jumps[owners].nonzero()
    edges = np.append(slots, leaving), np.append(older, firsts[entered])
    return Ages(owners, ages, TransitionGraph(len(slots), *edges, memory=max(counts)))


def hazards(log_chances: Floats, log_beyond: Floats | float) -> tuple[Floats, Floats]:
    """The log chances of ending and of going on at each age (..., ages).

    From the log probability of each duration, and (..., 1) that of all longer ones.
    """
    beyond = np.broadcast_to(log_beyond, (*log_chances.shape[:-1], 1))
    backwards = np.concatenate((beyond, log_chances[..., ::-1]), axis=-1)
    lasting = np.logaddexp.accumulate(backwards, axis=-1)[..., ::-1]
    is_reached = lasting[..., :-1] > -np.inf
    reached = np.where(is_reached, lasting[..., :-1], 0)
    return np.where(is_reached, log_chances - reached, 0), lasting[..., 1:] - reached


class Durations(Transitions):
    """Stays of random length, with a jump to another state after each.

    The first stay begins at the first step, and the last may go on after the data ends.
    """

    jumps: Floats
    """(states, states) where a stay leads. A state with a 1 on the diagonal is never left."""
    has_transition_counts = False
    _leaves: Bools
    _ages: Ages
    _moves: TransitionWeights

    def _set_jumps(self, jumps: Any) -> None:
        matrix = dense(transition_matrix(jumps, "jumps"), "jumps")
        leaves = np.count_nonzero(matrix, axis=1) > (matrix.diagonal() > 0)
        if (wrong := leaves & (matrix.diagonal() > 0)).any():
            raise ValueError(
                f"jumps[{wrong.argmax()}, {wrong.argmax()}] must be 0, since the durations say how "
                "long a state lasts; or 1, for a state that is never left"
            )
        self._set(jumps=matrix, n_states=len(matrix), _leaves=leaves)

    def _set_hazards(self, ends: Floats, goes_on: Floats, n_ages: Ints) -> None:
        """From `hazards` (states, any). A state's oldest age leads to itself."""
        allowed = (self.jumps > 0) & self._leaves[:, None]
        n_ages = np.where(self._leaves, n_ages, 1)
        check_size(n_ages, allowed)
        owners, ages, graph = laid_out = _laid_out(allowed.tobytes(), tuple(n_ages.tolist()))
        leaving, entered = graph.sources[len(ages) :], owners[graph.targets[len(ages) :]]
        staying = np.where(self._leaves[owners], goes_on[owners, ages], 0)
        jumping = ends[owners, ages][leaving] + log(self.jumps)[owners[leaving], entered]
        moves = TransitionWeights(graph, np.minimum(np.append(staying, jumping), 0))
        self._set(state_of=owners, _ages=laid_out, _moves=moves)

    def _learned(self, ended: Floats, went_on: Floats, frozen: Frozen) -> dict[str, Floats]:
        """Better durations, from the expected counts at each age, (states, ages)."""
        raise NotImplementedError

    def _stays(self, states: Sequence[Any]) -> Table:
        raise NotImplementedError

    def weights(self, encoded: Any) -> TransitionWeights:
        return self._moves

    def log_start(self, start: Floats) -> Floats:
        return np.where(self._ages.ages == 0, log(start)[self._ages.state_of], -np.inf)

    def updated(self, statistics: Statistics, frozen: Frozen) -> Self:
        (owners, ages, graph), count = self._ages, self.n_states
        staying, jumping = np.split(statistics, [len(ages)])
        leaving, entered = graph.sources[len(ages) :], owners[graph.targets[len(ages) :]]
        made = np.bincount(owners[leaving] * count + entered, jumping, count**2)
        ended, went_on = np.zeros((2, count, ages.max() + 1))
        ended[owners, ages] = np.bincount(leaving, jumping, len(ages))
        went_on[owners, ages] = staying * self._leaves[owners]
        new = self._learned(ended, went_on, frozen)
        new["jumps"] = shares(made.reshape(count, count), self.jumps)
        return self.replace(**self.restored(new, frozen))

    @property
    def n_distributions(self) -> int:
        return self.n_states

    def on_edges(self, counts: Floats, graph: TransitionGraph) -> Floats:
        """Each transition to another state is a sojourn, of a length from `_prior_lengths`."""
        owners, ages, _ = self._ages
        sojourns = counts * (1 - np.eye(self.n_states))
        ends = np.pad(self._prior_lengths, (0, ages.max() + 1))
        leaving, entered = graph.sources[len(ages) :], owners[graph.targets[len(ages) :]]
        goes_on = (1 - ends.cumsum()).clip(0) * (ends > 0)
        return np.append(
            sojourns.sum(axis=1)[owners] * goes_on[ages],
            sojourns[owners[leaving], entered] * ends[ages[leaving]],
        )

    @property
    def _prior_lengths(self) -> Floats:
        """The probability of each length of a pseudo-sojourn; the rest are censored after those."""
        return np.array([0.5])

    def reordered(self, order: Ints) -> Self:
        new = {name: each[order] for name, each in self.own_parameters().items()}
        jumps = np.where(self._leaves[order, None], new["jumps"][:, order], np.eye(len(order)))
        return self.replace(**new | {"jumps": shares(jumps, np.eye(len(order)))})

    def tables(self, states: Sequence[Any], columns: Sequence[str] | None = None) -> list[Table]:
        return [
            Table("jumps at the end of a stay", states, states, self.jumps),
            self._stays(states),
        ]

    def state_matrix(self) -> Any:
        raise ValueError(
            "with explicit durations a move depends on how long the stay has lasted, so the states "
            "alone are no Markov chain; model.transitions.jumps says where each stay leads"
        )


def check_size(n_ages: Any, jumps: Bools) -> None:
    """Refuse more ages than `LONGEST`, or than the jumps from each leave room for."""
    whole_number(int(np.max(n_ages)), "the longest duration", 1, LONGEST)
    edges = int((n_ages * (1 + jumps.sum(axis=1))).sum())
    whole_number(edges, "the longest duration × the moves between states", 1, MAX_EDGES)


def jumps_and_means(matrix: Floats) -> tuple[Floats, Floats]:
    """Where the stays of an ordinary matrix lead, and their mean lengths."""
    away = matrix - np.diag(matrix.diagonal())
    leaving = away.sum(axis=1)
    return shares(away, np.eye(len(matrix))), 1 / np.where(
        leaving > 0, leaving.clip(1e-300, 1), 0.5
    )


class TableDurations(Durations):
    """Stays whose lengths have any distribution, up to a longest.

    Args:
        jumps: (states, states) where a stay leads. The diagonal is 0, or 1 for a final state.
        probabilities: (states, longest) of a stay of 1, 2, ... steps.

    >>> import markovia as mk
    >>> shifts = TableDurations([[0, 1], [1, 0]], [[0, 0, 1], [0, 1, 0]])
    >>> mk.HMM([1, 0], shifts, mk.Poisson([1, 5])).sample(7).states
    array([0, 0, 0, 1, 1, 0, 0])
    """

    probabilities: Floats

    def __init__(self, jumps: Any, probabilities: Any) -> None:
        self._set_jumps(jumps)
        table = distributions(probabilities, "probabilities", 2)
        if len(table) != self.n_states:
            raise ValueError(f"probabilities needs a row for each of the {self.n_states} states")
        self._set(probabilities=table)
        self._set_hazards(*self._hazards, table.shape[1] - (table > 0)[:, ::-1].argmax(axis=1))

    @classmethod
    def like(cls, matrix: Floats, longest: int) -> Self:
        """Much like this ordinary matrix, with every duration given a fair chance."""
        jumps, means = jumps_and_means(matrix)
        check_size(longest, jumps > 0)
        table = (1 - 1 / means[:, None]) ** np.arange(longest)
        return cls(jumps, 0.9 * table / table.sum(axis=1, keepdims=True) + 0.1 / longest)

    @cached_property
    def means(self) -> Floats:
        """(states,) the mean length of a stay."""
        means = self.probabilities @ np.arange(1, self.probabilities.shape[1] + 1)
        return np.where(self._leaves, means, np.inf)

    @property
    def _prior_lengths(self) -> Floats:
        return np.full(self.probabilities.shape[1], 1 / self.probabilities.shape[1])

    @cached_property
    def _hazards(self) -> tuple[Floats, Floats]:
        return hazards(log(self.probabilities), -np.inf)

    def domains(self) -> dict[str, Domain]:
        return {"jumps": SIMPLEX, "probabilities": only(SIMPLEX, self._leaves[:, None])}

    def _learned(self, ended: Floats, went_on: Floats, frozen: Frozen) -> dict[str, Floats]:
        """Kaplan and Meier's estimate."""
        chances, width = np.exp(np.dstack(self._hazards)), ended.shape[1]
        chances[:, :width] = shares(np.dstack((ended, went_on)), chances[:, :width])
        table = chances[..., 0]
        table[:, 1:] *= chances[:, :-1, 1].cumprod(axis=1)
        return {"probabilities": np.where(self._leaves[:, None], table, self.probabilities)}

    def _stays(self, states: Sequence[Any]) -> Table:
        lengths = range(1, self.probabilities.shape[1] + 1)
        return Table("the length of a stay", states, lengths, self.probabilities)
