"""Online, or stepwise, EM (Cappé and Moulines, 2009; Liang and Klein, 2009)."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from markovia import engine
from markovia.core.checks import numbers
from markovia.core.errors import ObservationError
from markovia.core.parameters import frozen_masks
from markovia.core.types import Data, Floats, Ints
from markovia.data import Sequences
from markovia.data.joining import continued
from markovia.hmm.model import HMM
from markovia.inference.e_step import SufficientStatistics, e_step
from markovia.inference.encoding import EncodedData, sequences_for
from markovia.learning.em.m_step import Objective
from markovia.streaming.past import PRIOR_ROWS, PastRows, PastTransitions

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
    ) -> None:
        if not isinstance(model, HMM):
            raise ValueError(f"online EM begins from an HMM, not a {type(model).__name__}")
        if half_life is not None and not numbers(half_life, "half_life", 0) > 0:
            raise ValueError(f"half_life must be above 0, not {half_life!r}")
        self.model, self.half_life, self.n_steps = model, half_life, 0
        self._objective = Objective(model, frozen_masks(model, frozen))
        self._seen = np.full(model.n_states, PRIOR_ROWS)
        self._starts, self._transitions = PRIOR_ROWS * model.start, PastTransitions(model.operator)
        self._rows: PastRows | None = None
        self._last: tuple[Sequences, Floats, Ints | None] | None = None
        """The last rows, the boundary message at the very last, and that message's `state_of`."""

    def update(self, data: Data, *, continues: bool | None = None) -> HMM:
        """Learn from a batch, and return the new model. Bad data changes nothing.

        `continues` says whether the batch's first sequence goes on from the last batch. By default
        it does if the batch is one sequence. The class has an example.
        """
        model, data = self.model, sequences_for(self.model, data)
        whole, boundary = data, None
        if self._last and (data.n_sequences == 1 if continues is None else continues):
            whole = continued(self._last[0], data)
            boundary = _reexpanded(*self._last[1:], model.operator.state_of)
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
            posterior *= np.repeat(data.weights, data.lengths)[:, None]
        values = encoded.values_at(np.arange(repeats, repeats + data.n_steps))
        self._rows = self._rows or PastRows.from_prior(model, data)
        self._m_step(e_step(model, encoded, trellis), values, posterior)
        stop = whole.offsets[-1:]
        tail = whole.slice(np.maximum(stop - model.emissions.lags - 1, whole.offsets[-2]), stop)
        self._last = tail, engine.boundary_message(trellis).message, model.operator.state_of
        self.n_steps += data.n_steps
        return self.model

    def _m_step(self, batch: SufficientStatistics, values: Floats, posterior: Floats) -> None:
        model, mass = self.model, posterior.sum(axis=0)
        # Each state has its own clock, so one that is long absent is not forgotten.
        if self.half_life is None:
            discount = (self._seen / (self._seen + mass)) ** _WEIGHT_POWER
        else:
            discount = np.maximum(0.5 ** (mass / self.half_life), 1e-9)
        self._seen, self._starts = self._seen + mass, self._starts + batch.start
        assert self._rows is not None
        emitted = self._rows.statistics(model.emissions, discount, values, posterior)
        counted, step = self._transitions.statistics(
            model.operator, discount, batch.transitions, mass
        )
        running = batch._replace(start=self._starts, transitions=counted, emissions=emitted)
        new = self._objective.m_step(model, running)
        changes: dict[str, Any] = {
            "emissions": self._objective.without_zeros(new, _SOFTNESS).emissions
        }
        if step < 1:
            old, best = model.operator.parameters(), new.operator.parameters()
            damped = {name: old[name] + step * (best[name] - old[name]) for name in old}
            changes["transitions"] = model.operator.with_parameters(damped)
        self.model = new.replace(**changes)

    def __repr__(self) -> str:
        return f"OnlineEM(n_steps={self.n_steps}, half_life={self.half_life})"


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
