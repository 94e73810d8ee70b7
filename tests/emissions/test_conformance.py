"""Every built-in family passes the test that users are offered, with SciPy for its density."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit, log_softmax, logsumexp

import markovia as mk
from markovia.core.domains import UNIT
from markovia.testing import check_family

STEPS = 1000
TRIALS = {"n": np.random.default_rng(0).integers(0, 30, STEPS)}
MEANS = np.array([[0.0, 0], [4, 3], [-4, 5], [8, -2]])
MATRICES = np.array([[[1, 0.6], [0.6, 1]], [[2, -0.5], [-0.5, 1]], np.eye(2), np.eye(2) / 2])
PROBABILITIES = np.array([[0.6, 0.3, 0.1], [0.1, 0.3, 0.6]])
LAG_MATRICES = np.array([[[0.5, 0.3], [-0.2, 0.4]], [[-0.3, 0], [0.5, 0.1]]])


def of(distribution):
    """Log densities under a frozen distribution with parameters (states,) or (states, columns)."""
    density = getattr(distribution, "logpdf", None) or distribution.logpmf

    def logs(data):
        by_column = density(data.values[:, None])
        return by_column.sum(axis=2) if by_column.ndim == 3 else by_column

    return logs


def per_state(densities):
    return lambda data: np.transpose([density(data.values) for density in densities])


def normals(count):
    return per_state(
        [stats.multivariate_normal(MEANS[k], MATRICES[k]).logpdf for k in range(count)]
    )


def mixed(weights, logs):
    return lambda data: logsumexp(logs(data).reshape(-1, *np.shape(weights)), 2, weights)


def inflated(zeros, distribution):
    def logs(data):
        is_zero, rest = data.values[:, None] == 0, np.exp(of(distribution)(data))
        return np.log(np.multiply(zeros, is_zero) + np.subtract(1, zeros) * rest)

    return logs


def lag(data, steps):
    return np.roll(data.values, steps, axis=0)[:, None]


def vector_lag(data):
    means = [MEANS[k] + lag(data, 1)[:, 0] @ LAG_MATRICES[k].T for k in range(2)]
    noise = [stats.multivariate_normal(cov=matrix) for matrix in MATRICES[:2]]
    return np.transpose([noise[k].logpdf(data.values - means[k]) for k in range(2)])


def mixed_columns(data):
    steps, angles = (data.values[:, at, None].astype(float) for at in (0, 1))
    words = np.where(data.values[:, 2:] == "rest", [0.8, 0.3], [0.2, 0.7])
    turns = stats.vonmises([1, 3], [3, 0]).logpdf(angles)
    return stats.gamma([2, 5], scale=[0.5, 2]).logpdf(steps) + turns + np.log(words)


def x(data, name):
    return data.covariates[name][:, None]


CASES = {
    "categorical": (
        mk.Categorical(PROBABILITIES),
        lambda data: np.log(PROBABILITIES.T[data.values]),
    ),
    "gaussian": (mk.Gaussian(MEANS[:2], covariances=MATRICES[:2]), normals(2)),
    "diagonal_gaussian": (mk.Gaussian([0, 4], [1, 4]), of(stats.norm([0, 4], [1, 2]))),
    "spherical_gaussian": (
        mk.Gaussian(MEANS[:2], [1, 4], structure="spherical"),
        of(stats.norm(MEANS[:2], [[1], [2]])),
    ),
    "tied_gaussian": (mk.Gaussian([0, 4], 4, structure="tied"), of(stats.norm([0, 4], 2))),
    "poisson": (mk.Poisson([[1, 5], [8, 2]]), of(stats.poisson([[1, 5], [8, 2]]))),
    "bernoulli": (mk.Bernoulli(PROBABILITIES), of(stats.bernoulli(PROBABILITIES))),
    "binomial(10)": (mk.Binomial([0.2, 0.7], 10), of(stats.binom(10, [0.2, 0.7]))),
    "binomial(n)": (
        mk.Binomial([0.2, 0.7], "n"),
        lambda data: of(stats.binom(x(data, "n"), [0.2, 0.7]))(data),
    ),
    "multinomial": (
        mk.Multinomial(PROBABILITIES, 6),
        per_state([stats.multinomial(6, row).logpmf for row in PROBABILITIES]),
    ),
    "multinomial(n)": (mk.Multinomial(PROBABILITIES, "n"), None),
    "negative_binomial": (
        mk.NegativeBinomial([2, 20], [2, 5]),
        of(stats.nbinom([2, 5], [2 / 4, 5 / 25])),
    ),
    "exponential": (mk.Exponential([4, 0.2]), of(stats.expon(scale=[0.25, 5]))),
    "gamma": (mk.Gamma([0.7, 6], [1, 2]), of(stats.gamma([0.7, 6], scale=[1, 2]))),
    "log_normal": (mk.LogNormal([0, 3], [1, 0.5]), of(stats.lognorm([1, 0.5], 0, np.exp([0, 3])))),
    "weibull": (
        mk.Weibull([[0.8, 2], [4, 1]], [[1, 1], [8, 3]]),
        of(stats.weibull_min([[0.8, 2], [4, 1]], scale=[[1, 1], [8, 3]])),
    ),
    "beta": (mk.Beta([0.6, 9], [4, 3]), of(stats.beta([0.6, 9], [4, 3]))),
    "von_mises": (mk.VonMises([0, 3.1], [5, 1.5]), of(stats.vonmises([5, 1.5], [0, 3.1]))),
    "student_t": (mk.StudentT([0, 6], [1, 2], [3, 6]), of(stats.t([3, 6], [0, 6], [1, 2]))),
    "student t": (
        mk.StudentT(MEANS[:2], MATRICES[:2], 4),
        per_state([stats.multivariate_t(MEANS[k], MATRICES[k], 4).logpdf for k in range(2)]),
    ),
    "regression(wind)": (
        mk.Regression([0, 1], [2, -1], [1, 0.25], "wind"),
        lambda data: of(stats.norm([0, 1] + x(data, "wind") * [2, -1], [1, 0.5]))(data),
    ),
    "autoregression(2, shared_variance)": (
        mk.Autoregression([0, 3], [[0.5, 0.3], [-0.4, 0.1]], 0.25, shared_variance=True),
        lambda data: of(
            stats.norm([0, 3] + lag(data, 1) * [0.5, -0.4] + lag(data, 2) * [0.3, 0.1], 0.5)
        )(data),
    ),
    "autoregression": (mk.Autoregression(MEANS[:2], LAG_MATRICES, MATRICES[:2]), vector_lag),
    "mixture(2)": (
        mk.Mixture([[0.3, 0.7], [0.5, 0.5]], mk.Gaussian(MEANS, covariances=MATRICES)),
        mixed([[0.3, 0.7], [0.5, 0.5]], normals(4)),
    ),
    "mixture(2, poisson)": (
        mk.Mixture([[0.3, 0.7], [0.5, 0.5]], mk.Poisson([1, 30, 10, 60])),
        mixed([[0.3, 0.7], [0.5, 0.5]], of(stats.poisson([1, 30, 10, 60]))),
    ),
    "zero_inflated_poisson": (
        mk.ZeroInflated([0.4, 0.1], mk.Poisson([2, 10])),
        inflated([0.4, 0.1], stats.poisson([2, 10])),
    ),
    "zero_inflated(gamma)": (
        mk.ZeroInflated([0.4, 0.1], mk.Gamma([2, 6], [1, 2])),
        inflated([0.4, 0.1], stats.gamma([2, 6], scale=[1, 2])),
    ),
    "step=gamma, angle=von_mises, act=categorical": (
        mk.Independent(
            {
                "step": mk.Gamma([2, 5], [0.5, 2]),
                "angle": mk.VonMises([3, 0], [1, 3]),
                "act": mk.Categorical([[0.8, 0.2], [0.3, 0.7]], ["rest", "walk"]),
            }
        ),
        mixed_columns,
    ),
}


def glm(family, distribution, intercepts=(0, 2.5), slopes=(0.5, -0.4), **others):
    """`distribution` gives SciPy's, from the linear predictors (steps, states)."""

    def logs(data):
        return of(distribution(np.add(intercepts, x(data, "dose") * slopes)))(data)

    return mk.GLM(family, intercepts, slopes, "~ dose", **others), logs


