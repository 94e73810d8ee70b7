"""A chain's probabilities from its counts, and how sure they are."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from math import log
from numbers import Real
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from markovia.chain.analysis.pagerank import DampedMatrix
from markovia.chain.fitting.assessment import OrderComparison, compare_orders, order_counts
from markovia.chain.fitting.counting import StepCounts, as_counts
from markovia.chain.fitting.ngrams import MAX_DENSE_CELLS, are_complete, count_table
from markovia.chain.higher_order import HigherOrderChain, checked_smoothing
from markovia.chain.matrices import Matrix, dense, normalised, require_room, sparse
from markovia.chain.model import MarkovChain
from markovia.chain.structure import States
from markovia.core.display import Displayed, Table, cell_text
from markovia.core.errors import UnknownNameError, listing
from markovia.core.notes import note, option
from markovia.core.types import Data, Floats, Ints, Label

DEAD_END_RULES = ("stay", "restart")


class Intervals(NamedTuple):
    """The ends of a confidence interval for each entry of a table."""

    lower: Floats
    upper: Floats


def tail_of(level: float) -> float:
    """The probability beyond each end of an interval."""
    if not isinstance(level, Real) or not 0 < level < 1:
        raise ValueError(f"level must be between 0 and 1, such as 0.95, not {level!r}")
    return (1 - float(level)) / 2


@dataclass(frozen=True, eq=False, repr=False)
class ChainFit(Displayed):
    """A fitted chain, and the evidence for it. `fit_chain` has an example."""

    model: Any
    """A `MarkovChain`, or above order 1 a `HigherOrderChain`."""
    order: int
    dead_ends: States
    """The states that the data never leaves, whose rows are therefore not estimates."""
    orders: OrderComparison | None
    """The comparison that chose the order, if one did."""
    _counted: StepCounts

    @cached_property
    def _table(self) -> tuple[Ints, Matrix]:
        return count_table(self._counted.windows, self._counted.totals, len(self.model.states))

    @property
    def contexts(self) -> list[States]:
        """What comes before each row of `counts`: tuples of `order` states, oldest first."""
        return list(map(tuple, self.model.states.take(self._table[0]).tolist()))

    @property
    def counts(self) -> Matrix:
        """(contexts, states) how often each transition was seen; sparse if it is large."""
        return self._table[1]

    @property
    def n_transitions(self) -> float:
        """The steps seen with a whole context before them."""
        return float(self.counts.sum())

    @cached_property
    def log_likelihood(self) -> float:
        """The model's score on its data, less any step that comes straight after a missing one."""
        model, windows, totals = self.model, self._counted.windows, self._counted.totals
        if not self.order:
            return float(totals @ np.log(model.start[windows[:, 0]]))
        moved, starts = windows[:, -2] >= 0, self._counted.starts
        *earlier, codes = windows[moved].T
        if self.order == 1:
            chances = model.transitions[earlier[0], codes]
        else:
            chances = model._chances(earlier[::-1], codes)
        opening = starts[starts > 0] @ np.log(model.start[starts > 0])
        return float(opening + totals[moved] @ np.log(chances))

    @property
    def n_parameters(self) -> int:
        """One fewer than the states, for the start and for each context that was left."""
        rows = int(np.count_nonzero(self.counts.sum(axis=1))) + (self.order > 0)
        return rows * (len(self.model.states) - 1)

    @property
    def aic(self) -> float:
        """Akaike's criterion; lower is better."""
        return 2 * self.n_parameters - 2 * self.log_likelihood

    @property
    def bic(self) -> float:
        """The Bayesian information criterion; lower is better."""
        return self.n_parameters * log(self._counted.totals.sum()) - 2 * self.log_likelihood

    @property
    def standard_errors(self) -> Floats:
        """(contexts, states) those of the unsmoothed estimates; NaN for a dead end."""
        counts = dense(self.counts, "a standard error for every transition")
        totals = counts.sum(axis=1, keepdims=True)
        with np.errstate(invalid="ignore"):
            return np.asarray(np.sqrt(counts * (totals - counts) / totals**3))

    def intervals(self, level: float = 0.95) -> Intervals:
        """(contexts, states) Wilson's score interval for each probability, from the raw counts."""
        z = NormalDist().inv_cdf(tail_of(level))
        counts = dense(self.counts, "an interval for every transition")
        totals = counts.sum(axis=1, keepdims=True)
        others = (totals - counts).clip(0)
        reach = z * z / 2 - z * np.sqrt(counts * others / np.where(totals, totals, 1) + z * z / 4)
        # The product of the two ends is known, which gives the nearer one without cancellation.
        lower, gap = (
            np.divide(seen**2, totals * (seen + reach), np.zeros(seen.shape), where=seen > 0)
            for seen in (counts, others)
        )
        return Intervals(lower, 1 - gap)

    def _sections(self) -> list[str | Table]:
        scores = {"log-likelihood": self.log_likelihood, "AIC": self.aic, "BIC": self.bic}
        summary = f"Fitted to {self.n_transitions:,.12g} transitions: " + ", ".join(
            f"{name} {cell_text(score)}" for name, score in scores.items()
        )
        if self.dead_ends:
            summary += f"\nNever left in the data: {listing(self.dead_ends)}"
        return [*(self.orders._sections() if self.orders else ()), *self.model._sections(), summary]

    def __repr__(self) -> str:
        return f"ChainFit(order={self.order}, log_likelihood={self.log_likelihood})"


