"""Strings in any container get the codes that a dictionary gives them."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest

import markovia as mk
from markovia.core.labels import MISSING, UNKNOWN, Labels
from markovia.data.text import text_sequence

CONTAINERS = [
    list,
    lambda words: pd.Series(words, dtype="string"),
    lambda words: pd.Series(words, dtype="string[python]"),
    lambda words: pd.Series(words, dtype=object),
    lambda words: pd.Series(words, dtype="category"),
    lambda words: pd.Series(["cut off", *words], dtype="string[pyarrow]").iloc[1:],
    lambda words: pd.concat(pd.Series(w, dtype="string[pyarrow]") for w in (words[:3], words[3:])),
    pl.Series,
    lambda words: pl.Series(words, dtype=pl.Categorical),
]
SYMBOLS = mk.Categorical([[0.7, 0.2, 0.1], [0.1, 0.3, 0.6]], ["wet", "dry", "fog"])
MODEL = mk.HMM([0.5, 0.5], [[0.9, 0.1], [0.3, 0.7]], SYMBOLS)


@pytest.mark.parametrize("count", [20, 2000])
@pytest.mark.parametrize("container", CONTAINERS)
def test_missing_and_unknown_symbols_are_as_their_numbers(container, count):
    numbers = np.append(1, np.random.default_rng(0).integers(4, size=count))
    words = [[*SYMBOLS.symbols, None][number] for number in numbers]
    numbered = MODEL.replace(emissions=mk.Categorical(SYMBOLS.probabilities))
    numbers = np.where(numbers < 3, numbers, np.nan)
    assert [
        w if isinstance(w, str) else None for w in text_sequence(container(words)).values
    ] == words
    assert MODEL.log_likelihood(container(words)) == numbered.log_likelihood(numbers)
    words[12], numbers[12] = "snow", np.nan
    with pytest.raises(ValueError, match="'snow' at step 12"):
        MODEL.decode(container(words))
    ours = MODEL.posterior(container(words), unknown="missing")
    np.testing.assert_array_equal(ours, numbered.posterior(numbers))


@pytest.mark.parametrize("alphabet", ["ab", "a\0", "aé长🙂"])
@pytest.mark.parametrize("longest", [0, 2, 9, 20])
def test_strings_that_differ_in_one_character_or_in_length(alphabet, longest):
    rng, stem = np.random.default_rng(longest), "a" * longest
    variants = [stem[:at] + new + stem[at + 1 :] for at in range(longest) for new in alphabet]
    variants = sorted({word[:size] for word in [stem, *variants] for size in range(longest + 1)})
    labels = Labels([7, *variants[::2], stem + "longer than any", "\ud800"])
    positions = {label: at for at, label in enumerate(labels)}
    words = [variants[at] for at in rng.integers(len(variants), size=3000)]
    expected = [positions.get(word, UNKNOWN) for word in words]
    for container in CONTAINERS[:4] + CONTAINERS[5:]:
        assert text_sequence(container(words)).text.codes(labels).tolist() == expected
    stored = np.array(words)
    for array in stored, stored[::-2], stored.astype(stored.dtype.newbyteorder()):
        assert labels.codes(array).tolist() == [positions.get(w, UNKNOWN) for w in array.tolist()]


def test_a_list_may_mix_strings_with_other_labels():
    codes = Labels(["1", 1, ("a",)]).item_codes(["1", 1, ("a",), None, "a"] * 40)
    assert codes.tolist() == [0, 1, 2, MISSING, UNKNOWN] * 40


@pytest.mark.parametrize("container", CONTAINERS)
def test_a_result_keeps_the_words_that_it_was_given(container):
    given = container(words := ["wet", "fog"] * 50)
    path = MODEL.decode(given)
    getattr(given, "iloc", given)[0] = "fog"
    data = pickle.loads(pickle.dumps(path)).data
    assert data.values.tolist() == words
    changed = data.replace(values=np.array(["dry"] * 100))
    assert MODEL.log_likelihood(changed) == MODEL.log_likelihood(["dry"] * 100)
