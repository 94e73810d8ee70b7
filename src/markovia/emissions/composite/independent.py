"""Columns of different families, which are conditionally independent given the state."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import Any, Self

import numpy as np

from markovia.core.display import Table
from markovia.core.errors import ObservationError
from markovia.core.parameters import Parametric
from markovia.core.priors import PseudoCountPrior, weight_per_distribution
from markovia.core.statistics import Statistics
from markovia.core.types import Array, Bools, Floats, Ints
from markovia.data import Sequences, as_sequences
from markovia.emissions.base import Clusters, Covariates, Emissions
from markovia.emissions.composite.base import Composite, CompositePrior
from markovia.emissions.marginals import Horizon, Marginals, Predictive, side_by_side
from markovia.emissions.observations import wrong_shape
from markovia.emissions.priors import weak_prior_of


class Independent(Composite):
    """Columns that are independent given the state, each with a family of its own.

    The density is the product of theirs, and each takes its own M step.

    Args:
        families: {column: family}, with a tuple of names for a family of several columns;
            or a list of families, which take the columns in turn.

    >>> import markovia as mk
    >>> track = Independent({"step": mk.Gamma([1, 2], 1), "angle": mk.VonMises([3, 0], 1)})
    >>> track.columns, track["angle"].means
    (('step', 'angle'), array([3., 0.]))
    """

    families: Mapping[Any, Emissions] | tuple[Emissions, ...]
    _slices: list[slice]
    """Each part's columns among those observed."""
    accepts_missing_rows = True

    def __init__(self, families: Mapping[Any, Emissions] | Iterable[Emissions]) -> None:
        is_named = isinstance(families, Mapping)
        by_key = dict(families if isinstance(families, Mapping) else enumerate(families))
        parts, groups = list(by_key.values()), list(map(names_in, by_key))
        if not parts or not all(isinstance(part, Emissions) for part in parts):
            raise ValueError("Independent takes a family for each column, such as Poisson(rates)")
        if len(counts := {part.n_states for part in parts}) > 1:
            raise ValueError(f"the families differ in their number of states: {sorted(counts)}")
        if any(part.memory for part in parts):
            raise ValueError("Hamilton's model observes one column, with no others beside it")
        names = tuple(name for group in groups for name in group)
        if is_named and [part.n_columns for part in parts] != list(map(len, groups)):
            raise ValueError("each family needs as many names as it has columns, in a tuple")
        if len(set(names)) < len(names):
            raise ValueError(f"a column is named twice among {names}")
        slices = _slices(part.n_columns for part in parts)
        pairs = zip(parts, slices, strict=True)
        self._set(
            families=by_key if is_named else tuple(parts),
            columns=names if is_named else None,
            n_states=parts[0].n_states,
            n_columns=slices[-1].stop,
            width=sum(part.width for part in parts),
            covariates=tuple(dict.fromkeys(name for part in parts for name in part.covariates)),
            lags=max(part.lags for part in parts),
            angles=tuple(at.start + k for part, at in pairs for k in part.angles),
            discrete=all(part.discrete for part in parts),
            _parts=dict(zip(map("+".join, groups), parts, strict=True)),
            _slices=slices,
        )

    def __getitem__(self, column: Any) -> Emissions:
        return self.families[column]

    def _rebuilt(self, own: Mapping[str, Floats], parts: Mapping[str, Parametric]) -> Self:
        new: list[Any] = list((self._parts | dict(parts)).values())
        return type(self)(dict(zip(self.families, new, strict=True)) if self.columns else new)

    def _split(self, values: Floats) -> list[tuple[str, Emissions, Floats]]:
        """Each part with its slice of the encoded columns."""
        slices = _slices(part.width for part in self._parts.values())
        pairs = zip(self._parts.items(), slices, strict=True)
        return [(label, part, values[:, at]) for (label, part), at in pairs]

    def encode(self, data: Sequences, unknown: str = "error") -> Floats:
        if self.columns and set(data.columns or ()) == set(self.columns):
            data = as_sequences(data, self.columns)
        if data.values[:1].size != self.n_columns:
            raise wrong_shape(data.values, self.n_columns)
        pairs = zip(self._parts.items(), self._slices, strict=True)
        return np.hstack([on_columns(part.encode, data, at, n, unknown) for (n, part), at in pairs])

    def missing_rows(self, values: Floats) -> Bools:
        missing = [part.missing_rows(x) for _, part, x in self._split(values)]
        return np.asarray(np.all(missing, axis=0))

    def log_density(self, values: Floats) -> Floats:
        total, *others = (part.log_likelihoods(x) for _, part, x in self._split(values))
        for logs in others:
            total += logs
        return total

    def statistics(self, values: Floats, weights: Floats) -> Statistics:
        return {n: part.sufficient_statistics(x, weights) for n, part, x in self._split(values)}

    def initialised(self, values: Floats, weights: Floats, clusters: Clusters) -> Self:
        parts = {n: part.initialised(x, weights, clusters) for n, part, x in self._split(values)}
        return self._rebuilt({}, parts)

    def weak_prior(self, values: Floats, weight: float) -> PseudoCountPrior:
        weight = weight_per_distribution(weight, self.n_states * len(self._parts))
        priors = {label: weak_prior_of(part, x, weight) for label, part, x in self._split(values)}
        return CompositePrior(priors)

    def mean_and_variance(self, values: Floats, weights: Floats) -> Floats:
        return np.dstack([p.mean_and_variance(x, weights) for _, p, x in self._split(values)])

    def features(self, values: Floats) -> Floats:
        return np.hstack([part.features(x) for _, part, x in self._split(values)])

    def continuous_columns(self) -> Sequence[int]:
        pairs = zip(self._parts.values(), self._slices, strict=True)
        return [at.start + k for part, at in pairs for k in part.continuous_columns()]

    def sort_keys(self) -> Floats:
        return np.hstack([part.sort_keys() for part in self._parts.values()])

    def tables(self, states: Sequence[Any], columns: Sequence[str] | None = None) -> list[Table]:
        names = self.columns or columns or [f"column {at}" for at in range(self.n_columns)]
        return [
            replace(table, title=f"{', '.join(names[at])} ({type(part).__name__}): {table.title}")
            for part, at in zip(self._parts.values(), self._slices, strict=True)
            for table in part.tables(states, names[at])
        ]

    def marginals(self, values: Floats) -> Marginals:
        parts = [_or_undefined(part.marginals, x) for _, part, x in self._split(values)]
        return side_by_side(parts, self._slices, (len(values), self.n_states))

    def predictive(self, future: Horizon) -> Predictive:
        pairs = zip(self._parts.values(), self._slices, strict=True)
        parts = [part.predictive(future._replace(past=future.past[:, at])) for part, at in pairs]

        def log_density(values: Array) -> Floats:
            if future.steps > 1 and sum(part.lags > 0 for part in self._parts.values()) > 1:
                raise ValueError(
                    "separate autoregressions share their path of states, so beyond one step their "
                    "joint density is no product; fit one autoregression to all those columns"
                )
            pairs = zip(parts, self._slices, strict=True)
            return np.asarray(sum(part.log_density(values[:, at]) for part, at in pairs))

        shape = future.steps, self.n_states
        return Predictive(
            lambda: side_by_side([_or_undefined(p.marginals) for p in parts], self._slices, shape),
            log_density,
        )

    def sample(self, states: Ints, rng: np.random.Generator, covariates: Covariates) -> Array:
        samples = [part.sample(states, rng, covariates) for part in self._parts.values()]
        return np.column_stack(_alike(samples)) if len(samples) > 1 else samples[0]

    def simulate(self, future: Horizon, states: Ints, rng: np.random.Generator) -> Array:
        pairs = zip(self._parts.values(), self._slices, strict=True)
        paths = [
            p.simulate(future._replace(past=future.past[:, at]), states, rng) for p, at in pairs
        ]
        return np.dstack(_alike(paths))


