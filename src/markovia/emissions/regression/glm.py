"""A generalised linear model in each state: the GLM-HMM, or input-output HMM."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np

from markovia.core.checks import numbers, require
from markovia.core.display import Table
from markovia.core.domains import REAL, Domain, restricted
from markovia.core.errors import UnknownNameError, listing
from markovia.core.parameters import COLUMN, STATE, Axes, Frozen
from markovia.core.priors import FLAT, PseudoCountPrior, weight_per_distribution
from markovia.core.statistics import Statistics
from markovia.core.types import Array, Bools, Floats, Ints, Label
from markovia.data import Sequences
from markovia.emissions.base import Clusters, Diagnosis
from markovia.emissions.discrete.categorical import Categorical
from markovia.emissions.discrete.multinomial import Multinomial
from markovia.emissions.marginals import Marginals
from markovia.emissions.regression.base import FormulaFamily
from markovia.emissions.regression.responses import continuous, discrete
from markovia.emissions.regression.responses.base import Parameters, Response
from markovia.emissions.scales import MIN_WEIGHT
from markovia.emissions.special import SHAPE
from markovia.emissions.univariate import pooled
from markovia.regression import multinomial_logit, newton
from markovia.regression.formula import Formula, chosen_formula

RESPONSES: dict[str, type[Response]] = {
    "bernoulli": discrete.BinomialResponse,
    "binomial": discrete.BinomialResponse,
    "categorical": discrete.CategoricalResponse,
    "multinomial": discrete.MultinomialResponse,
    "poisson": discrete.PoissonResponse,
    "negative_binomial": discrete.NegativeBinomialResponse,
    "exponential": continuous.ExponentialResponse,
    "gamma": continuous.GammaResponse,
    "weibull": continuous.WeibullResponse,
    "log_normal": continuous.LogNormalResponse,
    "beta": continuous.BetaResponse,
    "von_mises": continuous.VonMisesResponse,
    "student_t": continuous.StudentResponse,
}
_OPTIONS = {"binomial": ("trials",), "multinomial": ("trials",), "categorical": ("symbols", "rare")}


class GLM(FormulaFamily):
    """In each state, link(mean) = intercept + slopes · the columns of a formula.

    The M step is one Newton step, which is one of iteratively reweighted least squares. A Gaussian
    response is a `Regression`.

    Args:
        family: such as "bernoulli", "poisson" or "gamma"; docs/formulas.md lists their links.
        intercepts: (states,); for symbols or a multinomial, (states, outcomes) log odds.
        slopes: with one more axis, for the columns of the formula. For one it may be left out.
        others: the family's further parameters, such as `shapes`, each (states,) or one number;
            and its `trials`, or its `symbols` and `rare`, as in the plain family.

    >>> doses = GLM("poisson", [0, 1], [1, -1], "~ dose")
    >>> doses.at({"dose": 1}).round(2)
    array([2.72, 1.  ])
    """

    n_m_steps = 4
    family: str
    intercepts: Floats
    slopes: Floats
    formula: Formula
    response: Response
    _options: dict[str, Any]

    def __init__(
        self, family: str, intercepts: Any, slopes: Any, formula: Formula | str, **others: Any
    ) -> None:
        if family not in RESPONSES:
            raise UnknownNameError("family of a GLM", family, RESPONSES)
        kind, allowed = RESPONSES[family], _OPTIONS.get(family, ())
        for name in others.keys() - {*kind.parameters, *allowed}:
            raise ValueError(f"a {family} GLM takes no {name!r}")
        if lacking := [*kind.parameters, *["trials"] * (family == "binomial")] - others.keys():
            raise ValueError(f"a {family} GLM needs {listing(lacking)}")
        has_outcomes = issubclass(kind, discrete.MultinomialResponse)
        intercepts = numbers(intercepts, "intercepts", 1 + has_outcomes)
        slopes = numbers(slopes, "slopes", (intercepts.ndim, intercepts.ndim + 1))
        if slopes.shape[: intercepts.ndim] != intercepts.shape:
            raise ValueError(f"the shape of slopes must begin {intercepts.shape}, as intercepts do")
        slopes, count = slopes.reshape(*intercepts.shape, -1), len(intercepts)
        if has_outcomes:
            intercepts, slopes = intercepts - intercepts[:, :1], slopes - slopes[:, :1]
        for name in kind.parameters:
            if (values := numbers(others[name], name, (0, 1))).shape not in ((), (count,)):
                raise ValueError(f"{name} must have shape {(count,)}, not {values.shape}")
            require(values > 0, values, name, "above 0")
            self._set(**{name: np.full(count, values)})
        options = {name: others[name] for name in allowed if others.get(name) is not None}
        response = kind(*intercepts.shape[1:], **options)
        design, plain = chosen_formula(formula, None, slopes.shape[-1]), response.plain
        self._set(
            family=family, intercepts=intercepts, slopes=slopes, formula=design, design=design
        )
        self._set(response=response, _options={name: getattr(plain, name) for name in options})
        self._set(n_states=count, lags=design.lags, _first_regressor=plain.width)
        self._set(width=plain.width + 1 + slopes.shape[-1], **self._options)
        self._set(**{n: getattr(plain, n) for n in ("n_columns", "discrete", "angles", "symbols")})
        self._set(covariates=tuple(dict.fromkeys((*design.covariates, *plain.covariates))))

    def arguments(self) -> dict[str, Any]:
        given = {"family": self.family, "formula": self.formula}
        return given | self._own_parameters() | self._options

    def replace(self, **changes: Any) -> Self:
        return type(self)(**self.arguments() | changes)

    def restacked(self, parameters: Mapping[str, Floats]) -> Self:
        own = self._own_parameters() | dict(parameters)
        return self._copied(own, *vars(self).keys() - {"_at", *own})

    def domains(self) -> dict[str, Domain]:
        return self._domains

    @cached_property
    def _domains(self) -> dict[str, Domain]:
        is_free = self.design.is_free
        if self.intercepts.ndim > 1:
            is_free = np.outer(np.arange(self.intercepts.shape[1]) > 0, is_free)
        linear = {"intercepts": is_free[..., 0], "slopes": is_free[..., 1:]}
        domains = {name: restricted(REAL, free) for name, free in linear.items()}
        return domains | dict.fromkeys(self.response.parameters, SHAPE)

    def axes(self, name: str) -> Axes:
        outcomes = (self.symbols or COLUMN,) * (self._own_parameters()[name].ndim > 1)
        if name == "slopes":
            return STATE, *outcomes[: self.intercepts.ndim - 1], self.design.names
        return STATE, *outcomes

    def _by_predictor(self, intercepts: Array, slopes: Array) -> Array:
        """(states, linear predictors, 1 + columns)"""
        both = np.concatenate((intercepts[..., None], slopes), axis=-1)
        return both[:, None] if both.ndim == 2 else both[:, 1:]

    def _by_name(self, coefficients: Floats) -> dict[str, Floats]:
        """The inverse of `_by_predictor`, with 0 for a first outcome."""
        is_single = self.intercepts.ndim == 1
        both = coefficients[:, 0] if is_single else np.insert(coefficients, 0, 0, axis=1)
        return {"intercepts": both[..., 0], "slopes": both[..., 1:]}

    @cached_property
    def _at(self) -> Parameters:
        others = np.array([getattr(self, name) for name in self.response.parameters])
        coefficients = self._by_predictor(self.intercepts, self.slopes)
        return Parameters(coefficients, others.reshape(-1, self.n_states, 1))

    def _split(self, values: Floats) -> tuple[Floats, Floats, Parameters]:
        """What the response's methods take."""
        columns = np.ascontiguousarray(values.T)
        return columns[: self._first_regressor], columns[self._first_regressor :], self._at

    def encode(self, data: Sequences, unknown: str = "error") -> Floats:
        """What the plain family encodes, then a 1, then the columns of the formula."""
        observed = self.response.plain.encode(data, unknown)
        return np.column_stack((observed, np.ones(data.n_steps), self.design.matrix(data)))

    def missing_rows(self, values: Floats) -> Bools:
        """A multinomial row counts as missing if any of its counts is."""
        return np.asarray(np.isnan(values.T).any(axis=0))

    def log_density(self, values: Floats) -> Floats:
        return self.response.log_densities(*self._split(values)).T

    def statistics(self, values: Floats, weights: Floats) -> Statistics:
        return self.response.sums(*self._split(values), weights.T)

    def _free(self, frozen: Frozen) -> Bools:
        free = self.free_entries(frozen)
        return self._by_predictor(free["intercepts"], free["slopes"])

    def update(self, statistics: Statistics, mass: Floats, frozen: Frozen) -> dict[str, Floats]:
        sums, (scores, informations) = statistics
        information = self.response.information(sums, free := self._free(frozen))
        new = self._by_name(self._at.coefficients + newton.step(information, sums.gradient, free))
        steps = scores / np.maximum(np.maximum(informations, np.abs(scores)), 1e-300)
        for (name, (low, high)), step in zip(self.response.parameters.items(), steps, strict=True):
            old = getattr(self, name)
            new[name] = (old * np.exp(step)).clip(np.minimum(low, old), np.maximum(high, old))
        return new

    def newton_systems(self, statistics: Statistics, frozen: Frozen) -> list[newton.NewtonSystem]:
        (sums, _), _ = statistics
        positions = self._by_predictor(*newton.positions_in(self.intercepts, self.slopes))
        places, gradient = (each.reshape(self.n_states, -1) for each in (positions, sums.gradient))
        information = self.response.information(sums, self._free(frozen))
        return [newton.NewtonSystem(("intercepts", "slopes"), places, gradient, information)]

    def score(self, statistics: Statistics, mass: Floats) -> dict[str, Floats]:
        sums, (scores, _) = statistics
        others = zip(self.response.parameters, scores / self._at.others[..., 0], strict=True)
        return self._by_name(sums.gradient) | dict(others)

    def separated(self, statistics: Statistics) -> Bools:
        (sums, _), _ = statistics
        if not self.discrete:
            return np.zeros(self.n_states, bool)
        allowed = np.ones(sums.gradient.shape[:2], bool)
        return multinomial_logit.is_separated(sums, allowed, self.design.is_free)

    def diagnose(self, statistics: Statistics, mass: Floats) -> Diagnosis:
        if self.discrete or not self.response.parameters:
            return super().diagnose(statistics, mass)
        (low, high), first = next(iter(self.response.parameters.values())), self._at.others[0, :, 0]
        is_narrow = first >= high
        if high == np.inf:  # It is a scale, whose least value is also a matter of rounding.
            is_narrow = first <= np.maximum(low, 1e-12 * np.abs(self.sort_keys()[:, 0]))
        return Diagnosis(is_narrow & (mass > MIN_WEIGHT))

    @classmethod
    def provisional(
        cls,
        data: Sequences,
        n_states: int,
        family: str = "",
        formula: str = "",
        symbols: Iterable[Label] | None = None,
        trials: Any = None,
    ) -> Self:
        if not (family and formula):
            raise ValueError("name a GLM by its family and formula, as in 'poisson ~ dose + site'")
        design, outcomes = Formula(formula).fitted(data, may_read_observed=True), tuple[int, ...]()
        options: dict[str, Any] = {"trials": trials} if family == "binomial" else {}
        if family == "categorical":
            plain = Categorical.provisional(data, 1, symbols)
            options, outcomes = (
                {"symbols": plain.symbols, "rare": plain.rare},
                (len(plain.symbols),),
            )
            if outcomes == (1,):
                raise ValueError("every observation is the same symbol, which no formula explains")
        elif family == "multinomial":
            counts = Multinomial.provisional(data, 1, trials)
            options, outcomes = {"trials": counts.trials}, (counts.n_columns,)
        is_other = np.arange(outcomes[0]) > 0 if outcomes else np.array(True)
        slopes = (is_other[..., None] & ~design.is_free[1:])[None]
        options |= dict.fromkeys(RESPONSES[family].parameters, 1)
        single = cls(family, np.zeros((1, *outcomes)), slopes, design, **options)
        single._require_identified(data, single._first_regressor + 1)
        values = single.encode(data)
        if len(values := values[~single.missing_rows(values)]):
            x, columns, _ = single._split(values)
            level, *others = single.response.start(x)
            level = (level - columns[1:][~design.is_free[1:]].sum(axis=0).mean()) * design.is_free[
                0
            ]
            changes = dict(zip(single.response.parameters, others, strict=True))
            single = single.replace(intercepts=level * is_other[None], **changes)
        return pooled(single, data, n_states)

    def weak_prior(self, values: Floats, weight: float) -> PseudoCountPrior:
        """For counts and symbols, which a covariate may predict perfectly. Otherwise it is flat."""
        rows = values[newton.typical_rows(values[:, self._first_regressor + 1 :])]
        pseudo = self.response.pseudo_observations(self._split(values)[0], rows)
        if pseudo is None:
            return FLAT
        size = self.design.is_free.sum()
        weight = weight_per_distribution(weight, self.n_states * size) * size / len(rows)
        return self.prior_from(pseudo[0], np.tile(pseudo[1] * weight, (self.n_states, 1)).T)

    def features(self, values: Floats) -> Floats:
        missing, split = self.missing_rows(values), self._first_regressor
        residuals = self.response.residuals(*self._split(values[~missing]))
        by_row = np.full((len(values), residuals.shape[1]), np.nan)
        by_row[~missing] = residuals
        levels = self.response.plain.features(values[:, :split])
        return self._regression_features(levels, by_row, values[:, split + 1 :])

    def initialised(self, values: Floats, weights: Floats, clusters: Clusters) -> Self:
        if isinstance(self.response, continuous.VonMisesResponse):
            is_seen = ~self.missing_rows(values)
            x, design, at = self._split(values[is_seen])
            parts = at.coefficients, weights[is_seen].T, self.design.is_free
            self = self.restacked(
                self._by_name(self.response.rough_coefficients(x, design, *parts))
            )
        return super().initialised(values, weights, clusters)

    def sort_keys(self) -> Floats:
        """The linear predictors at typical covariates."""
        return np.asarray(self._at.coefficients @ np.append(1, self.design.typical_row))

    def mean_and_variance(self, values: Floats, weights: Floats) -> Floats:
        plain, observed = self.response.plain, values[:, : self._first_regressor]
        plain = plain.reordered(np.zeros(self.n_states, int)).reestimated(observed, weights)
        return plain.mean_and_variance(observed, weights)

    def marginals(self, values: Floats) -> Marginals:
        return self.response.distributions(*self._split(values))

    def _means_at(self, columns: Floats) -> Floats:
        return self.response.means(np.insert(columns.T, 0, 1, axis=0), self._at)

    def _typical_values(self) -> Floats:
        return np.concatenate(
            (np.full(self._first_regressor, np.nan), (1,), self.design.typical_row)
        )

    def _draw(self, values: Floats, states: Ints, rng: np.random.Generator) -> Array:
        return self.response.sample(*self._split(values), states, rng)

    def tables(self, states: Sequence[Any], columns: Sequence[str] | None = None) -> list[Table]:
        title, rows = f"{self.family}, {self.response.link} link", list(states)
        if self.intercepts.ndim > 1:
            first, *others = self.symbols or columns or range(self.n_columns)
            title, rows = f"log odds against {first}", [f"{s}: {o}" for s in states for o in others]
        cells = self._at.coefficients.reshape(len(rows), -1)
        linear = Table(title, rows, ["intercept", *self.design.names], cells)
        return [linear, *super().tables(states, columns)[2:]]
