"""A filter that is fed as the data comes."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from markovia.core.checks import whole_number
from markovia.core.errors import ObservationError
from markovia.core.types import Array, Data, Floats
from markovia.data import Sequences
from markovia.hmm.forecasting_results import Forecast
from markovia.hmm.model import HMM
from markovia.inference.encoding import EncodedData, check_unknown
from markovia.streaming import steps
from markovia.streaming.densities import shortcut
from markovia.streaming.fixed_lag import Decoder, Rows, Smoother
from markovia.streaming.recent import Recent, StreamState, one_row, one_sequence

CELLS = 1 << 18
"""The most numbers in a table, while a batch is worked through."""
MAX_LAG = 100_000


class Update(NamedTuple):
    """What a stream says of new rows. From `extend`, the first two have an axis for the rows."""

    probabilities: Floats
    """(states,) given the observations so far."""
    surprise: Any
    """-log P(observation | those before it). A large one marks an anomaly."""
    smoothed: Floats
    """(rows, states) for the next rows that now have `lag` rows after them, given those too."""
    decided: Array
    """(rows,) the next states of the best path, which no later observation can change."""


class Stream:
    """One sequence, an observation or a batch at a time, in constant memory.

    An observation that is invalid or impossible raises an error, and leaves the stream as it was.

    Args:
        lag: also give each row's probabilities after so many more rows.
        decode: also give Viterbi's path, each state as soon as it is certain.

    >>> from markovia.examples.textbook import seaweed
    >>> stream = Stream(seaweed, decode=True)
    >>> stream.update("dry").probabilities.round(2)
    array([0.88, 0.1 , 0.02])
    >>> stream.update("damp").decided.tolist()
    ['sunny']
    >>> round(stream.update("soggy").surprise, 2), stream.pending().decided.tolist()
    (1.26, ['cloudy', 'rainy'])
    """

    def __init__(
        self, model: HMM, lag: int = 0, decode: bool = False, *, unknown: str = "error"
    ) -> None:
        if not isinstance(model, HMM):
            raise ValueError(f"a stream follows an HMM, not a {type(model).__name__}")
        check_unknown(unknown)
        self.model, self.lag, self.unknown = model, whole_number(lag, "lag", 0, MAX_LAG), unknown
        self.decodes, self.n_steps, self.log_likelihood = bool(decode), 0, 0.0
        operator, count = model.operator, model.n_states
        blank = Sequences([0], covariates={name: [np.nan] for name in operator.covariates})
        moves = operator.weights(operator.encode(blank))
        self._owners = (
            np.arange(count) if operator.state_of is None else np.array(operator.state_of)
        )
        self._edges, self._work = (
            steps.packed(moves.graph),
            np.tile(model.operator.log_start(model.start), (3, 1)),
        )
        varies = callable(logs := moves.log_weights)
        self._moves = np.empty(0) if callable(logs) else np.append(logs, np.exp(logs))
        self._size = max(CELLS // max(len(self._owners), varies * moves.graph.n_edges), 1)
        self._smoother = Smoother(moves.graph, self._owners, lag, varies) if lag else None
        self._decoder = (
            Decoder(self._edges, self._owners, model.operator.log_start(model.start))
            if decode
            else None
        )
        self._nothing = np.empty((0, count)), model.states.take(np.empty(0, np.int64))
        is_plain = not (varies or model.emissions.lags or model.covariates)
        self._shortcut = shortcut(model, unknown) if is_plain else None
        self._recent = Recent(model, is_plain)

    def update(self, observation: Any, covariates: Mapping[str, float] | None = None) -> Update:
        """Take in one observation: a value, a list of columns, or a mapping of names to them.

        None or NaN is a missing one. A mapping may hold the covariates too.
        """
        if self._shortcut is not None and (evidence := self._shortcut(observation)) is not None:
            chances, opens = np.empty(len(evidence)), not self.n_steps
            score = steps.advance(
                self._work, opens, self._edges, self._owners, self._moves, evidence, chances
            )
            if math.isfinite(score):
                self.n_steps += 1
                self.log_likelihood += score
                if not (self.lag or self.decodes):
                    return Update(chances, -score, *self._nothing)
                rows = Rows(self._moves[None], evidence[None], self._work[:1])
                return Update(chances, -score, *self._looked_back(rows, opens))
        found = self.extend(one_row(self.model, observation, covariates))
        return Update(found.probabilities[0], float(found.surprise[0]), *found[2:])

    def extend(self, data: Data) -> Update:
        """Take in the next rows, in any form that the model takes. The class has an example."""
        data = one_sequence(self.model, data)
        starts = range(0, data.n_steps, self._size)
        before, found = self.state() if len(starts) > 1 else None, []
        try:
            for start in starts:
                found.append(
                    self._extended(data.slice(start, min(start + self._size, starts.stop)))
                )
        except BaseException:
            if before is not None:
                self._restore(before)
            raise
        chances, surprises, *later = map(np.concatenate, zip(*found, strict=True))
        return Update(data.to_source_order(chances), data.to_source_order(surprises), *later)

    def _extended(self, data: Sequences) -> Update:
        model, count, opens = self.model, data.n_steps, not self.n_steps
        whole = self._recent.before(data, self.n_steps)
        # The last row before stays in, so that no move into a new row is taken for a start.
        context = max(whole.n_steps - count - 1, 0)
        try:
            observed = EncodedData(model, whole, self.unknown, context)
        except ObservationError as error:
            raise error.at(self.n_steps + count - whole.n_steps + error.step, "") from None
        trellis = replace(observed.trellis(model), state_of=None)
        new = np.arange(trellis.offsets[-1] - count, trellis.offsets[-1])
        moves = self._moves[None]
        if callable(logs := trellis.transitions.log_weights):
            weights = logs(new)
            moves = np.ascontiguousarray(np.hstack((weights, np.exp(weights))))
        evidence = np.array(trellis.log_emissions_at(new), np.float64, order="C")
        rows = Rows(moves, evidence, np.empty((count, len(self._owners))))
        work, chances, scores = self._work.copy(), np.empty(evidence.shape), np.empty(count)
        possible = steps.advance_rows(
            work, opens, self._edges, self._owners, moves, evidence, chances, scores, rows.filters
        )
        if possible < count:
            raise ObservationError(
                self.n_steps + possible, "the data becomes impossible under this model"
            )
        self._recent.keep(whole, rows.filters)
        self._work, self.n_steps = work, self.n_steps + count
        self.log_likelihood += float(scores.sum())
        return Update(chances, -scores, *self._looked_back(rows, opens))

    def _looked_back(self, rows: Rows, opens: bool) -> tuple[Floats, Array]:
        smoothed, decided = self._nothing
        if self._smoother is not None:
            smoothed = self._smoother.add(rows)
        if self._decoder is not None:
            decided = self.model.states.take(self._decoder.add(rows, opens))
        return smoothed, decided

    @property
    def probabilities(self) -> Floats:
        """(states,) at the last row; before any, the model's start."""
        return np.bincount(self._owners, np.exp(self._work[0])).astype(np.float64)

    def pending(self) -> Update:
        """`smoothed` and `decided` for the rows that still lack them, were the stream to end."""
        smoothed, decided = self._nothing
        if self._smoother is not None:
            smoothed = self._smoother.rest()
        if self._decoder is not None:
            decided = self.model.states.take(self._decoder.rest())
        return Update(self.probabilities, 0.0, smoothed, decided)

    def forecast(self, steps: int = 1, *, covariates: Any = None) -> Forecast:
        """As `HMM.forecast`, of all that has been taken in."""
        if not self.n_steps:
            raise ValueError("a forecast follows an observation, and the stream has had none")
        return self._recent.forecast(self._work[0], self.n_steps, steps, covariates)

    def state(self) -> StreamState:
        """All that the stream knows, as a value for `save` or `pickle`. `resume` takes it."""
        helpers = self._recent, self._smoother, self._decoder
        memory = [self._work[0].copy(), *(each and each.saved() for each in helpers)]
        options = self.lag, self.decodes, self.unknown
        return StreamState(self.model, *options, self.n_steps, self.log_likelihood, memory)

    @classmethod
    def resume(cls, state: StreamState) -> Self:
        """A stream that goes on exactly as the one that gave this `state` would.

        >>> from markovia.examples.textbook import urns
        >>> stream = Stream(urns)
        >>> _ = stream.update("red")
        >>> Stream.resume(stream.state()).update("red").surprise == stream.update("red").surprise
        True
        """
        if not isinstance(state, StreamState):
            raise ValueError(f"resume takes a stream's state, not a {type(state).__name__}")
        stream = cls(state.model, state.lag, state.decode, unknown=state.unknown)
        stream._restore(state)
        return stream

    def _restore(self, state: StreamState) -> None:
        self.n_steps, self.log_likelihood = state.n_steps, state.log_likelihood
        self._work[0], *saved = state.memory
        for helper, own in zip((self._recent, self._smoother, self._decoder), saved, strict=True):
            if helper is not None:
                helper.restore(own)

    def __reduce__(self) -> tuple[Any, ...]:
        return self.resume, (self.state(),)

    def __repr__(self) -> str:
        return f"Stream(n_steps={self.n_steps}, log_likelihood={self.log_likelihood!r})"
