"""Online, or stepwise, EM (Cappé and Moulines, 2009; Liang and Klein, 2009)."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from markovia import engine
from markovia.core.checks import numbers
from markovia.core.errors import ObservationError
from markovia.core.parameters import frozen_masks
from markovia.core.statistics import Statistics, add
from markovia.core.types import Data, Floats, Ints, Label
from markovia.data import Sequences
from markovia.data.copies import continued
from markovia.data.sequences import with_ordered_times
from markovia.emissions.base import Emissions
from markovia.hmm.model import HMM
from markovia.inference.e_step import SufficientStatistics, e_step
from markovia.inference.encoding import EncodedData
from markovia.inference.gaps import uninformative_counts
from markovia.learning.em.m_step import EMProblem
from markovia.streaming.clock import Clock, with_gaps
from markovia.streaming.recent import batch_for
from markovia.transitions.base import Transitions
from markovia.transitions.higher_order import HigherOrderTransitions
from markovia.transitions.matrix import DenseMatrix, SparseMatrix

PRIOR_ROWS = 10.0
"""For each state, the observations that the initial model counts as."""
_PSEUDO_ROWS = 200
"""The rows that are sampled from it to stand for those."""
_MAX_ROWS, _MAX_CELLS = 1 << 15, 1 << 21
_ROWS_PER_PARAMETER = 100
"""What an M step on transitions that are not plain counts waits for."""
_WEIGHT_POWER = 3
"""By default the nth observation of a state has a weight of n to this power."""
_SOFTNESS = 1e-9
"""The probability that is kept for what the initial model allows and the data has not shown."""


class OnlineEM:
    """A model that follows a feed, in constant memory.

    Each batch takes one E step. Its sufficient statistics are added to the discounted ones of the
    past, and an M step follows. What the initial model allows never becomes impossible.

    Args:
        model: where to begin, such as a `fit` to the first part of the feed.
        half_life: for a feed that drifts, how many later observations of the same state make one
            count half. By default the step size decreases, and the model converges.
        frozen: parameters to leave alone, as in `fit`.
        step: for batches with times, as in `Stream`.

    >>> import markovia as mk
    >>> truth = mk.HMM([1, 0], [[0.9, 0.1], [0.1, 0.9]], mk.Poisson([2, 10]))
    >>> learner = OnlineEM(truth.replace(emissions=mk.Poisson([4, 6])))
    >>> for batch in truth.sample(20_000, seed=0).observations.reshape(100, 200):
    ...     model = learner.update(batch)
    >>> model.emissions.rates.round()
    array([ 2., 10.])
    """

    def __init__(
        self,
        model: HMM,
        half_life: float | None = None,
        frozen: Iterable[str] | Mapping[str, Any] | None = None,
        *,
        step: Any = "auto",
    ) -> None:
        if not isinstance(model, HMM):
            raise ValueError(f"online EM begins from an HMM, not a {type(model).__name__}")
        if (
            model.emissions.memory
            or model.start is model.start_model
            or model.operator.is_continuous
        ):
            what = "Hamilton's model" if model.emissions.memory else "a start with covariates"
            what = "continuous time" if model.operator.is_continuous else what
            raise ValueError(f"online EM does not cover {what}; use fit with initial=")
        if half_life is not None and not numbers(half_life, "half_life", 0) > 0:
            raise ValueError(f"half_life must be above 0, not {half_life!r}")
        self.model, self.half_life, self.n_steps = model, half_life, 0
        self._problem = EMProblem(model, frozen_masks(model, frozen))
        self._seen = np.full(model.n_states, PRIOR_ROWS)
        self._starts, self._transitions = PRIOR_ROWS * model.start, PastTransitions(model.operator)
        self._clock = self._new_clock = Clock(step, model.step)
        self._name: Label = None
        self._feeds: dict[Label, Any] = {}
        self._rows: PastRows | None = None
        self._last: tuple[Sequences, Floats, Ints | None] | None = None
        """The last rows, the boundary message at the very last, and that message's `state_of`."""

    def update(self, data: Data, *, continues: bool | None = None, name: Label = None) -> HMM:
        """Learn from a batch, and return the new model. Bad data changes nothing.

        `continues` says whether the batch's first sequence goes on from the last batch. By default
        it does if the batch is one sequence. Feeds that take turns each have a `name`, and go on
        from their own last batch. The class has an example.
        """
        self._feeds[self._name] = self._clock, self._last, self.n_steps
        self._name = name
        self._clock, self._last, self.n_steps = self._feeds.get(name) or (self._new_clock, None, 0)
        model, data = self.model, batch_for(self.model, data)
        continues = data.n_sequences == 1 if continues is None else continues
        clock, gaps = self._clock.after(data, self.n_steps, continues)
        gaps = np.zeros(data.n_steps, np.int64) if gaps is None else gaps
        whole, boundary, n_absent = data, None, int(gaps.sum())
        if self._last and continues:
            tail = self._last[0]
            whole = continued(tail.replace(times=None), data)
            gaps = np.append(np.zeros(tail.n_steps, int) if tail.gaps is None else tail.gaps, gaps)
            boundary = _reexpanded(self._last[1], self._last[2], model.operator.state_of)
        whole = with_gaps(whole, gaps) if gaps.any() else with_ordered_times(whole, None, None)
        repeats = int(boundary is not None)
        context = whole.n_steps - data.n_steps - repeats
        try:
            with EncodedData(model, whole, context=context) as encoded:
                trellis = encoded.trellis(model, boundary)
                posterior = engine.posterior(trellis)[repeats:]
        except ObservationError as error:
            step = max(error.step - context - repeats, 0)
            raise error.at(step, data.place(step)) from None
        if data.weights is not None:
            posterior *= np.repeat(data.weights, np.diff(encoded.offsets))[repeats:, None]
        values = encoded.values_at(np.arange(repeats, repeats + len(posterior)))
        self._rows = self._rows or PastRows(model, data)
        self._m_step(e_step(model, encoded, trellis), values, posterior)
        stop = whole.offsets[-1:]
        tail = whole.slice(np.maximum(stop - model.lags - 1, whole.offsets[-2]), stop)
        self._last = tail, engine.boundary_message(trellis).message, model.operator.state_of
        self._clock, self.n_steps = clock, self.n_steps + data.n_steps + n_absent
        if step := clock.stated or model.step or (clock.is_settled and clock.step):
            self.model = self.model if step == self.model.step else self.model.replace(step=step)
        return self.model

    def _m_step(self, batch: SufficientStatistics, values: Floats, posterior: Floats) -> None:
        model, operator, mass = self.model, self.model.operator, posterior.sum(axis=0)
        # Each state has its own clock, so one that is long absent is not forgotten.
        if self.half_life is None:
            discount = (self._seen / (self._seen + mass)) ** _WEIGHT_POWER
        else:
            discount = np.maximum(0.5 ** (mass / self.half_life), 1e-9)
        self._seen, self._starts = self._seen + mass, self._starts + batch.start
        assert self._rows is not None
        emitted = self._rows.statistics(model.emissions, discount, values, posterior)
        counts = batch.transitions
        if batch.in_long_gaps is not None:  # They would outweigh the data for ever after.
            counts = (counts - uninformative_counts(model, batch.in_long_gaps)).clip(min=0)
        counted, step = self._transitions.statistics(operator, discount, counts, mass)
        running = batch._replace(start=self._starts, transitions=counted, emissions=emitted)
        new = self._problem.m_step(model, running)
        family = self._problem.without_zeros(new, _SOFTNESS).emissions
        changes: dict[str, Any] = {"emissions": family}
        if step < 1:
            old, best = operator.parameters(), new.operator.parameters()
            damped = {name: old[name] + step * (best[name] - old[name]) for name in old}
            changes["transitions"] = operator.with_parameters(damped)
        self.model = new.replace(**changes)

    def __repr__(self) -> str:
        return f"OnlineEM(n_steps={self.n_steps}, half_life={self.half_life})"


