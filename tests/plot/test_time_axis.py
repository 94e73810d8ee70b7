"""Pictures and the report place rows at their times, and draw nothing in a gap."""

import re

import numpy as np
import pandas as pd
import pytest
from matplotlib.dates import date2num

import markovia as mk
from markovia import plot
from markovia.plot.style import detached
from markovia.report import page

pytestmark = pytest.mark.filterwarnings("ignore::markovia.ReadingNote")

MATRIX, MEANS = [[0.95, 0.05], [0.1, 0.9]], mk.Gaussian([0.0, 6.0], [1.0, 1.0])
MODEL = mk.HMM([0.5, 0.5], MATRIX, MEANS, ["ok", "fault"])


@pytest.fixture(autouse=True)
def _detached():
    with detached():
        yield


def series(index):
    return pd.Series(MODEL.sample(len(index), 0).observations, index)


def is_painted(ax, x, row=0):
    image = ax.images[0]
    low, high = image.get_extent()[:2]
    alpha = image.get_array()[row, :, 3]
    return (alpha[((np.asarray(x) - low) / (high - low) * len(alpha)).astype(int)] > 0).tolist()


def test_an_outage_of_three_days_is_a_gap():
    index = pd.date_range("2024-03-01", periods=1440, freq="10min")
    sensor, x = series(index.delete(np.s_[500:932])), date2num(index)
    ax = plot.states(MODEL, sensor)
    assert is_painted(ax, x[[0, 499, 502, 700, 929, 932]]) == [True, True, *[False] * 3, True]
    np.testing.assert_array_equal(ax.lines[0].get_xdata(), np.r_[x[:500], np.nan, x[932:]])
    for strip in plot.probabilities(MODEL, sensor).patches:
        values, edges, _ = strip.get_data()
        (at,) = np.flatnonzero(np.isnan(values))
        np.testing.assert_allclose(edges[at : at + 2], x[[499, 931]] + 5 / 1440, 0, 1e-6)


@pytest.mark.parametrize(
    "index",
    [
        pd.bdate_range("2024", periods=40, tz="Asia/Tokyo"),
        pd.to_datetime(np.random.default_rng(0).exponential(9, 50).cumsum(), unit="h"),
        pd.date_range("2024", periods=900).delete(np.s_[5:-5:4]),
    ],
    ids=["trading days", "irregular", "scattered"],
)
def test_a_band_that_has_no_outage_is_whole(index):
    ax = plot.states(MODEL, series(index))
    assert ax.images[0].get_array()[..., 3].all()
    x = ax.lines[0].get_xdata()
    np.testing.assert_allclose(x[~np.isnan(x)], date2num(index), 0, 1e-6)


def test_a_forecast_is_drawn_at_its_dates():
    index = pd.bdate_range("2024", periods=50)
    mean = plot.forecast(MODEL, series(index[:40]), 10).lines[1]
    np.testing.assert_allclose(mean.get_xdata()[1:-1], date2num(index[40:]))


def test_sequences_lie_at_their_times():
    data = mk.Sequences([0.0] * 9, [5, 4], times=[1, 2, 3, 5, 6, 3, 4, 5, 6])
    ax = plot.paths(MODEL, data)
    assert is_painted(ax, range(1, 7), 0) == [True, True, True, False, True, True]
    assert is_painted(ax, range(1, 7), 1) == [False, False, True, True, True, True]


def test_a_gap_of_a_billion_steps_is_drawn_shorter():
    data = mk.Sequences(MODEL.sample(200, 0).observations, times=np.r_[:100, 10**9 : 10**9 + 100])
    for draw in plot.probabilities, plot.paths, plot.states:
        assert "drawn shorter" in (ax := draw(MODEL, data)).get_xlabel()
    assert 0.9 < ax.images[0].get_array()[..., 3].mean() < 0.99
    assert plot.forecast(MODEL, data).get_xlim()[0] > 10**9
    assert plot.residuals(MODEL, data, kind="correlation").lines


def test_absent_rows_count_as_blank_ones():
    values, kept = MODEL.sample(300, 0).observations, np.random.default_rng(0).random(300) > 0.2
    kept[[0, -1]], kept[100:160] = True, False
    both = mk.Sequences(values[kept], times=np.flatnonzero(kept)), np.where(kept, values, np.nan)
    lagged = mk.fit(values, 2, "autoregression(1)", n_starts=1, max_iterations=3).model
    seasons = MODEL.replace(transitions=mk.PerStepTransitions([MATRIX, MATRIX[::-1]], True))
    for result in (
        lambda data: plot.residuals(MODEL, data, kind="correlation").lines[-1].get_ydata(),
        lambda data: plot.densities(lagged, data).lines[0].get_ydata(),
        lambda data: plot.transitions(seasons, data).images[0].get_array(),
    ):
        np.testing.assert_allclose(*map(result, both), 1e-9)


@pytest.mark.parametrize("is_blank", [False, True])
def test_the_report_does_not_count_an_outage_as_a_sojourn(is_blank, monkeypatch):
    monkeypatch.setattr(page, "_pictures", lambda *_: {})
    values = np.repeat([0.0, np.nan, 0, 6, np.nan, 6], [20, 1, 9, 4, 432, 6])
    sensor = pd.Series(values, pd.date_range("2024", periods=len(values), freq="10min"))
    text = "\n".join(page.page(MODEL, sensor if is_blank else sensor.dropna(), "", None))
    assert re.findall(r"It holds [^.]*", text) == [
        "It holds 75% of the steps, in one sojourn of 30 steps (300 minutes)",
        "It holds 25% of the steps, in 2 sojourns that average 5 steps (50 minutes)",
    ]
    assert is_blank or "step is 10 minutes, and 433 step(s) are absent, in 2 gap(s)" in text
    alone = "\n".join(page.page(MODEL.replace(step="2h"), None, "", None))
    assert "The mean sojourn time is 10 steps (20 hours)." in alone