def _alike(samples: list[Array]) -> list[Array]:
    """Arrays that can be joined, with no number turned into text."""
    are_numbers = all(sample.dtype.kind in "fiub" for sample in samples)
    return samples if are_numbers else [sample.astype(object) for sample in samples]


def names_in(key: Any) -> tuple[str, ...]:
    """The columns that a key of `families` stands for."""
    return tuple(map(str, key)) if isinstance(key, tuple) else (str(key),)


def on_columns(call: Callable[..., Any], data: Sequences, at: slice, name: str, *more: Any) -> Any:
    """Call a function on some columns of the data, and name them in its errors."""
    values, names = data.values.reshape(data.n_steps, -1)[:, at], data.columns and data.columns[at]
    values = values if values.shape[1] > 1 else values[:, 0]
    try:
        return call(data.replace(values=values, columns=names), *more)
    except ObservationError as error:
        problem = f"in column {name}, {error.problem}"
        raise ObservationError(error.step, problem, error.hint) from None
    except ValueError as error:
        raise ValueError(f"in column {name}: {error}") from None


def _slices(widths: Iterable[int]) -> list[slice]:
    return [slice(*ends) for ends in pairwise(accumulate(widths, initial=0))]


def _or_undefined(marginals: Callable[..., Marginals], *arguments: Floats) -> Marginals:
    """A column that has no means or quantiles, such as one of words, does not bar the others."""
    try:
        return marginals(*arguments)
    except ValueError:
        return Marginals(lambda: np.nan, lambda y: y * np.nan, lambda y: y * np.nan)
