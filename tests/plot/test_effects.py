"""Pictures against a covariate, the heat map, and shaded regimes."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from matplotlib import dates
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy.special import expit

import markovia as mk
from markovia import plot
from tests.plot.models import MODELS, NORMAL, START, STICKY, data_for
from tests.plot.test_pictures import outside_pyplot  # noqa: F401

WINDY = mk.HMM(START, mk.LogitTransitions([[0, -2], [-1, 0]], [[0, 1], [0, 0]], "wind"), NORMAL)


def test_transition_and_stationary_probabilities():
    at = {"wind": (wind := np.linspace(-2, 2, 9))}
    up, down = plot.transitions_against(WINDY, "wind", at=at).lines
    assert_allclose(up.get_ydata(), expit(wind - 2))
    second = plot.stationary_against(WINDY, "wind", at=at).lines[1]
    assert_allclose(second.get_ydata(), expit(wind - 2) / (expit(wind - 2) + down.get_ydata()))
    with pytest.raises(ValueError, match="pass the data, or values"):
        plot.transitions_against(WINDY, "wind")


def test_the_band_of_a_mean_is_that_of_statsmodels():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"dose": np.arange(200) % 5, "site": rng.choice(list("ab"), 200)})
    table["y"] = rng.poisson(np.exp(0.3 * table.dose))
    fit = mk.fit(table, 1, "poisson ~ dose + site", prior=None)
    ax = plot.means_against(fit, "dose", at={"site": "b"})
    result = smf.glm("y ~ dose + site", table, family=sm.families.Poisson()).fit()
    expected = result.get_prediction(pd.DataFrame({"dose": range(5), "site": "b"})).summary_frame()
    assert_allclose(ax.lines[0].get_ydata(), expected["mean"], 1e-5)
    band = pd.DataFrame(ax.collections[0].get_paths()[0].vertices).groupby(0)[1].agg(["min", "max"])
    assert_allclose(band, expected[["mean_ci_lower", "mean_ci_upper"]], 0.02)
    ticks = plot.means_against(fit, "site").get_xticklabels()
    assert [tick.get_text() for tick in ticks] == ["a", "b"]


def test_a_symbol_against_a_covariate():
    ax = plot.means_against(MODELS["words glm"], "wind", column="b", at={"wind": [0, 1]})
    assert_allclose(ax.lines[0].get_ydata(), expit([1, 2]))


def test_the_heat_map_shows_each_states_means():
    model = mk.HMM(START, STICKY, mk.Gaussian([[0, 50], [10, 20]], 1e-6), columns=["a", "b"])
    ax = plot.heat_map(model, data_for(model))
    assert [round(float(text.get_text())) for text in ax.texts] == [0, 50, 10, 20]
    assert (np.sign(ax.images[0].get_array()) == [[-1, 1], [1, -1]]).all()
    assert_allclose(plot.heat_map(MODELS["words"]).images[0].get_array()[0], [0.7, 0.2, 0.1])


def test_regimes_lie_on_the_dates_of_another_series():
    model = mk.HMM(START, STICKY, NORMAL, ["calm", "wild"])
    weekly = pd.Series([0.0, 0, 9, 9, 9, 0], pd.date_range("2020-01-06", periods=6, freq="7D"))
    daily = pd.Series(np.arange(60.0), pd.date_range("2020-01-01", periods=60), name="price")
    ax = plot.regimes(model, weekly, series=daily, states="wild")
    assert_allclose(ax.lines[0].get_xdata(), dates.date2num(daily.index))
    (span,) = ax.collections[0].get_paths()
    ends = np.array(["2020-01-16T12", "2020-02-06T12"], "M8[h]")
    assert_allclose(span.get_extents().intervalx, dates.date2num(ends))
    ax = plot.regimes(model, weekly, states="wild", ax=daily.plot(ax=Figure().add_subplot()))
    first, last = ax.collections[0].get_paths()[0].get_extents().intervalx
    assert (first - ax.get_xlim()[0], last - first) == pytest.approx((15, 21), abs=0.6)
    assert plot.regimes(model, weekly.to_numpy(), series=np.arange(6)).lines[0].get_ydata()[-1] == 5
