"""Label switching: a name is never silently given to the wrong state."""

import pickle

import numpy as np
import pandas as pd
import pytest

import markovia as mk
from tests.learning.models import sticky

RETURNS = sticky(mk.Gaussian([0.1, -0.1], [0.4, 4])).sample(1500, 0).observations
PUMP = pd.DataFrame(
    sticky(mk.Gaussian([[5, 1], [3, 4]], 0.2)).sample(400, 0).observations,
    columns=["pressure", "vibration"],
)
ROLLS = sticky(mk.Categorical([[0.5, 0.5], [0.05, 0.95]], ["heads", "tails"])).sample(900, 0).data


def test_the_calm_state_of_the_sp500(reference_data):
    returns = pd.read_csv(reference_data / "sp500.csv")["return_pct"]
    with pytest.raises(mk.StateOrderError, match="order_by"):
        mk.fit(returns, states=["calm", "turbulent"])
    model = mk.fit(returns, states=["calm", "turbulent"], order_by="variance").model
    assert model.emissions.variances[1] > 4 * model.emissions.variances[0]


@pytest.mark.parametrize("data", [RETURNS, PUMP, ROLLS])
def test_an_unclear_order_is_an_error_that_shows_the_states_and_carries_the_fit(data):
    with pytest.raises(mk.StateOrderError, match="'normal', 'fault'") as caught:
        mk.fit(data, states=["normal", "fault"])
    error = pickle.loads(pickle.dumps(caught.value))
    assert error.fit.model == mk.fit(data, 2).model
    assert str(error.fit.model.emissions.tables((0, 1), error.fit.model.columns)[0]) in str(error)


@pytest.mark.parametrize(
    ("order_by", "first"),
    [
        ("vibration", 5),
        ("Vibration", 5),
        ("-pressure", 5),
        ("pressure descending", 5),
        ("descending", 5),
        ("mean(vibration)", 5),
        ("mean", 3),
        ("pressure", 3),
    ],
)
def test_order_by_a_column(order_by, first):
    model = mk.fit(PUMP, states=["normal", "fault"], order_by=order_by).model
    assert model.states == ("normal", "fault")
    assert model.emissions.means[0, 0] == pytest.approx(first, abs=0.2)


@pytest.mark.parametrize("family", ["gaussian", "student_t", "autoregression", "mixture(2)"])
def test_order_by_variance(family):
    model = mk.fit(RETURNS, 2, family, order_by="variance").model
    is_second = model.decode(RETURNS).indices == 1
    assert RETURNS[is_second].var() > 4 * RETURNS[~is_second].var()


def test_order_by_a_symbol():
    model = mk.fit(ROLLS, states=["loaded", "fair"], order_by="heads").model
    np.testing.assert_allclose(model.emissions.probabilities[:, 0], [0.05, 0.5], atol=0.1)


@pytest.mark.parametrize(
    ("emissions", "family"),
    [
        ("poisson", mk.Poisson([0.1, 0.9])),
        ("exponential", mk.Exponential([1, 0.01])),
        ("gaussian", mk.Gaussian([0, 10], [4, 1])),
        ("gaussian", mk.Gaussian([[0, 0], [5, 9]], 1)),
    ],
)
def test_a_clear_order_needs_no_order_by(emissions, family):
    drawn = sticky(family).sample(1000, 0)
    model = mk.fit(drawn.data, emissions=emissions, states=["low", "high"]).model
    assert (model.decode(drawn.data).indices == drawn.indices).mean() > 0.7


def test_states_that_no_constraint_tells_apart_are_put_in_order():
    data = np.random.default_rng(0).normal(np.repeat([5, 10, 0, 5, 0, 10], 30))
    known = np.where(np.arange(180) < 5, "middle", None)
    for seed in range(4):
        partly = mk.Sequences(data, known_states=known)
        model = mk.fit(partly, states=["low", "middle", "high"], seed=seed).model
        np.testing.assert_allclose(model.emissions.means, [0, 5, 10], atol=0.5)


