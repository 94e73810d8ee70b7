"""What `emissions=` can say, and the errors for what has no meaning."""

import numpy as np
import pytest

import markovia as mk

RNG = np.random.default_rng(0)
TABLE = {
    "note": ["x"] * 60,
    "Wind speed": RNG.gamma(2, 1, 60),
    "angle": RNG.vonmises(0, 1, 60),
    "x": RNG.normal(size=60),
    "y": RNG.normal(size=60),
    "sky": RNG.choice(["clear", "grey"], 60).tolist(),
}


def shape_of(data, emissions):
    return mk.fit(data, 2, emissions, n_starts=1, max_iterations=1).model


def test_a_dict_picks_its_columns_from_a_table_and_so_does_the_model():
    choice = {"sky": None, ("x", "y"): "student_t", "wind_speed": mk.Weibull}
    model = shape_of(TABLE, choice)
    kinds = [type(part) for part in model.emissions.families.values()]
    assert kinds == [mk.Categorical, mk.StudentT, mk.Weibull]
    assert model == shape_of(TABLE, "sky=categorical, x + y = Student-t, wind_speed=weibull")
    assert model.log_likelihood(dict(reversed(TABLE.items()))) == model.log_likelihood(TABLE)


@pytest.mark.parametrize("keys", [(0, 1), ("speed", "turn")])
def test_a_dict_names_the_columns_of_an_array(keys):
    values = np.column_stack((TABLE["Wind speed"], TABLE["angle"]))
    parts = shape_of(values, dict(zip(keys, ("gamma", "vonmises"), strict=True))).emissions
    assert (type(parts[keys[0]]), type(parts[keys[1]])) == (mk.Gamma, mk.VonMises)


def test_options_shape_the_family():
    table = {name: TABLE[name] for name in ("y", "x")}
    family = shape_of(table, "autoregression(lags=3, x, shared_variance)").emissions
    assert (family.lag_slopes.shape, family.covariates, family.variances.shape) == (
        (2, 3),
        ("x",),
        (1,),
    )
    assert shape_of(
        table, "mixture(3, diagonal_gaussian)"
    ).emissions.components.variances.shape == (6, 2)
    assert shape_of(table, "mixture(2, regression(x))").covariates == ("x",)
    assert shape_of(table, mk.Mixture.using(n_components=4)).emissions.weights.shape == (2, 4)
    assert len(shape_of(RNG.poisson(1, (50, 3)), "zero_inflated(poisson)").emissions.families) == 3


@pytest.mark.parametrize(
    ("data", "emissions", "message"),
    [
        ([1, 2], "gama", "did you mean 'gamma'"),
        ([1, 2], "gamma(2)", "takes no options"),
        ([1, 2], "mixture(2, gamma", "brackets"),
        ([1, 2], "mixture(0)", "at least 1"),
        ([1, 2], "binomial", r"binomial\(10\)"),
        ([1, 12], "binomial(10)", "12 is more than 10.*step 1"),
        ([1, 2], "bernoulli", "2 is neither 0 nor 1"),
        ([1, 0], "gamma", r"step 1.*zero_inflated\(gamma\)"),
        ([1, -1], "zero_inflated(gamma)", "-1 is negative"),
        ([0.5, 1], "beta", "strictly between"),
        ([10, 180], "von_mises", "radians"),
        ([1, 2], "multinomial", "categorical"),
        (np.array([[1, 2.5]]), "multinomial", "2.5 is not a count"),
        ([1, 2], "regression", "needs covariates"),
        ({"y": [1, 2, 4], "x": [1, 1, 1]}, "regression(x)", "'x' never changes"),
        ("abab", "mixture(2, categorical)", "just a categorical"),
        ([0, 1], "zero_inflated(bernoulli)", "probability of its own"),
        ([1, 2, 4], "mixture(2, autoregression)", "cannot hold an autoregression"),
        (TABLE, {"angle": "gamma"}, "in column angle, .* is negative"),
        (mk.Sequences.from_table(TABLE, ["x", "y"]), "x=gaussian", "'y' is observed, but has no"),
        (np.array([[1, np.nan], [2, np.nan]]), "gamma", "column 1 is missing"),
    ],
)
def test_errors_say_why(data, emissions, message):
    with pytest.raises(ValueError, match=message):
        shape_of(data, emissions)


@pytest.mark.parametrize("name", ["binomial", "multinomial"])
def test_the_suggested_form_names_the_family(name):
    with pytest.raises(ValueError, match=rf"form '{name}\(10\)'"):
        mk.fit([1, 2, 3], 2, f"{name}(1, 2)")
