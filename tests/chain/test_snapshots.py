"""Rates from snapshots, by the panel likelihood."""

import json
from math import log

import numpy as np
import pandas as pd
import pytest
from scipy.linalg import expm, expm_frechet, logm

import markovia as mk
from markovia.chain.fitting.panel import PanelLikelihood
from markovia.cli import main
from tests.chain.exact import assert_exact

pytestmark = pytest.mark.filterwarnings("ignore::markovia.core.notes.ReadingNote")


def pairs(counts, length=1):
    """A fit to one interval for each cell of a table of counts."""
    ends = np.argwhere(counts)
    data = mk.Sequences(ends.ravel(), [2] * len(ends), weights=np.array(counts)[tuple(ends.T)])
    return mk.fit_continuous_chain(data, [0, length] * len(ends), snapshots=True)


@pytest.mark.parametrize(
    "rates",
    [
        [[0, 0.3, 0.1], [0.2, 0, 0.5], [0.05, 0.7, 0]],
        [[0, 1, 0], [0, 0, 1], [0, 0, 0]],  # It has no basis of eigenvectors.
        [[0, 1e4, 0], [3e3, 0, 1e-3], [1e-2, 0, 0]],
    ],
)
def test_the_likelihood_and_its_derivatives(rates):
    rng, rates = np.random.default_rng(0), np.array(rates, float)
    generator = rates - np.diag(rates.sum(axis=1))
    sources, targets = np.sort(rng.integers(3, size=(2, 30)), axis=0)
    lengths, weights = rng.lognormal(size=10).repeat(3), rng.random(30)
    value, derivatives = PanelLikelihood(sources, targets, lengths, weights, 3)(rates)
    expected, expected_derivatives = 0, np.zeros((3, 3))
    for i, j, length, weight in zip(sources, targets, lengths, weights, strict=True):
        probability, cell = expm(generator * length)[i, j], np.outer(np.eye(3)[i], np.eye(3)[j])
        expected += weight * log(probability)
        change = expm_frechet(generator.T * length, cell * length)[1]
        expected_derivatives += weight * change / probability
    assert_exact(value, expected, 1e-9)
    np.testing.assert_allclose(derivatives, expected_derivatives, 1e-7, 1e-9)


@pytest.mark.parametrize("length", [1e-9, 1, 1e9])
def test_equal_intervals_give_the_logarithm_of_the_matrix_in_any_unit(length):
    counts = np.array([[70, 20, 10], [15, 60, 25], [10, 20, 70]])
    fit = pairs(counts, length)
    np.testing.assert_allclose(fit.model.rates * length, logm(counts / 100), 1e-5)
    assert fit.converged and fit.snapshots and (fit.n_parameters, fit.n_observations) == (6, 300)
    assert_exact(fit.log_likelihood, (counts * np.log(counts / 100)).sum(), 1e-10)
    assert_exact(fit.exposure.sum(), 300 * length)


def test_errors_are_those_of_the_panel_likelihood():
    fit = pairs([[70, 30], [0, 50]])
    # The rate is -log(1 - p) for a binomial p.
    rate, error = -log(0.7), (0.3 / 0.7 / 100) ** 0.5
    assert fit.model.rates[1, 0] == 0 and fit.dead_ends == (1,)
    assert_exact([fit.model.rates[0, 1], fit.standard_errors()[0, 1]], [rate, error], 1e-5)
    ends = rate * np.exp(np.array([-1, 1]) * 1.959964 * error / rate)
    assert_exact([end[0, 1] for end in fit.intervals()], ends, 1e-5)
    assert 0.02 < fit.intervals().upper[1, 0] < 0.08  # About 1.92 / 50.


