"""The results of fitting a chain, with standard errors and confidence intervals."""

from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist
from typing import Any, ClassVar, NamedTuple

import numpy as np

from markovia.chain.continuous import ContinuousChain
from markovia.chain.fitting.assessment import OrderComparison
from markovia.chain.fitting.counting import StepCounts
from markovia.chain.matrices import Matrix, dense, with_diagonal
from markovia.chain.ngrams import count_table
from markovia.chain.states import States
from markovia.core.checks import tail_probability
from markovia.core.display import Table, cell_text
from markovia.core.errors import listing
from markovia.core.frames import data_frame
from markovia.core.results import FitResult
from markovia.core.types import Floats, Ints


class Intervals(NamedTuple):
    """Confidence intervals for a fitted chain: two arrays, each in the shape of its matrix."""

    lower: Floats
    upper: Floats


class _ClosedFormFit(FitResult):
    dead_ends: States
    converged = True

    @cached_property
    def notes(self) -> tuple[str, ...]:  # type: ignore[override]
        return (f"Never left in the data: {listing(self.dead_ends)}",) if self.dead_ends else ()

    def to_frame(self: Any, level: float = 0.95) -> Any:
        """A pandas frame with each transition's count, estimate, standard error and interval."""
        counts, states = dense(self.counts, "a row for every transition"), self.model.states
        is_rate = isinstance(self.model, ContinuousChain)
        sources = states if is_rate else [c[0] if len(c) == 1 else c for c in self.contexts]
        columns = {"count": counts, "estimate": self._estimates()}
        columns |= {"standard_error": self.standard_errors()}
        columns |= zip(("lower", "upper"), self.intervals(level), strict=True)
        rows, at = (np.eye(*counts.shape) < 2 - is_rate).nonzero()
        index = {"from": [sources[row] for row in rows], "to": [states[each] for each in at]}
        return data_frame({name: x[rows, at] for name, x in columns.items()}, index)

    def _summary(self, data: str) -> str:
        scores = {"log-likelihood": self.log_likelihood, "AIC": self.aic, "BIC": self.bic}
        listed = ", ".join(f"{name} {cell_text(score)}" for name, score in scores.items())
        return "\n".join([f"Fitted to {data}: {listed}", *self.notes])


@dataclass(frozen=True, eq=False, repr=False)
class ChainFit(_ClosedFormFit):
    """The result of `fit_chain`: a `FitResult`, with the transition counts behind it.

    >>> import markovia as mk
    >>> fit = mk.fit_chain("aabbaabba")
    >>> fit.counts[0], fit.standard_errors()[0], fit.n_parameters
    (array([2., 2.]), array([0.25, 0.25]), 3)
    """

    model: Any
    """A `MarkovChain`, or above order 1 a `HigherOrderChain`."""
    order: int
    dead_ends: States
    """The states that the data never leaves, whose rows are therefore not estimates."""
    orders: OrderComparison | None
    """The comparison that chose the order, if one did."""
    _statistics: StepCounts

    @cached_property
    def _table(self) -> tuple[Ints, Matrix]:
        return count_table(self._statistics.ngrams, self._statistics.counts, len(self.model.states))

    @property
    def contexts(self) -> list[States]:
        """The context of each row of `counts`: tuples of `order` states, oldest first."""
        return list(map(tuple, self.model.states.take(self._table[0]).tolist()))

    @property
    def counts(self) -> Matrix:
        """(contexts, states) how often each transition was seen; sparse if it is large."""
        return self._table[1]

    @property
    def n_transitions(self) -> float:
        """The number of steps seen after a complete context."""
        return float(self.counts.sum())

    @cached_property
    def n_observations(self) -> float:  # type: ignore[override]
        """The number of observed steps, by weight."""
        return float(self._statistics.counts.sum())

    @cached_property
    def n_parameters(self) -> int:  # type: ignore[override]
        """One fewer than the states, for the start and for each context that was left."""
        rows = int(np.count_nonzero(self.counts.sum(axis=1))) + (self.order > 0)
        return rows * (len(self.model.states) - 1)

    @cached_property
    def log_likelihood(self) -> float:  # type: ignore[override]
        """That of the data, less any step that comes straight after a missing one."""
        model, ngrams, counts = self.model, self._statistics.ngrams, self._statistics.counts
        if not self.order:
            return float(counts @ np.log(model.start[ngrams[:, 0]]))
        has_context, starts = ngrams[:, -2] >= 0, self._statistics.starts
        *context, codes = ngrams[has_context].T
        if self.order == 1:
            probabilities = model.transitions[context[0], codes]
        else:
            probabilities = model._conditionals(context[::-1], codes)
        of_starts = starts[starts > 0] @ np.log(model.start[starts > 0])
        return float(of_starts + counts[has_context] @ np.log(probabilities))

    def standard_errors(self) -> Floats:
        """(contexts, states) √(p (1 - p) / n) for the unsmoothed estimates; NaN for a dead end."""
        counts = dense(self.counts, "a standard error for every transition")
        n = counts.sum(axis=1, keepdims=True)
        with np.errstate(invalid="ignore"):
            return np.asarray(np.sqrt(counts * (n - counts) / n**3))

    def intervals(self, level: float = 0.95) -> Intervals:
        """(contexts, states) Wilson's (1927) score interval for each unsmoothed probability."""
        z = NormalDist().inv_cdf(tail_probability(level))
        counts = dense(self.counts, "an interval for every transition")
        n = counts.sum(axis=1, keepdims=True)
        others = (n - counts).clip(0)
        margin = z * z / 2 - z * np.sqrt(counts * others / np.where(n, n, 1) + z * z / 4)
        # The product of the two ends is known, which gives the smaller without cancellation.
        lower, lower_of_others = (
            np.divide(seen**2, n * (seen + margin), np.zeros(seen.shape), where=seen > 0)
            for seen in (counts, others)
        )
        return Intervals(lower, 1 - lower_of_others)

    def _estimates(self) -> Floats:
        """(contexts, states) the proportions that `standard_errors` are of."""
        counts = dense(self.counts, "a row for every transition")
        with np.errstate(invalid="ignore"):
            return np.asarray(counts / counts.sum(axis=1, keepdims=True))

    def _sections(self) -> list[str | Table]:
        summary = self._summary(f"{self.n_transitions:,.12g} transitions")
        return [*(self.orders._sections() if self.orders else ()), *self.model._sections(), summary]

    def __repr__(self) -> str:
        return f"ChainFit(order={self.order}, log_likelihood={self.log_likelihood})"


