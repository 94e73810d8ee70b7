"""The search finds the optimum that EM reaches from the true model, or says that it may not."""

import numpy as np
import pytest

import markovia as mk
from markovia.learning.initialisation import search
from tests.learning.models import sticky


def assert_reaches_the_truth(truth, data, emissions, seed=0):
    fit = mk.fit(data, truth.n_states, emissions, seed=seed)
    assert fit.log_likelihood > mk.fit(data, initial=truth, tolerance=0.01).log_likelihood - 3
    assert not fit.warnings


@pytest.mark.parametrize("seed", range(5))
def test_one_short_burst_gets_its_state(seed):
    data = sticky(mk.Gaussian([0, 4], 1)).sample(200_000, seed).observations.copy()
    data[123_456:123_506] = np.random.default_rng(seed).normal(15, 1, 50)
    np.testing.assert_allclose(
        mk.fit(data, 3, seed=seed).model.emissions.means, [0, 4, 15], atol=0.5
    )


@pytest.mark.parametrize(
    ("emissions", "family"),
    [
        ("poisson", mk.Poisson([0.1, 3, 100_000])),
        ("negative_binomial", mk.NegativeBinomial([0.1, 5, 100_000], 50)),
        ("gaussian", mk.Gaussian([0, 0.01, 1000], [1e-6, 1e-6, 1e4])),
        ("gamma", mk.Gamma([5, 5, 20], [1e-4, 1e-3, 1e4])),
    ],
)
def test_widely_scaled_states(emissions, family):
    assert_reaches_the_truth(truth := sticky(family), truth.sample(1500, 0).data, emissions)


@pytest.mark.parametrize("seed", range(3))
def test_outliers_do_not_make_states_alike(seed):
    truth = sticky(mk.StudentT([0, 5, 10], 1, 4))
    data = truth.sample(1500, seed).observations.copy()
    data[[100, 700, 1200]] = 1e9
    assert_reaches_the_truth(truth, data, "student_t", seed)


@pytest.mark.parametrize(("states", "columns", "steps"), [(12, 30, 20_000), (20, 13, 100_000)])
def test_many_states_in_many_columns(states, columns, steps, monkeypatch):
    monkeypatch.setattr(search, "BUDGET", search.BUDGET / 4)  # A quarter is enough, and faster.
    means = np.random.default_rng(0).normal(0, 0.7, (states, columns))
    truth = sticky(mk.Gaussian(means, 1, structure="full"))
    assert_reaches_the_truth(truth, truth.sample(steps, 0).data, "gaussian")


def test_twenty_autoregressions():
    rng = np.random.default_rng(0)
    turns = 0.9 * np.linalg.qr(rng.normal(size=(20, 1, 4, 4)))[0]
    noise = np.tile(0.2 * np.eye(4), (20, 1, 1))
    truth = sticky(mk.Autoregression(rng.normal(0, 0.3, (20, 4)), turns, noise))
    assert_reaches_the_truth(truth, truth.sample(8000, 0).data, "autoregression")


@pytest.mark.parametrize("prior", ["auto", None])
def test_a_column_that_is_the_sum_of_others_favours_no_start(prior):
    rng = np.random.default_rng(0)
    a, b = rng.normal(np.repeat([0, 3, 0, 3, 6, 0], 50)), rng.normal(size=300)
    expected = mk.fit(np.column_stack((a, b)), 3, prior=prior).model.emissions.means
    for seed in range(3):
        with pytest.warns(mk.FitWarning, match="sums of them"):
            model = mk.fit(np.column_stack((a, b, a + b)), 3, prior=prior, seed=seed).model
        np.testing.assert_allclose(model.emissions.means[:, :2], expected, atol=0.01)


def test_a_search_that_its_budget_ends_says_so(monkeypatch):
    monkeypatch.setattr(search, "BUDGET", 1e6)
    data = sticky(mk.Gaussian(3.0 * np.arange(6), 1)).sample(2000, 0).data
    with pytest.warns(mk.SearchWarning, match="cut short"):
        assert "only a local optimum" in str(mk.fit(data, 6))


def test_so_does_one_whose_first_stage_with_a_plain_matrix_was_cut_short(monkeypatch):
    improve = search._Search.improve

    def only_the_plain_stage_runs_out(self, at_random=True):
        if self.specification.template.operator.state_of is None:
            self.budget = 1e6
        return improve(self, at_random)

    monkeypatch.setattr(search._Search, "improve", only_the_plain_stage_runs_out)
    data = sticky(mk.Gaussian([0, 4], 1)).sample(300, 0).data
    with pytest.warns(mk.SearchWarning, match="cut short"):
        mk.fit(data, 2, transitions="order(2)")
