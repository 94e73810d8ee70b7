"""A step that is impossible given the past gets minus infinity, and then counts as missing."""

import io
from math import inf, log
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats

import markovia as mk
from markovia.engine import support
from tests.cli.conftest import run  # noqa: F401

MODEL = mk.HMM([1, 0], [[0.9, 0.1], [0.2, 0.8]], mk.Categorical([[1, 0], [0.5, 0.5]]))
# The joint probabilities of state and zeros are (0.9, 0.05), (0.82, 0.065), (0.751, 0.067).
SCORES = [-inf, log(0.95), log(0.885 / 0.95), log(0.818 / 0.885)]

CYCLE = np.array([[0.6, 0.4, 0], [0, 0.7, 0.3], [0.2, 0, 0.8]])
TURN = np.roll(np.eye(3), 1, axis=1)
OPERATORS = {
    "dense": lambda: CYCLE,
    "sparse": lambda: sparse.csr_array(CYCLE),
    "left to right": lambda: [[0.9, 0.1, 0], [0, 0.9, 0.1], [0, 0, 1]],
    "per step": lambda: mk.PerStepTransitions([CYCLE, TURN, np.eye(3)], cyclic=True),
    "second order": lambda: mk.HigherOrderTransitions(
        [CYCLE, TURN, CYCLE.T / CYCLE.sum(0)[:, None]]
    ),
    "durations": lambda: mk.TableDurations(TURN, [[0, 0.5, 0.5], [0, 0, 1], [1, 0, 0]]),
}
SYMBOLS = mk.Categorical([[0.9, 0.1, 0, 0, 0], [0, 0.2, 0.8, 0, 0], [0, 0, 0, 1, 0]])


def by_definition(model, values, known=None):
    """Differences of the likelihoods of prefixes, with each impossible step blanked in turn."""
    values, scores, before = np.array(values, float), [], 0.0
    known = np.full(len(values), np.nan) if known is None else np.array(known, float)
    for step in range(len(values)):
        total = model.log_likelihood(
            mk.Sequences(values[: step + 1], None, None, known[: step + 1])
        )
        scores.append(total - before)
        if total == -inf:
            values[step] = known[step] = np.nan
        else:
            before = total
    assert -inf in scores
    return scores


def test_a_step_that_the_start_forbids():
    assert_allclose(MODEL.step_log_likelihoods([1, 0, 0, 0]), SCORES)


@pytest.mark.parametrize("kind", OPERATORS)
def test_forbidden_transitions_in_several_sequences(kind, monkeypatch):
    monkeypatch.setattr(support, "BLOCK_CELLS", 64)
    model, rng = mk.HMM([1, 0, 0], OPERATORS[kind](), SYMBOLS), np.random.default_rng(0)
    data = [rng.integers(0, 5, 40), np.array([3]), rng.integers(0, 4, 25)]
    expected = np.concatenate([by_definition(model, values) for values in data])
    assert_allclose(model.step_log_likelihoods(data), expected, atol=1e-11)


@pytest.mark.parametrize("kind", OPERATORS)
def test_a_stream_that_is_given_none_instead_agrees(kind):
    model = mk.HMM([1, 0, 0], OPERATORS[kind](), SYMBOLS)
    values, stream = np.random.default_rng(1).integers(0, 5, 40), mk.Stream(model)
    for value, score in zip(values.tolist(), model.step_log_likelihoods(values), strict=True):
        if score > -inf:
            assert stream.update(value).surprise == pytest.approx(-score, abs=1e-11)
            continue
        with pytest.raises(ValueError, match="impossible"):
            stream.update(value)
        stream.update(None)


def test_a_known_state_that_cannot_be_reached():
    model = mk.HMM([1, 0], [[0.75, 0.25], [0, 1]], mk.Poisson([2, 10]))
    data = mk.Sequences([1, 9, 3, 8], known_states=[0, 1, 0, None])
    densities = stats.poisson.logpmf([1, 9, 8], [2, 10, 10])
    expected = [densities[0], log(0.25) + densities[1], -inf, densities[2]]
    assert_allclose(model.step_log_likelihoods(data), expected)


def test_an_autoregression_loses_the_step_as_a_lag():
    rng = np.random.default_rng(2)
    lagged = mk.Autoregression([0, 1, 2], [[0.6, 0.3], [-0.5, 0.1], [0.2, 0.2]], [0.3, 1, 2])
    model = mk.HMM([1, 0, 0], OPERATORS["durations"](), lagged)
    values, known = rng.normal(size=60), np.where(rng.random(60) < 0.4, 2, np.nan)
    known[[0, 29, 30, 59]] = 2
    halves = zip(np.split(values, 2), np.split(known, 2), strict=True)
    expected = np.concatenate([by_definition(model, *half) for half in halves])
    data = mk.Sequences(values, [30, 30], known_states=known)
    assert_allclose(model.step_log_likelihoods(data), expected, atol=1e-11)


def test_the_other_columns_still_count_after_a_lost_lag():
    rng = np.random.default_rng(3)
    lagged = mk.Autoregression([0, 1, 2], [[0.6], [-0.5], [0.2]], [0.3, 1, 2])
    model = mk.HMM([1, 0, 0], CYCLE, mk.Independent([lagged, SYMBOLS]))
    values = np.column_stack((rng.normal(size=40), rng.integers(0, 5, 40)))
    assert_allclose(model.step_log_likelihoods(values), by_definition(model, values), atol=1e-11)


def test_a_state_too_improbable_for_a_float_is_still_possible():
    model = mk.HMM([1, 0], [[0.75, 0.25], [0, 1]], mk.Categorical([[1, 0, 0], [0, 1, 0]]))
    scores = model.step_log_likelihoods([0, *[2] * 3000, 0])
    assert_allclose(scores, [0, *[-inf] * 3000, 3001 * log(0.75)])


def test_many_impossible_steps_take_one_pass():
    model = mk.HMM([1, 0], [[0, 1], [1, 0]], mk.Categorical([[0.5, 0.5, 0], [0, 0, 1]]))
    scores = model.step_log_likelihoods(np.zeros(400_000, int))
    assert_allclose(scores, np.tile([log(0.5), -inf], 200_000))


def test_the_commands_agree(run):  # noqa: F811
    mk.save(MODEL.replace(columns=["x"]), "model.json")
    Path("feed.csv").write_text("x\n1\n0\n0\n0\n")
    scored = pd.read_csv(io.StringIO(run("score model.json feed.csv --per step")))
    assert_allclose(scored["log_likelihood"], SCORES, rtol=1e-5)
    watched = pd.read_csv(io.StringIO(run("watch model.json feed.csv --keep-going")))
    assert_allclose(-watched["surprise"], SCORES, rtol=1e-5)


def test_a_posterior_in_chunks_names_the_impossible_step(monkeypatch):
    monkeypatch.setattr("markovia.inference.encoding.MAX_ENCODED_STEPS", 10)
    monkeypatch.setattr("markovia.out_of_core.inference.MAX_PROBABILITIES", 1)
    model = mk.HMM([1, 0], np.eye(2), mk.Categorical([[1, 0], [0.5, 0.5]]))
    with pytest.raises(mk.ImpossibleDataError, match="step 1717"):
        model.posterior([0] * 1717 + [1, 0, 0])
