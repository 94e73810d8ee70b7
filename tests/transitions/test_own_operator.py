"""An operator that a user writes with public names only."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

import markovia as mk


class Persistent(mk.Transitions):
    def __init__(self, stay):
        super().__init__(n_states=2, stay=stay)

    def domains(self):
        return {"stay": mk.domains.UNIT}

    def state_matrix(self):
        return np.where(np.eye(2), self.stay, 1 - self.stay)

    def update(self, counts):
        return {"stay": counts.trace() / counts.sum()}


MODEL = mk.HMM([0.5, 0.5], Persistent(0.8), mk.Poisson([1, 6]))
DATA = MODEL.sample(400, seed=0).data


def test_it_is_the_same_model_as_its_matrix():
    plain = MODEL.replace(transitions=[[0.8, 0.2], [0.2, 0.8]])
    assert_allclose(MODEL.posterior(DATA), plain.posterior(DATA))
    assert_allclose(MODEL.time_until(DATA, 1), plain.time_until(DATA, 1))
    assert_allclose(MODEL.forecast(DATA, 3).mean, plain.forecast(DATA, 3).mean)
    assert_allclose(MODEL.chain.transitions, plain.transitions)
    assert MODEL.reordered(np.array([1, 0])).transitions == MODEL.transitions
    assert "stay" in str(MODEL)


def test_em_finds_the_maximum_likelihood():
    def loss(stay):
        return -MODEL.replace(transitions=Persistent(stay)).log_likelihood(DATA)

    fit = mk.fit(DATA, initial=MODEL, frozen=["start", "emissions"], prior=None)
    assert fit.n_parameters == 1
    best = optimize.minimize_scalar(loss, bounds=(0.01, 0.99)).x
    assert fit.model.transitions.stay == pytest.approx(best, abs=1e-4)
    assert "transitions.stay" in str(mk.standard_errors(fit))


def test_freezing_and_priors_need_no_code():
    assert mk.fit(DATA, initial=MODEL, frozen="stay").model.transitions == MODEL.transitions
    fit = mk.fit(DATA, initial=MODEL, prior=mk.Prior(transitions=1e6))
    assert fit.model.transitions.stay == pytest.approx(0.5, abs=1e-3)


def test_a_matrix_that_is_not_stochastic_is_refused(monkeypatch):
    monkeypatch.setattr(Persistent, "domains", lambda _: {"stay": mk.domains.REAL})
    with pytest.raises(ValueError, match="state_matrix of Persistent must be at least 0"):
        MODEL.replace(transitions=Persistent(1.5)).decode(DATA)
