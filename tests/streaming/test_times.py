"""In a stream an absent row is a missing step: everything equals what blank rows give."""

import datetime
import pickle
import tracemalloc
import warnings
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

import markovia as mk
from markovia.streaming import recent
from markovia.streaming.watched import Watched
from tests.out_of_core.models import MODELS, assert_same, drawn

pytestmark = pytest.mark.filterwarnings("ignore::markovia.ReadingNote")
MODEL = MODELS["gaussian"]
STEPS = {"s": "1 second", "10min": "10 minutes", "h": "1 hour", "D": "1 day", "W": "1 week"}
STEPS |= {"B": "1 trading day", "MS": "1 month", "QS": "1 quarter", "YS": "1 year", "5": "5"}


def joined(stream, updates):
    """The filters, surprises, smoothed rows and path, with those that are pending."""
    filtered, surprises, smoothed, decided = zip(*updates, strict=True)
    pending = stream.pending()
    smoothed, decided = [*smoothed, pending.smoothed], [*decided, pending.decided]
    return np.vstack(filtered), np.hstack(surprises), np.vstack(smoothed), np.hstack(decided)


def assert_as_blank(stream, updates, data, kept):
    values = np.where(kept.reshape(-1, *[1] * (data.values.ndim - 1)), data.values, None)
    blank = mk.Stream(stream.model, stream.lag, decode=True)
    update = blank.extend(data.replace(values=values.astype(data.values.dtype)))
    for actual, expected in zip(joined(stream, updates), joined(blank, [update]), strict=True):
        np.testing.assert_allclose(actual, expected[kept], 1e-9, 1e-9)
    assert stream.n_steps == len(kept)
    assert stream.log_likelihood == pytest.approx(blank.log_likelihood, 1e-10)
    assert sum(len(u.smoothed) for u in updates) == kept[: len(update.smoothed)].sum()
    assert sum(len(u.decided) for u in updates) >= kept[: len(update.decided)].sum()
    return blank


def saved_and_resumed(stream, path):
    mk.save(Watched.of({"a": stream}), path)
    return pickle.loads(pickle.dumps(mk.load(path).resumed("error")["a"]))


@pytest.mark.parametrize("by_row", [True, False])
@pytest.mark.parametrize("frequency", STEPS)
def test_deleted_rows_of_each_frequency_are_blank_rows(frequency, by_row):
    rng, data = np.random.default_rng(list(frequency.encode())), drawn(MODEL, [180])
    is_number = frequency == "5"
    times = np.arange(180) * 5 if is_number else pd.date_range("2001", periods=180, freq=frequency)
    kept = rng.random(180) > (0 if frequency == "B" else 0.2)  # Single days would be holidays.
    kept[:8], kept[60:75], kept[-1] = True, False, True
    values, times, stream = data.values[kept], times[kept], mk.Stream(MODEL, 3, decode=True)
    if by_row:
        updates = [stream.update(x, time=time) for x, time in zip(values, times, strict=True)]
    else:
        cuts = np.unique([0, 1, *rng.integers(0, len(values), 40), len(values)])
        batch = (lambda x, t: mk.Sequences(x, times=t)) if is_number else pd.Series
        updates = [stream.extend(batch(values[a:b], times[a:b])) for a, b in pairwise(cuts)]
    assert stream.step == STEPS[frequency] and stream.time == times[-1]
    assert_as_blank(stream, updates, data, kept)


@pytest.mark.parametrize("kind", MODELS)
def test_every_kind_of_model_sees_short_and_long_gaps(kind, tmp_path, monkeypatch):
    monkeypatch.setattr("markovia.streaming.stream.MAX_CELLS", 3000)
    model, kept = MODELS[kind], np.random.default_rng(1).random(2600) > 0.3
    kept[20:1200] = kept[1230:2570] = False
    kept[0] = kept[-3:] = True
    data, rows = drawn(model, [2600]), np.flatnonzero(kept)
    held = rows[rows.searchsorted(np.arange(2600), "right") - 1]
    data = data.replace(covariates={n: c[held] for n, c in data.covariates.items()})
    stream, updates = mk.Stream(model, 4, decode=True, step=1), []
    after_gap = int(rows.searchsorted(1200))
    for start, stop in pairwise([0, 1, 5, after_gap, after_gap + 1, len(rows) - 4, len(rows)]):
        stream, at = saved_and_resumed(stream, tmp_path / "state.json"), rows[start:stop]
        covariates = {name: column[at] for name, column in data.covariates.items()}
        updates.append(stream.extend(mk.Sequences(data.values[at], None, covariates, times=at)))
    blank, coming = assert_as_blank(stream, updates, data, kept), dict.fromkeys(model.covariates, 1)
    forecasts = (each.forecast(2, covariates=coming) for each in (stream, blank))
    np.testing.assert_allclose(*(each.state_probabilities for each in forecasts), 1e-9, 1e-12)


