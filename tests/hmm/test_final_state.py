"""Questions under a known final state, held to a sum over every path."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose

import markovia as mk
from markovia.hmm import evaluation
from markovia.inference import encoding
from markovia.out_of_core import inference

START, MATRIX = np.array([0.6, 0.4]), np.array([[0.7, 0.3], [0.2, 0.8]])
EMISSIONS, SEEN = np.array([[0.9, 0.1], [0.35, 0.65]]), [0, 1, 0, 0]
PATHS = np.array([path for path in product((0, 1), repeat=4) if path[-1] == 1])
JOINT = START[PATHS[:, 0]] * MATRIX[PATHS[:, :-1], PATHS[:, 1:]].prod(axis=1)
JOINT *= EMISSIONS[PATHS, SEEN].prod(axis=1)
SECOND = JOINT @ PATHS / JOINT.sum()
HMM = mk.HMM(START, MATRIX, mk.Categorical(EMISSIONS), ["a", "b"])


@pytest.mark.parametrize("states", [("a", "b"), (1, 0), ((0, 0), (0, 1)), ("a", 2)])
def test_every_method_keeps_to_the_paths_that_end_there(states):
    hmm, end = HMM.replace(states=states), {"final_state": states[1]}
    assert hmm.log_likelihood(SEEN, **end) == pytest.approx(np.log(JOINT.sum()))
    assert hmm.enumerate_paths(SEEN, **end).log_likelihood == pytest.approx(np.log(JOINT.sum()))
    alone = START[1] * EMISSIONS[1, 0]
    assert_allclose(np.exp(hmm.log_likelihoods([SEEN, [0]], **end)), [JOINT.sum(), alone])
    both = hmm.log_forward(SEEN, **end) + hmm.log_backward(SEEN, **end)
    assert_allclose(np.exp(both).sum(axis=1), JOINT.sum())
    assert_allclose(hmm.posterior(SEEN, **end)[:, 1], SECOND)
    assert_allclose(hmm.posterior_path(SEEN, **end).indices, SECOND > 0.5)
    assert_allclose(hmm.decode(SEEN, **end).indices, PATHS[JOINT.argmax()])
    assert_allclose(hmm.best_paths(SEEN, 16, **end).indices, PATHS[np.argsort(-JOINT)])
    drawn = hmm.sample_paths(SEEN, 4000, 0, **end).indices
    assert_allclose(drawn.mean(axis=0), SECOND, atol=0.03)


def test_long_data_goes_by_chunks(monkeypatch):
    for module, name in (
        (encoding, "MAX_ENCODED_STEPS"),
        (inference, "CHUNK_STEPS"),
        (evaluation, "CHUNK_STEPS"),
    ):
        monkeypatch.setattr(module, name, 3)
    assert HMM.log_likelihood(SEEN, final_state="b") == pytest.approx(np.log(JOINT.sum()))
    assert_allclose(HMM.decode(SEEN, final_state="b").indices, PATHS[JOINT.argmax()])


def test_the_score_is_that_of_the_fit():
    data = mk.Sequences([[0, 1, 9, 1], [1, 0, 8]], weights=[2, 1])
    fit = mk.fit(data, 2, "poisson", final_state=1, prior=None)
    assert fit.model.log_likelihood(data, final_state=1) == pytest.approx(fit.log_likelihood)
    assert data.known_states is None


def test_what_cannot_be_is_refused(tmp_path):
    with pytest.raises(ValueError, match="unknown state 'c'"):
        HMM.decode(SEEN, final_state="c")
    with pytest.raises(ValueError, match="step 3 is known to be 'a', not 'b'"):
        HMM.decode(mk.Sequences(SEEN, known_states=list("bbba")), final_state="b")
    with pytest.raises(ValueError, match="impossible under this model at step 0"):
        HMM.replace(start="a").decode([0], final_state="b")
    (path := tmp_path / "rows.csv").write_text("x\n0\n1\n")
    with pytest.raises(ValueError, match="final_state needs data in memory"):
        HMM.log_likelihood(mk.scan(path), final_state="b")
