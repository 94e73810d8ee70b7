"""What the families of single numbers share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self, TypeVar

import numpy as np

from markovia.core.checks import numbers, require
from markovia.core.domains import Domain, Positive
from markovia.core.labels import aligned, row_names
from markovia.core.parameters import Frozen
from markovia.core.priors import Conjugate, weighted_logs
from markovia.core.statistics import Statistics
from markovia.core.types import Array, Bools, Floats, Ints
from markovia.data import Sequences
from markovia.emissions.base import (
    EMPTY,
    Diagnosis,
    Emissions,
    columns_seen,
    refuse,
    require_squarable,
)
from markovia.emissions.marginals import Marginals
from markovia.emissions.scales import MAX_PRIOR_SHARE, harmless_weight
from markovia.emissions.special import SHAPE

Family = TypeVar("Family", bound=Emissions)

ZEROS = "if exact zeros belong in the data, use the family zero_inflated({})"


class Scalar(Emissions):
    """A family whose parameters are (states,), or (states, columns) for independent columns.

    Its hooks get `x` as (width, rows) with no gaps, and work with (states, columns) tables.
    """

    DOMAINS: ClassVar[dict[str, Domain]]
    TYPICAL: ClassVar[float] = 0.5
    """Valid as an observation and as any parameter."""
    _tables: tuple[Floats, ...]
    """Each parameter as (states, columns)."""

    def _store(self, *given: Any, may_be_zero: str = "") -> None:
        """Check and keep the parameters. After the first, one number can stand for all states."""
        found: dict[str, Floats] = {}
        self._set(row_names=row_names(given[0]))
        for (name, domain), each in zip(self.DOMAINS.items(), given, strict=True):
            array = numbers(aligned(each, given[0]), name, (0, 1, 2) if found else (1, 2))
            if name == may_be_zero:
                require(array >= 0, array, name, "at least 0")
            elif isinstance(domain, Positive):
                require(array > 0, array, name, "above 0")
            shape = next(iter(found.values()), array).shape
            if array.ndim and array.shape != shape:
                raise ValueError(f"{name} must have shape {shape}, not {array.shape}")
            found[name] = array if array.ndim else np.full(shape, array)
        self._set(**found, n_states=shape[0], n_columns=found[name].size // shape[0])
        self._set(_tables=tuple(each.reshape(shape[0], -1) for each in found.values()))

    def domains(self) -> dict[str, Domain]:
        return dict(self.DOMAINS)

    @classmethod
    def provisional(cls, data: Sequences, n_states: int, **options: Any) -> Self:
        columns = data.values[0:1].size
        typical = np.full((1, columns) if columns > 1 else 1, cls.TYPICAL)
        return pooled(cls(**dict.fromkeys(cls.DOMAINS, typical), **options), data, n_states)

    def logs(self, x: Floats) -> Floats:
        """(states, columns, rows) a new array of log densities."""
        raise NotImplementedError

    def summands(self, x: Floats) -> Sequence[Floats]:
        """([states,] columns, rows) each: what `estimate` needs the weighted averages of."""
        raise NotImplementedError

    def estimate(self, averages: Floats, frozen: list[Bools]) -> Sequence[Floats]:
        """The new parameters, from (summands, states, columns) and a mask for each parameter."""
        raise NotImplementedError

    def is_sharp(self) -> Any:
        """(states, columns) which have shrunk onto a point."""
        return np.zeros((self.n_states, 1), bool)

    def draw(self, rng: np.random.Generator, *parameters: Floats) -> Array:
        """An observation for each entry of the parameters."""
        raise NotImplementedError

    def _without_gaps(self, values: Floats) -> tuple[Floats, Bools | None]:
        x = np.ascontiguousarray(values.T)
        if self.n_columns == 1 or not np.isnan(x.min()):
            return x, None
        seen = x == x
        return np.where(seen, x, 0 if self.discrete else self.TYPICAL), seen[: self.n_columns]

    def log_density(self, values: Floats) -> Floats:
        x, seen = self._without_gaps(values)
        logs = self.logs(x) if seen is None else np.where(seen, self.logs(x), 0)
        return (logs[:, 0] if self.n_columns == 1 else logs.sum(axis=1)).T

    def statistics(self, values: Floats, weights: Floats) -> Statistics:
        x, seen = self._without_gaps(values)
        shares, sums = weights.T, []
        for each in (np.ones((self.n_columns, len(values))), *self.summands(x)):
            each = each if seen is None else each * seen
            sums.append(shares @ each.T if each.ndim == 2 else np.vecdot(each, shares[:, None]))
        return np.array(sums)

    def update(self, statistics: Statistics, mass: Floats, frozen: Frozen) -> dict[str, Floats]:
        counts, old = statistics[0], self.own_parameters()
        masks = [np.broadcast_to(frozen.get(n, False), old[n].shape) for n in old]
        new = self.estimate(statistics[1:] / counts, [m.reshape(counts.shape) for m in masks])
        is_sound = (counts > EMPTY) & np.isfinite(new).all(axis=0)
        return {
            name: np.where(is_sound, after, before).reshape(old[name].shape)
            for name, after, before in zip(old, new, self._tables, strict=True)
        }

    def diagnose(self, statistics: Statistics, mass: Floats) -> Diagnosis:
        return Diagnosis((self.is_sharp() & columns_seen(statistics[0])).any(axis=1))

    def sample(
        self, states: Ints, rng: np.random.Generator, covariates: Mapping[str, Floats]
    ) -> Array:
        return self.draw(rng, *(each[states] for each in self.own_parameters().values()))


class Natural(Scalar):
    """An exponential family: the log density is a sum of `summands` times `coefficients`."""

    def coefficients(self) -> Sequence[Floats]:
        """(states, columns) each: the constant, then the factor of each summand."""
        raise NotImplementedError

    @cached_property
    def _factors(self) -> tuple[Floats, Bools]:
        """(states, terms * columns), and where minus infinity has been taken out of them."""
        factors = np.hstack(self.coefficients())
        return np.where(factors > -np.inf, factors, 0), factors == -np.inf

    def log_density(self, values: Floats) -> Floats:
        x, seen = self._without_gaps(values)
        terms = np.array((np.ones((self.n_columns, len(values))), *self.summands(x)))
        terms = (terms if seen is None else terms * seen).reshape(-1, len(values))
        factors, forbidden = self._factors
        logs = factors @ terms
        if forbidden.any():
            logs[forbidden @ terms > 0] = -np.inf
        return np.asarray(logs.T)

    def prior_from(self, values: Floats, weights: Floats) -> Conjugate:
        return NaturalConjugate(self.summarise(values, weights)[0])

    def weak_prior(self, values: Floats, weight: float) -> Conjugate:
        each = harmless_weight(values, weight) / len(values)
        return self.prior_from(values, np.full((len(values), self.n_states), each))


@dataclass(frozen=True)
class NaturalConjugate(Conjugate):
    """The conjugate prior of an exponential family (Diaconis and Ylvisaker, 1979).

    It is the beta distribution for a binomial's probability, and the gamma for an exponential rate.
    """

    sums: Floats
    """(1 + summands, states, columns) the pseudo-observations' count, then their sums."""

    def log_density(self, owner: Natural) -> float:
        return weighted_logs(self.sums, np.array(owner.coefficients()))

    def statistics(self, owner: Natural) -> Statistics:
        return self.sums, self.sums[0].max(axis=1)

    def collapsed(self, owner: Natural, summary: Statistics) -> Any:
        names = [name for name, domain in owner.DOMAINS.items() if domain is SHAPE]
        alone = owner.updated(summary, {}) if names else owner
        # A concentration near 0 can change tenfold, and mean nothing.
        sharper = [
            getattr(alone, name) * (1 - MAX_PRIOR_SHARE) > getattr(owner, name) + bool(owner.angles)
            for name in names
        ]
        is_seen = columns_seen(summary[0][0])
        return (np.array(sharper, bool).reshape(len(names), *is_seen.shape) & is_seen).any(
            axis=(0, 2)
        )


