"""Data for a model: read, checked and encoded once, then given to the engine as a trellis."""

import copy
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from types import TracebackType
from typing import Any, Self, TypeVar

import numpy as np

from markovia.core.errors import ObservationError, UnknownNameError, plain
from markovia.core.labels import MISSING, UNKNOWN
from markovia.core.types import Array, Bools, Data, Floats, Ints, Label
from markovia.data import Sequences, as_sequences
from markovia.data.conversion import columns_at, names_of
from markovia.data.covariates import resolve_covariates
from markovia.data.gaps import filled
from markovia.data.sequences import ChunkedData, by_row
from markovia.data.tables.table import matching
from markovia.data.text import text_sequence
from markovia.emissions.log_densities import LogDensities
from markovia.emissions.observations import is_finite
from markovia.engine import LongGaps, Trellis
from markovia.engine.cpu.simd.memory import empty
from markovia.engine.cpu.simd.packing import gather
from markovia.inference.gaps import with_gaps_filled
from markovia.inference.model import Model

T = TypeVar("T")
MAX_ENCODED_STEPS = 1 << 24
"""Longer data in memory is taken in chunks, so that it is never encoded all at once."""
UNKNOWN_CHOICES = ("error", "missing", "rare")


def check_unknown(unknown: str) -> None:
    """Refuse a treatment of unknown symbols that does not exist."""
    if unknown not in UNKNOWN_CHOICES:
        raise UnknownNameError("choice for unknown", unknown, UNKNOWN_CHOICES)


def sequences_for(model: Model, data: Data) -> Sequences:
    """Any form of data, read as this model needs it."""
    if not model.covariates:  # Data with no names and no times has nothing to be matched.
        if type(data) is np.ndarray:
            data = Sequences(data)
        if type(data) is Sequences and data.columns is None and data.times is None:
            return _without_left_out(model, data)
    if model.operator.is_continuous and isinstance(data, Sequences):
        data = by_row(data)
    columns = model_columns(model, lambda: names_of(data))
    data = text_sequence(data) or as_sequences(data, columns, model.covariates, step=model.step)
    for name in model.covariates:
        if name not in data.covariates:
            raise ValueError(
                f"the model needs the covariate {name!r}: pass a table with that column, "
                "or give covariates= to Sequences, from_table or read"
            )
    return _without_left_out(model, data)


def with_covariates(data: Sequences, given: Any, names: Sequence[str]) -> Sequences:
    """`data` with a caller's values of the covariates `names`, and of any others in a mapping."""
    if isinstance(given, Mapping):
        names = [*names, *(name for name in map(str, given) if not matching(name, names))]
    if names:
        given = resolve_covariates(given, names, (data.n_steps,), offsets=data.offsets)
    return data.replace(covariates=given)


def model_columns(model: Model, names: Callable[[], Sequence[str]]) -> Sequence[str] | None:
    """The model's columns, among the `names` that data has. None if they are taken in turn."""
    if model.columns or not isinstance(model.emissions, LogDensities):
        return model.columns
    return model.emissions.columns_among(model.states, names())


def with_final_state(model: Model, data: Data, state: Label) -> Sequences:
    """`sequences_for`, with the last step of each sequence known to be in `state`, unless None."""
    if state is None:
        return sequences_for(model, data)
    if isinstance(data, ChunkedData):
        raise ValueError("final_state needs data in memory; in files, mark it as a known state")
    position = model.states.position(state, "state")
    ended = sequences_for(model, data)
    given, lasts = ended.known_states, ended.offsets[1:] - 1
    known = np.full(ended.n_steps, None) if given is None else given.astype(object)
    codes = model.states.codes(known[lasts])
    if len(conflicts := lasts[(codes != MISSING) & (codes != position)]):
        step = int(conflicts[0])
        raise ValueError(f"{ended.place(step)} is known to be {known[step]!r}, not {state!r}")
    known[lasts] = model.states.array[[position]]
    return ended.replace(known_states=known)


