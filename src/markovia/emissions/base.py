"""The protocol of an emission family, in the order in which one writes a family.

Throughout, `values` are (rows, columns) floats from `encode`, and `weights` are (rows, states)
responsibilities: the probability of each state at each row. `markovia.testing.check_family` tests
a family, and docs/families.md shows a whole one.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from markovia.core.labels import Labels
from markovia.core.notes import option
from markovia.core.parameters import Frozen, Parametric
from markovia.core.priors import FLAT, PseudoCountPrior
from markovia.core.statistics import Statistics
from markovia.core.types import Array, Bools, Floats, Ints
from markovia.data import Sequences
from markovia.emissions import observations
from markovia.emissions.marginals import Horizon, Marginals, Predictive
from markovia.emissions.priors import PseudoObservations
from markovia.emissions.scales import MIN_WEIGHT, standardised
from markovia.engine import EmissionTable

Covariates: TypeAlias = Mapping[str, Array]
Builder: TypeAlias = Callable[[Sequences, int], "Emissions"]
"""A family's `provisional`, with any options bound."""
Clusters: TypeAlias = Callable[[Floats, Floats, int], Floats]
"""Divides points (rows, any) with weights (rows,) into k clusters: indicators (k, rows)."""


class Diagnosis(NamedTuple):
    """What is degenerate in a fitted family."""

    collapsed: Bools
    """(states,) which have shrunk onto a point, where the likelihood has no bound."""
    notes: tuple[str, ...] = ()


