"""pandas, Polars and Arrow tables go in by name, and results attach back."""

import datetime

import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import markovia as mk
from markovia.data import as_sequences

COLUMNS = {
    "Site": ["b", "a", "b", "a"],
    "day": [datetime.date(2024, 1, day) for day in (10, 2, 9, 1)],
    "level": [1.5, None, 3.5, 4.5],
    "sky": ["sun", None, "rain", "sun"],
    "weight": [2, 1, 2, 1],
}
LIBRARIES = [pd.DataFrame, lambda c: pd.DataFrame(c).convert_dtypes(), pl.DataFrame, pa.table]


@pytest.mark.parametrize("make", [*LIBRARIES, pl.LazyFrame, dict])
def test_every_library_gives_the_same_sequences(make):
    data = mk.Sequences.from_table(
        make(COLUMNS), "level", "site", "day", known_states="sky", weights="weight"
    )
    np.testing.assert_array_equal(data.values, [3.5, 1.5, 4.5, np.nan])
    assert data.known_states.tolist() == ["rain", "sun", "sun", None]
    assert (data.names.tolist(), data.weights.tolist()) == (["b", "a"], [2, 1])
    np.testing.assert_array_equal(data.to_source_order(data.values), [1.5, np.nan, 3.5, 4.5])


@pytest.mark.parametrize("make", LIBRARIES)
def test_a_models_columns_are_matched_by_name(make):
    data = as_sequences(make({"b": [1, 2], "note": ["x", "y"], "A": [3, 4]}), ["a", "b"])
    assert data.values.tolist() == [[3, 1], [4, 2]]


@pytest.mark.parametrize("make", LIBRARIES)
def test_results_attach_without_replacing_a_column(make):
    frame = make(COLUMNS)
    both = mk.attach(frame, sky=list("wxyz"), p=np.eye(4, 2), labels=["low", "high"])
    assert type(both) is type(frame)
    attached = nw.from_native(both)
    assert attached.columns == [*COLUMNS, "sky_2", "p_low", "p_high"]
    assert attached["sky_2"].to_list() == list("wxyz")
    assert attached["p_high"].to_list() == [0, 1, 0, 0]
    assert nw.from_native(frame).columns == list(COLUMNS)


def test_results_attach_by_position_whatever_the_index():
    both = mk.attach(pd.DataFrame({"x": [1, 2, 3]}, index=[7, 7, 0]), state=[4, 5, 6])
    assert (both.index.tolist(), both["state"].tolist()) == ([7, 7, 0], [4, 5, 6])


def test_an_ordered_category_sorts_in_its_own_order():
    season = pd.Categorical(["summer", "winter", "spring"], ["winter", "spring", "summer"], True)
    frame = pd.DataFrame({"season": season, "x": [3, 1, 2]})
    assert mk.Sequences.from_table(frame, "x", sort_by="season").values.tolist() == [1, 2, 3]


SIZES, SEEN = ["low", "middle", "high", "unused"], ["high", "low", "middle", "low"]


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame({"x": pd.Categorical(SEEN, SIZES, True)}),
        pl.DataFrame({"x": pl.Series(SEEN, dtype=pl.Enum(SIZES))}),
        pa.table(pd.DataFrame({"x": pd.Categorical(SEEN, SIZES, True)})),
    ],
)
def test_ordered_categories_keep_their_order_as_symbols_and_states(frame):
    for data in (frame, frame["x"], [frame["x"]] * 2, [frame] * 2):
        assert list(mk.fit(data, 1).model.emissions.symbols) == SIZES
        assert list(mk.fit_chain(data).model.states) == SIZES[:3]
    known = mk.Sequences(list("abab"), known_states=frame["x"])
    assert list(mk.fit(known).model.states) == SIZES[:3]


def test_several_columns_name_and_order_the_sequences():
    table = {"a": [1, 1, 1, 2], "b": list("xyxx"), "y": [9, 1, 9, 1], "m": [2, 1, 1, 1]}
    data = mk.Sequences.from_table(table | {"v": [0, 1, 2, 3]}, "v", ["a", "b"], ["y", "m"])
    assert data.values.tolist() == [2, 0, 1, 3]
    assert data.names.tolist() == [(1, "x"), (1, "y"), (2, "x")]


def test_a_list_of_tables_is_several_sequences():
    data = as_sequences([pd.DataFrame({"a": [1], "b": [2]}), pd.DataFrame({"b": [4], "a": [3]})])
    assert (data.values.tolist(), data.lengths.tolist()) == ([[1, 2], [3, 4]], [1, 1])


@pytest.mark.parametrize(
    ("table", "roles", "message"),
    [
        ({"x": [1.5, 2.5, "oops", 4.5]}, {}, "row 2, column 'x': 'oops' is not a number"),
        ({"x": [1, 2], "t": [5, None]}, {"sort_by": "t"}, "row 1.*has no time"),
        ({"x": [1, 2], "w": [1, 2]}, {"weights": "w"}, "a sequence has one weight"),
        ({"x": [1, 2], "id": [1, None]}, {"by": "id"}, "row 1.*has no sequence"),
        ({"count": [1]}, {"columns": "cuont"}, "did you mean 'count'"),
        ({"day": COLUMNS["day"]}, {}, "'day' holds times"),
    ],
)
def test_a_fault_is_named(table, roles, message):
    with pytest.raises(ValueError, match=message):
        mk.Sequences.from_table(pd.DataFrame(table), **roles)