def observed_columns(model: Model, columns: Sequence[T]) -> list[T]:
    """Of as many columns as the training data had, those not left out; of any others, all."""
    left_out = model.left_out or ()
    is_whole = len(columns) == model.emissions.n_columns + len(left_out)
    return [column for at, column in enumerate(columns) if not (is_whole and at in left_out)]


def _without_left_out(model: Model, data: Sequences) -> Sequences:
    if not model.left_out:
        return data
    kept = observed_columns(model, range(width := data.values[:1].size))
    return data if len(kept) == width else columns_at(data, kept)


def state_codes(model: Model, states: Array) -> Ints:
    """The position of each state label, or `MISSING`."""
    codes = model.states.codes(states)
    if codes.min() == UNKNOWN:
        step = int(codes.argmin())
        error = UnknownNameError("state", plain(states[step]), model.states)
        raise ObservationError(step, error.problem, error.hint)
    return codes


class ErrorLocation:
    """A context in which an `ObservationError` comes to name its sequence and step in `data`.

    The errors count their steps from `first`.
    """

    def __init__(self, data: Sequences, first: int = 0) -> None:
        self.given, self.first = data, first

    def given_row(self, step: int) -> int:
        """The row of the data that a step of an error stands for."""
        return self.first + step

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: Any, error: BaseException | None, trace: TracebackType | None) -> None:
        if isinstance(error, ObservationError):
            step = self.given_row(error.step)
            raise error.at(step, self.given.place(step)) from None


