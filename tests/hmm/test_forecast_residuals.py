"""One-step scores and pseudo-residuals, against likelihoods of parts of the data."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import markovia as mk
from tests.hmm.test_forecasts import LAGGED, MATRIX, OPERATORS, SERIES, START, ahead, with_wind


@pytest.mark.parametrize("kind", OPERATORS)
def test_scores_are_the_gains_of_each_longer_prefix(kind):
    model, values = mk.HMM(START, OPERATORS[kind](), LAGGED), [*SERIES, np.nan, 1, 2, 0]
    totals = [model.log_likelihood(with_wind(values[:stop])) for stop in range(1, 11)]
    found = model.step_log_likelihoods(with_wind(values))
    assert_allclose(found, np.diff(totals, prepend=0), atol=1e-12)
    expected = [ahead(model, 1, SERIES[:stop]).quantile(0.3)[0] for stop in range(2, 6)]
    assert_allclose(model.one_step_ahead(with_wind(SERIES)).quantile(0.3), [np.nan] * 2 + expected)


@pytest.mark.parametrize("kind", OPERATORS)
@pytest.mark.parametrize("given", ["past", "others"])
def test_residuals_place_a_value_among_what_the_other_steps_imply(kind, given):
    model, expected = mk.HMM(START, OPERATORS[kind](), mk.Gaussian([0, 2], 1)), []
    for step, value in enumerate(SERIES):
        blanked = with_wind(np.where(np.arange(6) == step, np.nan, SERIES))
        states = (model.filter if given == "past" else model.posterior)(blanked)[step]
        expected.append(stats.norm.ppf(states @ stats.norm.cdf(value, [0, 2])))
    assert_allclose(model.pseudo_residuals(with_wind(SERIES), given=given), expected)


def test_a_count_gets_the_middle_of_its_interval_and_tails_keep_their_digits():
    found = mk.HMM([1], [[1]], mk.Poisson([3])).pseudo_residuals([0, 4, None, 60])
    counts = np.array([0, 4, np.nan, 60])
    above = stats.poisson.sf(counts, 3) + stats.poisson.pmf(counts, 3) / 2
    assert_allclose(found, stats.norm.isf(above))


def test_results_follow_the_rows_of_a_table():
    model = mk.HMM(START, MATRIX, mk.Gaussian([0, 2], 1))
    order = np.array([3, 0, 5, 1, 4, 2])
    table = {"y": SERIES[order], "day": order, "site": order // 3}
    data = mk.Sequences.from_table(table, "y", by="site", sort_by="day")
    for ask in (model.step_log_likelihoods, model.pseudo_residuals):
        assert_allclose(ask(data), np.concatenate((ask(SERIES[:3]), ask(SERIES[3:])))[order])


def test_scores_go_on_after_a_value_that_no_state_gives():
    model = mk.HMM(START, MATRIX, mk.Categorical([[0.9, 0.1, 0], [0.2, 0.8, 0]]))
    expected = model.step_log_likelihoods([0, None, 1])
    assert_allclose(model.step_log_likelihoods([0, 2, 1]), [expected[0], -np.inf, expected[2]])
    stuck = mk.HMM([1, 0], np.eye(2), mk.Categorical(np.eye(2)))
    assert stuck.step_log_likelihoods([[0, 1, 0], [0, 0]]).tolist() == [0, -np.inf, 0, 0, 0]


def test_long_data_adds_up():
    model = mk.HMM(START, MATRIX, mk.Gaussian([0, 2], 1))
    data = model.sample(30_000, seed=0).observations
    assert model.step_log_likelihoods(data).sum() == pytest.approx(
        model.log_likelihood(data), 1e-12
    )


def test_an_autoregression_has_no_residuals_given_the_future():
    with pytest.raises(ValueError, match="later steps depend on the value"):
        mk.HMM(START, MATRIX, LAGGED).pseudo_residuals(with_wind(SERIES), given="others")
