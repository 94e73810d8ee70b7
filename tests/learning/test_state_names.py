"""Names never land on the wrong states in silence."""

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
def test_a_plain_order_needs_no_word(emissions, family):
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
