"""Long series of text give what a list of the same words gives."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import markovia as mk
from markovia.data.conversion import LONG, numbered_text

SERIES = [
    lambda words: pd.Series(words, dtype="string"),
    lambda words: pd.Series(words, dtype="category"),
    pl.Series,
    lambda words: pl.Series(words, dtype=pl.Categorical),
]


@pytest.mark.parametrize("series", SERIES)
def test_missing_and_unknown_symbols_are_as_in_a_list(series):
    symbols = mk.Categorical([[0.7, 0.2, 0.1], [0.1, 0.3, 0.6]], ["wet", "dry", "fog"])
    model = mk.HMM([0.5, 0.5], [[0.9, 0.1], [0.3, 0.7]], symbols)
    words = np.random.default_rng(0).choice(["dry", "fog", None, "wet"], LONG).tolist()
    assert numbered_text(series(words)).values.tolist() == words
    assert model.log_likelihood(series(words)) == model.log_likelihood(words)
    words[1234] = "snow"
    with pytest.raises(ValueError, match="'snow' at step 1234"):
        model.decode(series(words))
    ours, plain = (model.posterior(each, unknown="missing") for each in (series(words), words))
    np.testing.assert_array_equal(ours, plain)
