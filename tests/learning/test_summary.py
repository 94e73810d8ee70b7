"""Summaries, functions of the parameters, and comparisons of fits."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats

import markovia as mk

RNG = np.random.default_rng(0)
X = {"dose": RNG.normal(size=500), "site": RNG.choice(["a", "b"], 500)}
FORMULA = mk.Formula("~ dose + site", levels={"site": "ab"})
FAMILY = mk.GLM("poisson", [0, 2], [[0.3, 0], [0.3, 0.4]], FORMULA)
TRUTH = mk.HMM([1, 0], [[0.9, 0.1], [0.2, 0.8]], FAMILY)
TABLE = pd.DataFrame({"y": TRUTH.sample(500, 0, covariates=X).observations, **X})


@pytest.fixture(scope="module")
def fit():
    return mk.fit(TABLE, emissions="poisson ~ dose + site", states=["low", "high"], shared="dose")


def test_every_entry_goes_by_its_state_and_term(fit):
    frame = (summary := fit.summary()).to_frame()
    assert list(frame) == ["estimate", "standard_error", "lower", "upper", "p_value"]
    slopes = frame.loc["emissions.slopes"].droplevel("column")
    assert list(slopes.index) == [("all", "dose"), ("low", "site[b]"), ("high", "site[b]")]
    assert ((slopes.lower < [0.3, 0, 0.4]) & (slopes.upper > [0.3, 0, 0.4])).all()
    assert_allclose(slopes.p_value, 2 * stats.norm.sf(abs(slopes.estimate / slopes.standard_error)))
    assert frame.xs("low → high", level="state").estimate.item() == fit.model.transitions[0, 1]
    assert frame.loc["transitions.probabilities"].p_value.isna().all()
    assert_allclose(np.diag(summary.covariance()) ** 0.5, frame.standard_error)
    assert "emissions.slopes[all, dose]" in str(summary)
    assert pickle.loads(pickle.dumps(fit)).to_frame().equals(frame)


def test_each_state_is_described(fit):
    states, weights = fit.summary().states_frame(), fit.model.posterior(TABLE)
    assert_allclose(states.share, weights.mean(axis=0))
    assert_allclose(states.sojourn, 1 / (1 - fit.model.transitions.diagonal()))
    means = TABLE.y @ weights / weights.sum(axis=0)
    assert_allclose(states["mean"], means)
    assert_allclose(states.deviation**2, TABLE.y**2 @ weights / weights.sum(axis=0) - means**2)


def test_the_covariance_is_that_of_statsmodels():
    summary = mk.fit(TABLE, 1, "poisson ~ dose + site", prior=None).summary()
    result = smf.glm("y ~ dose + site", TABLE, family=sm.families.Poisson()).fit()
    order = ["Intercept", "dose", "site[T.b]"]
    assert_allclose(summary.covariance(), result.cov_params().loc[order, order], 1e-3)
    point = {"dose": 1.5, "site": "b"}
    expected = result.get_prediction(pd.DataFrame([point])).summary_frame().iloc[0]
    assert_allclose(
        summary.interval_of(lambda model: model.emissions.at(point)[0]), expected, 0.005
    )


def test_the_bootstrap_and_the_information_agree(fit):
    summary = fit.summary(bootstrap=(bootstrap := mk.bootstrap(fit, 200)))
    draws = bootstrap.draws["emissions.slopes"]
    assert draws.shape == (200, 2, 2)
    assert (draws[:, 0, 0] == draws[:, 1, 0]).all()
    assert_allclose(
        summary.errors["emissions.slopes"], fit.standard_errors()["emissions.slopes"], 0.2
    )
    share = lambda model: model.chain.stationary()[0]  # noqa: E731
    assert_allclose(summary.interval_of(share), fit.summary().interval_of(share), 0.2)


def test_what_is_not_determined_has_no_interval():
    twins = mk.HMM([0.5, 0.5], [[0.7, 0.3], [0.3, 0.7]], mk.Poisson([3, 3]))
    fit = mk.fit(TABLE.y, initial=twins, shared="rates", start=[0.5, 0.5])
    assert np.isnan(fit.summary().interval_of(lambda model: model.transitions[0, 0]).lower)
    rate = fit.summary().interval_of(lambda model: model.emissions.rates[0])
    assert rate.standard_error == pytest.approx((TABLE.y.mean() / 500) ** 0.5, 0.02)


def test_a_fit_with_no_errors_still_has_a_summary():
    with pytest.warns(mk.ConvergenceWarning):
        summary = mk.fit(TABLE.y, 2, "poisson", max_iterations=1).summary()
    assert summary.to_frame().standard_error.isna().all()
    assert "did not converge" in str(summary)


def test_nested_fits_are_tested_by_chi_square(fit):
    fits = {
        "plain": mk.fit(TABLE.y, 2, "poisson"),
        "dose": mk.fit(TABLE[["y", "dose"]], 2, "poisson ~ dose"),
        "site": mk.fit(TABLE[["y", "site"]], 2, "poisson ~ site"),
        "shared": fit,
        "both": mk.fit(TABLE, emissions="poisson ~ dose + site", states=["low", "high"]),
        "wide": mk.fit(TABLE, 2, "negative_binomial ~ dose + site"),
        "three": mk.fit(TABLE, 3, "poisson ~ dose + site"),
    }
    frame = mk.compare(fits).to_frame()
    against = {"dose": "plain", "site": "plain", "shared": "site", "both": "shared"}
    assert frame.against.dropna().to_dict() == against
    gain = 2 * (fits["both"].log_likelihood - fit.log_likelihood)
    assert frame.p_value["both"] == pytest.approx(stats.chi2.sf(gain, 1))
    assert_allclose(frame.bic, [each.bic for each in fits.values()])


def test_models_that_only_look_alike_are_not_tested():
    kinds = "hamilton(2, switching_variance)", "hamilton(2, switching_lags)"
    assert not mk.compare(mk.fit(TABLE.dose, 2, kind, n_starts=1) for kind in kinds).tests
    assert not mk.compare(
        [mk.fit(TABLE.y, 1, "binomial(40)"), mk.fit(TABLE, 1, "binomial(99) ~ dose + site")]
    ).tests


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"lengths": [250, 250]}, "their sequences"),
        ({"weights": [2]}, "their weights"),
        ({"known_states": [0] + [None] * 499}, "their known states"),
    ],
)
def test_the_same_values_may_be_other_data(changes, message):
    data = mk.Sequences(TABLE.y.to_numpy())
    with pytest.raises(ValueError, match=message):
        mk.compare(mk.fit(each, 2, "poisson") for each in (data, data.replace(**changes)))


def test_a_forbidden_transition_lies_on_a_boundary():
    options = {"allowed": [[1, 1], [0, 1]]}, {"fixed": {"transitions[1, 0]": 0}}, {}
    assert not mk.compare(mk.fit(TABLE.y, 2, "poisson", **each) for each in options).tests


def test_the_bootstrap_test_of_the_number_of_states():
    p_values = [
        mk.compare(mk.select(y, [1, 2], "poisson"), 19).tests[2].p_value
        for y in (TABLE.y[:100], *RNG.poisson(4, (6, 100)))
    ]
    assert p_values[0] == 1 / 20
    assert 0.2 < np.mean(p_values[1:]) < 0.85  # They are uniform where one state is the truth.


def test_fits_to_other_data_are_refused():
    y = TABLE.y + 0.5
    with pytest.raises(ValueError, match="differ in their data"):
        mk.compare([mk.fit(y, 1), mk.fit(y + 1, 1)])
    with pytest.raises(ValueError, match="the steps that they explain"):
        mk.compare([mk.fit(y, 1), mk.fit(y, 1, "autoregression(1)")])
