"""Formulas on data that is searched, or even read, only in samples."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import markovia as mk

N = 520_000
RNG, STEPS = np.random.default_rng(1), np.arange(N)
SITE = np.where((STEPS - N // 2) // 400 == 0, "rare", RNG.choice(["east", "west"], N))
Y = 3 * (np.cumsum(RNG.random(N) < 0.05) % 2) + (SITE == "rare") + RNG.normal(size=N)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    group = np.where(STEPS // 500 == 937, "x", np.where(STEPS // 500 % 2, "m", "f"))
    table = pd.DataFrame({"y": Y, "site": SITE, "t": STEPS / N, "id": STEPS // 500, "group": group})
    table.to_parquet(path := tmp_path_factory.mktemp("large") / "table.parquet")
    return path


@pytest.mark.parametrize("read", [mk.read, mk.scan])
def test_the_search_sees_a_rare_level(read, path):
    family = mk.fit(read(path, "y", covariates="site"), 2, "gaussian ~ site").model.emissions
    assert_allclose(family.slopes, [[1, 0]] * 2, atol=0.3)


def test_a_scan_takes_its_knots_from_a_fair_sample(path):
    family = mk.fit(mk.scan(path, "y", covariates="t"), 1, "gaussian ~ ns(t, 3)").model.emissions
    assert_allclose(family.formula.constants["ns(t, 3)"][0], np.arange(4) / 3, atol=0.02)


def test_a_rare_level_of_the_start(path):
    fit = mk.fit(mk.scan(path, "y", "id", covariates="group"), 2, start="~ group", n_starts=2)
    assert fit.model.start.formula.names == ("group[m]", "group[x]")


def test_hamiltons_model_is_searched_on_a_sample():
    fit = mk.fit(Y[:60_000], 2, "hamilton(1)")
    assert_allclose(fit.model.emissions.means, [0, 3], atol=0.05)