def outcome_logs(data):
    """(steps, states, outcomes)"""
    return log_softmax(np.log(PROBABILITIES) + x(data, "dose")[..., None] * ODDS, axis=2)


ODDS, SHAPES = np.array([[0, 1.5, -1], [0, -1, 2]]), np.array([3, 6])
CASES |= {
    "bernoulli ~ dose": glm("bernoulli", lambda eta: stats.bernoulli(expit(eta)), (-2, 2), (3, -3)),
    "binomial(10) ~ dose": glm("binomial", lambda eta: stats.binom(10, expit(eta)), trials=10),
    "poisson ~ dose": glm("poisson", lambda eta: stats.poisson(np.exp(eta))),
    "negative_binomial ~ dose": glm(
        "negative_binomial",
        lambda eta: stats.nbinom(SHAPES, SHAPES / (SHAPES + np.exp(eta))),
        sizes=SHAPES,
    ),
    "exponential ~ dose": glm("exponential", lambda eta: stats.expon(scale=np.exp(eta))),
    "gamma ~ dose": glm(
        "gamma", lambda eta: stats.gamma(SHAPES, 0, np.exp(eta) / SHAPES), shapes=SHAPES
    ),
    "weibull ~ dose": glm(
        "weibull", lambda eta: stats.weibull_min(SHAPES, 0, np.exp(eta)), shapes=SHAPES
    ),
    "log_normal ~ dose": glm(
        "log_normal", lambda eta: stats.lognorm(0.5, 0, np.exp(eta)), log_deviations=0.5
    ),
    "beta ~ dose": glm(
        "beta", lambda eta: stats.beta(30 * expit(eta), 30 * expit(-eta)), precisions=30
    ),
    "von_mises ~ dose": glm(
        "von_mises", lambda eta: stats.vonmises(SHAPES, eta), concentrations=SHAPES
    ),
    "student_t ~ dose": glm(
        "student_t", lambda eta: stats.t(SHAPES, eta, 0.5), scales=0.5, degrees=SHAPES
    ),
    "categorical ~ dose": (
        mk.GLM("categorical", np.log(PROBABILITIES), ODDS, "~ dose"),
        lambda data: outcome_logs(data)[np.arange(STEPS), :, data.values],
    ),
    "multinomial ~ dose": (
        mk.GLM("multinomial", np.log(PROBABILITIES), ODDS, "~ dose", trials=6),
        lambda data: stats.multinomial.logpmf(data.values[:, None], 6, np.exp(outcome_logs(data))),
    ),
    "gaussian ~ dose + I(dose ** 2)": (
        mk.Regression([0, 4], [[1, 0.5], [-1, 0]], 1, formula="~ dose + I(dose ** 2)"),
        lambda data: of(stats.norm([0, 4] + x(data, "dose") ** [1, 2] @ [[1, -1], [0.5, 0]]))(data),
    ),
    "zero_inflated(poisson) ~ dose": (
        mk.ZeroInflated([0.4, 0.1], mk.GLM("poisson", [1, 3], [0.5, -0.4], "~ dose")),
        None,
    ),
    "hamilton(2)": (mk.Hamilton([0, 4], [0.5, -0.3], 1), None),
    "hamilton(1, switching_variance, switching_lags) ~ dose": (
        mk.Hamilton([0, 4], [[0.5], [-0.3]], [1, 0.3], [1, -1], "~ dose"),
        None,
    ),
}


