"""Continuous time, against closed forms."""

from math import exp, factorial, inf, log, nan

import numpy as np
import pytest
from scipy import stats
from scipy.linalg import expm

import markovia as mk
from tests.chain.exact import STORAGES, assert_exact

RATES = np.array([[-3.0, 2, 1], [0.5, -0.5, 0], [4, 1, -5]])

every_storage = pytest.mark.parametrize("storage", STORAGES)


@every_storage
@pytest.mark.parametrize("time", [0, 0.01, 1, 300])
def test_probabilities_after_a_time(storage, time):
    chain = mk.ContinuousChain(storage(RATES))
    assert_exact(chain.transition_matrix(time), expm(RATES * time), 1e-11)
    assert_exact(chain.distribution(1, time), expm(RATES * time)[1], 1e-11)


@every_storage
def test_rare_entries_keep_their_digits(storage):
    births = mk.ContinuousChain(storage(np.eye(30, k=1)))
    poisson = [exp(-0.01) * 0.01**count / factorial(count) for count in range(29)]
    assert_exact(births.transition_matrix(0.01)[0, :-1], poisson)
    assert_exact(births.distribution(0, 0.01)[:-1], poisson)
    assert_exact(births.reached_by(5, 0, time=0.01), stats.gamma.cdf(0.01, 5))


@every_storage
def test_a_machine_that_fails_and_is_repaired(storage):
    machine = mk.ContinuousChain(storage([[0, 0.1], [0.4, 0]]), ["up", "down"])
    assert_exact(machine.limit(), [0.8, 0.2])
    assert_exact(machine.holding_times(), [10, 2.5])
    assert_exact(machine.return_times(), [12.5, 12.5])
    assert_exact(machine.passage_times(), [[0, 10], [2.5, 0]])
    assert_exact(machine.kemeny_constant(), 1 / 0.5)
    assert_exact(machine.jump_chain.transitions, [[0, 1], [1, 0]])
    assert_exact(machine.reached_by("down", "up", time=10), 1 - exp(-1))
    assert_exact(machine.expected_times("up", until="down"), [10, 0])
    assert_exact(machine.expected_rewards({"up": 1}, discount_rate=0.1), [25 / 3, 20 / 3])


@every_storage
def test_competing_risks(storage):
    chain = mk.ContinuousChain(storage([[0, 1e-18, 3e-18], [0, 0, 0], [0, 0, 0]]))
    assert_exact(chain.absorption().probabilities[0], [0.25, 0.75])
    assert_exact(chain.absorption().times, [2.5e17, 0, 0])
    assert_exact(chain.hitting_times(1), [inf, 0, inf])
    assert len(chain.sample(1e30, start=0, seed=0).states) == 2


def test_a_simulation_is_fitted_back():
    states, times = mk.ContinuousChain(RATES).sample(20_000, seed=0)
    assert times[0] == 0 and (np.diff(times) > 0).all() and times[-1] <= 20_000
    fit = mk.fit_continuous_chain(states, times, until=20_000)
    np.testing.assert_allclose(fit.model.rates, RATES, rtol=0.08)


def test_a_fit_counts_censored_sojourns():
    fit = mk.fit_continuous_chain([list("aba"), list("ac")], [[0, 2, 3], [1, 5]], until=[5, 9])
    assert_exact(fit.exposure, [8, 1, 4])
    assert_exact(fit.model.rates, [[-0.25, 0.125, 0.125], [1, -1, 0], [0, 0, 0]])
    assert_exact(fit.log_likelihood, 2 * log(0.125) - 3)
    assert fit.dead_ends == ("c",)
    ends = stats.chi2.ppf([0.025, 0.975], [2, 4]) / 2 / 8
    assert_exact([end[0, 1] for end in fit.intervals()], ends, 1e-9)


def test_the_criteria_and_standard_errors_of_a_fit():
    fit = mk.fit_continuous_chain("ababc", [0, 1, 3, 6, 8], until=9, states="abcd")
    assert isinstance(fit, mk.FitResult) and fit.converged
    assert fit.notes == ("Never left in the data: 'c', 'd'",)
    assert (fit.n_parameters, fit.n_observations) == (9, 4)  # No time was spent in d.
    score = 2 * log(2 / 4) + 2 * log(1 / 4) - 4
    assert_exact([fit.aic, fit.bic], [18 - 2 * score, 9 * log(4) - 2 * score])
    # The information in n jumps at the rate q is n / q².
    errors = [[nan, 0.5 / 2**0.5, 0, 0], [0.25, nan, 0.25, 0], [0, 0, nan, 0], [nan] * 4]
    assert_exact(fit.standard_errors(), errors)


def test_a_fit_with_no_jump_has_a_finite_bic():
    assert mk.fit_continuous_chain("aa", [0, 1], states="ab").bic == 0


def test_dates_count_in_days():
    dates = np.array(["2024-02-28", "2024-03-01", "2024-03-01T12"], "datetime64[h]")
    assert_exact(mk.fit_continuous_chain("aba", dates).model.holding_times(), [2, 0.5])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mk.ContinuousChain(RATES.T), "transpose"),
        (lambda: mk.ContinuousChain([[0.5, 0.5], [1, 0]]), "sum to 1, not 0"),
        (lambda: mk.ContinuousChain([[0, -1], [1, 0]]), "at least 0"),
        (lambda: mk.ContinuousChain(RATES).distribution(0, -1), "time must be at least 0"),
        (lambda: mk.ContinuousChain(RATES).sample(1e12), "above the limit"),
        (lambda: mk.fit_continuous_chain("aba", [0, 2, 1]), "must be in order"),
        (lambda: mk.fit_continuous_chain("aba", [0, 1]), "one value for each state"),
        (lambda: mk.fit_continuous_chain("aba", [0, 1, 1]), "'b' is always left at once"),
    ],
)
def test_wrong_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()