class EncodedData(ErrorLocation):
    """Data encoded for a model, and so for every other model of the same shape.

    Use it as a context around calls to the engine. The first `context` rows only serve as the
    lags of an autoregression; they belong to the first sequence, and are left out of the trellis.

    Steps that are absent from the `given` data have missing rows in `data` and in the trellis. With
    `by_powers`, a long gap may have only a few. `for_given_rows` takes them out of a result.
    """

    values: Floats
    """(rows, width) the encoded observations, unless they are `coded`."""

    long_gaps: LongGaps | None = None
    positions: Ints | None = None
    """(given rows,) where each lies in `data`, if any step is absent."""

    def __init__(
        self,
        model: Model,
        data: Data,
        unknown: str = "error",
        context: int = 0,
        by_powers: bool = True,
    ) -> None:
        check_unknown(unknown)
        self.given = data = sequences_for(model, data)
        if data.times is not None and data.gaps is not None:
            complete = with_gaps_filled(model, data) if by_powers else (filled(data), None)
            (data, self.positions), self.long_gaps = complete
            context = int(self.positions[context])  # type: ignore[index]
        self.data, self.first, self.offsets = data, 0, data.offsets
        self.known: Ints | None = None
        """(rows,) the known state at each row, or `MISSING`."""
        self.coded: tuple[Ints, int] | None = None
        """For symbols and small counts: each row's code, and the number of codes."""
        with self:
            if data.known_states is None:
                self.coded = model.emissions.integer_codes(data, unknown)
            else:
                self.known = state_codes(model, data.known_states)[context:]
            if self.coded is None:
                self.values = np.ascontiguousarray(model.emissions.encode(data, unknown)[context:])
            else:
                self.coded = np.ascontiguousarray(self.coded[0][context:]), self.coded[1]
            self.design = model.operator.encode(data)
            """What the transitions depend on, by row."""
            self.start_design = model.start_model.encode(data)
            """What the start depends on, by sequence."""
        if context:
            self.first, self.offsets = context, np.maximum(data.offsets - context, 0)
            self.design = None if self.design is None else self.design[context:]
            self.long_gaps = _sliced(self.long_gaps, np.s_[context:])

    def given_row(self, step: int) -> int:
        """A step in a gap stands for the row after it."""
        step += self.first
        return step if self.positions is None else int(self.positions.searchsorted(step))

    def for_given_rows(self, results: Array) -> Array:
        """Of results for the rows of the trellis, those for the given rows."""
        if self.positions is None:
            return results
        return results[self.positions[self.positions >= self.first] - self.first]

    def to_source_order(self, results: Array) -> Array:
        """Results for the rows of the trellis, as one for each of the user's rows."""
        return self.given.to_source_order(self.for_given_rows(results))

    @cached_property
    def no_missing(self) -> bool:
        """Whether no entry of `values` is missing."""
        return is_finite(self.values)

    def with_known_states(self, known: Ints) -> Self:
        """The same data, with these states known."""
        labelled = copy.copy(self)
        if self.coded is not None:
            labelled.values = self.values_at(np.arange(len(known)))
        labelled.known, labelled.coded = known, None
        return labelled

    def slice(self, start: int, stop: int) -> Self:
        """Consecutive rows of one sequence."""
        sliced, rows = copy.copy(self), np.s_[start:stop]
        sliced.offsets = np.array([0, stop - start])
        if self.coded is None:
            sliced.values = self.values[rows]
        else:
            sliced.coded = self.coded[0][rows], self.coded[1]
        sliced.known = None if self.known is None else self.known[rows]
        sliced.design = None if self.design is None else self.design[rows]
        sliced.long_gaps = _sliced(self.long_gaps, rows)
        if self.start_design is not None:
            sliced.start_design = self.start_design[[self.offsets.searchsorted(start, "right") - 1]]
        return sliced

    def without_raw_data(self) -> Self:
        """For a cache: of `data`, inference reads only the offsets and weights."""
        unread = dict.fromkeys(("known_states", "source_rows", "names", "elapsed", "times"))
        no_columns = np.empty((self.data.n_steps, 0))
        self.given = self.data = self.data.replace(values=no_columns, covariates={}, **unread)
        return self

    def values_at(self, rows: Ints) -> Floats:
        """(len(rows), width) the encoded observations, column-major."""
        if self.coded is not None:
            codes = self.coded[0][rows]
            return np.where(codes == MISSING, np.nan, codes)[:, None]
        if len(rows) < 256:
            return np.asfortranarray(self.values.take(rows, 0))
        columns = empty(self.values.shape[1], len(rows))
        gather(self.values, rows, columns)
        return columns.T

    def trellis(
        self, model: Model, alpha_in: Floats | None = None, beta_in: Floats | None = None
    ) -> Trellis:
        """All paths of `model` through the data.

        For a chunk, `alpha_in` is the boundary message into its first sequence, and `beta_in` the
        one back into its last.
        """
        emissions, operator = model.emissions, model.expanded
        log_emissions: Any
        if self.coded is not None:
            log_emissions = emissions.emission_table(self.coded[1]), self.coded[0]
        else:
            is_plain = emissions.accepts_missing_rows or self.no_missing
            log_density = emissions.log_density if is_plain else emissions.log_likelihoods

            def log_emissions(rows: Ints) -> Floats:
                logs = log_density(self.values_at(rows))
                if self.known is not None:
                    np.copyto(logs, -np.inf, where=excluded_states(self.known[rows], model))
                return logs

        log_start, log_end = log_start_of(model, self.start_design), None
        if alpha_in is not None:
            log_start = np.full((len(self.offsets) - 1, len(alpha_in)), log_start)
            log_start[0] = alpha_in
        if beta_in is not None:
            log_end = np.zeros((len(self.offsets) - 1, len(beta_in)))
            log_end[-1] = beta_in
        transitions, continues = operator.weights(self.design), alpha_in is not None
        return Trellis(
            self.offsets,
            log_start,
            transitions,
            log_emissions,
            operator.state_of,
            log_end,
            continues,
            self.long_gaps,
            emissions.memory > 0,
        )


def _sliced(gaps: LongGaps | None, rows: slice) -> LongGaps | None:
    return gaps and gaps._replace(levels=gaps.levels[rows])


def log_start_of(model: Model, start_design: Any) -> Floats:
    """([sequences,] expanded) the log start of a trellis."""
    if start_design is None:
        return model._log_start
    return model.expanded.log_start(model.start_model.probabilities(start_design))


def excluded_states(known: Ints, model: Model) -> Bools:
    """(rows, states) those that are not the known one, as columns of the emissions' densities."""
    return np.asarray((model.emissions.latest_states[:, None] != known) & (known != MISSING)).T
