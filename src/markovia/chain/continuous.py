"""The Markov chain in continuous time."""

from collections.abc import Iterable
from functools import cached_property
from math import log
from typing import Any, NamedTuple

import numpy as np

from markovia.chain import simulation
from markovia.chain.analysis import uniformisation
from markovia.chain.analysis.discounting import as_rate, refusing_unnamed_discount
from markovia.chain.edges import labelled
from markovia.chain.matrices import (
    Matrix,
    frozen,
    normalised,
    scale_rows,
    square_matrix,
    weight_matrix,
    with_diagonal,
)
from markovia.chain.model import MarkovChain
from markovia.chain.questions import Questions
from markovia.chain.structure import per_state, start_vector
from markovia.core.checks import PRINT_ROUNDING, generator, numbers, require
from markovia.core.display import Table
from markovia.core.labels import Labels
from markovia.core.types import Array, Floats, Label, Seed
from markovia.core.value import Value

MAX_JUMPS = 100_000_000


class Events(NamedTuple):
    """A path in continuous time."""

    states: Array
    times: Floats
    """When each state was entered; the first at 0."""


class ContinuousChain(Questions, Value):
    """A chain that jumps between states after exponential waits.

    It answers `MarkovChain`'s questions about classes, the long run and hitting, in the time
    unit of its rates.

    Args:
        rates: (states, states) jumps per unit time from the row's state to the column's, in any
            form that `MarkovChain` takes. The diagonal is 0, or makes each row sum to 0.
        states, start: as for `MarkovChain`.

    >>> machine = ContinuousChain([[-0.1, 0.1], [0.4, -0.4]], states=["up", "down"])
    >>> machine.stationary(), machine.hitting_times("down")
    (array([0.8, 0.2]), array([10.,  0.]))
    >>> machine.distribution("up", time=2).round(4)
    array([0.8736, 0.1264])
    """

    rates: Matrix
    _moves: Matrix
    _leaving: Floats

    def __init__(
        self, rates: Any, states: Iterable[Label] | None = None, start: Any = None
    ) -> None:
        rates, states = labelled(rates, states)
        given = square_matrix(rates, "rates")
        labels = Labels.of(states, given.shape[0], "state")
        moves = weight_matrix(with_diagonal(given, np.zeros(len(labels))), "rates")
        leaving, stated = moves.sum(axis=1), -given.diagonal()
        if stated.any() and (wrong := ~_agree(stated, leaving)).any():
            if _agree(stated, moves.sum(axis=0)).all():
                raise ValueError("the columns of rates sum to 0, but its rows must: transpose it")
            at = int(wrong.argmax())
            raise ValueError(
                f"the rates from {labels[at]!r} sum to {leaving[at] - stated[at]:.6g}, not 0; "
                "a diagonal entry must be minus the rest of its row, or the whole diagonal 0"
            )
        self._set(rates=frozen(with_diagonal(moves, 0 - leaving)), _moves=moves, _leaving=leaving)
        self._set(states=labels, start=start_vector(start, labels))

    @property
    def _matrix(self) -> Matrix:
        return self._moves

    def _like(self, matrix: Matrix, states: Labels, start: Floats) -> Any:
        return ContinuousChain(with_diagonal(matrix, np.zeros(len(states))), states, start)

    def _sections(self) -> list[str | Table]:
        return self._described("Continuous-time Markov chain", "Rates", self.rates)

    @cached_property
    def jump_chain(self) -> MarkovChain:
        """Where each jump goes, whatever the wait. An absorbing state stays."""
        return MarkovChain(normalised(self._moves), self.states, self.start)

    def holding_times(self) -> Floats:
        """(states,) the mean wait in each before a jump; infinite if it is absorbing."""
        with np.errstate(divide="ignore", over="ignore"):
            return 1 / self._leaving

    def transition_matrix(self, time: float) -> Floats:
        """(states, states) P(t): the probability of being in the column's state `time` later."""
        return uniformisation.matrix_after(self._moves, _duration(time, "time"))

    def at_interval(self, time: float) -> MarkovChain:
        """The chain that is seen by looking once every `time`."""
        return MarkovChain(self.transition_matrix(time), self.states, self.start)

    def distribution(self, start: Any = None, time: float = 1.0) -> Floats:
        """(states,) the probability of each state at `time`."""
        return uniformisation.shares_after(self._from(start), self._moves, _duration(time, "time"))

    def reached_by(self, targets: Any, start: Any = None, *, time: float) -> float:
        """The probability of having been in `targets` by `time`: the passage time's CDF."""
        hit = self._marked(targets, "targets")
        stopped = scale_rows(self._moves, ~hit)
        shares = uniformisation.shares_after(self._from(start), stopped, _duration(time, "time"))
        return float(shares @ hit)

    def limit(self, start: Any = None) -> Floats:
        """(states,) what `distribution` tends to. In continuous time that always exists."""
        return self.long_run(start)

    def return_times(self) -> Floats:
        """(states,) the mean time from one entry to the next; infinite if that may not come."""
        return self._between_visits(self._leaving)

    def expected_times(self, start: Any = None, until: Any = ()) -> Floats:
        """(states,) the mean time in each before reaching `until`; infinite where it has no end."""
        return self._visits(start, until)

    @refusing_unnamed_discount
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
        gains = per_state(rewards, self.states, "rewards")
        rate = as_rate(discount_rate, discount_factor, lambda factor: -log(factor))
        return self._rewards(gains, until, rate)

    def sample(self, duration: float, start: Any = None, seed: Seed = None) -> Events:
        """One random path from time 0 until `duration`."""
        duration, rng = _duration(duration, "duration"), generator(seed)
        jumps, means = self.jump_chain.transitions, self.holding_times()
        states, times = [simulation.walk(jumps, self._from(start), 1, rng)], [np.zeros(1)]
        batch = 64
        while times[-1][-1] <= duration:
            here = (np.arange(self.n_states) == states[-1][-1]).astype(np.float64)
            # Where the pace so far and that of the long run agree, there is no need to wait.
            is_hopeless = (
                batch == 2**20
                and batch * duration > 2 * MAX_JUMPS * times[-1][-1]
                and self.long_run(here) @ self._leaving * duration > 2 * MAX_JUMPS
            )
            if is_hopeless or batch > MAX_JUMPS:
                raise ValueError(f"a path this long is above the limit of {MAX_JUMPS:,} jumps")
            path = simulation.walk(jumps, here, batch + 1, rng)
            waits = rng.standard_exponential(batch) * means[path[:-1]]
            states.append(path[1:])
            times.append(times[-1][-1] + waits.cumsum())
            batch *= 2
        moments = np.concatenate(times)
        kept = moments.searchsorted(duration, "right")
        return Events(self.states.take(np.concatenate(states)[:kept]), moments[:kept])


def _agree(stated: Floats, totals: Floats) -> Any:
    """Whether a diagonal matches its rows, to within the rounding of a printed table."""
    allowed = np.maximum(PRINT_ROUNDING * totals, np.minimum(PRINT_ROUNDING, 0.05 * totals))
    return np.abs(stated - totals) <= allowed


def _duration(value: Any, name: str) -> float:
    checked = numbers(value, name, 0)
    require(checked >= 0, checked, name, "at least 0")
    return float(checked)
