"""A model that does not observe some columns of its training data."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import markovia as mk

WHOLE = np.array([[1480, 0.5, 7, 1.0], [1481, -1.0, 7, 2.0], [1480, 2.0, 7, 0.0]])
NAMES = ["setpoint", "x", "mode", "y"]


def model_of(kept, named):
    """Both states are standard normal, so that the score is a plain sum."""
    family = mk.Gaussian(np.zeros((2, len(kept))), 1.0)
    columns = [NAMES[at] for at in kept] if named else None
    left_out = [at for at in range(4) if at not in kept]
    return mk.HMM([0.5, 0.5], [[0.9, 0.1], [0.2, 0.8]], family, None, columns, left_out)


@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize("kept", [[1], [1, 3]])
def test_data_may_come_with_the_columns_or_without(kept, named, tmp_path):
    hmm, by_row = model_of(kept, named), stats.norm.logpdf(WHOLE[:, kept]).sum(axis=1)
    frame = pd.DataFrame(WHOLE, columns=NAMES)
    forms = [WHOLE, WHOLE[:, kept], [WHOLE], frame, mk.Sequences(frame)]
    if named:
        forms += [frame[NAMES[::-1]], mk.Sequences(frame[NAMES[::-1]])]
    for data in forms:
        assert_allclose(hmm.step_log_likelihoods(data), by_row)
        assert_allclose(mk.Stream(hmm).extend(data).surprise, -by_row)
        assert_allclose(hmm.forecast(data).mean, 0)
        assert_allclose(hmm.pseudo_residuals(data).reshape(3, -1), WHOLE[:, kept], atol=1e-9)
    for row in (WHOLE[1], WHOLE[1].tolist(), tuple(WHOLE[1]), WHOLE[1, kept], frame.iloc[1]):
        assert mk.Stream(hmm).update(row).surprise == pytest.approx(-by_row[1])
    for header in (False, True):
        frame.to_csv(path := tmp_path / f"{header}.csv", index=False, header=header)
        assert hmm.log_likelihood(mk.scan(path, piece_rows=2)) == pytest.approx(by_row.sum())


def test_it_survives_every_copy(tmp_path):
    hmm = model_of([1, 3], True)
    mk.save(hmm, tmp_path / "model.json")
    copies = [hmm._rebuilt({}, {}), hmm.reordered(np.array([1, 0])), hmm.replace(start=0)]
    copies += [pickle.loads(pickle.dumps(hmm)), mk.load(tmp_path / "model.json")]
    assert {each.left_out for each in copies} == {(0, 2)}
    assert "left_out" not in hmm.replace(left_out=[]).arguments()


@pytest.mark.parametrize("left_out", [[3], [-1], [0, 0], ["x"], 0])
def test_bad_positions_are_refused(left_out):
    with pytest.raises(ValueError, match="left_out"):
        model_of([1, 3], False).replace(left_out=left_out)


def test_a_picture_shows_the_observed_column():
    from markovia.plot.views import DataView

    assert_allclose(DataView(model_of([1, 3], False), WHOLE).column(1).values, WHOLE[:, 3])