@pytest.mark.parametrize("specification", CASES)
def test_every_family_conforms(specification):
    covariates = TRIALS if specification.endswith("(n)") else None
    check_family(*CASES[specification], emissions=specification, covariates=covariates, steps=STEPS)


class Geometric(mk.Emissions):
    """The trials up to the first success: a family as a user would write it."""

    discrete = True

    def __init__(self, probabilities):
        super().__init__(
            probabilities=np.array(probabilities, dtype=float), n_states=len(probabilities)
        )

    def domains(self):
        return {"probabilities": UNIT}

    @classmethod
    def provisional(cls, data, n_states):
        return cls(np.full(n_states, 0.5))

    def log_density(self, values):
        return np.log(self.probabilities) + (values - 1) * np.log1p(-self.probabilities)

    def statistics(self, values, weights):
        return weights.T @ values[:, 0]

    def update(self, statistics, mass, frozen):
        return {"probabilities": mass / statistics}

    def marginals(self, values):
        return stats.geom(self.probabilities[:, None])

    def sample(self, states, rng, covariates):
        return rng.geometric(self.probabilities[states])


def test_a_family_of_ones_own_conforms():
    check_family(Geometric([0.7, 0.1]), of(stats.geom([0.7, 0.1])))


class ScoredGeometric(Geometric):
    def score(self, statistics, mass):
        p = self.probabilities
        return {"probabilities": mass / p - (statistics - mass) / (1 - p)}


def test_a_score_of_ones_own_conforms():
    check_family(ScoredGeometric([0.7, 0.1]))


class ScoreInLogOdds(Geometric):
    def score(self, statistics, mass):
        return {"probabilities": mass - statistics * self.probabilities}


class BiasedUpdate(Geometric):
    def update(self, statistics, mass, frozen):
        return {"probabilities": 0.9 * mass / statistics}


class Averaged(Geometric):
    def statistics(self, values, weights):
        return (weights * values).mean(axis=0) * 2000


class OtherSampler(Geometric):
    def sample(self, states, rng, covariates):
        return rng.geometric(0.7 * self.probabilities[states])


class OtherMarginals(Geometric):
    def marginals(self, values):
        return stats.geom(self.probabilities[:, None], loc=1)


@pytest.mark.parametrize(
    ("kind", "check"),
    [
        (BiasedUpdate, "EM"),
        (ScoreInLogOdds, "the score"),
        (Averaged, "statistics that add"),
        (OtherSampler, "recovery"),
        (OtherMarginals, "forecasts"),
    ],
)
def test_a_fault_is_named(kind, check):
    with pytest.raises(AssertionError, match=f"{kind.__name__} fails on {check}"):
        check_family(kind([0.7, 0.1]))
