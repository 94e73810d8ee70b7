"""A doubtful fit warns, and what cannot be used is refused."""

import warnings

import numpy as np
import pandas as pd
import pytest

import markovia as mk
from markovia.core.notes import on_command_line
from markovia.sklearn.hmm import GaussianHMM
from tests.learning.models import sticky

DATA = sticky(mk.Gaussian([0, 2], 1)).sample(300, 0).observations
STUCK = np.array([0.5] * 10 + [1.5] * 10)


@pytest.mark.parametrize("prior", ["auto", None])
@pytest.mark.parametrize("family", ["gaussian", "student_t", "log_normal", "gamma", "weibull"])
def test_collapse_warns(family, prior):
    with pytest.warns(mk.CollapseWarning) as caught:
        fit = mk.fit(STUCK, 2, family, prior=prior, max_iterations=200)
    assert fit.collapsed_states
    assert caught[0].filename == __file__


def test_no_convergence_warns_unless_every_iteration_was_asked_for():
    with pytest.warns(mk.ConvergenceWarning, match="max_iterations"):
        mk.fit(DATA, 2, max_iterations=2)
    with warnings.catch_warnings(action="error"):
        mk.fit(DATA, 2, max_iterations=2, tolerance=0)
        mk.fit(DATA, 2)


@pytest.mark.parametrize("prior", ["auto", None])
def test_separation_warns(prior):
    x = np.random.default_rng(0).normal(size=200)
    data = mk.Sequences(DATA[:200], covariates={"x": x}, known_states=(x > 0) * 1)
    with pytest.warns(mk.SeparationWarning):
        mk.fit(data, transitions="logit", prior=prior)


@pytest.mark.parametrize("prior", ["auto", None])
def test_three_states_of_elk_are_separated_and_two_are_not(reference_data, prior):
    table = pd.read_csv(reference_data / "elk.csv")
    data = mk.Sequences.from_table(table, ["step_km", "angle"], by="ID", covariates="dist_water")
    families = {"step_km": "zero_inflated(gamma)", "angle": "von_mises"}
    assert not mk.fit(data, 2, families, transitions="logit", prior=prior).warnings
    with pytest.warns(mk.SeparationWarning):
        mk.fit(data, 3, families, transitions="logit", prior=prior)


def test_many_fits_warn_only_of_those_that_they_return():
    with warnings.catch_warnings(action="error"):
        assert mk.select(STUCK, [1, 2]).n_states == 1
    with pytest.warns(mk.CollapseWarning, match="at step 15") as caught:
        mk.walk_forward(STUCK, 2, first=15)
    assert len(caught) == 1


def test_an_estimator_warns_too():
    with pytest.warns(mk.CollapseWarning):
        GaussianHMM(2, random_state=0).fit(STUCK[:, None])


@pytest.mark.parametrize("known", [[0, 0, 0, 1, 1, 0, 0], [0, None, 0, 1, None, 0, 0]])
def test_known_states_that_break_the_constraints_name_the_step(known):
    with pytest.raises(ValueError, match="at step 5"):
        mk.fit(mk.Sequences(DATA[:7], known_states=known), transitions="left_to_right")


@pytest.mark.parametrize("known", [[0, 1, 1, 0, 0], [None, None, 1, 0, None]])
def test_a_known_state_with_no_density_names_the_step(known):
    table = np.zeros((5, 2))
    table[2, 1] = -np.inf
    with pytest.raises(ValueError, match="at step 2"):
        mk.fit(mk.Sequences(table, known_states=known), emissions="log_densities")


@pytest.mark.parametrize("family", ["bernoulli", "binomial(n)", "autoregression"])
def test_covariates_that_nothing_depends_on_are_refused(family):
    covariates = {"dose": DATA[::-1], "n": np.ones(300)}
    data = mk.Sequences((DATA > 1) * 1.0, covariates=covariates)
    with pytest.raises(ValueError, match=r"depends on the covariate.*'dose'"):
        mk.fit(data, 1, family)
    assert not mk.fit(data, 1, family, transitions="matrix").warnings
    with pytest.warns(mk.FitWarning, match="'dose'"):
        mk.fit(data, 1, family, transitions="order(2)")


@pytest.mark.parametrize("family", ["regression", mk.Regression])
def test_a_categorical_covariate_gets_no_single_slope(family):
    data = mk.Sequences(DATA, covariates={"site": pd.Categorical([1, 2, 3] * 100)})
    with pytest.raises(ValueError, match=r"'site' is categorical.*'~ site'"):
        mk.fit(data, 1, family)


def test_slopes_may_keep_the_axis_of_their_one_column():
    slopes, lags = np.arange(6.0).reshape(2, 3), np.array([[0.5, 0.1], [0.2, 0.3]])
    flat = mk.Regression([0, 1], slopes, 1, lag_slopes=lags)
    assert mk.Regression([[0], [1]], slopes[:, None], 1, lag_slopes=lags[..., None, None]) == flat


@pytest.mark.parametrize("seed", range(3))
def test_heavy_tails_do_not_hide_a_collapse_onto_a_rounded_value(seed):
    data = np.random.default_rng(0).normal(20 + 5 * np.tile(np.repeat([0, 1], 30), 10), 0.6).round()
    fit = mk.fit(data, 2, "student_t", seed=seed)
    assert fit.collapsed_states or fit.model.emissions.scales.min() > 0.3


def test_an_unused_covariate_is_named():
    data = mk.Sequences(DATA, covariates={"wind": DATA[::-1], "rain": DATA**2})
    with pytest.warns(mk.FitWarning, match="'rain'"):
        model = mk.fit(data, 1, "regression(wind)").model
    with pytest.warns(mk.FitWarning, match="'rain'"):
        mk.fit(data, initial=model)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_iterations": -1}, "--max-iterations must"),
        ({"n_starts": 0}, "--n-starts must"),
        ({"order_by": "mode"}, "choice for --order-by"),
        ({"initial": sticky(mk.Gaussian([0, 2], 1)), "n_starts": 2}, "--n-starts .* --initial"),
    ],
)
def test_errors_name_the_options_of_the_command_line(options, message):
    token = on_command_line.set(True)
    try:
        with pytest.raises(ValueError, match=message):
            mk.fit(DATA, 2, **options)
    finally:
        on_command_line.reset(token)
