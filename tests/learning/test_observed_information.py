"""Standard errors against algebra, and against second differences of the log-likelihood."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.differentiate import hessian

import markovia as mk
from markovia.inference.sources import MemorySource
from markovia.learning import observed_information
from tests.emissions.test_conformance import Geometric, ScoredGeometric

CHAIN = [0.5, 0.5], [[0.9, 0.1], [0.2, 0.8]]
REGIMES = mk.HMM(*CHAIN, mk.Gaussian([0, 4], [1, 2]))


@pytest.mark.parametrize("kind", [Geometric, ScoredGeometric])
def test_a_family_of_ones_own_has_errors_with_a_score_or_without(kind):
    truth = mk.HMM(*CHAIN, kind([0.6, 0.15]))
    data = truth.sample(500, seed=0).data
    fit = mk.fit(data, initial=truth, frozen="start", tolerance=1e-10)

    def log_likelihood(x):
        matrix = [[x[0], 1 - x[0]], [x[1], 1 - x[1]]]
        return mk.HMM(CHAIN[0], matrix, kind(x[2:])).log_likelihood(data)

    best = np.append(fit.model.transitions[:, 0], fit.model.emissions.probabilities)
    found = hessian(
        lambda x: np.apply_along_axis(log_likelihood, 0, x),
        best,
        initial_step=1e-3,
        order=4,
        maxiter=1,
    )
    errors = fit.standard_errors()
    errors = np.append(errors["transitions.probabilities"][:, 0], errors["emissions.probabilities"])
    assert_allclose(errors, np.linalg.inv(-found.ddf).diagonal() ** 0.5, rtol=1e-3)


def test_many_parameters_need_no_second_differences(monkeypatch):
    """With known states, each probability is a binomial proportion."""
    rng = np.random.default_rng(0)
    states, symbols = rng.integers(0, 2, 20_000), rng.integers(0, 400, 20_000)
    fit = mk.fit(mk.Sequences(symbols, known_states=states), 2, "categorical", prior=None)
    monkeypatch.setattr(MemorySource, "score", None)
    p = fit.model.emissions.probabilities
    expected = (p * (1 - p) / np.bincount(states)[:, None]) ** 0.5
    assert_allclose(fit.standard_errors()["emissions.probabilities"], expected, rtol=1e-3)


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1e-30, 0), (1e12, 0), (1, 1.7e9)])
def test_a_regression_has_the_errors_of_least_squares_in_any_units(scale, shift):
    rng = np.random.default_rng(0)
    x = rng.normal(2e5, 1e5, 200)
    y = (x / 1e5 + rng.normal(size=200)) * scale + shift
    fit = mk.fit(mk.Sequences(y, covariates={"x": x}), 1, "regression", prior=None)
    design, errors = np.column_stack((np.ones(200), x)), fit.standard_errors()
    variances = np.linalg.inv(design.T @ design).diagonal() * fit.model.emissions.variances
    found = np.append(errors["emissions.intercepts"], errors["emissions.slopes"])
    assert_allclose(found, variances**0.5, rtol=2e-3)


def test_a_maximum_at_infinity_has_no_error():
    values = np.random.default_rng(0).uniform(size=300)  # Lighter tails than any t has.
    errors = mk.fit(values, 1, "student_t", prior=None).standard_errors()
    assert np.isnan(errors["emissions.degrees"]).all()
    assert_allclose(errors["emissions.locations"], values.std() / 300**0.5, rtol=1e-3)


def test_separated_log_odds_have_no_error():
    sample = REGIMES.sample(300, seed=0)
    x = np.append(0, np.diff(sample.indices) != 0) + np.random.default_rng(0).uniform(0, 0.9, 300)
    data = mk.Sequences(sample.observations, covariates={"x": x}, known_states=sample.states)
    errors = mk.fit(data, 2, transitions="logit", prior=None).standard_errors()
    assert np.isnan(errors["transitions.slopes"][[0, 1], [1, 0]]).all()
    assert np.isfinite(errors["emissions.means"]).all()


@pytest.mark.parametrize("limit", ["MAX_PARAMETERS", "MAX_WITHOUT_SCORE"])
def test_too_many_parameters_are_refused(limit, monkeypatch):
    truth = mk.HMM(*CHAIN, Geometric([0.6, 0.15]))
    fit = mk.fit(truth.sample(300, seed=0).data, initial=truth)
    monkeypatch.setattr(observed_information, limit, 1)
    with pytest.raises(ValueError, match="above the limit of 1 for standard errors"):
        fit.standard_errors()
