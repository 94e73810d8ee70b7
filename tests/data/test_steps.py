"""The step of a grid is found from its times, and its absent rows are counted."""

import datetime

import numpy as np
import pandas as pd
import pytest

import markovia as mk

pytestmark = pytest.mark.filterwarnings("ignore::markovia.ReadingNote")

MODEL = mk.HMM([0.5, 0.5], [[0.9, 0.1], [0.3, 0.7]], mk.Gaussian([0.0, 2.0], 1.0))
STEPS = {
    "250ms": "250 milliseconds",
    "s": "1 second",
    "10min": "10 minutes",
    "h": "1 hour",
    "D": "1 day",
    "W-FRI": "1 week",
    "4W": "4 weeks",
    "30D": "30 days",
    "SME": "1 half month",
    "MS": "1 month",
    "ME": "1 month",
    "BME": "1 month",
    "WOM-1FRI": "1 month",
    "QE": "1 quarter",
    "YS": "1 year",
}


def timed(times, **options):
    return mk.Sequences(np.zeros(len(times)), times=times, **options)


@pytest.mark.parametrize("zone", [None, "Europe/London", "Asia/Tokyo"])
@pytest.mark.parametrize("frequency", STEPS)
def test_deleted_rows_are_blank_rows(frequency, zone):
    for seed in range(5):
        rng = np.random.default_rng(seed)
        index = pd.date_range("1975-03-01", periods=60, freq=frequency, tz=zone)
        series, kept = pd.Series(rng.normal(1, 2, 60), index), rng.random(60) > 0.2
        kept[0], kept[30:42] = True, False
        assert mk.Sequences(series[kept]).step == STEPS[frequency]
        expected = MODEL.posterior(series.where(kept).to_numpy())[kept]
        np.testing.assert_allclose(MODEL.posterior(series[kept]), expected)
        np.testing.assert_allclose(MODEL.posterior(series[kept][::-1]), expected[::-1])


def test_days_that_are_absent_at_random_are_no_weekend():
    rng, days = np.random.default_rng(0), pd.date_range("2024-01-01", periods=35)
    steps = {timed(days[rng.random(35) > 0.2]).step for _ in range(200)}
    assert steps - {"row"} == {"1 day"}


@pytest.mark.parametrize("frequency", ["10min", "MS"])
def test_a_grid_is_found_with_half_its_rows_absent(frequency):
    kept = np.flatnonzero(np.random.default_rng(0).random(400) > 0.55)
    data = timed(pd.date_range("1990", periods=400, freq=frequency)[kept])
    assert data.gaps[1:].tolist() == (np.diff(kept) - 1).tolist()


@pytest.mark.parametrize("week", ["Mon Tue Wed Thu Fri", "Mon Tue Wed Thu Sun"])
def test_weekends_and_holidays_are_no_gaps_but_a_long_closure_is(week):
    days = pd.bdate_range("2023-01-02", periods=200, freq="C", weekmask=week)
    holidays = [11, 30, 31, *range(50, 56), 180]
    assert timed(days.delete(holidays)).gaps is None
    assert timed(days.delete([*holidays, *range(100, 125)])).gaps.sum() == 25


def test_a_stated_step_overrules():
    days = pd.bdate_range("2024-01-01", periods=11).delete(2)
    assert timed(days).step == "1 trading day"
    assert timed(days, step="weekday").gaps.sum() == 1
    assert timed(days, step=datetime.timedelta(days=1)).gaps.sum() == 5
    assert timed(days, step="row").gaps is None


def test_a_loggers_jitter_makes_no_gap():
    seconds = np.r_[0:300, 732:1000] * 600 + np.random.default_rng(0).integers(-4, 5, 568)
    data = timed(np.datetime64("2024-01-01T00:00:00") + seconds)
    assert (data.step, data.gaps.sum(), data.gaps[300]) == ("10 minutes", 432, 432)


@pytest.mark.parametrize("unit", ["s", "h", "D"])
@pytest.mark.parametrize("mean", [2, 3, 40])
def test_irregular_events_stay_consecutive(unit, mean):
    waits = np.random.default_rng(0).exponential(mean, 500)
    data = timed(np.datetime64("2020-01-01", unit) + waits.cumsum().astype(int))
    assert (data.step, data.gaps) == ("row", None)


def test_the_note_counts_the_absent_steps():
    with pytest.warns(mk.ReadingNote, match=r"step of 5, and 1 gap.*after 10.* 3 missing step"):
        timed([0, 5, 10, 30, 35])


@pytest.mark.parametrize(
    ("step", "name"),
    [
        ("10min", "10 minutes"),
        ("24 Hours", "1 day"),
        ("3M", "1 quarter"),
        ("monthly", "1 month"),
        (pd.Timedelta("90min"), "90 minutes"),
        (pd.offsets.MonthEnd(), "1 month"),
        (np.timedelta64(1, "Y"), "1 year"),
        (0.25, "0.25"),
        ("auto", None),
    ],
)
def test_spellings_of_a_step(step, name):
    assert MODEL.replace(step=step).step == name


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"times": [1, 2], "step": "fortnightish"}, "step must be"),
        ({"times": [1, 2], "step": 0}, "step must be"),
        ({"times": [1, 2], "step": "day"}, "the times are plain numbers"),
        ({"times": ["2024-01-01", "2024-01-02"], "step": 1}, "the times are dates"),
        ({"times": ["2024-01-01", "2024-01-02"], "step": "month"}, "closer than that"),
        ({"step": "day"}, "needs times"),
        ({"times": [0, 2**60], "step": 1}, "the limit"),
    ],
)
def test_a_step_that_cannot_hold_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        mk.Sequences([0.0, 1.0], **options)
