"""The vector kernels against NumPy, at the sizes where their tails and shortcuts begin."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import markovia as mk
from markovia import engine
from markovia.core.labels import MISSING, UNKNOWN, Labels
from markovia.engine.cpu.simd import memory, packing
from markovia.engine.cpu.simd.operations import VECTOR


@pytest.mark.parametrize("width", [1, 2, 3, 8, 13])
def test_rows_go_to_columns_and_back(width):
    rng = np.random.default_rng(width)
    values, rows = rng.random((50, width)), rng.permutation(50)[:40]
    odd = np.empty((width, 37))
    packing.gather(values, rows[:37], odd)
    assert_array_equal(odd, values[rows[:37]].T)

    actual, counts = values[rows].T.copy(), (np.arange(40) != 11).astype(float)
    scattered, expected = np.zeros((2, 50, width))
    packing.scatter(VECTOR, scattered, rows, counts, actual)
    expected[rows] = actual.T * counts[:, None]
    assert_array_equal(scattered, expected)

    codes, table, expected = rng.integers(-1, 3, 50), *np.zeros((2, 4, width))
    packing.tally(table, codes, rows, actual)
    np.add.at(expected, codes[rows] + 1, actual.T)
    assert_allclose(table, expected, rtol=1e-14)
    packing.look_up(table, codes, rows, actual)
    assert_array_equal(actual, table[codes[rows] + 1].T)


def test_the_exponential_is_exact_to_the_last_places():
    logs = np.concatenate((-np.geomspace(1e-9, 700, 3996), [0, -800, -1e300, -np.inf]))
    actual = np.empty((1, 1, len(logs)))
    assert packing.from_logs(VECTOR, logs[None], actual, np.empty(0))
    errors = np.abs(actual.ravel()[:-4] / np.exp(logs[:-4]) - 1)
    assert errors.max() <= 5e-16
    assert actual.ravel()[-4:].tolist() == [1, 0, 0, 0]


def test_a_max_plus_boundary_message_gives_the_whole_best_path():
    rng = np.random.default_rng(0)
    start, logs = np.log([0.2, 0.3, 0.5]), -rng.exponential(1, (60, 3))
    graph = engine.TransitionGraph(3, *np.ones((3, 3)).nonzero())
    transitions = engine.TransitionWeights(graph, np.log(rng.dirichlet(np.ones(3), 3)).ravel())
    whole, left, right = (
        engine.Trellis(np.array([0, len(rows_logs)]), start, transitions, rows_logs.__getitem__)
        for rows_logs in (logs, logs[:31], logs[30:])
    )
    _, right.log_start, log_scale = engine.boundary_message(left, max_plus=True)
    right.continues = True
    assert_allclose(log_scale + engine.viterbi(right)[1], engine.viterbi(whole)[1], rtol=1e-13)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([5, np.nan, -1, 2], [1, MISSING, 0, UNKNOWN]),
        ([5, np.nan, 0.5, np.inf], [1, MISSING, 2, UNKNOWN]),
        ([np.nan, np.nan], [MISSING, MISSING]),
        (np.array(["a", 5], object), [3, 1]),
        (np.array(["a", None, "b"], object), [3, MISSING, UNKNOWN]),
    ],
)
def test_every_way_to_codes_knows_missing_and_unknown_values(values, expected):
    assert Labels([-1, 5, 0.5, "a"]).codes(np.array(values)).tolist() == expected


def test_sequences_sampled_together_each_begin_afresh():
    model = mk.HMM(0, np.roll(np.eye(5), 1, axis=1), mk.Categorical(np.eye(5)))
    lengths = [3, 1, 17, 4, 2, 3, 40, 7]
    expected = np.concatenate([np.arange(length) % 5 for length in lengths])
    assert_array_equal(model.sample(lengths, seed=0).observations, expected)


@pytest.mark.parametrize("hash_seed", "0123")
def test_a_warm_process_scores_without_loading_the_compiler(hash_seed, monkeypatch):
    monkeypatch.setenv("PYTHONHASHSEED", hash_seed)
    script = """import sys, markovia as mk
print(mk.HMM([1], [[1]], mk.Gaussian([0], [1])).log_likelihood([0.0]))
print("numba.np.arraymath" in sys.modules)"""
    exec(script.rpartition("\n")[0])
    actual = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert float(actual[0]) == pytest.approx(-np.log(2 * np.pi) / 2)
    assert actual[1] == "False"


def test_a_buffer_is_reused_only_when_no_view_of_it_is_left():
    def addresses():
        view = memory.empty(3, 10_000)[1:].T[::2]
        first, second = view.base.ctypes.data, memory.empty(3, 10_000)
        del view
        return first, second.ctypes.data, memory.empty(29_000).ctypes.data

    with ThreadPoolExecutor(1) as fresh_thread:
        first, second, third = fresh_thread.submit(addresses).result()
    assert first == third != second
    assert first % 64 == 0


def test_the_pool_of_buffers_is_bounded():
    arrays = [memory.empty(1 << 20) for _ in range(20)]
    assert len({array.ctypes.data for array in arrays}) == 20
    assert sum(8 * buffer.size for buffer in memory._pool.buffers) <= memory.MAX_POOL_BYTES
