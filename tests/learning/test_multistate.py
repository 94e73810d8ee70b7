"""`fit_multistate`, against algebra and against R's msm 1.8."""

import math

import numpy as np
import pandas as pd
import pytest
from scipy.linalg import logm

import markovia as mk
from benchmarks.reference import DEATHS, MULTISTATE

pytestmark = pytest.mark.filterwarnings("ignore::markovia.ReadingNote")
Z = 1.959963984540054


@pytest.fixture(scope="module")
def fits(reference_data):
    cases = MULTISTATE.items()
    return {name: mk.fit_multistate(c.read(reference_data), **c.arguments) for name, c in cases}


@pytest.fixture
def cav(reference_data):
    return pd.read_csv(reference_data / "cav.csv")


def visits(table, **options):
    return mk.Sequences.from_table(table, "state", "PTNUM", "years", **options)


def assert_interval(estimates, at, *expected):
    found = [estimates.estimate[at], estimates.lower[at], estimates.upper[at]]
    np.testing.assert_allclose(found, expected, 5e-4)


def pairs(counts, length=1):
    """One interval for each cell of a table of counts."""
    ends = np.argwhere(counts)
    weights, times = np.array(counts)[tuple(ends.T)], [0, length] * len(ends)
    return mk.Sequences(ends.ravel(), [2] * len(ends), weights=weights, times=times)


@pytest.mark.parametrize("name", MULTISTATE)
def test_the_fits_of_msm(name, fits, reference_data):
    case, fit = MULTISTATE[name], fits[name]
    assert fit.converged and fit.n_parameters == case.n_parameters
    assert fit.log_likelihood == pytest.approx(case.log_likelihood, abs=0.001)
    assert fit.model.log_likelihood(case.read(reference_data)) == pytest.approx(fit.log_likelihood)


def test_the_results_of_msm(fits):
    fit = fits["exact deaths"]
    np.testing.assert_allclose(
        fits["cav"].sojourn_times().estimate[:3], [5.7236, 1.6159, 2.0617], 1e-4
    )
    assert_interval(fit.rates(), (0, 1), 0.127874, 0.111358, 0.146840)
    assert_interval(fit.sojourn_times(), 1, 1.644897, 1.410825, 1.917805)
    expected = {
        fit.transition_probabilities(10): [0.309425, 0.097503, 0.087873, 0.505199],
        fit.occupation_times(): [8.8164, 2.2299, 1.7478, np.inf],
        fit.occupation_times(10): [5.602547, 1.172239, 0.717780, 2.507435],
        fit.next_state_probabilities(): [0, 0.7506, 0, 0.2494],
        fit.passage_probabilities(3, [5]): [0.188156, 0.581418, 1, 0],
        fit.survival([10]): [0.494801, 0.31509, 0.13535, 0],
    }
    for estimates, row in expected.items():
        np.testing.assert_allclose(estimates.estimate[0], row, 2e-4)
    np.testing.assert_allclose(fit.passage_times(4).estimate, [12.79411, 9.22468, 5.04474, 0], 1e-4)
    assert_interval(fits["sex on two rates"].hazard_ratios(), (0, 1, 0), 0.5184, 0.3204, 0.8385)
    errors = fits["misclassified"].model.emissions.family.probabilities[[0, 1, 1, 2], [1, 0, 2, 1]]
    np.testing.assert_allclose(errors, [0.026906, 0.174910, 0.063173, 0.115100], 5e-4)
    np.testing.assert_allclose(fits["fev"].model.emissions.family.means, [97.357, 49.423], 1e-4)
    acute = fits["fev with acute"].to_frame().xs("acute", level="term").iloc[0]
    np.testing.assert_allclose(
        acute[["estimate", "lower", "upper"]], [-8.7919, -9.9515, -7.6322], 1e-4
    )
    tests = mk.compare([fit, fits["sex on two rates"], fits["sex on all"]]).to_frame()
    np.testing.assert_allclose(tests.filter(like="statistic")[1:].squeeze(), [8.661, 5.360], 1e-3)


