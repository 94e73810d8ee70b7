"""`Sequences` cannot be changed, and its copies and slices are always consistent."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest

import markovia as mk
from markovia.data.copies import snapshot
from markovia.data.sequences import take_steps

DATA = mk.Sequences([3, 1, 4, 1, 5], [2, 3], {"x": range(5)}, list("aabba"), [1, 2])


def test_replace_takes_what_the_constructor_takes():
    assert DATA.replace(values=[5, 4, 3, 2, 1]).values.tolist() == [5, 4, 3, 2, 1]
    assert DATA.replace(values=[[0, 1]] * 5).values.shape == (5, 2)
    assert DATA.replace(values=[[1], [2, 3, 4, 5]]).lengths.tolist() == [1, 4]
    assert DATA.replace(lengths=[4, 1], names=["p", "q"]).place(4) == "step 0 of sequence 'q'"
    assert DATA.replace(lengths=None, weights=None).n_sequences == 1
    assert DATA.replace(covariates={"y": [[1, 2], [3, 4, 5]]}).covariates["y"].sum() == 15
    assert DATA.replace(covariates=None, columns="count").columns == ("count",)
    assert DATA.values.tolist() == [3, 1, 4, 1, 5]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"weight": [1, 2]}, "did you mean 'weights'"),
        ({"n_steps": 9}, "unknown argument"),
        ({"values": np.ones(4)}, "lengths sum to 5, but the data has 4"),
        ({"values": np.ones(4), "lengths": [2, 2]}, "covariate 'x' needs one value per step"),
        ({"values": np.ones((5, 2)), "columns": "u"}, "1 columns are named"),
        ({"lengths": [5]}, "weights needs one value per sequence"),
        ({"offsets": [0, 2, 9]}, "lengths sum to 9"),
        ({"offsets": [0, 7, 5]}, "rise from 0"),
        ({"offsets": [-1, 2, 5]}, "rise from 0"),
        ({"offsets": [0, 2, 5], "lengths": [2, 3]}, "not both"),
        ({"known_states": ["a"]}, "known_states needs one value per step"),
        ({"weights": np.array([1, -1])}, "at least 0"),
        ({"weights": [0, 0]}, "every weight is 0"),
        ({"elapsed": [1]}, "elapsed needs one value per sequence"),
    ],
)
def test_replace_refuses_what_does_not_fit(changes, message):
    with pytest.raises(ValueError, match=message):
        DATA.replace(**changes)


@pytest.mark.parametrize(
    "bounds", [(-1, 2), (3, 3), (5, 9), np.array([[1], [3]]), np.array([[5], [6]])]
)
def test_a_slice_outside_the_sequences_is_refused(bounds):
    with pytest.raises(ValueError, match="step"):
        DATA.slice(*bounds)


def test_levels_last_as_long_as_their_column():
    shift = pd.Categorical([1, 2, 3])
    data = mk.Sequences(pd.Categorical(list("aba"), list("abc")), covariates={"shift": shift})
    assert data.replace(columns="event").declared_levels() == tuple("abc")
    assert data.replace(values=list("xyz")).declared_levels() is None
    assert ("covariates", "shift") in data.replace(covariates=data.covariates).levels
    assert ("covariates", "shift") not in data.replace(covariates={"shift": [1, 2, 3]}).levels


def test_offsets_and_covariates_are_read_only_in_every_copy():
    copies = pickle.loads(pickle.dumps(DATA)), copy.deepcopy(DATA), snapshot(DATA)
    for data in (DATA, DATA.slice(1, 9), DATA.replace(offsets=[0, 1, 5]), *copies):
        assert not data.offsets.flags.writeable
        with pytest.raises(TypeError, match="replace"):
            data.covariates["y"] = data.values


def test_sequences_cannot_be_changed():
    with pytest.raises(AttributeError, match="replace"):
        DATA.values = DATA.values


def test_take_steps_gives_one_sequence_in_the_order_given():
    taken = take_steps(DATA, np.array([4, 0, 0]))
    assert (taken.values.tolist(), taken.lengths.tolist()) == ([5, 3, 3], [3])
    assert taken.covariates["x"].tolist() == [4, 0, 0]
    assert taken.known_states.tolist() == ["a", "a", "a"]
    assert taken.weights is None


def test_a_slice_takes_lists_and_an_open_end():
    data = mk.Sequences([3, 1, 4, 1, 5], lengths=[2, 3])
    assert data.slice([0, 3], [1, 5]).values.tolist() == [3, 1, 5]
    assert data.slice(1).lengths.tolist() == [1, 3]