def test_a_huge_gap_takes_no_memory_and_loses_no_path():
    wear = mk.HMM(0, [[0.75, 0.25], [0, 1]], mk.Categorical([[0.5, 0.5], [0, 1]]))
    stream = mk.Stream(wear, lag=5, decode=True, step=1)
    for time in 0, 1, 2, 5:
        stream.update(1, time=time)
    tracemalloc.start()
    update = stream.update(0, time=10**9)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e6 and stream.n_steps == 10**9 + 1
    assert stream.log_likelihood == pytest.approx(1e9 * np.log(0.75) + 5 * np.log(0.5), 1e-13)
    assert update.decided.tolist() == [0] * 4 and len(update.smoothed) == 3


@pytest.mark.parametrize(
    "form",
    [
        lambda time: time,
        lambda time: time.to_pydatetime(),
        lambda time: time.date(),
        lambda time: time.to_datetime64(),
        lambda time: time.as_unit("ns").to_datetime64(),
        lambda time: time.isoformat(),
        lambda time: time.strftime("%Y-%m"),
        lambda time: time.to_period("M"),
        lambda time: time.tz_localize("Europe/Paris"),
        lambda time: time.tz_localize("Europe/Paris").to_pydatetime(),
        lambda time: time.tz_localize("Europe/Paris").isoformat(),
        lambda time: time - pd.Timestamp("2020"),
        lambda time: time.month / 4,
    ],
)
def test_each_form_of_a_time(form, tmp_path):
    stream = mk.Stream(MODEL)
    for month in 1, 2, 3, 4, 7, 8, 10:
        stream.update(1.0, time=form(pd.Timestamp(2024, month, 1)))
        stream = saved_and_resumed(stream, tmp_path / "state.json") if month == 7 else stream
    assert stream.n_steps == 10


def test_the_step_is_stated_or_the_models_or_inferred():
    frame = pd.DataFrame({"x": 1.0}, pd.to_datetime(["2024-01-01", "2024-03-01", "2024-05-01"]))
    monthly = MODEL.replace(step="month")
    cases = (MODEL, "auto", 3), (monthly, "auto", 5), (monthly, "row", 3), (monthly, "day", 122)
    for model, step, n_steps in cases:
        by_row, at_once = mk.Stream(model, step=step), mk.Stream(model, step=step)
        for _, row in frame.iterrows():
            by_row.update(row)
        assert len(at_once.extend(frame).surprise) == 3
        assert by_row.n_steps == at_once.n_steps == n_steps
    stream = mk.Stream(MODEL)
    stream.extend(mk.Sequences(np.ones(200), times=np.arange(200)))
    stream.extend(mk.Sequences(np.ones(300), times=np.arange(201, 801, 2)))
    assert (stream.step, stream.n_steps) == ("1", 800)
    with pytest.raises(ValueError, match="model's step is 1 month, but most rows are closer"):
        mk.Stream(monthly).extend(pd.Series(0.0, pd.date_range("2001", periods=20)))
    with pytest.raises(ValueError, match="step is 1 day, but the times are plain numbers"):
        mk.Stream(MODEL, step="day").update(1.0, time=3)


def test_irregular_events_and_trading_days_are_consecutive():
    events = np.random.default_rng(0).exponential(size=150).cumsum()
    days = pd.bdate_range("2024-01-05", periods=151).delete(30)  # From a Friday, with a holiday.
    for times, step in (events, "row"), (days, "1 trading day"):
        stream = mk.Stream(MODEL)
        for time in times:
            stream.update(1.0, time=time)
        assert (stream.step, stream.n_steps) == (step, 150)


def test_only_the_first_gap_is_noted():
    stream, times = mk.Stream(MODEL), pd.date_range("2024", periods=40).delete([9, 10, 22, 35])
    with warnings.catch_warnings(record=True, action="always") as notes:
        for start in range(0, 36, 6):
            stream.extend(pd.Series(1.0, times[start : start + 6]))
    assert len(notes) == 1 and "first after 2024-01-09" in str(notes[0].message)
    late = mk.Stream(MODEL)
    with pytest.warns(mk.ReadingNote, match="step of '1' only now"):
        for time in 0, 5, 6, 7, 8:
            late.update(1.0, time=time)