class PastRows:
    """Encoded observations, each with its responsibilities as weights.

    A family's statistics are taken about its present parameters, so those of the past cannot be
    added to today's; rows can. Equal rows merge, which keeps symbols and counts exact. When there
    are too many others, a stratified sample takes on their weight.
    """

    def __init__(self, model: HMM, data: Sequences) -> None:
        """Begin with pseudo-observations from the model. They anchor a state until it occurs."""
        family, rng, self.rng = model.emissions, np.random.default_rng(0), np.random.default_rng(0)
        self.values, self.weights = np.empty((0, family.width)), np.empty((0, model.n_states))
        self.size = min(_MAX_ROWS, max(_MAX_CELLS // (family.width + model.n_states), 1024))
        states = np.arange(model.n_states).repeat(_PSEUDO_ROWS)
        with suppress(ValueError):  # Not every family can be sampled.
            usable = {n: c[c == c] for n, c in data.covariates.items() if n in family.covariates}
            drawn = {name: rng.choice(column, len(states)) for name, column in usable.items()}
            self.values = family.encode(Sequences(family.sample(states, rng, drawn), None, drawn))
            self.weights = np.eye(model.n_states)[states] * PRIOR_ROWS / _PSEUDO_ROWS

    def statistics(
        self, family: Emissions, discount: Floats, values: Floats, weights: Floats
    ) -> Statistics:
        """The family's statistics of the discounted past and these new rows, which then join it."""
        self.values = np.concatenate((self.values, values))
        self.weights = np.concatenate((self.weights * discount, weights))
        column_major = np.asfortranarray(self.values), np.asfortranarray(self.weights)
        sums = family.sufficient_statistics(*column_major)
        if family.discrete and self.values.shape[1] == 1:
            distinct, which = np.unique(self.values[:, 0], return_inverse=True)
            self.values = distinct[:, None]
            self.weights = np.transpose([np.bincount(which, state) for state in self.weights.T])
        elif len(self.values) > self.size:
            self._thin()
        return sums

    def _thin(self) -> None:
        """Keep about half, by systematic sampling with inverse-probability weights."""
        order = np.lexsort((self.values[:, 0], self.weights.argmax(axis=1)))
        mass = (self.weights / np.maximum(self.weights.sum(axis=0), 1e-300)).sum(axis=1)[order]
        inclusion = np.minimum(mass * (self.size / 2 / mass.sum()), 1)
        marks = np.floor(np.append(0, inclusion).cumsum() + self.rng.random())
        chosen = np.flatnonzero(np.diff(marks))
        self.values = self.values[order[chosen]]
        self.weights = self.weights[order[chosen]] / inclusion[chosen, None]


class PastTransitions:
    """The expected transition counts, where they mean the same under any parameters.

    Any other operator gathers statistics over several batches at fixed parameters, and then takes
    a damped step towards their M step.
    """

    def __init__(self, operator: Transitions) -> None:
        self.sums: Statistics = None
        self.weight, self.gathered = PRIOR_ROWS * operator.n_states, 0.0
        self.is_counted = isinstance(operator, DenseMatrix | SparseMatrix | HigherOrderTransitions)
        if self.is_counted:
            weights = operator.weights(None)
            assert not callable(weights.log_weights)
            self.sources = operator.states_of(weights.graph.sources)
            self.sums = self.prior = PRIOR_ROWS * np.exp(weights.log_weights)

    def statistics(
        self, operator: Transitions, discount: Floats, new: Statistics, mass: Floats
    ) -> tuple[Statistics, float]:
        """Add a batch in which each state had this `mass`.

        Returns the statistics for an M step, or None while it must wait, and its step size.
        """
        if self.is_counted:
            self.sums = self.sums * discount[self.sources] + new
            return self.sums + 1e-9 * self.prior, 1.0
        self.sums, self.gathered = add(self.sums, new), self.gathered + mass.sum()
        self.weight *= discount.prod() ** (1 / len(discount))
        n_parameters = sum(values.size for values in operator.parameters().values())
        if self.gathered < _ROWS_PER_PARAMETER * n_parameters:
            return None, 1.0
        self.weight += self.gathered
        sums, step_size = self.sums, min(self.gathered / self.weight, 0.9)
        self.sums, self.gathered = None, 0.0
        return sums, step_size


def _reexpanded(message: Floats, old: Ints | None, new: Ints | None) -> Floats:
    """The message on new expanded states. As sojourn times change, so does the number of ages.

    A state's greatest age takes in any beyond it.
    """
    if old is None or new is None or np.array_equal(old, new):
        return message
    ages = np.arange(len(old)) - old.searchsorted(old)
    targets = np.minimum(new.searchsorted(old) + ages, new.searchsorted(old, "right") - 1)
    merged = np.full(len(new), -np.inf)
    np.logaddexp.at(merged, targets, message)
    return merged
