"""GLMs: one state against statsmodels, and several against the sum over every path."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit, softmax
from statsmodels.othermod.betareg import BetaModel

import markovia as mk

RNG, N = np.random.default_rng(1), 400
X = pd.DataFrame({"dose": RNG.normal(size=N), "site": RNG.choice(list("abc"), N)})
X["year"], X["hours"] = RNG.integers(2015, 2025, N), RNG.uniform(1, 4, N)
ETA = (0.3 + 0.5 * X.dose + 0.4 * (X.site == "b") + 0.05 * (X.year - 2020)).to_numpy()
TERMS, LOG, FAMILIES = "dose + site + year", sm.families.links.Log(), sm.families
ORDER = ["Intercept", "dose", "site[T.b]", "site[T.c]", "year"]


def summary(y, family, terms=TERMS):
    table = X[[name for name in X if name in terms]].assign(y=y)
    fit = mk.fit(table, 1, f"{family} ~ {terms}", prior=None, tolerance=1e-10)
    frame = fit.summary().to_frame()
    return fit, frame.loc[["emissions.intercepts", "emissions.slopes"]]


def assert_same(fit, frame, result, order=ORDER):
    assert fit.log_likelihood == pytest.approx(result.llf, abs=1e-6)
    assert_allclose(frame.estimate, result.params[order], 1e-4, 1e-6)
    assert_allclose(frame.standard_error, result.bse[order], 2e-4)
    assert_allclose(frame.p_value, result.pvalues[order], 0.02, 1e-12)


def reference(y, family, terms=TERMS, scale=None, **options):
    """Newton's method, since its errors are from the observed information."""
    model = smf.glm(f"y ~ {terms}", X.assign(y=y), family=family, **options)
    return model.fit(model.fit(tol=1e-12).params, method="newton", scale=scale, tol=1e-12)


def test_poisson_and_bernoulli():
    y = RNG.poisson(np.exp(ETA))
    assert_same(*summary(y, "poisson"), reference(y, FAMILIES.Poisson()))
    y = RNG.binomial(1, expit(ETA))
    assert_same(*summary(y, "bernoulli"), reference(y, FAMILIES.Binomial()))


def test_binomial_and_exponential():
    y = RNG.binomial(7, expit(ETA))
    table = X.assign(y=y, rest=7 - y)
    result = smf.glm(f"y + rest ~ {TERMS}", table, family=FAMILIES.Binomial()).fit(tol=1e-12)
    assert_same(*summary(y, "binomial(7)"), result)
    y = RNG.exponential(np.exp(ETA))
    assert_same(*summary(y, "exponential"), reference(y, FAMILIES.Gamma(LOG), scale=1.0))


def test_an_offset():
    y = RNG.poisson(X.hours * np.exp(ETA))
    result = reference(y, FAMILIES.Poisson(), offset=np.log(X.hours))
    assert_same(*summary(y, "poisson", f"{TERMS} + offset(log(hours))"), result)


def test_a_dispersion_is_the_maximum_likelihood_one():
    y = RNG.gamma(3, np.exp(ETA) / 3)
    fit, frame = summary(y, "gamma")
    scale = 1 / fit.model.emissions.shapes.item()
    assert_same(fit, frame, result := reference(y, FAMILIES.Gamma(LOG), scale=scale))
    assert 1 / scale == pytest.approx(stats.gamma.fit(y / result.mu, floc=0, fscale=scale)[0], 1e-4)
    fit, frame = summary(y := RNG.normal(ETA, 0.5), "gaussian")
    scale = smf.ols(f"y ~ {TERMS}", X.assign(y=y)).fit().ssr / N
    assert_same(fit, frame, reference(y, FAMILIES.Gaussian(), scale=scale))
    fit, frame = summary(np.exp(y), "log_normal")
    assert_allclose(frame.estimate, reference(y, FAMILIES.Gaussian()).params[ORDER], 1e-5)


def test_negative_binomial_and_beta():
    y = RNG.negative_binomial(2, 2 / (2 + np.exp(ETA + 1)))
    fit, frame = summary(y, "negative_binomial", "dose + site")
    model = smf.negativebinomial("y ~ dose + site", X.assign(y=y))
    result = model.fit(model.fit(disp=0).params, method="newton", disp=0)
    assert_same(fit, frame, result, ORDER[:-1])
    assert 1 / fit.model.emissions.sizes == pytest.approx(result.params["alpha"], 1e-4)
    y = RNG.beta(20 * expit(ETA), 20 * expit(-ETA))
    model = BetaModel.from_formula("y ~ dose + site", X.assign(y=y))
    result = model.fit(model.fit(disp=0).params, method="newton", disp=0)
    assert_same(*summary(y, "beta", "dose + site"), result, ORDER[:-1])


