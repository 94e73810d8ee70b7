"""Online EM finds the model that made the feed, and follows it when it changes."""

import pickle

import numpy as np
import pytest

import markovia as mk
from markovia.learning.em.m_step import EMProblem
from tests.out_of_core.models import MODELS, drawn

STICKY = [[0.95, 0.05], [0.1, 0.9]]


def fed(learner, data, size):
    for start in range(0, data.n_steps, size):
        learner.update(data.slice(start, min(start + size, data.n_steps)))
    return learner.model


@pytest.mark.parametrize("kind", [kind for kind in MODELS if kind != "one way"])
def test_it_closes_most_of_the_gap_to_the_truth(kind):
    truth = MODELS[kind]
    data, unseen = drawn(truth, [30_000]), drawn(truth, [10_000], seed=1)
    begin = mk.fit(drawn(truth, [150], seed=2), initial=truth, max_iterations=1).model
    begin = EMProblem(truth).without_zeros(begin, 0.01)
    learned = fed(mk.OnlineEM(begin), data, 500)
    best, first, last = (model.log_likelihood(unseen) for model in (truth, begin, learned))
    assert best - last < 0.2 * (best - first)


def test_single_rows_and_a_long_absence():
    model = mk.HMM([1, 0], STICKY, mk.Gaussian([0, 6], 1))
    learner = mk.OnlineEM(model, half_life=50, frozen="transitions")
    learned = fed(learner, mk.Sequences(np.random.default_rng(0).normal(size=600)), 1)
    assert learned.emissions.means == pytest.approx([0, 6], abs=0.3)
    assert np.array_equal(learned.transitions, model.transitions)


def test_it_follows_a_drift_in_bounded_memory():
    before, after = (mk.HMM([1, 0], STICKY, mk.Gaussian([0, top], 1)) for top in (4, 6))
    learner, sizes = mk.OnlineEM(before, half_life=2000), []
    for truth in (before, after):
        learned = fed(learner, drawn(truth, [60_000]), 2000)
        assert learned.emissions.means == pytest.approx(truth.emissions.means, abs=0.1)
        sizes.append(len(saved := pickle.dumps(learner)))
    assert max(sizes) < 1e6
    assert pickle.loads(saved).update([1.0, 5.0]) == learner.update([1.0, 5.0])


def test_bad_data_changes_nothing():
    learner, twin = mk.OnlineEM(MODELS["counts"]), mk.OnlineEM(MODELS["counts"])
    learner.update([1, 2]), twin.update([1, 2])
    with pytest.raises(ValueError, match=r"2\.5 .* at step 1"):
        learner.update([3, 2.5])
    assert learner.update([9, 8]) == twin.update([9, 8])