def test_a_hazard_ratio_with_no_bound_is_reported(fits):
    (warning,) = fits["sex on all"].warnings
    assert isinstance(warning, mk.SeparationWarning) and "'sex on 2 → 4'" in str(warning)
    ratios = fits["sex on all"].hazard_ratios()
    assert np.isnan(ratios.upper[1, 3, 0])
    assert_interval(ratios, (2, 3, 0), 2.4135, 1.1765, 4.952)


def test_censoring_periods_and_jumps_as_in_msm(cav):
    is_last, censored = ~cav.PTNUM.duplicated(keep="last"), cav.copy()
    censored.loc[is_last & (cav.state < 4) & (cav.years > 0), "state"] = 99
    censored.loc[cav.state.isin([2, 3]) & (cav.PTNUM % 3 == 0) & ~is_last, "state"] = 23
    found = {
        3437.8689: mk.fit_multistate(visits(censored), **DEATHS, codes={99: [1, 2, 3], 23: [2, 3]}),
        3919.996: mk.fit_multistate(visits(cav), **DEATHS, changes=5),
        3943.8028: mk.fit_multistate(visits(cav, covariates="cumrej"), **DEATHS, rates="~ cumrej"),
        4490.1565: mk.fit_multistate(visits(cav), exact=True),
    }
    np.testing.assert_allclose([-2 * f.log_likelihood for f in found.values()], list(found), 1e-7)
    assert_interval(found[3919.996].hazard_ratios(), (0, 1, 0), 2.19806, 1.63570, 2.95377)


def test_psoriatic_arthritis_with_its_constraints_and_missing_covariates(reference_data):
    names = ["hieffusn", "ollwsdrt"]
    data = mk.read(reference_data / "psor.csv", "state", "ptnum", "months", covariates=names)
    ties = {"shared": ["hieffusn"], "tied": ["ollwsdrt[1, 2]", "ollwsdrt[2, 3]"]}
    with pytest.warns(mk.FitWarning, match="lack a covariate"):
        fit = mk.fit_multistate(
            data, [(1, 2), (2, 3), (3, 4)], rates="~ hieffusn + ollwsdrt", **ties
        )
    assert -2 * fit.log_likelihood == pytest.approx(1114.8995, abs=1e-3)
    assert_interval(fit.hazard_ratios(), (2, 3, 0), 1.645973, 1.148305, 2.359328)
    assert_interval(fit.hazard_ratios(), (1, 2, 1), 0.565197, 0.385351, 0.828981)


def test_dates_and_text_give_the_same_fit(cav, fits):
    days = pd.Timestamp("1985-03-01", tz="UTC") + pd.to_timedelta(cav.years * 365.2425, "D")
    table = cav.assign(years=days, state=cav.state.map(dict(enumerate("_wmsd")))).sample(
        frac=1, random_state=0
    )
    allowed = [("_wmsd"[i], "_wmsd"[j]) for i, j in DEATHS["allowed"]]
    expected = fits["exact deaths"].rates()
    for unit, length in (None, 365.2425), ("years", 1):
        fit = mk.fit_multistate(visits(table), allowed, states=list("wmsd"), exact="d", unit=unit)
        assert f"rates per {'year' if unit else 'day'}" in str(fit)
        np.testing.assert_allclose(fit.rates().upper * length, expected.upper, 1e-4)
        assert fit.survival(pd.Timedelta(days=3652.425)).estimate[0] == pytest.approx(0.4948, 1e-4)


@pytest.mark.parametrize("length", [1e-9, 1, 1e9])
def test_equal_intervals_give_the_logarithm_of_the_matrix_in_any_unit(length):
    counts = np.array([[70, 20, 10], [15, 60, 25], [10, 20, 70]])
    fit = mk.fit_multistate(pairs(counts, length))
    np.testing.assert_allclose(fit.model.chain.rates * length, logm(counts / 100), 2e-4)
    assert (fit.n_parameters, fit.n_observations) == (6, 300) and "0 → 1, 0 → 2" in fit.notes[0]
    # The model is saturated, so each probability is a binomial proportion.
    errors = fit.transition_probabilities(length).standard_error
    np.testing.assert_allclose(errors, np.sqrt(counts * (100 - counts)) / 1000, 1e-3)


