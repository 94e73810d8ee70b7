"""A default fit is safe on new data from the same source."""

import math

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linear_sum_assignment

import markovia as mk
from markovia.emissions.registry import FAMILIES
from markovia.sklearn import hmm as estimators
from markovia.transitions.registry import OPERATORS
from tests.learning.models import sticky

close = np.testing.assert_allclose
MEANS = [[0, 0], [9, 9], [18, 0]]
NORMAL = mk.Gaussian([0, 9, 18], 1)
TABLE = np.kron(np.eye(3), [0.5, 0.497, 0.003])
# Several have outcomes so rare that the data for the fit lacks them.
EMISSIONS = {
    "categorical": mk.Categorical(TABLE),
    "gaussian": mk.Gaussian(MEANS, 1),
    "diagonal_gaussian": mk.Gaussian(MEANS, 1),
    "spherical_gaussian": mk.Gaussian(MEANS, 1),
    "tied_gaussian": mk.Gaussian(MEANS, 1),
    "poisson": mk.Poisson([[0.002, 0.002], [20, 0.002], [90, 0.002]]),
    "bernoulli": mk.Bernoulli(np.kron(np.eye(3), [0.997] * 3) + 0.001),
    "binomial(40)": mk.Binomial([0.0001, 0.5, 0.9999], 40),
    "multinomial": mk.Multinomial(0.9997 * np.eye(3) + 0.0001, 5),
    "negative_binomial": mk.NegativeBinomial([0.002, 30, 400], 20),
    "exponential": mk.Exponential([1e4, 1, 1e-4]),
    "gamma": mk.Gamma([20, 20, 20], [1, 8, 60]),
    "log_normal": mk.LogNormal([0, 8, 16], 1),
    "weibull": mk.Weibull([6, 6, 6], [1, 8, 60]),
    "beta": mk.Beta([2, 90, 90], [90, 90, 2]),
    "von_mises": mk.VonMises([-2, 0, 2], 30),
    "student_t": mk.StudentT([0, 20, 40], 1, 4),
    "regression": mk.Regression([0, 20, 40], [1, -1, 2], 1, "x"),
    "autoregression": mk.Autoregression([0, 20, 40], [0.1, -0.1, 0.2], 1),
    "hamilton(1)": mk.Hamilton([0, 20, 40], [0.3], 1),
    "poisson ~ x": mk.GLM("poisson", [-6, 3, 5], [0.3, 0.2, -0.2], "~ x"),
    "categorical ~ x": mk.GLM("categorical", np.log(TABLE + 1e-9), np.zeros((3, 9)), "~ x"),
    "mixture(2)": mk.Mixture(np.full((3, 2), 0.5), mk.Gaussian([0, 4, 30, 34, 60, 64], 1)),
    "zero_inflated(gamma)": mk.ZeroInflated([0.002] * 3, mk.Gamma([20, 20, 20], [1, 8, 60])),
    "a=gaussian, b=poisson": mk.Independent({"a": NORMAL, "b": mk.Poisson([0.002] * 3)}),
}
TRANSITIONS = [
    "matrix",
    "sparse",
    "logit",
    "per_step(period=4)",
    "second_order",
    "order(3)",
    "durations",
    "durations(poisson)",
    "durations(table, longest=120)",
]


def test_every_family_and_kind_of_transitions_is_tried():
    assert set(FAMILIES) - {name.split("(")[0] for name in EMISSIONS} == {"log_densities"}
    # Continuous time needs visits, which the tests of multi-state models have.
    assert set(OPERATORS) - {name.split("(")[0] for name in TRANSITIONS} == {"continuous"}


def drawn(truth, lengths, seed, has_covariate):
    covariates = {"x": np.random.default_rng(seed).normal(size=np.sum(lengths))}
    return truth.sample(lengths, seed, covariates=covariates if has_covariate else None)


def assert_safe(model, data, states, first=0):
    """Finite scores, and first steps as accurate as later ones to 3 points."""
    assert np.isfinite(model.log_likelihoods(data, unknown="rare")).all()
    decoded = model.decode(data, unknown="rare").indices
    table = np.bincount(decoded * 3 + states, minlength=9).reshape(3, 3)
    is_right = (linear_sum_assignment(table, maximize=True)[1][decoded] == states).reshape(-1, 12)
    assert is_right[:, first + 1 :].mean() > 0.9
    assert is_right[:, first].mean() > is_right[:, first + 1 :].mean() - 0.03


