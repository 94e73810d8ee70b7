"""The maximum-likelihood estimate of a chain: transition counts, normalised by context."""

from dataclasses import replace

import numpy as np

from markovia.chain.analysis.pagerank import DampedMatrix
from markovia.chain.discrete import MarkovChain
from markovia.chain.fitting.assessment import compare_orders, order_counts
from markovia.chain.fitting.counting import StepCounts, as_counts
from markovia.chain.fitting.results import ChainFit
from markovia.chain.higher_order import HigherOrderChain, checked_smoothing
from markovia.chain.journeys import as_journeys
from markovia.chain.matrices import Matrix, normalised, require_dense_size, sparse
from markovia.chain.ngrams import MAX_DENSE_CELLS, are_complete, count_table
from markovia.chain.states import Names
from markovia.core import progress
from markovia.core.errors import UnknownNameError, listing
from markovia.core.notes import note, option
from markovia.core.types import Bools, Data, Floats, Ints

DEAD_END_RULES = ("stay", "restart")
BY_CHANCE = 0.01


@progress.shown("Fitting")
def fit_chain(
    data: Data,
    order: int | str = 1,
    *,
    states: Names = None,
    smoothing: float = 0.0,
    dead_ends: str | None = None,
    max_order: int | None = None,
) -> ChainFit:
    """Estimate a chain from one sequence of states or many, by maximum likelihood.

    No transition is counted from one sequence into the next, or across a missing step. A row
    that is absent from regular times is a missing step, and the model keeps their `step`.
    Values such as "search > email > buy" are each a sequence.

    Args:
        order: how many earlier steps the next one depends on, or "bic" to choose.
        states: every state, in order; by default those seen, sorted.
        smoothing: a pseudo-count for every transition, so none is impossible; 1 is Laplace's rule.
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
    if (journeys := as_journeys(data, states=states)) is not None:
        note("each value is a path, such as a > b, so it is taken as a sequence of its own")
        data = journeys
    if isinstance(order, str):
        if order.casefold() != "bic":
            raise ValueError(f"order must be a whole number or 'bic', not {order!r}")
        data = order_counts(data, max_order, states)
        orders = compare_orders(data, data.order)
        order, states = orders.best, None
    elif max_order is not None:
        raise ValueError(f"{option('max_order')} goes with {option('order', 'bic')}")
    counted = as_counts(data, order, states)
    are_complete(counted.ngrams, required=True)
    n_states, start = len(counted.states), counted.starts
    if not (order and start.any()):
        start = np.bincount(counted.ngrams[:, -1], counted.counts, n_states).astype(np.float64)
    start = (start + smoothing) / (start + smoothing).sum()
    if not order:
        return ChainFit(_model(counted, start, smoothing), 0, (), orders, counted)
    dead = (np.bincount(counted.ngrams[:, -2] + 1, minlength=n_states + 1)[1:] == 0).nonzero()[0]
    names, completed = tuple(counted.states[at] for at in dead), counted
    if names and not smoothing:
        completed = _with_exits(counted, dead, start if dead_ends == "restart" else None)
        if dead_ends is None:
            note(
                f"the data never leaves {listing(names)}, so the chain stays there for ever; "
                f"{option('dead_ends', 'restart')} begins a new sequence instead"
            )
    model = _model(completed, start, smoothing)
    is_unruled = names and not smoothing and dead_ends is None and isinstance(model, MarkovChain)
    if is_unruled and len(rare := dead[are_rare(counted, dead)]):
        model = model.replace(dead_ends=rare)
    return ChainFit(model, order, names, orders, counted)


def are_rare(counted: StepCounts, dead: Ints) -> Bools:
    """Which of the `dead` ends may have come only at the ends of sequences by chance."""
    seen = np.bincount(counted.ngrams[:, -1], counted.counts, len(counted.states))[dead]
    return np.asarray((counted.starts.sum() / counted.counts.sum()) ** seen > BY_CHANCE)


def _with_exits(counted: StepCounts, dead: Ints, start: Floats | None) -> StepCounts:
    """With pseudo-counts out of the `dead` ends: to themselves, or else to `start`."""
    sources, targets, weights = dead, dead, np.ones(len(dead))
    if start is not None:
        firsts = start.nonzero()[0]
        require_dense_size(len(dead), len(firsts) * (counted.order + 1), "restarting")
        sources, targets = (grid.ravel() for grid in np.meshgrid(dead, firsts))
        weights = start[targets]
    added = np.full((len(weights), counted.order + 1), -1)
    added[:, -2], added[:, -1] = sources, targets
    ngrams = np.concatenate((counted.ngrams, added))
    return replace(counted, ngrams=ngrams, counts=np.append(counted.counts, weights))


def _model(counted: StepCounts, start: Floats, smoothing: float) -> MarkovChain | HigherOrderChain:
    states = counted.states
    if counted.order > 1:
        windows, counts = counted.ngrams, counted.counts
        return HigherOrderChain(states, windows, counts, start, smoothing, counted.step)
    return MarkovChain(_transitions(counted, start, smoothing), states, start, counted.step)


def _transitions(counted: StepCounts, start: Floats, smoothing: float) -> Matrix:
    size = len(start)
    if counted.order == 0 and size * size <= MAX_DENSE_CELLS:
        return np.tile(start, (size, 1))
    if counted.order == 0:
        return DampedMatrix(sparse((size, size)), 0, start)
    table = count_table(counted.ngrams, counted.counts, size)[1]
    if smoothing and not isinstance(table, np.ndarray):
        return DampedMatrix(table, 1, prior=smoothing * size)
    return normalised(table + smoothing if smoothing else table)
