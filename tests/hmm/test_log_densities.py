"""Log densities in columns that are named after the states."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import markovia as mk

STATES, START = ["low", "mid", "high"], np.array([0.5, 0.3, 0.2])
DENSITIES = np.array([[0.9, 0.1, 0.2], [0.1, 0.2, 0.7], [0.3, 0.8, 0.1], [0.2, 0.9, 0.1]])
FRAME = pd.DataFrame(np.log(DENSITIES), columns=STATES)[["high", "low", "mid"]]
HMM = mk.HMM(START, [START] * 3, mk.LogDensities(3), STATES)
BY_STEP = np.log(DENSITIES @ START)  # With equal rows, the steps are independent.


@pytest.mark.parametrize(
    "hmm",
    [
        HMM,
        HMM.replace(columns=["mid", "high", "low"]),
        HMM.reordered(np.array([1, 2, 0])).replace(states=["mid", "high", "low"]),
    ],
)
def test_columns_are_matched_to_the_states(hmm, tmp_path):
    FRAME.to_csv(path := tmp_path / "table.csv", index=False)
    tables = FRAME, pl.from_pandas(FRAME), [FRAME], FRAME.assign(site="a"), mk.read(path)
    for data in (*tables, FRAME.rename(columns=str.upper)):
        assert_allclose(hmm.step_log_likelihoods(data), BY_STEP)
        assert_allclose(mk.Stream(hmm).extend(data).surprise, -BY_STEP)
    assert hmm.log_likelihood(mk.scan(path, piece_rows=2)) == pytest.approx(BY_STEP.sum())
    assert mk.Stream(hmm).update(FRAME.iloc[0]).surprise == pytest.approx(-BY_STEP[0])


def test_other_names_are_taken_in_turn_unless_some_are_states():
    for names in (None, list("xyz"), ["low", "y", "z"]):
        assert_allclose(
            HMM.step_log_likelihoods(pd.DataFrame(np.log(DENSITIES), None, names)), BY_STEP
        )
    with pytest.raises(ValueError, match="not every state has a column"):
        HMM.decode(FRAME.rename(columns={"mid": "middle"}))


@pytest.mark.parametrize("states", [STATES, None])
def test_a_fit_matches_them_too(states):
    frame = FRAME if states else FRAME.set_axis([2, 0, 1], axis=1)
    certain = frame.where(frame.eq(frame.max(axis=1), axis=0), -50.0)
    model = mk.fit(certain, 3, "log_densities", states=states, prior=None).model
    assert model.decode(certain).indices.tolist() == [0, 2, 1, 1]
    assert_allclose(model.transitions, np.eye(3)[[2, 1, 1]], atol=1e-6)