@pytest.mark.parametrize(
    ("emissions", "transitions"),
    [*((each, None) for each in EMISSIONS), *(("gaussian", each) for each in TRANSITIONS)],
)
def test_new_sequences_may_begin_in_any_state(emissions, transitions):
    truth = sticky(EMISSIONS[emissions])
    has_covariate = bool(truth.covariates) or transitions == "logit"
    past, new = drawn(truth, 400, 1, has_covariate), drawn(truth, [12] * 600, 2, has_covariate)
    model = mk.fit(past.data, 3, emissions, transitions=transitions).model
    # An autoregression is given its first observation, which so says nothing of the state.
    assert_safe(model, new.data, new.indices, first=model.emissions.lags)


def test_new_log_densities_may_begin_in_any_state():
    past, new = (sticky(NORMAL).sample(lengths, 0) for lengths in (400, [12] * 600))
    old, table = (NORMAL.log_density(each.observations[:, None]) for each in (past, new))
    model = mk.fit(old, 3, "log_densities").model
    assert_safe(model, mk.Sequences(table, new.data.lengths), new.indices)


def test_july_days_are_warm():
    days = mk.read("example:seattle-weather", columns="temp_max", sort_by="date")
    model = mk.fit(days, states=["cold", "mild", "warm"]).model
    assert model.decode([25, 24, 23.9, 25, 22]).states.tolist() == ["warm"] * 5
    close(model.forecast([25.0]).mean, 24, atol=0.5)


@pytest.mark.parametrize("seed", range(6))
def test_held_out_sequences_choose_the_true_number_of_states(seed):
    truth = sticky(mk.Gaussian([0, 20, 40], 1))
    past, new = truth.sample(500, seed).data, truth.sample([100] * 5, 100 + seed).data
    assert mk.select(past, range(1, 5), held_out=new).n_states == 3


@pytest.mark.parametrize("prior", ["auto", mk.Prior(start=1, transitions=1, emissions=1)])
@pytest.mark.parametrize(
    "family",
    [
        "poisson",
        "negative_binomial",
        "bernoulli",
        "binomial(3)",
        "multinomial",
        "zero_inflated(poisson)",
    ],
)
def test_a_count_that_was_always_0_may_become_1(family, prior):
    counts = np.column_stack((np.random.default_rng(0).integers(2, size=(200, 2)), np.zeros(200)))
    model = mk.fit(counts, 2, family, prior=prior, n_starts=2).model
    assert -30 < model.log_likelihood(np.array([[1, 1, 1]])) < -3


def test_a_large_alphabet_leaves_nothing_impossible():
    truth = sticky(mk.Categorical(np.random.default_rng(0).dirichlet(np.full(500, 0.2), 6)))
    past, new = truth.sample(3000, 0).data, truth.sample([50] * 20, 1).data
    model = mk.fit(past, 6, symbols=range(500), n_starts=3).model
    assert np.isfinite(model.log_likelihoods(new)).all()
    assert np.isfinite(model.decode(new).log_probability)


def test_known_states_leave_nothing_impossible_but_what_is_forbidden():
    data = mk.Sequences(list("aabbc"), known_states=[0, 0, 1, 1, 2])
    model = mk.fit(data, transitions="left_to_right").model
    assert ((model.transitions > 0) == (np.eye(3) + np.eye(3, k=1))).all()
    assert model.start.tolist() == [1, 0, 0]
    assert model.emissions.probabilities.all()


def logs(count):
    rng = np.random.default_rng(0)
    middles = (rng.choice(["read", "write"], rng.integers(3, 9)).tolist() for _ in range(count))
    return [["login", *middle, "logout"] for middle in middles]


def test_unseen_symbols_score_far_below_usual_ones():
    past = logs(100)
    model, odd = mk.fit(past, 3).model, ["login", "sudo", "wipe", "copy", "logout"]
    rare = model.log_likelihood(odd, unknown="rare")
    assert rare < model.log_likelihoods(past).min() - 10
    # Each is charged half an occurrence, in an alphabet of five.
    charge = math.log(0.5 / (sum(map(len, past)) + 2.5))
    close(rare, model.log_likelihood(odd, unknown="missing") + 3 * charge)
    stream = mk.Stream(model, unknown="rare")
    for symbol in odd:
        stream.update(symbol)
    close(stream.log_likelihood, rare)


