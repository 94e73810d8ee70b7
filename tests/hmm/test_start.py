"""The start as a component: one that differs by sequence, held to a model for each group."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import markovia as mk
from markovia.transitions.start import Start


class ByGroup(Start):
    covariates = ("group",)

    def __init__(self, start):
        self._set(start=np.array(start, dtype=float), n_states=len(start[0]))

    def encode(self, data):
        return data.covariates["group"][data.offsets[:-1]].astype(int)

    def probabilities(self, encoded):
        return self.start[encoded]

    def statistics(self, encoded, counts):
        return np.eye(len(self.start))[encoded].T @ counts

    def m_step(self, statistics, frozen):
        return ByGroup(statistics / statistics.sum(axis=1, keepdims=True))


STARTS, GROUPS, WEIGHTS = [[0.9, 0.1], [0.25, 0.75]], [0, 1, 1, 0], np.array([1, 2, 0.5, 3])
PARTS = [[0, 4, 5], [6], [1, 1, 7, 2], [3, 3]]
COVARIATES = {"group": np.repeat(GROUPS, [3, 1, 4, 2])}
DATA = mk.Sequences(PARTS, covariates=COVARIATES, weights=WEIGHTS)
TRANSITIONS = [[[0.7, 0.3], [0.4, 0.6]], mk.PoissonDurations([[0, 1], [1, 0]], [2, 3])]


@pytest.mark.parametrize("transitions", TRANSITIONS, ids=["matrix", "durations"])
def test_each_sequence_takes_its_own_start(transitions):
    model = mk.HMM(ByGroup(STARTS), transitions, mk.Poisson([1, 5]))
    alone = [(model.replace(start=STARTS[g]), part) for g, part in zip(GROUPS, PARTS, strict=True)]
    assert_allclose(model.log_likelihoods(DATA), [hmm.log_likelihood(x) for hmm, x in alone])
    assert_allclose(model.posterior(DATA), np.vstack([hmm.posterior(x) for hmm, x in alone]))
    paths = [hmm.decode(x).indices for hmm, x in alone]
    assert_allclose(model.decode(DATA).indices, np.concatenate(paths))

    first = np.array([hmm.posterior(x)[0] for hmm, x in alone])
    members = np.eye(2)[GROUPS].T * WEIGHTS
    learned = mk.fit(DATA, initial=model, max_iterations=1).model.parameters()["start.start"]
    assert_allclose(learned, members @ first / members.sum(axis=1, keepdims=True))


def test_sampling_begins_each_sequence_from_its_own_start():
    model = mk.HMM(ByGroup(np.eye(2)), np.eye(2), mk.Poisson([1, 5]))
    drawn = model.sample([3, 1, 4, 2], seed=0, covariates=COVARIATES)
    assert drawn.states.tolist() == COVARIATES["group"].tolist()
