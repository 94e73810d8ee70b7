"""The forward filter of an HMM, on observations that arrive one by one or in batches."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from itertools import zip_longest
from typing import Any, NamedTuple, Self

import numpy as np

from markovia.core.checks import whole_number
from markovia.core.errors import ObservationError
from markovia.core.types import Array, Data, Floats, Ints
from markovia.data import Sequences
from markovia.data.time.steps import ROW
from markovia.emissions.gaussian.family import Gaussian
from markovia.emissions.gaussian.kernels import row_densities
from markovia.emissions.gaussian.whitening import density_terms
from markovia.engine.powers import log_product
from markovia.hmm.model import HMM
from markovia.hmm.predictions import Forecast
from markovia.inference.encoding import EncodedData, check_unknown
from markovia.streaming import kernels
from markovia.streaming.clock import Clock, with_time
from markovia.streaming.delayed import FixedLagSmoother, OnlineViterbi
from markovia.streaming.gaps import NO_ROWS, Gaps, Piece
from markovia.streaming.recent import (
    RecentRows,
    StreamState,
    one_row,
    one_sequence,
    saved_array,
    time_of,
)

MAX_CELLS = 1 << 18
"""The most numbers in a table, while a batch is worked through."""
_MAX_LAG = 100_000
_MAX_MEMOISED = 1 << 20
"""Densities, in the table of symbols and counts that have been seen."""

FastDensities = Callable[[Any], Floats | None]
"""A fast path from one observation to its emission log-likelihoods (states,), which the next call
may overwrite. It gives None if the general path must be taken."""


class Update(NamedTuple):
    """The results for new rows. From `extend`, the first two have an axis for the rows."""

    probabilities: Floats
    """(states,) given the observations so far."""
    surprise: Any
    """-log P(observation | those before it). A large one marks an anomaly."""
    smoothed: Floats
    """(rows, states) for the next rows that now have `lag` steps after them, given those too."""
    decided: Array
    """(rows,) the next states of the best path, which no later observation can change."""


class Stream:
    """Filter one sequence, an observation or a batch at a time, in constant memory.

    An observation that is invalid or impossible raises an error, and leaves the stream as it was.

    Args:
        lag: for fixed-lag smoothing; also give each row's probabilities after so many more steps.
        decode: also give Viterbi's path, each state as soon as it is certain.
        unknown: what to do with a symbol that the model lacks, as in `HMM.log_likelihood`.
        step: for rows with times, as in `Sequences`. An absent row is a missing step, which counts
            in `n_steps` and has no results. "auto" is the model's step, or else that of the times.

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
        self,
        model: HMM,
        lag: int = 0,
        decode: bool = False,
        *,
        unknown: str = "error",
        step: Any = "auto",
    ) -> None:
        if not isinstance(model, HMM):
            raise ValueError(f"a stream follows an HMM, not a {type(model).__name__}")
        check_unknown(unknown)
        self.model, self.lag, self.unknown = model, whole_number(lag, "lag", 0, _MAX_LAG), unknown
        self.decodes, self.n_steps, self.log_likelihood = bool(decode), 0, 0.0
        operator, count = model.expanded, model.n_states
        blank = Sequences([0], covariates={name: [np.nan] for name in operator.covariates})
        transitions = operator.weights(operator.encode(blank))
        log_start = model._log_start
        graph, logs = transitions.graph, transitions.log_weights
        # The kernels take each column of the emissions' densities for a state.
        state_of = np.arange(operator.n_expanded)
        state_of = state_of if model.emissions.memory else operator.states_of(state_of)
        self._graph, self._state_of = kernels.packed_graph(graph, state_of), state_of
        self._work = kernels.new_work(log_start)
        self._log_filter = self._work[0, :, 0]
        varies = callable(logs)
        self._weights = np.empty(0) if callable(logs) else kernels.packed_weights(logs[None])[0]
        self._max_rows = max(MAX_CELLS // max(len(state_of), varies * 2 * graph.n_edges), 1)
        self._smoother = FixedLagSmoother(graph, state_of, lag, varies) if lag else None
        self._decoder = OnlineViterbi(self._graph, state_of, log_start) if decode else None
        self._no_rows = np.empty((0, count)), model.states.take(np.empty(0, np.int64))
        needs_context = bool(varies or model.lags or model.covariates)
        self._densities: FastDensities | None = None
        if not needs_context and type(model.emissions) is Gaussian:
            self._densities = _gaussian_densities(model.emissions)
        elif not needs_context and model.emissions.n_columns == 1:
            self._densities = _memoised_densities(model, unknown)
        self._recent = RecentRows(model, needs_context)
        self._clock, constant = (
            Clock(ROW if operator.is_continuous else step, model.step),
            None if callable(logs) else logs,
        )
        self._gaps = Gaps(graph, constant, self.lag, model.lags, self.decodes)

    def update(
        self, observation: Any, covariates: Mapping[str, float] | None = None, time: Any = None
    ) -> Update:
        """Take in one observation: a value, a list of columns, or a mapping of names to them.

        None or NaN is a missing one. A mapping may hold the covariates too. `time` is a date, a
        datetime, ISO text or a number; a row of a pandas table with a time index has its own.

        >>> import warnings
        >>> from markovia.examples.textbook import seaweed
        >>> stream = Stream(seaweed, step="day")
        >>> with warnings.catch_warnings(action="ignore"):
        ...     for day in ["2024-05-01", "2024-05-02", "2024-05-06"]:
        ...         _ = stream.update("dry", time=day)
        >>> stream.n_steps
        6
        """
        if (
            self._densities is not None
            and (time is None or (number := self._clock.following(time)) is not None)
            and (logs := self._densities(observation)) is not None
        ):
            filtered, is_first, weights = np.empty(len(logs)), not self.n_steps, self._weights
            score = kernels.filter_row(self._work, is_first, self._graph, weights, logs, filtered)
            if math.isfinite(score):
                self.n_steps += 1
                self.log_likelihood += score
                if time is not None:
                    self._clock.recent.append(number)
                    self._clock.n_steps = self.n_steps
                if not (self.lag or self.decodes):
                    return Update(filtered, -score, *self._no_rows)
                rows = weights[None], logs[None], self._log_filter[None]
                return Update(filtered, -score, *self._delayed(rows, is_first, NO_ROWS))
        row = one_row(self.model, observation, covariates)
        time = time_of(observation) if time is None else time
        batch = self.extend(row if time is None else with_time(row, time))
        return Update(batch.probabilities[0], float(batch.surprise[0]), *batch[2:])

    def extend(self, data: Data) -> Update:
        """Take in the next rows, in any form that the model takes. The class has an example."""
        data, size = one_sequence(self.model, data), self._max_rows
        clock, gaps = self._clock.after(data, self.n_steps)
        is_kept = data.times is None or self.model.operator.is_continuous
        rows = data if is_kept else data.replace(times=None)
        if gaps is not None:
            held = self._recent.last_covariates() or {n: c[:1] for n, c in rows.covariates.items()}
            update = self._in_turn(self._gaps.pieces(rows, gaps, held, size, self.n_steps))
        elif data.n_steps > size:
            starts = range(0, data.n_steps, size)
            update = self._in_turn(Piece(rows.slice(at, at + size)) for at in starts)
        else:
            update = self._extended(rows)
        self._clock, (filtered, surprises, *delayed) = clock, update
        return Update(data.to_source_order(filtered), data.to_source_order(surprises), *delayed)

    def _in_turn(self, pieces: Iterable[Piece]) -> Update:
        """Take in all the pieces, or on an error none."""
        before = self.state()
        try:
            updates = [self._extended(*piece) for piece in pieces]
        except BaseException:
            self._restore(before)
            raise
        return Update(*map(np.concatenate, zip(*updates, strict=True)))

    def _extended(self, data: Sequences, absent: Ints = NO_ROWS, skipped: int = 0) -> Update:
        if skipped:
            self._skip(skipped)
        model, count, is_first = self.model, data.n_steps, not self.n_steps
        whole = self._recent.prepended(data, self.n_steps)
        # The last old row stays in, so that no transition into a new row is taken for a start.
        context = max(whole.n_steps - count - 1, 0)
        try:
            encoded = EncodedData(model, whole, self.unknown, context)
        except ObservationError as error:
            raise error.at(self.n_steps + count - whole.n_steps + error.step, "") from None
        trellis = replace(encoded.trellis(model), state_of=None)
        new = np.arange(trellis.offsets[-1] - count, trellis.offsets[-1])
        logs = trellis.transitions.log_weights
        weights = kernels.packed_weights(logs(new)) if callable(logs) else self._weights[None]
        log_emissions = np.array(trellis.log_emissions_at(new), np.float64, order="C")
        log_filters = np.empty((count, len(self._state_of)))
        rows = weights, log_emissions, log_filters
        filtered, scores = np.empty(log_emissions.shape), np.empty(count)
        work = self._work.copy()  # An impossible row must leave the stream as it was.
        if is_first and encoded.start_design is not None:
            work[0, :, 0] = trellis.log_start[0]
            if self._decoder is not None:
                self._decoder.scores[:] = trellis.log_start[0]
        n_possible = kernels.filter_rows(work, is_first, self._graph, rows, filtered, scores)
        if n_possible < count:
            step = self.n_steps + n_possible
            raise ObservationError(step, "the data becomes impossible under this model")
        self._recent.keep(whole, log_filters)
        self._log_filter[:], self.n_steps = log_filters[-1], self.n_steps + count
        self.log_likelihood += float(scores.sum())
        if len(absent):
            filtered, scores = np.delete(filtered, absent, axis=0), np.delete(scores, absent)
        return Update(self._by_state(filtered), -scores, *self._delayed(rows, is_first, absent))

    def _by_state(self, by_history: Floats) -> Floats:
        if not (memory := self.model.emissions.memory):
            return by_history
        shape = *by_history.shape[:-1], self.model.n_states, self.model.n_states**memory
        return np.asarray(by_history.reshape(shape).sum(axis=-1))

    def _labels(self, histories: Ints) -> Array:
        return self.model.states.take(histories // self.model.n_states**self.model.emissions.memory)

    def _skip(self, count: int) -> None:
        for power in self._gaps.factors(count):
            self._log_filter[:] = log_product(self._log_filter[None], power)[0]
        if self._decoder is not None:
            self._decoder.skip(self._gaps.factors(count, max_plus=True))
        self.n_steps += count

    def _delayed(self, rows: kernels.Rows, is_first: bool, absent: Ints) -> tuple[Floats, Array]:
        smoothed, decided = self._no_rows
        if self._smoother is not None:
            smoothed = self._by_state(self._smoother.add(rows, absent))
        if self._decoder is not None:
            decided = self._labels(self._decoder.add(rows, is_first, absent))
        return smoothed, decided

    @property
    def probabilities(self) -> Floats:
        """(states,) the filter at the last row; before any, the model's start."""
        return self._by_state(np.bincount(self._state_of, np.exp(self._log_filter)).astype(float))

    @property
    def step(self) -> str | None:
        """Such as "1 month"; "row" for irregular times; None while nothing tells."""
        return self._clock.step

    @property
    def time(self) -> Any:
        """The last row's time as a NumPy scalar, in UTC if it has a zone; None if it had none."""
        last = self._clock.last(self.n_steps)
        return None if last is None else last.values[0]

    def pending(self) -> Update:
        """`smoothed` and `decided` for the rows that still lack them, were the stream to end."""
        smoothed, decided = self._no_rows
        if self._smoother is not None:
            smoothed = self._by_state(self._smoother.pending())
        if self._decoder is not None:
            decided = self._labels(self._decoder.pending())
        return Update(self.probabilities, 0.0, smoothed, decided)

    def forecast(self, steps: int = 1, *, covariates: Any = None) -> Forecast:
        """As `HMM.forecast`, of all that has been taken in."""
        if not self.n_steps:
            raise ValueError("a forecast follows an observation, and the stream has had none")
        return self._recent.forecast(self._log_filter, self.n_steps, self._clock, steps, covariates)

    def _parts(self) -> list[Any]:
        """Those with a memory to save. Older saved states lack the last three."""
        delayed = self._smoother, self._decoder
        return [self._recent, *delayed, self._clock, *(part and part.absent for part in delayed)]

    def state(self) -> StreamState:
        """All that the stream knows, as a value for `save` or `pickle`. `resume` takes it."""
        memory = [self._log_filter.copy(), *(part and part.saved() for part in self._parts())]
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
        try:
            stream._restore(state)
        except (ValueError, TypeError, LookupError, AttributeError, OSError) as error:
            raise ValueError(f"the stream's saved state does not fit its model ({error})") from None
        return stream

    def _restore(self, state: StreamState) -> None:
        self.n_steps, self.log_likelihood = state.n_steps, float(state.log_likelihood)
        log_filter, *saved = state.memory
        self._log_filter[:] = saved_array(log_filter, self._log_filter.shape)
        for part, memory in zip_longest(self._parts(), saved):
            if part is not None:
                part.restore(memory)

    def __reduce__(self) -> tuple[Any, ...]:
        return self.resume, (self.state(),)

    def __repr__(self) -> str:
        return f"Stream(n_steps={self.n_steps}, log_likelihood={self.log_likelihood!r})"


def _memoised_densities(model: HMM, unknown: str) -> FastDensities:
    memo: dict[Any, Floats] = {}
    capacity, first = _MAX_MEMOISED // model.n_states // 8, np.zeros(1, np.int64)

    def densities(observation: Any) -> Floats | None:
        try:
            return memo[observation]
        except TypeError:
            return None
        except KeyError:
            if isinstance(observation, tuple) or observation != observation:
                return None
        try:
            encoded = EncodedData(model, Sequences([observation]), unknown)
        except ValueError:
            return None
        logs = np.ascontiguousarray(model.emissions.log_likelihoods(encoded.values_at(first))[0])
        if model.emissions.discrete and len(memo) < capacity:
            memo[observation] = logs
        return logs

    return densities


def _gaussian_densities(family: Gaussian) -> FastDensities:
    states, columns = family.n_states, family.n_columns
    covariances = np.broadcast_to(family.covariances, (states, columns, columns))
    terms = density_terms(family.means.reshape(states, -1), covariances)
    work, column = np.empty((2, columns, 1)), np.empty((states, 1))
    point, logs, shape = work[0, :, 0], column[:, 0], (columns,)

    def densities(observation: Any) -> Floats | None:
        if columns == 1 and isinstance(observation, float | int):
            point[0] = observation
        elif type(observation) is np.ndarray and observation.dtype.kind in "fi":
            if observation.shape != shape:
                return None
            point[:] = observation
        elif type(observation) in (list, tuple) and [*map(type, observation)] == [float] * columns:
            point[:] = observation
        else:
            return None
        row_densities(work, terms, column)  # A missing entry gives NaN, which the filter refuses.
        return logs

    return densities
