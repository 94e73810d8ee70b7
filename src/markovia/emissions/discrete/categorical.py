"""The categorical distribution, for symbols from an alphabet: the discrete HMM."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from markovia.core import checks
from markovia.core.display import Table
from markovia.core.domains import SIMPLEX, Domain
from markovia.core.errors import ObservationError, UnknownNameError, plain
from markovia.core.identifiers import refuse_identifiers
from markovia.core.labels import MISSING, UNKNOWN, Labels, is_missing, row_names
from markovia.core.logs import log, log_gradient
from markovia.core.parameters import STATE, Axes, Frozen
from markovia.core.priors import Dirichlet, PseudoCountPrior, uniform_counts
from markovia.core.statistics import Statistics
from markovia.core.types import Array, Floats, Ints, Label
from markovia.data import Sequences
from markovia.data.text import TextSequence
from markovia.emissions.base import Covariates, Emissions
from markovia.emissions.marginals import Marginals, point_masses
from markovia.emissions.observations import wrong_shape
from markovia.emissions.vectorised import sample_categorical


class ProbabilityTable(Emissions):
    """A family whose one parameter is each state's probabilities of some outcomes."""

    probabilities: Floats
    discrete = True

    def domains(self) -> dict[str, Domain]:
        return {"probabilities": SIMPLEX}

    def weak_prior(self, values: Floats, weight: float) -> PseudoCountPrior:
        return Dirichlet(uniform_counts(self.probabilities > 0, weight))

    def score(self, statistics: Statistics, mass: Floats) -> dict[str, Floats]:
        return {"probabilities": log_gradient(statistics, self.probabilities)}

    def sort_keys(self) -> Floats:
        return np.column_stack((self.probabilities.argmax(axis=1), -self.probabilities.max(axis=1)))


