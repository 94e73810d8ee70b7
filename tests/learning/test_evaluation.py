"""Model selection, standard errors, the bootstrap and backtests."""

import math

import numpy as np
import pytest
from scipy import stats

import markovia as mk

REGIMES = mk.HMM([1, 0], [[0.95, 0.05], [0.1, 0.9]], mk.Gaussian([0, 4], [1, 2]))
close = np.testing.assert_allclose


@pytest.mark.parametrize("lengths", [600, [60] * 10])
def test_selection_finds_the_true_count(lengths):
    data = REGIMES.sample(lengths, seed=0).data
    selection = mk.select(data, range(1, 4), criterion="held-out", n_starts=4)
    assert selection.n_states == 2
    assert selection.criteria["bic"].argmin() == selection.criteria["icl"].argmin() == 1
    assert [fit.n_parameters for fit in selection.fits.values()] == [2, 7, 14]
    best = selection.best
    assert best.bic == pytest.approx(7 * math.log(600) - 2 * best.log_likelihood)
    assert best.icl == pytest.approx(
        7 * math.log(600) - 2 * best.model.decode(data).log_probability
    )


def test_held_out_data_may_have_a_new_symbol():
    selection = mk.select("aaab", [1], held_out="abz", prior=None)
    close(
        selection.criteria["held_out"], [math.log(3 / 16 * 0.5 / (4 + 3 / 2))]
    )  # Half a count, of three.
    assert selection.criterion == "held_out"


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1e-6, 0), (1, 1.7e9)])
def test_errors_of_supervised_estimates_are_the_textbook_ones(scale, shift):
    sample = REGIMES.sample(500, seed=0)
    fit = mk.fit(mk.Sequences(sample.observations * scale + shift, known_states=sample.states))
    table, model, sizes = mk.standard_errors(fit, 0.9), fit.model, np.bincount(sample.indices)
    variances, transitions = model.emissions.variances, model.transitions
    close(table.errors["emissions.means"], (variances / sizes) ** 0.5, rtol=1e-3)
    close(table.errors["emissions.variances"], variances * (2 / sizes) ** 0.5, rtol=1e-3)
    departures = np.bincount(sample.indices[:-1])[:, None]
    expected = (transitions * (1 - transitions) / departures) ** 0.5
    close(table.errors["transitions.probabilities"], expected, rtol=1e-3)
    half_width = stats.norm.ppf(0.95) * (2 / sizes) ** 0.5
    close(table.upper["emissions.variances"], variances * np.exp(half_width), rtol=1e-3)
    assert np.isnan(table.errors["start"]).all()


def test_a_fit_gives_its_standard_errors_and_intervals_by_name():
    fit = mk.fit([3, 5, 4, 4], 1, "poisson", prior=None)
    fit.standard_errors()["emissions.rates"][:] = 7  # The caller's to change.
    errors, intervals = fit.standard_errors(), fit.intervals(0.9)
    assert errors.keys() == intervals.keys() == fit.model.parameters().keys()
    close(errors["emissions.rates"], [1], rtol=1e-4)
    close(intervals["emissions.rates"], 4 * np.exp(stats.norm.ppf([[0.05], [0.95]]) / 4), rtol=1e-4)
    with pytest.raises(ValueError, match="level"):
        fit.intervals(95)
    with pytest.raises(ValueError, match="collapsed"):
        mk.fit([0.5] * 10 + [1.5] * 10, 2).standard_errors()


def test_a_frozen_entry_has_no_error_and_an_undetermined_one_has_nan():
    initial = mk.HMM([0.5, 0.5], [[0.5, 0.5]] * 2, mk.Categorical([[0.3, 0.7], [0.6, 0.4]]))
    fit = mk.fit([0, 1, 1, 0, 1] * 20, initial=initial, frozen=["start", "transitions"])
    uncertainty = mk.standard_errors(fit)
    assert not uncertainty.errors["transitions.probabilities"].any()
    assert np.isnan(uncertainty.errors["emissions.probabilities"]).all()
    assert "does not determine" in str(uncertainty)


def test_standard_errors_need_a_maximum():
    data = REGIMES.sample(100, seed=0).data
    with pytest.raises(ValueError, match=r"did not converge.*raise max_iterations"):
        mk.standard_errors(mk.fit(data, initial=REGIMES, max_iterations=1))
    with pytest.raises(ValueError, match="Viterbi"):
        mk.standard_errors(mk.fit(data, initial=REGIMES, method="viterbi"))
    with pytest.raises(ValueError, match="level"):
        mk.bootstrap(mk.fit(data, initial=REGIMES), level=95)


def test_the_bootstrap_agrees_with_the_information_where_data_is_ample():
    values = REGIMES.sample(3000, seed=0).observations.copy()
    values[np.arange(3000) % 10 < 6] = np.nan
    fit = mk.fit(values, 2)
    simulated, observed = mk.bootstrap(fit, 120), mk.standard_errors(fit)
    for name in ("emissions.means", "emissions.variances", "transitions.probabilities"):
        close(simulated.errors[name], observed.errors[name], rtol=0.25)
        assert (simulated.lower[name] < simulated.estimates[name]).all()


@pytest.mark.parametrize("window", [None, 150])
def test_a_backtest_never_looks_ahead(window):
    values = REGIMES.sample(300, seed=0).observations
    changed = np.where(np.arange(300) < 235, values, -values)[:280]
    one, other = (
        mk.walk_forward(each, 2, first=200, every=10, window=window) for each in (values, changed)
    )
    close(one.state_probabilities[:235], other.state_probabilities[:235], rtol=1e-12)
    close(one.predicted_probabilities[:236], other.predicted_probabilities[:236], rtol=1e-12)
    assert np.isnan(one.state_probabilities[:200]).all()
    past = values[:210][-(window or 210) :]
    model = one.models[1]
    assert model.log_likelihood(past) == pytest.approx(mk.fit(past, 2).log_likelihood, abs=0.01)
    gained = model.log_likelihood([*past, *values[210:220]]) - model.log_likelihood(past)
    assert one.step_log_likelihoods[210:220].sum() == pytest.approx(gained)


def test_states_keep_their_identities_when_their_means_cross():
    rng, is_wild = np.random.default_rng(0), np.arange(1200) % 40 < 20
    values = rng.normal(is_wild * np.linspace(-4, 4, 1200), np.where(is_wild, 3, 0.2))
    models = mk.walk_forward(values, 2, first=200, every=100, window=200).models
    assert models[0].emissions.means[0] < -1 < 1 < models[-1].emissions.means[0]
    assert all(model.emissions.variances.argmax() == 0 for model in models)


def test_a_backtest_goes_on_past_what_it_never_saw():
    symbols = list("ab" * 20 + "bbcab" * 8)
    backtest = mk.walk_forward(symbols, 2, first=40, every=2, window=40)
    assert np.isfinite(backtest.step_log_likelihoods[40:]).all()
    assert backtest.models[-1].emissions.symbols == ("a", "b", "c")