def test_categorical():
    probabilities = softmax(np.outer(ETA, [0, 1, -1]), axis=1)
    codes = RNG.multinomial(1, probabilities).argmax(axis=1)
    fit, frame = summary(np.array(["x", "y", "z"])[codes], "categorical", "dose")
    result = smf.mnlogit("y ~ dose", X.assign(y=codes)).fit(disp=0)
    assert fit.log_likelihood == pytest.approx(result.llf, abs=1e-6)
    assert_allclose(frame.estimate, result.params.to_numpy().ravel(), 1e-4)
    assert_allclose(frame.standard_error, result.bse.to_numpy().ravel(), 2e-4)
    assert_allclose(
        fit.model.one_step_ahead(fit._source.data).symbol_probabilities, result.predict(), 1e-4
    )


DENSITIES = {
    "bernoulli": ({}, lambda y, eta: stats.bernoulli.pmf(y, expit(eta))),
    "poisson": ({}, lambda y, eta: stats.poisson.pmf(y, np.exp(eta))),
    "negative_binomial": (
        {"sizes": 2},
        lambda y, eta: stats.nbinom.pmf(y, 2, 2 / (2 + np.exp(eta))),
    ),
    "gamma": ({"shapes": 3}, lambda y, eta: stats.gamma.pdf(y, 3, scale=np.exp(eta) / 3)),
}


@pytest.mark.parametrize("family", DENSITIES)
def test_formulas_on_every_part_equal_the_sum_over_paths(family):
    others, density = DENSITIES[family]
    x, site = RNG.normal(size=5), np.array(list("abbab"))
    formula = mk.Formula("~ x * site", levels={"site": "ab"})
    design = np.column_stack((np.ones(5), x, site == "b", x * (site == "b")))
    first, odds, linear = (
        RNG.normal(size=(3, 4)),
        RNG.normal(size=(3, 3, 4)),
        RNG.normal(size=(3, 4)),
    )
    model = mk.HMM(
        mk.LogitStart(first[:, 0], first[:, 1:], formula),
        mk.LogitTransitions(odds[..., 0], odds[..., 1:], formula=formula),
        mk.GLM(family, linear[:, 0], linear[:, 1:], formula, **others),
    )
    data = model.sample(5, 0, covariates={"x": x, "site": site}).data
    emitted = density(data.values[:, None], design @ linear.T)
    start, matrices = softmax(first @ design[0]), softmax(odds @ design.T, axis=1)
    paths, steps = np.array(list(product(range(3), repeat=5))), np.arange(5)
    joint = start[paths[:, 0]] * matrices[paths[:, :-1], paths[:, 1:], steps[1:]].prod(axis=1)
    joint *= emitted[steps, paths].prod(axis=1)
    assert model.log_likelihood(data) == pytest.approx(np.log(joint.sum()))
    assert_allclose(model.posterior(data), np.tensordot(joint, np.eye(3)[paths], 1) / joint.sum())
    assert model.decode(data).indices.tolist() == paths[joint.argmax()].tolist()
    assert_allclose(mk.Stream(model).extend(data).probabilities, model.filter(data))


@pytest.mark.parametrize("slopes", [[1], [1, 1], [1, -1]])
def test_a_heading_that_follows_the_wind_all_the_way_round(slopes):
    count = len(slopes)
    family = mk.GLM("von_mises", [0, 2][:count], slopes, "~ wind", concentrations=5)
    truth = mk.HMM(np.full(count, 1 / count), 0.9 * np.eye(count) + 0.1 / count, family)
    for seed in range(8):
        wind = np.random.default_rng(seed).uniform(-np.pi, np.pi, 600)
        data = truth.sample(600, seed, covariates={"wind": wind}).data
        assert mk.fit(data, count, "von_mises ~ wind").log_likelihood > truth.log_likelihood(data)


def test_a_perfect_predictor_is_reported_and_stays_finite():
    table = X[["dose"]].assign(y=(X.dose > 0).astype(int))
    with pytest.warns(mk.SeparationWarning, match="predict it perfectly"):
        model = mk.fit(table, 1, "bernoulli ~ dose").model
    assert model.log_likelihood({"y": [0, 1], "dose": [2.0, -2.0]}) > -500


def test_a_level_with_no_event_does_not_rule_one_out():
    table = X[["site"]].assign(y=RNG.poisson(2, N) * (X.site != "c"))
    with pytest.warns(mk.SeparationWarning):
        model = mk.fit(table, 1, "poisson ~ site").model
    assert model.log_likelihood({"y": [1], "site": ["c"]}) > -12


def test_a_step_with_a_missing_covariate_is_left_out():
    table = X[["dose"]].assign(y=RNG.poisson(np.exp(ETA)))
    holed = table.assign(dose=table.dose.mask(np.arange(N) % 7 == 0))
    fit, expected = (mk.fit(each, 1, "poisson ~ dose") for each in (holed, holed.dropna()))
    assert (fit.log_likelihood, fit.bic) == pytest.approx((expected.log_likelihood, expected.bic))
    errors = mk.bootstrap(fit).errors["emissions.slopes"]
    assert_allclose(errors, fit.standard_errors()["emissions.slopes"], 0.15)