def test_equal_times_a_clock_change_and_rows_without_a_time():
    night = pd.date_range("2024-10-27", periods=30, freq="10min", tz="Europe/Paris")
    for times in night, night.tz_localize(None), [1, 2, 2, 3] + [4] * 26:
        stream = mk.Stream(MODEL)
        for time in times:
            stream.update(1.0, time=time)
        assert stream.n_steps == 30
    stream = mk.Stream(MODEL, step=1)
    for time in 0, None, 2, None, 6:
        stream.update(1.0, time=time)
    assert stream.n_steps == 7


def test_a_refused_row_changes_nothing():
    stream = mk.Stream(MODELS["seasons"], 2, True, step="minute")
    stream.update(1.0, time="2024-05-01 10:00"), stream.update(1.0, time="2024-05-01 10:03")
    before = stream.state()
    for value, time, message in (
        (1.0, "2024-05-01 10:02", "10:02 is before the last, 2024-05-01 10:03, at step 4"),
        (1.0, 7, "is a number, but the last was a date"),
        (1.0, "2024-05-01 10:04Z", "with a time zone, but the last was a date"),
        (1.0, datetime.date(2250, 1, 1), "one by one.*step='row'"),
        (np.inf, "2024-05-01 10:09", "not a finite number at step 9"),
        *((1.0, bad, "a time must be") for bad in ("soon", np.nan, pd.NaT, [1, 2])),
    ):
        with pytest.raises(ValueError, match=message):
            stream.update(value, time=time)
        assert stream.state() == before


def test_a_forecast_gets_the_last_time(monkeypatch, tmp_path):
    monkeypatch.setattr(recent, "forecast_from", lambda model, past, *others: past)
    stream, times = mk.Stream(MODELS["lags"]), pd.date_range("2024", periods=9, tz="Asia/Tokyo")
    stream.extend(pd.Series(1.0, times))
    past = saved_and_resumed(stream, tmp_path / "state.json").forecast()
    assert past.times[-1] == np.datetime64("2024-01-08T15:00")
    assert (past.step, str(past.time_zone)) == ("1 day", "Asia/Tokyo")


@pytest.mark.parametrize("wrong", ["text", 1.5, [], {}, [None] * 9, np.zeros((2, 2))])
def test_wrong_types_in_a_saved_state(wrong):
    stream = mk.Stream(MODELS["lags"], 2, True)
    stream.extend(pd.Series(1.0, pd.date_range("2024", periods=9).delete(7)))
    state = stream.state()
    memories = [[*state.memory[:at], wrong, *state.memory[at + 1 :]] for at in range(7)]
    for key in "times", "dtype", "zone", "n_steps":
        memories.append([*state.memory[:4], state.memory[4] | {key: wrong}, *state.memory[5:]])
    changes = [{name: wrong} for name in ("model", "lag", "decode", "n_steps", "memory")]
    for change in changes + [{"memory": memory} for memory in memories]:
        with pytest.raises(ValueError):
            mk.Stream.resume(state.replace(**change))


@pytest.mark.parametrize("kind", ["counts", "seasons", "lags"])
def test_online_em_learns_what_blank_rows_teach(kind):
    model, kept = MODELS[kind].replace(step="hour"), np.random.default_rng(0).random(400) > 0.3
    kept[0] = kept[-1] = True
    blank = pd.Series(drawn(model, [400]).values, pd.date_range("2024", periods=400, freq="h"))
    blank, rows = blank.where(kept), np.flatnonzero(kept)
    learner, twin = mk.OnlineEM(model), mk.OnlineEM(model)
    for start, stop in pairwise([0, *rows[[0, 1, 3, 50, 51, 53, 200, -1]] + 1]):
        learner.update(blank[start:stop][kept[start:stop]]), twin.update(blank.values[start:stop])
    assert_same(learner.model, twin.model)
    assert (learner.model.step, learner.n_steps) == ("1 hour", 400)
    with pytest.raises(ValueError, match="is before the last"):
        learner.update(blank[:5])


def test_online_em_goes_on_learning_after_a_huge_gap():
    truth = mk.HMM([1, 0], [[0.95, 0.05], [0.1, 0.9]], mk.Gaussian([0, 6], 1))
    learner = mk.OnlineEM(truth.replace(transitions=np.full((2, 2), 0.5)))
    times = np.r_[0:200, 10**9 : 10**9 + 4800].reshape(25, 200)
    for values, at in zip(drawn(truth, [5000]).values.reshape(25, 200), times, strict=True):
        model = learner.update(mk.Sequences(values, times=at))
    np.testing.assert_allclose(model.transitions, truth.transitions, atol=0.03)
    assert model.step == "1"


def test_numbers_stand_for_dates_if_the_step_is_known():
    for step, last in ("month", 202412), ("week", 202452):
        stream = mk.Stream(MODEL.replace(step=step))
        for time in last - 1, last, 202501, 202503:
            stream.update(1.0, time=time)
        assert stream.n_steps == 5