def test_rates_of_zero_and_infinity_are_reported():
    fit = pairs([[80, 20, 0], [0, 70, 30], [0, 0, 1]])
    assert fit.model.rates[0, 2] == 0 and "Estimated at 0: '0 → 2'" in str(fit)
    assert not fit.unbounded.any()
    fit = pairs([[40, 60], [70, 30]])
    assert fit.unbounded.tolist() == [[False, True], [True, False]] and "Too fast" in str(fit)
    assert_exact(fit.model.transition_matrix(1)[0], [0.55, 0.45], 1e-4)
    assert [end[0, 1] for end in fit.intervals()] == [0, np.inf]


def test_the_heart_transplants_of_msm(reference_data):
    data = mk.read(reference_data / "cav.csv", "state", by="PTNUM", sort_by="years")
    fit = mk.fit_continuous_chain(data)
    # Jackson (2011) allows seven of the nine transitions.
    assert fit.snapshots and 3985 < -2 * fit.log_likelihood <= 3986.0871


def test_a_missing_state_lengthens_the_interval():
    blank = mk.fit_continuous_chain(["a", "a", None, "a", "b", "b"], range(6))
    assert blank.model == mk.fit_continuous_chain("aaabb", [0, 1, 3, 4, 5]).model


def test_what_the_rows_are_taken_for():
    with pytest.warns(UserWarning, match="snapshots=False"):
        assert mk.fit_continuous_chain("aaabb", [0, 1, 3.5, 4, 9]).snapshots
    assert not mk.fit_continuous_chain("aaabb", [0, 1, 3.5, 4, 9], snapshots=False).snapshots
    assert "exactly timed jumps" in str(mk.fit_continuous_chain("abaa", [0, 1, 3.5, 9]))
    assert not mk.fit_continuous_chain("ab" * 30 + "bab", range(63)).snapshots
    waves = mk.Sequences(list("aaab" * 10), [2] * 20)
    assert mk.fit_continuous_chain(waves, [0, 1] * 20).snapshots
    assert not mk.fit_continuous_chain(waves, np.arange(40) ** 2).snapshots


def test_the_unit_of_dates():
    states = list("aaaabbbbaaabbb")
    by_number = mk.fit_continuous_chain(states, range(14)).model.rates
    for frequency, unit, length in [("ME", "month", 1), ("QS", "quarter", 1), ("W", "day", 7)]:
        dates = pd.date_range("2020-01-01", periods=14, freq=frequency)
        model = mk.fit_continuous_chain(pd.Series(states, dates)[::-1]).model
        assert model == mk.fit_continuous_chain(states, dates.strftime("%F").tolist()).model
        assert model.unit == unit and f"per {unit}" in str(model)
        assert_exact(model.rates * length, by_number, 1e-5)
    assert model.at_interval(7).step == "1 week"


def test_monthly_snapshots_on_the_command_line(tmp_path, capsys):
    months = pd.date_range("2020-01-01", periods=24, freq="MS")
    table = pd.MultiIndex.from_product([range(300), months], names=["id", "month"]).to_frame()
    truth = mk.MarkovChain([[0.7, 0.3], [0.4, 0.6]])
    table["state"] = truth.sample_paths(300, 24, seed=0).ravel()
    table.sample(frac=0.8, random_state=0).to_csv(path := tmp_path / "a.csv", index=False)
    line = ["chain", "fit", str(path), "--columns", "state", "--by", "id", "--times", "month"]
    main([*line, "--json"])
    record = json.loads(capsys.readouterr().out)
    assert record["snapshots"] and record["unit"] == "month"
    np.testing.assert_allclose(expm(record["rates"]), truth.transitions, atol=0.02)
    main([*line, "--jumps"])
    assert "rates per day" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("aab", [0, 1, 1]), "two snapshots at one time differ"),
        (("aa", [1, 1]), "no time passes"),
        (("aab",), "no times of its own"),
        ((range(300), range(300)), "up to 200 states"),
    ],
)
def test_wrong_input(arguments, message):
    with pytest.raises(ValueError, match=message):
        mk.fit_continuous_chain(*arguments, snapshots=True)
