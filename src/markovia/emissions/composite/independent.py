"""Columns of different families."""

import copy
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import Any, Self

import numpy as np

from markovia.core.display import Table
from markovia.core.errors import ObservationError
from markovia.core.parameters import Parametric
from markovia.core.priors import Conjugate, divided
from markovia.core.statistics import Statistics
from markovia.core.types import Array, Bools, Floats, Ints
from markovia.data import Sequences, as_sequences
from markovia.emissions.base import Clusters, Emissions, weak_prior_of, wrong_shape
from markovia.emissions.composite.base import Composite, Joint
from markovia.emissions.marginals import UNDEFINED, Horizon, Marginals, Predictive, side_by_side


class Independent(Composite):
    """Columns that are independent given the state, each with a family of its own.

    Args:
        families: {column: family}, with a tuple of names for a family of several columns;
            or a list of families, which take the columns in turn.

    >>> import markovia as mk
    >>> moves = Independent({"step": mk.Gamma([1, 2], 1), "angle": mk.VonMises([3, 0], 1)})
    >>> moves.columns, moves["angle"].means
    (('step', 'angle'), array([3., 0.]))
    """

    families: Mapping[Any, Emissions] | tuple[Emissions, ...]
    _parts: dict[str, Emissions]
    _spans: list[slice]
    """Each part's columns among those observed."""

    def __init__(self, families: Mapping[Any, Emissions] | Iterable[Emissions]) -> None:
        is_named = isinstance(families, Mapping)
        given = dict(families if isinstance(families, Mapping) else enumerate(families))
        parts, groups = list(given.values()), list(map(names_in, given))
        if not parts or not all(isinstance(part, Emissions) for part in parts):
            raise ValueError("Independent takes a family for each column, such as Poisson(rates)")
        if len(counts := {part.n_states for part in parts}) > 1:
            raise ValueError(f"the families differ in their number of states: {sorted(counts)}")
        names = tuple(name for group in groups for name in group)
        if is_named and [part.n_columns for part in parts] != list(map(len, groups)):
            raise ValueError("each family needs as many names as it has columns, in a tuple")
        if len(set(names)) < len(names):
            raise ValueError(f"a column is named twice among {names}")
        spans = _spans(part.n_columns for part in parts)
        pairs = zip(parts, spans, strict=True)
        self._set(
            families=given if is_named else tuple(parts),
            columns=names if is_named else None,
            n_states=parts[0].n_states,
            n_columns=spans[-1].stop,
            covariates=tuple(dict.fromkeys(name for part in parts for name in part.covariates)),
            lags=max(part.lags for part in parts),
            angles=tuple(span.start + at for part, span in pairs for at in part.angles),
            discrete=all(part.discrete for part in parts),
            _parts=dict(zip(map("+".join, groups), parts, strict=True)),
            _spans=spans,
        )

    def __getitem__(self, column: Any) -> Emissions:
        return self.families[column]

    def parts(self) -> Mapping[str, Emissions]:
        return self._parts

    def rebuilt(self, own: Mapping[str, Floats], parts: Mapping[str, Parametric]) -> Self:
        new: list[Any] = list((self._parts | dict(parts)).values())
        return type(self)(dict(zip(self.families, new, strict=True)) if self.columns else new)

    @property
    def width(self) -> int:
        return sum(part.width for part in self._parts.values())

    def _pieces(self, values: Floats) -> list[tuple[str, Emissions, Floats]]:
        """Each part with its own share of the encoded columns."""
        spans = _spans(part.width for part in self._parts.values())
        pairs = zip(self._parts.items(), spans, strict=True)
        return [(label, part, values[:, span]) for (label, part), span in pairs]

    def encode(self, data: Sequences, unknown: str = "error") -> Floats:
        if self.columns and set(data.columns or ()) == set(self.columns):
            data = as_sequences(data, self.columns)
        if data.values[0:1].size != self.n_columns:
            raise wrong_shape(data.values, self.n_columns)
        pairs = zip(self._parts.items(), self._spans, strict=True)
        return np.hstack(
            [on_columns(part.encode, data, span, label, unknown) for (label, part), span in pairs]
        )

    def missing_rows(self, values: Floats) -> Bools:
        gone = [part.missing_rows(own) for _, part, own in self._pieces(values)]
        return np.asarray(np.all(gone, axis=0))

    def log_likelihoods(self, values: Floats) -> Floats:
        first, *others = (part.log_likelihoods(own) for _, part, own in self._pieces(values))
        for each in others:
            first += each
        return first

    def log_density(self, values: Floats) -> Floats:
        return self.log_likelihoods(values)

    def statistics(self, values: Floats, weights: Floats) -> Statistics:
        return {label: part.summarise(own, weights) for label, part, own in self._pieces(values)}

    def started(self, values: Floats, weights: Floats, clusters: Clusters) -> Self:
        pieces = self._pieces(values)
        return self.rebuilt(
            {}, {n: part.started(own, weights, clusters) for n, part, own in pieces}
        )

    def weak_prior(self, values: Floats, weight: float) -> Conjugate:
        each = divided(weight, self.n_states * len(self._parts))
        return Joint({n: weak_prior_of(part, own, each) for n, part, own in self._pieces(values)})

    def mean_and_variance(self, values: Floats, weights: Floats) -> Floats:
        return np.dstack([p.mean_and_variance(own, weights) for _, p, own in self._pieces(values)])

    def features(self, values: Floats) -> Floats:
        return np.hstack([part.features(own) for _, part, own in self._pieces(values)])

    def continuous_columns(self) -> Sequence[int]:
        pairs = zip(self._parts.values(), self._spans, strict=True)
        return [span.start + at for part, span in pairs for at in part.continuous_columns()]

    def sort_keys(self) -> Floats:
        return np.hstack([part.sort_keys() for part in self._parts.values()])

    def tables(self, states: Sequence[Any], columns: Sequence[str] | None = None) -> list[Table]:
        names = self.columns or columns or [f"column {at}" for at in range(self.n_columns)]
        return [
            replace(table, title=f"{', '.join(names[span])} ({type(part).__name__}): {table.title}")
            for part, span in zip(self._parts.values(), self._spans, strict=True)
            for table in part.tables(states, names[span])
        ]

    def marginals(self, values: Floats) -> Marginals:
        found = [_if_any(part.marginals, own) for _, part, own in self._pieces(values)]
        return side_by_side(found, self._spans, (len(values), self.n_states))

    def predictive(self, future: Horizon) -> Predictive:
        pairs = list(zip(self._parts.values(), self._spans, strict=True))
        found = [
            part.predictive(future._replace(past=future.past[:, span])) for part, span in pairs
        ]

        def log_density(values: Array) -> Floats:
            if future.steps > 1 and sum(part.lags > 0 for part, _ in pairs) > 1:
                raise ValueError(
                    "separate autoregressions share their path of states, so beyond one step their "
                    "joint density is no product; fit one autoregression to all those columns"
                )
            each = zip(found, self._spans, strict=True)
            return np.asarray(sum(outlook.log_density(values[:, span]) for outlook, span in each))

        shape = future.steps, self.n_states
        return Predictive(
            lambda: side_by_side([_if_any(each.marginals) for each in found], self._spans, shape),
            log_density,
        )

    def sample(
        self, states: Ints, rng: np.random.Generator, covariates: Mapping[str, Floats]
    ) -> Array:
        drawn = [part.sample(states, rng, covariates) for part in self._parts.values()]
        if any(each.dtype.kind not in "fiub" for each in drawn):
            drawn = [each.astype(object) for each in drawn]
        return np.column_stack(drawn) if len(drawn) > 1 else drawn[0]


def names_in(key: Any) -> tuple[str, ...]:
    """The columns that a key of `families` stands for."""
    return tuple(map(str, key)) if isinstance(key, tuple) else (str(key),)


def on_columns(job: Callable[..., Any], data: Sequences, span: slice, name: str, *more: Any) -> Any:
    """Do a job on some columns of the data. Its errors come to name them."""
    part, values = copy.copy(data), data.values.reshape(data.n_steps, -1)[:, span]
    part.values = values if values.shape[1] > 1 else values[:, 0]
    part.columns = data.columns and data.columns[span]
    try:
        return job(part, *more)
    except ObservationError as error:
        raise ObservationError(
            error.step, f"in column {name}, {error.problem}", error.hint
        ) from None
    except ValueError as error:
        raise ValueError(f"in column {name}: {error}") from None


def _spans(widths: Iterable[int]) -> list[slice]:
    return [slice(*ends) for ends in pairwise(accumulate(widths, initial=0))]


def _if_any(marginals: Callable[..., Marginals], *arguments: Floats) -> Marginals:
    """A column that has no means or quantiles, such as one of words, does not bar the others."""
    try:
        return marginals(*arguments)
    except ValueError:
        return UNDEFINED
