"""Hamilton's model through every interface, against the sum over every path."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import markovia as mk
from markovia.out_of_core.chunks import MemoryChunks

START, MATRIX = np.array([0.3, 0.7]), np.array([[0.8, 0.2], [0.35, 0.65]])
MEANS, LAGS, VARIANCES = (
    np.array([-1, 1.5]),
    np.array([[0.5, -0.2], [0.1, 0.4]]),
    np.array([1, 0.5]),
)
MODEL = mk.HMM(START, MATRIX, mk.Hamilton(MEANS, LAGS, VARIANCES))
Y = np.array([0.3, 1.9, -0.7, -1.8, 0.9, 2.2, 1.1])


def enumerated(y):
    """Every path, its joint probability with `y`, and the mean of each step from the third on."""
    paths = np.array(list(product(range(2), repeat=len(y))))
    deviations, now = y - MEANS[paths], paths[:, 2:]
    means = MEANS[now] + LAGS[now, 0] * deviations[:, 1:-1] + LAGS[now, 1] * deviations[:, :-2]
    densities = np.nan_to_num(stats.norm.pdf(y[2:], means, VARIANCES[now] ** 0.5), nan=1)
    priors = START[paths[:, 0]] * MATRIX[paths[:, :-1], paths[:, 1:]].prod(axis=1)
    return paths, priors * densities.prod(axis=1), means


def marginals(paths, joint):
    return np.tensordot(joint, np.eye(2)[paths], 1) / joint.sum()


@pytest.mark.parametrize("y", [Y, np.where(np.arange(7) == 3, np.nan, Y)], ids=["whole", "a gap"])
def test_inference(y):
    paths, joint, _ = enumerated(y)
    assert MODEL.log_likelihood(y) == pytest.approx(np.log(joint.sum()))
    assert MODEL.step_log_likelihoods(y).sum() == pytest.approx(np.log(joint.sum()))
    assert_allclose(MODEL.posterior(y), marginals(paths, joint))
    filtered = [marginals(*enumerated(y[:stop])[:2])[-1] for stop in range(3, 8)]
    assert_allclose(MODEL.filter(y)[2:], filtered)
    assert MODEL.decode(y).indices.tolist() == paths[joint.argmax()].tolist()
    assert_allclose(
        MODEL.best_paths(y, 3).log_probabilities.ravel(), np.log(np.sort(joint)[:-4:-1])
    )
    assert MODEL.posterior_path(y).indices.tolist() == marginals(paths, joint).argmax(1).tolist()
    assert_allclose(MODEL.enumerate_paths(y).joint_log_probabilities, np.log(joint))
    assert MODEL.joint_log_probability(y, paths[37]) == pytest.approx(np.log(joint[37]))
    pairs = np.einsum("p,pti,ptj->ij", joint, np.eye(2)[paths[:, :-1]], np.eye(2)[paths[:, 1:]])
    assert_allclose(MODEL.expected_transitions(y), pairs / joint.sum())
    known = mk.Sequences(y, known_states=[None] * 4 + [1, None, None])
    assert MODEL.log_likelihood(known) == pytest.approx(np.log(joint[paths[:, 4] == 1].sum()))


def test_no_path_is_listed_twice():
    assert len(MODEL.best_paths(Y[:3], 100)) == 8


def test_it_names_its_column():
    assert mk.fit({"y": Y, "z": -Y}, 1, "y = hamilton(1)").model.columns == ("y",)


def test_predictions():
    ahead = np.append(Y, np.nan)
    _, joint, means = enumerated(ahead)
    mean = joint @ means[:, -1] / joint.sum()
    assert MODEL.one_step_ahead(np.append(Y, 0)).mean[-1] == pytest.approx(mean)
    forecast = MODEL.forecast(Y, 4)
    assert forecast.mean[0] == pytest.approx(mean)
    density = enumerated(np.append(Y, 0.4))[1].sum() / joint.sum()
    assert forecast.density(0.4)[0] == pytest.approx(density)
    paths = forecast.paths(100_000)
    assert_allclose(paths.mean(axis=0), forecast.mean, atol=0.02)
    assert_allclose(np.quantile(paths, 0.1, axis=0), forecast.quantile(0.1), atol=0.04)


def test_streams_and_chunks_agree_with_memory():
    y = MODEL.sample(300, 0).observations
    stream = mk.Stream(MODEL, lag=2, decode=True)
    updates = [stream.update(value) for value in y[:150]]
    stream = mk.Stream.resume(stream.state())
    updates += [stream.update(value) for value in y[150:]]
    assert_allclose([update.probabilities for update in updates], MODEL.filter(y))
    assert_allclose(updates[-1].smoothed[0], MODEL.posterior(y)[-3])
    decided = np.concatenate([update.decided for update in (*updates, stream.pending())])
    assert decided.tolist() == MODEL.decode(y).states.tolist()
    assert_allclose(stream.forecast(3).mean, MODEL.forecast(y, 3).mean)
    chunks = MemoryChunks(mk.Sequences(y), 40)
    assert MODEL.log_likelihood(chunks) == pytest.approx(MODEL.log_likelihood(y))
    for method in ("em", "viterbi"):
        options = {"initial": MODEL, "max_iterations": 3, "tolerance": 0, "method": method}
        assert_allclose(mk.fit(chunks, **options).history, mk.fit(y, **options).history)


def test_a_long_gap_forgets_the_state():
    times = np.append(np.arange(7), 10**6 + np.arange(7))
    with pytest.warns(mk.ReadingNote):
        data = mk.Sequences(np.tile(Y, 2), times=times, step=1)
    later = MODEL.replace(start="stationary").log_likelihood(Y)
    assert MODEL.log_likelihood(data) == pytest.approx(MODEL.log_likelihood(Y) + later)
    assert np.diff(mk.fit(data, initial=MODEL, max_iterations=2, tolerance=0).history).min() > 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mk.fit(np.ones((50, 2)).cumsum(0), 2, "hamilton(1)"), "has one column"),
        (lambda: mk.fit(Y, 2, "hamilton(1)", transitions="order(2)"), "of the first order"),
        (lambda: mk.fit(np.tile(Y, 9), 4, "hamilton(12)"), "states to the power 13"),
        (lambda: mk.OnlineEM(MODEL), "does not cover Hamilton"),
    ],
)
def test_a_limit_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