class Categorical(ProbabilityTable):
    """The probability of each symbol in each state: the matrix B of Rabiner (1989).

    The M step is each symbol's proportion of the expected counts.

    Args:
        probabilities: (states, symbols), with rows that sum to 1. A pandas frame, or
            {state: {symbol: probability}}, is matched by name.
        symbols: their names; 0, 1, ... if not given.
        rare: the probability that `unknown="rare"` gives a symbol outside the alphabet, in every
            state. A fit sets it to half an occurrence in its data. If not given, it is a
            hundredth of the rarest symbol's.

    >>> coins = Categorical([[0.5, 0.5], [0.9, 0.1]], symbols=["heads", "tails"])
    >>> coins.n_states, coins.symbols
    (2, ('heads', 'tails'))
    """

    symbols: Labels
    rare: float | None

    def __init__(
        self, probabilities: Any, symbols: Iterable[Label] | None = None, rare: float | None = None
    ) -> None:
        if rare is not None and not 0 < (rare := float(checks.numbers(rare, "rare", 0))) < 1:
            raise ValueError(f"rare must be a probability above 0 and below 1, not {rare!r}")
        self._set(rare=rare)
        rows = row_names(probabilities)
        if isinstance(probabilities, Mapping):
            rows, probabilities, symbols = tuple(probabilities), *_by_name(probabilities, symbols)
        elif hasattr(probabilities, "iloc") and probabilities.ndim == 2:
            symbols = list(probabilities.columns if symbols is None else symbols)
            if set(symbols) == set(probabilities.columns):
                probabilities = probabilities[symbols]
        table = checks.probabilities(probabilities, "the emission probabilities", 2)
        labels = Labels.of(symbols, table.shape[1], "symbol")
        self._set(probabilities=table, symbols=labels, n_states=len(table), row_names=rows)

    def axes(self, name: str) -> Axes:
        return STATE, self.symbols

    def restacked(self, parameters: Mapping[str, Floats]) -> Self:
        return self._copied(parameters, "symbols", "rare")

    @classmethod
    def provisional(
        cls, data: Sequences, n_states: int, symbols: Iterable[Label] | None = None
    ) -> Self:
        values = _column(data.values)
        symbols = data.declared_levels() if symbols is None else symbols
        symbols = (False, True) if symbols is None and values.dtype == bool else symbols
        alphabet = data.labels_in(values) if symbols is None else list(symbols)
        if not alphabet:
            raise ValueError("every observation is missing")
        if symbols is None:
            refuse_identifiers(len(alphabet), len(values) - is_missing(values).sum(), "symbols")
        n_seen = len(values) if data.weights is None else float(data.lengths @ data.weights)
        # The estimate of Krichevsky and Trofimov (1981), for one more symbol that never occurred.
        rare = 1 / (2 * max(n_seen, len(values)) + len(alphabet) + 1)
        return cls(np.full((n_states, len(alphabet)), 1 / len(alphabet)), alphabet, rare)

    def integer_codes(self, data: Sequences, unknown: str = "error") -> tuple[Ints, int]:
        if isinstance(data, TextSequence) and data.is_current:
            return self._without_unknown(data.text.codes(self.symbols), data, unknown)
        values, count = _column(data.values), len(self.symbols)
        if self.symbols.are_positions and values.dtype == np.int64:
            # Seen as unsigned, a negative number is too large as well.
            unsigned = values.view(np.uint64)
            # On few values, `argmax` is several times faster than `max`.
            if (unsigned[unsigned.argmax()] if len(values) < 2048 else unsigned.max()) < count:
                return values, count
        return self._without_unknown(self.symbols.codes(values), data, unknown)

    def _without_unknown(self, codes: Ints, data: Sequences, unknown: str) -> tuple[Ints, int]:
        count = len(self.symbols)
        if codes.min() == UNKNOWN:
            if unknown == "rare":
                return np.where(codes == UNKNOWN, count, codes), count + 1
            if unknown != "missing":
                raise self._unknown_symbol(_column(data.values), int(codes.argmin()))
            np.maximum(codes, MISSING, out=codes)
        return codes, count

    def _unknown_symbol(self, values: Array, step: int) -> ObservationError:
        symbol = plain(values[step])
        error = UnknownNameError("symbol", symbol, self.symbols)
        hint = error.hint
        if isinstance(symbol, str) and len(symbol) > 1 and set(symbol) <= set(self.symbols):
            hint = "if each string is a sequence, pass [list(text) for text in data]"
        return ObservationError(step, error.problem, hint)

    def encode(self, data: Sequences, unknown: str = "error") -> Floats:
        codes, _ = self.integer_codes(data, unknown)
        return np.where(codes == MISSING, np.nan, codes)[:, None]

    def log_density(self, values: Floats) -> Floats:
        codes = values[:, 0].astype(np.intp)
        if len(codes) < len(self.symbols):
            logs = log(self.probabilities.take(codes, axis=1, mode="clip"))
        else:
            logs = log(self.probabilities).take(codes, axis=1, mode="clip")
        if codes.max() == len(self.symbols):  # The code of a symbol outside the alphabet.
            highest = self.probabilities.max(axis=0)
            logs[:, codes == len(self.symbols)] = log(self.rare or highest[highest > 0].min() / 100)
        return logs.T

    def statistics(self, values: Floats, weights: Floats) -> Statistics:
        count = len(self.symbols)
        cells = np.arange(0, self.n_states * count, count)[:, None] + values[:, 0].astype(np.intp)
        counts = np.bincount(cells.ravel(), weights.T.ravel(), self.n_states * count)
        return counts.reshape(self.n_states, count)

    def update(self, statistics: Statistics, mass: Floats, frozen: Frozen) -> dict[str, Floats]:
        return {"probabilities": statistics / statistics.sum(axis=1, keepdims=True)}

    def prior_from(self, values: Floats, weights: Floats) -> PseudoCountPrior:
        return Dirichlet(self.sufficient_statistics(values, weights)[0] * (self.probabilities > 0))

    def mean_and_variance(self, values: Floats, weights: Floats) -> Floats:
        """NaN unless the symbols are numbers."""
        symbols = self.symbols if self._are_numbers else [np.nan] * len(self.symbols)
        points = np.array(symbols, float)
        means = self.probabilities @ points
        variances = np.vecdot(self.probabilities, (points - means[:, None]) ** 2)
        return np.array((means, variances))[..., None]

    @property
    def _are_numbers(self) -> bool:
        return all(isinstance(symbol, int | float) for symbol in self.symbols)

    def tables(self, states: Sequence[Any], columns: Sequence[str] | None = None) -> list[Table]:
        return [
            Table("emissions", states, self.symbols, self.probabilities, are_probabilities=True)
        ]

    def features(self, values: Floats) -> Floats:
        # A large alphabet is projected at random onto a few columns.
        count = len(self.symbols)
        table = np.eye(count) if count <= 32 else np.random.default_rng(0).normal(size=(count, 32))
        codes = np.nan_to_num(values[:, 0], nan=count).astype(np.intp)
        return np.vstack((table, table.mean(axis=0)))[codes]

    def marginals(self, values: Floats) -> Marginals:
        if not self._are_numbers:
            raise ValueError(
                "symbols that are not numbers have no mean, quantiles or residuals; "
                "use a forecast's symbol_probabilities, or step_log_likelihoods"
            )
        return point_masses(np.array(self.symbols, dtype=np.float64), self.probabilities)

    def sample(self, states: Ints, rng: np.random.Generator, covariates: Covariates) -> Array:
        return self.symbols.take(sample_categorical(self.probabilities, states, rng))


def _by_name(rows: Mapping[Any, Any], symbols: Iterable[Label] | None) -> tuple[Any, Labels]:
    """The table of {state: {symbol: probability}}, and its symbols."""
    if not all(isinstance(row, Mapping) for row in rows.values()):
        raise ValueError("emissions given as a mapping must be {state: {symbol: probability}}")
    seen = dict.fromkeys(symbol for row in rows.values() for symbol in row)
    names = list(seen if symbols is None else symbols)
    labels = Labels.of(names, len(names), "symbol")
    for symbol in seen:
        labels.position(symbol, "symbol")
    return [[row.get(symbol, 0) for symbol in labels] for row in rows.values()], labels


def _column(values: Array) -> Array:
    if values.ndim == 1:
        return values
    if values.shape[1] > 1:
        raise wrong_shape(values, 1)
    return values[:, 0]
