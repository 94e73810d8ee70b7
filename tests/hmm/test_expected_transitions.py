"""Expected transition counts, held to a sum over every path."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array

import markovia as mk

MATRIX = np.array([[0.7, 0.3, 0], [0.1, 0.6, 0.3], [0.2, 0.3, 0.5]])
JUMPS = [[0, 0.5, 0.5], [1, 0, 0], [0.2, 0.8, 0]]
TRANSITIONS = {
    "dense": MATRIX,
    "sparse": csr_array(MATRIX),
    "per step": mk.PerStepTransitions([MATRIX, JUMPS], cyclic=True),
    "second order": mk.HigherOrderTransitions([MATRIX, JUMPS, MATRIX[::-1]]),
    "durations": mk.PoissonDurations(JUMPS, [2, 3, 1.5]),
}
PARTS, WEIGHTS = [[0, 4, None, 9, 2], [3], [8, 1, 1]], [2, 1, 0.5]


def enumerated(model, values, **options):
    every, counts = model.enumerate_paths(values, **options), np.zeros((3, 3))
    posterior = np.exp(every.joint_log_probabilities - every.log_likelihood)
    np.add.at(counts, (every.states[:, :-1], every.states[:, 1:]), posterior[:, None])
    return counts


@pytest.mark.parametrize("final_state", [None, 1])
@pytest.mark.parametrize("kind", TRANSITIONS)
def test_counts_are_those_of_all_paths(kind, final_state):
    model = mk.HMM([0.5, 0.3, 0.2], TRANSITIONS[kind], mk.Poisson([1, 4, 8]))
    data, end = mk.Sequences(PARTS, weights=WEIGHTS), {"final_state": final_state}
    expected = np.array([enumerated(model, part, **end) for part in PARTS])
    assert_allclose(model.expected_transitions(data, by_sequence=True, **end), expected, atol=1e-13)
    total = model.expected_transitions(data, **end)
    total = total.toarray() if kind == "sparse" else total
    assert_allclose(total, np.tensordot(WEIGHTS, expected, 1), atol=1e-13)


def test_impossible_data_is_refused_at_its_step():
    model = mk.HMM([1, 0], np.eye(2), mk.Categorical(np.eye(2)))
    with pytest.raises(mk.ImpossibleDataError, match="step 1 of sequence 1") as caught:
        model.expected_transitions([[0, 0], [0, 1, 0]])
    assert caught.value.step == 3
