"""Published and best known fits, from the default start."""

import numpy as np
import pandas as pd
import pytest

import markovia as mk


@pytest.mark.parametrize("seed", range(2))
def test_elk(reference_data, seed):
    table = pd.read_csv(reference_data / "elk.csv")
    data = mk.Sequences.from_table(table, ["step_km", "angle"], by="ID", covariates="dist_water")
    families = {"step_km": "zero_inflated(gamma)", "angle": "von_mises"}
    fit = mk.fit(data, 2, families, transitions="logit", seed=seed, prior=None)
    assert fit.log_likelihood > -1884.7466 - 0.01
    assert not fit.collapsed_states


def test_fed_funds_with_a_switching_lag(reference_data):
    rates = pd.read_csv(reference_data / "fedfunds.csv")["fedfunds"]
    fit = mk.fit(rates, 2, "autoregression(1, shared_variance)", start="stationary", prior=None)
    assert fit.log_likelihood == pytest.approx(-264.71069, abs=1e-4)
    assert (fit.n_parameters, fit.n_observations) == (7, 225)


def test_one_state_of_regression_is_least_squares(reference_data):
    table = pd.read_csv(reference_data / "fedfunds.csv")[["fedfunds", "ogap", "inf"]]
    family = mk.fit(table, 1, "regression(ogap, inf)", prior=None).model.emissions
    y, *columns = table.dropna().to_numpy().T
    best, (squares,), *_ = np.linalg.lstsq(np.column_stack((np.ones(len(y)), *columns)), y)
    assert family.coefficients.ravel() == pytest.approx(best)
    assert family.variances == pytest.approx([squares / len(y)])
