"""What the type of a categorical column declares stays with that column."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import markovia as mk
from markovia.data import as_sequences
from markovia.emissions.composite.independent import on_columns

LEVELS, SEEN = ("z", "unused", "a"), ["a", "z", "a"]
DICTIONARY = pa.DictionaryArray.from_arrays([2, 0, 2], list(LEVELS))
LIBRARIES = [
    (pd.DataFrame, pd.Series(pd.Categorical(SEEN, LEVELS))),
    (pd.DataFrame, pd.Series(pd.Categorical(SEEN, LEVELS, ordered=True))),
    (pd.DataFrame, pd.Series(pd.arrays.ArrowExtensionArray(DICTIONARY))),
    (dict, pd.Categorical(SEEN, LEVELS)),
    (pl.DataFrame, pl.Series(SEEN, dtype=pl.Enum(LEVELS))),
    (pa.table, DICTIONARY),
]


@pytest.mark.parametrize(("make", "column"), LIBRARIES)
def test_levels_follow_their_column(make, column):
    table = make({"plain": SEEN, "event": column})
    one, both = mk.Sequences.from_table(table, "event"), mk.Sequences(table)
    declaring = [
        *(mk.Sequences(column), mk.Sequences(column, columns="x"), mk.Sequences([column] * 2)),
        *(one, one.slice(np.array([1]), np.array([3])), one.slice(0, 1)),
        *(as_sequences([table] * 2, ["event"]), as_sequences(both, ["EVENT"])),
        mk.Sequences(make({"event": column}), columns="other"),
        mk.Sequences.from_table(make({"t1": column, "t2": column}), wide=True),
        on_columns(lambda part: part, both, slice(1, 2), "event"),
        pickle.loads(pickle.dumps(one)),
    ]
    assert [data.declared_levels() for data in declaring] == [LEVELS] * len(declaring)
    others = [
        *(both, as_sequences(both, ["plain"]), mk.Sequences([column, np.array(["b"])])),
        on_columns(lambda part: part, both, slice(0, 1), "plain"),
        mk.Sequences(SEEN, known_states=column),
        mk.Sequences.from_table(table, "plain", known_states="event"),
    ]
    assert [data.declared_levels() for data in others] == [None] * len(others)


def test_sequences_pool_their_levels():
    parts = [pd.Series(["b"], dtype="category"), pd.Series(["c", "a"], dtype="category")]
    for data in (parts, [part.to_frame("x") for part in parts]):
        assert set(mk.Sequences(data).declared_levels()) == set("abc")
    assert mk.Sequences(pl.Series(SEEN, dtype=pl.Categorical)).declared_levels() is None


RNG = np.random.default_rng(0)
FRAME = pd.DataFrame({"y": RNG.normal(size=60), "shift": pd.Categorical([1, 2, 3] * 20)})
ARROW = pa.table({"y": FRAME.y, "shift": pa.array([1, 2, 3] * 20).dictionary_encode()})
FAST = {"n_starts": 1, "max_iterations": 2}


@pytest.mark.parametrize(
    "data",
    [
        *(FRAME, ARROW, [FRAME, FRAME], mk.Sequences(FRAME)),
        mk.Sequences.from_table(FRAME, covariates="shift"),
        mk.Sequences(FRAME.y, covariates={"Shift": FRAME["shift"]}),
        mk.Sequences(FRAME.y, covariates=FRAME["shift"]),
        mk.Sequences(FRAME.y, covariates=ARROW.select(["shift"])),
        mk.Sequences([FRAME.y] * 2, covariates=[FRAME[["shift"]]] * 2),
        mk.Sequences([FRAME.y] * 2, covariates={"shift": [FRAME["shift"]] * 2}),
    ],
)
def test_three_levels_get_no_single_slope(data):
    slopes = (
        ("gaussian", "logit(shift)"),
        ("regression(shift)", None),
        ("autoregression(shift)", None),
    )
    for emissions, transitions in slopes:
        with pytest.raises(ValueError, match=r"'shift' is categorical.*'~ shift'"):
            mk.fit(data, 2, emissions, transitions=transitions)
    model = mk.fit(data, 2, "gaussian", transitions="per_step(shift)", **FAST).model
    assert len(model.transitions.matrices) == 3


def test_two_levels_and_plain_numbers_get_a_slope():
    for column in (pd.Categorical([0, 1] * 30), [1, 2, 3] * 20):
        fit = mk.fit(FRAME.assign(shift=column), 1, "regression(shift)", prior=None)
        slope = np.polyfit(np.asarray(column), FRAME.y, 1)[0]
        assert fit.model.emissions.slopes.item() == pytest.approx(slope)


@pytest.mark.parametrize("kind", [pl.Categorical, pl.Enum(["1", "2", "3"])])
def test_levels_that_are_words_are_refused_with_the_remedy(kind):
    table = pl.DataFrame({"y": [0.5, 1, 2], "shift": pl.Series(["1", "2", "3"], dtype=kind)})
    with pytest.raises(ValueError, match=r"'shift' is categorical.*'~ shift'"):
        mk.fit(table, 1, "regression(shift)")
    with pytest.raises(ValueError, match=r"'shift' is categorical.*'~ shift'"):
        mk.fit(mk.Sequences(table["y"], covariates=table["shift"]), 1, "regression")