def fit_chain(
    data: Data,
    order: int | str = 1,
    *,
    states: Iterable[Label] | None = None,
    smoothing: float = 0.0,
    dead_ends: str | None = None,
    max_order: int | None = None,
) -> ChainFit:
    """Estimate a chain from one sequence of states or many, by maximum likelihood.

    No transition is counted from one sequence into the next, or across a missing step.

    Args:
        order: how many earlier steps the next one depends on, or "bic" to choose.
        states: every state, in order; by default those seen, sorted.
        smoothing: added to every count, so that nothing is impossible; 1 is Laplace's rule.
        dead_ends: what a state does if the data never leaves it and there is no smoothing:
            "stay" for ever, or "restart" as a new sequence would. If not given it stays, and a
            warning says so.
        max_order: the highest order that "bic" considers, as in `compare_orders`.

    >>> fit = fit_chain(["sun", "sun", "rain", "sun", "sun", "sun"])
    >>> fit.model.states, fit.model.transitions.tolist()
    (('rain', 'sun'), [[0.0, 1.0], [0.25, 0.75]])
    """
    smoothing, orders = checked_smoothing(smoothing), None
    if dead_ends not in (None, *DEAD_END_RULES):
        raise UnknownNameError("rule for dead ends", dead_ends, DEAD_END_RULES)
    if isinstance(order, str):
        if order.casefold() != "bic":
            raise ValueError(f"order must be a whole number or 'bic', not {order!r}")
        data = order_counts(data, max_order, states)
        orders = compare_orders(data, data.order)
        order, states = orders.best, None
    elif max_order is not None:
        raise ValueError(f"{option('max_order')} goes with {option('order', 'bic')}")
    counted = as_counts(data, order, states)
    are_complete(counted.windows, required=True)
    count = len(counted.states)
    start = counted.starts
    if not (order and start.any()):
        start = np.bincount(counted.windows[:, -1], counted.totals, count).astype(np.float64)
    start = (start + smoothing) / (start + smoothing).sum()
    if not order:
        return ChainFit(_memoryless(counted, start), 0, (), orders, counted)
    stuck = (np.bincount(counted.windows[:, -2] + 1, minlength=count + 1)[1:] == 0).nonzero()[0]
    names, filled = tuple(counted.states[at] for at in stuck), counted
    if names and not smoothing:
        filled = _with_ways_out(counted, stuck, start if dead_ends == "restart" else None)
        if dead_ends is None:
            note(
                f"the data never leaves {listing(names)}, so the chain stays there for ever; "
                f"{option('dead_ends', 'restart')} begins a new sequence instead"
            )
    return ChainFit(_model(filled, start, smoothing), order, names, orders, counted)


def _with_ways_out(counted: StepCounts, stuck: Ints, start: Floats | None) -> StepCounts:
    """With made-up steps out of the `stuck` states: to themselves, or else as `start` says."""
    sources, targets, weights = stuck, stuck, np.ones(len(stuck))
    if start is not None:
        require_room(len(stuck), int(np.count_nonzero(start)) * (counted.order + 1), "restarting")
        sources, targets = (grid.ravel() for grid in np.meshgrid(stuck, start.nonzero()[0]))
        weights = start[targets]
    added = np.full((len(weights), counted.order + 1), -1)
    added[:, -2], added[:, -1] = sources, targets
    windows = np.concatenate((counted.windows, added))
    return replace(counted, windows=windows, totals=np.append(counted.totals, weights))


def _memoryless(counted: StepCounts, shares: Floats) -> MarkovChain:
    count = len(shares)
    if count * count <= MAX_DENSE_CELLS:
        return MarkovChain(np.tile(shares, (count, 1)), counted.states, shares)
    return MarkovChain(DampedMatrix(sparse((count, count)), 0, shares), counted.states, shares)


def _model(counted: StepCounts, start: Floats, smoothing: float) -> MarkovChain | HigherOrderChain:
    states = counted.states
    if counted.order > 1:
        return HigherOrderChain(states, counted.windows, counted.totals, start, smoothing)
    table = count_table(counted.windows, counted.totals, len(states))[1]
    if smoothing and not isinstance(table, np.ndarray):
        return MarkovChain(DampedMatrix(table, 1, prior=smoothing * len(states)), states, start)
    return MarkovChain(normalised(table + smoothing if smoothing else table), states, start)