def test_rates_of_zero_and_infinity_are_reported():
    fit = mk.fit_multistate(pairs([[80, 20, 0], [0, 70, 30], [0, 0, 1]]), [(0, 1), (0, 2), (1, 2)])
    assert "Estimated at 0: '0 → 2'" in str(fit) and fit.converged
    assert fit.rates().estimate[0, 2] == 0 and np.isnan(fit.rates().upper[0, 2])
    assert np.isfinite(fit.rates().upper[0, 1])
    assert "Too fast" in str(mk.fit_multistate(pairs([[40, 60], [70, 30]])))


def test_what_follows_from_a_rate_on_a_boundary_has_no_interval():
    fit = mk.fit_multistate(pairs([[50, 0], [0, 0]]), [(0, 1)])
    assert fit.rates().estimate[0, 1] == 0 and fit.log_likelihood == pytest.approx(0, abs=1e-9)
    assert fit.notes == ("Estimated at 0: '0 → 1'",)
    fit = mk.fit_multistate(pairs([[80, 20, 0], [0, 0, 0], [0, 0, 0]]), [(0, 1), (0, 2)])
    assert np.isnan(fit.next_state_probabilities().upper[0, 2])
    assert fit.passage_times(1).estimate[0] == pytest.approx(-1 / math.log(0.8), 1e-4)
    assert np.isnan(mk.fit_multistate(pairs([[40, 60], [70, 30]])).sojourn_times().upper).all()


def test_a_year_and_its_square_are_not_taken_for_separation(cav):
    data = visits(cav.assign(year=2000 + cav.PTNUM % 20 + cav.years), covariates="year")
    assert not mk.fit_multistate(data, **DEATHS, rates={(1, 2): "~ year + I(year**2)"}).warnings


def test_censored_first_states_follow_the_others():
    data = mk.Sequences([0, 0, 0, 1, 9, 1, 9, 0], [2] * 4, times=[0, 1] * 4)
    fit = mk.fit_multistate(data, [(0, 1)], codes={9: [0, 1]})
    assert fit.rates().estimate[0, 1] == pytest.approx(math.log(2), 1e-3)


def test_a_word_marks_a_state_among_numbers_that_are_text():
    values = ["1.5", "2.5", "dead", "1.0", "3.0", "2.0"]
    data = mk.Sequences(values, [3, 3], times=[0, 1, 2, 0, 1, 2])
    fit = mk.fit_multistate(data, [("alive", "dead")], exact="dead", emissions="gaussian")
    assert fit.model.emissions.family.means == pytest.approx([2])
    assert fit.rates().estimate[0, 1] == pytest.approx(1 / 4, 1e-4)


@pytest.mark.parametrize("length", [3, 6, 9])
def test_the_prior_on_few_intervals(length):
    data = mk.Sequences(np.arange(length) ** 2 + 0.5, times=np.arange(length) ** 1.5)
    operator = (fit := mk.fit(data, 2, transitions="continuous")).model.operator
    prior = fit._problem.prior.transitions
    up, down = (operator.replace(rates=operator.rates * math.exp(h)) for h in (1e-6, -1e-6))
    slope = (prior.log_density(up) - prior.log_density(down)) / 2e-6
    assert prior.statistics(operator).gradient.sum() == pytest.approx(slope, abs=1e-7)


def test_one_state_can_be_among_those_compared():
    data = mk.Sequences([1.0, 2, 3, 6], times=[0, 1, 3, 4], covariates={"x": [0, 1, 2, 0]})
    assert mk.fit(data, 1, "gaussian", transitions="continuous ~ x").n_parameters == 2


def test_a_density_is_not_compared_with_a_probability():
    data = pairs([[80, 20], [0, 0]])
    with pytest.raises(ValueError, match="exact"):
        mk.compare([mk.fit_multistate(data), mk.fit_multistate(data, exact=1)])


def test_a_log_gives_jumps_over_time_at_risk():
    log = mk.Sequences(list("abacca"), times=[0, 2, 3, 7, 8, 12])
    fit = mk.fit_multistate(log, exact=True)
    assert_interval(fit.rates(), (0, 1), 1 / 6, math.exp(-Z) / 6, math.exp(Z) / 6)
    assert fit.log_likelihood == pytest.approx(math.log(1 / 6 / 6 / 1 / 5) - 4)


