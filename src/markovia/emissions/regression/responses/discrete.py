"""Responses that are counts or symbols."""

from typing import Any, ClassVar

import numpy as np
import scipy

from markovia.core.types import Array, Bools, Floats, Ints
from markovia.emissions.discrete import negative_binomial, poisson
from markovia.emissions.discrete.binomial import Bernoulli, Binomial
from markovia.emissions.discrete.categorical import Categorical
from markovia.emissions.discrete.counts import log_factorial
from markovia.emissions.discrete.multinomial import Multinomial
from markovia.emissions.marginals import Marginals, from_scipy
from markovia.emissions.regression.responses.base import (
    Derivatives,
    Parameters,
    Response,
    ScalarResponse,
    Sums,
    bounded,
    safe_exp,
)
from markovia.emissions.special import (
    digamma,
    trigamma,
)
from markovia.emissions.vectorised import log1p, logistic, sample_categorical, softplus
from markovia.regression import multinomial_logit
from markovia.regression.multinomial_logit import NewtonSums


class BinomialResponse(ScalarResponse):
    link = "logit"

    def __init__(self, trials: Any = 1) -> None:
        self.plain = Bernoulli([0.5]) if trials == 1 else Binomial([0.5], trials)
        self.trials = trials

    def _trials(self, x: Floats) -> Any:
        return x[1] if len(x) > 1 else self.trials

    def start(self, x: Floats) -> tuple[float, ...]:
        return (float(np.log((x[0].sum() + 0.5) / ((self._trials(x) - x[0]).sum() + 0.5))),)

    def log_density(self, x: Floats, eta: Floats, *others: Floats) -> Floats:
        normalisers = softplus(eta)
        if self.trials != 1:
            trials = self._trials(x) + 0 * x[0]
            normalisers *= trials
            normalisers += (
                log_factorial(x[0]) + log_factorial(trials - x[0]) - log_factorial(trials)
            )
        eta *= x[0]
        eta -= normalisers
        return eta

    def derivatives(self, x: Floats, eta: Floats, *others: Floats) -> tuple[Derivatives, ...]:
        p = logistic(eta)
        means = p if self.trials == 1 else p * self._trials(x)
        variances = np.subtract(1, p, out=eta)
        variances *= means
        return (bounded(np.subtract(x[0], means, out=means), variances),)

    def mean(self, eta: Floats, *others: Floats) -> Floats:
        """The probability of a success."""
        return np.asarray(scipy.special.expit(eta))

    def in_scipy(self, x: Floats, eta: Floats, *others: Floats) -> tuple[Any, ...]:
        return "binom", self._trials(x), self.mean(eta)

    def draw(self, rng: np.random.Generator, x: Floats, eta: Floats, *others: Floats) -> Array:
        if np.isnan(trials := np.asarray(self._trials(x), float)).any():
            raise ValueError(f"a sample needs the number of trials, {self.trials!r}, at every step")
        return np.asarray(rng.binomial(trials.astype(np.int64), self.mean(eta)))

    def pseudo_observations(self, x: Floats, rows: Floats) -> tuple[Floats, Floats]:
        """Half a success and half a failure."""
        rows = np.tile(rows, (2, 1))
        if len(x) > 1:
            rows[:, 1] = 1
        trials = 1 if len(x) > 1 else self.trials
        rows[:, 0] = np.repeat((0, trials), len(rows) // 2)
        return rows, np.full(len(rows), 0.5 / trials)


class PoissonResponse(ScalarResponse):
    def __init__(self) -> None:
        self.plain = poisson.Poisson([1])

    def start(self, x: Floats) -> tuple[float, ...]:
        return super().start(x + 0.5 / x.shape[1])

    def log_density(self, x: Floats, eta: Floats, *others: Floats) -> Floats:
        return poisson.log_probability(x[0], safe_exp(eta), eta)

    def derivatives(self, x: Floats, eta: Floats, *others: Floats) -> tuple[Derivatives, ...]:
        means = safe_exp(eta)
        return (bounded(x[0] - means, means),)

    def in_scipy(self, x: Floats, eta: Floats, *others: Floats) -> tuple[Any, ...]:
        return "poisson", safe_exp(eta)

    def pseudo_observations(self, x: Floats, rows: Floats) -> tuple[Floats, Floats]:
        """Near the mean, in an exposure too short to shrink even the highest rate."""
        rows[:, 0] = max(x[0].mean().round(), 1)
        return rows, np.full(len(rows), 1 / max(x[0].max(), 1))


class NegativeBinomialResponse(PoissonResponse):
    parameters: ClassVar = {"sizes": (1e-8, 1e12)}

    def log_density(self, x: Floats, eta: Floats, *others: Floats) -> Floats:
        return negative_binomial.log_probability(x[0], safe_exp(eta), *others)

    def derivatives(self, x: Floats, eta: Floats, *others: Floats) -> tuple[Derivatives, ...]:
        (sizes,), y, means = others, x[0], safe_exp(eta)
        excess, ratio = (y - means) / (sizes + means), means / sizes
        score = sizes * (digamma(y + sizes) - digamma(sizes) - log1p(ratio) - excess)
        curvature = trigamma(y + sizes) - trigamma(sizes) + (ratio + excess) / (sizes + means)
        in_sizes = Derivatives(score, -score - sizes**2 * curvature)
        return bounded(sizes * excess, means / (1 + ratio)), in_sizes

    def in_scipy(self, x: Floats, eta: Floats, *others: Floats) -> tuple[Any, ...]:
        return "nbinom", others[0], others[0] / (others[0] + safe_exp(eta))


class MultinomialResponse(Response):
    """A linear predictor for each outcome but the first: its log odds against that one."""

    link = "logit"

    def __init__(self, n_outcomes: int, trials: Any = None) -> None:
        self.plain = Multinomial(np.full((1, n_outcomes), 1 / n_outcomes), trials)
        self.n_outcomes = n_outcomes

    def counts(self, x: Floats) -> Floats:
        """(outcomes, rows)"""
        return x[: self.n_outcomes]

    def _constants(self, x: Floats) -> Any:
        return x[-2]

    def probabilities(self, coefficients: Floats, design: Floats) -> Floats:
        """(rows, states, outcomes)"""
        return np.exp(multinomial_logit.log_probabilities(coefficients, design)).transpose(2, 0, 1)

    def log_densities(self, x: Floats, design: Floats, at: Parameters) -> Floats:
        logs = multinomial_logit.log_probabilities(at.coefficients, design)
        return np.asarray(np.einsum("sor,or->sr", logs, self.counts(x)) + self._constants(x))

    def sums(self, x: Floats, design: Floats, at: Parameters, weights: Floats) -> Sums:
        counts = weights[:, None] * self.counts(x)
        others = np.empty((2, 0, len(weights)))
        return Sums(multinomial_logit.newton_sums(at.coefficients, design, counts), others)

    def information(self, sums: NewtonSums, free: Bools) -> Floats:
        return multinomial_logit.damped_information(sums, free)

    def residuals(self, x: Floats, design: Floats, at: Parameters) -> Floats:
        counts, probabilities = self.counts(x).T, self.probabilities(at.coefficients[:1], design)
        return np.asarray(counts - probabilities[:, 0] * counts.sum(axis=1, keepdims=True))

    def means(self, design: Floats, at: Parameters) -> Floats:
        return self.probabilities(at.coefficients, design)

    def distributions(self, x: Floats, design: Floats, at: Parameters) -> Marginals:
        return from_scipy("binom", self._trials(x)[:, None, None], self.means(design, at))

    def _trials(self, x: Floats) -> Floats:
        """A row's total. That of a missing row is left over in its encoding, if it is known."""
        if np.isnan(x[: self.n_outcomes]).all():
            assert isinstance(self.plain, Multinomial)
            self.plain._require_trials()
        return np.asarray(np.nansum(self.counts(x), axis=0) + x[-1])

    def sample(
        self, x: Floats, design: Floats, at: Parameters, states: Ints, rng: np.random.Generator
    ) -> Array:
        probabilities = self.means(design, at)[np.arange(len(states)), states]
        return rng.multinomial(self._trials(x).astype(np.int64), probabilities)

    def pseudo_observations(self, x: Floats, rows: Floats) -> tuple[Floats, Floats]:
        """One of each outcome, in what counts as one trial."""
        rows[:, : self.n_outcomes] = 1
        return rows, np.full(len(rows), 1 / self.n_outcomes)


class CategoricalResponse(MultinomialResponse):
    """A multinomial of one trial, whose outcome is given as a symbol."""

    plain: Categorical

    def __init__(self, n_outcomes: int, symbols: Any = None, rare: float | None = None) -> None:
        self.plain = Categorical(np.full((1, n_outcomes), 1 / n_outcomes), symbols, rare)
        self.n_outcomes = n_outcomes

    def counts(self, x: Floats) -> Floats:
        return np.asarray(np.arange(self.n_outcomes)[:, None] == x[0], np.float64)

    def _constants(self, x: Floats) -> Any:
        """A symbol outside the alphabet has no count, and the plain family's probability."""
        is_rare = x[0] == self.n_outcomes
        return self.plain.log_density(x.T)[:, 0] * is_rare if is_rare.any() else 0

    def distributions(self, x: Floats, design: Floats, at: Parameters) -> Marginals:
        self.plain.marginals(x.T)  # It refuses symbols that are not numbers.
        points, probabilities = np.array(self.plain.symbols, float), self.means(design, at)
        return Marginals(
            lambda: probabilities @ points[:, None],
            lambda y: (probabilities * (points <= y)).sum(axis=2, keepdims=True),
            lambda y: (probabilities * (points > y)).sum(axis=2, keepdims=True),
        )

    def sample(
        self, x: Floats, design: Floats, at: Parameters, states: Ints, rng: np.random.Generator
    ) -> Array:
        rows = np.arange(len(states))
        probabilities = self.means(design, at)[rows, states]
        return self.plain.symbols.take(sample_categorical(probabilities, rows, rng))

    def pseudo_observations(self, x: Floats, rows: Floats) -> tuple[Floats, Floats]:
        codes, rows = (
            np.arange(self.n_outcomes).repeat(len(rows)),
            np.tile(rows, (self.n_outcomes, 1)),
        )
        rows[:, 0] = codes
        return rows, np.full(len(rows), 1 / self.n_outcomes)
