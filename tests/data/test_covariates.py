"""Every form in which a caller may give covariates resolves to the same arrays."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_equal

import markovia as mk
from markovia.data.covariates import resolve_covariates

COLUMNS = {"u": [np.nan, 1, 2], "v": [7, 7, 7]}
FRAME = pd.DataFrame(COLUMNS)


@pytest.mark.parametrize(
    "given",
    [
        {"V": 7, "u": [None, 1, 2], "site": "a"},
        {"u": [[None], [1, 2]], "v": np.array(7)},
        *(FRAME.assign(site="a"), FRAME.set_index("v"), FRAME.to_numpy()),
        *(pl.DataFrame(COLUMNS), pl.LazyFrame(COLUMNS), pa.table(COLUMNS)),
        FRAME.to_numpy().tolist(),
        [FRAME[:1], FRAME[1:]],
        [FRAME[:1].to_numpy(), FRAME[1:].to_numpy()],
    ],
)
def test_values_at_each_step(given):
    resolved = resolve_covariates(given, ["u", "v"], (3,), "sampling", np.array([0, 1, 3]))
    assert_equal(resolved, COLUMNS)


@pytest.mark.parametrize("given", [{"u": 1, "v": 2}, [1, 2], pd.Series({"v": 2, "u": 1})])
def test_one_row(given):
    assert resolve_covariates(given, ["u", "v"], (), "a stream") == {"u": 1, "v": 2}


@pytest.mark.parametrize(
    "given", [[1, 2, 3], [[1], [2], [3]], {"u": [[1, 2, 3]] * 2}, pd.Series([1, 2, 3], name="u")]
)
def test_the_future_of_each_sequence(given):
    assert (
        resolve_covariates(given, ["u"], (2, 3), "a forecast needs the covariate")["u"].tolist()
        == [[1, 2, 3]] * 2
    )


@pytest.mark.parametrize(
    ("given", "shape", "message"),
    [
        (None, (3,), "a forecast needs the covariate 'u'"),
        (pd.Series([1, 2, 3], name="v"), (3,), "needs the covariate 'u'"),
        ({"u": [1, 2]}, (3,), "needs 3 (future )?values or one"),
        ({"u": [[1, 2], [3]]}, (3,), "differ in their lengths"),
        ({"u": [1j, 2, 3]}, (3,), "covariate 'u'"),
        ({"u": [1, None, 2]}, (1, 3), "must be finite"),
        (np.ones((3, 2)), (3,), "a column for each of 'u'"),
    ],
)
def test_a_mistake_is_named(given, shape, message):
    with pytest.raises(ValueError, match=message):
        resolve_covariates(
            given, ["u"], shape, "a forecast needs the covariate", np.array([0, 1, 3])
        )


def test_a_row_of_a_table_is_read_by_name_and_never_by_position():
    row = pd.Series({"Rain": 2, "Wind": 1})
    assert resolve_covariates(row, ["wind", "rain"], ()) == {"wind": 1, "rain": 2}
    with pytest.raises(ValueError, match="needs the covariate 'sun'"):
        resolve_covariates(row, ["sun", "snow"], ())


@pytest.mark.parametrize(
    "given", [1, [1], pd.Series({"Wind": 1}), pd.DataFrame({"wind": [1]}).to_records(index=False)]
)
def test_every_method_takes_the_same_forms(given):
    transitions = mk.LogitTransitions([[0, -2], [-2, 0]], [[0, 1], [0, 0]], covariates="wind")
    model = mk.HMM([1, 0], transitions, mk.Poisson([1, 9]))
    data, leaves = mk.Sequences([1], covariates={"wind": [0]}), 1 / (1 + np.e)
    assert model.forecast(data, covariates=given).state_probabilities[0, 1] == pytest.approx(leaves)
    assert model.time_until(data, 1, given)[0] == pytest.approx(1 / leaves)
    (stream := mk.Stream(model)).update(1, given)
    assert stream.update(None, given).probabilities[1] == pytest.approx(leaves)
