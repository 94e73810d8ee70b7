"""A list of lists has one reading, whichever way it comes in."""

import numpy as np
import pytest

import markovia as mk

HMM = mk.HMM([1], [[1]], mk.Gaussian([0], 1))
CHAIN = mk.MarkovChain([[0.5, 0.5], [0.5, 0.5]])


@pytest.mark.parametrize(
    "nested",
    [
        [[0, 1]],
        [[0, 1], [1, 1]],
        [(0, 1), (1, 1), (1, 0)],
        [[0.0, None], [1, 1], [1, 0]],
        [[0], [1, 1]],
    ],
)
def test_a_list_of_lists_is_several_sequences(nested):
    lengths = list(map(len, nested))
    assert mk.Sequences(nested).lengths.tolist() == lengths
    assert HMM.decode(nested).data.lengths.tolist() == lengths
    assert mk.fit(nested, 1, "categorical")._source.data.lengths.tolist() == lengths
    assert len(CHAIN.log_likelihoods(nested)) == len(lengths)


@pytest.mark.parametrize(
    "nested",
    [[[0], [1]], [["a"], ["b"]], [[0.5, 1], [1, 2], [3, 4]], [(0.5, None), (1, 2), (3, 4)]],
)
@pytest.mark.parametrize(
    "entrance",
    [mk.Sequences, HMM.decode, CHAIN.log_likelihood, mk.fit_chain, lambda data: mk.fit(data, 1)],
)
def test_likely_rows_are_refused_everywhere(entrance, nested):
    with pytest.raises(ValueError, match=r"numpy.array\(data\).*list of arrays"):
        entrance(nested)


def test_other_arguments_settle_the_reading():
    nested = [[0.5, 1], [1, 2], [3, 4]]
    for rows in ({"lengths": [1, 2]}, {"columns": ["x", "y"]}):
        assert mk.Sequences(nested, **rows).values.tolist() == nested
    for each in ({"lengths": [2] * 3}, {"weights": [1, 2, 3]}, {"known_states": [[0, 0]] * 3}):
        assert mk.Sequences(nested, **each).lengths.tolist() == [2] * 3
    data = mk.Sequences(list(np.array(nested)), covariates={"x": nested})
    assert data.covariates["x"].tolist() == data.values.tolist()