class Emissions(Parametric):
    """The distribution of an observation in each state, for all states at once.

    A family passes its parameters and `n_states` to `super().__init__`, and defines `domains`,
    `log_density` and `sample`. EM also needs `statistics`, `update` and `provisional`, and
    forecasts need `marginals`. No wholly missing row reaches `log_density` or `statistics`.

    >>> import markovia as mk
    >>> mk.Poisson([1, 2]).log_density(np.zeros((1, 1)))
    array([[-1., -2.]])
    """

    n_states: int
    n_columns: int = 1
    """The columns of one observation."""
    discrete: bool = False
    """Whether `log_density` is of a probability mass function."""
    covariates: tuple[str, ...] = ()
    """The covariates that `encode` reads."""
    lags: int = 0
    """How many earlier rows `encode` reads."""
    memory: int = 0
    """On how many earlier states the density depends. With any, `log_density`, `marginals` and
    `weights` have a column for each history of states (`transitions/histories.py`)."""
    symbols: Labels | None = None
    """The alphabet, of a family of symbols."""
    columns: tuple[str, ...] | None = None
    """The names of the columns, if the family has any of its own."""
    row_names: tuple[Any, ...] | None = None
    """The states by which its parameters were given, for an `HMM` to match with its own."""
    angles: tuple[int, ...] = ()
    """The columns that are circular."""
    accepts_missing_rows: bool = False
    """Whether `log_density` accepts a wholly missing row, and gives 0 for it."""
    n_m_steps: int = 1
    """How many M steps with fixed responsibilities come near the maximum: 1 if it is exact."""

    # 1. The distribution, for inference and simulation. `Parametric.domains` names its parameters.

    def log_density(self, values: Floats) -> Floats:
        """(rows, states) a new array. Column-major is fastest, and `values` usually are so."""
        raise NotImplementedError

    def sample(self, states: Ints, rng: np.random.Generator, covariates: Covariates) -> Array:
        """One sequence of observations in these states: (steps,), or (steps, columns)."""
        raise NotImplementedError

    # 2. Learning by EM.

    def statistics(self, values: Floats, weights: Floats) -> Statistics:
        """The sufficient statistics: sums over the rows, weighted by the responsibilities."""
        raise ValueError(f"{type(self).__name__} cannot be learned")

    def update(self, statistics: Statistics, mass: Floats, frozen: Frozen) -> dict[str, Floats]:
        """The M step: new parameters by name. `mass` (states,) is the summed responsibilities.

        Frozen entries, and states with no mass, are restored afterwards. So `frozen` matters
        only where the best value of one parameter depends on another.
        """
        raise NotImplementedError

    @classmethod
    def provisional(cls, data: Sequences, n_states: int) -> Self:
        """Valid parameters of the right shape for the data, with every state near its centre."""
        raise ValueError(f"{cls.__name__} cannot start from data alone; pass {option('initial')}")

    # 3. Means, quantiles, pseudo-residuals and forecasts.

    def marginals(self, values: Floats) -> Marginals:
        """The distribution of each column in each state, such as a frozen one of SciPy's.

        `values` matter only for their covariates and lags; the observations may be missing.
        """
        raise ValueError(f"{type(self).__name__} has no means or quantiles: it lacks `marginals`")

    def predictive(self, future: Horizon) -> Predictive:
        """The distribution in each state at each future step. Override it if there are lags."""
        if self.lags:
            name = type(self).__name__
            raise ValueError(f"{name} has lags, so forecasts need its own `predictive`")

        def encoded(values: Array) -> Floats:
            return self.encode(Sequences(values, covariates=future.covariates))

        return Predictive(
            lambda: self.marginals(encoded(np.full((future.steps, self.n_columns), np.nan))),
            lambda values: self.log_likelihoods(encoded(values)),
        )

    def simulate(self, future: Horizon, states: Ints, rng: np.random.Generator) -> Array:
        """(paths, steps, columns) future observations in the states (paths, steps)."""
        if self.lags:
            name = type(self).__name__
            raise ValueError(f"{name} has lags, so simulated paths need its own `simulate`")
        covariates = {name: np.tile(x, len(states)) for name, x in future.covariates.items()}
        return self.sample(states.ravel(), rng, covariates).reshape(*states.shape, -1)

    # 4. Optional: the support, priors, collapse and the score.

    def check(self, values: Floats) -> None:
        """Raise `ObservationError` for a value outside the support, as by `observations.refuse`."""

    def weak_prior(self, values: Floats, weight: float) -> PseudoCountPrior:
        """The default prior, for data like `values`: about `weight` observations in each state.

        It must rule out no observation, and move no estimate that the data determines.
        """
        return FLAT

    def prior_from(self, values: Floats, weights: Floats) -> PseudoCountPrior:
        """The prior that is equivalent to these weighted pseudo-observations."""
        return PseudoObservations(np.asfortranarray(values), weights)

    def diagnose(self, statistics: Statistics, mass: Floats) -> Diagnosis:
        """Which states have collapsed, given the statistics of an E step at these parameters."""
        return Diagnosis(np.zeros(self.n_states, bool))

    def separated(self, summary: Statistics) -> Bools:
        """(states,) whose coefficients the likelihood alone would send to infinity."""
        return np.zeros(self.n_states, bool)

    def continuous_columns(self) -> Sequence[int]:
        """The columns that have a density, and so cannot be fitted if they are constant."""
        return () if self.discrete else range(self.n_columns)

    def score(self, statistics: Statistics, mass: Floats) -> dict[str, Floats]:
        """The gradient of Σ responsibilities × `log_density` in each parameter, in its shape.

        `statistics` and `mass` are as in `update`. With it, standard errors take one pass over the
        data for each parameter, and not one for each pair. A subclass does not inherit it.
        """
        raise NotImplementedError

    # 5. Optional: how a fit initialises its states, and orders them against label switching.

    def features(self, values: Floats) -> Floats:
        """(rows, any) finite points, whose clusters give the initial responsibilities."""
        return standardised(values)

    def initialised(self, values: Floats, weights: Floats, clusters: Clusters) -> Self:
        """The parameters from which EM starts, given initial responsibilities for any rows."""
        for _ in range(self.n_m_steps):
            self = self.reestimated(values, weights)
        return self

    def sort_keys(self) -> Floats:
        """(states, keys) by which a fit puts its states in ascending order."""
        first = next(a for name, a in self.parameters().items() if name not in self.shared())
        return first.reshape(self.n_states, -1)

    def mean_and_variance(self, values: Floats, weights: Floats) -> Floats:
        """(2, states, columns) the moments by which `order_by` tells the states apart."""
        observed = values[:, : self.n_columns]
        seen, moments = observed == observed, np.empty((2, self.n_states, self.n_columns))
        observed = np.where(seen, observed, 0)
        for state, weight in enumerate(weights.T):
            counts = np.maximum(weight @ seen, MIN_WEIGHT)
            moments[0, state] = weight @ observed / counts
            moments[1, state] = weight @ ((observed - moments[0, state]) * seen) ** 2 / counts
        return moments

    # 6. Optional: encoding, for a family that reads symbols, covariates or lags.

    def encode(self, data: Sequences, unknown: str = "error") -> Floats:
        """(steps, width) all that a density depends on, NaN where missing.

        It must not depend on the parameters that are learned, since a fit encodes its data once.
        """
        values = observations.as_columns(data.values, self.n_columns)
        if not observations.is_finite(values):
            observations.refuse(np.isinf(values), values, "is not a finite number")
        self.check(values)
        return values

    @cached_property
    def width(self) -> int:
        """The number of columns that `encode` gives. A constructor may store another number."""
        return self.n_columns

    def missing_rows(self, values: Floats) -> Bools:
        """(rows,) which say nothing of the state."""
        return np.asarray(np.isnan(values).all(axis=1))

    def integer_codes(self, data: Sequences, unknown: str = "error") -> tuple[Ints, int] | None:
        """If `encode` would give one column of 0 ... n - 1: those codes, -1 if missing, and n."""
        return None

    # What the library calls. These follow from the methods above, and accept missing rows.

    @classmethod
    def using(cls, **options: Any) -> Callable[[Sequences, int], Self]:
        """This family with options for its `provisional`, to pass to `fit` as `emissions`."""
        return partial(cls.provisional, **options)

    @property
    def n_histories(self) -> int:
        """The columns of `log_density`: the states, unless it has `memory`."""
        return int(self.n_states ** (1 + self.memory))

    @property
    def latest_states(self) -> Ints:
        """(histories,) the state in which each ends."""
        return np.arange(self.n_states).repeat(self.n_histories // self.n_states)

    @property
    def steady_histories(self) -> Ints:
        """(states,) the history that has always been in each."""
        return np.arange(self.n_states) * sum(self.n_states**lag for lag in range(1 + self.memory))

    def log_likelihoods(self, values: Floats) -> Floats:
        """The emission log-likelihoods: `log_density`, with 0 for a missing row."""
        if self.accepts_missing_rows:
            return self.log_density(values)
        missing = self.missing_rows(values)
        if missing.all():
            return np.zeros((self.n_histories, len(values))).T
        if not missing.any():
            return self.log_density(values)
        logs = self.log_density(observations.impute_rows(values, missing))
        np.copyto(logs, 0, where=missing[:, None])
        return logs

    def sufficient_statistics(
        self, values: Floats, weights: Floats, no_missing: bool = False
    ) -> Statistics:
        """(`statistics`, mass); None if all rows are missing. `no_missing` says that none is."""
        if not no_missing and (missing := self.missing_rows(values)).any():
            if missing.all():
                return None
            values, weights = observations.impute_rows(values, missing), weights * ~missing[:, None]
        mass = weights.sum(axis=0)
        mass = mass.reshape(self.n_states, -1).sum(axis=1) if self.memory else mass
        return self.statistics(values, weights), mass

    def log_likelihoods_by_set(self, tables: Floats, sets: Ints, no_missing: bool) -> Floats:
        """(states, rows) for a stack of models, each on its set of `tables` (sets, width, rows).

        This scores every model on every set that is in use, so a stack should have few of them.
        """
        values, own = _in_use(tables, sets)
        logs = self.log_likelihoods(values).T.reshape(len(sets), -1, own.max() + 1, tables.shape[2])
        return logs[np.arange(len(sets)), :, own].reshape(self.n_states, -1)

    def statistics_by_set(
        self, tables: Floats, sets: Ints, weights: Floats, no_missing: bool
    ) -> Statistics:
        """The `sufficient_statistics` of such a stack, from weights (states, rows)."""
        (values, own), rows = _in_use(tables, sets), tables.shape[2]
        spread = np.zeros((len(sets), self.n_states // len(sets), own.max() + 1, rows))
        spread[np.arange(len(sets)), :, own] = weights.reshape(len(sets), -1, rows)
        return self.sufficient_statistics(values, spread.reshape(self.n_states, -1).T, no_missing)

    def m_step(self, summary: Statistics, frozen: Frozen) -> Self:
        """The family after an M step, from the sum of what `sufficient_statistics` gave."""
        if summary is None:
            return self
        statistics, mass = summary
        with np.errstate(divide="ignore", invalid="ignore"):
            new = self.update(statistics, mass, frozen)
        if np.count_nonzero(mass <= MIN_WEIGHT):
            for name, old in self._own_parameters().items():
                if name in new and name not in self.shared():
                    new[name] = np.where(mass > MIN_WEIGHT, new[name].T, old.T).T
        return self.restacked(self.with_frozen(new, frozen))

    def restacked(self, parameters: Mapping[str, Floats]) -> Self:
        """`with_parameters`, for any number of states, and for values that are known to be valid.

        A fit calls it in every iteration, so a family may override it to skip its checks.
        """
        return self.with_parameters(parameters)

    def _copied(self, parameters: Mapping[str, Floats], *kept: str) -> Self:
        """The family that has just these parameters, and the `kept` attributes of this one."""
        if "restacked" not in vars(type(self)):  # A subclass may have more attributes.
            return self.with_parameters(parameters)
        new, own = object.__new__(type(self)), vars(self)
        new._set(**parameters, **{name: own[name] for name in kept if name in own})
        vars(new)["n_states"] = len(next(iter(parameters.values())))
        return new

    def reestimated(self, values: Floats, weights: Floats) -> Self:
        """The family after one M step on these weighted rows, with nothing frozen."""
        return self.m_step(self.sufficient_statistics(values, weights), {})

    def emission_table(self, n_values: int) -> EmissionTable:
        """The emission log-likelihoods of the codes that `integer_codes` gives, computed once."""
        tables: dict[int, EmissionTable] = vars(self).setdefault("_emission_tables", {})
        if n_values not in tables:
            tables[n_values] = EmissionTable(self.log_density(observations.encoded_codes(n_values)))
        return tables[n_values]


def _in_use(tables: Floats, sets: Ints) -> tuple[Floats, Ints]:
    """The values of the sets that some model explains, end to end, and which of them is whose."""
    used, own = np.unique(sets, return_inverse=True)
    return np.concatenate(tables[used], axis=1).T, own