@dataclass(frozen=True, eq=False)
class ContinuousFit(_ClosedFormFit):
    """The result of `fit_continuous_chain`: a `FitResult`, with the jumps and exposure behind it.

    For `snapshots`, the `counts` and `n_observations` are of the intervals between them, and
    `exposure` is an expectation. `unbounded` then marks any rate whose estimate is infinite.

    >>> import markovia as mk
    >>> fit = mk.fit_continuous_chain("aba", times=[0, 8, 10], until=12)
    >>> fit.exposure, fit.standard_errors()[0], fit.n_parameters
    (array([10.,  2.]), array([nan, 0.1]), 2)
    """

    model: ContinuousChain
    counts: Matrix
    """(states, states) the jumps seen; sparse if it is large."""
    exposure: Floats
    """(states,) the time spent in each."""
    log_likelihood: float
    """Of the jumps and their times, given each sequence's first state."""
    dead_ends: States
    """The states that the data never leaves. They are absorbing."""
    n_parameters: int
    """The rates out of every state in which time was spent."""
    n_observations: float
    """The number of jumps by weight (Volinsky and Raftery, 2000), or 1 if there is none."""
    snapshots: ClassVar[bool] = False
    """Whether the rows were taken as snapshots, and not as jumps."""

    def standard_errors(self) -> Floats:
        """(states, states) √jumps / exposure; NaN on the diagonal, and where no time was spent."""
        counts = dense(self.counts, "a standard error for every rate")
        with np.errstate(invalid="ignore"):
            return np.asarray(with_diagonal(np.sqrt(counts) / self.exposure[:, None], np.nan))

    def intervals(self, level: float = 0.95) -> Intervals:
        """(states, states) Garwood's (1936) Poisson interval for each rate; NaN on the diagonal."""
        from scipy.special import gammainccinv, gammaincinv

        counts, tail = dense(self.counts, "an interval for every rate"), tail_probability(level)
        with np.errstate(divide="ignore", invalid="ignore"):
            lower = np.where(counts > 0, gammaincinv(counts, tail) / self.exposure[:, None], 0)
            upper = gammainccinv(counts + 1, tail) / self.exposure[:, None]
        return Intervals(with_diagonal(lower, np.nan), with_diagonal(upper, np.nan))

    def _estimates(self) -> Floats:
        return dense(self.model.rates, "a row for every transition")

    def _sections(self) -> list[str | Table]:
        rows = "intervals between snapshots" if self.snapshots else "exactly timed jumps"
        time, unit = cell_text(self.exposure.sum()), self.model.unit
        span = f"{time} {unit}s" if unit else f"a time of {time}, in the unit of the times"
        data = f"{self.counts.sum():,.12g} {rows} in {span}"
        return [*self.model._sections(), self._summary(data)]
