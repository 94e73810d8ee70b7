"""With equal parameters, the estimators give hmmlearn's answers and take its EM steps."""

import inspect
from functools import partial

import numpy as np
import pytest
from hmmlearn import hmm as theirs
from threadpoolctl import threadpool_limits

from markovia.sklearn import hmm as ours

STATES, MIX, LENGTHS = 3, 2, [120, 1, 179]
KINDS = ["diag", "spherical", "full", "tied"]
CASES = [
    ("CategoricalHMM", None, 4),
    ("MultinomialHMM", None, 4),
    ("PoissonHMM", None, 1),
    ("PoissonHMM", None, 2),
    *[(name, kind, n) for name in ("GaussianHMM", "GMMHMM") for kind in KINDS for n in (1, 2)],
]
close = partial(np.testing.assert_allclose, rtol=1e-9, atol=1e-9)


@pytest.fixture(autouse=True, scope="module")
def one_thread():
    """hmmlearn runs k-means in every mixture's fit, and its threads crawl on a busy machine."""
    with threadpool_limits(1):
        yield


def attributes(name, kind, width):
    rng = np.random.default_rng(width)

    def rows(*shape):
        return rng.dirichlet(np.full(shape[-1], 3), shape[:-1])

    values = {"startprob_": rows(STATES), "transmat_": (rows(STATES, STATES) + np.eye(STATES)) / 2}
    if name == "PoissonHMM":
        return values | {"lambdas_": rng.uniform(1, 20, (STATES, width))}
    if kind is None:
        return values | {"emissionprob_": rows(STATES, width)}
    counts = (STATES, MIX) if name == "GMMHMM" else (STATES,)
    roots = rng.normal(size=(*counts, width, width))
    full, variances = roots @ roots.mT + np.eye(width), rng.uniform(1, 2, (*counts, width))
    covars = {"full": full, "tied": full[..., 0, :, :], "diag": variances}
    values |= {"means_": rng.normal(0, 3, (*counts, width))}
    values |= {"covars_": covars.get(kind, variances[..., 0])}
    return values | ({"weights_": rows(*counts)} if name == "GMMHMM" else {})


def twins(name, kind, width, **options):
    """Ours, theirs, and data that theirs drew."""
    shape = {"MultinomialHMM": {"n_trials": 7}, "GMMHMM": {"n_mix": MIX}}.get(name, {})
    shape |= {"covariance_type": kind} if kind else {}
    shape |= {"covars_prior": 0} if name == "GaussianHMM" else {}
    if (name, kind) == ("GMMHMM", "spherical"):  # Its default is flat only if n_mix is the width.
        shape |= {"covars_prior": -(width + 2) / 2}
    pair = [getattr(m, name)(STATES, init_params="", **shape | options) for m in (ours, theirs)]
    for model in pair:
        for attribute, value in attributes(name, kind, width).items():
            setattr(model, attribute, value)
    return *pair, pair[1].sample(sum(LENGTHS), random_state=0)[0]


def assert_same_parameters(mine, other, names):
    for name in names:
        expected = getattr(other, name)
        if name == "covars_" and isinstance(other, theirs.GaussianHMM):
            expected = expected[:: len(expected) // STATES]  # It repeats spherical ones.
        assert getattr(mine, name).shape == expected.shape
        close(getattr(mine, name), expected, rtol=1e-7)


@pytest.mark.parametrize("case", CASES, ids=str)
def test_scores_paths_and_posteriors_match(case):
    mine, other, X = twins(*case)
    for lengths in (None, LENGTHS):
        close(mine.score(X, lengths), other.score(X, lengths))
        for method in ("decode", "score_samples"):
            results = (getattr(model, method)(X, lengths) for model in (mine, other))
            for actual, expected in zip(*results, strict=True):
                close(actual, expected)
        close(mine.predict_proba(X, lengths), other.predict_proba(X, lengths))
        close(mine.predict(X, lengths), other.predict(X, lengths))
        close(mine.decode(X, lengths, "map")[1], other.decode(X, lengths, "map")[1])
    close(mine._compute_log_likelihood(X), other._compute_log_likelihood(X))
    close(mine.get_stationary_distribution(), other.get_stationary_distribution())
    uncounted = (STATES - 1) * (MIX - 1) * (case[0] == "GMMHMM")
    close(mine.aic(X), other.aic(X) + 2 * uncounted)
    close(mine.bic(X), other.bic(X) + np.log(len(X)) * uncounted)
    drawn, states = mine.sample(50, random_state=1, currstate=2)
    assert (drawn.shape, drawn.dtype, states[0]) == ((50, X.shape[1]), X.dtype, 2)
    assert mine.n_features == other.n_features


@pytest.mark.parametrize("case", CASES, ids=str)
def test_em_takes_the_same_steps(case):
    # hmmlearn centres a mixture's covariances on the old means, so there the two move in turn.
    for params in ("stmw", "stcw") if case[0] == "GMMHMM" else ("stmcel", "tmel"):
        letters = "".join(set(params) & set(getattr(ours, case[0])().params))
        mine, other, X = twins(*case, n_iter=40, tol=0.5, params=letters)
        mine.fit(X, LENGTHS), other.fit(X, LENGTHS)
        close(mine.monitor_.history, other.monitor_.history)
        assert_same_parameters(mine, other, attributes(*case))


@pytest.mark.parametrize("kind", KINDS)
def test_gaussian_priors_are_honoured(kind):
    scatter = 3 * np.eye(2) if kind in ("full", "tied") else 3
    priors = {"means_prior": 1.0, "means_weight": 2, "covars_prior": scatter, "covars_weight": 5}
    priors |= {"startprob_prior": 2, "transmat_prior": 1 + 5 * np.eye(STATES)}
    mine, other, X = twins("GaussianHMM", kind, 2, n_iter=4, tol=-np.inf, **priors)
    assert_same_parameters(mine.fit(X), other.fit(X), attributes("GaussianHMM", kind, 2))


@pytest.mark.parametrize("params", ["mw", "cw"])
@pytest.mark.parametrize("kind", KINDS)
def test_mixture_priors_are_honoured(kind, params):
    scatter = 3 * np.eye(2) if kind in ("full", "tied") else 3
    priors = {"means_prior": 1.0, "means_weight": 2, "covars_prior": scatter, "covars_weight": 5}
    options = {"n_iter": 3, "tol": -np.inf, "weights_prior": 4, "params": params}
    mine, other, X = twins("GMMHMM", kind, 2, **options | priors)
    assert_same_parameters(mine.fit(X), other.fit(X), attributes("GMMHMM", kind, 2))


def test_a_prior_on_symbols_is_honoured():
    mine, other, X = twins("CategoricalHMM", None, 4, n_iter=3, tol=-np.inf, emissionprob_prior=9)
    assert_same_parameters(mine.fit(X), other.fit(X), ["emissionprob_", "transmat_"])


@pytest.mark.parametrize("name", ours.__all__)
def test_arguments_and_methods_are_hmmlearns(name):
    mine, other = getattr(ours, name), getattr(theirs, name)
    listed = [inspect.signature(each).parameters.values() for each in (mine, other)]
    assert [(p.name, p.kind) for p in listed[0] if p.name != "prior"] == [
        (p.name, p.kind) for p in listed[1]
    ]
    assert {each for each in dir(other) if each[0] != "_"} <= set(dir(mine))
