"""The protocol of an emission family, and all that can be derived from it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from markovia.core.errors import ObservationError
from markovia.core.parameters import Frozen, Parametric
from markovia.core.priors import FLAT, Conjugate, weighted_logs
from markovia.core.statistics import Statistics
from markovia.core.threads import parallel_map
from markovia.core.types import Array, Bools, Floats, Ints
from markovia.data import Sequences
from markovia.data.arrays import as_numbers
from markovia.emissions.marginals import Horizon, Marginals, Predictive
from markovia.emissions.scales import standardised
from markovia.engine import EmissionTable

EMPTY = 1e-200
"""A state with no more weight than this has no data, and keeps its parameters."""
_AT_ONCE = 1 << 18

Clusters: TypeAlias = Callable[[Floats, Floats, int], Floats]
"""Divides points (rows, any) with weights (rows,) into so many groups: flags (groups, rows)."""


class Diagnosis(NamedTuple):
    """What a family has to say of a fit."""

    collapsed: Bools
    """(states,) which have shrunk onto a point, where the likelihood has no bound."""
    notes: tuple[str, ...] = ()


class Emissions(Parametric):
    """The distribution of an observation in each state, for all states at once.

    A family stores its parameters with `_set`, `n_states` too, and defines `domains`,
    `log_density` and `sample`. To be learned it also needs `provisional`, `statistics` and
    `update`, and to forecast, `marginals`. In these, `values` are (rows, columns) floats from
    `encode`, none of them a wholly missing row, and usually in column-major order; a column-major
    result is quickest too. `markovia.testing.check_family` tests a family.

    >>> import markovia as mk
    >>> mk.Poisson([1, 2]).log_density(np.zeros((1, 1)))
    array([[-1., -2.]])
    """

    n_states: int
    n_columns: int = 1
    """The columns of one observation."""
    covariates: tuple[str, ...] = ()
    """The covariates that `encode` reads."""
    lags: int = 0
    """How many earlier rows `encode` reads."""
    columns: tuple[str, ...] | None = None
    """The names of the columns, if the family has any of its own."""
    row_names: tuple[Any, ...] | None = None
    """The states by which its parameters were given, for an `HMM` to match with its own."""
    angles: tuple[int, ...] = ()
    """The columns that go round a circle."""
    discrete: bool = False
    """Whether `log_density` is of a probability."""
    takes_missing: bool = False
    """Whether `log_density` itself gives 0 for a row that is wholly missing."""
    rounds: int = 1
    """The updates that bring it near the best fit to given weights."""

    @classmethod
    def provisional(cls, data: Sequences, n_states: int) -> Self:
        """A valid member of the right shape for the data, with every state near its centre."""
        raise ValueError(f"{cls.__name__} cannot start from data alone; pass an initial model")

    def log_density(self, values: Floats) -> Floats:
        """(rows, states) a new array."""
        raise NotImplementedError

    def statistics(self, values: Floats, weights: Floats) -> Statistics:
        """What `update` needs, in sums that add across pieces of data. `weights`: (rows, states)"""
        raise ValueError(f"{type(self).__name__} cannot be learned")

    def update(self, statistics: Statistics, mass: Floats, frozen: Frozen) -> dict[str, Floats]:
        """Better parameters, given each state's total weight (states,).

        Frozen entries, and states with no weight, are put back afterwards. So `frozen` matters
        only where the best value of one parameter depends on another.
        """
        raise NotImplementedError

    def sample(
        self, states: Ints, rng: np.random.Generator, covariates: Mapping[str, Floats]
    ) -> Array:
        """One sequence of observations in these states: (steps,), or (steps, columns)."""
        raise NotImplementedError

    def marginals(self, values: Floats) -> Marginals:
        """The distribution of each column in each state, such as a frozen one of SciPy's.

        `values` matter only for their covariates and lags; the observations may be missing.
        """
        raise ValueError(f"{type(self).__name__} has no means or quantiles: it lacks `marginals`")

    def predictive(self, future: Horizon) -> Predictive:
        """The distribution at each future step. A family with lags must work out its own."""
        if self.lags:
            raise ValueError(
                f"{type(self).__name__} has lags, so forecasts need its own `predictive`"
            )

        def encoded(values: Array) -> Floats:
            return self.encode(Sequences(values, covariates=future.covariates))

        blank = np.full((future.steps, self.n_columns), np.nan)
        return Predictive(
            lambda: self.marginals(encoded(blank)),
            lambda values: self.log_likelihoods(encoded(values)),
        )

    def started(self, values: Floats, weights: Floats, clusters: Clusters) -> Self:
        """A member to start EM from, fitted to any rows by their `weights` (rows, states)."""
        for _ in range(self.rounds):
            self = self.updated(self.summarise(values, weights), {})
        return self

    def prior_from(self, values: Floats, weights: Floats) -> Conjugate:
        """The prior that is worth these observations, with `weights` (rows, states)."""
        return PseudoObservations(np.asfortranarray(values), weights)

    def weak_prior(self, values: Floats, weight: float) -> Conjugate:
        """The default prior, for data like `values`: about `weight` observations in each state.

        It must rule out no observation, and move no estimate that the data settles.
        """
        return FLAT

    def check(self, values: Floats) -> None:
        """Raise `ObservationError`, through `refuse`, for an observation outside the family's support."""

    def encode(self, data: Sequences, unknown: str = "error") -> Floats:
        """(steps, width) all that a density depends on, NaN where missing.

        The result holds for every member of the same shape, so a fit encodes its data once.
        """
        values = as_columns(data.values, self.n_columns)
        if not is_finite(values):
            refuse(np.isinf(values), values, "is not a finite number")
        self.check(values)
        return values

    @property
    def width(self) -> int:
        """The columns that `encode` gives."""
        return self.n_columns

    def tabulate(self, data: Sequences, unknown: str = "error") -> tuple[Ints, int] | None:
        """If `encode` would give one column of 0 ... n - 1: those, -1 where missing, and n."""
        return None

    def missing_rows(self, values: Floats) -> Bools:
        """(rows,) which hold no evidence at all."""
        return np.asarray(np.isnan(values).all(axis=1))

    def diagnose(self, statistics: Statistics, mass: Floats) -> Diagnosis:
        """Judge this member, given the statistics that it produced."""
        return Diagnosis(np.zeros(self.n_states, bool))

    def continuous_columns(self) -> Sequence[int]:
        """Those that have a density, and so need more than one value."""
        return () if self.discrete else range(self.n_columns)

    def sort_keys(self) -> Floats:
        """(states, keys) by which a fit puts its states in ascending order."""
        first = next(each for name, each in self.parameters().items() if name not in self.shared())
        return first.reshape(self.n_states, -1)

    def mean_and_variance(self, values: Floats, weights: Floats) -> Floats:
        """(2, states, columns) by which states are named, given their `weights` (rows, states)."""
        observed = values[:, : self.n_columns]
        seen, result = observed == observed, np.empty((2, self.n_states, self.n_columns))
        observed = np.where(seen, observed, 0)
        for state, own in enumerate(weights.T):
            totals = np.maximum(own @ seen, EMPTY)
            result[0, state] = own @ observed / totals
            result[1, state] = own @ ((observed - result[0, state]) * seen) ** 2 / totals
        return result

    def features(self, values: Floats) -> Floats:
        """(rows, any) finite points, near one another where the rows are alike, to seed a fit."""
        return standardised(values)

    @classmethod
    def using(cls, **options: Any) -> Callable[[Sequences, int], Self]:
        """This family with options for its `provisional`, to pass to `fit` as `emissions`."""
        return partial(cls.provisional, **options)

    def log_likelihoods(self, values: Floats) -> Floats:
        """`log_density` of any rows: 0 for those that are missing."""
        if self.takes_missing:
            return self.log_density(values)
        missing = self.missing_rows(values)
        if missing.all():
            return np.zeros((self.n_states, len(values))).T
        if not missing.any():
            return self.log_density(values)
        densities = self.log_density(_filled(values, missing))
        np.copyto(densities, 0, where=missing[:, None])
        return densities

    def summarise(self, values: Floats, weights: Floats, complete: bool = False) -> Statistics:
        """`statistics` and each state's mass, of any rows. `complete` says that none is missing."""
        if not complete and (missing := self.missing_rows(values)).any():
            if missing.all():
                return None
            values, weights = _filled(values, missing), weights * ~missing[:, None]
        return self.statistics(values, weights), weights.sum(axis=0)

    def updated(self, summary: Statistics, frozen: Frozen) -> Self:
        """The M step, from the sum of what `summarise` gave."""
        if summary is None:
            return self
        statistics, mass = summary
        with np.errstate(divide="ignore", invalid="ignore"):
            new = self.update(statistics, mass, frozen)
        if np.count_nonzero(mass <= EMPTY):
            for name, old in self.own_parameters().items():
                if name in new and name not in self.shared():
                    new[name] = np.where(mass > EMPTY, new[name].T, old.T).T
        return self.rebuilt(self.restored(new, frozen), {})

    def lookup(self, n_values: int) -> EmissionTable:
        """The densities of the values that `tabulate` codes."""
        if n_values not in self._lookups:
            self._lookups[n_values] = EmissionTable(self.log_density(counting(n_values)))
        return self._lookups[n_values]

    @cached_property
    def _lookups(self) -> dict[int, EmissionTable]:
        return {}


