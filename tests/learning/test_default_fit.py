"""A fit from data alone, on easy, awkward and hostile data."""

import numpy as np
import pytest

import markovia as mk
from markovia.learning.initialisation import search

TWO = np.array(([-1, 1] * 5 + [9, 11] * 5) * 2, float)


@pytest.mark.parametrize(
    ("scale", "shift", "expected"), [(1, 0, -67.1768), (1e-4, 0, 301.2368), (1, 1.7e9, -67.1768)]
)
def test_the_same_fit_for_any_seed_in_any_units(scale, shift, expected):
    for seed in range(5):
        fit = mk.fit(TWO * scale + shift, 2, "gaussian", seed=seed, prior=None)
        assert fit.log_likelihood == pytest.approx(expected, abs=1e-4)
        np.testing.assert_allclose((fit.model.emissions.means - shift) / scale, [0, 10], atol=1e-5)
        assert fit.converged
        assert 1 < fit.n_agreed <= fit.n_starts


@pytest.mark.parametrize(("other", "word"), [(TWO, "repeat"), (np.full(40, 7.0), "constant")])
def test_a_useless_column_is_named_and_does_no_harm(other, word):
    fit = mk.fit(np.column_stack((TWO, other)), 2, "gaussian", prior=None)
    assert (np.linalg.eigvalsh(fit.model.emissions.covariances) > 0).all()
    np.testing.assert_allclose(fit.model.emissions.means.reshape(2, -1)[:, 0], [0, 10], atol=1e-5)
    assert word in " ".join(fit.notes)


def test_a_state_collapsed_onto_one_value_never_wins():
    rng = np.random.default_rng(0)
    data = np.concatenate((rng.normal(0, 1, 100), [0.3] * 6, rng.normal(6, 1, 100)))
    for seed in range(5):
        fit = mk.fit(data, 3, seed=seed)
        assert not fit.collapsed_states
        assert fit.model.emissions.variances.min() > 1e-6


def test_collapse_is_reported_where_nothing_else_fits():
    fit = mk.fit([0.5] * 10 + [1.5] * 10, 2)
    assert fit.collapsed_states
    assert "collapsed" in str(fit)


@pytest.mark.parametrize(
    ("data", "family"),
    [("abba", "Categorical"), ([0, 1, 1, 0], "Categorical"), ([0.5, 1, 2.5, 3], "Gaussian")],
)
def test_the_family_is_inferred_where_there_is_no_doubt(data, family):
    assert mk.fit(data, 1).family == family


def test_whole_numbers_need_a_family():
    with pytest.raises(ValueError, match=r"poisson.*categorical.*gaussian"):
        mk.fit([3, 1, 4, 1, 5], 2)


def hostile(rng):
    steps, columns = rng.choice([1, 2, 3, 10, 60]), rng.choice([1, 1, 2, 3])
    values = rng.choice(rng.integers(0, 9, rng.choice([1, 2, 9])), (steps, columns)).astype(float)
    values = values * rng.choice([1, 1, 1e-300, 1e-100, 1e15, 1e100, 1e300]) + rng.choice([0, 1e9])
    values[rng.random(values.shape) < rng.choice([0, 0, 0.5, 0.95])] = np.nan
    return values[:, 0] if columns == 1 else values


@pytest.mark.parametrize(
    "family",
    [
        "gaussian",
        "diagonal_gaussian",
        "spherical_gaussian",
        "tied_gaussian",
        "poisson",
        "categorical",
        "exponential",
        "negative_binomial",
        "student_t",
    ],
)
def test_hostile_data_gets_a_valid_model_or_a_clear_error(family):
    rng, n_fitted = np.random.default_rng(0), 0
    causes = "missing|too large or too small|whole number|count|column"
    for _ in range(25):
        data = hostile(rng)
        try:
            fit = mk.fit(data, int(rng.choice([1, 2, 4])), family, max_iterations=30)
        except ValueError as error:
            with pytest.raises(ValueError, match=causes):
                raise error
            continue
        n_fitted += 1
        assert all(np.isfinite(each).all() for each in fit.model.parameters().values())
        assert fit.log_likelihood == pytest.approx(fit.model.log_likelihood(data), abs=1e-6)
        assert np.isfinite(fit.log_likelihood)
    assert n_fitted >= 5


@pytest.mark.parametrize("family", ["gaussian", "poisson", "categorical"])
def test_many_states_are_found(family):
    rng, n = np.random.default_rng(1), 7
    emissions = {
        "gaussian": mk.Gaussian(rng.normal(0, 2, (n, 2)), rng.uniform(0.3, 1.5, (n, 2))),
        "poisson": mk.Poisson(np.arange(1, n + 1) ** 2),
        "categorical": mk.Categorical(rng.dirichlet(np.full(12, 0.3), n)),
    }[family]
    truth = mk.HMM(
        np.full(n, 1 / n), 0.85 * np.eye(n) + 0.15 * rng.dirichlet([1] * n, n), emissions
    )
    data = truth.sample(2000, seed=0).observations
    assert mk.fit(data, n, family).log_likelihood > truth.log_likelihood(data)


def test_large_data_is_searched_on_a_sample_and_finished_on_all(monkeypatch):
    truth = mk.HMM([1, 0], [[0.95, 0.05], [0.1, 0.9]], mk.Categorical([[0.7, 0.3], [0.1, 0.9]]))
    data = truth.sample(30_000, seed=0).observations.copy()
    data[12_345] = 2
    whole = mk.fit(data, 2, "categorical")
    monkeypatch.setattr(search, "SAMPLE", 3000)
    assert mk.fit(data, 2, "categorical").log_likelihood == pytest.approx(
        whole.log_likelihood, abs=2
    )


def test_a_table_gives_the_covariates_that_the_transitions_name():
    table = {"level": TWO, "wind": np.random.default_rng(0).normal(size=40)}
    model = mk.fit(table, 2, "gaussian", transitions="logit(wind)").model
    assert (model.columns, model.covariates) == (("level",), ("wind",))


def test_a_spare_component_does_not_collapse_between_far_states():
    rng = np.random.default_rng(0)
    centres = np.array([[-20, -17], [-17, 19], [-11, -1]])
    data = rng.normal(centres[rng.integers(3, size=600)], 0.15)
    for seed in range(3):
        fit = mk.fit(data, 3, "mixture(2, spherical_gaussian)", seed=seed)
        assert not fit.collapsed_states
        assert fit.model.emissions.components.variances.max() < 1
