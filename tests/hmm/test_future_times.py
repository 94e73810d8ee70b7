"""Forecasts, segments and backtests of data that has times."""

import datetime

import numpy as np
import pandas as pd
import pytest

import markovia as mk
from markovia.hmm.forecasting import forecast_from

pytestmark = pytest.mark.filterwarnings("ignore::markovia.ReadingNote")

MODEL = mk.HMM([0.5, 0.5], [[0.9, 0.1], [0.2, 0.8]], mk.Gaussian([0.0, 6.0], [1.0, 1.0]))
FREQUENCIES = "s 10min h D B W-FRI 2W MS ME BME BMS WOM-1FRI LWOM-THU SMS SME QS QE YS YE"


@pytest.mark.parametrize("zone", [None, "Europe/Berlin", "Asia/Tokyo"])
@pytest.mark.parametrize("frequency", FREQUENCIES.split())
def test_a_forecast_continues_the_calendar_of_pandas(frequency, zone):
    index = pd.date_range("2021-02-10 09:00", periods=90, freq=frequency, tz=zone)
    past = pd.Series(0.0, index[:40].delete([7, 8]))
    times = MODEL.forecast(past, 50).times
    assert pd.DatetimeIndex(times).tolist() == index[40:].tolist()
    assert zone is None or [t.utcoffset() for t in times] == [t.utcoffset() for t in index[40:]]


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        (["2022-12-28", "2023-01-28", "2023-02-28"], ["2023-03-28", "2023-04-28"]),
        (["2022-12-30", "2023-01-30", "2023-02-28"], ["2023-03-30", "2023-04-30"]),
        (np.array(["2259", "2260", "2261"], "M8[ns]"), ["2262-01-01", "2263-01-01"]),
        ([1990, 1995, 2000], ["2005", "2010"]),
        ([0.0, 0.1, 0.2], ["0.3", "0.4"]),
    ],
)
def test_the_printed_table_has_the_times(times, expected):
    lines = str(MODEL.forecast(mk.Sequences([0.0] * 3, times=times), 2)).splitlines()
    assert [line.split()[0] for line in lines[1:4]] == ["time", *expected]


def test_hours_pass_evenly_through_a_change_of_the_clocks():
    index = pd.date_range("2024-10-26 20:00", periods=12, freq="h", tz="Europe/Berlin")
    times = MODEL.forecast(pd.Series(0.0, index[:5]), 7).times
    assert [time.isoformat() for time in times] == [time.isoformat() for time in index[5:]]


def test_each_sequence_has_its_own_times_and_only_a_grid_has_any():
    data = mk.Sequences([0.0] * 6, [3, 3], times=[1, 2, 3, 7, 8, 20])
    assert [each.times.tolist() for each in MODEL.forecasts(data, 2)] == [[4, 5], [21, 22]]
    assert forecast_from(MODEL, data.slice(5), np.array([1.0, 0]), 1, None).times == [21]
    assert MODEL.forecast([0.0]).times is None
    assert MODEL.forecast(mk.Sequences([0.0] * 4, times=[0, 3, 4, 11])).times is None


def test_a_segment_ends_at_a_gap():
    index = pd.date_range("2024-01-01", periods=9, freq="h", tz="Asia/Tokyo")[[0, 1, 2, 7, 8]]
    path = MODEL.decode(pd.Series([0.0, 6, 6, 6, 6], index)[::-1])
    assert path.segments() == [(0, 0, 0, 1, 1), (0, 1, 1, 3, 2), (0, 1, 3, 5, 2)]
    last = path.segments(times=True)[-1]
    assert (last.first_time, last.last_time) == tuple(index[3:])
    assert last.last_time.utcoffset() == datetime.timedelta(hours=9)
    with pytest.raises(ValueError, match="no times"):
        MODEL.decode([0.0]).segments(times=True)


@pytest.mark.parametrize("window", [None, 90])
def test_a_backtest_equals_that_on_blank_rows(window):
    values, kept = MODEL.sample(200, 0).observations, np.random.default_rng(0).random(200) > 0.2
    kept[[0, -1]], kept[[10, 11, 35, 100, 124]], kept[140:152] = True, False, False
    absent = pd.Series(values, pd.date_range("2020", periods=200))[kept][::-1]
    options = {"first": 100, "every": 25, "window": window}
    given, blank = (
        mk.walk_forward(d, 2, **options) for d in (absent, np.where(kept, values, np.nan))
    )
    assert given.refit_steps.tolist() == [100, 125, 150, 175]
    assert {model.step for model in given.models} == {"1 day"}
    for name in "state_probabilities", "predicted_probabilities", "step_log_likelihoods":
        np.testing.assert_allclose(
            getattr(given, name)[::-1], getattr(blank, name)[kept], atol=1e-3
        )


def test_a_backtest_keeps_its_model_until_a_window_fills_after_a_long_gap():
    data = mk.Sequences(MODEL.sample(200, 0).observations, times=np.r_[:100, 10**9 : 10**9 + 100])
    test = mk.walk_forward(data, 2, first=80, every=20, window=80)
    assert test.refit_steps.tolist() == [80, 10**9 + 40, 10**9 + 60, 10**9 + 80]
    assert np.isfinite(test.step_log_likelihoods).tolist() == [False] * 80 + [True] * 120
    np.testing.assert_allclose(test.predicted_probabilities[100], test.models[0].chain.stationary())


def test_explain_shows_absent_steps_as_missing():
    absent = mk.Sequences([0.1, 6.2, 5.9, 0.3], times=[1, 2, 3, 6])
    assert str(mk.explain(MODEL, absent)) == str(
        mk.explain(MODEL, [0.1, 6.2, 5.9, None, None, 0.3])
    )
    with pytest.raises(ValueError, match="1,000,000,000, of which 999,999,996 are absent"):
        mk.explain(MODEL, absent.replace(times=[1, 2, 3, 10**9]))
