"""Data and arguments as users bring them give the plain form's result, or a clear error."""

import collections
import decimal
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import markovia as mk

MATRIX = [[0.9, 0.1], [0.2, 0.8]]
LETTERS = mk.HMM([0.5, 0.5], MATRIX, mk.Categorical([[0.7, 0.3], [0.1, 0.9]], "ab"), "xy")
LEVELS = mk.HMM([0.5, 0.5], MATRIX, mk.Gaussian([0, 3], variances=[1, 2]))
FRAME = pd.DataFrame({"u": [0.0, 1.0, 3.5], "v": [9.0, 7.0, 2.0]})


@pytest.mark.parametrize(
    ("model", "awkward", "plain"),
    [
        (LETTERS, ["a", pd.NA, "b"], ["a", None, "b"]),
        (LETTERS, np.array(["a", "b"], ">U1"), "ab"),
        (LETTERS, pd.Series([["a", "b"], ["b"]], [7, 3]), [["a", "b"], ["b"]]),
        (LETTERS, pl.Series([["a", "b"], ["b", "b"]]), [["a", "b"], ["b", "b"]]),
        (LEVELS, [1, pd.NA, decimal.Decimal("2.5"), np.True_], [1, None, 2.5, 1]),
        (LEVELS, collections.deque([1, 2]), [1, 2]),
        (LEVELS, np.ma.array([1, 2], mask=[True, False]), [None, 2]),
        (LEVELS, np.array([np.ones(2), np.zeros(1)], object), [[1, 1], [0]]),
        (LEVELS, mk.Sequences([[1, 2], [3]]), [[1, 2], [3]]),
        (LEVELS, mk.Sequences([np.ones(2), np.zeros(2)]), [[1, 1], [0, 0]]),
        (LEVELS, mk.Sequences([[1, 2], [3, 4]], weights=[1, 2]), [[1, 2], [3, 4], [3, 4]]),
    ],
)
def test_data_scores_as_its_plain_form(model, awkward, plain):
    assert model.log_likelihood(awkward) == pytest.approx(model.log_likelihood(plain))


def test_lists_of_sequences_take_lists_of_states_and_covariates():
    data = mk.Sequences([[1, 2], [3, 4]], None, {"w": [[5, 6], [7, 8]]}, [["x", "y"], ["y", "y"]])
    assert (data.lengths.tolist(), data.known_states.tolist()) == ([2, 2], list("xyyy"))
    assert data.covariates["w"].tolist() == [5, 6, 7, 8]
    for given in ([[5, 6], [7]], [{"x0": [5, 6]}, pd.DataFrame({"x0": [7]})]):
        assert mk.Sequences([[1, 2], [3]], None, given).covariates["x0"].tolist() == [5, 6, 7]


@pytest.mark.parametrize("make", [pd.DataFrame, pl.from_pandas, dict])
def test_a_table_in_sequences_keeps_its_names(make):
    family = mk.Gaussian([[0, 9], [3, 2]], variances=1)
    model = mk.HMM([0.5, 0.5], MATRIX, family, columns=["u", "v"])
    swapped = mk.Sequences(make(FRAME[["v", "u"]]), [3])
    assert model.log_likelihood(swapped) == model.log_likelihood(FRAME.to_numpy())
    assert list(mk.Sequences(FRAME.u, covariates=FRAME.v).covariates) == ["v"]


def test_a_pandas_index_can_group_and_sort():
    frame = FRAME.assign(site=list("bab"), day=[2, 1, 1]).set_index(["site", "day"])
    data = mk.Sequences.from_table(frame, "u", by="site", sort_by="day")
    assert (data.values.tolist(), data.lengths.tolist()) == ([3.5, 0, 1], [2, 1])