def test_a_backtest_and_a_selection_take_the_order():
    options = {"states": ["normal", "fault"], "order_by": "vibration"}
    models = (
        *mk.walk_forward(PUMP, first=200, every=100, **options).models,
        mk.select(PUMP, [2], **options).best.model,
    )
    assert all(model.emissions.means[0, 0] > 4 for model in models)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (PUMP, {"order_by": "presure"}, "did you mean 'pressure'"),
        (ROLLS, {"order_by": "mean"}, "no mean or variance"),
        (
            np.arange(40.5),
            {"order_by": "-mean", "transitions": "left_to_right"},
            "cannot be follow",
        ),
        (RETURNS, {"order_by": "mean", "initial": sticky(mk.Gaussian([0, 1], 1))}, "no meaning"),
    ],
)
def test_an_order_that_cannot_be_followed_is_refused(data, options, message):
    with pytest.raises(ValueError, match=message):
        mk.fit(data + 0.5 if isinstance(data, np.ndarray) else data, 2, **options)


REGIME = np.tile(np.repeat([0, 1], 30), 10)
NOISE = np.random.default_rng(0).normal(size=600)


@pytest.mark.parametrize(
    "options",
    [
        {"start": [0.4, 0.6]},
        {"start": [0.4, 0.6], "order_by": "mean"},
        {"prior": mk.Prior(transitions=[[9, 1], [2, 8]])},
        {"prior": mk.Prior(start=[1, 2])},
    ],
)
def test_a_slight_preference_does_not_decide_the_names(options):
    fit = mk.fit(8 * REGIME + NOISE, states=["low", "high"], **options)
    np.testing.assert_allclose(fit.model.emissions.means, [0, 8], atol=0.2)
    assert fit.converged
    assert "start" not in options or fit.model.start.tolist() == [0.4, 0.6]


def test_a_start_that_many_sequences_bear_out_decides_them():
    units = list((8 - 8 * REGIME + NOISE).reshape(10, 60))
    model = mk.fit(units, states=["new", "worn"], start=[0.9, 0.1]).model
    np.testing.assert_allclose(model.emissions.means, [8, 0], atol=0.2)


def test_a_cycle_does_not_say_where_it_begins():
    ring, names = np.eye(3) + np.roll(np.eye(3), 1, axis=1), ["empty", "half", "full"]
    rising = np.tile(np.repeat([5, 10, 0], 20), 10) + NOISE
    for seed in range(3):
        model = mk.fit(rising, states=names, allowed=ring, seed=seed).model
        np.testing.assert_allclose(model.emissions.means, [0, 5, 10], atol=0.3)
    with pytest.raises(mk.StateOrderError):
        mk.fit(rising[::-1], states=names, allowed=ring)


def test_a_column_of_text_may_be_what_separates_the_states():
    table = {"pressure": 100 - 0.8 * REGIME + NOISE, "log": np.array(["ok", "error"])[REGIME]}
    options = {"emissions": "pressure=gaussian, log=categorical", "states": ["normal", "fault"]}
    with pytest.raises(mk.StateOrderError, match="'error'"):
        mk.fit(table, **options)
    assert (mk.fit(table, order_by="error", **options).model.decode(table).indices == REGIME).all()


def test_counts_may_differ_in_their_spread_and_codes_are_not_magnitudes():
    rng = np.random.default_rng(0)
    counts = np.where(REGIME, rng.negative_binomial(0.7, 0.7 / 20.7, 600), rng.poisson(22, 600))
    rolls = np.where(REGIME * (rng.random(600) < 0.6), 1, rng.integers(1, 7, 600))
    for data, family in [(counts, "negative_binomial"), (rolls, "categorical")]:
        with pytest.raises(mk.StateOrderError):
            mk.fit(data, emissions=family, states=["usual", "odd"])


@pytest.mark.parametrize(
    ("family", "data"),
    [
        ("zero_inflated(poisson)", REGIME * (10 + 2 * NOISE).round()),
        ("log_normal", np.exp(10 * REGIME + 2 * NOISE)),
        ("gaussian", 10 * REGIME + NOISE * np.where(REGIME, 0.5, 3)),
    ],
)
def test_names_follow_the_means_not_the_first_parameter(family, data):
    model = mk.fit(data, emissions=family, states=["low", "high"]).model
    assert (model.decode(data).indices == REGIME).mean() > 0.98


def test_positions_count_a_column_that_is_left_out():
    data = np.column_stack((np.full(600, 1480.0), 5 * REGIME + NOISE, NOISE[::-1] - 5 * REGIME))
    assert mk.fit(data, 2, order_by=1).model.emissions.means[0, 0] < 1
    assert mk.fit(data, 2, order_by=2).model.emissions.means[0, 0] > 4
    with pytest.raises(ValueError, match="share one variance"):
        mk.fit(data, 2, "tied_gaussian", order_by="variance")
