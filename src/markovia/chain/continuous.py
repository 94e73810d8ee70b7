"""The Markov chain in continuous time."""

from functools import cached_property
from math import log
from typing import Any, NamedTuple

import numpy as np

from markovia.chain import matrices, simulation
from markovia.chain.analysis.uniformisation import distribution_after, matrix_after
from markovia.chain.base import BaseChain, as_rate, requires_named_discount
from markovia.chain.discrete import MarkovChain
from markovia.chain.edges import labelled
from markovia.chain.matrices import Matrix, frozen, normalised, scale_rows, with_diagonal
from markovia.chain.states import Names, per_state, start_vector
from markovia.core.checks import PRINT_ROUNDING, generator, numbers, require
from markovia.core.display import Table
from markovia.core.labels import Labels
from markovia.core.types import Array, Floats, Seed
from markovia.core.value import Value
from markovia.data.time.steps import multiple_of

MAX_JUMPS = 100_000_000


class Events(NamedTuple):
    """A path in continuous time, as `ContinuousChain.sample` gives it."""

    states: Array
    """(jumps + 1,) the states in the order in which they were entered."""
    times: Floats
    """(jumps + 1,) when each was entered; the first at 0."""


class ContinuousChain(BaseChain, Value):
    """A Markov chain in continuous time, with generator Q and exponential sojourn times.

    It has `MarkovChain`'s methods for classes, stationarity and hitting, in its rates' time unit.

    Args:
        rates: (states, states) jumps per unit time from the row's state to the column's, in any
            form that `MarkovChain` takes. The diagonal is 0, or makes each row sum to 0.
        states, start: as for `MarkovChain`.
        unit: the unit of time that the rates are per, such as "day".

    >>> machine = ContinuousChain([[-0.1, 0.1], [0.4, -0.4]], states=["up", "down"])
    >>> machine.stationary(), machine.hitting_times("down")
    (array([0.8, 0.2]), array([10.,  0.]))
    >>> machine.distribution("up", time=2).round(4)
    array([0.8736, 0.1264])
    """

    rates: Matrix
    unit: str | None
    _exit_rates: Floats

    def __init__(
        self, rates: Any, states: Names = None, start: Any = None, unit: str | None = None
    ) -> None:
        if not isinstance(unit, str | None):
            raise ValueError(f"unit must be a name, such as 'day', not {unit!r:.60}")
        rates, states = labelled(rates, states)
        generator_matrix = matrices.square_matrix(rates, "rates")
        labels = Labels.of(states, generator_matrix.shape[0], "state")
        weights = matrices.weight_matrix(with_diagonal(generator_matrix, 0), "rates")
        exit_rates, stated = weights.sum(axis=1), -generator_matrix.diagonal()
        if stated.any() and (wrong := ~_matches(stated, exit_rates)).any():
            if _matches(stated, weights.sum(axis=0)).all():
                raise ValueError("the columns of rates sum to 0, but its rows must: transpose it")
            at = int(wrong.argmax())
            raise ValueError(
                f"the rates from {labels[at]!r} sum to {exit_rates[at] - stated[at]:.6g}, not 0; "
                "a diagonal entry must be minus the rest of its row, or the whole diagonal 0"
            )
        self._set(rates=frozen(with_diagonal(weights, 0 - exit_rates)), states=labels, unit=unit)
        self._set(start=start_vector(start, labels), _weights=weights, _exit_rates=exit_rates)

    def _from_weights(self, weights: Matrix, states: Labels, start: Floats) -> Any:
        return ContinuousChain(with_diagonal(weights, 0), states, start, self.unit)

    @property
    def _timing(self) -> str:
        return f", in rates per {self.unit}" if self.unit else ""

    def _sections(self) -> list[str | Table]:
        return self._tables("Continuous-time Markov chain", "Rates", self.rates)

    @cached_property
    def jump_chain(self) -> MarkovChain:
        """The embedded discrete chain of the states entered. An absorbing state stays absorbing."""
        return MarkovChain(normalised(self._weights), self.states, self.start)

    def holding_times(self) -> Floats:
        """(states,) the mean sojourn time in each state; infinite if it is absorbing."""
        with np.errstate(divide="ignore", over="ignore"):
            return 1 / self._exit_rates

    def transition_matrix(self, time: float) -> Floats:
        """(states, states) P(t) = exp(Q t), the transition probabilities over `time`."""
        return matrix_after(self._weights, _duration(time, "time"))

    def at_interval(self, time: float) -> MarkovChain:
        """The discrete chain of the states observed at intervals of `time`."""
        matrix = self.transition_matrix(time)
        return MarkovChain(matrix, self.states, self.start, multiple_of(self.unit, time))

    def distribution(self, start: Any = None, time: float = 1.0) -> Floats:
        """(states,) the probability of each state at `time`."""
        return distribution_after(self._initial(start), self._weights, _duration(time, "time"))

    def reached_by(self, targets: Any, start: Any = None, *, time: float) -> float:
        """The probability of having been in `targets` by `time`: the passage time's CDF."""
        hit = self._mask(targets, "targets")
        absorbed = scale_rows(self._weights, ~hit)
        later = distribution_after(self._initial(start), absorbed, _duration(time, "time"))
        return float(later @ hit)

    def limit(self, start: Any = None) -> Floats:
        """(states,) the limiting distribution. In continuous time that always exists."""
        return self.long_run(start)

    def expected_times(self, start: Any = None, until: Any = ()) -> Floats:
        """(states,) the mean time in each before reaching `until`; infinite where it has no end."""
        return self._graph.occupation_times(self._initial(start), self._mask(until))

    @requires_named_discount
    def expected_rewards(
        self,
        rewards: Any,
        until: Any = (),
        *,
        discount_rate: float | None = None,
        discount_factor: float | None = None,
    ) -> Floats:
        """(states,) the mean total, from each state, of `rewards` earned per unit time.

        Args:
            until: the states at which the total ends.
            discount_rate: compounded continuously. Its factor per unit time is exp(-rate).
            discount_factor: instead of a rate; the reward at time t is multiplied by factor ** t.

        >>> ContinuousChain([[0.0]]).expected_rewards([60], discount_rate=0.06)
        array([1000.])
        """
        rewards = per_state(rewards, self.states, "rewards")
        rate = as_rate(discount_rate, discount_factor, lambda factor: -log(factor))
        return self._graph.net_reward(rewards, self._mask(until), rate)

    def sample(self, duration: float, *, start: Any = None, seed: Seed = None) -> Events:
        """One path from time 0 until `duration`: the jump chain, with exponential sojourn times.

        >>> ContinuousChain([[0, 1], [0, 0]]).sample(100, start=0, seed=0).states
        array([0, 1])
        """
        duration, rng = _duration(duration, "duration"), generator(seed)
        jumps, means = self.jump_chain.transitions, self.holding_times()
        states, times = [simulation.walk(jumps, self._initial(start), 1, rng)], [np.zeros(1)]
        batch, far_above = 64, 2 * MAX_JUMPS
        while times[-1][-1] <= duration:
            current = (np.arange(self.n_states) == states[-1][-1]).astype(np.float64)
            # Fail early if the jump rate so far and the long-run rate both pass the limit.
            is_fast = batch == 2**20 and batch * duration > far_above * times[-1][-1]
            too_long = is_fast and self.long_run(current) @ self._exit_rates * duration > far_above
            if too_long or batch > MAX_JUMPS:
                raise ValueError(f"a path this long is above the limit of {MAX_JUMPS:,} jumps")
            path = simulation.walk(jumps, current, batch + 1, rng)
            sojourns = rng.standard_exponential(batch) * means[path[:-1]]
            states.append(path[1:])
            times.append(times[-1][-1] + sojourns.cumsum())
            batch *= 2
        entry_times = np.concatenate(times)
        kept = entry_times.searchsorted(duration, "right")
        return Events(self.states.take(np.concatenate(states)[:kept]), entry_times[:kept])


def _matches(stated: Floats, sums: Floats) -> Any:
    """Whether a diagonal matches its row sums, to within the rounding of a printed table."""
    allowed = np.maximum(PRINT_ROUNDING * sums, np.minimum(PRINT_ROUNDING, 0.05 * sums))
    return np.abs(stated - sums) <= allowed


def _duration(value: Any, name: str) -> float:
    checked = numbers(value, name, 0)
    require(checked >= 0, checked, name, "at least 0")
    return float(checked)