def test_labelled_parameters_are_matched_to_the_states():
    named = {"y": {"b": 0.9, "a": 0.1}, "x": {"a": 0.7, "b": 0.3}}
    for table in (named, pd.DataFrame(named).T):
        assert LETTERS.replace(emissions=mk.Categorical(table, "ab")) == LETTERS
        assert mk.Categorical(table).symbols == ("b", "a")
        assert mk.HMM([1, 0], MATRIX, mk.Categorical(table)).states == ("y", "x")
    first, second = pd.Series({"y": 2, "x": 1}), pd.Series({"x": 3, "y": 4})
    for family, count in ((mk.Poisson, 1), (mk.Gaussian, 2), (mk.Gamma, 2)):
        model = LETTERS.replace(emissions=family(*[first, second][:count]))
        assert model.emissions == family(*[[1, 2], [3, 4]][:count])
    assert (
        mk.Gaussian(FRAME, FRAME[["v", "u"]] + 1).variances.tolist() == (FRAME + 1).values.tolist()
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mk.fit("data.csv", 2), "names a file"),
        (lambda: mk.fit(Path("data"), 2), "names a file"),
        (lambda: mk.fit(np.linspace(0, 1, 90).reshape(3, 30), 2), r"list\(data\)"),
        (lambda: mk.fit([*np.linspace(0, 1, 30), "?"], 2), "'\\?' is not a number at step 30"),
        (lambda: mk.fit(np.linspace(0, 1, 30).astype(str), 2), "is not a number"),
        (lambda: mk.fit(pd.date_range("2020", periods=9), 2), "is not a number"),
        (lambda: mk.fit(FRAME.assign(u=list("abc")), 2), "give each a family"),
        (lambda: mk.fit(FRAME, 2, prior=1), "Prior"),
        (lambda: mk.fit(FRAME, 2, tolerance="small"), "tolerance"),
        (lambda: mk.fit(pd.DataFrame({"u": pd.date_range("2020", periods=3)}), 2), "from_table"),
        (lambda: mk.fit(mk.Sequences(FRAME.u, known_states=[0, -1, 1]), 2), "3 known states"),
        (lambda: LETTERS.log_likelihood(["a", ["b"]]), "single value"),
        (lambda: LEVELS.log_likelihood(np.array([1, 2], "M8[ns]")), "not a number"),
        (lambda: LEVELS.log_likelihood([{"u": 1}, {"u": 2}]), "records"),
        (lambda: LEVELS.sample(3, seed=1.5), "seed"),
        (lambda: LEVELS.chain.sample(3, seed=-1), "seed"),
        (lambda: LEVELS.replace(stats="xy"), "did you mean 'states'"),
        (lambda: mk.MarkovChain(MATRIX, states=2), "list of names"),
        (lambda: mk.MarkovChain(MATRIX, states={"x", "y"}), "list of names"),
        (lambda: mk.Sequences(np.ones((3, 2)), columns="u"), "1 columns are named"),
        (lambda: mk.Sequences([1, 2], covariates="uv"), "from_table"),
        (lambda: mk.Sequences([1, 2], covariates={"u": [1j, 2]}), "covariate 'u'"),
        (lambda: mk.Sequences([[1, 2], [3]], known_states=[[0], [0, 1]]), "differ"),
        (lambda: mk.save("model.json", LEVELS), "a model and then a path"),
        (lambda: mk.load(None), "path of a file"),
        (lambda: mk.read(FRAME), "from_table"),
    ],
)
def test_a_mistake_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_normal_is_gaussian():
    assert mk.fit(FRAME.u, 1, "normal").family == "Gaussian"


def test_covariates_are_found_by_name_wherever_they_stand():
    windy = mk.LogitTransitions([[0, -2], [-2, 0]], [[0, 1], [0, 0]], covariates="v")
    model = LEVELS.replace(transitions=windy)
    expected = model.log_likelihood(mk.Sequences(FRAME.u, covariates={"v": FRAME.v}))
    assert model.log_likelihood(mk.Sequences.from_table(FRAME, ["v", "u"])) == expected
    assert model.log_likelihood(mk.Sequences(FRAME.u, covariates={"V": FRAME.v})) == expected
    sampled = model.sample(3, seed=0, covariates={"v": [2, 2, 2]}).observations.tolist()
    for given in ({"v": 2}, pd.DataFrame({"site": list("abc"), "v": 2})):
        assert model.sample(3, seed=0, covariates=given).observations.tolist() == sampled
        assert model.path_log_probability([0, 1, 1], given) == pytest.approx(
            np.log(0.25 / (1 + np.exp(-2)))
        )
    with pytest.raises(ValueError, match="by name"):
        windy.at(2)


@pytest.mark.parametrize("family", ["Categorical", mk.Categorical])
def test_the_family_decides_that_short_lists_are_sequences(family):
    assert mk.fit([[0, 1], [1, 1], [1, 0]], 1, family).n_observations == 6