def test_monthly_snapshots_count_in_months():
    states, dates = list("aaaabbbbaaabbb"), pd.date_range("2020-01-31", periods=14, freq="ME")
    fit = mk.fit_multistate(pd.Series(states, dates).drop(dates[5]))
    numbered = mk.fit_multistate(pd.DataFrame({"s": states, "t": range(14)}).drop(5).pipe(
        mk.Sequences.from_table, "s", sort_by="t"
    ))  # fmt: skip
    assert fit.unit == "month"
    np.testing.assert_allclose(fit.rates().estimate, numbered.rates().estimate, 1e-9)


def test_missing_states_lengthen_the_interval():
    blank = mk.Sequences([None, "a", "a", None, "a", "b", "b"], times=range(7))
    short = mk.Sequences(list("aaabb"), times=[1, 2, 4, 5, 6])
    first, second = map(mk.fit_multistate, (blank, short))
    assert first.log_likelihood == pytest.approx(second.log_likelihood)
    assert first.n_observations == second.n_observations == 4


def test_hidden_states_are_told_apart_by_their_jumps_alone():
    rates = [[0, 0.4, 0, 0], [0.3, 0, 0.3, 0], [0, 0.2, 0, 0.3], [0, 0, 0, 0]]
    operator = mk.ContinuousTransitions(rates, exact=[3], marks=[-1])
    family = mk.Coded([-1], [[0, 0, 0, 1]], mk.Poisson([12, 30, 3]), [1, 1, 1, 0])
    truth = mk.HMM([0.4, 0.4, 0.2, 0], operator, family)
    times = np.random.default_rng(0).exponential(1, (200, 10)).cumsum(axis=1)
    data, new = (truth.sample([10] * 200, seed, times=times).data for seed in (0, 1))
    fit = mk.fit_multistate(data, np.argwhere(rates), exact=3, codes={-1: 3}, emissions="poisson")
    np.testing.assert_allclose(fit.model.emissions.family.rates, [12, 30, 3], 0.1)
    assert fit.log_likelihood > truth.log_likelihood(data)
    assert fit.model.log_likelihood(new) > truth.log_likelihood(new) - 20


def test_prevalence_allows_for_subjects_who_leave():
    lives = [("ab", 1), ("aa", 2), ("ab", 3), ("aa", 4), ("ab", 5)]
    times = [time for _, end in lives for time in (10, 10 + end)]
    fit = mk.fit_multistate(mk.Sequences([list(s) for s, _ in lives], times=times), exact="b")
    check = fit.prevalence([1, 4, 6])
    # Kaplan and Meier's estimate, and the exponential law with 3 deaths in 15 units of time.
    np.testing.assert_allclose(check.observed[:, 0], [4 / 5, 4 / 5 * 2 / 3, np.nan])
    np.testing.assert_allclose(check.expected[:, 0], np.exp(-check.times / 5), 1e-6)
    assert check.n_followed.tolist() == [5, 2, 0]


def test_the_bootstrap_resamples_subjects():
    lives = np.random.default_rng(0).exponential(size=100)
    times = np.column_stack((0 * lives, lives)).ravel()
    fit = mk.fit_multistate(mk.Sequences([0, 1] * 100, [2] * 100, times=times), exact=1)
    error = mk.bootstrap(fit, 60).errors["transitions.rates"][0, 1]
    assert error == pytest.approx(lives.std() / 10 / lives.mean() ** 2, rel=0.3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"allowed": [("a", "b")]}, "from 'b' to 'a' at step 3; the allowed transitions"),
        ({"allowed": [("a", "c")]}, "'b'.* at step 1.*codes="),
        ({"allowed": [("a", "c"), ("c", "b"), ("b", "a")], "exact": True}, "needs a row"),
        ({"allowed": "a>b"}, "pairs of states"),
        ({"exact": "z"}, "unknown state 'z'"),
        ({"rates": "x"}, "takes a formula"),
        ({"changes": 40}, "no interval of the data lies just after 40"),
        ({"changes": "2020-01-01", "unit": "day"}, "times that are dates"),
        ({"misclassified": "neighbours"}, "list them in allowed="),
        ({"allowed": [("a", "b")], "codes": {"a": ["b"]}}, "cannot be a code"),
    ],
)
def test_wrong_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        mk.fit_multistate(mk.Sequences(list("abba"), times=[0, 1, 2.5, 3]), **options)
