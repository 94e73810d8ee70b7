"""The textbook algorithms against enumeration, and the engine on them with Numba switched off."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from markovia.engine import reference
from tests.engine.cases import ENDS, SHAPES, Case
from tests.oracles import every_path, log_sum, path_weight


@pytest.mark.parametrize("form", ["function", "varying"])
@pytest.mark.parametrize("shape", SHAPES)
def test_the_reference_matches_enumeration(shape, form):
    for seed, kind in enumerate(ENDS):
        case = Case(shape, form, 3, [5, 1, 2], seed).with_ends(kind)
        for (span, parts), log_end in zip(case.sequences(), case.end, strict=True):
            transitions = parts[1][1:] if form == "varying" else parts[1][0]
            arguments = parts[0], transitions, case.emissions[span], log_end
            paths, weights = every_path(*parts)
            visits, posterior = np.eye(3)[paths], np.exp(weights - log_sum(weights))
            log_likelihood, gamma, xi = reference.expected_counts(*arguments)
            assert log_likelihood == pytest.approx(log_sum(weights), rel=1e-12)
            assert_allclose(gamma, np.tensordot(posterior, visits, 1), atol=1e-11)
            pairs = np.einsum("p,pti,ptj->tij", posterior, visits[:, :-1], visits[:, 1:])
            assert_allclose(xi, pairs, atol=1e-11)
            joint = reference.forward(*arguments[:3]) + reference.backward(*arguments[1:])
            assert_allclose(log_sum(joint, 1), log_sum(weights), rtol=1e-12)
            best = reference.viterbi(*arguments)
            assert best.log_probability == pytest.approx(weights.max(), rel=1e-12)
            assert path_weight(best.path, *parts) == pytest.approx(weights.max(), rel=1e-12)


def test_impossible_observations_have_no_counts():
    log_emissions = np.array([[0, 0], [-np.inf, -np.inf], [0, 0]])
    log_likelihood, gamma, xi = reference.expected_counts(np.zeros(2), np.eye(2), log_emissions)
    assert (log_likelihood, gamma.any(), xi.any()) == (-np.inf, False, False)


def run_python(*arguments, jit):
    environment = {**os.environ, "NUMBA_DISABLE_JIT": str(int(not jit))}
    done = subprocess.run(
        [sys.executable, *arguments],
        cwd=Path(__file__).parents[2],
        env=environment,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_engine_passes_its_own_tests_without_numba():
    chosen = (
        "(enumeration and (sparse or left-to-right)) or halves or named or ties or own or support"
    )
    tests = "tests/engine/test_trellises.py"
    run_python("-m", "pytest", "-xq", "-p", "no:cacheprovider", tests, "-k", chosen, jit=False)


SCRIPT = """
import numpy as np, markovia as mk
from markovia.examples.textbook import urns

data = mk.Sequences(np.random.default_rng(0).choice(["red", "white"], 90), lengths=[50, 1, 39])
fit = mk.fit(data, initial=urns, max_iterations=3)
for model in urns, fit.model:
    print(*model.log_likelihoods(data), *model.posterior(data).ravel(), *model.filter(data).ravel())
    print(*model.log_backward(data).ravel(), *model.transitions.ravel())
print(*fit.model.decode(data).indices)
durations = mk.TableDurations(1 - np.eye(2), [[0.2, 0, 0.8], [0.5, 0.4, 0.1]])
hsmm = mk.HMM([0.3, 0.7], durations, mk.Categorical([[0.8, 0.2], [0.3, 0.7]], ["red", "white"]))
print(*hsmm.posterior(data).ravel(), mk.fit(data, initial=hsmm, max_iterations=2).log_likelihood)
"""


def test_a_model_gives_the_same_results_without_numba():
    compiled, uncompiled = (run_python("-c", SCRIPT, jit=jit).split() for jit in (True, False))
    assert_allclose(np.array(uncompiled, float), np.array(compiled, float), rtol=1e-10)
