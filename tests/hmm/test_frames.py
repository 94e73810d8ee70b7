"""Labels on the way out, arrays of three axes, and joint forecasts."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import markovia as mk

MATRIX = np.array([[0.9, 0.1], [0.2, 0.8]])
MODEL = mk.HMM([0.5, 0.5], MATRIX, mk.Gaussian([0, 4], [1, 2]), ["calm", "wild"], ["y"])
DATES = pd.date_range("2001-01-31", periods=90, freq="ME", name="month")
Y = MODEL.sample(90, 0).observations
SERIES = pd.Series(Y, DATES, name="y")
NEWEST_FIRST = SERIES.to_frame().assign(note="x")[::-1]


def test_a_table_is_annotated_under_its_own_index():
    table = MODEL.annotate(NEWEST_FIRST)
    assert list(table) == ["y", "note", "state", "p_calm", "p_wild"]
    assert table.index.equals(NEWEST_FIRST.index)
    assert table.state.tolist() == MODEL.decode(Y).states[::-1].tolist()
    assert_allclose(table[["p_calm", "p_wild"]], MODEL.posterior(Y)[::-1])
    assert MODEL.annotate(SERIES).equals(table[::-1].drop(columns="note"))
    assert_allclose(MODEL.annotate(Y, method="filter").p_wild, MODEL.filter(Y)[:, 1])


@pytest.mark.parametrize("kind", [pl.DataFrame, pa.table, dict])
def test_a_table_keeps_its_kind_and_may_hold_many_sequences(kind):
    table = MODEL.annotate(kind({"id": np.arange(90) % 2, "y": Y}), by="id")
    assert isinstance(table, type(kind({"y": Y})))
    assert_allclose(np.asarray(table["p_wild"])[1::2], MODEL.posterior(Y[1::2])[:, 1])


@pytest.mark.parametrize(
    "data",
    [
        NEWEST_FIRST,
        SERIES,
        SERIES.set_axis([f"row {at}" for at in range(90)]),
        pd.DataFrame({"y": Y, "day": np.arange(90)[::-1]}, np.arange(90) * 7),
    ],
)
def test_results_by_step_have_the_users_index(data):
    given = mk.Sequences.from_table(data, "y", sort_by="day") if "day" in data else data
    for result in MODEL.decode(given), MODEL.best_paths(given, 2), MODEL.one_step_ahead(given):
        assert result.to_frame().index.equals(data.index)
    assert MODEL.decode(given).to_frame().state.tolist() == MODEL.decode(given).states.tolist()


def test_other_data_is_labelled_by_sequence_and_time():
    table = {"id": list("bab"), "day": [2, 1, 1], "y": [9.0, -1, 8]}
    frame = MODEL.decode(mk.Sequences.from_table(table, "y", "id", "day")).to_frame()
    assert frame.state.to_dict() == {("b", 2): "wild", ("a", 1): "calm", ("b", 1): "wild"}
    assert list(MODEL.sample([2, 1]).to_frame().reset_index()) == ["sequence", "step", "y", "state"]


def test_a_forecast_has_its_dates():
    frame = (forecast := MODEL.forecast(SERIES, 2)).to_frame([0.01])
    assert frame.index.tolist() == list(pd.to_datetime(["2008-07-31", "2008-08-31"]))
    assert list(frame) == ["p_calm", "p_wild", "mean", "q1"]
    assert_allclose(frame.q1, forecast.quantile(0.01))


def test_the_tables_of_other_results():
    assert mk.select(Y, [1, 2]).to_frame().bic.idxmin() == 2
    assert MODEL.enumerate_paths(Y[:2]).to_frame().index[1] == ("calm", "wild")
    assert mk.fit_chain("aabbaabba").to_frame().loc["a", "b"].tolist()[:3] == [2, 0.5, 0.25]
    assert mk.fit_chain("aabbaabba", 2).to_frame().estimate[("a", "a"), "b"] == 1
    rates = mk.fit_continuous_chain("aba", times=[0, 8, 10], until=12).to_frame().estimate
    assert rates.to_dict() == {("a", "b"): 0.1, ("b", "a"): 0.5}
    assert mk.compare_orders("aabb" * 20, 2).to_frame().bic.idxmin() == 2


def test_an_array_of_three_axes_is_many_sequences():
    cube, dose = Y.reshape(3, 15, 2), np.arange(45.0).reshape(3, 15) % 7
    fit = mk.fit(cube, 2)
    assert fit.log_likelihood == mk.fit(list(cube), 2).log_likelihood
    assert_allclose(fit.model.posterior(cube), fit.model.posterior(list(cube)))
    data = mk.Sequences(cube, covariates={"dose": dose})
    assert (data.lengths.tolist(), data.covariates["dose"][16]) == ([15] * 3, dose[1, 1])


def test_a_probability_that_em_has_all_but_reached_prints_as_such():
    model = mk.HMM([1e-178, 1], [[1, 1e-40], [1e-6, 1 - 1e-6]], mk.Poisson([1e-90, 3]))
    assert (str(model).count("≈0"), str(model).count("e-")) == (3, 1)
    assert "1e-20" in str(mk.HMM([1], [[1]], mk.Gaussian([0], 1e-20)))


def test_simulated_paths_are_joint():
    forecast = MODEL.forecast(Y, 2)
    pairs = forecast.state_probabilities[0][:, None] * MATRIX
    totals = stats.norm(np.add.outer([0, 4], [0, 4]), np.add.outer([1, 2], [1, 2]) ** 0.5)
    for level in (0.01, 0.5, 0.95):
        point = np.quantile(forecast.paths(200_000).sum(axis=1), level)
        assert (pairs * totals.cdf(point)).sum() == pytest.approx(level, abs=0.002)
    assets = mk.HMM([1], [[1]], mk.Gaussian([[0, 0]], covariances=[[[1, 0.8], [0.8, 1]]]))
    paths = assets.forecast(np.zeros((1, 2)), 3).paths(50_000)
    assert (paths.sum(axis=1) @ [1, -1]).var() == pytest.approx(3 * 0.4, 0.03)


def test_paths_follow_lags_and_covariates():
    family = mk.Autoregression([1], [0.5], 1, slopes=[2], covariates="x")
    past = mk.Sequences([0.0, 4], covariates={"x": [0, 0]})
    paths = mk.HMM([1], [[1]], family).forecast(past, 2, covariates={"x": [1, 0]}).paths(100_000)
    assert_allclose(paths.mean(axis=0), [5, 3.5], atol=0.02)
    assert_allclose(np.cov(paths.T), [[1, 0.5], [0.5, 1.25]], atol=0.02)


def test_a_lagged_covariate_is_known_for_the_first_step_ahead():
    leading = mk.LogitTransitions([[0, 0], [0, 0]], [[0, 1], [0, 0]], formula="~ lag(x)")
    model, past = mk.HMM([1, 0], leading, mk.Poisson([0, 9])), {"y": [0], "x": [np.log(3)]}
    assert_allclose(model.forecast(past).state_probabilities, [[0.25, 0.75]])
    with pytest.raises(ValueError, match="future values of 'x'"):
        model.forecast(past, 2)


def test_a_backtest_takes_dates_and_gives_quantiles():
    test = mk.walk_forward(NEWEST_FIRST.y, 2, first="2005-01-01", every="year", window="3 years")
    same = mk.walk_forward(Y, 2, first=48, every=12, window=36)
    assert test.refit_steps.tolist() == [48, 60, 72, 84]
    assert_allclose(test.step_log_likelihoods[::-1], same.step_log_likelihoods)
    frame = test.to_frame([0.05]).sort_index()
    assert frame.q5[:"2004"].isna().all()
    expected = test.models[1].forecast(Y[24:63])
    assert frame.q5["2006-04-30"] == pytest.approx(expected.quantile(0.05).item())
    assert frame["mean"]["2006-04-30"] == pytest.approx(expected.mean.item())
    with pytest.raises(ValueError, match="cannot begin at 2030"):
        mk.walk_forward(SERIES, 2, first="2030")
    with pytest.raises(ValueError, match="the data has no times"):
        mk.walk_forward(Y, 2, first="2005")
