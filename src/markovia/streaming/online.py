"""Stepwise EM: a model that learns from each batch of a feed, and then lets it go."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from markovia import engine
from markovia.core.checks import numbers
from markovia.core.errors import ObservationError
from markovia.core.parameters import frozen_masks, within
from markovia.core.types import Data, Floats, Ints
from markovia.data import Sequences
from markovia.data.joining import continued
from markovia.hmm.model import HMM
from markovia.inference.encoding import EncodedData, sequences_for
from markovia.inference.sources import SufficientStatistics, expected
from markovia.learning.em.m_step import Objective
from markovia.streaming.past import PRIOR_ROWS, PastMoves, PastRows

FADING = 3
"""By default the nth observation of a state has a weight of n to this power."""
SOFTNESS = 1e-9


class OnlineEM:
    """A model that follows a feed, in constant memory.

    Each batch takes one E step. Its expected counts join those of the past, which fade, and an M
    step follows. What the initial model allows never becomes impossible.

    Args:
        model: where to begin, such as a `fit` to the first part of the feed.
        half_life: for a feed that drifts, how many later observations of the same state make one
            count half. By default the past fades ever more slowly, and the model converges.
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
        self._rules = Objective(model, frozen_masks(model, frozen))
        self._seen = np.full(model.n_states, PRIOR_ROWS)
        self._openings, self._moves = PRIOR_ROWS * model.start, PastMoves(model.operator)
        self._rows: PastRows | None = None
        self._last: tuple[Sequences, Floats, Ints | None] | None = None
        """The last rows, the message that came to the very last, and its slots' owners."""

    def update(self, data: Data, *, continues: bool | None = None) -> HMM:
        """Learn from a batch, and return the new model. Bad data changes nothing.

        `continues` says whether the batch's first sequence goes on from the last batch. By default
        it does if the batch is one sequence. The class has an example.
        """
        model, data = self.model, sequences_for(self.model, data)
        whole, entry = data, None
        if self._last and (data.n_sequences == 1 if continues is None else continues):
            whole = continued(self._last[0], data)
            entry = _in_new_slots(*self._last[1:], model.operator.state_of)
        repeats = int(entry is not None)
        context = whole.n_steps - data.n_steps - repeats
        try:
            with EncodedData(model, whole, context=context) as observed:
                trellis = observed.trellis(model, entry)
                posterior = engine.posterior(trellis)[repeats:]
        except ObservationError as error:
            step = max(error.step - context - repeats, 0)
            raise error.at(step, data.place(step)) from None
        if data.weights is not None:
            posterior *= np.repeat(data.weights, data.lengths)[:, None]
        values = observed.values_at(np.arange(repeats, repeats + data.n_steps))
        self._rows = self._rows or PastRows.imagined(model, data)
        self._maximise(expected(model, observed, trellis), values, posterior)
        stop = whole.offsets[-1:]
        tail = whole.slice(np.maximum(stop - model.emissions.lags - 1, whole.offsets[-2]), stop)
        self._last = tail, engine.boundary_message(trellis).message, model.operator.state_of
        self.n_steps += data.n_steps
        return self.model

    def _maximise(self, totals: SufficientStatistics, values: Floats, posterior: Floats) -> None:
        model, frozen, mass = self.model, self._rules.frozen, posterior.sum(axis=0)
        # Each state has its own clock, so one that is long absent is not forgotten.
        if self.half_life is None:
            fading = (self._seen / (self._seen + mass)) ** FADING
        else:
            fading = np.maximum(0.5 ** (mass / self.half_life), 1e-9)
        self._seen, self._openings = self._seen + mass, self._openings + totals.start
        assert self._rows is not None
        summary = self._rows.summary(model.emissions, fading, values, posterior)
        operator = self._moves.updated(
            model.operator, totals.transitions, fading, mass, within("transitions", frozen)
        )
        emissions = model.emissions.updated(summary, within("emissions", frozen))
        own = model.restored({"start": self._openings / self._openings.sum()}, frozen)
        found = model.rebuilt(own, {"transitions": operator, "emissions": emissions})
        self.model = found.replace(emissions=self._rules.softened(found, SOFTNESS).emissions)

    def __repr__(self) -> str:
        return f"OnlineEM(n_steps={self.n_steps}, half_life={self.half_life})"


def _in_new_slots(message: Floats, old: Ints | None, new: Ints | None) -> Floats:
    """As durations change, so does the number of ages. The oldest takes in any beyond it."""
    if old is None or new is None or np.array_equal(old, new):
        return message
    ages = np.arange(len(old)) - old.searchsorted(old)
    slots = np.minimum(new.searchsorted(old) + ages, new.searchsorted(old, "right") - 1)
    moved = np.full(len(new), -np.inf)
    np.logaddexp.at(moved, slots, message)
    return moved
