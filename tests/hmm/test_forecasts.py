"""Forecasts against every path, and against likelihoods of longer data."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats

import markovia as mk
from markovia.emissions.regression import forecasting
from tests.oracles import every_path

START, MATRIX = np.array([0.3, 0.7]), np.array([[0.8, 0.2], [0.4, 0.6]])
SERIES = np.array([0.3, 2.5, 3.1, -0.2, 1.0, 2.0])
WIND = np.linspace(-2, 2, 12)
OPERATORS = {
    "dense": lambda: MATRIX,
    "sparse": lambda: sparse.csr_array(MATRIX),
    "logit": lambda: mk.LogitTransitions([[0, -1], [-1, 0]], [[0, 1], [-2, 0]], "wind"),
    "per step": lambda: mk.PerStepTransitions([MATRIX, MATRIX[::-1], MATRIX**0 / 2], cyclic=True),
    "second order": lambda: mk.HigherOrderTransitions([MATRIX, [[0.1, 0.9], [0.7, 0.3]]]),
    "durations": lambda: mk.TableDurations([[0, 1], [1, 0]], [[0.2, 0.3, 0.5], [0.6, 0.1, 0.3]]),
}
LAGGED = mk.Autoregression([0, 2], [[0.6, 0.3], [-0.5, 0.1]], [0.3, 1], [1, -1], "wind")


def with_wind(values):
    return mk.Sequences(np.asarray(values, dtype=float), covariates={"wind": WIND[: len(values)]})


def ahead(model, steps, values=SERIES):
    wind = WIND[len(values) : len(values) + steps]
    return model.forecast(with_wind(values), steps, covariates={"wind": wind})


@pytest.mark.parametrize("kind", OPERATORS)
def test_the_future_is_data_that_is_missing(kind):
    model = mk.HMM(START, OPERATORS[kind](), mk.Regression([0, 2], [1, -1], [1, 2], "wind"))
    found, blanks = ahead(model, 4), [*SERIES, *[np.nan] * 3]
    states = model.filter(with_wind([*blanks, np.nan]))[-4:]
    assert_allclose(found.state_probabilities, states)
    assert_allclose(found.mean, (states * ([0, 2] + WIND[6:10, None] * [1, -1])).sum(axis=1))
    gain = model.log_likelihood(with_wind([*blanks, 1.5])) - model.log_likelihood(with_wind(SERIES))
    assert found.log_density(1.5)[-1] == pytest.approx(gain)


@pytest.mark.parametrize("kind", OPERATORS)
def test_an_autoregression_integrates_out_the_step_between(kind):
    model = mk.HMM(START, OPERATORS[kind](), LAGGED)
    grid = np.linspace(-12, 12, 161)
    longer = mk.Sequences(
        np.ravel([[*SERIES, between, 1.5] for between in grid]),
        [8] * len(grid),
        {"wind": np.tile(WIND[:8], len(grid))},
    )
    joint = np.exp(model.log_likelihoods(longer) - model.log_likelihood(with_wind(SERIES)))
    assert ahead(model, 2).density(1.5)[1] == pytest.approx(np.trapezoid(joint, grid))


def normal_along_each_path(family, present, steps):
    """The weight, mean and deviation at the last step, for two lags and no covariates."""
    paths, logs = every_path(np.log(present @ MATRIX), np.log(MATRIX), np.zeros((steps, 2)))
    # Each value is a constant plus a multiple of every shock.
    rows = [np.tile(np.eye(1 + steps)[0] * value, (len(paths), 1)) for value in SERIES[-2:]]
    for step, states in enumerate(paths.T):
        new = family.lag_slopes[states, :1] * rows[-1] + family.lag_slopes[states, 1:] * rows[-2]
        new[:, 0] += family.intercepts[states]
        new[:, 1 + step] = np.sqrt(family.variances[states])
        rows.append(new)
    return np.exp(logs), rows[-1][:, 0], np.linalg.norm(rows[-1][:, 1:], axis=1)


@pytest.mark.parametrize(("steps", "error"), [(5, 1e-12), (16, 1e-4)])
def test_an_autoregression_against_every_path(steps, error):
    assert (2**steps > forecasting.MAX_PATHS) == (error > 1e-12)
    model = mk.HMM(START, MATRIX, LAGGED.replace(slopes=None, covariates=None))
    found, present = model.forecast(SERIES, steps), model.filter(SERIES)[-1]
    weights, means, deviations = normal_along_each_path(model.emissions, present, steps)
    assert found.mean[-1] == pytest.approx(weights @ means, abs=1e-12)
    for level in (0.05, 0.5, 0.99):
        reached = weights @ stats.norm.cdf(found.quantile(level)[-1], means, deviations)
        assert reached == pytest.approx(level, abs=error)


def test_missing_steps_at_the_end_of_an_autoregression_are_forecast_too():
    model = mk.HMM(START, MATRIX, LAGGED)
    whole, later = ahead(model, 5), ahead(model, 3, [*SERIES, np.nan, np.nan])
    assert_allclose(later.state_probabilities, whole.state_probabilities[2:])
    assert_allclose(later.interval(), np.array(whole.interval())[:, 2:])
    assert_allclose(later.density([0, 1, 2]), whole.density([9, 9, 0, 1, 2])[2:])
    assert_allclose(later.cdf(1), whole.cdf(1)[2:])
    with pytest.raises(ValueError, match="last 2 observation"):
        _ = ahead(model, 1, [*SERIES, np.nan, 1]).mean


def test_one_state_of_several_columns_is_a_vector_autoregression():
    matrix, noise = np.array([[0.5, 0.3], [-0.2, 0.4]]), np.array([[1, 0.5], [0.5, 2]])
    model = mk.HMM([1], [[1]], mk.Autoregression([[1, 0]], [matrix], [noise]))
    found = model.forecast(np.array([[0, 0], [2.0, 1]]), 2)
    mean, covariance = (
        [1, 0] + matrix @ ([1, 0] + matrix @ [2, 1]),
        matrix @ noise @ matrix.T + noise,
    )
    assert_allclose(found.mean[1], mean)
    assert_allclose(found.quantile(0.9)[1], stats.norm.ppf(0.9, mean, np.diag(covariance) ** 0.5))
    assert_allclose(
        found.density([1, 1])[1], stats.multivariate_normal.pdf([1, 1], mean, covariance)
    )


@pytest.mark.parametrize(
    ("family", "expected"),
    [
        (mk.Gaussian([1e9], 1e-4), stats.norm(1e9, 0.01)),
        (mk.Poisson([3.5]), stats.poisson(3.5)),
        (mk.NegativeBinomial([8], 2), stats.nbinom(2, 0.2)),
        (mk.Binomial([0.3], 12), stats.binom(12, 0.3)),
        (mk.Categorical([[0.25, 0.75]], [1, 0]), stats.bernoulli(0.25)),
        (mk.Gamma([0.3], 1e-50), stats.gamma(0.3, scale=1e-50)),
        (mk.Weibull([2], 3), stats.weibull_min(2, scale=3)),
        (mk.Beta([2], 5), stats.beta(2, 5)),
        (mk.LogNormal([1], 0.5), stats.lognorm(0.5, scale=np.e)),
        (mk.StudentT([1], 2, 3), stats.t(3, 1, 2)),
        (mk.VonMises([0], 2), stats.vonmises(2)),
    ],
    ids=lambda each: type(each).__name__,
)
def test_one_state_forecasts_its_own_distribution(family, expected):
    found, levels = mk.HMM([1], [[1]], family).forecast([np.nan]), [1e-6, 0.3, 0.75, 1 - 1e-6]
    assert_allclose(found.quantile(levels)[:, 0], expected.ppf(levels), 1e-7)
    assert found.mean[0] == pytest.approx(expected.mean())


def test_columns_keep_their_own_kinds():
    families = {
        "rain": mk.ZeroInflated([0.6, 0.6], mk.Exponential([2, 2])),
        "wind": mk.VonMises([3, -3], 4),
        "sky": mk.Categorical([[1, 0], [0.5, 0.5]], ["clear", "grey"]),
        "heat": mk.Autoregression([1, 1], [0.5, 0.5], 1),
    }
    model = mk.HMM(START, np.full((2, 2), 0.5), mk.Independent(families))
    found = model.forecast({"heat": [4], "sky": ["grey"], "wind": [3], "rain": [0]}, 2)
    assert_allclose(np.abs(found.mean), [[0.2, np.pi, np.nan, 3], [0.2, np.pi, np.nan, 2.5]])
    assert_allclose(found.quantile([0.5, 0.8])[:, 0, 0], [0, np.log(2) / 2])
    assert_allclose(found.density([0, None, "grey", None]), 0.6 * 0.25)


def test_symbols_have_probabilities_and_no_mean():
    model = mk.HMM([1, 0], MATRIX, mk.Categorical([[1, 0], [0.5, 0.5]], "ab"))
    found = model.forecast("a")
    assert_allclose(found.symbol_probabilities, [[0.9, 0.1]])
    assert_allclose(found.density(np.array([["a"], ["b"]])), [[0.9], [0.1]])
    assert "0.9" in str(found)
    with pytest.raises(ValueError, match="symbol_probabilities"):
        _ = found.mean


def test_each_sequence_gets_its_own_forecast():
    model, wind = (
        mk.HMM(START, OPERATORS["logit"](), mk.Gaussian([0, 2], 1)),
        [WIND[2:4], WIND[4:6]],
    )
    data = mk.Sequences(SERIES, [2, 4], {"wind": [*WIND[:2], *WIND[:4]]})
    first, second = model.forecasts(data, 2, covariates={"wind": wind})
    assert_array_equal(first.mean, ahead(model, 2, SERIES[:2]).mean)
    assert_array_equal(second.mean, ahead(model, 2, SERIES[2:]).mean)
    with pytest.raises(ValueError, match="forecasts gives one for each"):
        model.forecast(data)


def test_a_state_that_underflows_is_not_lost():
    model = mk.HMM([0.5, 0.5], np.eye(2), mk.Gaussian([0, 10], 1))
    assert model.forecast([0] * 2000 + [10] * 2001).mean == pytest.approx([10])


def test_errors_name_their_cause():
    model = mk.HMM(START, MATRIX, LAGGED)
    with pytest.raises(ValueError, match="future values of 'wind'"):
        model.forecast(with_wind(SERIES))
    with pytest.raises(ValueError, match="'wind' needs 3 future values"):
        model.forecast(with_wind(SERIES), 3, covariates={"wind": [1, 2]})
    with pytest.raises(ValueError, match="between 0 and 1"):
        ahead(model, 1).interval(90)
    stuck = mk.HMM([1, 0], np.eye(2), mk.Categorical(np.eye(2)))
    with pytest.raises(ValueError, match=r"impossible.*step 1 of sequence 1"):
        stuck.forecasts([[0, 0, 0], [0, 1]])
