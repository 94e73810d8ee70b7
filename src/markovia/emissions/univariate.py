"""Bases for families of one number, which take several columns to be independent."""

from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any, ClassVar, Self, TypeVar

import numpy as np

from markovia.core.checks import numbers, require
from markovia.core.domains import Domain, Positive
from markovia.core.labels import aligned, row_names
from markovia.core.parameters import Frozen
from markovia.core.priors import PseudoCountPrior, weighted_logs
from markovia.core.statistics import Statistics
from markovia.core.types import Array, Bools, Floats, Ints
from markovia.data import Sequences
from markovia.emissions.base import Covariates, Diagnosis, Emissions
from markovia.emissions.observations import refuse, require_squarable
from markovia.emissions.priors import MAX_PRIOR_FRACTION, weak_pseudo_count
from markovia.emissions.scales import MIN_WEIGHT, has_data
from markovia.emissions.special import MAX_SHAPE, SHAPE

_Family = TypeVar("_Family", bound=Emissions)
_PLACEHOLDER = 0.5
"""Valid as a continuous observation, and as any parameter, of every built-in family."""
ZEROS_HINT = "if exact zeros belong in the data, use the family zero_inflated({})"


class Univariate(Emissions):
    """A family whose parameters are (states,), or (states, columns) for independent columns.

    A subclass lists its parameters in `_DOMAINS`, passes them to `_store`, and defines `marginals`
    and the five methods below. Their `x` is (width, rows), with nothing missing.
    """

    _DOMAINS: ClassVar[dict[str, Domain]]
    _parameters: tuple[Floats, ...]
    """Each as (states, columns)."""

    def _column_log_densities(self, x: Floats) -> Floats:
        """(states, columns, rows) a new array."""
        raise NotImplementedError

    def _row_statistics(self, x: Floats) -> tuple[Floats, ...]:
        """The sufficient statistics T(x) of single rows: ([states,] columns, rows) each."""
        raise NotImplementedError

    def _estimate(self, averages: Floats, frozen: list[Bools]) -> tuple[Floats, ...]:
        """The M step, from the weighted averages of T(x) and a mask for each parameter."""
        raise NotImplementedError

    def _score(self, sums: Floats) -> tuple[Floats, ...]:
        """The gradient in each parameter, from the weighted count and the weighted sums of T(x)."""
        raise NotImplementedError

    def _draw(self, rng: np.random.Generator, *parameters: Floats) -> Array:
        """An observation for each entry of the parameters."""
        raise NotImplementedError

    def _store(self, *arguments: Any, may_be_zero: str = "") -> None:
        """Check and keep the parameters. After the first, one number can stand for all states."""
        arrays: dict[str, Floats] = {}
        self._set(row_names=row_names(arguments[0]))
        for (name, domain), argument in zip(self._DOMAINS.items(), arguments, strict=True):
            array = numbers(aligned(argument, arguments[0]), name, (0, 1, 2) if arrays else (1, 2))
            if name == may_be_zero:
                require(array >= 0, array, name, "at least 0")
            elif isinstance(domain, Positive):
                require(array > 0, array, name, "above 0")
            shape = next(iter(arrays.values()), array).shape
            if array.ndim and array.shape != shape:
                raise ValueError(f"{name} must have shape {shape}, not {array.shape}")
            arrays[name] = array if array.ndim else np.full(shape, array)
        self._set(**arrays, n_states=shape[0], n_columns=arrays[name].size // shape[0])
        self._set(_parameters=tuple(array.reshape(shape[0], -1) for array in arrays.values()))

    def domains(self) -> dict[str, Domain]:
        return dict(self._DOMAINS)

    def _transposed(self, values: Floats) -> tuple[Floats, Bools | None]:
        """`x`, with a placeholder where it is missing; and if any is, which entries are seen."""
        x = np.ascontiguousarray(values.T)
        if self.n_columns == 1 or not np.isnan(x.min()):
            return x, None
        seen = x == x
        return np.where(seen, x, 0 if self.discrete else _PLACEHOLDER), seen[: self.n_columns]

    def log_density(self, values: Floats) -> Floats:
        x, seen = self._transposed(values)
        logs = self._column_log_densities(x)
        logs = logs if seen is None else np.where(seen, logs, 0)
        return (logs[:, 0] if self.n_columns == 1 else logs.sum(axis=1)).T

    def sample(self, states: Ints, rng: np.random.Generator, covariates: Covariates) -> Array:
        return self._draw(rng, *(array[states] for array in self._own_parameters().values()))

    def statistics(self, values: Floats, weights: Floats) -> Statistics:
        """(1 + statistics, states, columns) the weighted count, then the weighted sums of T(x)."""
        x, seen = self._transposed(values)
        weights, sums = weights.T, []
        for term in (np.ones((self.n_columns, len(values))), *self._row_statistics(x)):
            term = term if seen is None else term * seen
            sums.append(weights @ term.T if term.ndim == 2 else np.vecdot(term, weights[:, None]))
        return np.array(sums)

    def update(self, statistics: Statistics, mass: Floats, frozen: Frozen) -> dict[str, Floats]:
        counts, old = statistics[0], self._own_parameters()
        masks = [np.broadcast_to(frozen.get(n, False), old[n].shape) for n in old]
        new = self._estimate(statistics[1:] / counts, [m.reshape(counts.shape) for m in masks])
        is_defined = (counts > MIN_WEIGHT) & np.isfinite(new).all(axis=0)
        return {
            name: np.where(is_defined, after, before).reshape(old[name].shape)
            for name, after, before in zip(old, new, self._parameters, strict=True)
        }

    def score(self, statistics: Statistics, mass: Floats) -> dict[str, Floats]:
        pairs = zip(self._own_parameters().items(), self._score(statistics), strict=True)
        return {name: gradient.reshape(values.shape) for (name, values), gradient in pairs}

    @classmethod
    def provisional(cls, data: Sequences, n_states: int, **options: Any) -> Self:
        n_columns = data.values[:1].size
        placeholder = np.full((1, n_columns) if n_columns > 1 else 1, _PLACEHOLDER)
        return pooled(cls(**dict.fromkeys(cls._DOMAINS, placeholder), **options), data, n_states)

    def _shapes(self) -> list[Floats]:
        """The parameters that grow without bound as a state collapses. Counts have none."""
        pairs = zip(self._DOMAINS.values(), self._parameters, strict=True)
        return [] if self.discrete else [array for domain, array in pairs if domain is SHAPE]

    def diagnose(self, statistics: Statistics, mass: Floats) -> Diagnosis:
        if not (shapes := self._shapes()):
            return super().diagnose(statistics, mass)
        at_cap = reduce(np.minimum, shapes) >= MAX_SHAPE
        return Diagnosis(np.asarray((at_cap & has_data(statistics[0])).any(axis=1)))


class ExponentialFamily(Univariate):
    """A family whose log density is η · T(x) − A(η), and so one product of matrices."""

    def _density_coefficients(self) -> tuple[Floats, ...]:
        """(states, columns) each: −A(η), then the η of each of `_row_statistics`."""
        raise NotImplementedError

    @cached_property
    def _coefficients(self) -> tuple[Floats, Bools]:
        """(states, terms * columns) with 0 for minus infinity, and where that was put."""
        coefficients = np.hstack(self._density_coefficients())
        return np.where(coefficients > -np.inf, coefficients, 0), coefficients == -np.inf

    def log_density(self, values: Floats) -> Floats:
        x, seen = self._transposed(values)
        terms = np.array((np.ones((self.n_columns, len(values))), *self._row_statistics(x)))
        terms = (terms if seen is None else terms * seen).reshape(-1, len(values))
        coefficients, is_infinite = self._coefficients
        logs = coefficients @ terms
        if is_infinite.any():
            logs[is_infinite @ terms > 0] = -np.inf
        return np.asarray(logs.T)

    def prior_from(self, values: Floats, weights: Floats) -> PseudoCountPrior:
        return ExponentialFamilyPrior(self.sufficient_statistics(values, weights)[0])

    def weak_prior(self, values: Floats, weight: float) -> PseudoCountPrior:
        per_row = weak_pseudo_count(values, weight) / len(values)
        return self.prior_from(values, np.full((len(values), self.n_states), per_row))


@dataclass(frozen=True)
class ExponentialFamilyPrior(PseudoCountPrior):
    """The conjugate prior of an exponential family (Diaconis and Ylvisaker, 1979).

    It is the beta distribution for a binomial's probability, and the gamma for an exponential rate.
    """

    sums: Floats
    """The `statistics` of the pseudo-observations."""
    STATE_AXES: ClassVar = {"sums": 1}

    def by_state(self, owner: ExponentialFamily) -> Floats:
        terms = weighted_logs(self.sums, np.array(owner._density_coefficients()))
        return np.asarray(terms.sum(axis=0))

    def statistics(self, owner: ExponentialFamily) -> Statistics:
        return self.sums, self.sums[0].max(axis=1)

    def collapsed(self, owner: ExponentialFamily, summary: Statistics) -> Any:
        if not (shapes := owner._shapes()):
            return False
        without_prior = np.array(owner.m_step(summary, {})._shapes())
        # A von Mises concentration near 0 can change tenfold, and mean nothing.
        narrower = without_prior * (1 - MAX_PRIOR_FRACTION) > np.array(shapes) + bool(owner.angles)
        return (narrower & has_data(summary[0][0])).any(axis=(0, 2))


def pooled(family: _Family, data: Sequences, n_states: int) -> _Family:
    """A family of one state, fitted to all the data and then repeated."""
    values = family.encode(data)
    if family.missing_rows(values).all():
        lacking = ", or lacks its covariates or lags" if family.covariates or family.lags else ""
        raise ValueError(f"every observation is missing{lacking}")
    magnitudes = np.fmax.reduce(np.abs(values[:, : family.n_columns]))
    if (empty := np.isnan(magnitudes)).any():
        raise ValueError(f"every observation in column {empty.argmax()} is missing")
    require_squarable(magnitudes[magnitudes > 0])
    for _ in range(2 * family.n_m_steps):
        family = family.reestimated(values, np.ones((len(values), 1)))
    return family.reordered(np.zeros(n_states, int))


def require_positive(values: Floats, family: str) -> None:
    refuse(values < 0, values, f"is negative, which a {family} value cannot be")
    hint = ZEROS_HINT.format(family)
    refuse(values == 0, values, f"is not above 0, as a {family} value is", hint)