def test_rare_is_saved_and_has_a_default(tmp_path):
    by_hand = mk.HMM([1], [[1]], mk.Categorical([[0.75, 0.25]], "ab"))
    close(by_hand.log_likelihood("z", unknown="rare"), math.log(0.25 / 100))
    mk.save(by_hand.replace(emissions=by_hand.emissions.replace(rare=1e-6)), tmp_path / "m.json")
    close(mk.load(tmp_path / "m.json").log_likelihood("z", unknown="rare"), math.log(1e-6))


def test_an_alphabet_is_declared_by_argument_or_by_levels():
    levels = pd.Series(pd.Categorical(list("aab"), list("abc")), name="event")
    for data, options in [(list("aab"), {"symbols": "abc"}), (levels, {}), (levels.to_frame(), {})]:
        family = mk.fit(data, 1, **options).model.emissions
        assert family.symbols == ("a", "b", "c")
        close(family.probabilities, (np.array([[2, 1, 0]]) + 0.1 / 3) / 3.1)
    with pytest.raises(ValueError, match="unknown symbol 'b' at step 2"):
        mk.fit(list("aab"), 1, symbols=["a", "c"])
    with pytest.raises(ValueError, match="alphabet of the family categorical"):
        mk.fit([1, 2], 1, "poisson", symbols=[1, 2])


@pytest.mark.parametrize(
    "emissions", [None, "student_t", "autoregression", "a=gaussian, setpoint=gamma, b=gaussian"]
)
def test_a_constant_column_is_left_out_by_name(emissions):
    a, b = sticky(mk.Gaussian([[0, 0], [4, 4]], 1)).sample(200, 0).observations.T
    table = pd.DataFrame({"a": a, "setpoint": 1480.0, "b": b})
    with pytest.warns(mk.FitWarning, match="'setpoint' are constant"):
        model = mk.fit(table, 2, emissions).model
    assert model.columns == ("a", "b")
    changed = table.assign(setpoint=np.where(table.index == 10, 1481, 1480.0))
    for new in (changed, changed.to_numpy(), changed[["b", "a"]]):
        close(model.step_log_likelihoods(new), model.step_log_likelihoods(table))


def test_a_backtest_is_not_sure_of_the_past():
    """The first fit has never seen the high state go back to the low one."""
    counts = [1, 0, 2, 1] * 5 + [20, 22, 19, 21] * 5 + [1, 2]
    scores = mk.walk_forward(counts, 2, "poisson", first=40).step_log_likelihoods
    close(scores[40], math.log(0.05 / 19.1) - 1, atol=0.01)


@pytest.mark.parametrize("kind", [estimators.GaussianHMM, estimators.PoissonHMM])
def test_the_estimators_have_the_same_default(kind):
    X = np.array([1, 0, 2, 1] * 5 + [20, 22, 19, 21] * 5)[:, None]
    close(kind(2, random_state=0).fit(X).startprob_, [0.75, 0.25], atol=1e-6)
    close(kind(2, random_state=0, prior=None).fit(X).startprob_, [1, 0], atol=1e-6)
    with pytest.raises(ValueError, match="prior must be"):
        kind(2, prior="none").fit(X)


@pytest.mark.parametrize("family", ["poisson", "negative_binomial", "gamma", "diagonal_gaussian"])
def test_a_column_that_one_state_never_showed_is_like_the_rest_of_the_data(family):
    rng, states = np.random.default_rng(0), np.tile(np.repeat([0, 1], 30), 10)
    whole = np.column_stack((1 + rng.poisson(3 + 60 * states), rng.poisson(50, 600))) * 1.0
    fit = mk.fit(np.where(np.outer(states == 0, [0, 1]), np.nan, whole), 2, family)
    assert (fit.model.decode(whole).indices == states).all()
    assert not fit.warnings


def test_a_flag_that_was_always_false_may_become_true():
    assert np.isfinite(mk.fit(np.zeros(20, bool), 1).model.log_likelihood([True]))


def test_a_column_may_be_constant_up_to_rounding_or_but_for_weights_of_0():
    x = np.random.default_rng(0).normal(size=40)
    assert mk.fit(np.column_stack((x, x + 0.3 - x)), 1).model.left_out == (1,)
    data = mk.Sequences(np.column_stack((x, np.arange(40) // 20)), [20, 20], weights=[1, 0])
    assert mk.fit(data, 1).model.left_out == (1,)