@dataclass(frozen=True)
class PseudoObservations(Conjugate):
    """The likelihood of encoded `values`, each with its `weights` (rows, states), as a prior.

    It suits any family, even one with no conjugate distribution in closed form.
    """

    values: Floats
    weights: Floats

    def log_density(self, owner: Emissions) -> float:
        return weighted_logs(self.weights, owner.log_likelihoods(self.values))

    def statistics(self, owner: Emissions) -> Statistics:
        return owner.summarise(self.values, self.weights)


def weak_prior_of(family: Emissions, values: Floats, weight: float) -> Conjugate:
    """`weak_prior`, from any rows."""
    values = values[~family.missing_rows(values)]
    return family.weak_prior(np.asfortranarray(values), weight) if len(values) else FLAT


def columns_seen(counts: Floats) -> Bools:
    """(states, columns) from the weight of each. A trace in a column says nothing of its spread."""
    return np.asarray(counts > np.maximum(1e-6 * counts.max(axis=1, keepdims=True), EMPTY))


def counting(n_values: int) -> Floats:
    """(n_values, 1) the values that `tabulate` codes."""
    return np.arange(n_values, dtype=np.float64)[:, None]


def is_finite(values: Floats) -> bool:
    """Whether no entry is NaN or infinite, found without a large copy."""
    if values.size <= _AT_ONCE:
        return bool(np.count_nonzero(np.isfinite(values)) == values.size)
    rows = max(_AT_ONCE * len(values) // values.size, 1)
    parts = [values[first : first + rows] for first in range(0, len(values), rows)]
    return all(parallel_map(lambda part: bool(np.isfinite(part).all()), parts))


def as_columns(values: Array, n_columns: int) -> Floats:
    """Observations as (steps, n_columns) floats."""
    if (values.shape[1] if values.ndim == 2 else 1) != n_columns:
        raise wrong_shape(values, n_columns)
    return as_numbers(values).reshape(len(values), n_columns)


def require_squarable(sizes: Floats) -> None:
    """Refuse to learn from data with a column of such a size that its squares leave the floats."""
    if not ((sizes > 1e-140) & (sizes < 1e140)).all():
        raise ValueError("the data is too large or too small to square; change its units")


def wrong_shape(values: Array, n_columns: int) -> ValueError:
    """The error for data whose columns are not the model's."""
    if n_columns == 1:
        remedy = "if each row is a sequence, pass list(data); otherwise choose one column"
    else:
        remedy = f"pass an array of shape (steps, {n_columns}), or a list of such arrays"
    return ValueError(
        f"the model observes {n_columns} column(s), but the data has shape {values.shape}: {remedy}"
    )


def refuse(wrong: Bools, values: Floats, problem: str, hint: str = "") -> None:
    """Raise `ObservationError` for the first entry of (steps, columns) `values` that is `wrong`."""
    if wrong.any():
        step, column = np.argwhere(wrong)[0]
        raise ObservationError(int(step), f"{values[step, column]:.15g} {problem}", hint)


def _filled(values: Floats, missing: Bools) -> Floats:
    """A copy with a real observation standing in for each missing one."""
    filled = values.copy(order="F")
    np.copyto(filled, values[missing.argmin()], where=missing[:, None])
    return filled
