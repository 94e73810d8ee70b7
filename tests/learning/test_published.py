"""Results in print, and the best that are known, on public data."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import markovia as mk
from benchmarks.reference import CASES, WITH_FORMULAS


@pytest.mark.parametrize("name", CASES)
def test_the_default_fit_reaches_the_best_known(name, reference_data):
    case = CASES[name]
    fit = case.fit(case.data(reference_data))
    assert fit.log_likelihood > case.log_likelihood - 0.01
    assert fit.converged
    assert not fit.collapsed_states


def test_earthquake_trace_and_criteria(reference_data):
    """Zucchini and MacDonald, Hidden Markov Models for Time Series."""
    counts = CASES["earthquakes 2"].data(reference_data)
    initial = mk.HMM([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], mk.Poisson([10, 30]))
    history = mk.fit(counts, initial=initial).history
    np.testing.assert_allclose(history[:3], [-413.27542, -343.76023, -343.13618], atol=1e-5)
    assert history[-1] == pytest.approx(-341.8787, abs=1e-4)
    chosen = mk.select(counts, range(1, 4), "poisson", start="stationary", prior=None)
    assert chosen.n_states == 3
    assert (chosen.best.aic, chosen.best.bic) == pytest.approx((676.9206, 700.976), abs=1e-3)


def test_ice_cream_iterations(reference_data):
    """Eisner's spreadsheet. Its STOP is a third state with a symbol of its own."""
    days = pd.read_csv(reference_data / "icecream.csv")
    diary, models = [*days.ice_creams, "end"], []
    table = pd.read_csv(reference_data / "icecream_iterations.csv")
    for _, row in table.iterrows():
        transitions = [[row[f"{a}_to{b}"] for b in ("C", "H", "STOP")] for a in "CH"]
        emitted = [[*(row[f"{a}_emit{n}"] for n in (1, 2, 3)), 0] for a in "CH"]
        emissions = mk.Categorical([*emitted, [0, 0, 0, 1]], [1, 2, 3, "end"])
        models.append(mk.HMM([row.start_C, row.start_H, 0], [*transitions, [0, 0, 1]], emissions))
    for iterations, expected in enumerate(models):
        fit = mk.fit(diary, initial=models[0], max_iterations=iterations, tolerance=0)
        assert np.exp(fit.log_likelihood) == pytest.approx(table.p_obs[iterations], rel=1e-9)
        for name, values in expected.parameters().items():
            np.testing.assert_allclose(fit.model.parameters()[name], values, atol=1e-12)
    np.testing.assert_allclose(models[0].posterior(diary)[:-1, 1], days.p_hot_iter0, atol=1e-12)


def test_lambda_phage_segments(reference_data):
    case = CASES["lambda phage"]
    genome = case.data(reference_data)
    changes = np.flatnonzero(np.diff(case.fit(genome).model.decode(genome).indices)) + 1
    assert changes.tolist() == [176, 22499, 31224, 33186, 38365, 46493]


def test_fed_funds_probabilities_and_errors(reference_data):
    """Stata's manual for `mswitch`."""
    case = CASES["fed funds, stationary"]
    rates, table = case.data(reference_data), pd.read_csv(reference_data / case.file)
    fit = case.fit(rates)
    np.testing.assert_allclose(fit.model.filter(rates)[:, 0], table.stata_filtered_low, atol=1e-3)
    np.testing.assert_allclose(
        fit.model.posterior(rates)[:, 0], table.stata_smoothed_low, atol=1e-3
    )
    errors = mk.standard_errors(fit).errors
    # statsmodels' MarkovRegression gives these errors.
    np.testing.assert_allclose(errors["emissions.means"], [0.1767, 0.3000], atol=2e-4)
    np.testing.assert_allclose(
        errors["transitions.probabilities"][:, 0], [0.0104, 0.0268], atol=1e-4
    )


def test_a_rare_symbol_finds_its_state(reference_data):
    """With two states, the best two local optima differ only in which one has the rarest symbol."""
    lives = CASES["biofam"].data(reference_data)
    table = np.array([[0.9, 0, 0.09, 0, 0.01, 0, 0, 0], [0, 0.4, 0, 0.2, 0, 0.05, 0.3, 0.05]])
    by_hand = mk.HMM([0.9, 0.1], [[0.9, 0.1], [0, 1]], mk.Categorical(table))
    optimum = mk.fit(lives, initial=by_hand).log_likelihood
    for seed in range(3):
        assert (
            mk.fit(lives, 2, "categorical", seed=seed, prior=None).log_likelihood > optimum - 0.01
        )


@pytest.mark.parametrize("name", WITH_FORMULAS)
def test_the_default_fit_with_formulas_reaches_the_published(name, reference_data):
    read, arguments, log_likelihood, n_parameters = WITH_FORMULAS[name]
    fit = mk.fit(read(reference_data), **arguments, prior=None)
    assert fit.log_likelihood == pytest.approx(log_likelihood, abs=0.005)
    assert (fit.n_parameters, fit.converged) == (n_parameters, True)


def test_hamiltons_errors_and_probabilities(reference_data):
    table = pd.read_csv(reference_data / "hamilton_gnp.csv")
    fit = mk.fit(table.growth, 2, "hamilton(4)", start="stationary", prior=None)
    means = fit.to_frame().loc["emissions.means", ["estimate", "standard_error"]]
    np.testing.assert_allclose(means, [[-0.35881, 0.2645], [1.16352, 0.0745]], atol=1e-4)
    for method, column in ("filter", "filtered"), ("viterbi", "smoothed"):
        high = fit.model.annotate(table, method=method).p_1
        np.testing.assert_allclose(high[4:], table[f"eviews_{column}_high"][4:], atol=1e-3)


def test_statsmodels_confirms_the_optimum_with_shared_lags(reference_data):
    """statsmodels stops at −182.44339 from some starts, and at −180.18436 from others."""
    growth = pd.read_csv(reference_data / "hamilton_gnp.csv").growth.to_numpy()
    lags = np.column_stack([growth[4 - lag : -lag] for lag in range(1, 5)])
    theirs = sm.tsa.MarkovRegression(growth[4:], 2, exog=lags, switching_exog=False)
    ours = mk.fit(growth, **WITH_FORMULAS["shared lags"].arguments, prior=None)
    family = ours.model.emissions
    parameters = ours.model.transitions[:, 0], family.intercepts, family.lag_slopes[0]
    numbers = np.concatenate((*parameters, family.variances[:1]))
    assert theirs.loglike(numbers) == pytest.approx(ours.log_likelihood, abs=1e-8)
