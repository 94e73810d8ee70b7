"""Simulated paths follow their probabilities, and depend on the seed alone."""

import numpy as np
import pytest
from scipy.sparse import csr_array

import markovia as mk
from markovia.chain import simulation
from tests.chain.exact import STORAGES

ROWS = np.array([[0.1, 0.6, 0.3, 0], [0, 0, 0, 1], [0.7, 0.2, 0.099, 0.001], [0.5, 0, 0, 0.5]])


def assert_follows(path, rows):
    counts = np.zeros(rows.shape)
    np.add.at(counts, (path[:-1], path[1:]), 1)
    expected = counts.sum(axis=1, keepdims=True) * rows
    assert (np.abs(counts - expected) <= 4.5 * np.sqrt(expected * (1 - rows))).all()


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("steps", [20_000, 300_000])
def test_frequencies(storage, steps):
    assert_follows(mk.MarkovChain(storage(ROWS)).sample(steps, seed=0), ROWS)


def test_a_damped_walk():
    web = mk.MarkovChain.from_edges([(0, 1), (1, 2)], damping=0.7)
    rows = np.array([[0.1, 0.8, 0.1], [0.1, 0.1, 0.8], [1 / 3] * 3])
    assert_follows(web.sample(20_000, seed=0), rows)


@pytest.mark.parametrize("rows", [ROWS, csr_array(ROWS), np.roll(np.eye(7), 1, axis=1)])
def test_parallel_simulation_on_any_threads_equals_the_serial_one(rows, monkeypatch):
    chain, paths = mk.MarkovChain(rows), []
    for threads in ("1", "3"):
        monkeypatch.setenv("MARKOVIA_THREADS", threads)
        paths.append(chain.sample_paths(2, 160_001, seed=5))
    monkeypatch.setattr(simulation, "MIN_PARALLEL_STEPS", 10**9)
    assert (np.array(paths) == chain.sample_paths(2, 160_001, seed=5)).all()


def test_names_and_starts():
    chain = mk.MarkovChain([[0, 1], [1, 0]], ["on", "off"], start=[0.9, 0.1])
    assert chain.sample(3, start="off").tolist() == ["off", "on", "off"]
    assert (chain.sample_paths(10_000, 1, seed=0) == "on").mean() == pytest.approx(0.9, abs=0.012)
    assert chain.sample(0).shape == (0,)


def test_start_and_seed_must_be_named():
    chain, rates = mk.MarkovChain(ROWS), mk.ContinuousChain([[0, 1], [1, 0]])
    for method, sizes in ((chain.sample, [5]), (chain.sample_paths, [2, 5]), (rates.sample, [5])):
        with pytest.raises(TypeError, match="positional"):
            method(*sizes, 0)