def pooled(family: Family, data: Sequences, n_states: int) -> Family:
    """A family of one state, fitted to all the data and then repeated."""
    values = family.encode(data)
    if family.missing_rows(values).all():
        lacking = ", or lacks its covariates or lags" if family.covariates or family.lags else ""
        raise ValueError(f"every observation is missing{lacking}")
    if (empty := np.isnan(values[:, : family.n_columns]).all(axis=0)).any():
        raise ValueError(f"every observation in column {empty.argmax()} is missing")
    sizes = np.fmax.reduce(np.abs(values[:, : family.n_columns]))
    require_squarable(sizes[sizes > 0])
    for _ in range(2 * family.rounds):
        family = family.updated(family.summarise(values, np.ones((len(values), 1))), {})
    return family.reordered(np.zeros(n_states, int))


def require_positive(values: Floats, family: str) -> None:
    refuse(values < 0, values, f"is negative, which a {family} value cannot be")
    refuse(values == 0, values, f"is not above 0, as a {family} value is", ZEROS.format(family))


def from_scipy(name: str, *parameters: Any, **named: Any) -> Marginals:
    from scipy import stats

    frozen = getattr(stats, name)(*parameters, **named)
    return Marginals(*map(np.errstate(over="ignore"), (frozen.mean, frozen.cdf, frozen.sf)))
