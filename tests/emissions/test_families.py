"""Units, edges, missing values and priors."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import markovia as mk
from tests.oracles import LogDomain

RNG = np.random.default_rng(0)
AMOUNTS = np.concatenate((RNG.gamma(2, 1, 40), RNG.gamma(9, 1, 40)))
POSITIVE = ["exponential", "gamma", "weibull", "log_normal", "student_t", "zero_inflated(gamma)"]


def score(data, emissions, **options):
    return mk.fit(data, 2, emissions, n_starts=2, **options).log_likelihood


def one_state(family):
    return mk.HMM([1], [[1]], family)


@pytest.mark.parametrize("family", [*POSITIVE, "autoregression", "mixture(2, gamma)"])
def test_units_do_not_matter(family):
    steps, plain = 80 - (family == "autoregression"), score(AMOUNTS, family)
    for unit in (1e-60, 1e12):
        assert score(AMOUNTS * unit, family) + steps * np.log(unit) == pytest.approx(
            plain, abs=1e-3
        )


def test_offsets_cost_a_regression_no_digits():
    wind = RNG.normal(size=80)
    near, far = ({"y": AMOUNTS + wind + at, "x": wind + at} for at in (0, 1.7e9))
    assert score(far, "regression(x)") == pytest.approx(score(near, "regression(x)"), abs=1e-3)


@pytest.mark.parametrize("family", ["gamma", "weibull", "log_normal", "beta", "von_mises"])
def test_a_state_on_one_value_stays_finite_and_is_named(family):
    data = mk.Sequences([*AMOUNTS / 30, *[0.25] * 5], known_states=[0] * 80 + [1] * 5)
    fit = mk.fit(data, emissions=family)
    assert fit.collapsed_states == (1,)
    assert np.isfinite(fit.log_likelihood)


@pytest.mark.parametrize("family", [*POSITIVE[1:], "autoregression"])
def test_a_collapsed_state_does_not_win(family):
    assert not mk.fit([*AMOUNTS, *[AMOUNTS[3]] * 25], 2, family).collapsed_states


@pytest.mark.parametrize("family", [*POSITIVE, "negative_binomial", "autoregression", "mixture"])
def test_a_prior_counts_as_data(family):
    data, pseudo_observations = np.ceil(AMOUNTS[:50]), np.ceil(AMOUNTS[50:])
    start = mk.fit(data, 1, family).model
    fitted = mk.fit(
        data, initial=start, prior=mk.Prior(emissions=1, observations=pseudo_observations)
    )
    assert fitted.history[-1] == pytest.approx(
        mk.fit([data, pseudo_observations], initial=start).history[-1]
    )


def test_known_states_give_each_its_own_mixture():
    truth = mk.Mixture([[0.5, 0.5]] * 3, mk.Gaussian([0, 6, 100, 106, 200, 206], 1))
    sample = mk.HMM(np.full(3, 1 / 3), np.full((3, 3), 1 / 3), truth).sample(900, seed=0)
    data = mk.Sequences(sample.observations, known_states=sample.states)
    fitted = mk.fit(data, emissions="mixture(2)").model.emissions.components
    assert_allclose(np.sort(fitted.means), truth.components.means, atol=0.3)


def test_counts_at_their_extremes():
    count, mean = 10**15, 2e15
    geometric = count * math.log1p(-1 / (1 + mean)) - math.log1p(mean)
    assert one_state(mk.NegativeBinomial([mean], 1)).log_likelihood([count]) == pytest.approx(
        geometric
    )
    poisson = one_state(mk.NegativeBinomial([3], 1e14)).log_likelihood([0, 5])
    assert poisson == pytest.approx(stats.poisson.logpmf([0, 5], 3).sum(), 1e-12)


@pytest.mark.parametrize(
    ("family", "certain", "impossible"),
    [
        (mk.Bernoulli([[1, 0]]), [1, 0], [1, 1]),
        (mk.Binomial([1], 3), [3], [2]),
        (mk.NegativeBinomial([0], 2), [0], [1]),
        (mk.Multinomial([[1, 0]]), [4, 0], [3, 1]),
        (mk.ZeroInflated([1], mk.Gamma([1], 1)), [0], [1]),
        (mk.Mixture([[1, 0]], mk.Poisson([0, 5])), [0], [1]),
    ],
)
def test_impossible_is_minus_infinity(family, certain, impossible):
    assert one_state(family).log_likelihood(np.array([certain])) == 0
    assert one_state(family).log_likelihood(np.array([impossible])) == -np.inf


def test_missing_columns_are_integrated_out():
    row, matrix = np.array([[2, np.nan, 1]]), np.eye(3) + 0.5
    student = stats.multivariate_t([0, 0], matrix[:2, :2], 3).logpdf([2, 1])
    for family, expected in (
        (mk.StudentT([[0, 0, 0]], [matrix], 3), student),
        (
            mk.Multinomial([[0.2, 0.5, 0.3]], 5),
            stats.multinomial.logpmf([2, 2, 1], 5, [0.2, 0.5, 0.3]),
        ),
        (mk.Multinomial([[0.2, 0.5, 0.3]]), stats.binom.logpmf(2, 3, 0.4)),
        (mk.Gamma([[1, 2, 3]], 1), stats.gamma.logpdf([2, 1], [1, 3]).sum()),
    ):
        assert one_state(family).log_likelihood(row) == pytest.approx(expected)


def test_lags_stop_at_the_start_of_a_sequence_and_cross_the_slices_of_long_data(monkeypatch):
    model = one_state(mk.Autoregression([1], [[0.5, 0.2]], 1))
    values = model.sample(5000, seed=0).observations
    logs = stats.norm.logpdf(values[2:], 1 + 0.5 * values[1:-1] + 0.2 * values[:-2])
    monkeypatch.setattr("markovia.hmm.evaluation.CHUNK_STEPS", 1024)
    by_sequence = model.log_likelihoods([values[:3000], values[3000:]])
    assert_allclose(by_sequence, [logs[:2998].sum(), logs[3000:].sum()])


def test_a_table_of_log_densities():
    start, matrix = np.array([0.2, 0.8]), np.array([[0.9, 0.1], [0.3, 0.7]])
    table = RNG.normal(50, 3, (40, 2))
    table[3, 0], table[7] = -np.inf, np.nan
    expected = LogDomain(np.log(start), np.log(matrix), np.where(table == table, table, 0))
    model = mk.HMM(start, matrix, mk.LogDensities(2))
    assert model.log_likelihood(table) == pytest.approx(expected.total)
    assert_allclose(model.posterior(table), expected.posterior)
    assert_allclose(model.reordered(np.array([1, 0])).posterior(table), expected.posterior[:, ::-1])
    counts = expected.pairs.sum(axis=0)
    learned = mk.fit(table, initial=model, max_iterations=1).model.transitions
    assert_allclose(learned, counts / counts.sum(axis=1, keepdims=True))
    assert (
        mk.fit(table, 2, "log_densities", prior=None).log_likelihood
        >= mk.fit(table, initial=model).log_likelihood - 1e-4
    )
    with pytest.raises(ValueError, match="only a whole row"):
        model.decode(np.array([[0, np.nan]]))
