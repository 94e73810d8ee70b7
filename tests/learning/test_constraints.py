"""`shared`, `tied` and `fixed`, against a general optimiser on the constrained likelihood."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import expit

import markovia as mk

MATRIX = [[0.9, 0.1], [0.15, 0.85]]
X = {name: np.random.default_rng(at).normal(size=600) for at, name in enumerate(("dose", "age"))}


def two(p, q):
    return [[expit(p), expit(-p)], [expit(-q), expit(q)]]


def covariance(a, b, c):
    return (factor := np.array([[a, 0], [b, c]])) @ factor.T


def hmm(family, transitions=MATRIX, start=(0.5, 0.5)):
    return mk.HMM(start, transitions, family)


# The model at some free numbers, their true values, and the arguments that ask for it.
CASES = {
    "a zero mean": (
        lambda a, b: hmm(mk.Gaussian([0, 0], np.exp([a, b]))),
        [0, 2],
        {"fixed": {"means": 0}},
    ),
    "a shared mean": (
        lambda m, a, b: hmm(mk.Gaussian([m, m], np.exp([a, b]))),
        [1, 0, 2],
        {"shared": "mean"},
    ),
    "a shared variance": (
        lambda a, b, v: hmm(mk.Gaussian([a, b], np.exp(v))),
        [0, 3, 0],
        {"shared": ["variances"]},
    ),
    "a shared covariance": (
        lambda a, b, c, d, *v: hmm(mk.Gaussian([[a, b], [c, d]], covariances=[covariance(*v)] * 2)),
        [0, 0, 3, 1, 1, 0.5, 1],
        {"shared": ["variances"]},
    ),
    "one column's mean": (
        lambda a, b, c, *v: hmm(
            mk.Gaussian([[a, b], [c, b]], covariances=[covariance(*v[:3]), covariance(*v[3:])])
        ),
        [0, 1, 3, 1, 0.9, 0.5, 2, -1, 1],
        {"shared": ["means[*, 1]"]},
    ),
    "a shared shape": (
        lambda k, a, b: hmm(mk.Gamma(np.exp([k, k]), np.exp([a, b]))),
        [1.5, 0, 1.5],
        {"emissions": "gamma", "shared": ["shapes"]},
    ),
    "a shared slope": (
        lambda a, b, s, c, d: hmm(mk.GLM("poisson", [a, b], [[s, c], [s, d]], "~ dose + age")),
        [0, 2, 0.4, 0.2, -0.3],
        {"emissions": "poisson ~ dose + age", "shared": ["dose"]},
    ),
    "a fixed slope, and two that are tied": (
        lambda a, b, s, c, v: hmm(
            mk.Regression([a, b], [[s, s], [0, c]], np.exp(v), ["dose", "age"])
        ),
        [0, 4, 1, -1, 0],
        {
            "emissions": "gaussian ~ dose + age",
            "tied": ["dose[0]", "age[0]"],
            "fixed": {"slopes[1, dose]": 0},
            "shared": "variances",
        },
    ),
    "shared lags": (
        lambda a, b, s, u, v: hmm(mk.Autoregression([a, b], [s, s], np.exp([u, v]))),
        [0, 3, 0.4, 0, -1],
        {"emissions": "autoregression(1)", "shared": ["lags"]},
    ),
    "equal sojourns": (
        lambda p, a, b: hmm(mk.Poisson(np.exp([a, b])), two(p, p)),
        [2, 0, 2],
        {"emissions": "poisson", "tied": [["transitions[0, 0]", "transitions[1, 1]"]]},
    ),
    "a mixture with no memory": (
        lambda p, a, b: hmm(mk.Poisson(np.exp([a, b])), two(p, -p)),
        [0.5, 0, 2],
        {"emissions": "poisson", "shared": "transitions"},
    ),
    "a fixed transition, from the stationary start": (
        lambda q, a, b: hmm(mk.Poisson(np.exp([a, b])), two(np.log(9), q), "stationary"),
        [1, 0, 2],
        {"emissions": "poisson", "fixed": {"transitions[0, 1]": 0.1}, "start": "stationary"},
    ),
    "one effect on leaving either state": (
        lambda p, q, s, a, b: hmm(
            mk.Poisson(np.exp([a, b])),
            mk.LogitTransitions([[0, p], [q, 0]], [[0, s], [s, 0]], "dose"),
            "stationary",
        ),
        [-2, -1, 1, 0, 2],
        {"emissions": "poisson", "transitions": "~ dose", "shared": "dose", "start": "stationary"},
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_the_fit_is_the_constrained_maximum(name):
    build, truth, options = CASES[name]
    covariates = {name: X[name] for name in build(*truth).covariates} or None
    data = build(*truth).sample([30] * 20, 0, covariates=covariates).data
    if "transitions" not in str(options):
        options = options | {"fixed": {"transitions": MATRIX, **options.get("fixed", {})}}
    fit = mk.fit(data, 2, **{"start": [0.5, 0.5]} | options, prior=None)
    best = minimize(lambda free: -build(*free).log_likelihood(data), truth, method="BFGS")
    assert fit.log_likelihood == pytest.approx(-best.fun, abs=1e-4)
    assert fit.n_parameters == len(truth)
    # The delta method, on the optimiser's own parameters.
    steps, size = 1e-4 * np.eye(len(truth)), len(truth)
    score = lambda x: build(*x).log_likelihood(data)  # noqa: E731
    corners = [(i, j, u, v) for i in steps for j in steps for u in (1, -1) for v in (1, -1)]
    hessian = np.reshape(
        [u * v * score(best.x + u * i + v * j) for i, j, u, v in corners], (size, size, 4)
    )
    inverse = np.linalg.inv(-hessian.sum(axis=2) / 4e-8)
    for parameter, errors in fit.standard_errors().items():
        values = np.array(
            [build(*(best.x + step)).parameters()[parameter] for step in (*steps, *-steps)]
        )
        slopes = (values[:size] - values[size:]).reshape(size, -1) / 2e-4
        assert_allclose(errors.ravel(), np.vecdot(slopes.T, slopes.T @ inverse) ** 0.5, 0.01, 1e-7)


RETURNS = hmm(mk.Gaussian([0, 0], [1, 9])).sample(500, 1).observations


def test_states_with_equal_means_are_ordered_by_what_differs():
    for seed in range(4):
        model = mk.fit(RETURNS, 2, fixed={"means": 0}, seed=seed).model
        assert model.emissions.variances[0] < model.emissions.variances[1]


def test_a_constraint_keeps_its_state_in_place():
    data = hmm(mk.Gaussian([0, 5], 1)).sample(300, 1).observations
    fit = mk.fit(data, states=["high", "low"], fixed={"means[high]": 5})
    assert fit.model.emissions.means == pytest.approx([5, 0], abs=0.3)
    assert (mk.bootstrap(fit, 20).draws["emissions.means"][:, 0] == 5).all()


def test_constraints_hold_with_durations_an_initial_model_and_each_sequence():
    fit = mk.fit(RETURNS, 2, transitions="durations", shared="emissions.means")
    assert np.ptp(fit.model.emissions.means) == 0
    fit = mk.fit(RETURNS, initial=hmm(mk.Gaussian([-1, 2], [1, 5])), shared="means")
    assert np.ptp(fit.model.emissions.means) == 0
    for fit in mk.fit_each(np.split(RETURNS, 2), 2, fixed={"means": 0}).values():
        assert not fit.model.emissions.means.any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shared": "varience"}, "did you mean 'variances'"),
        ({"fixed": {"means[calm]": 0}}, "unknown label 'calm'"),
        ({"fixed": {"means": [0, 1, 2]}}, "takes one value or 2"),
        ({"fixed": {"variances": -1}}, "above 0"),
        ({"fixed": {"transitions[0]": 0.3}}, "sum to 1"),
        ({"fixed": ["means"]}, "gives values by name"),
        ({"tied": ["means[0]", "variances[0]"]}, "of one parameter"),
        ({"tied": ["transitions[0, 0]", "transitions[0, 1]"]}, "whole distributions"),
        ({"shared": "means", "fixed": {"means": 0}}, "is not learned"),
    ],
)
def test_a_mistake_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        mk.fit(RETURNS, 2, **options)


def test_a_probability_is_not_taken_for_log_odds():
    data = mk.Sequences(RETURNS, covariates={"dose": X["dose"][:500]})
    with pytest.raises(ValueError, match=r"covers 'transitions\.intercepts'"):
        mk.fit(data, 2, transitions="~ dose", fixed={"transitions[0, 1]": 0.01})


def test_a_term_may_be_named_much_as_a_parameter_is():
    table = {"y": RETURNS, "slope": X["dose"][:500], "age": X["age"][:500]}
    slopes = mk.fit(table, 1, "gaussian ~ slope + age", fixed={"slope": 0}).model.emissions.slopes
    assert (slopes != 0).tolist() == [[False, True]]


def test_a_term_of_two_parts_needs_its_prefix():
    data = mk.Sequences(RETURNS, covariates={"dose": X["dose"][:500]})
    with pytest.raises(ValueError, match=r"'transitions\.dose' or 'emissions\.dose'"):
        mk.fit(data, 2, "gaussian ~ dose", transitions="~ dose", shared="dose")
    fit = mk.fit(data, 2, "gaussian ~ dose", transitions="~ dose", shared="emissions.dose")
    assert np.ptp(fit.model.emissions.slopes) == 0 < np.ptp(fit.model.transitions.slopes)
